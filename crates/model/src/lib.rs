//! The vocabulary that every other crate shares. No I/O, no async, no Kubernetes client.

mod condition;
mod key;
pub mod manifest;
mod path;
mod problem;
mod spelling;

pub use condition::{Condition, Conditions, Truth};
pub use key::{GroupKind, ObjectKey};
pub use path::{FieldPath, Segment};
pub use problem::Problem;
pub use spelling::closest;

/// Where Elevon keeps state records and its other private objects.
pub const SYSTEM_NAMESPACE: &str = "elevon-system";
