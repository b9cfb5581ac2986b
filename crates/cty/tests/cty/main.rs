#![cfg(test)]

mod codecs;
mod plans;
