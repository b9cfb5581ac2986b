//! A variant with its plugin's schema: what an object of an ordinary kind asks of the plugin.

use elevon_cty::{Block, Step, Type};
use elevon_model::{FieldPath, Problem};
use serde_json::{Map, Value, json};

use super::{
    annotation_path, controls,
    facts::Variant,
    lease, merge,
    outputs::{self, Output},
    overlay::fill_defaults,
    reader::Reader,
    scope::{self, Scope},
    shape::{self, Field, Part, camel, dotted, is_within},
    template::{at, capture, expand, expand_with, variables},
    translate::{conform, fill_gap, slot, translate},
};
use crate::{
    Desired, Lookup, Proof, Query, Recovery,
    json::{digest, is_zero, items, members, text},
};

/// Upstream's mark on what it manages, and ours.
const MANAGED_LABEL: &str = "managed-by-cnrm";

pub struct Realisation {
    /// All of the kind's.
    variants: &'static [Variant],
    pub variant: &'static Variant,
    pub block: Block,
    pub fields: Vec<Field>,
    pub outputs: Vec<Output>,
}

impl Realisation {
    pub fn new(variants: &'static [Variant], variant: &'static Variant, block: &Block) -> Self {
        Self {
            variants,
            variant,
            block: block.clone(),
            fields: shape::of(variant, block),
            outputs: outputs::of(variant, block),
        }
    }

    /// The cloud chooses the id, and `spec.resourceID` states it.
    pub fn states_server_id(&self) -> bool {
        self.variant.server_id.is_some() && self.variant.name.is_none()
    }

    /// The short form of `spec.resourceID`.
    pub fn stated_id(&self, object: &Value) -> Option<String> {
        object["spec"]["resourceID"].as_str().filter(|id| !id.is_empty()).map(|id| self.short(id))
    }

    /// The id of a resource whose name the manifest chooses.
    pub fn chosen_id(&self, object: &Value) -> String {
        self.stated_id(object).unwrap_or_else(|| text(&object["metadata"]["name"]))
    }

    pub fn short(&self, id: &str) -> String {
        let Variant { name_template, server_id, id: import_id, .. } = self.variant;
        let captured = match (name_template, server_id) {
            (Some(template), _) => capture(template, id).and_then(|mut it| it.remove("value")),
            (None, Some(attribute)) if variables(import_id).count() > 1 || !import_id.starts_with("{{") => {
                capture(import_id, id).and_then(|mut it| it.remove(attribute))
            }
            _ => None,
        };
        captured.unwrap_or_else(|| id.into())
    }

    fn long(&self, id: &str, config: &Value) -> Option<String> {
        expand_with(self.variant.name_template.as_deref().unwrap_or("{{value}}"), config, ("value", id))
    }

    /// What `spec` and the metadata of `object` ask for, without defaults.
    pub fn configure(&self, object: &Value, spec: &Value, reader: &mut Reader<'_>) -> Value {
        let variant = self.variant;
        let mut config = translate(&self.fields, spec, &variant.plugin_type, reader);
        for (scope, id) in self.containers(object) {
            let container = &variant.containers[&scope];
            let value = expand_with(container.value.as_deref().unwrap_or("{{value}}"), &Value::Null, ("value", id));
            fill_gap(&mut config, &container.attribute, value.into());
        }
        if let Some(attribute) = &variant.name {
            let name = self.long(&self.chosen_id(object), &config);
            fill_gap(&mut config, attribute, name.into());
        }
        if let Some(attribute) = &variant.labels {
            let own = members(&object["metadata"]["labels"]).filter(|(key, _)| !key.contains('/'));
            fill_gap(
                &mut config,
                attribute,
                Map::from_iter(own.map(|(key, value)| (key.clone(), value.clone()))).into(),
            );
            slot(&mut config, attribute)[MANAGED_LABEL] = "true".into();
        }
        for attribute in &variant.directives {
            match controls::directive(object, attribute, self.is_flag(attribute)) {
                Ok(value) => fill_gap(&mut config, attribute, value),
                Err(problem) => reader.problems.push(problem),
            }
        }
        for (attribute, template) in &variant.set {
            if let Some(value) = expand(template, |variable| text(at(&config, variable))) {
                *slot(&mut config, attribute) = value.into();
            }
        }
        conform(&self.block, &config)
    }

    fn is_flag(&self, attribute: &str) -> bool {
        self.block.attributes.get(attribute).is_some_and(|it| it.ty == Type::Bool)
    }

    /// The annotations that fill attributes for which the spec has no reference: the project, and a folder or organisation.
    fn containers<'a>(&self, object: &'a Value) -> impl Iterator<Item = (Scope, &'a str)> {
        let given = |scope: Scope| {
            Some((scope, scope.annotated(object)?)).filter(|_| self.variant.containers.contains_key(&scope))
        };
        let parent = given(Scope::Folder).or(given(Scope::Organization));
        // Even a reference that cannot be resolved says that the annotation's project is not the one.
        let project = given(Scope::Project).filter(|_| scope::takes_annotated_project(self.variant, object));
        project.into_iter().chain(parent.filter(|_| !scope::is_in_spec(self.variants, object)))
    }

    pub fn spec(&self, object: &Value) -> Value {
        scope::spec(self.variants, self.variant, object)
    }

    /// Reads the whole of `object` into `reader`, and returns the configuration that would create its resource.
    pub fn read(&self, object: &Value, reader: &mut Reader<'_>) -> (Value, Vec<&'static str>) {
        let mut config = self.configure(object, &self.spec(object), reader);
        let defaulted = fill_defaults(self.variant, &mut config, &Value::Null);
        if reader.trouble().is_none() {
            self.demand(object, &self.block, &config, &mut Vec::new(), &mut reader.problems);
        }
        if reader.trouble().is_none() {
            reader.problems.extend(
                self.unplaced(&config)
                    .map(|name| Problem::new("is required").at(self.field(object, &[Step::Attribute(name.into())]))),
            );
        }
        (config, defaulted)
    }

    /// A part of the resource's id that `config` lacks. The plugin would look for a zone or region in its own settings,
    /// and without the id, a resource whose create was cut short could not be found.
    fn unplaced(&self, config: &Value) -> Option<&'static str> {
        let Variant { id, name, server_id, name_template, .. } = self.variant;
        let is_lacking = |variable: &&str| {
            let is_own = [name, server_id].iter().any(|own| own.as_deref() == Some(variable)) || *variable == "value";
            !is_own && text(at(config, variable)).is_empty()
        };
        let lacking = |template: &'static String| {
            let each: Option<Vec<_>> = template.split('|').map(|it| variables(it).find(is_lacking)).collect();
            each?.pop()
        };
        lacking(id).or_else(|| lacking(name_template.as_ref()?))
    }

    /// A schema cannot require what any of several fields, or an annotation, may give.
    fn demand(&self, object: &Value, block: &Block, config: &Value, path: &mut Vec<Step>, problems: &mut Vec<Problem>) {
        for (name, part) in Part::all(block) {
            path.push(Step::Attribute(name.clone()));
            if part.is_required() && config[name].is_null() {
                problems.push(Problem::new("is required").at(self.field(object, path)));
            } else if let Part::Block(nested) = part {
                for (index, element) in items(&config[name]).iter().enumerate() {
                    path.push(Step::Index(index));
                    self.demand(object, &nested.block, element, path, problems);
                    path.pop();
                }
            }
            path.pop();
        }
    }

    /// `known` is the resource's id, if the cloud has chosen one. `lease` is the labels that a lease adds.
    pub fn desired(
        &self,
        object: &Value,
        known: Option<&str>,
        lease: Option<&Value>,
        reader: &mut Reader<'_>,
    ) -> Desired {
        let variant = self.variant;
        let (mut config, defaulted) = self.read(object, reader);
        let mut enforced = self.configure(object, &merge::authored(object, &self.spec(object)), reader);
        if let Some((attribute, lease)) = variant.labels.as_ref().zip(lease) {
            [&mut config, &mut enforced].into_iter().for_each(|it| crate::overlay(slot(it, attribute), lease));
        }
        let assigned = variant.server_id.is_some();
        let name = if assigned { known.map(str::to_owned) } else { Some(self.chosen_id(object)) };
        let guess = |path: &&str| {
            let steps: Vec<_> = path.split('.').map(|name| Step::Attribute(name.into())).collect();
            Problem::new(format!("is not set, so {} is used", text(at(&config, path)))).at(self.field(object, &steps))
        };
        Desired {
            plugin_type: Some(variant.plugin_type.clone()),
            lookup: name.as_deref().and_then(|name| self.lookup(name, &config)),
            recovery: if assigned { Recovery::None } else { Recovery::Lookup },
            irreplaceable: assigned && name.is_some() && (!self.states_server_id() || name == self.stated_id(object)),
            anchor: self.anchor(object, &config),
            proof: variant.project_number.clone().map(|attribute| {
                let query =
                    Query { source: "google_project".into(), arguments: json!({"project_id": config["project"]}) };
                Proof { query, answer: "number", attribute }
            }),
            warnings: defaulted.iter().filter(|path| variant.guesses.iter().any(|it| it == *path)).map(guess).collect(),
            secrets: reader.secrets.clone(),
            members: None,
            config,
            enforced,
            name,
            assigned,
        }
    }

    fn anchor(&self, object: &Value, config: &Value) -> std::collections::BTreeMap<String, String> {
        let variant = self.variant;
        let project =
            variant.containers.get(&Scope::Project).map(|it| ("project".into(), text(&config[&it.attribute])));
        let parent = self.containers(object).find(|(scope, _)| *scope != Scope::Project);
        let parent = parent.map(|(scope, id)| (scope.annotation().into(), id.into()));
        let name = variant.name.as_ref().map(|_| ("resourceID".into(), self.chosen_id(object)));
        let all = [Some(("plugin type".into(), variant.plugin_type.clone())), project, parent, name];
        all.into_iter().flatten().filter(|(_, value): &(String, String)| !value.is_empty()).collect()
    }

    /// The configuration, with the id that the cloud has chosen.
    fn with_id(&self, name: &str, config: &Value) -> Value {
        let mut known = config.clone();
        if let Some(attribute) = &self.variant.server_id {
            known[attribute] = self.long(name, config).into();
        }
        known
    }

    /// An `external` reference may be a whole URL where the id has room only for a name.
    fn id_part(&self, values: &Value, variable: &str) -> String {
        let entries = self.variant.fields.iter().filter(|(_, entry)| entry.attribute.as_deref() == Some(variable));
        let mut targets = entries.flat_map(|(_, entry)| entry.targets.iter().flatten());
        let is_name = self.variant.id.contains(&format!("/{{{{{variable}}}}}"))
            && targets.any(|target| ["{{resourceID}}", "{{name}}"].contains(&target.value.as_str()));
        let value = text(at(values, variable));
        value.rsplit('/').next().filter(|_| is_name).unwrap_or(&value).into()
    }

    fn lookup(&self, name: &str, config: &Value) -> Option<Lookup> {
        let mut seed = self.with_id(name, config);
        let id = expand(&self.variant.id, |variable| self.id_part(&seed, variable))?;
        if !self.variant.no_import {
            return Some(Lookup::Import(id));
        }
        seed["id"] = id.into();
        Some(Lookup::Seed(seed))
    }

    pub fn identity(&self, desired: &Desired, name: &str, state: &Value) -> Option<String> {
        let (variant, known) = (self.variant, self.with_id(name, &desired.config));
        // An object that is being deleted may have lost what its references gave.
        let value =
            |variable: &str| [&known, state].into_iter().map(|it| self.id_part(it, variable)).find(|it| !it.is_empty());
        let id = match variant {
            Variant { project_number: Some(_), .. } => name.into(),
            // The id of such a type is only that of its parent.
            Variant { no_import: true, name: None, server_id: None, .. } => digest(&desired.config),
            _ => expand(&variant.id, |variable| value(variable).unwrap_or_default())?,
        };
        Some(format!("{}\n{id}", variant.plugin_type))
    }

    /// All of the cloud's labels. The plugin's `labels` holds only those that it was told of.
    pub fn live_labels<'a>(&self, state: &'a Value) -> &'a Value {
        match &self.variant.labels {
            Some(_) if state["effective_labels"].is_object() => &state["effective_labels"],
            Some(attribute) => at(state, attribute),
            None => &Value::Null,
        }
    }

    pub fn bears_mark(&self, state: &Value) -> bool {
        let variant = self.variant;
        // A setting such as an organisation policy always exists. While it says nothing, it is nobody's.
        let is_blank = |(name, part): (&String, Part<'_>)| {
            let names_it =
                variables(&variant.id).any(|variable| variable == name) || shape::RESERVED.contains(&name.as_str());
            names_it || !part.is_settable() || is_zero(&state[name])
        };
        let says_more =
            || Part::all(&self.block).any(|(name, part)| matches!(part, Part::Block(_)) && name != "timeouts");
        let is_setting = variant.name.is_none() && variant.server_id.is_none() && says_more();
        self.live_labels(state)[MANAGED_LABEL] == "true" || (is_setting && Part::all(&self.block).all(is_blank))
    }

    pub fn lease_held_elsewhere(&self, desired: &Desired, state: &Value) -> Option<Problem> {
        lease::held_elsewhere(at(&desired.config, self.variant.labels.as_ref()?), self.live_labels(state))
    }

    /// A directive that has left the manifest must not live on in the state.
    pub fn for_deletion(&self, config: &Value) -> Vec<(String, Value)> {
        let variant = self.variant;
        let directives = variant.directives.iter().filter(|name| self.is_flag(name) || !config[name].is_null());
        let own = ["deletion_policy", "deletion_protection"].map(String::from);
        let given = directives
            .chain(own.iter().filter(|name| !config[name].is_null()))
            .map(|name| (name.clone(), config[name].clone()));
        variant.guards.clone().into_iter().chain(given).collect()
    }

    pub fn field(&self, object: &Value, path: &[Step]) -> FieldPath {
        let (variant, attribute) = (self.variant, dotted(path));
        let located = shape::locate(&self.fields, &object["spec"], &FieldPath::dotted("spec"), path);
        let exact = located.as_ref().filter(|(_, field)| field.attribute == attribute);
        let container = variant.containers.iter().find(|(_, container)| container.attribute == attribute);
        match (exact, container) {
            (Some((place, _)), _) if place.get(object).is_some() => place.clone(),
            _ if variant.labels.as_ref().is_some_and(|labels| is_within(&attribute, labels)) => match path.last() {
                Some(Step::Key(key)) => FieldPath::dotted("metadata.labels").field(key),
                _ => FieldPath::dotted("metadata.labels"),
            },
            _ if variant.name.as_ref() == Some(&attribute) => {
                FieldPath::dotted(if self.stated_id(object).is_some() { "spec.resourceID" } else { "metadata.name" })
            }
            _ if variant.directives.contains(&attribute) => annotation_path(&attribute.replace('_', "-")),
            (_, Some((scope, _))) if exact.is_none() || scope.annotated(object).is_some() => {
                annotation_path(scope.annotation())
            }
            _ if path.is_empty() => FieldPath::default(),
            _ => located.map_or_else(|| FieldPath::dotted("status").field(&camel(&attribute)), |(place, _)| place),
        }
    }

    /// A parent, a scope or a name that differs from that of `old`. Projects and folders can move.
    pub fn refused_edits(&self, object: &Value, old: &Value) -> Vec<Problem> {
        let variant = self.variant;
        let moves = variant.containers.contains_key(&Scope::Folder);
        let is_scope = |key: &str| Scope::ANNOTATED.iter().any(|it| it.key() == key && it.reference(variant).is_some());
        let fixed = variant.fields.iter().filter(|(path, entry)| entry.parent || (is_scope(path) && !moves));
        let edited = fixed.filter_map(|(path, _)| {
            let path = FieldPath::dotted(&format!("spec.{path}"));
            let (was, is) = (path.get(old)?, path.get(object)?);
            (was != is).then(|| controls::immutable(path.clone(), was))
        });
        let renamed = match (self.stated_id(old), self.stated_id(object)) {
            (Some(was), Some(is)) if was != is => Some(was),
            _ => Some(self.chosen_id(old)).filter(|was| variant.name.is_some() && *was != self.chosen_id(object)),
        };
        edited.chain(renamed.map(|was| controls::immutable(FieldPath::dotted("spec.resourceID"), was))).collect()
    }
}
