//! RootSync, RepoSync and ResourceGroup, with Config Sync's schemas.

use elevon_model::FixedKind;
use elevon_model::openapi::{
    Keywords, age_column, boolean, column, integer, list, object, one_of, string, strings, version,
};
use serde_json::{Value, json};

pub const ROOT_SYNC: FixedKind = FixedKind::new("configsync.gke.io", "v1beta1", "RootSync");
pub const REPO_SYNC: FixedKind = FixedKind::new("configsync.gke.io", "v1beta1", "RepoSync");
pub const RESOURCE_GROUP: FixedKind = FixedKind::new("kpt.dev", "v1alpha1", "ResourceGroup");
pub const SYNCS: [FixedKind; 2] = [ROOT_SYNC, REPO_SYNC];

/// Holds every RootSync, and the ServiceAccounts that syncs act as.
pub const SYNC_NAMESPACE: &str = "config-management-system";

const CONTAINERS: &str =
    "^(reconciler|git-sync|hydration-controller|oci-sync|helm-sync|gcenode-askpass-sidecar|otel-agent)$";
const QUANTITY: &str = r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$";

pub fn definitions() -> Vec<Value> {
    let mut definitions = vec![sync(ROOT_SYNC), sync(REPO_SYNC), resource_group()];
    for names in definitions.iter_mut().filter_map(|it| it["spec"]["names"].as_object_mut()) {
        names.remove("categories");
    }
    definitions
}

fn texts<'a>(names: &[&'a str]) -> impl Iterator<Item = (&'a str, Value)> {
    names.iter().map(|name| (*name, string()))
}

fn matching(pattern: &str) -> Value {
    string().with("pattern", pattern)
}

fn number() -> Value {
    json!({"type": "integer"})
}

fn time() -> Value {
    string().with("format", "date-time")
}

fn sync(kind: FixedKind) -> Value {
    let columns = ["Rendering", "Source", "Sync"].into_iter().flat_map(|stage| {
        let path = format!(".status.{}", stage.to_lowercase());
        let count = column(&format!("{stage}ErrorCount"), &format!("{path}.errorSummary.totalCount"));
        [column(&format!("{stage}Commit"), &format!("{path}.commit")), count.with("type", "integer")]
    });
    let about = match kind {
        ROOT_SYNC => "Keeps a cluster equal to a git repository, an OCI image or a Helm chart.",
        _ => "Keeps its namespace equal to a git repository, an OCI image or a Helm chart.",
    };
    let stored =
        version(kind.version, about, vec![("spec", spec(kind == ROOT_SYNC)), ("status", status())], columns.collect());
    let older = stored.clone().with("name", "v1alpha1").with("storage", false);
    let mut definition = kind.define_namespaced(&[], &[], Value::Null);
    definition["spec"]["versions"] = json!([older, stored]);
    definition["spec"]["conversion"] = json!({"strategy": "None"});
    definition
}

fn spec(is_root: bool) -> Value {
    let root_only = |fields: Vec<(&'static str, Value)>| fields.into_iter().filter(move |_| is_root);
    let source = |auths: &[&str], own: Vec<(&str, Value)>| {
        let secret = || strings(&["name"]).with("nullable", true);
        let common = [("auth!", one_of(auths)), ("secretRef", secret()), ("caCertSecretRef", secret())];
        object(common.into_iter().chain(texts(&["gcpServiceAccountEmail", "period"])).chain(own))
    };
    let git = source(
        &["ssh", "cookiefile", "gcenode", "gcpserviceaccount", "token", "githubapp", "none"],
        texts(&["repo!", "branch", "revision", "dir", "proxy"]).chain([("noSSLVerify", boolean())]).collect(),
    );
    let oci = source(
        &["gcenode", "gcpserviceaccount", "k8sserviceaccount", "token", "none"],
        texts(&["image!", "dir"]).collect(),
    );
    let chart = texts(&["repo!", "chart!", "version", "releaseName"]).chain([
        ("includeCRDs", boolean()),
        ("values", json!({"x-kubernetes-preserve-unknown-fields": true})),
        ("valuesFileRefs", list(strings(&["name", "dataKey"]))),
    ]);
    let helm = source(
        &["none", "gcpserviceaccount", "k8sserviceaccount", "token", "gcenode"],
        chart.chain(root_only(texts(&["namespace", "deployNamespace"]).collect())).collect(),
    );

    let quantity = json!({"anyOf": [{"type": "integer"}, {"type": "string"}], "pattern": QUANTITY, "x-kubernetes-int-or-string": true});
    let limits = ["cpuLimit", "cpuRequest", "memoryLimit", "memoryRequest"].map(|name| (name, quantity.clone()));
    let level = object([
        ("containerName!", matching(CONTAINERS)),
        ("logLevel!", number().with("minimum", -10).with("maximum", 10)),
    ]);
    let role = object(texts(&["name!", "namespace"]).chain([("kind!", one_of(&["Role", "ClusterRole"]))]));
    let overrides = texts(&["apiServerTimeout", "reconcileTimeout"]).chain([
        ("enableShellInRendering", boolean()),
        ("gitSyncDepth", integer().with("minimum", 0)),
        (
            "logLevels",
            list(level).with("x-kubernetes-list-type", "map").with("x-kubernetes-list-map-keys", ["containerName"]),
        ),
        ("resources", list(object(limits.into_iter().chain([("containerName", matching(CONTAINERS))])))),
        ("statusMode", matching("^(enabled|disabled|)$")),
    ]);
    let overrides = overrides
        .chain(root_only(vec![("namespaceStrategy", one_of(&["implicit", "explicit"])), ("roleRefs", list(role))]));
    let target = object([
        ("kubeconfigSecretRef!", strings(&["name!", "namespace", "key"])),
        ("clusterName", string().about("The name that cluster selectors know it by.")),
    ]);
    let fields = [
        ("git", git),
        ("oci", oci),
        ("helm", helm),
        ("monitoring", object([("enabled", boolean().default(true))])),
        ("override", object(overrides).with("nullable", true)),
        ("sourceFormat", matching(if is_root { "^(hierarchy|unstructured|)$" } else { "^(unstructured|)$" })),
        ("sourceType", matching("^(git|oci|helm)$").default("git")),
    ];
    object(
        fields
            .into_iter()
            .chain(root_only(vec![("target", target.about("Another cluster to sync, in place of this one."))])),
    )
}

fn status() -> Value {
    let maybe_time = || time().with("nullable", true);
    let resource =
        object(texts(&["name", "namespace", "sourcePath"]).chain([("gvk", strings(&["group!", "kind!", "version!"]))]));
    let error = object(texts(&["code!", "errorMessage!"]).chain([("errorResources", list(resource))]));
    let summary = object([("errorCountAfterTruncation", number()), ("totalCount", number()), ("truncated", boolean())]);
    let outcome =
        || [("commit", string()), ("errors", list(error.clone())), ("errorSummary", summary.clone())].into_iter();
    let stage = |more: &[&'static str]| {
        object(outcome().chain(texts(more)).chain([
            ("lastUpdate", maybe_time()),
            ("gitStatus", strings(&["branch!", "dir!", "repo!", "revision!"])),
            ("ociStatus", strings(&["dir!", "image!"])),
            ("helmStatus", strings(&["chart!", "repo!", "version!"])),
        ]))
    };
    let condition = object(outcome().chain(texts(&["type!", "status!", "reason", "message"])).chain([
        ("errorSourceRefs", list(string())),
        ("lastTransitionTime", maybe_time()),
        ("lastUpdateTime", maybe_time()),
    ]));
    object(texts(&["lastSyncedCommit", "reconciler"]).chain([
        ("conditions", list(condition)),
        ("observedGeneration", integer().default(0)),
        ("source", stage(&[])),
        ("rendering", stage(&["message"])),
        ("sync", stage(&[])),
    ]))
}

fn resource_group() -> Value {
    let condition = object(texts(&["type!", "status!", "reason", "message"]).chain([("lastTransitionTime", time())]));
    let with_conditions = |names: &[&str]| list(object(texts(names).chain([("conditions", list(condition.clone()))])));
    let links = ("links", list(strings(&["description!", "url!"])));
    let spec = object([
        ("descriptor", object(texts(&["description", "revision", "type"]).chain([links]))),
        ("resources", list(strings(&["group!", "kind!", "name!", "namespace!"]))),
        ("subgroups", list(strings(&["name!", "namespace!"]))),
    ]);
    let each =
        ["group!", "kind!", "name!", "namespace!", "status!", "actuation", "reconcile", "sourceHash", "strategy"];
    let status = object([
        ("conditions", list(condition.clone())),
        ("observedGeneration", integer().default(0)),
        ("resourceStatuses", with_conditions(&each)),
        ("subgroupStatuses", with_conditions(&["name!", "namespace!", "status!"])),
    ]);
    let columns = vec![
        column("Reconciling", ".status.conditions[0].status"),
        column("Stalled", ".status.conditions[1].status"),
        age_column().with("name", "Age"),
    ];
    let about = "The objects that the RootSync or RepoSync of the same name manages.";
    RESOURCE_GROUP.define_namespaced(
        &[],
        &[],
        version("v1alpha1", about, vec![("spec", spec), ("status", status)], columns),
    )
}
