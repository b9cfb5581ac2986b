//! function-extra-resources: puts other objects into the context, for later steps to read.

use serde_json::Map;

use crate::{
    EXTRA_RESOURCES_KEY, Request, Response, Selector, TypeName,
    builtin::Function,
    input::Field,
    selection::{self, Selection},
};

#[derive(Debug)]
pub struct ExtraResources {
    context_key: String,
    sources: Vec<Source>,
}

#[derive(Debug)]
struct Source {
    into: String,
    of: TypeName,
    namespace: Option<String>,
    selection: Selection,
}

impl ExtraResources {
    pub fn read(input: &Field<'_>) -> Self {
        let spec = input.only(&["spec"]).get("spec");
        let is_optional = selection::is_optional(&spec.only(&["context", "extraResources", "policy"]).get("policy"));
        let sources = spec.get("extraResources").each(|source| {
            source.only(&["type", "ref", "selector", "apiVersion", "kind", "namespace", "into"]);
            let [into, api_version, kind] =
                ["into", "apiVersion", "kind"].map(|name| source.name(name).map(String::from));
            Some(Source {
                namespace: source.get("namespace").text().map(Into::into),
                selection: Selection::read(source, is_optional, &["Multiple"])?,
                of: TypeName { api_version: api_version?, kind: kind? },
                into: into?,
            })
        });
        let context_key = spec.get("context").only(&["key"]).get("key").text().unwrap_or(EXTRA_RESOURCES_KEY).into();
        Self { context_key, sources }
    }
}

impl Function for ExtraResources {
    fn run(&self, request: &Request, response: &mut Response) -> Result<(), String> {
        let mut gathered = Map::new();
        for Source { into, of, namespace, selection } in &self.sources {
            let blame = |cause| format!("extra resources {into:?}: {cause}");
            let Some(selector) = selection.selector(of, &request.observed.composite.object).map_err(blame)? else {
                continue;
            };
            response.requirements.resources.insert(into.clone(), Selector { namespace: namespace.clone(), ..selector });
            let Some(found) = request.required_resources.get(into) else { continue };
            let chosen = selection.choose(&of.kind, found).map_err(blame)?;
            if !chosen.is_empty() || matches!(selection, Selection::Labelled { .. }) {
                gathered.insert(into.clone(), chosen.into_iter().cloned().collect());
            }
        }
        let asked = &response.requirements.resources;
        if !asked.is_empty() && asked.keys().all(|key| request.required_resources.contains_key(key)) {
            response.context.insert(self.context_key.clone(), gathered.into());
        }
        Ok(())
    }
}
