//! One rule of a role.

use serde::{Deserialize, Serialize};

use crate::request::Attributes;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub verbs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

impl Rule {
    pub fn allows(&self, asked: &Attributes) -> bool {
        let covers = |list: &[String], wanted: &str| list.iter().any(|item| item == "*" || item == wanted);
        let resource = |pattern: &String| match pattern.split_once('/') {
            None => pattern == "*" || *pattern == asked.resource && asked.subresource.is_empty(),
            Some((resource, part)) => {
                part == asked.subresource && !part.is_empty() && (resource == "*" || resource == asked.resource)
            }
        };
        let path = |pattern: &String| {
            pattern.strip_suffix('*').map_or(*pattern == asked.path, |prefix| asked.path.starts_with(prefix))
        };
        covers(&self.verbs, &asked.verb)
            && if asked.is_resource() {
                covers(&self.api_groups, &asked.group)
                    && self.resources.iter().any(resource)
                    && (self.resource_names.is_empty()
                        || !asked.name.is_empty() && self.resource_names.contains(&asked.name))
            } else {
                self.paths.iter().any(path)
            }
    }

    /// Every single thing that the rule allows. A wildcard stays one, so only a wildcard covers it.
    pub fn permissions(&self) -> impl Iterator<Item = Attributes> {
        static ANY_NAME: [String; 1] = [String::new()];
        let names = if self.resource_names.is_empty() { &ANY_NAME[..] } else { &self.resource_names };
        let objects = self.api_groups.iter().flat_map(move |group| {
            self.resources.iter().flat_map(move |full| {
                let (resource, subresource) = full.split_once('/').unwrap_or((full, ""));
                names.iter().map(move |name| Attributes {
                    group: group.clone(),
                    resource: resource.into(),
                    subresource: subresource.into(),
                    name: name.clone(),
                    ..Attributes::default()
                })
            })
        });
        let paths = self.paths.iter().map(|path| Attributes { path: path.clone(), ..Attributes::default() });
        objects
            .chain(paths)
            .flat_map(|thing| self.verbs.iter().map(move |verb| Attributes { verb: verb.clone(), ..thing.clone() }))
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn a_rule_allows_its_own_permissions(
        [verbs, api_groups, resources, resource_names] in proptest::array::uniform4(proptest::collection::vec(r"[ab*](/[cd])?", 0..3)),
    ) {
        let rule = Rule { verbs, api_groups, resources, resource_names, paths: vec!["/a/*".into()] };
        proptest::prop_assert!(rule.permissions().all(|permission| rule.allows(&permission)));
    }
}
