//! The sandbox as the real `google` plugin finds it. The plugin sleeps for seconds after it makes a project, an account
//! or a grant, so whatever can run side by side does.

#![cfg(test)]

use std::path::Path;

use elevon_cty::Value;
use elevon_plugins::{Applied, Instance, Launch, Lease, Pool, PoolOptions, ResourceType, Schemas};
use elevon_sandbox::{Effect, Fault, Key, PROJECT, Sandbox};
use serde_json::{Value as Json, json};
use tokio::join;

struct Google {
    sandbox: Sandbox,
    schemas: Schemas,
    pool: Pool,
}

struct Made {
    resource: ResourceType,
    json: Json,
    instance: Instance,
}

impl Made {
    fn get(&self, attribute: &str) -> String {
        self.instance.state.get(attribute).as_str().unwrap().into()
    }

    fn config(&self) -> Value {
        self.resource.block().value_from_json(&self.json).unwrap()
    }
}

impl Google {
    async fn start() -> Self {
        let sandbox = Sandbox::start().unwrap();
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let schemas = Schemas::load(&elevon_testkit::programs::plugin("google"), cache, &sandbox.env()).await.unwrap();
        Self { pool: Pool::new(PoolOptions { env: sandbox.env(), ..PoolOptions::default() }), sandbox, schemas }
    }

    async fn lease_as(&self, key: &Key, impersonating: Option<&str>) -> Lease {
        let config = json!({
            "project": PROJECT, "region": "us-central1", "credentials": key.file().to_string(),
            "impersonate_service_account": impersonating, "add_terraform_attribution_label": false,
            "batching": {"enable_batching": false},
        });
        self.pool.lease(&Launch { schemas: self.schemas.clone(), config, env: [].into() }).await.unwrap()
    }

    async fn lease(&self) -> Lease {
        self.lease_as(&self.sandbox.key(), None).await
    }

    async fn create_with(&self, lease: Lease, name: &str, json: Json) -> Result<Made, String> {
        let resource = self.schemas.resource(&format!("google_{name}")).unwrap();
        let config = resource.block().value_from_json(&json).unwrap();
        match lease.apply(lease.plan(&resource, None, &config).await.unwrap()).await {
            Applied::Done(Some(instance)) => Ok(Made { resource, json, instance }),
            other => Err(format!("{name}: {other:?}")),
        }
    }

    async fn try_create(&self, name: &str, json: Json) -> Result<Made, String> {
        self.create_with(self.lease().await, name, json).await
    }

    async fn create(&self, name: &str, json: Json) -> Made {
        self.try_create(name, json).await.unwrap()
    }

    /// Creates a resource, and then changes it in place by a merge patch.
    async fn create_and_update(&self, name: &str, json: Json, change: Json) -> Made {
        let (mut made, lease) = (self.create(name, json).await, self.lease().await);
        self.assert_quiet(&made).await;
        json_patch::merge(&mut made.json, &change);
        let plan = lease.plan(&made.resource, Some(&made.instance), &made.config()).await.unwrap();
        assert_ne!(plan.changes, [], "{name}");
        match lease.apply(plan).await {
            Applied::Done(Some(instance)) => Made { instance, ..made },
            other => panic!("{name}: {other:?}"),
        }
    }

    async fn read(&self, made: &Made) -> Option<Instance> {
        self.lease().await.read(&made.resource, &made.instance).await.unwrap()
    }

    async fn destroy(&self, made: &Made) -> Applied {
        self.lease().await.destroy(&made.resource, &made.instance).await
    }

    async fn assert_quiet(&self, made: &Made) {
        let read = self.read(made).await.unwrap();
        let plan = self.lease().await.plan(&made.resource, Some(&read), &made.config()).await.unwrap();
        assert_eq!(plan.changes, [], "{:?}", made.resource);
    }

    async fn assert_quiet_then_destroy(&self, in_order_of_creation: &[&Made]) {
        for made in in_order_of_creation.iter().rev() {
            self.assert_quiet(made).await;
            let applied = self.destroy(made).await;
            assert!(matches!(applied, Applied::Done(None)), "{:?}: {applied:?}", made.resource);
            // To the plugin, a project that is gone is an error.
            let read = self.lease().await.read(&made.resource, &made.instance).await;
            assert!(matches!(read, Ok(None)) || made.resource.name() == "google_project", "{read:?}");
        }
    }
}

#[tokio::test]
async fn every_kind_is_created_updated_rests_and_is_deleted() {
    let google = &Google::start().await;
    join!(storage(google), accounts(google), messages(google), network(google), hierarchy(google), operations(google));
    assert_eq!(google.sandbox.ids(), [""; 0]);
}

async fn storage(google: &Google) {
    let bucket = json!({
        "name": "photos", "location": "US", "labels": {"team": "a"}, "versioning": {"enabled": true},
        "lifecycle_rule": [{"action": {"type": "Delete"}, "condition": {"age": 30}}],
    });
    let bucket =
        google.create_and_update("storage_bucket", bucket, json!({"labels": {"team": null, "tier": "1"}})).await;
    assert_eq!(google.sandbox.get("storage/b/photos").unwrap()["labels"], json!({"tier": "1"}));

    let viewer = |member| json!({"bucket": "photos", "role": "roles/storage.objectViewer", "member": member});
    let nobody = viewer("serviceAccount:nobody@my-project.iam.gserviceaccount.com");
    assert!(google.try_create("storage_bucket_iam_member", nobody).await.err().unwrap().contains("does not exist"));
    let grant = google.create("storage_bucket_iam_member", viewer("group:all@example.com")).await;
    assert_eq!(google.sandbox.grants("storage/b/photos"), ["roles/storage.objectViewer group:all@example.com"]);
    let stale = google.sandbox.put("storage/b/photos:iam", json!({"etag": "ACAB"}));
    assert!(stale.unwrap_err().contains("concurrent policy changes"));
    google.assert_quiet_then_destroy(&[&bucket, &grant]).await;
}

async fn accounts(google: &Google) {
    let account = google.create("service_account", json!({"account_id": "payments", "display_name": "Payments"})).await;
    let key = google.create("service_account_key", json!({"service_account_id": account.get("name")})).await;
    let project = "cloudresourcemanager/projects/my-project";
    let policy = json!({"bindings": [{"role": "roles/viewer", "members": [account.get("member")]}]});
    google.sandbox.put(&format!("{project}:iam"), policy).unwrap();
    google.assert_quiet_then_destroy(&[&account, &key]).await;
    assert!(google.sandbox.grants(project)[0].starts_with("roles/viewer deleted:serviceAccount:payments@"));
}

async fn messages(google: &Google) {
    let topic =
        google.create_and_update("pubsub_topic", json!({"name": "events"}), json!({"labels": {"a": "b"}})).await;
    let subscription = json!({"name": "ledger", "topic": topic.get("id")});
    let subscription =
        google.create_and_update("pubsub_subscription", subscription, json!({"ack_deadline_seconds": 20})).await;
    let threshold =
        json!({"filter": "resource.type = \"gce_instance\"", "comparison": "COMPARISON_GT", "duration": "300s"});
    let alert = json!({"display_name": "CPU", "combiner": "OR", "conditions": [{"display_name": "High", "condition_threshold": threshold}]});
    let alert = google.create_and_update("monitoring_alert_policy", alert, json!({"display_name": "Load"})).await;
    let sink = json!({"name": "errors", "destination": "storage.googleapis.com/photos"});
    let sink = google.create_and_update("logging_project_sink", sink, json!({"filter": "severity >= ERROR"})).await;
    assert!(sink.get("writer_identity").starts_with("serviceAccount:"));
    let rule = |action, priority, range| json!({"action": action, "priority": priority, "match": {"versioned_expr": "SRC_IPS_V1", "config": {"src_ip_ranges": [range]}}});
    let armor =
        json!({"name": "edge", "rule": [rule("deny(403)", 1000, "192.0.2.0/24"), rule("allow", i32::MAX, "*")]});
    let change = json!({"rule": [rule("deny(403)", 900, "198.51.100.0/24"), rule("deny(404)", i32::MAX, "*")]});
    let armor = google.create_and_update("compute_security_policy", armor, change).await;
    google.assert_quiet_then_destroy(&[&topic, &subscription, &alert, &sink, &armor]).await;
}

async fn network(google: &Google) {
    let network = json!({"name": "main", "auto_create_subnetworks": false});
    let network = google.create_and_update("compute_network", network, json!({"routing_mode": "GLOBAL"})).await;
    let subnet = json!({"name": "central", "network": network.get("id"), "ip_cidr_range": "10.10.0.0/20"});
    let subnet =
        google.create_and_update("compute_subnetwork", subnet, json!({"private_ip_google_access": true})).await;
    let address =
        google.create_and_update("compute_address", json!({"name": "nat"}), json!({"labels": {"a": "b"}})).await;
    assert!(format!("{:?}", google.destroy(&network).await).contains("already being used"));
    join!(database(google, &network), fleet(google, &network, &subnet));
    google.assert_quiet_then_destroy(&[&network, &subnet, &address]).await;
}

async fn database(google: &Google, network: &Made) {
    let range = json!({
        "name": "services", "purpose": "VPC_PEERING", "address_type": "INTERNAL", "prefix_length": 16, "network": network.get("id"),
    });
    let range = google.create("compute_global_address", range).await;
    let instance = json!({
        "name": "prod", "database_version": "MYSQL_8_0", "deletion_protection": false,
        "settings": {"tier": "db-f1-micro", "ip_configuration": {"private_network": network.get("id")}},
    });
    assert!(google.try_create("sql_database_instance", instance.clone()).await.err().unwrap().contains("connection"));
    let connection = json!({"network": network.get("id"), "service": "servicenetworking.googleapis.com", "reserved_peering_ranges": ["services"]});
    let connection = google.create("service_networking_connection", connection).await;
    let change = json!({"settings": {"backup_configuration": {"enabled": true}}});
    let instance = google.create_and_update("sql_database_instance", instance, change).await;
    assert!(instance.get("private_ip_address").starts_with("10."));
    let database = json!({"name": "payments", "instance": "prod"});
    let database = google.create_and_update("sql_database", database, json!({"charset": "utf8mb4"})).await;
    let user = json!({"name": "app", "instance": "prod", "password": "first-horse"});
    let user = google.create_and_update("sql_user", user, json!({"password": "second-horse"})).await;
    assert!(!google.sandbox.get(&google.sandbox.find("users/app@*").unwrap()).unwrap().to_string().contains("horse"));
    google.assert_quiet_then_destroy(&[&range, &connection, &instance, &database, &user]).await;
}

async fn fleet(google: &Google, network: &Made, subnet: &Made) {
    let cluster = json!({
        "name": "apps", "location": "us-central1", "initial_node_count": 1, "deletion_protection": false,
        "network": network.get("self_link"), "subnetwork": subnet.get("self_link"), "remove_default_node_pool": true,
    });
    let change =
        json!({"resource_labels": {"a": "b"}, "workload_identity_config": {"workload_pool": "my-project.svc.id.goog"}});
    let cluster = google.create_and_update("container_cluster", cluster, change).await;
    let pool = json!({"name": "general", "cluster": cluster.get("id"), "node_count": 2});
    let pool =
        google.create_and_update("container_node_pool", pool, json!({"management": {"auto_repair": true}})).await;
    let link = format!("//container.googleapis.com/{}", cluster.get("id"));
    let member = json!({"membership_id": "apps", "endpoint": {"gke_cluster": {"resource_link": link}}});
    let member = google.create_and_update("gke_hub_membership", member, json!({"labels": {"a": "b"}})).await;
    let feature = google.create("gke_hub_feature", json!({"name": "configmanagement", "location": "global"})).await;
    let git = |branch| json!({"config_sync": {"enabled": true, "git": {"sync_repo": "https://git.example.com/apps", "sync_branch": branch}}});
    let sync = json!({"location": "global", "feature": "configmanagement", "membership": "apps", "configmanagement": git("main")});
    let sync =
        google.create_and_update("gke_hub_feature_membership", sync, json!({"configmanagement": git("next")})).await;
    google.assert_quiet_then_destroy(&[&cluster, &pool, &member, &feature, &sync]).await;
}

async fn hierarchy(google: &Google) {
    let folder = json!({"display_name": "Teams", "parent": "organizations/1", "deletion_protection": false});
    let folder = google.create_and_update("folder", folder, json!({"display_name": "Squads"})).await;
    let project = json!({"project_id": "team-a", "name": "Team A", "folder_id": folder.get("folder_id"), "deletion_policy": "DELETE"});
    let change = json!({"labels": {"a": "b"}, "name": "Team Alpha"});
    let grant = async {
        let grant = json!({"folder": folder.get("name"), "role": "roles/viewer", "member": "group:all@example.com"});
        google.assert_quiet_then_destroy(&[&google.create("folder_iam_member", grant).await]).await;
    };
    let (project, ()) = join!(google.create_and_update("project", project, change), grant);
    let service = json!({"project": "team-a", "service": "pubsub.googleapis.com", "disable_on_destroy": true});
    let service = google.create("project_service", service).await;
    assert!(format!("{:?}", google.destroy(&folder).await).contains("already being used"));
    google.assert_quiet_then_destroy(&[&folder, &project, &service]).await;
}

async fn operations(google: &Google) {
    let sandbox = &google.sandbox;
    let failing = Effect::FailOperation("QUOTA_EXCEEDED".into());
    for (name, json) in [
        ("compute_network", json!({"name": "troubled"})),
        ("gke_hub_membership", json!({"membership_id": "troubled"})),
        (
            "container_cluster",
            json!({"name": "troubled", "location": "us-east1", "initial_node_count": 1, "deletion_protection": false}),
        ),
    ] {
        sandbox.inject(Fault::new("POST", "troubled", failing.clone()).times(1));
        let error = google.try_create(name, json.clone()).await.err().unwrap();
        assert!(error.contains("told to fail"), "{error}");
        sandbox.delete(&sandbox.find("troubled").expect("a failed operation leaves its resource")).unwrap();
        sandbox.inject(Fault::new("POST", "troubled", Effect::SlowOperation(200)).times(1));
        google.assert_quiet_then_destroy(&[&google.create(name, json).await]).await;
    }
}

#[tokio::test]
async fn identities_and_projects_are_kept_apart_and_the_rate_is_limited() {
    let google = Google::start().await;
    let (sandbox, team) = (&google.sandbox, "team@team-b.iam.gserviceaccount.com");
    sandbox.add_project("team-b");
    sandbox.restrict(team, &["team-b"]);
    let as_team =
        async |name, json| google.create_with(google.lease_as(&sandbox.key(), Some(team)).await, name, json).await;
    let topic = |project| json!({"name": "events", "project": project});
    assert!(as_team("pubsub_topic", topic(PROJECT)).await.err().unwrap().contains("does not have permission"));
    let theirs = as_team("pubsub_topic", topic("team-b")).await.unwrap();
    let ours = google.create("pubsub_topic", topic(PROJECT)).await;
    assert_eq!(Vec::from_iter(sandbox.callers("team-b/topics/*")), [team]);
    assert_eq!(sandbox.writes().last().unwrap().identity, sandbox.key().email);
    assert!(google.try_create("pubsub_topic", topic("no-such")).await.err().unwrap().contains("may not exist"));

    google.create("storage_bucket", json!({"name": "photos", "location": "US"})).await;
    let taken = as_team("storage_bucket", json!({"name": "photos", "location": "US", "project": "team-b"})).await;
    assert!(taken.err().unwrap().contains("409"), "buckets' names are global");

    sandbox.edit("pubsub/projects/my-project/topics/events", &json!({"messageRetentionDuration": "600s"})).unwrap();
    let plan = google.lease().await.plan(&ours.resource, google.read(&ours).await.as_ref(), &ours.config()).await;
    assert_eq!(plan.unwrap().changes.len(), 1);
    sandbox.delete("pubsub/projects/my-project/topics/events").unwrap();
    assert_eq!(google.read(&ours).await, None);

    sandbox.limit_rate(Some(1));
    while sandbox.counts().throttled == 0 {
        assert!(google.read(&theirs).await.is_some(), "the plugin waits a 429 out");
    }
    sandbox.limit_rate(None);
    sandbox.revoke(&sandbox.key());
    let refused = google.lease().await.read(&theirs.resource, &theirs.instance).await.unwrap_err();
    assert!(refused.to_string().contains("401"), "{refused}");
}
