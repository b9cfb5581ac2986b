//! Real kubectl, Helm and the official Python client.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use elevon_apiserver::Server;
use elevon_testkit::{Kubectl, Process, eventually, free_port, programs, run};
use serde_json::json;

use crate::harness::*;

const DEADLINE: Duration = Duration::from_secs(60);

const WIDGET_KIND: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.org}
spec:
  group: example.org
  scope: Namespaced
  names: {kind: Widget, plural: widgets, shortNames: [wd], categories: [managed]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
    additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {size: {type: integer, description: How many cogs it has.}}}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
";

/// The programs run while the server answers on the runtime's other thread.
async fn start() -> (Fixture, Kubectl) {
    let it = Fixture::start().await;
    let kubectl = Kubectl::new(it.server.kubeconfig_path());
    kubectl.apply(WIDGET_KIND);
    (it, kubectl)
}

#[track_caller]
fn says(kubectl: &Kubectl, command: &str, words: &str) {
    let output = kubectl.ok(&command.split(' ').collect::<Vec<_>>());
    assert!(output.split_whitespace().collect::<Vec<_>>().join(" ").contains(words), "{command}: {output}");
}

fn write(folder: &Path, name: &str, text: &str) {
    fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    fs::write(folder.join(name), text).unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn kubectl_reads_and_edits() {
    let (it, kubectl) = start().await;
    let a = widget("a", json!({"size": 1}));
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [a, widget("b", json!({}))]}).to_string());
    let subject = json!({"kind": "Widget", "apiVersion": "example.org/v1", "namespace": "default", "name": "a", "uid": kubectl.json(&["get", "wd/a"])["metadata"]["uid"]});
    let event = json!({"metadata": {"name": "e"}, "involvedObject": subject, "type": "Normal", "message": "It turned"});
    it.own.post("/api/v1/namespaces/default/events", event).await.ok();

    says(&kubectl, "get managed --chunk-size=1", "NAME SIZE a 1 b");
    says(&kubectl, "describe wd a", "It turned");
    says(&kubectl, "events --for widget/a", "It turned");
    says(&kubectl, "explain widget.spec.size", "How many cogs it has.");
    says(&kubectl, "explain secret.stringData", "plain text");
    says(&kubectl, "describe namespace default", "Status: Active");
    says(&kubectl, "label wd a tier=gold", "labeled");
    says(&kubectl, "scale wd a --current-replicas=1 --replicas=2", "scaled");
    says(
        &kubectl,
        r#"patch wd a --subresource=status --type=merge -p {"status":{"conditions":[{"type":"Ready","status":"True"}]}}"#,
        "patched",
    );
    says(&kubectl, "wait wd -l tier=gold --for=condition=Ready", "condition met");
    run(kubectl.command(&["edit", "wd/a"]).env("KUBE_EDITOR", "sed -i /size:/s/2/3/"), "").success();

    let diff = kubectl.run_with_input(&["diff", "-f", "-"], &a.to_string());
    assert!(diff.stdout.contains("-  size: 3\n+  size: 1"), "{}{}", diff.stdout, diff.stderr);
    let conflict = kubectl.run_with_input(&["apply", "--server-side", "-f", "-"], &a.to_string()).failure();
    assert!(conflict.contains(r#"conflict with "kubectl-edit""#), "{conflict}");
    kubectl.run_with_input(&["apply", "--server-side", "--force-conflicts", "-f", "-"], &a.to_string()).success();
    let typo = kubectl.run_with_input(&["apply", "-f", "-"], &widget("c", json!({"sise": 1})).to_string()).failure();
    assert!(typo.contains(r#"unknown field "spec.sise""#), "{typo}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn kubectl_kustomizes_prunes_and_cascades() {
    let (it, kubectl) = start().await;
    let folder = it.folder.path().join("app");
    let kustomization = |maps: &str| {
        format!(
            "labels: [{{pairs: {{app: a}}}}]\ngeneratorOptions: {{disableNameSuffixHash: true}}\nconfigMapGenerator: [{maps}]"
        )
    };
    write(&folder, "kustomization.yaml", &kustomization("{name: a, literals: [x=1, y=2]}, {name: b}"));
    says(&kubectl, &format!("apply -k {}", folder.display()), "configmap/b created");
    write(&folder, "kustomization.yaml", &kustomization("{name: a, literals: [x=3]}"));
    says(
        &kubectl,
        &format!("apply -k {} --prune -l app=a --prune-allowlist=core/v1/ConfigMap", folder.display()),
        "configmap/b pruned",
    );
    assert_eq!(it.own.get(&format!("{MAPS}/a")).await.ok()["data"], json!({"x": "3"}));

    for mode in ["orphan", "foreground", "background"] {
        let owner = it.own.post(WIDGETS, widget(mode, json!({}))).await.ok();
        let reference = json!({"apiVersion": "example.org/v1", "kind": "Widget", "name": mode, "uid": owner["metadata"]["uid"], "blockOwnerDeletion": true});
        it.own.post(MAPS, json!({"metadata": {"name": mode, "ownerReferences": [reference]}})).await.ok();
        says(&kubectl, &format!("delete wd {mode} --cascade={mode}"), "deleted");
    }
    it.own.until(MAPS, |reply| names(&reply.body) == ["a", "orphan"]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn kubectl_sets_up_access() {
    let (_it, kubectl) = start().await;
    says(&kubectl, "create namespace team", "created");
    says(&kubectl, "-n team create secret generic a --from-literal=a=b -o jsonpath={.data.a}", "Yg==");
    says(&kubectl, "-n team create serviceaccount robot", "created");
    says(&kubectl, "-n team create role maker --verb=create,list --resource=widgets", "created");
    says(&kubectl, "-n team create rolebinding maker --role=maker --serviceaccount=team:robot", "created");
    says(&kubectl, "-n team auth can-i create widgets --as=system:serviceaccount:team:robot", "yes");
    says(
        &kubectl,
        "-n team auth can-i --list --as=system:serviceaccount:team:robot",
        "widgets.example.org [] [] [create list]",
    );

    let token = kubectl.ok(&["-n", "team", "create", "token", "robot", "--duration=20m"]);
    kubectl.ok(&["config", "set-credentials", "robot", "--token", token.trim()]);
    says(&kubectl, "--user=robot auth whoami", "system:serviceaccount:team:robot");
    assert!(kubectl.run(&["--user=robot", "-n", "team", "get", "secrets"]).failure().contains("Forbidden"));
    says(&kubectl, "delete namespace team", "deleted");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn helm_installs_upgrades_and_uninstalls() {
    let (it, _) = start().await;
    let chart = it.folder.path().join("chart");
    write(&chart, "Chart.yaml", "{apiVersion: v2, name: widgets, version: 1.0.0, kubeVersion: '>=1.30.0'}");
    let template = "{{- range $name, $size := .Values }}\n---\napiVersion: example.org/v1\nkind: Widget\n\
                    metadata: {name: {{ $name }}}\nspec: {size: {{ $size }}}\n{{- end }}";
    write(&chart, "templates/widgets.yaml", template);
    let helm = |arguments: &str| {
        let mut command = Command::new(programs::helm());
        command.env_clear().env("HOME", it.folder.path()).env("KUBECONFIG", it.server.kubeconfig_path());
        run(command.current_dir(&chart).args(["-n", "team"]).args(arguments.split(' ')), "").success()
    };
    let path = WIDGETS.replace("default", "team");

    helm("install shop . --create-namespace --set a=1,b=1 --wait");
    assert_eq!(it.own.names(&path).await, ["a", "b"]);
    helm("upgrade shop . --set a=2");
    let widgets = it.own.get(&path).await.ok();
    assert_eq!((names(&widgets), &widgets["items"][0]["spec"]), (vec!["a".into()], &json!({"size": 2})));
    helm("uninstall shop --wait");
    assert!(it.own.names(&path).await.is_empty() && it.own.names("/api/v1/secrets").await.is_empty());
}

const PYTHON_WATCH: &str = "
import sys, time, urllib3
from kubernetes import client, config, watch

config.load_kube_config(sys.argv[1])
api = client.CoreV1Api()
revision = api.list_namespaced_config_map('default').metadata.resource_version
print('listed', flush=True)
while True:
    try:
        for event in watch.Watch().stream(api.list_namespaced_config_map, 'default', resource_version=revision):
            revision = event['object'].metadata.resource_version
            print('saw', event['type'], event['object'].metadata.name, flush=True)
    except urllib3.exceptions.HTTPError:
        time.sleep(0.05)
";

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_python_client_watches_across_a_restart() {
    let it = Fixture::start().await;
    it.server.close().await;
    let address = ("127.0.0.1", free_port());
    let mut python = None;
    for name in ["before", "after"] {
        let server = Server::open(it.options.clone()).await.unwrap();
        let listener = tokio::net::TcpListener::bind(address).await.unwrap();
        let serving = tokio::spawn(server.serve(listener, std::future::pending()).unwrap());
        let python = python.get_or_insert_with(|| {
            Process::spawn(
                Command::new(programs::python()).env_clear().args(["-c", PYTHON_WATCH]).arg(server.kubeconfig_path()),
            )
        });
        let printed = |words: &str| {
            eventually(DEADLINE, words, || {
                Some(python.log()).filter(|log| log.contains(words)).ok_or_else(|| python.log())
            })
        };
        printed("listed");
        Client(kube::Client::new(server.local_service(), "default")).post(MAPS, named(name)).await.ok();
        printed(&format!("saw ADDED {name}"));
        server.close().await;
        serving.await.unwrap();
    }
    assert_eq!(python.unwrap().log().matches("saw").count(), 2);
}
