//! What a composition function is asked and answers, and the functions that need no container. No I/O.

mod protocol;

pub use protocol::*;
