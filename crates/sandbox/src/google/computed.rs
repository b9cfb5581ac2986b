//! What Google adds to each kind of resource, and what it keeps back.

use serde_json::{Value, json};

use super::id::Id;
use super::store::in_service;
use super::{Store, items, text};
use crate::Resources;

const COMPUTE: &str = "https://www.googleapis.com/compute/v1";
const CREATED: &str = "2026-01-01T00:00:00Z";
const GKE_VERSION: &str = "1.34.1-gke.100";

/// `number` is new, and serves as an id or a fingerprint.
pub fn fill(store: &Store, id: &Id, resource: &mut Value, previous: &Value, number: u64) {
    // A project's name is for display.
    if id.kind() != ("cloudresourcemanager", "projects") {
        let short = matches!(id.service(), "compute" | "sqladmin" | "container" | "storage" | "dns")
            || matches!(id.kind(), ("logging", "sinks" | "metrics" | "exclusions"));
        resource["name"] = if short { id.name().into() } else { id.path().into() };
    }
    // Defaults are settled at creation: a replacement that leaves one out keeps it.
    let mut defaults = defaults(store, id, resource, number);
    keep(&mut defaults, previous);
    complete(resource, defaults);

    let (project, version) = (id.named("projects").unwrap_or_default(), number.to_string());
    match id.kind() {
        ("compute", _) => {
            (resource["fingerprint"], resource["labelFingerprint"]) = (version.clone().into(), version.into());
            for field in ["network", "subnetwork"] {
                if let Some(link) = resource.get_mut(field).filter(|it| text(it).contains("projects/")) {
                    *link = format!("{COMPUTE}/{}", in_service("compute", text(link)).path()).into();
                }
            }
            for (field, collection) in [("region", "regions"), ("zone", "zones")] {
                if let Some(place) = id.named(collection) {
                    resource[field] = format!("{COMPUTE}/projects/{project}/{collection}/{place}").into();
                }
            }
        }
        ("storage", "b") => resource["location"] = text(&resource["location"]).to_uppercase().into(),
        ("sqladmin", "instances") => {
            complete(resource, json!({"settings": {"settingsVersion": version}}));
            resource["rootPassword"].take();
        }
        ("sqladmin", "users") => {
            resource["name"] = id.name().rsplit_once('@').map_or(id.name(), |(name, _)| name).into();
            resource["password"].take();
        }
        ("monitoring", "alertPolicies") => {
            for (index, condition) in resource["conditions"].as_array_mut().into_iter().flatten().enumerate() {
                complete(condition, json!({"name": format!("{}/conditions/{index}", id.path())}));
            }
        }
        _ => {}
    }
    if let Some(fields) = resource.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
}

fn defaults(store: &Store, id: &Id, resource: &Value, number: u64) -> Value {
    let (project, name, path) = (id.named("projects").unwrap_or_default(), id.name(), id.path());
    let address = format!("203.0.113.{}", number % 254 + 1);
    let link = |api: &str| format!("https://{api}/{path}");
    match id.kind() {
        ("cloudresourcemanager", "projects") => json!({
            "projectId": name, "projectNumber": number.to_string(), "lifecycleState": "ACTIVE", "createTime": CREATED,
        }),
        ("cloudresourcemanager", "folders") => {
            json!({"state": "ACTIVE", "lifecycleState": "ACTIVE", "createTime": CREATED})
        }
        ("serviceusage", _) => json!({"state": "ENABLED", "config": {"name": name}}),
        ("servicenetworking", _) => {
            json!({"peering": "servicenetworking-googleapis-com", "service": "services/servicenetworking.googleapis.com"})
        }
        ("storage", "b") => json!({
            "id": name, "selfLink": link("www.googleapis.com/storage/v1"), "location": "US", "storageClass": "STANDARD",
            "projectNumber": store.project_number(super::PROJECT), "timeCreated": CREATED, "updated": CREATED,
            "metageneration": "1",
            "iamConfiguration": {"uniformBucketLevelAccess": {"enabled": false}, "publicAccessPrevention": "inherited"},
        }),
        ("iam", "serviceAccounts") => json!({"email": name, "uniqueId": number.to_string(), "projectId": project}),
        ("iam", "keys") => json!({
            "keyAlgorithm": "KEY_ALG_RSA_2048", "publicKeyData": "c2FuZGJveA==", "validAfterTime": CREATED,
            "validBeforeTime": "9999-12-31T23:59:59Z",
        }),
        ("pubsub", "subscriptions") => json!({
            "ackDeadlineSeconds": 10, "messageRetentionDuration": "604800s", "expirationPolicy": {"ttl": "2678400s"},
        }),
        ("sqladmin", "instances") => {
            let region = resource["region"].as_str().unwrap_or("us-central1");
            let mut addresses = vec![json!({"type": "PRIMARY", "ipAddress": address})];
            if !text(&resource["settings"]["ipConfiguration"]["privateNetwork"]).is_empty() {
                addresses.push(json!({"type": "PRIVATE", "ipAddress": format!("10.200.0.{}", number % 254 + 1)}));
            }
            json!({
                "databaseVersion": "MYSQL_8_0", "state": "RUNNABLE", "project": project, "region": region, "instanceType": "CLOUD_SQL_INSTANCE",
                "connectionName": format!("{project}:{region}:{name}"), "ipAddresses": addresses,
                "selfLink": link("sqladmin.googleapis.com/sql/v1beta4"),
                "serviceAccountEmailAddress": format!("p{number}@gcp-sa-cloud-sql.iam.gserviceaccount.com"),
                "settings": {"dataDiskSizeGb": "10", "dataDiskType": "PD_SSD", "edition": "ENTERPRISE"},
            })
        }
        ("sqladmin", _) => json!({
            "project": project, "instance": id.named("instances"), "selfLink": link("sqladmin.googleapis.com/sql/v1beta4"),
        }),
        ("compute", collection) => {
            let mut common = json!({"id": number.to_string(), "selfLink": format!("{COMPUTE}/{path}"), "creationTimestamp": CREATED});
            let own = match collection {
                "networks" => json!({"routingConfig": {"routingMode": "REGIONAL"}}),
                "subnetworks" => json!({"purpose": "PRIVATE", "stackType": "IPV4_ONLY"}),
                "addresses" => json!({"address": address, "addressType": "EXTERNAL", "status": "RESERVED"}),
                "securityPolicies" => json!({"type": "CLOUD_ARMOR"}),
                _ => json!({}),
            };
            complete(&mut common, own);
            common
        }
        ("container", "clusters") => {
            let location = id.named("locations").unwrap_or_default();
            let region = location.splitn(3, '-').take(2).collect::<Vec<_>>().join("-");
            let in_project = |field: &str, collection: &str| match resource[field].as_str().unwrap_or("default") {
                link if link.contains("projects/") => in_service("compute", link).path(),
                name => format!("projects/{project}/{collection}/{name}"),
            };
            json!({
                "status": "RUNNING", "endpoint": address, "location": location, "selfLink": link("container.googleapis.com/v1"),
                "currentMasterVersion": GKE_VERSION, "currentNodeVersion": GKE_VERSION, "legacyAbac": {},
                "labelFingerprint": "a9dc16a7", "masterAuth": {"clusterCaCertificate": "c2FuZGJveA=="},
                "shieldedNodes": {"enabled": true},
                "networkConfig": {
                    "network": in_project("network", "global/networks"),
                    "subnetwork": in_project("subnetwork", &format!("regions/{region}/subnetworks")),
                },
            })
        }
        ("container", "nodePools") => {
            let cluster = id.named("clusters").unwrap_or_default();
            let group =
                format!("{COMPUTE}/projects/{project}/zones/us-central1-a/instanceGroupManagers/gke-{cluster}-{name}");
            json!({
                "status": "RUNNING", "version": GKE_VERSION, "selfLink": link("container.googleapis.com/v1"),
                "instanceGroupUrls": [group], "nodeCount": resource["initialNodeCount"].as_u64().unwrap_or(0),
                "management": {}, "config": {"machineType": "e2-medium"},
            })
        }
        ("logging", "sinks") => {
            json!({"writerIdentity": format!("serviceAccount:service-{number}@gcp-sa-logging.iam.gserviceaccount.com")})
        }
        ("gkehub", "memberships") => json!({"state": {"code": "READY"}, "uniqueId": number.to_string()}),
        ("gkehub", "features") => json!({"resourceState": {"state": "ACTIVE"}, "createTime": CREATED}),
        _ => json!({}),
    }
}

/// The node pools that a new cluster starts with.
pub fn first_pools(cluster: &Value, given: Option<Value>) -> Vec<Value> {
    let default = json!({"name": "default-pool", "initialNodeCount": cluster["initialNodeCount"], "config": cluster["nodeConfig"]});
    given.and_then(|it| it.as_array().cloned()).filter(|it| !it.is_empty()).unwrap_or_else(|| vec![default])
}

/// What is there without anyone having made it.
pub fn built_in(store: &Store, id: &Id) -> Option<Value> {
    let project = id.named("projects").unwrap_or_default();
    let groups = || {
        let pools = store.under(&Id::parse(&format!("container/projects/{project}"))).map(|(_, it)| it);
        let groups = pools.flat_map(|pool| items(&pool["instanceGroupUrls"]).map(move |url| (text(url), pool)));
        groups.map(|(url, pool)| {
            json!({
                "name": Id::parse(url).name(), "selfLink": url, "targetSize": pool["nodeCount"],
                "instanceGroup": url.replace("instanceGroupManagers", "instanceGroups"),
            })
        })
    };
    match id.kind() {
        ("compute", "projects") => {
            let found = store.get(&Id::project_named(project).to_string())?;
            Some(json!({"name": project, "id": found["projectNumber"]}))
        }
        ("compute", "instanceGroupManagers") if id.is_collection() => Some(json!({"items": Vec::from_iter(groups())})),
        ("compute", "instanceGroupManagers") => groups().find(|it| it["name"] == id.name()),
        _ => None,
    }
}

/// Adds what is missing, at any depth.
fn complete(resource: &mut Value, defaults: Value) {
    match (resource, defaults) {
        (Value::Object(fields), Value::Object(defaults)) => {
            defaults
                .into_iter()
                .for_each(|(name, default)| complete(fields.entry(name).or_insert(Value::Null), default));
        }
        (absent @ Value::Null, default) => *absent = default,
        _ => {}
    }
}

fn keep(defaults: &mut Value, previous: &Value) {
    match defaults {
        Value::Object(fields) => fields.iter_mut().for_each(|(name, default)| keep(default, &previous[name])),
        _ if !previous.is_null() => *defaults = previous.clone(),
        _ => {}
    }
}
