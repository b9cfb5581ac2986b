//! What makes a schema structural: every value has a type, and alternatives only validate.

use serde_json::{Value, json};

use super::{for_alternatives, for_children, is_given};
use crate::{FieldError, error::At, golang};

const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

/// The keywords that an alternative may not have, with the word for their absence.
const NOT_IN_ALTERNATIVES: [(&str, &str); 13] = [
    ("type", "empty"),
    ("additionalProperties", "undefined"),
    ("default", "undefined"),
    ("title", "empty"),
    ("description", "empty"),
    ("nullable", "false"),
    (PRESERVE, "false"),
    (EMBEDDED, "false"),
    (INT_OR_STRING, "false"),
    ("x-kubernetes-list-map-keys", "empty"),
    ("x-kubernetes-list-type", "undefined"),
    ("x-kubernetes-map-type", "undefined"),
    ("x-kubernetes-validations", "empty"),
];

pub fn check(root: &Value, at: At<'_>) -> Vec<FieldError> {
    let mut errors = Vec::new();
    check_node(root, at, true, &mut errors);
    if !root["additionalProperties"].is_null() {
        errors.push(FieldError::forbidden(at.field("additionalProperties"), "must not be used at the root"));
    }
    if is_given(&root["type"]) && root["type"] != "object" {
        errors.push(FieldError::invalid(at.field("type"), root["type"].clone(), "must be object at the root"));
    }
    let says_more = |(keyword, value): (&String, &Value)| match value.as_object() {
        Some(fields) if keyword == "properties" => fields.keys().any(|name| name != "name" && name != "generateName"),
        _ => keyword != "type" && keyword != "default" && is_given(value),
    };
    if root["properties"]["metadata"].as_object().is_some_and(|metadata| metadata.iter().any(says_more)) {
        let detail = "must not specify anything other than name and generateName, but metadata is implicitly specified";
        errors.push(FieldError::forbidden(at.field("properties").key("metadata"), detail));
    }
    for_alternatives(root, at, &mut |alternative, within| check_declared(alternative, within, root, at, &mut errors));
    errors.sort_by_cached_key(FieldError::to_string);
    errors
}

/// The error for a `type` that is absent or wrong.
pub fn wrong_type(node: &Value, at: At<'_>, detail: &str) -> FieldError {
    match node["type"].as_str().unwrap_or_default() {
        "" => FieldError::required(at.field("type"), detail),
        given => FieldError::invalid(at.field("type"), given, detail),
    }
}

fn check_node(node: &Value, at: At<'_>, is_root: bool, errors: &mut Vec<FieldError>) {
    let is_embedded = node[EMBEDDED] == true;
    if node["type"] == "array" && node["items"].is_null() {
        errors.push(FieldError::required(at.field("items"), "must be specified"));
    }
    if is_embedded && node["type"] != "object" {
        errors.push(wrong_type(node, at, &format!("must be object if {EMBEDDED} is true")));
    } else if !["type", INT_OR_STRING, PRESERVE].iter().any(|keyword| is_given(&node[keyword])) {
        let place = match at {
            _ if is_root => "at the root",
            At::Field(_, "items") => "for specified array items",
            _ => "for specified object fields",
        };
        errors.push(wrong_type(node, at, &format!("must not be empty {place}")));
    }
    for keyword in
        [PRESERVE, EMBEDDED].into_iter().filter(|keyword| node[INT_OR_STRING] == true && node[keyword] == true)
    {
        errors.push(FieldError::invalid(at.field(keyword), true, format!("must be false if {INT_OR_STRING} is true")));
    }
    if is_embedded && !node["additionalProperties"].is_null() {
        errors.push(FieldError::forbidden(
            at.field("additionalProperties"),
            format!("must not be used if {EMBEDDED} is set"),
        ));
    }
    if is_embedded && node[PRESERVE] != true && node["properties"].as_object().is_none_or(|fields| fields.is_empty()) {
        let detail = format!("must not be empty if {EMBEDDED} is true without {PRESERVE}");
        errors.push(FieldError::required(at.field("properties"), detail));
    }
    for (name, wanted) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        if let Some(field) =
            node["properties"].get(name).filter(|field| (is_root || is_embedded) && field["type"] != wanted)
        {
            let given = field["type"].as_str().unwrap_or_default();
            errors.push(FieldError::invalid(
                at.field("properties").key(name).field("type"),
                given,
                format!("must be {wanted}"),
            ));
        }
    }
    check_validation(node, at, errors);
    for_children(node, at, &mut |child, at| check_node(child, at, false, errors));
}

fn check_validation(node: &Value, at: At<'_>, errors: &mut Vec<FieldError>) {
    if let Some(pattern) = node["pattern"].as_str()
        && let Err(fault) = golang::regex(pattern)
    {
        let detail = format!("must be a valid regular expression, but isn't: {fault}");
        errors.push(FieldError::invalid(at.field("pattern"), pattern, detail));
    }
    for_alternatives(node, at, &mut |alternative, at| {
        let spells_int_or_string = matches!(at, At::Index(At::Field(_, "anyOf"), _))
            && node["anyOf"] == json!([{"type": "integer"}, {"type": "string"}]);
        if !spells_int_or_string {
            check_alternative(alternative, at, errors);
        }
    });
}

fn check_alternative(node: &Value, at: At<'_>, errors: &mut Vec<FieldError>) {
    for (keyword, absent) in NOT_IN_ALTERNATIVES.into_iter().filter(|(keyword, _)| is_given(&node[keyword])) {
        errors.push(FieldError::forbidden(at.field(keyword), format!("must be {absent} to be structural")));
    }
    if node["properties"].get("metadata").is_some() {
        errors.push(FieldError::forbidden(
            at.field("properties").key("metadata"),
            "must not be specified in a nested context",
        ));
    }
    check_validation(node, at, errors);
    for_children(node, at, &mut |child, at| check_alternative(child, at, errors));
}

/// Whatever an alternative mentions must be declared outside it too.
fn check_declared(alternative: &Value, within: At<'_>, declared: &Value, at: At<'_>, errors: &mut Vec<FieldError>) {
    if declared.is_null() {
        return errors.push(FieldError::required(at, format!("because it is defined in {within}")));
    }
    for_alternatives(alternative, within, &mut |nested, within| check_declared(nested, within, declared, at, errors));
    for_children(alternative, within, &mut |child, within| match within {
        At::Key(_, name) => {
            check_declared(child, within, &declared["properties"][name], at.field("properties").key(name), errors)
        }
        At::Field(_, "items") => check_declared(child, within, &declared["items"], at.field("items"), errors),
        _ => {}
    });
}
