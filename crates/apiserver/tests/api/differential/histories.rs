//! Seeded histories of applies, updates and patches by several managers, on a custom kind and on a built-in one.

use fastrand::Rng;
use serde_json::{Value, json};

pub const COUNT: u64 = 40;
const STEPS: usize = 16;

pub fn history(seed: u64) -> Vec<String> {
    let rng = &mut Rng::with_seed(seed);
    let (custom, name) = (!seed.is_multiple_of(4), format!("history-{seed}"));
    let collection = if custom {
        "/apis/example.org/v1/namespaces/default/widgets"
    } else {
        "/api/v1/namespaces/default/configmaps"
    };
    let step = |_| {
        let mut object =
            if custom { widget(rng) } else { json!({"apiVersion": "v1", "kind": "ConfigMap", "data": texts(rng)}) };
        object["metadata"] = json!({"name": name, "labels": texts(rng)});
        if rng.bool() {
            object["metadata"]["finalizers"] = some(rng, &["example.org/a", "example.org/b"]).into();
        }
        let part = if custom && rng.u8(..4) == 0 { "/status" } else { "" };
        let url = format!("{collection}/{name}{part}?fieldManager={}", rng.choice(["ana", "bo", "cy"]).unwrap());
        match rng.u8(..20) {
            0..5 => format!("APPLY {url} {object}"),
            5..11 => format!("APPLY {url}&force=true {object}"),
            11 => format!("APPLY {url}&force=true&dryRun=All {object}"),
            12..14 => {
                object["metadata"]["resourceVersion"] = "$revision".into();
                format!("PUT {url} {object}")
            }
            14..16 if !custom => format!("STRATEGIC {url} {object}"),
            14..18 => format!("MERGE {url} {object}"),
            18 => format!(
                "MERGE {url} {}",
                json!({"metadata": {"labels": {"a": null}}, if custom { "spec" } else { "data" }: {"ports": null}})
            ),
            _ => format!("JSON {url} {}", json!([{"op": "add", "path": "/metadata/annotations", "value": texts(rng)}])),
        }
    };
    let mut steps: Vec<_> = (0..STEPS).map(step).collect();
    steps.push(format!("DELETE {collection}/{name}"));
    steps
}

/// At least one of the choices, in any order.
fn some<'a>(rng: &mut Rng, choices: &[&'a str]) -> Vec<&'a str> {
    let mut chosen = choices.to_vec();
    rng.shuffle(&mut chosen);
    chosen.truncate(rng.usize(1..=choices.len()));
    chosen
}

fn texts(rng: &mut Rng) -> Value {
    some(rng, &["a", "b", "c"]).into_iter().map(|key| (key, rng.u8(..2).to_string())).collect()
}

/// Of the kind that `custom.txt` defines.
fn widget(rng: &mut Rng) -> Value {
    let fields = some(rng, &["size", "tier", "tags", "zones", "args", "ports", "selector"]).into_iter().map(|field| {
        let value = match field {
            "size" => rng.u8(..3).into(),
            "tier" => rng.choice(["basic", "gold"]).into(),
            "tags" | "selector" => texts(rng),
            "zones" | "args" => some(rng, &["x", "y", "z"]).into(),
            _ => {
                some(rng, &["web", "db"]).into_iter().map(|name| json!({"name": name, "port": rng.u8(1..3)})).collect()
            }
        };
        (field, value)
    });
    let spec: Value = fields.collect();
    json!({"apiVersion": "example.org/v1", "kind": "Widget", "spec": spec, "status": {"notes": texts(rng)}})
}
