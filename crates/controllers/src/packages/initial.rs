//! The packages that flags ask for. As in Crossplane, each start installs them, or moves them to the version given.

use std::sync::Arc;

use elevon_model::{FixedKind, json::text};
use serde_json::json;

use crate::{ApiError, Endpoint, context::Context};

const LONGEST_NAME: usize = 63;

pub async fn install(cx: &Arc<Context>) -> Result<(), ApiError> {
    for (kind, package) in &cx.options.packages {
        let kind = FixedKind::new("pkg.crossplane.io", "v1", kind);
        let (at, mut installed) = (Endpoint::from(kind), Vec::new());
        match cx.api.list(&at, None, |object| installed.push(object)).await {
            Err(error) if error.is_not_found() => {
                tracing::warn!("{package} is not installed: this Elevon does not serve the kind {}", kind.kind);
                continue;
            }
            listed => listed?,
        };
        let spec = json!({"package": package});
        match installed.iter().find(|it| repository(&text(&it["spec"]["package"])) == repository(package)) {
            Some(old) if old["spec"]["package"] == *package => {}
            Some(old) => drop(cx.api.patch(&at, &at.key_of(old), &json!({"spec": spec})).await?),
            None => {
                let mut object = kind.named(None, &name(package));
                object["spec"] = spec;
                cx.api.create(&at, &object).await?;
            }
        }
    }
    Ok(())
}

/// Without the registry, tag and digest.
fn repository(package: &str) -> &str {
    let path = package.trim_start_matches("tofu://");
    let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
    let path = path.split_once('/').filter(|(first, _)| is_host(first)).map_or(path, |(_, rest)| rest);
    path.split(['@', ':']).next().unwrap_or(path)
}

/// The one that Crossplane gives it, which Compositions refer to.
fn name(package: &str) -> String {
    let signs = repository(package).chars().filter_map(|c| match c {
        'a'..='z' | '0'..='9' => Some(c),
        _ => "./-".contains(c).then_some('-'),
    });
    String::from_iter(signs.take(LONGEST_NAME)).trim_matches('-').into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_package_is_named_after_its_repository() {
        for (package, name) in [
            (
                "xpkg.crossplane.io/crossplane-contrib/function-auto-ready:v0.6.0",
                "crossplane-contrib-function-auto-ready",
            ),
            ("localhost:5000/upbound/provider-aws-s3@sha256:0a", "upbound-provider-aws-s3"),
            ("tofu://hashicorp/random:3.9.0", "hashicorp-random"),
        ] {
            assert_eq!(super::name(package), name);
        }
    }
}
