//! RootSync and RepoSync, without I/O.
//!
//! A [`Reader`] turns a source's files into [`Declared`] objects, and [`resolve`] turns those into what is [`Desired`]
//! of one cluster, or into [`Fault`]s. [`step`] says what one object needs, [`prune`] what may go and in which order,
//! and a [`Report`] becomes the status. `elevon apply` shares [`Stage`] and [`readiness`].

pub mod api;
mod declared;
mod desired;
mod fault;
mod hierarchy;
pub mod inventory;
mod live;
pub mod marks;
mod order;
pub mod prune;
pub mod readiness;
mod scope;
mod selectors;
mod spec;
mod state;
mod status;
#[cfg(test)]
mod tests;

pub use declared::{Declared, Reader, Source};
pub use desired::{Desired, Format, Setting, Wanted, resolve};
pub use fault::{Code, Fault};
pub use live::{Applied, Live, Step, is_within, step};
pub use order::Stage;
pub use scope::guess_is_namespaced;
pub use selectors::{NamespaceLabels, labels_of};
pub use spec::{Identity, Location, RoleRef, SourceSpec, Spec, Target};
pub use state::State;
pub use status::{Outcome, Report, Standing};
