//! `elevon render`, from starting the program to its exit.

use std::{fs, time::Instant};

use anyhow::{Result, ensure};
use elevon_testkit::temp_dir;
use serde_json::{Value, json};

use super::{
    Bench, Row,
    measure::{percentile, time},
};

const RESOURCES: usize = 20;
const RUNS: usize = 50;

const TEMPLATE: &str = r#"{{- $xr := .observed.composite.resource }}
{{- range $index := until (int $xr.spec.count) }}
---
apiVersion: ec2.aws.upbound.io/v1beta1
kind: Subnet
metadata:
  annotations:
    {{ setResourceNameAnnotation (printf "subnet-%d" $index) }}
spec:
  forProvider:
    region: {{ $xr.spec.region | quote }}
    cidrBlock: 10.0.{{ $index }}.0/24
    availabilityZone: {{ $xr.spec.region }}{{ index (list "a" "b" "c") (mod $index 3) }}
    vpcIdSelector: {matchControllerRef: true}
    tags: {{ merge (dict "Name" (printf "%s-%d" $xr.metadata.name $index)) $xr.spec.tags | toYaml | nindent 6 }}
{{- end }}"#;

fn patched_subnet(index: usize) -> Value {
    let formatted = |from: &str, to: &str, format: String| json!({"fromFieldPath": from, "toFieldPath": to, "transforms": [{"type": "string", "string": {"type": "Format", "fmt": format}}]});
    let settings = json!({"cidrBlock": format!("10.0.{index}.0/24"), "vpcIdSelector": {"matchControllerRef": true}});
    json!({
        "name": format!("subnet-{index}"),
        "base": {"apiVersion": "ec2.aws.upbound.io/v1beta1", "kind": "Subnet", "spec": {"forProvider": settings}},
        "patches": [
            {"fromFieldPath": "spec.region", "toFieldPath": "spec.forProvider.region"},
            {"fromFieldPath": "spec.tags", "toFieldPath": "spec.forProvider.tags"},
            formatted("spec.region", "spec.forProvider.availabilityZone", format!("%s{}", ["a", "b", "c"][index % 3])),
            formatted("metadata.name", "spec.forProvider.tags.Name", format!("%s-{index}")),
        ],
    })
}

pub fn subnets(bench: &Bench) -> Result<Vec<Row>> {
    let folder = temp_dir();
    let [composite_file, composition_file] = ["xr.json", "composition.json"].map(|name| folder.path().join(name));
    let of = json!({"apiVersion": "example.org/v1", "kind": "Network"});
    let spec = json!({"count": RESOURCES, "region": "eu-north-1", "tags": {"team": "web"}});
    let composite =
        json!({"apiVersion": of["apiVersion"], "kind": of["kind"], "metadata": {"name": "main"}, "spec": spec});
    fs::write(&composite_file, composite.to_string())?;

    let mut rows = Vec::new();
    for (function, input) in [
        ("patch-and-transform", json!({"resources": Value::from_iter((0..RESOURCES).map(patched_subnet))})),
        ("go-templating", json!({"source": "Inline", "inline": {"template": TEMPLATE}})),
    ] {
        let pipeline = json!([
            {"step": "subnets", "functionRef": {"name": format!("function-{function}")}, "input": input},
            {"step": "ready", "functionRef": {"name": "function-auto-ready"}},
        ]);
        let spec = json!({"compositeTypeRef": of, "mode": "Pipeline", "pipeline": pipeline});
        let composition = json!({"apiVersion": "apiextensions.crossplane.io/v1", "kind": "Composition", "metadata": {"name": "network"}, "spec": spec});
        fs::write(&composition_file, format!("{composition:#}"))?;
        let mut samples = Vec::new();
        for _ in 0..RUNS {
            let start = Instant::now();
            let output = bench.command().arg("render").args([&composite_file, &composition_file]).output()?;
            samples.push(start.elapsed());
            let subnets = String::from_utf8_lossy(&output.stdout).matches("\nkind: Subnet\n").count();
            ensure!(subnets == RESOURCES, "render gave {subnets} subnets: {}", String::from_utf8_lossy(&output.stderr));
        }
        let summary = format!("median {}, slowest {}", time(percentile(&samples, 50)), time(percentile(&samples, 100)));
        rows.push(Row::new(format!("`render` of {RESOURCES} resources with {function}"), summary).target("≤ 30 ms"));
    }
    Ok(rows)
}
