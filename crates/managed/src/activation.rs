//! Activation policies: which definitions a pattern names, and what a pattern that names none probably meant.

use elevon_model::closest;
use serde_json::{Value, json};

use crate::{api::POLICY, json::items, openapi::plural};

/// The patterns of one or more policies.
#[derive(Clone, Debug, Default)]
pub struct Patterns(Vec<Pattern>);

#[derive(Clone, Debug)]
struct Pattern {
    text: String,
    globs: Vec<glob::Pattern>,
}

impl Pattern {
    fn new(text: &str) -> Self {
        // Guides write `crossplane.io` for groups that end in `upbound.io`.
        let respelled = text.strip_suffix("crossplane.io").map(|stem| format!("{stem}upbound.io"));
        let globs = [Some(text), respelled.as_deref()].into_iter().flatten().filter_map(compile).collect();
        Self { text: text.into(), globs }
    }

    fn matches(&self, name: &str) -> bool {
        self.globs.iter().any(|glob| glob.matches(name))
    }

    fn warning(&self, installed: &[&str], known: &dyn Fn() -> Vec<String>) -> Option<String> {
        let text = &self.text;
        let Some(exact) = self.globs.first() else { return Some(format!("{text:?} is not a valid pattern")) };
        if text == "*" || installed.iter().any(|name| exact.matches(name)) {
            return None;
        }
        if let Some(respelled) = self.globs.get(1).filter(|glob| installed.iter().any(|name| glob.matches(name))) {
            return Some(format!("{text:?} matches no definition, so it was read as {:?}", respelled.as_str()));
        }
        let known = known();
        let advice = match known.iter().find(|name| self.matches(name)) {
            Some(name) if name.ends_with(crate::connector::DOMAIN) => " yet. Create a ConfigConnector".into(),
            Some(name) => format!(" yet. Install the provider that has {name}"),
            None => likely(text, &known).map(|likely| format!(". Did you mean {likely:?}?")).unwrap_or_default(),
        };
        Some(format!("{text:?} matches no definition{advice}"))
    }
}

/// Go's `filepath.Match`, which upstream uses, negates with `^` and reads `**` as `*`.
fn compile(text: &str) -> Option<glob::Pattern> {
    let mut characters: Vec<char> = text.replace("[^", "[!").chars().collect();
    characters.dedup_by(|a, b| *a == '*' && *b == '*');
    glob::Pattern::new(&String::from_iter(characters)).ok()
}

fn likely(text: &str, known: &[String]) -> Option<String> {
    let text = text.replace("crossplane.io", "upbound.io");
    let (first, group) = text.split_once('.')?;
    if first == "*" {
        let mut groups: Vec<_> =
            known.iter().flat_map(|name| name.match_indices('.').map(|(dot, _)| &name[dot + 1..])).collect();
        groups.sort_unstable();
        groups.dedup();
        return closest(group, groups).map(|group| format!("*.{group}"));
    }
    let pluralised = format!("{}.{group}", plural(first));
    let found = known.iter().map(String::as_str).find(|name| *name == pluralised);
    found.or_else(|| closest(&text, known.iter().map(String::as_str))).map(str::to_owned)
}

impl Patterns {
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Self {
        Self(patterns.into_iter().map(Pattern::new).collect())
    }

    pub fn of<'a>(policies: impl IntoIterator<Item = &'a Value>) -> Self {
        Self::new(policies.into_iter().flat_map(|policy| items(&policy["spec"]["activate"])).filter_map(Value::as_str))
    }

    pub fn activates(&self, definition: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(definition))
    }

    /// One line for each pattern that names none of the `installed` definitions. `known` lists all that could be.
    pub fn warnings(&self, installed: &[&str], known: &dyn Fn() -> Vec<String>) -> Vec<String> {
        self.0.iter().filter_map(|pattern| pattern.warning(installed, known)).collect()
    }
}

pub fn policy(name: &str, patterns: &[String]) -> Value {
    let mut policy = POLICY.named(None, name);
    policy["spec"] = json!({"activate": patterns});
    policy
}

/// The manifest of a policy that activates one definition, to show to someone whose kind is inactive.
pub fn policy_for(definition: &str) -> String {
    let (api_version, kind, name) = (POLICY.api_version(), POLICY.kind, definition.replace('.', "-"));
    format!(
        "apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\nspec:\n  activate:\n    - {definition}\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const INSTALLED: [&str; 2] = ["buckets.s3.aws.upbound.io", "buckets.s3.aws.m.upbound.io"];

    fn warning(pattern: &str) -> Option<String> {
        let known = || INSTALLED.into_iter().chain(["vpcs.ec2.aws.upbound.io"]).map(String::from).collect();
        Patterns::new([pattern]).warnings(&INSTALLED, &known).pop()
    }

    #[test]
    fn legacy_and_namespaced_wildcards_stay_apart() {
        let activated = |pattern| INSTALLED.map(|name| Patterns::new([pattern]).activates(name));
        assert_eq!(activated("*.aws.upbound.io"), [true, false]);
        assert_eq!(activated("*.aws.m.upbound.io"), [false, true]);
        assert_eq!(activated("*.aws.m.crossplane.io"), [false, true]);
        assert_eq!(activated("**"), [true, true]);
        assert_eq!(activated("[^b]*"), [false, false]);
    }

    #[test]
    fn a_pattern_that_matches_nothing_gets_its_likely_spelling() {
        assert_eq!(warning("*.s3.aws.upbound.io"), None);
        for (pattern, advice) in [
            ("bucket.s3.aws.m.upbound.io", r#"Did you mean "buckets.s3.aws.m.upbound.io"?"#),
            ("*.s3.aws.upbond.io", r#"Did you mean "*.s3.aws.upbound.io"?"#),
            ("*.aws.m.crossplane.io", r#"read as "*.aws.m.upbound.io""#),
            ("*.ec2.aws.upbound.io", "Install the provider that has vpcs.ec2.aws.upbound.io"),
            ("[", "not a valid pattern"),
        ] {
            assert!(warning(pattern).unwrap().ends_with(advice), "{:?}", warning(pattern));
        }
    }
}
