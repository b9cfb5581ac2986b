//! The type system that Terraform provider plugins speak. No I/O.
//!
//! A plugin describes each resource with a [`Schema`]. Its [`Value`]s travel as [`msgpack`] and are stored as JSON, both
//! read against a [`Type`]. The rest is what a client does around a plan: [`Block::proposed`] before it, and
//! [`Block::changes`] after.

mod change;
mod json;
pub mod msgpack;
mod number;
mod path;
mod proposed;
mod schema;
mod secrets;
mod types;
mod value;

pub use change::Change;
pub use number::Number;
pub use path::{Mismatch, Step, display_path};
pub use schema::{Attribute, Block, NestedAttributes, NestedBlock, Nesting, Schema};
pub use types::Type;
pub use value::{Set, Value};
