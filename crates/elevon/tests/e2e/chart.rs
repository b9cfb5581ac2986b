//! The Helm chart on kube-apiserver. No pod runs there, so the binary runs as the Deployment says, with its account's token.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    process::Command,
};

use elevon_model::json::{items, text};
use elevon_testkit::chart::{CHART, helm, kubeconfig_of, template};
use elevon_testkit::{Cluster, Kubectl, Process, eventually, free_port, programs, run, temp_dir};
use regex::Regex;
use serde_json::{Value, json};

use crate::harness::{Elevon, PATIENCE, Server, condition, elevon, on_both_servers};

fn get(address: &str, path: &str) -> Result<String, String> {
    let (mut stream, mut answer) = (TcpStream::connect(address).map_err(|error| error.to_string())?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n")
        .and_then(|()| stream.read_to_string(&mut answer))
        .map_err(|error| error.to_string())?;
    answer
        .split_once("\r\n\r\n")
        .filter(|(head, _)| head.contains(" 200 "))
        .map(|(_, body)| body.into())
        .ok_or(answer.clone())
}

/// A Deployment's container, but on loopback and with the tests' plugins.
struct Pod {
    process: Process,
    address: String,
}

impl Pod {
    fn start(cluster: &Cluster, name: &str, folder: &Path) -> Self {
        let deployment = cluster.kubectl().try_json(&["get", "deployment", name, "-n", "platform"]).unwrap();
        let (pod, address) = (&deployment["spec"]["template"]["spec"], format!("127.0.0.1:{}", free_port()));
        let container = &pod["containers"][0];
        let mut command = elevon(&[]);
        let variables = items(&container["env"]).iter().filter(|it| text(&it["name"]).starts_with("ELEVON_"));
        command
            .args(items(&container["args"]).iter().map(text))
            .envs(variables.map(|it| (text(&it["name"]), text(&it["value"]))));
        command.env("POD_NAME", name).env("ELEVON_METRICS_LISTEN", &address);
        command.env("ELEVON_WEBHOOK_URL", format!("https://127.0.0.1:{}", free_port()));
        command.env("ELEVON_KUBECONFIG", kubeconfig_of(cluster, "platform", &text(&pod["serviceAccountName"]), folder));
        let mut process = Process::spawn(&mut command);
        for probe in ["livenessProbe", "readinessProbe"] {
            process.wait_until(PATIENCE, probe, || get(&address, &text(&container[probe]["httpGet"]["path"])));
        }
        Self { process, address }
    }

    fn stop(mut self) -> String {
        self.process.signal("TERM");
        assert!(self.process.wait(PATIENCE).success());
        self.process.log()
    }
}

fn until(kubectl: &Kubectl, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    eventually(PATIENCE, what, || {
        let found = kubectl.try_json(&Vec::from_iter(["get"].into_iter().chain(what.split(' '))))?;
        if wanted(&found) { Ok(found) } else { Err(found["status"].to_string()) }
    })
}

const XRD: &str = "{apiVersion: apiextensions.crossplane.io/v2, kind: CompositeResourceDefinition, metadata: {name: apps.example.org}, spec: {
  group: example.org, names: {kind: App, plural: apps}, versions: [{name: v1, served: true, referenceable: true, schema: {openAPIV3Schema: {type: object}}}]}}";
const APP: &str = "{apiVersion: example.org/v1, kind: App, metadata: {name: shop}, spec: {}}";

#[test]
fn a_release_is_installed_upgraded_and_removed() {
    let (cluster, folder) = (Cluster::start(), temp_dir());
    let (kubectl, release) =
        (cluster.kubectl(), |args: &str| helm(&format!("{args} -n platform"), cluster.kubeconfig()).success());
    kubectl.apply("{apiVersion: v1, kind: Namespace, metadata: {name: platform, labels: {pod-security.kubernetes.io/warn: restricted}}}");
    let values = "--set provider.defaultActivations={} --set args={--enable-usages,--poll-interval=30s} \
        --set function.packages={xpkg.crossplane.io/crossplane-contrib/function-dummy:v0.4.1}";
    let ec2 = |version: &str| format!("--set provider.packages={{xpkg.upbound.io/upbound/provider-aws-ec2:{version}}}");
    let installed = helm(&format!("install elevon CHART -n platform {values} {}", ec2("v2.4.0")), cluster.kubeconfig());
    assert!(installed.succeeded() && !installed.stderr.contains("PodSecurity"), "{installed:?}");

    // Only the kinds in use.
    let pod = Pod::start(&cluster, "elevon", folder.path());
    until(kubectl, "provider/upbound-provider-aws-ec2", |it| condition(it, "Healthy")["status"] == "True");
    let served = || kubectl.ok(&["get", "crds", "-o", "name"]).matches(".ec2.aws.").count();
    assert_eq!((served(), kubectl.ok(&["get", "mrap", "-o", "name"])), (0, String::new()));
    kubectl.apply("{apiVersion: apiextensions.crossplane.io/v1alpha1, kind: ManagedResourceActivationPolicy, metadata: {name: one}, spec: {activate: [vpcs.ec2.aws.m.upbound.io]}}");
    until(kubectl, "mrap/one", |it| condition(it, "Healthy")["status"] == "True" && served() == 1);
    kubectl.ok(&["wait", "--for=condition=Established", "crd/vpcs.ec2.aws.m.upbound.io"]);
    kubectl.apply("{apiVersion: ec2.aws.m.upbound.io/v1beta1, kind: VPC, metadata: {name: main}, spec: {forProvider: {region: us-east-1}}}");
    until(kubectl, "vpc/main", |it| text(&condition(it, "Synced")["message"]).contains("ProviderConfig"));

    // It may compose what a role with Crossplane's label allows, and says so until then.
    kubectl.apply(XRD);
    kubectl.apply("{apiVersion: apiextensions.crossplane.io/v1, kind: Composition, metadata: {name: app}, spec: {
      compositeTypeRef: {apiVersion: example.org/v1, kind: App}, mode: Pipeline, pipeline: [{step: one, functionRef: {name: crossplane-contrib-function-dummy},
      input: {apiVersion: dummy.fn.crossplane.io/v1beta1, kind: Response, response: {desired: {resources: {quota: {ready: READY_TRUE, resource: {apiVersion: v1, kind: ResourceQuota}}}}}}}]}}");
    until(kubectl, "xrd/apps.example.org", |it| condition(it, "Established")["status"] == "True");
    kubectl.apply(APP);
    until(kubectl, "app/shop", |it| text(&condition(it, "Synced")["message"]).contains("has the right"));
    kubectl.apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: quotas, labels: {rbac.crossplane.io/aggregate-to-crossplane: 'true'}},
      rules: [{apiGroups: [''], resources: [resourcequotas], verbs: ['*']}]}");
    until(kubectl, "app/shop", |it| condition(it, "Ready")["status"] == "True");

    let metrics = get(&pod.address, "/metrics").unwrap();
    for line in [
        "crossplane_managed_resource_exists{gvk=\"ec2.aws.m.upbound.io/v1beta1, Kind=VPC\"} 1",
        "crossplane_managed_resource_synced{gvk=\"ec2.aws.m.upbound.io/v1beta1, Kind=VPC\"} 0",
        "crossplane_managed_resource_first_time_to_reconcile_seconds_count{gvk=\"ec2.aws.m.upbound.io/v1beta1, Kind=VPC\"} 1",
        "function_run_function_response_total{function_name=\"crossplane-contrib-function-dummy\",grpc_code=\"OK\",result_severity=\"Normal\"}",
        "controller_runtime_reconcile_total{controller=\"app.example.org\",result=\"success\"}",
        "workqueue_depth{controller=\"managed/ec2.aws.m.upbound.io/v1beta1, kind=vpc\"",
        "leader_election_master_status{name=\"elevon-core\"} 1",
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    for line in pod.stop().lines() {
        let entry: Value = line.parse().unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(["ts", "level", "msg"].iter().all(|key| entry[key].is_string()), "{line}");
    }

    // A new version of the provider, whose kinds move to an account of their own.
    release(&format!("upgrade elevon CHART {values} {} --set components.aws.replicas=1", ec2("v2.5.0")));
    let pods = ["elevon", "elevon-aws"].map(|name| Pod::start(&cluster, name, folder.path()));
    until(kubectl, "provider/upbound-provider-aws-ec2", |it| text(&it["spec"]["package"]).ends_with("v2.5.0"));
    kubectl.ok(&[
        "patch",
        "vpc/main",
        "--type=merge",
        "-p",
        r#"{"spec": {"forProvider": {"cidrBlock": "10.0.0.0/16"}}}"#,
    ]);
    until(kubectl, "vpc/main", |it| it["status"]["observedGeneration"] == it["metadata"]["generation"]);
    for (account, request, is_allowed) in [
        ("elevon", "create deployments", true),
        ("elevon", "create pods", false),
        ("elevon", "create clusterrolebindings", false),
        ("elevon", "impersonate serviceaccounts", false),
        ("elevon-aws", "update vpcs.ec2.aws.m.upbound.io", true),
        ("elevon-aws", "create deployments", false),
        ("elevon-aws", "create customresourcedefinitions", false),
    ] {
        let question = format!("auth can-i {request} --as=system:serviceaccount:platform:{account}");
        assert_eq!(kubectl.run(&Vec::from_iter(question.split(' '))).succeeded(), is_allowed, "{question}");
    }

    release("uninstall elevon");
    drop(pods);
    for kept in ["vpc/main", "app/shop", "namespace/elevon-system", "provider/upbound-provider-aws-ec2"] {
        assert!(kubectl.try_json(&["get", kept]).unwrap()["metadata"]["deletionTimestamp"].is_null(), "{kept}");
    }
}

#[test]
fn crossplanes_values_are_taken() {
    let folder = temp_dir();
    let values = json!({
        "replicas": 3, "args": ["--debug", "--enable-operations", "--max-reconcile-rate=10"], "imagePullSecrets": ["pull"],
        "provider": {"defaultActivations": ["*.aws.m.upbound.io", "a.b"]}, "configuration": {"packages": ["acme/base:v1"]},
        "image": {"repository": "mirror.example/elevon", "tag": "v9"}, "resourcesCrossplane": {"limits": {"cpu": "2"}},
        "serviceAccount": {"create": false, "name": "mine"}, "metrics": {"enabled": true, "port": "", "prometheusRule": true, "dashboard": true},
        "nodeSelector": {"pool": "system"}, "extraVolumesCrossplane": [{"name": "ca", "emptyDir": {}}], "packageCache": {"sizeLimit": "20Mi"},
        "extraObjects": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "{{ .Release.Name }}-extra"}}],
    });
    fs::write(folder.path().join("values.json"), values.to_string()).unwrap();
    let rendered = template(&format!("-f {}", folder.path().join("values.json").display())).success();
    let objects =
        Vec::from_iter(elevon_model::manifest::read("", rendered.as_bytes()).into_iter().map(|it| it.unwrap().object));
    let deployment = &objects.iter().find(|it| it["kind"] == "Deployment").unwrap()["spec"];
    let (pod, container) = (&deployment["template"]["spec"], &deployment["template"]["spec"]["containers"][0]);
    assert_eq!(container["args"], json!(["serve", "--cluster", "--configuration=acme/base:v1", "--log-level=debug"]));
    assert!(
        items(&container["env"])
            .contains(&json!({"name": "ELEVON_DEFAULT_ACTIVATIONS", "value": "{*.aws.m.upbound.io,a.b}"}))
    );
    assert_eq!(
        json!([
            deployment["replicas"],
            container["image"],
            container["resources"]["limits"]["cpu"],
            pod["serviceAccountName"],
            pod["imagePullSecrets"],
            pod["nodeSelector"]
        ]),
        json!([3, "mirror.example/elevon:v9", "2", "mine", [{"name": "pull"}], {"pool": "system"}])
    );
    assert!(
        objects.iter().any(|it| it["metadata"]["name"] == "elevon-extra")
            && objects.iter().all(|it| it["kind"] != "ServiceAccount")
    );
    assert!(
        template("--set image.repository=xpkg.crossplane.io/crossplane/crossplane")
            .failure()
            .contains("is Crossplane's image")
    );
    assert!(template("--set components.awz.replicas=1").failure().contains("components.awz is not a component"));
}

#[test]
fn alerts_and_dashboard_are_valid_and_ask_for_metrics_that_exist() {
    let (alerts, folder) = (format!("{CHART}/files/alerts.yaml"), temp_dir());
    let dashboard: Value = fs::read_to_string(format!("{CHART}/files/dashboard.json")).unwrap().parse().unwrap();
    let queries = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let rules = Value::from_iter(
        queries.zip(0..).map(|(query, index)| json!({"record": format!("panel:{index}"), "expr": query["expr"]})),
    );
    let panels = folder.path().join("panels.json");
    fs::write(&panels, json!({"groups": [{"name": "panels", "rules": rules}]}).to_string()).unwrap();
    // Prometheus does not start with a rule that is invalid.
    let (config, address) = (json!({"rule_files": [alerts, panels]}), format!("127.0.0.1:{}", free_port()));
    fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
    let mut command = Command::new(programs::prometheus());
    Process::spawn(command.current_dir(folder.path()).arg(format!("--web.listen-address={address}"))).wait_until(
        PATIENCE,
        "both files' rules",
        || get(&address, "/api/v1/rules").is_ok_and(|it| it.contains("\"alerting\"") && it.contains("panel:0")),
    );

    let (known, asked) = (
        include_str!("../../../controllers/src/metrics/names.rs"),
        fs::read_to_string(alerts).unwrap() + &rules.to_string(),
    );
    let metric = Regex::new(
        "(?:elevon|crossplane|configconnector|config_sync|controller_runtime|workqueue|function_run|leader)_[a-z_]+",
    )
    .unwrap();
    for name in metric.find_iter(&asked).map(|it| it.as_str().trim_end_matches("_bucket").trim_end_matches("_count")) {
        assert!(known.contains(&format!("\"{name}\"")), "{name}");
    }
}

on_both_servers!(a_new_object_never_looks_healthy);

/// Argo CD takes an object with no status for healthy. So does Flux, unless `observedGeneration` lags or Ready is not true.
fn a_new_object_never_looks_healthy(server: Server) {
    let elevon = Elevon::start(server, &["--default-activations=topics.sns.aws.m.upbound.io"]);
    elevon.install(&["provider-aws-sns"]);
    elevon.kubectl.apply(XRD);
    let created = |manifest: &str| {
        let create = || run(&mut elevon.kubectl.command(&["create", "-ojson", "-f-"]), manifest);
        eventually(PATIENCE, "its kind", || create().stdout.parse::<Value>().map_err(|error| error.to_string()))
    };
    let topic = created(
        "{apiVersion: sns.aws.m.upbound.io/v1beta1, kind: Topic, metadata: {name: a}, spec: {forProvider: {region: us-east-1}}}",
    );
    assert_eq!(json!([topic["status"], topic["metadata"]["generation"]]), json!([{"observedGeneration": 0}, 1]));
    assert_eq!(condition(&created(APP), "Ready")["status"], "Unknown");

    // Argo CD stops at the first condition that it knows, so Synced has to come before Ready.
    for what in ["topic/a", "app/shop"] {
        let failing = elevon.until(what, |it| condition(it, "Synced")["status"] == "False");
        assert_eq!(failing["status"]["conditions"][0]["type"], "Synced");
        assert!(matches!(condition(&failing, "Ready")["status"].as_str(), Some("False" | "Unknown")), "{failing}");
    }
}
