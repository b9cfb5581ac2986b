//! Providers bring definitions, policies activate them, and an active definition becomes a kind that is served.

pub mod connector;
pub mod crds;
mod definition;
mod following;
pub mod initial;
mod policy;
mod provider;
mod removal;

pub use definition::{definition, serve};
pub use following::{follow, follow_definition};
pub use policy::{policy, warnings};
pub use provider::{FINALIZER, installed, provider};

/// On a definition: the package that brought it. Not an owner, since a cascade must never reach cloud resources.
const PACKAGE_LABEL: &str = "elevon.dev/package";
/// Enough to fill the store's group commits, and few enough to keep memory flat.
const CONCURRENT_WRITES: usize = 16;
