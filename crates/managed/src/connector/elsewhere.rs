//! For a kind that this dialect lacks, the kind that covers it.

use elevon_model::{FieldPath, GroupKind, Problem, closest};

use super::{DOMAIN, Kind, facts::Unmapped};
use crate::{
    Catalog, PluginType,
    upbound::{Cloud, Package, Scope},
};

/// `None` for a kind that is served, or is not in one of Config Connector's groups.
///
/// `plugin_types` are the google plugin's resource types. Without them, the answer may be vaguer.
pub fn elsewhere(wanted: &GroupKind, plugin_types: &[&str]) -> Option<Problem> {
    if !wanted.group.ends_with(DOMAIN) || wanted.group.starts_with("core.") || Kind::find(wanted).is_some() {
        return None;
    }
    let (name, known) = (&*wanted.kind, Kind::named(&wanted.kind));
    let what = match known.map(|kind| (kind, kind.row.unmapped)) {
        Some((kind, None)) => {
            let problem =
                Problem::new(format!("{} has no kind {name}", wanted.group)).at(FieldPath::dotted("apiVersion"));
            return Some(problem.fix(format!("Did you mean the group {}?", kind.group())));
        }
        Some((_, Some(reason))) => format!("Elevon does not serve {name} ({})", why(reason)),
        None => format!("Config Connector has no kind {name}"),
    };
    let beta = known.and_then(|kind| kind.row.beta.as_deref()).map(|plugin_type| as_tofu("google-beta", plugin_type));
    let stable = || plugin_types.iter().find(|it| is_named(it, name)).map(|it| as_tofu("google", it));
    let misspelt = || {
        closest(name, Kind::all().map(Kind::name)).filter(|_| known.is_none()).map(|it| format!("Did you mean {it}?"))
    };
    let fix = beta.or_else(|| as_upbound(wanted)).or_else(stable).or_else(misspelt).unwrap_or_else(|| {
        let plugin = match known.and_then(|kind| kind.row.unmapped) {
            Some(Unmapped::BetaOnly) => "google-beta",
            Some(Unmapped::NoResource | Unmapped::Removed | Unmapped::ExternalOnly) => return String::new(),
            Some(Unmapped::DifferentShape) | None => "google",
        };
        format!("A Provider with the package {} serves every type of that plugin as a kind", package(plugin))
    });
    Some(Problem::new(what).at(FieldPath::dotted("kind")).fix(fix))
}

fn why(reason: Unmapped) -> &'static str {
    match reason {
        Unmapped::BetaOnly => "beta-only: only the google-beta plugin has it",
        Unmapped::Removed => "removed: the plugin no longer has it",
        Unmapped::NoResource => "no-resource: the plugin has no type for it",
        Unmapped::DifferentShape => "different-shape: the plugin's type for it has other fields",
        Unmapped::ExternalOnly => "external-only: it can only be named in a reference, as external",
    }
}

/// `StorageBucketObject` is `google_storage_bucket_object`.
fn is_named(plugin_type: &str, kind: &str) -> bool {
    plugin_type.trim_start_matches("google_").replace('_', "").eq_ignore_ascii_case(kind)
}

fn as_upbound(wanted: &GroupKind) -> Option<String> {
    let service = wanted.group.split('.').next()?;
    let covers = |kind: &crate::upbound::Kind| {
        let is_namesake = kind.group().split('.').next() == Some(service)
            && format!("{service}{}", kind.name()).eq_ignore_ascii_case(&wanted.kind);
        is_namesake || matches!(kind.plugin_type(), Some(PluginType::Resource(it)) if is_named(it, &wanted.kind))
    };
    let kind = Cloud::Gcp.kinds().filter(|kind| kind.scope == Scope::Namespaced).find(covers)?;
    let (name, group, version) = (kind.name(), kind.group(), kind.storage_version());
    Some(format!(
        "Use {name} of {group}/{version}, from a Provider with the package xpkg.upbound.io/upbound/{}",
        kind.package()
    ))
}

fn package(plugin: &str) -> String {
    format!("tofu://hashicorp/{plugin}:{}", Catalog::Connector.plugin().version)
}

fn as_tofu(plugin: &str, plugin_type: &str) -> String {
    let kinds = Package::parse(&package(plugin)).map(|it| it.family.kinds(&[plugin_type], &[])).unwrap_or_default();
    let named = kinds.first().map(|kind| format!("{} of {}/{}", kind.name(), kind.group(), kind.storage_version()));
    format!("Use {}, from a Provider with the package {}", named.unwrap_or_else(|| plugin_type.into()), package(plugin))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_that_is_lacking_is_answered_with_one_that_covers_it() {
        let answer = |group: &str, kind| {
            let wanted = GroupKind::new(&format!("{group}.{DOMAIN}"), kind);
            elsewhere(&wanted, &["google_storage_control_project_intelligence_config"]).map(|it| it.message())
        };
        assert_eq!(answer("storage", "StorageBucket"), None);
        for (group, kind, advice) in [
            ("storage", "StorageBucketObject", "Use BucketObject of storage.gcp.m.upbound.io/v1beta1"),
            ("storage", "StorageControlProjectIntelligenceConfig", "of google.m.elevon.dev/v1alpha1"),
            ("serviceusage", "ServiceIdentity", "Use ProjectServiceIdentity of google-beta.m.elevon.dev/v1alpha1"),
            ("storage", "StorageBuckett", "Did you mean StorageBucket?"),
            ("sql", "StorageBucket", "Did you mean the group storage.cnrm.cloud.google.com?"),
        ] {
            assert!(answer(group, kind).unwrap().contains(advice), "{:?}", answer(group, kind));
        }
    }
}
