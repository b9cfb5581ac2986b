//! Credentials, roles and the audit log.

use serde_json::{Value, json};

use crate::harness::*;

const STATE: &str = "/api/v1/namespaces/elevon-system/secrets";
pub const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

async fn can(user: &Client, verb: &str, group: &str, resource: &str) -> bool {
    let review = json!({"spec": {"resourceAttributes": {"namespace": "default", "verb": verb, "group": group, "resource": resource}}});
    user.post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review).await.ok()["status"]["allowed"] == true
}

#[tokio::test]
async fn without_a_credential_there_is_only_health_and_version() {
    let it = Fixture::start().await;
    it.grant("system:anonymous", "cluster-admin", "").await;
    let anonymous = it.client(|_| {}).await;
    assert_eq!(anonymous.get("/readyz").await.ok(), "ok");
    assert_eq!(anonymous.get("/version").await.ok()["minor"], "34");
    for path in ["/api", "/openapi/v3", MAPS, "/elevon/v1/backup"] {
        anonymous.get(path).await.refused(403, "system:anonymous");
    }
    it.bearer("nonsense").await.get("/version").await.refused(401, "Unauthorized");
}

#[tokio::test]
async fn a_credential_expires_and_is_good_for_one_server() {
    let (it, other) = (Fixture::start().await, Fixture::start().await);
    let token = async |it: &Fixture, seconds: u32| {
        let text =
            it.admin.post(&format!("/elevon/v1/kubeconfig?user=ana&group=dev&seconds={seconds}"), json!({})).await.ok();
        text.as_str().unwrap().split("token: ").nth(1).unwrap().trim().to_owned()
    };
    let lasting = token(&it, 600).await;
    other.bearer(&lasting).await.get("/api").await.refused(401, "");
    it.bearer(&token(&it, 1).await).await.until("/api", |reply| reply.code == 401).await;

    let it = it.restart().await;
    let me = it.bearer(&lasting).await.post(WHO_AM_I, json!({})).await.ok();
    assert_eq!(me["status"]["userInfo"]["groups"], json!(["dev", "system:authenticated"]));
}

#[tokio::test]
async fn a_service_account_token_dies_with_its_account() {
    let it = Fixture::start().await;
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    it.admin.post(accounts, named("robot")).await.ok();
    let holder = async |spec: Value| {
        let issued = it.admin.post(&format!("{accounts}/robot/token"), json!({"spec": spec})).await.ok();
        it.bearer(issued["status"]["token"].as_str().unwrap()).await
    };
    holder(json!({"audiences": ["vault"]})).await.get("/api").await.refused(401, "");
    let robot = holder(json!({})).await;
    assert_eq!(
        robot.post(WHO_AM_I, json!({})).await.ok()["status"]["userInfo"]["username"],
        "system:serviceaccount:default:robot"
    );
    it.admin.delete(&format!("{accounts}/robot")).await.ok();
    it.admin.post(accounts, named("robot")).await.ok();
    robot.get("/api").await.refused(401, "");
}

#[tokio::test]
async fn giving_an_object_an_owner_takes_the_right_to_delete_it() {
    let it = Fixture::start().await;
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["patch"]}]);
    it.admin.post(&format!("{RBAC}/clusterroles"), json!({"metadata": {"name": "patcher"}, "rules": rules})).await.ok();
    it.grant("ana", "patcher", "").await;
    it.admin.post(MAPS, named("a")).await.ok();
    let (ana, map) = (it.user("user=ana").await, format!("{MAPS}/a"));
    ana.patch(&map, json!({"data": {"a": "b"}})).await.ok();
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "1"});
    ana.patch(&map, json!({"metadata": {"ownerReferences": [owner]}})).await.refused(403, "cannot delete");
}

#[tokio::test]
async fn a_client_can_neither_flood_the_audit_log_nor_stay_out_of_it() {
    let it = Fixture::start().await;
    it.admin.post("//elevon/v1/kubeconfig?user=a&seconds=9", json!({})).await.ok();
    assert_eq!(it.audit_log().len(), 1);
    let (stranger, path) = (it.bearer("nonsense").await, format!("{MAPS}/{}", "a".repeat(10_000)));
    let replies = futures::future::join_all((0..300).map(|_| stranger.get(&path))).await;
    assert!(replies.iter().any(|reply| reply.code == 429));
    assert!(it.audit_log().iter().all(|entry| entry.to_string().len() < 4096));
}

#[tokio::test]
async fn state_records_are_for_administrators_alone() {
    let it = Fixture::start().await;
    it.own.post(STATE, named("state")).await.ok();
    let rules = json!([{"apiGroups": ["*"], "resources": ["secrets"], "verbs": ["*"]}, {"nonResourceURLs": ["*"], "verbs": ["*"]}]);
    it.admin
        .post(&format!("{RBAC}/clusterroles"), json!({"metadata": {"name": "all-secrets"}, "rules": rules}))
        .await
        .ok();
    for role in ["all-secrets", "admin", "crossplane-admin"] {
        it.grant("ana", role, "").await;
    }
    it.grant("ana", "cluster-admin", "elevon-system").await;
    let ana = it.user("user=ana").await;
    let mut watch = ana.watch("/api/v1/secrets?watch=1").await;

    for (method, path) in [
        ("GET", ""),
        ("GET", "/state"),
        ("GET", "?watch=1"),
        ("POST", ""),
        ("PUT", "/state"),
        ("DELETE", "/state"),
        ("DELETE", ""),
    ] {
        ana.send(method, &format!("{STATE}{path}"), &[], "").await.refused(403, "only administrators");
    }
    ana.delete("/api/v1/namespaces/elevon-system/configmaps/restored").await.refused(403, "only administrators");
    ana.get("/elevon/v1/backup").await.refused(403, "only administrators");
    ana.post("/elevon/v1/kubeconfig?user=a&seconds=9", json!({})).await.refused(403, "only administrators");
    ana.delete("/api/v1/secrets").await.refused(405, "");
    ana.send("GET", STATE, &[("impersonate-user", "elevon-admin")], "").await.refused(403, "cannot impersonate");
    it.own.post(STATE, named("later")).await.ok();
    it.own.post("/api/v1/namespaces/default/secrets", named("plain")).await.ok();
    assert_eq!(ana.names("/api/v1/secrets").await, ["plain"]);
    assert_eq!(watch.next().await, "ADDED plain");

    it.grant("ana", "cluster-admin", "").await;
    assert_eq!(ana.names(STATE).await, ["later", "state"]);
}

#[tokio::test]
async fn crossplane_roles_follow_the_managed_kinds_and_none_approves() {
    let it = Fixture::start().await;
    let mut managed = widgets();
    managed["spec"]["names"]["categories"] = json!(["managed"]);
    it.own.post(CRDS, managed).await.ok();
    it.own.post(CRDS, definition("Gadget", json!({"type": "object"}))).await.ok();
    for level in ["admin", "edit", "view"] {
        it.own
            .until(&format!("{RBAC}/clusterroles/crossplane-{level}"), |reply| {
                reply.body.to_string().contains("widgets")
            })
            .await;
    }
    for role in ["admin", "edit", "view", "crossplane-admin", "crossplane-edit", "crossplane-view", "elevon-approver"] {
        it.grant(role, role, "default").await;
        let user = it.user(&format!("user={role}")).await;
        assert_eq!(can(&user, "list", "example.org", "widgets").await, role.starts_with("crossplane"), "{role}");
        assert_eq!(
            can(&user, "create", "example.org", "widgets").await,
            ["crossplane-admin", "crossplane-edit"].contains(&role),
            "{role}"
        );
        assert_eq!(can(&user, "create", "elevon.dev", "approvals").await, role == "elevon-approver", "{role}");
        assert!(can(&user, "list", "elevon.dev", "heldchanges").await, "{role}");
        assert!(
            !can(&user, "patch", "elevon.dev", "heldchanges").await
                && !can(&user, "list", "example.org", "gadgets").await,
            "{role}"
        );
    }
    let binding = json!({"metadata": {"name": "me"}, "roleRef": {"kind": "ClusterRole", "name": "elevon-approver"}});
    it.user("user=admin")
        .await
        .post(&format!("{RBAC}/namespaces/default/rolebindings"), binding)
        .await
        .refused(403, "not currently held");
}

#[tokio::test]
async fn the_audit_log_has_users_and_causes_but_no_secrets_and_no_routine() {
    let it = Fixture::with(|options| options.audit.level = elevon_apiserver::AuditLevel::Request).await;
    let secret = json!({"metadata": {"name": "a"}, "stringData": {"a": "marker"}});
    it.admin.post("/api/v1/namespaces/default/secrets", secret).await.ok();
    it.admin.send("GET", MAPS, &[("impersonate-user", "ana")], "").await.refused(403, "");
    it.admin.get("/apis").await.ok();
    it.own.post(CRDS, widgets()).await.ok();
    it.admin.post(WIDGETS, widget("w", json!({"size": 1}))).await.ok();
    let event = json!({"metadata": {"name": "e", "annotations": {"audit.elevon.dev/cause": "drift"}}});
    it.own.post("/api/v1/namespaces/gone/events", event.clone()).await.refused(404, "");
    it.admin.post("/api/v1/namespaces/default/events", event).await.ok();

    let log = it.audit_log();
    let summary = |entry: &Value| {
        let fields =
            ["/user/username", "/impersonatedUser/username", "/verb", "/objectRef/name", "/responseStatus/code"];
        let extra = ["/annotations/audit.elevon.dev~1cause", "/requestObject/spec/size"];
        fields.iter().chain(&extra).filter_map(|field| entry.pointer(field).cloned()).collect::<Value>()
    };
    assert_eq!(
        log.iter().map(summary).collect::<Vec<_>>(),
        [
            json!(["elevon-admin", "create", "a", 201]),
            json!(["elevon-admin", "ana", "list", 403]),
            json!(["elevon-admin", "create", "w", 201, 1]),
            json!(["system:elevon", "create", "e", 404, "drift"]),
            json!(["elevon-admin", "create", "e", 201]),
        ]
    );
    assert!(!json!(log).to_string().contains("marker"));
}

#[tokio::test]
async fn the_audit_log_is_rotated() {
    let it = Fixture::with(|options| (options.audit.max_bytes, options.audit.max_backups) = (1, 2)).await;
    for name in ["a", "b", "c", "d"] {
        it.admin.post(MAPS, named(name)).await.ok();
    }
    let name_in = |file| {
        Some(
            std::fs::read_to_string(it.data_dir().join(file)).ok()?.parse::<Value>().unwrap()["objectRef"]["name"]
                .take(),
        )
    };
    assert_eq!(
        json!(["audit.log", "audit.log.1", "audit.log.2", "audit.log.3"].map(name_in)),
        json!(["d", "c", "b", null])
    );
}
