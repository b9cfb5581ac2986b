//! Go's values, and its ways of printing them.

mod format;
mod json;
mod value;

pub use format::sprintf;
pub use json::{JsonStyle, json_text, whole_as_integer};
pub use value::{List, Map, Record, Value};

/// The largest string or list.
pub const MAX_VALUE_BYTES: usize = 16 << 20;
