//! Each case goes to this crate and to a real kube-apiserver, and the answers must agree.
#![allow(clippy::unwrap_used)]

mod definitions;
mod histories;
mod objects;
mod server;
