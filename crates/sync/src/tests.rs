use std::collections::BTreeMap;

use elevon_model::{GroupKind, ObjectKey};
use jiff::Timestamp;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::api::{REPO_SYNC, ROOT_SYNC, SYNC_NAMESPACE};
use crate::prune::{CloudResource, Plan, guard, plan};
use crate::*;

fn root() -> Identity {
    Identity(ROOT_SYNC.group_kind().object(Some(SYNC_NAMESPACE), "root-sync"))
}

fn team() -> Identity {
    Identity(REPO_SYNC.group_kind().object(Some("team"), "repo-sync"))
}

/// `metadata` is the inside of a flow map.
fn object(kind: &str, metadata: &str, rest: &str) -> String {
    let (api_version, kind) = kind.rsplit_once('/').unwrap_or(("v1", kind));
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{{metadata}}}\n{rest}\n")
}

fn map(metadata: &str) -> String {
    object("ConfigMap", metadata, "")
}

fn key(kind: &str, name: &str) -> ObjectKey {
    let (namespace, name) = name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name));
    let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
    GroupKind::new(group, kind).object(namespace, name)
}

fn desire(sync: &Identity, format: Format, files: &[(&str, String)]) -> Result<Desired, Vec<Fault>> {
    let files = files.iter().map(|(path, text)| ((*path).into(), text.clone().into_bytes())).collect();
    let setting = Setting {
        sync,
        is_local: true,
        default_namespace: sync.confinement().unwrap_or("default"),
        cluster_name: Some("east"),
        namespaces: &[("live".into(), [("tier".into(), "web".into())].into())].into(),
        is_namespaced: &|it| guess_is_namespaced(&it.key.kind).filter(|_| !it.key.kind.group.ends_with("upbound.io")),
        otherwise: &|_| None,
    };
    resolve(&Reader::default().read("./env/", format, false, files)?, &setting)
}

/// The objects, or the codes of the faults.
fn outcome(sync: &Identity, format: Format, files: &[(&str, String)]) -> String {
    let shown: Vec<_> = match desire(sync, format, files) {
        Ok(desired) => desired.objects.keys().map(ToString::to_string).collect(),
        Err(faults) => faults.iter().map(|it| format!("KNV{}", it.code as u16)).collect(),
    };
    shown.join(", ")
}

fn flat(text: String) -> String {
    outcome(&root(), Format::Unstructured, &[("all.yaml", text)])
}

#[test]
fn each_mistake_has_its_code() {
    let annotated = |annotations: &str| map(&format!("name: a, annotations: {{{annotations}}}"));
    for (text, expected) in [
        (map("name: a"), "ConfigMap default/a"),
        (format!("\u{feff}{}", map("name: a, uid: x, labels: null").replace('\n', "\r\n")), "ConfigMap default/a"),
        (annotated("config.kubernetes.io/local-config: 'true'"), ""),
        (annotated("configmanagement.gke.io/managed: disabled"), ""),
        (object("Service", "name: a", "status: {loadBalancer: {}}"), "Service default/a"),
        (annotated("configmanagement.gke.io/managed: enabled"), "KNV1005"),
        ("a: [".into(), "KNV1006"),
        ("replicas: 3".into(), "KNV1006"),
        (map("name: a, name: b"), "KNV1006"),
        (map("name: a, labels: [b]"), "KNV1006"),
        (annotated("replicas: 3"), "KNV1006"),
        (annotated("configsync.gke.io/manager: me"), "KNV1010"),
        (annotated("audit.elevon.dev/cause: forged"), "KNV1010"),
        (map("name: a, labels: {configmanagement.gke.io/x: z}"), "KNV1011"),
        (annotated("configmanagement.gke.io/cluster-selector: none"), "KNV1013"),
        (object("example.com/v1/Widget", "name: a", ""), "KNV1021"),
        (object("ec2.aws.upbound.io/v1beta1/VPC", "name: a", ""), "KNV1021"),
        (map("name: a") + &map("name: a, namespace: default"), "KNV1029"),
        (map(""), "KNV1031"),
        ("{apiVersion: v1, kind: ConfigMap, metadata: 3}".into(), "KNV1031"),
        (object("configmanagement.gke.io/v1/Repo", "name: a", ""), "KNV1032"),
        (map("name: ../a"), "KNV1036"),
        (map("name: 7"), "KNV1036"),
        (map("name: a, namespace: A"), "KNV1036"),
        (object("Pod", "name: a", "status: {phase: Running}"), "KNV1045"),
        (object("Namespace", "name: a, namespace: b", ""), "KNV1052"),
        (annotated("config.kubernetes.io/depends-on: b"), "KNV1054"),
        (
            annotated("configsync.gke.io/cluster-name-selector: a, configmanagement.gke.io/cluster-selector: b"),
            "KNV1066",
        ),
        (object("kustomize.config.k8s.io/v1beta1/Kustomization", "", ""), "KNV1068"),
        (
            object("configsync.gke.io/v1beta1/RootSync", "name: root-sync, namespace: config-management-system", ""),
            "KNV1069",
        ),
        (annotated("config.kubernetes.io/depends-on: /namespaces/default/ConfigMap/b"), "KNV2009"),
        (annotated("config.kubernetes.io/depends-on: /namespaces/default/ConfigMap/a"), "KNV2009"),
    ] {
        assert_eq!(flat(text.clone()), expected, "{text}");
    }
    let in_team = |text| {
        outcome(&team(), Format::Unstructured, &[("a.yaml", text), ("dashboard.json", "{\"panels\": []}".into())])
    };
    assert_eq!(in_team(map("name: a")), "ConfigMap team/a");
    assert_eq!(in_team(map("name: a, namespace: other") + &object("Namespace", "name: team", "")), "KNV1058, KNV1058");

    let fault = &desire(&root(), Format::Unstructured, &[("a.yaml", map("name: a, labels: {v: 1}"))]).unwrap_err()[0];
    let said = "KNV1006: env/a.yaml:4: ConfigMap a: metadata.labels: the value of v must be a string. Put it in quotes";
    assert_eq!(fault.to_string(), said);
}

#[test]
fn a_kind_may_come_with_its_first_users() {
    let spec = |scope| {
        format!("spec: {{group: example.com, scope: {scope}, names: {{kind: Widget}}, versions: [{{name: v1}}]}}")
    };
    let crd = object("apiextensions.k8s.io/v1/CustomResourceDefinition", "name: w", &spec("Namespaced"));
    let xrd = object("apiextensions.crossplane.io/v2/CompositeResourceDefinition", "name: w", &spec("Cluster"));
    let widget = |version| object(&format!("example.com/{version}/Widget"), "name: a", "");
    assert!(flat(crd.clone() + &widget("v1")).ends_with("Widget default/a"));
    assert!(flat(xrd + &widget("v1")).ends_with("Widget a"));
    assert_eq!(flat(crd + &widget("v2")), "KNV1021");
    let networks =
        ["ec2.aws.upbound.io", "ec2.aws.m.upbound.io"].map(|it| object(&format!("{it}/v1beta1/VPC"), "name: a", ""));
    assert_eq!(
        flat(networks.concat() + &object("pkg.crossplane.io/v1/Provider", "name: p", "")),
        "VPC default/a, VPC a, Provider p"
    );
}

#[test]
fn selectors_pick_clusters_and_namespaces() {
    let selector = |kind, name, mode| {
        let spec = format!("spec: {{mode: {mode}, selector: {{matchLabels: {{tier: web}}}}}}");
        object(&format!("configmanagement.gke.io/v1/{kind}Selector"), &format!("name: {name}"), &spec)
    };
    let on = |name, annotation| map(&format!("name: {name}, annotations: {{{annotation}}}"));
    let all = [
        object("clusterregistry.k8s.io/v1alpha1/Cluster", "name: east, labels: {tier: web}", ""),
        selector("Cluster", "web", "static"),
        selector("Namespace", "web", "static"),
        selector("Namespace", "any", "dynamic"),
        object("Namespace", "name: shop, labels: {tier: web}", ""),
        object(
            "Namespace",
            "name: far, labels: {tier: web}, annotations: {configsync.gke.io/cluster-name-selector: west}",
            "",
        ),
        map("name: in-far, namespace: far"),
        on("by-name", "configsync.gke.io/cluster-name-selector: 'west, east'"),
        on("by-label", "configmanagement.gke.io/cluster-selector: web"),
        on("declared", "configmanagement.gke.io/namespace-selector: web"),
        on("found", "configmanagement.gke.io/namespace-selector: any"),
    ];
    let expected = "default/by-label, default/by-name, live/found, shop/declared, shop/found, Namespace shop";
    assert_eq!(flat(all.concat()).replace("ConfigMap ", ""), expected);
}

#[test]
fn a_hierarchy_hands_objects_down_to_its_namespaces() {
    let namespace = |name| object("Namespace", &format!("name: {name}"), "");
    let base = vec![
        ("system/repo.yaml", object("configmanagement.gke.io/v1/Repo", "name: repo", "")),
        ("README.yaml", "not read".into()),
        ("namespaces/all.yaml", map("name: all")),
        ("namespaces/eng/some.yaml", map("name: some")),
        ("namespaces/eng/web/ns.yaml", namespace("web") + &map("name: own")),
        ("namespaces/engine/ns.yaml", namespace("engine")),
    ];
    let with = |path, text| outcome(&root(), Format::Hierarchy, &[base.clone(), vec![(path, text)]].concat());
    let expected = "engine/all, web/all, web/own, web/some, Namespace engine, Namespace web";
    assert_eq!(with("other/a.yaml", map("name: a")).replace("ConfigMap ", ""), expected);
    assert_eq!(with("namespaces/engine/inner/ns.yaml", namespace("inner")), "KNV1003");
    assert_eq!(with("namespaces/engine/a.yaml", map("name: a, namespace: web")), "KNV1009");
    assert_eq!(with("namespaces/ops/ns.yaml", namespace("other")), "KNV1020");
    assert_eq!(with("cluster/a.yaml", map("name: a")), "KNV1039");
    assert_eq!(with("namespaces/empty/a.yaml", map("name: a")), "KNV1044");
    let config = "spec: {resources: [{kinds: [ConfigMap], hierarchyMode: none}]}";
    assert_eq!(
        with("system/c.yaml", object("configmanagement.gke.io/v1/HierarchyConfig", "name: c", config)),
        "KNV1007, KNV1007"
    );
    assert_eq!(outcome(&root(), Format::Hierarchy, &base[1..]), "KNV1017");
    let web = desire(&root(), Format::Hierarchy, &base).unwrap().objects[&key("Namespace", "web")].declared.value();
    assert_eq!(
        web["metadata"]["labels"],
        json!({"web.tree.hnc.x-k8s.io/depth": "0", "eng.tree.hnc.x-k8s.io/depth": "1"})
    );
}

fn live(annotations: &Value) -> Live {
    Live::of(&json!({"metadata": {"annotations": annotations}}), &[])
}

#[test]
fn only_a_change_to_what_was_applied_is_drift() {
    let secret = object("Secret", "name: a", "stringData: {word: hi}");
    let (desired, name) =
        (desire(&root(), Format::Unstructured, &[("a.yaml", secret)]).unwrap(), key("Secret", "default/a"));
    let wanted = &desired.objects[&name];
    let stored = |fields: Value, other: &str| {
        let mut object = wanted.manifest(&name, &root(), "abc");
        assert_eq!(object["data"], json!({"word": "aGk="}));
        let ours = json!({"manager": "configsync.gke.io", "operation": "Apply", "fieldsV1": fields, "time": other});
        object["metadata"]["managedFields"] = json!([{"manager": other}, ours]);
        Live::of(&object, &[])
    };
    let first = stored(json!({"f:data": {"f:word": {}}}), "a");
    assert_eq!(step(wanted, None, None), Step::Apply);
    assert_eq!(step(wanted, Some(&live(&json!({}))), None), Step::Apply);
    assert_eq!(step(wanted, Some(&first), None), Step::Verify);
    assert_eq!(step(wanted, Some(&stored(json!({"f:data": {"f:word": {}}}), "b")), Some(&first.applied)), Step::Rest);
    assert_eq!(step(wanted, Some(&stored(json!({}), "a")), Some(&first.applied)), Step::Revert);
    assert_eq!(step(wanted, None, Some(&first.applied)), Step::Revert);

    let declared = json!({"pools": [{"subnetRef": "a", "size": 1}]});
    assert!(is_within(&declared, &json!({"pools": [{"subnetRef": "a", "subnet": "/id", "size": 1.0}], "more": 1})));
    assert!(!is_within(&declared, &json!({"pools": [{"subnetRef": "a", "size": 1}, {}]})));
    assert!(!is_within(&declared, &json!({"pools": [{"subnetRef": "a"}]})));
}

#[test]
fn a_large_prune_is_held() {
    let declaring = |count| {
        desire(
            &root(),
            Format::Unstructured,
            &[("a.yaml", (0..count).map(|it| map(&format!("name: a{it}"))).collect())],
        )
        .unwrap()
    };
    let deleting = |keys: &[ObjectKey]| Plan { delete: keys.iter().cloned().collect(), ..Plan::default() };
    let reason = |keys: &[_], kept, cloud: &[_]| {
        guard(&deleting(keys), &declaring(kept), kept, cloud).map(|it| it.reason).unwrap_or_default()
    };
    let [a, b, tenant, namespace] =
        [key("ConfigMap", "x/a"), key("ConfigMap", "x/b"), key("Tenant.x", "t"), key("Namespace", "x")].map(|it| [it]);
    let cloud: Vec<_> = (0..3)
        .map(|it| CloudResource {
            key: key("Bucket.x", &format!("x/{it}")),
            owners: tenant.to_vec(),
            containers: namespace.to_vec(),
        })
        .collect();
    assert_eq!(reason(&a, 1, &cloud), "", "half is not over half");
    assert_eq!(reason(&[a.clone(), b].concat(), 1, &[]), "it would delete 2 of the source's 3 objects");
    assert_eq!(reason(&a, 0, &[]), "the source is empty, which would delete 1 objects");
    assert_eq!(reason(&tenant, 3, &cloud), "it would delete 4 of the source's 7 objects");
    assert_eq!(reason(&tenant, 4, &cloud), "");
    assert_eq!(reason(&namespace, 9, &[]), "");
    assert_eq!(reason(&namespace, 9, &cloud), "it would delete the Namespace x, which holds cloud resources");
    assert_eq!(guard(&deleting(&namespace), &declaring(9), 9, &cloud).unwrap().at_stake.len(), 3);
}

#[test]
fn what_is_meant_to_stay_is_released_with_its_namespace() {
    let desired = desire(&root(), Format::Unstructured, &[("a.yaml", map("name: a, namespace: used"))]).unwrap();
    let mut leaving =
        BTreeMap::from(["used", "kept", "empty", "default"].map(|it| (key("Namespace", it), live(&json!({})))));
    leaving.insert(key("ConfigMap", "kept/a"), live(&json!({marks::DELETION: "detach"})));
    assert_eq!(plan(&leaving, &desired).delete, [key("Namespace", "empty")].into());
}

#[test]
fn a_definition_stays_with_its_objects_and_a_cascading_sync_is_held() {
    let desired =
        desire(&root(), Format::Unstructured, &[("a.yaml", (0..5).map(|it| map(&format!("name: a{it}"))).collect())])
            .unwrap();
    let spec = json!({"group": "x", "names": {"kind": "Widget"}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec});
    let mut leaving = BTreeMap::from([
        (
            ObjectKey { name: "widgets.x".into(), ..key("CustomResourceDefinition.apiextensions.k8s.io", "") },
            Live::of(&crd, &[]),
        ),
        (key("Widget.x", "a"), live(&json!({marks::DELETION: "detach"}))),
    ]);
    assert_eq!(plan(&leaving, &desired).release.len(), 2);

    let mut sync = ROOT_SYNC.named(Some(SYNC_NAMESPACE), "child");
    for (policy, is_held) in [("Orphan", false), ("Foreground", true)] {
        sync["metadata"]["annotations"][marks::PROPAGATION] = policy.into();
        leaving.insert(ObjectKey::of(&sync).unwrap(), Live::of(&sync, &[]));
        assert_eq!(guard(&plan(&leaving, &desired), &desired, 5, &[]).is_some(), is_held);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn everything_is_pruned_and_never_before_its_dependents(objects in prop::collection::vec((0..4_usize, any::<prop::sample::Index>(), any::<bool>()), 1..12)) {
        let kinds = ["Namespace", "ConfigMap", "ProviderConfig.x", "Bucket.x"];
        let keys: Vec<_> = objects.iter().enumerate().map(|(name, it)| key(kinds[it.0], &name.to_string())).collect();
        let depending = |(index, (_, on, depends)): (usize, &(_, prop::sample::Index, bool))| {
            let depends_on = Vec::from_iter((*depends && index > 0).then(|| keys[on.index(index)].clone()));
            (keys[index].clone(), Live { depends_on, ..live(&json!({})) })
        };
        let mut leaving: BTreeMap<_, _> = objects.iter().enumerate().map(depending).collect();
        while !leaving.is_empty() {
            let wave: Vec<_> = plan(&leaving, &Desired::default()).next(&leaving).into_iter().cloned().collect();
            prop_assert!(!wave.is_empty());
            for gone in &wave {
                prop_assert!(leaving.values().all(|it| !it.depends_on.contains(gone)));
                let is_last_of_all = leaving.keys().all(|it| Stage::of(&it.kind) <= Stage::of(&gone.kind));
                prop_assert!(is_last_of_all || !leaving[gone].depends_on.is_empty());
            }
            leaving.retain(|key, _| !wave.contains(key));
        }
    }

    #[test]
    fn no_shape_of_an_object_panics(path in prop::sample::select(&["/metadata", "/metadata/labels", "/metadata/annotations", "/data", "/stringData", "/spec", "/spec/versions", "/spec/names", "/spec/selector"]), junk in prop::sample::select(vec![json!(null), json!(1), json!("a"), json!([1]), json!({"a": {}})]), kind in prop::sample::select(&["v1/Secret", "v1/Namespace", "apiextensions.k8s.io/v1/CustomResourceDefinition", "apiextensions.crossplane.io/v2/CompositeResourceDefinition", "configmanagement.gke.io/v1/NamespaceSelector"])) {
        let (api_version, kind) = kind.rsplit_once('/').unwrap();
        let mut object = json!({
            "apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "labels": {}, "annotations": {}},
            "data": {}, "stringData": {"a": "b"}, "spec": {"versions": [], "names": {}, "selector": {}},
        });
        *object.pointer_mut(path).unwrap() = junk;
        for (key, wanted) in desire(&root(), Format::Unstructured, &[("a.json", object.to_string())]).unwrap_or_default().objects {
            prop_assert_eq!(ObjectKey::of(&wanted.manifest(&key, &root(), "abc")), Some(key));
        }
    }
}

#[test]
fn a_spec_is_checked_by_field() {
    let complaint = |sync: Identity, spec: Value| {
        Spec::parse(&sync, &json!({"spec": spec})).err().map(|it| it.what).unwrap_or_default()
    };
    for (spec, start) in [
        (json!({}), "spec.git: is required"),
        (json!({"git": {"repo": "r", "auth": "token"}}), "spec.git.secretRef.name: is required"),
        (json!({"git": {"repo": "r", "auth": "none", "secretRef": {"name": "s"}}}), "spec.git.secretRef: is not used"),
        (json!({"git": {"repo": "r", "auth": "none", "period": "soon"}}), "spec.git.period"),
        (json!({"git": {"repo": "r", "auth": "gcpserviceaccount"}}), "spec.git.gcpServiceAccountEmail"),
        (json!({"sourceType": "helm", "helm": {"repo": "r", "chart": "a/b", "auth": "none"}}), "spec.helm.chart"),
    ] {
        assert!(complaint(root(), spec).starts_with(start), "{start}");
    }
    assert!(complaint(Identity(ROOT_SYNC.group_kind().object(Some("team"), "a")), json!({})).contains("belongs in"));
    let other = Identity(REPO_SYNC.group_kind().object(Some("team"), "apps"));
    assert_eq!([team().reconciler(), other.reconciler()], ["ns-reconciler-team", "ns-reconciler-team-apps-4"]);
    assert_eq!([root().manager(), other.manager()], [":root", "team_apps"]);
    assert_eq!(Identity::of_inventory(&other.inventory_id()), Some(other));
}

#[test]
fn a_status_changes_only_with_its_report() {
    let outcome = |commit: &str, faults| {
        Some(Outcome { commit: commit.into(), faults: vec![Fault::new(Code::Source, "no"); faults] })
    };
    let write = |report: &Report, old: &Value, second| {
        report.status(&root(), old, &json!(1), Timestamp::new(second, 0).unwrap())
    };
    let word = |status: &Value| Standing::of(&json!({"metadata": {"generation": 1}, "status": status})).word;
    let good =
        Report { source: outcome("a", 0), rendering: outcome("a", 0), sync: outcome("a", 0), ..Report::default() };
    let synced = write(&good, &Value::Null, 1);
    assert_eq!((word(&synced), &synced["lastSyncedCommit"]), ("SYNCED", &json!("a")));
    assert_eq!(write(&good, &synced, 2), synced);

    let failed = write(&Report { source: outcome("b", 150), ..Report::default() }, &synced, 3);
    assert_eq!((word(&failed), &failed["lastSyncedCommit"], &failed["sync"]), ("ERROR", &json!("a"), &synced["sync"]));
    assert_eq!(
        failed["source"]["errorSummary"],
        json!({"totalCount": 150, "errorCountAfterTruncation": 100, "truncated": true})
    );
    let waiting = write(&Report { sync: outcome("c", 0), syncing: Some("waiting".into()), ..good }, &failed, 4);
    assert_eq!((word(&waiting), &waiting["lastSyncedCommit"]), ("PENDING", &json!("a")));
}
