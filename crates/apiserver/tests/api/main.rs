//! The server as its clients see it, in process. What needs kubectl or kube-apiserver is in `crates/elevon/tests`.
#![allow(clippy::unwrap_used)]

mod custom_kinds;
mod harness;
