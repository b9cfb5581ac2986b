//! External names: what follows from one, how a state gives it back, and how to find a resource without one.

use elevon_cty::Block;
use elevon_model::FieldPath;
use serde_json::{Value, json};

use super::{
    Cloud, Kind,
    facts::SearchRecipe,
    shape::{Field, by_attribute},
    template::Template,
};
use crate::{
    Access, Desired, Lookup, Query, Recovery, Search,
    json::{indexed_path, is_zero, put, text},
};

/// Carries the UID of the object that created a resource. Upstream's tags are alike in every namespace and cluster.
pub const OWNER_TAG: &str = "elevon-uid";

/// The variables of a template.
#[derive(Clone, Copy)]
pub struct Variables<'a> {
    pub name: Option<&'a str>,
    /// Parameters and state share the plugin's spelling.
    pub values: &'a Value,
    pub access: Option<&'a Access>,
}

impl Variables<'_> {
    pub fn get(&self, variable: &str) -> Value {
        match variable.split_once('.') {
            None => self.name.into(),
            Some(("c", "account_id" | "subscription_id" | "project")) => self.access.map(|it| &*it.account).into(),
            Some(("c", setting)) => self.access.and_then(|it| it.settings.get(setting)).cloned().into(),
            Some((_, path)) => indexed_path(path).get(self.values).cloned().unwrap_or_default(),
        }
    }

    pub fn whole(&self, template: &Template) -> Option<String> {
        template.whole(&|variable| self.get(variable))
    }
}

/// An attribute that follows from the name.
pub struct Derived {
    path: FieldPath,
    template: Template,
    overrides: bool,
    settable: bool,
}

pub fn derived(kind: &Kind, block: &Block) -> Vec<Derived> {
    let names = &kind.row.external_name;
    let all = names.set.iter().map(|it| (it, true)).chain(names.fill.iter().map(|it| (it, false)));
    all.filter_map(|((path, template), overrides)| {
        let mut steps = path.split('.').filter(|step| step.parse::<usize>().is_err());
        let name = steps.next_back()?;
        let block = steps.try_fold(block, |block, step| Some(&block.blocks.get(step)?.block))?;
        let attribute = block.attributes.get(name)?;
        let settable = (attribute.required || attribute.optional) && path != "id";
        Some(Derived { path: indexed_path(path), template: template.clone(), overrides, settable })
    })
    .collect()
}

/// Completes a manifest's parameters with all that follows from the name.
pub fn desired(
    (kind, fields, derived): (&Kind, &[Field], &[Derived]),
    object: &Value,
    name: Option<&str>,
    access: &Access,
    (mut config, mut enforced): (Value, Value),
) -> Desired {
    let (row, uid) = (&kind.row, text(&object["metadata"]["uid"]));
    let recipe = row.recipe.as_deref();
    let foreseen = recipe
        .and_then(|it| it.name.as_ref())
        .and_then(|it| Variables { name, values: &config, access: Some(access) }.whole(it));
    let own = row.external_name.seed.then(|| text(&object["metadata"]["name"]));
    let name = name.map(str::to_owned).or(own).or(foreseen.clone());

    let mut seed = config.clone();
    for it in derived {
        let value = Variables { name: name.as_deref(), values: &seed, access: Some(access) }.whole(&it.template);
        let Some(value) = value.filter(|_| it.overrides || it.path.get(&seed).is_none_or(is_zero)) else { continue };
        let targets = if it.settable { vec![&mut seed, &mut config, &mut enforced] } else { vec![&mut seed] };
        targets.into_iter().for_each(|target| put(target, &it.path, value.clone().into()));
    }
    let variables = Variables { name: name.as_deref(), values: &seed, access: Some(access) };
    let id = row.external_name.id.as_ref().unwrap_or(&"{name}".into()).render(&|variable| variables.get(variable));
    // An id that needs no name makes the resource findable before it has one.
    let id = id.filter(|id| name.is_some() || (id.complete && !id.text.is_empty())).map(|id| id.text);
    let needs_no_name = id.is_some()
        && row
            .external_name
            .id
            .as_ref()
            .is_some_and(|id| id.alternatives().iter().all(|it| !it.is_empty() && !it.contains("{name")));

    let search = recipe.and_then(|it| it.search.as_ref()).and_then(|it| search(it, variables, &uid));
    let recovery = match search {
        _ if row.external_name.seed || foreseen.is_some() || needs_no_name => Recovery::Lookup,
        Some(search) => Recovery::Search(search),
        None if is_repeatable(kind, fields) => Recovery::Repeat,
        None => Recovery::None,
    };
    if matches!(&recovery, Recovery::Search(search) if search.by_mark) {
        config["tags"][OWNER_TAG] = uid.into();
    }
    let lookup = match id {
        // Without a table there is no telling what a made-up state needs.
        id if kind.is_tofu() => id.map(Lookup::Import),
        id => id.map(|id| {
            seed["id"] = id.into();
            Lookup::Seed(seed)
        }),
    };
    let plugin_type = row.plugin_type.clone().filter(|_| !row.data_source);
    Desired {
        plugin_type,
        config,
        enforced,
        name,
        assigned: !row.external_name.seed,
        lookup,
        recovery,
        ..Desired::default()
    }
}

fn is_repeatable(kind: &Kind, fields: &[Field]) -> bool {
    // Resource Manager addresses by name, and azurerm looks before it creates. A Google grant is a member of a set.
    let named_on_azure = kind.is_on(Cloud::Azure) && by_attribute(fields, "name").is_some_and(|name| name.required);
    let is_grant = |name: &str| ["_iam_member", "_iam_binding", "_iam_policy"].iter().any(|end| name.ends_with(end));
    named_on_azure
        || (kind.is_on(Cloud::Gcp) && kind.row.plugin_type.as_deref().is_some_and(is_grant))
        || kind.family.is_harmless()
        || kind.row.recipe.as_ref().is_some_and(|recipe| recipe.repeatable)
}

fn search(recipe: &SearchRecipe, variables: Variables<'_>, uid: &str) -> Option<Search> {
    let mut arguments = json!({"region": variables.get("c.region")});
    for (name, argument) in &recipe.arguments {
        arguments[name] = match argument.as_str() {
            Some(template) => variables.whole(&template.into())?.into(),
            None => argument.clone(),
        };
    }
    if recipe.by_tag {
        arguments["filter"] = json!([{"name": format!("tag:{OWNER_TAG}"), "values": [uid]}]);
    }
    let query = Query { source: recipe.source.clone(), arguments };
    Some(Search { query, answer: recipe.answer.clone(), by_mark: recipe.by_tag })
}

pub fn name_of(kind: &Kind, desired: &Desired, state: &Value) -> Option<String> {
    let names = &kind.row.external_name;
    // A name that we sent is the name. Reading it back could only change its case, and then seem to need a replacement.
    if names.seed && !names.set.is_empty() {
        return desired.name.clone();
    }
    let variables = Variables { name: desired.name.as_deref(), values: state, access: None };
    variables.whole(names.read.as_ref().unwrap_or(&"{s.id}".into())).or_else(|| desired.name.clone())
}

/// A name may be unique only beneath its parents, so those count too.
pub fn identity(kind: &Kind, fields: &[Field], parents: &[String], name: &str, state: &Value) -> Option<String> {
    let plugin_type = kind.row.plugin_type.as_deref().filter(|_| !kind.is_tofu())?;
    let identifiers = fields.iter().filter(|field| field.identifier).map(|field| &field.attribute);
    let mut parts = vec![plugin_type.to_owned(), name.into()];
    parts.extend(identifiers.chain(parents).map(|attribute| text(&state[attribute])));
    let identity = parts.join("\n");
    Some(if kind.is_on(Cloud::Azure) { identity.to_lowercase() } else { identity })
}

/// The attributes that say where a named resource lives: those that its id is made of, and its required references.
pub fn parents(kind: &Kind, fields: &[Field], block: &Block) -> Vec<String> {
    let id = kind.row.external_name.id.as_ref().map(|id| id.alternatives().concat()).unwrap_or_default();
    let is_parent = |field: &&Field| {
        let required = block.attributes.get(&field.attribute).is_some_and(|attribute| attribute.required);
        let in_id = [format!("{{p.{}}}", field.attribute), format!("{{p.{}|", field.attribute)]
            .iter()
            .any(|it| id.contains(it));
        // With a name of its own choosing and a whole id, the id alone says which resource it is.
        let id_is_whole = kind.row.external_name.seed && !id.is_empty();
        in_id || (required && field.reference.is_some() && !id_is_whole)
    };
    fields.iter().filter(is_parent).map(|field| field.attribute.clone()).collect()
}

/// azurerm names the resource that it found where it wanted to create one.
pub fn collided_with(kind: &Kind, error: &str) -> Option<String> {
    let (id, rest) = error.split_once("resource with the ID \"")?.1.split_once('"')?;
    let names_are_ids = !kind.row.external_name.seed && kind.row.external_name.read.is_none();
    (names_are_ids && rest.contains("already exists")).then(|| id.into())
}
