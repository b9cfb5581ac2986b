//! Which functions are built in, and how one is prepared and run.

use std::fmt::Debug;

use elevon_model::Problem;
use serde_json::Value;

use crate::{
    Request, Response, Severity,
    auto_ready::AutoReady,
    cel_filter::CelFilter,
    dummy::Dummy,
    environment_configs::EnvironmentConfigs,
    extra_resources::ExtraResources,
    go_templating::GoTemplating,
    input::{self, Field},
    patch_and_transform::PatchAndTransform,
    sequencer::Sequencer,
    status_transformer::StatusTransformer,
};

/// Registries where anyone can publish, so that a package's name alone says nothing.
const PUBLIC_REGISTRIES: [&str; 7] =
    ["xpkg.crossplane.io", "xpkg.upbound.io", "ghcr.io", "docker.io", "index.docker.io", "quay.io", "public.ecr.aws"];
const PUBLISHERS: [&str; 3] = ["crossplane-contrib", "crossplane", "upbound"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Builtin {
    AutoReady,
    CelFilter,
    Dummy,
    EnvironmentConfigs,
    ExtraResources,
    GoTemplating,
    PatchAndTransform,
    /// Its releases before 0.2, which ignore the fields of an input that they do not know.
    EarlyPatchAndTransform,
    Sequencer,
    StatusTransformer,
}

impl Builtin {
    pub const ALL: [Self; 9] = [
        Self::AutoReady,
        Self::CelFilter,
        Self::Dummy,
        Self::EnvironmentConfigs,
        Self::ExtraResources,
        Self::GoTemplating,
        Self::PatchAndTransform,
        Self::Sequencer,
        Self::StatusTransformer,
    ];

    /// The last part of its package's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::AutoReady => "function-auto-ready",
            Self::CelFilter => "function-cel-filter",
            Self::Dummy => "function-dummy",
            Self::EnvironmentConfigs => "function-environment-configs",
            Self::ExtraResources => "function-extra-resources",
            Self::GoTemplating => "function-go-templating",
            Self::PatchAndTransform | Self::EarlyPatchAndTransform => "function-patch-and-transform",
            Self::Sequencer => "function-sequencer",
            Self::StatusTransformer => "function-status-transformer",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|builtin| builtin.name() == name)
    }

    /// The function that a Function of this name most likely is. A package manager puts the publisher in front.
    pub fn usually_named(name: &str) -> Option<Self> {
        let unprefixed = PUBLISHERS.iter().find_map(|publisher| name.strip_prefix(publisher)?.strip_prefix('-'));
        Self::named(unprefixed.unwrap_or(name))
    }

    /// The function that an OCI reference means. In a private registry the name is taken
    /// for a mirror. In a public one it must be the publisher's own, since anybody else's may be a different program.
    pub fn for_package(package: &str) -> Option<Self> {
        let parts: Vec<_> = package.trim().split('@').next()?.split('/').collect();
        let (last, before) = parts.split_last()?;
        let is_private = |host: &&str| {
            (host.contains(['.', ':']) || *host == "localhost") && !PUBLIC_REGISTRIES.contains(&&*host.to_lowercase())
        };
        let is_published = match before {
            [owner] => PUBLISHERS.contains(owner),
            [_, owner] => PUBLISHERS.contains(owner),
            // A copy that keeps the publisher in its path, as in `ghcr.io/acme/crossplane-contrib/…`.
            [.., owner] => *owner == PUBLISHERS[0],
            [] => false,
        };
        let (name, tag) = last.split_once(':').unwrap_or((last, ""));
        match Self::named(name).filter(|_| is_published || before.first().is_some_and(is_private))? {
            Self::PatchAndTransform if tag.starts_with("v0.1.") => Some(Self::EarlyPatchAndTransform),
            builtin => Some(builtin),
        }
    }

    /// Reads a step's input, and reports all that is wrong with it. Each problem's field is relative to the input.
    pub fn prepare(self, input: Option<&Value>) -> Result<Prepared, Vec<Problem>> {
        input::read(input.unwrap_or(&Value::Null), self != Self::EarlyPatchAndTransform, |input| match self {
            Self::AutoReady => AutoReady::read(input).map(Prepared::new),
            Self::CelFilter => Some(Prepared::new(CelFilter::read(input))),
            Self::Dummy => Dummy::read(input).map(Prepared::new),
            Self::EnvironmentConfigs => Some(Prepared::new(EnvironmentConfigs::read(input))),
            Self::ExtraResources => Some(Prepared::new(ExtraResources::read(input))),
            Self::GoTemplating => GoTemplating::read(input).map(Prepared::new),
            Self::PatchAndTransform | Self::EarlyPatchAndTransform => PatchAndTransform::read(input).map(Prepared::new),
            Self::Sequencer => Sequencer::read(input).map(Prepared::new),
            Self::StatusTransformer => Some(Prepared::new(StatusTransformer::read(input))),
        })
    }
}

pub(crate) trait Function: Debug + Send + Sync {
    /// Changes a response that starts as a copy of the request. An error is the message of a fatal result.
    fn run(&self, request: &Request, response: &mut Response) -> Result<(), String>;
}

/// A built-in function with its step's input.
#[derive(Debug)]
pub struct Prepared(Box<dyn Function>);

impl Prepared {
    fn new(function: impl Function + 'static) -> Self {
        Self(Box::new(function))
    }

    /// The step that does what a Composition in Crossplane 1.x's `Resources` mode asks. Fields are relative to `spec`.
    pub fn from_resources_mode(spec: &Value) -> Result<Self, Vec<Problem>> {
        input::read(spec, false, |spec: &Field<'_>| PatchAndTransform::read_resources_mode(spec).map(Self::new))
    }

    /// The step to run before that one, if the Composition has an environment to gather.
    pub fn from_resources_environment(spec: &Value) -> Option<Result<Self, Vec<Problem>>> {
        let has_sources = ["environmentConfigs", "defaultData"].iter().any(|name| !spec["environment"][name].is_null());
        let read = |spec: &Field<'_>| Some(Self::new(EnvironmentConfigs::read_spec(&spec.get("environment"), true)));
        has_sources.then(|| input::read(spec, false, read))
    }

    /// The request's own `input` is not read.
    pub fn run(&self, request: &Request) -> Response {
        let mut response = Response::to(request);
        if let Err(message) = self.0.run(request, &mut response) {
            response = Response { results: response.results, ..Response::to(request) };
            response.say(Severity::Fatal, message);
        }
        request.redact(response.results.iter_mut().map(|result| &mut result.message));
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_built_in_if_it_is_the_publishers_or_a_mirror() {
        for (package, is_built_in) in [
            ("xpkg.crossplane.io/crossplane-contrib/function-auto-ready:v0.6.0", true),
            ("xpkg.upbound.io/upbound/function-auto-ready@sha256:0a1b", true),
            ("crossplane-contrib/function-auto-ready:v0.2.1@sha256:0a1b", true),
            ("ghcr.io/acme/crossplane-contrib/function-auto-ready", true),
            ("registry.acme.example:5000/mirror/function-auto-ready:v1", true),
            ("localhost/function-auto-ready", true),
            ("xpkg.upbound.io/acme/function-auto-ready:v1", false),
            ("ghcr.io/acme/crossplane/function-auto-ready:v1", false),
            ("acme/function-auto-ready", false),
            ("xpkg.crossplane.io/crossplane-contrib/function-auto-ready-ng:v1", false),
            ("", false),
        ] {
            assert_eq!(Builtin::for_package(package), is_built_in.then_some(Builtin::AutoReady), "{package}");
        }
    }

    #[test]
    fn the_first_releases_of_patch_and_transform_ignore_unknown_fields() {
        let input = serde_json::json!({"resources": [{"name": "a", "note": "unknown"}]});
        let takes_it = |tag| {
            let package = format!("crossplane-contrib/function-patch-and-transform:{tag}");
            Builtin::for_package(&package).unwrap().prepare(Some(&input)).is_ok()
        };
        assert_eq!(["v0.1.4", "v0.2.0", "v0.10.1"].map(takes_it), [true, false, false]);
    }
}
