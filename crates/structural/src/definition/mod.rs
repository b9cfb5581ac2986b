//! Checking the schema of a CustomResourceDefinition before it is admitted.

mod keywords;
mod rules;
mod structure;

use serde_json::Value;

use crate::{FieldError, Place, Schema, error::At, prune::Keep, rules::evaluate, validate};

/// Every error in an `openAPIV3Schema`, which stands at `field` of its definition: it must be structural, its defaults
/// valid, and its rules well typed and affordable.
pub fn check_schema(source: &Value, field: &str) -> Vec<FieldError> {
    let at = At::Root.field(field);
    let schema = Schema::compile(source);
    let mut errors = Vec::new();
    if source["nullable"] == true {
        errors.push(FieldError::forbidden(at.field("nullable"), "nullable cannot be true at the root"));
    }
    errors.extend(structure::check(source, at));
    if errors.is_empty() {
        check_defaults(&schema, at, &mut errors);
    }
    keywords::check(source, at, &mut errors);
    if errors.is_empty() {
        errors = rules::check(&schema, at);
    }
    let base = Place::from(field).into_path();
    errors.iter_mut().for_each(|error| drop(error.path.0.splice(..1, base.0.iter().cloned())));
    errors
}

/// Visits the schemas of a node's fields, values and items.
fn for_children(source: &Value, at: At<'_>, visit: &mut dyn FnMut(&Value, At<'_>)) {
    for (name, property) in source["properties"].as_object().into_iter().flatten() {
        visit(property, at.field("properties").key(name));
    }
    for keyword in ["additionalProperties", "items"].into_iter().filter(|keyword| source[keyword].is_object()) {
        visit(&source[keyword], at.field(keyword));
    }
}

/// Visits the schemas under `allOf`, `anyOf`, `oneOf` and `not`.
fn for_alternatives(source: &Value, at: At<'_>, visit: &mut dyn FnMut(&Value, At<'_>)) {
    for keyword in ["allOf", "anyOf", "oneOf"] {
        for (index, alternative) in crate::schema::list(&source[keyword]).iter().enumerate() {
            visit(alternative, at.field(keyword).index(index));
        }
    }
    if source["not"].is_object() {
        visit(&source["not"], at.field("not"));
    }
}

/// Whether a keyword has anything but Go's zero value.
fn is_given(value: &Value) -> bool {
    !value.is_null() && value != false && value != "" && !value.as_array().is_some_and(Vec::is_empty)
}

impl Schema {
    /// Like [`for_children`], once compiled.
    fn for_child_schemas(&self, at: At<'_>, visit: &mut dyn FnMut(&Self, At<'_>)) {
        self.properties.iter().for_each(|(name, property)| visit(property, at.field("properties").key(name)));
        self.additional.iter().for_each(|values| visit(values, at.field("additionalProperties")));
        self.items.iter().for_each(|items| visit(items, at.field("items")));
    }
}

fn check_defaults(schema: &Schema, at: At<'_>, errors: &mut Vec<FieldError>) {
    if let Some(default) = &schema.details().default {
        let at = at.field("default");
        let mut unknown = Vec::new();
        schema.prune_at(&mut default.clone(), at, Keep::default(), &mut unknown);
        if !unknown.is_empty() {
            errors.push(FieldError::invalid(at, default.clone(), "must not have unknown fields"));
        }
        let mut found = schema.check_values(default, at);
        validate::check_embedded(schema, default, at, &mut found);
        if found.is_empty() {
            found.extend(evaluate(schema, default, None, at).broken_rules());
        }
        errors.extend(found);
    }
    schema.for_child_schemas(at, &mut |child, at| check_defaults(child, at, errors));
}
