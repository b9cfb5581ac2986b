//! The kinds that a CompositeResourceDefinition gives: its schema, and the fields that Crossplane adds to each.

use elevon_managed::api::FixedKind;
use elevon_model::{FieldPath, GroupKind, Problem};
use elevon_structural::{Schema, check_schema, names::NameRule};
use serde_json::{Map, Value, json};

use super::definitions::Definition;
use super::{items, kind_of, text};

pub const XRD: FixedKind =
    FixedKind { group: "apiextensions.crossplane.io", version: "v2", kind: "CompositeResourceDefinition" };

#[derive(Clone, Copy)]
enum Style {
    Modern,
    Legacy,
    Claim,
}

/// The composite's kind, and the claim's if it has one. None for any other object.
pub fn definitions(xrd: &Value) -> Vec<Definition> {
    let spec = &xrd["spec"];
    let is_legacy =
        spec["scope"] == "LegacyCluster" || (spec["scope"].is_null() && text(&xrd["apiVersion"]).ends_with("/v1"));
    let kinds = [("names", if is_legacy { Style::Legacy } else { Style::Modern }), ("claimNames", Style::Claim)];
    let define = |(names, style): (&str, Style)| {
        let kind = GroupKind::new(text(&spec["group"]), spec[names]["kind"].as_str()?);
        Some(Definition::new(kind, &spec["versions"], |declared| Schema::compile(&complete(declared, style))))
    };
    kinds.into_iter().filter(|_| XRD.is(&kind_of(xrd))).filter_map(define).collect()
}

/// The problems of an XRD itself. None for any other object.
pub fn review(kind: &GroupKind, xrd: &Value) -> Option<Vec<Problem>> {
    if !XRD.is(kind) {
        return None;
    }
    let mut problems = Schema::compile(&outline()).review(&mut xrd.clone(), NameRule::Subdomain);
    let spec = &xrd["spec"];
    if let (Some(plural), Some(group)) = (spec["names"]["plural"].as_str(), spec["group"].as_str())
        && xrd["metadata"]["name"] != format!("{plural}.{group}")
    {
        problems.push(Problem::new(format!("must be {plural}.{group}")).at(FieldPath::dotted("metadata.name")));
    }
    for (index, version) in items(&spec["versions"]).iter().enumerate() {
        let field = format!("spec.versions[{index}].schema.openAPIV3Schema");
        problems.extend(
            check_schema(&complete(&version["schema"]["openAPIV3Schema"], Style::Legacy), &field)
                .into_iter()
                .map(Problem::from),
        );
    }
    Some(problems)
}

fn object(fields: Value) -> Value {
    json!({"type": "object", "properties": fields})
}

/// An object with these fields, whatever they hold.
fn loose(names: &[&str]) -> Value {
    object(names.iter().map(|name| (*name, json!({"x-kubernetes-preserve-unknown-fields": true}))).collect())
}

fn outline() -> Value {
    let with = |mut schema: Value, required: &[&str]| {
        schema["required"] = required.into();
        schema
    };
    let names =
        with(loose(&["categories", "kind", "listKind", "plural", "shortNames", "singular"]), &["kind", "plural"]);
    let version = loose(&[
        "additionalPrinterColumns",
        "deprecated",
        "deprecationWarning",
        "name",
        "referenceable",
        "schema",
        "served",
        "subresources",
    ]);
    let mut spec = loose(&[
        "connectionSecretKeys",
        "conversion",
        "defaultCompositeDeletePolicy",
        "defaultCompositionRef",
        "defaultCompositionRevisionSelector",
        "defaultCompositionUpdatePolicy",
        "enforcedCompositionRef",
        "group",
        "metadata",
    ]);
    let fields = &mut spec["properties"];
    (fields["names"], fields["claimNames"]) = (names.clone(), names);
    fields["scope"] = json!({"type": "string", "enum": ["Cluster", "LegacyCluster", "Namespaced"]});
    fields["versions"] = json!({"type": "array", "items": with(version, &["name", "referenceable", "served"])});
    let mut root = with(loose(&["status"]), &["spec"]);
    root["properties"]["spec"] = with(spec, &["group", "names", "versions"]);
    root
}

fn complete(declared: &Value, style: Style) -> Value {
    let side = |name: &str, added: Value| {
        let mut schema = declared["properties"][name].as_object().cloned().unwrap_or_default();
        let mut fields = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
        fields.extend(added["properties"].as_object().cloned().unwrap_or_default());
        schema.extend(Map::from_iter([("type".into(), "object".into()), ("properties".into(), fields.into())]));
        schema.remove("default");
        Value::from(schema)
    };
    let status = side("status", loose(&["claimConditionTypes", "conditions", "connectionDetails", "crossplane"]));
    let mut root = object(json!({"spec": side("spec", machinery(style)), "status": status}));
    if let Some(name) = declared.pointer("/properties/metadata/properties/name") {
        root["properties"]["metadata"] = object(json!({"name": name}));
    }
    root["x-kubernetes-validations"] = declared["x-kubernetes-validations"].clone();
    root["required"] = json!(["spec"]);
    root
}

fn machinery(style: Style) -> Value {
    let mut added = loose(match style {
        Style::Modern => &["resourceRefs"],
        Style::Legacy => &["claimRef", "environmentConfigRefs", "publishConnectionDetailsTo", "resourceRefs"],
        Style::Claim => &["publishConnectionDetailsTo", "resourceRef"],
    });
    let (string, fields) = (json!({"type": "string"}), &mut added["properties"]);
    let named = json!({"type": "object", "properties": {"name": string}, "required": ["name"]});
    let selector = object(json!({"matchLabels": {"type": "object", "additionalProperties": string}}));
    (fields["compositionRef"], fields["compositionRevisionRef"]) = (named.clone(), named.clone());
    (fields["compositionSelector"], fields["compositionRevisionSelector"]) = (selector.clone(), selector);
    fields["compositionUpdatePolicy"] = json!({"type": "string", "enum": ["Automatic", "Manual"]});
    match style {
        Style::Modern => return object(json!({"crossplane": added})),
        Style::Legacy => {
            let both = json!({"name": string, "namespace": string});
            fields["writeConnectionSecretToRef"] =
                json!({"type": "object", "properties": both, "required": ["name", "namespace"]});
        }
        Style::Claim => {
            fields["writeConnectionSecretToRef"] = named;
            fields["compositeDeletePolicy"] = json!({"type": "string", "enum": ["Background", "Foreground"]});
        }
    }
    added
}
