//! Finds a provider plugin: in the operator's folders, in Terraform's caches, in ours, or else by downloading it.

mod address;
mod conda;
mod finder;
mod mirror;
mod registry;
mod signature;

pub use address::{InvalidAddress, PluginAddress};
pub use finder::{FindError, Finder, Progress, Source, terraform_caches};
pub use reqwest::Url;
