//! The keywords that Kubernetes does not support, and the rules for its list and map markers.

use serde_json::Value;

use super::{for_alternatives, for_children, is_given, structure::wrong_type};
use crate::{FieldError, error::At, meta::RESOURCE_FIELDS, schema::list};

const LIST_TYPE: &str = "x-kubernetes-list-type";
const MAP_TYPE: &str = "x-kubernetes-map-type";
const MAP_KEYS: &str = "x-kubernetes-list-map-keys";
const CHOICES: [(&str, &[&str]); 3] = [
    ("type", &["array", "boolean", "integer", "number", "object", "string"]),
    (MAP_TYPE, &["atomic", "granular"]),
    (LIST_TYPE, &["atomic", "set", "map"]),
];

pub fn check(root: &Value, at: At<'_>, errors: &mut Vec<FieldError>) {
    for name in RESOURCE_FIELDS {
        forbid_defaults(&root["properties"][name], at.field("properties").key(name), name, errors);
    }
    check_node(root, at, errors);
}

fn forbid_defaults(node: &Value, at: At<'_>, field: &str, errors: &mut Vec<FieldError>) {
    if !node["default"].is_null() {
        errors.push(FieldError::forbidden(at.field("default"), format!("must not be set in top-level {field}")));
    }
    for_children(node, at, &mut |child, at| forbid_defaults(child, at, field, errors));
}

fn check_node(node: &Value, at: At<'_>, errors: &mut Vec<FieldError>) {
    for (keyword, choices) in CHOICES {
        if let Some(given) = node[keyword].as_str().filter(|given| !given.is_empty() && !choices.contains(given)) {
            errors.push(FieldError::not_supported(at.field(keyword), given, choices));
        }
    }
    let unsupported = ["id", "additionalItems", "patternProperties", "definitions", "dependencies", "$ref"];
    for keyword in unsupported.into_iter().filter(|keyword| is_given(&node[keyword])) {
        errors.push(FieldError::forbidden(at.field(keyword), format!("{keyword} is not supported")));
    }
    let has_fields = node["properties"].as_object().is_some_and(|fields| !fields.is_empty());
    let has_values = !node["additionalProperties"].is_null() && node["additionalProperties"] != true;
    let forbidden = [
        ("type", node["type"] == "null", "type cannot be set to null, use nullable as an alternative"),
        ("items", node["items"].is_array(), "items must be a schema object and not an array"),
        (
            "uniqueItems",
            node["uniqueItems"] == true,
            "uniqueItems cannot be set to true since the runtime complexity becomes quadratic",
        ),
        ("additionalProperties", has_fields && has_values, "additionalProperties and properties are mutual exclusive"),
    ];
    for (keyword, _, detail) in forbidden.into_iter().filter(|(_, applies, _)| *applies) {
        errors.push(FieldError::forbidden(at.field(keyword), detail));
    }
    let preserve = "x-kubernetes-preserve-unknown-fields";
    if node[preserve] == false {
        errors.push(FieldError::invalid(at.field(preserve), false, "must be true or undefined"));
    }
    for (marker, wanted) in [(MAP_TYPE, "object"), (LIST_TYPE, "array")] {
        if !node[marker].is_null() && node["type"] != wanted {
            errors.push(wrong_type(node, at, &format!("must be {wanted} if {marker} is specified")));
        }
    }
    check_list(node, at, errors);
    for_children(node, at, &mut |child, at| check_node(child, at, errors));
    for_alternatives(node, at, &mut |alternative, at| check_node(alternative, at, errors));
}

fn check_list(node: &Value, at: At<'_>, errors: &mut Vec<FieldError>) {
    let (items, items_at) = (&node["items"], at.field("items"));
    let list_type = node[LIST_TYPE].as_str().unwrap_or_default();
    if is_given(&node[MAP_KEYS]) && list_type != "map" {
        let detail = format!("must be map if {MAP_KEYS} is non-empty");
        errors.push(match list_type {
            "" => FieldError::required(at.field(LIST_TYPE), detail),
            given => FieldError::invalid(at.field(LIST_TYPE), given, detail),
        });
    }
    if matches!(list_type, "set" | "map") && items["nullable"] == true {
        errors.push(FieldError::forbidden(
            items_at.field("nullable"),
            format!("cannot be nullable when {LIST_TYPE} is {list_type}"),
        ));
    }
    let granular_marker = match items["type"].as_str() {
        Some("array") => Some(LIST_TYPE).filter(|marker| !items[marker].is_null() && items[marker] != "atomic"),
        Some("object") => Some(MAP_TYPE).filter(|marker| items[marker] != "atomic"),
        _ => None,
    };
    if let Some(marker) = granular_marker.filter(|_| list_type == "set") {
        let detail = format!("must be atomic as item of a list with {LIST_TYPE}=set");
        errors.push(FieldError::invalid(items_at.field(marker), items[marker].clone(), detail));
    }
    if list_type == "map" {
        check_map_keys(node, at, errors);
    }
}

fn check_map_keys(node: &Value, at: At<'_>, errors: &mut Vec<FieldError>) {
    let (keys, items, items_at) = (list(&node[MAP_KEYS]), &node["items"], at.field("items"));
    if keys.is_empty() {
        errors.push(FieldError::required(at.field(MAP_KEYS), format!("must not be empty if {LIST_TYPE} is map")));
    }
    if items.is_null() {
        return errors.push(FieldError::required(items_at, format!("must have a schema if {LIST_TYPE} is map")));
    }
    if items["type"] != "object" {
        let (given, detail) = (
            items["type"].as_str().unwrap_or_default(),
            format!("must be object if parent array's {LIST_TYPE} is map"),
        );
        return errors.push(FieldError::invalid(items_at.field("type"), given, detail));
    }
    for (index, key) in keys.iter().enumerate() {
        let name = key.as_str().unwrap_or_default();
        let properties_at = items_at.field("properties");
        let (field, field_at) = (&items["properties"][name], properties_at.key(name));
        if field.is_null() {
            return errors.push(FieldError::invalid(
                at.field(MAP_KEYS),
                keys,
                "entries must all be names of item properties",
            ));
        }
        if keys[..index].contains(key) {
            return errors.push(FieldError::invalid(at.field(MAP_KEYS), keys, "must not contain duplicate entries"));
        }
        if field["type"] == "array" || field["type"] == "object" {
            let detail = format!("must be a scalar type if parent array's {LIST_TYPE} is map");
            errors.push(FieldError::invalid(field_at.field("type"), "object", detail));
        }
        let because = format!("this property is in {MAP_KEYS}, so it");
        if field["default"].is_null() && !list(&items["required"]).contains(key) {
            errors.push(FieldError::required(
                field_at.field("default"),
                format!("{because} must have a default or be a required property"),
            ));
        }
        if field["nullable"] == true {
            errors.push(FieldError::forbidden(field_at.field("nullable"), format!("{because} cannot be nullable")));
        }
    }
}
