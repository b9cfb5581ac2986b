//! Changes to a Composition that let more of it be compared.

use elevon_functions::Builtin;
use elevon_model::json::members;
use serde_json::{Value, json};

use super::cases::Case;

/// Neither program prints connection details or each resource's readiness, and the engine does not print the context.
const PROBE: &str = r#"
apiVersion: {{ .observed.composite.resource.apiVersion }}
kind: {{ .observed.composite.resource.kind }}
metadata: {annotations: {gotemplating.fn.crossplane.io/ready: "True"}}
status:
  probe:
    context: {{ toJson .context }}
    connectionDetails: {{ toJson .desired.composite.connectionDetails }}
    {{- range $name, $resource := .desired.resources }}
    {{ printf "readiness of %s" $name | quote }}: {{ toJson $resource.ready }}
    {{- end }}"#;

/// Adds a last step that copies what would otherwise stay unseen into the composite's status.
pub fn add_probe(case: &mut Case) {
    case.composition = as_pipeline(&case.composition);
    let probe = step(Builtin::GoTemplating, json!({"source": "Inline", "inline": {"template": PROBE}}));
    case.composition["spec"]["pipeline"].as_array_mut().into_iter().for_each(|steps| steps.push(probe.clone()));
    for builtin in Builtin::ALL {
        case.functions.entry(builtin.name().into()).or_insert(builtin);
    }
}

fn step(builtin: Builtin, input: Value) -> Value {
    json!({"step": format!("added-{}", builtin.name()), "functionRef": {"name": builtin.name()}, "input": input})
}

/// The engine has no `Resources` mode, so it gets what a migration to the real functions would write.
pub fn as_pipeline(composition: &Value) -> Value {
    let (mut composition, spec) = (composition.clone(), &composition["spec"]);
    if spec["pipeline"].is_array() {
        composition["spec"]["mode"] = "Pipeline".into();
        return composition;
    }
    let mut input = json!({"patchSets": spec["patchSets"], "resources": spec["resources"], "environment": {"patches": spec["environment"]["patches"]}});
    for (index, resource) in input["resources"].as_array_mut().into_iter().flatten().enumerate() {
        resource["name"] =
            resource["name"].as_str().map_or_else(|| elevon_functions::anonymous_name(index), String::from).into();
        resource.pointer_mut("/base/metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("name"));
        resource
            .get_mut("connectionDetails")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .for_each(spell_out_detail);
    }
    spell_out_patches(&mut input);
    let gathered = Value::from_iter(
        members(&spec["environment"]).filter(|(name, _)| *name != "patches").map(|(name, it)| (name, it.clone())),
    );
    let environment = spec["environment"]["environmentConfigs"]
        .is_array()
        .then(|| step(Builtin::EnvironmentConfigs, json!({"spec": gathered})));
    composition["spec"] = json!({
        "compositeTypeRef": spec["compositeTypeRef"],
        "writeConnectionSecretsToNamespace": spec["writeConnectionSecretsToNamespace"],
        "mode": "Pipeline",
        "pipeline": Vec::from_iter(environment.into_iter().chain([step(Builtin::PatchAndTransform, input)])),
    });
    composition
}

fn spell_out_detail(detail: &mut Value) {
    let kinds = [
        ("value", "FromValue"),
        ("fromConnectionSecretKey", "FromConnectionSecretKey"),
        ("fromFieldPath", "FromFieldPath"),
    ];
    let implied = kinds.into_iter().find(|(field, _)| !detail[field].is_null()).map(|(_, kind)| kind);
    detail["type"] = detail["type"].as_str().or(implied).into();
    detail["name"] = detail["name"].as_str().or(detail["fromConnectionSecretKey"].as_str()).into();
}

fn spell_out_patches(value: &mut Value) {
    let Value::Object(fields) = value else {
        return value.as_array_mut().into_iter().flatten().for_each(spell_out_patches);
    };
    if let Some(options) = fields.remove("mergeOptions") {
        let force = if options["keepMapValues"] == true { "" } else { "Force" };
        let append = if options["appendSlice"] == true { "AppendArrays" } else { "" };
        fields.insert("toFieldPath".into(), format!("{force}MergeObjects{append}").into());
    }
    for transform in fields.get_mut("transforms").and_then(Value::as_array_mut).into_iter().flatten() {
        for (place, default) in [("/string", "Format"), ("/math", "Multiply")] {
            transform
                .pointer_mut(place)
                .and_then(Value::as_object_mut)
                .map(|settings| settings.entry("type").or_insert(default.into()));
        }
        for pattern in transform.pointer_mut("/match/patterns").and_then(Value::as_array_mut).into_iter().flatten() {
            pattern["type"] = pattern["type"].as_str().unwrap_or("literal").into();
        }
    }
    fields.iter_mut().filter(|(name, _)| *name != "base").for_each(|(_, field)| spell_out_patches(field));
}
