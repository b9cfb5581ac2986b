//! The Upbound dialect and its tables against the real plugins' schemas. No plugin is configured, so no cloud is called.

use std::{collections::BTreeMap, path::Path};

use elevon_cty::Block;
use elevon_managed::{
    Access, Dialect, Recovery, Selection, World,
    upbound::{Cloud, Kind, Managed, Scope},
};
use elevon_model::{GroupKind, ObjectKey};
use elevon_plugins::Schemas;
use elevon_testkit::programs;
use serde_json::{Value, json};

pub fn schemas(cloud: Cloud) -> Schemas {
    let binary = programs::plugin(["aws", "azurerm", "google"][cloud as usize]);
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache/elevon");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(Schemas::load(&binary, &cache, &BTreeMap::new())).unwrap()
}

fn load(schemas: &Schemas, kind: Kind) -> Option<(Managed, Block)> {
    let Some(elevon_managed::PluginType::Resource(name)) = kind.plugin_type() else { return None };
    let block = schemas.resource(name).ok()?.block().clone();
    Some((Managed::new(kind, &block, &Block::default()), block))
}

fn dialect(group: &str, kind: &str) -> Managed {
    let cloud = Cloud::of_group(group).unwrap();
    load(&schemas(cloud), Kind::find(&GroupKind::new(group, kind)).unwrap()).unwrap().0
}

/// Every Secret key, file and variable holds `credentials`.
#[derive(Default)]
struct Fixture {
    objects: Vec<Value>,
    credentials: String,
}

impl World for Fixture {
    fn object(&self, key: &ObjectKey) -> Option<Value> {
        self.objects.iter().find(|object| ObjectKey::of(object).as_ref() == Some(key)).cloned()
    }

    fn select(&self, selection: &Selection) -> Vec<ObjectKey> {
        let fits = |object: &Value| {
            let (key, metadata) = (ObjectKey::of(object)?, &object["metadata"]);
            selection
                .matches(&key, |name| metadata["labels"][name].as_str(), metadata["ownerReferences"][0]["uid"].as_str())
                .then_some(key)
        };
        self.objects.iter().filter_map(fits).collect()
    }

    fn secret(&self, _: &ObjectKey, key: Option<&str>) -> Option<BTreeMap<String, Vec<u8>>> {
        Some([(key.unwrap_or("any").into(), self.credentials.clone().into())].into())
    }

    fn trusts(&self, _: &str) -> bool {
        false
    }

    fn host_file(&self, _: &str) -> Result<String, String> {
        Ok(self.credentials.clone())
    }

    fn host_variable(&self, _: &str) -> Option<String> {
        Some(self.credentials.clone())
    }
}

/// The plugin's codec skips what its schema lacks, so a misspelled attribute would vanish without this check.
fn assert_fits(block: &Block, value: &Value, what: &str) {
    for (name, member) in value.as_object().unwrap() {
        match block.blocks.get(name) {
            Some(nested) => member.as_array().unwrap().iter().for_each(|item| assert_fits(&nested.block, item, what)),
            None => assert!(block.attributes.contains_key(name), "{what}: the plugin has no {name}"),
        }
    }
    block.value_from_json(value).unwrap();
}

#[test]
fn every_credential_source_configures_its_plugin_and_only_some_serve_a_namespace() {
    let ini = "[default]\naws_access_key_id=id\naws_secret_access_key=key\naws_session_token=session".to_owned();
    let principal = json!({"subscriptionId": "S", "tenantId": "t", "clientId": "c", "clientSecret": "secret"});
    let key = json!({"type": "service_account", "private_key": "pem"}).to_string();
    let external = json!({"type": "external_account", "credential_source": {"file": "/etc/passwd"}}).to_string();
    let secret = json!({"name": "s", "namespace": "n", "key": "k"});
    let web = |source| json!({"roleARN": "arn", "roleSessionName": "s", "tokenConfig": {"source": source, "secretRef": secret, "fs": {"path": "/token"}}});
    let ids = json!({"subscriptionID": "S", "tenantID": "t", "clientID": "c"});
    let chain = json!({"assumeRoleChain": [{"roleARN": "one", "externalID": "e", "tags": [{"key": "k", "value": "v"}], "transitiveTagKeys": ["k"]}, {"roleARN": "two"}]});
    let endpoint = json!({"endpoint": {"url": {"type": "Static", "static": "http://127.0.0.1:1"}, "services": ["s3"]}, "s3_use_path_style": true, "skip_credentials_validation": true});
    let azure_extras = json!({"environment": "china", "storageUseAzureAD": true, "features": {"postgreSQLFlexibleServer": {"restartServerOnConfigurationValueChange": false}}});
    let billing = json!({"userProjectOverride": true, "billingProject": "b"});
    let none = json!({});
    // The source, more of the spec, the stored text; a place in the plugin's configuration, its value, and whether a namespace may.
    let cases = [
        (Cloud::Aws, "Secret", &chain, ini.clone(), "/assume_role/1/role_arn", json!("two"), true),
        (Cloud::Aws, "Secret", &none, ini.clone(), "/token", json!("session"), true),
        (Cloud::Aws, "Secret", &endpoint, ini, "/endpoints/0/s3", json!("http://127.0.0.1:1"), false),
        (Cloud::Aws, "IRSA", &none, String::new(), "/region", json!("us-east-1"), false),
        (Cloud::Aws, "PodIdentity", &none, String::new(), "/region", json!("us-east-1"), false),
        (
            Cloud::Aws,
            "WebIdentity",
            &json!({"credentials": {"webIdentity": web("Secret")}}),
            "jwt\n".into(),
            "/assume_role_with_web_identity/0/web_identity_token",
            json!("jwt"),
            true,
        ),
        (
            Cloud::Aws,
            "WebIdentity",
            &json!({"credentials": {"webIdentity": web("Filesystem")}}),
            String::new(),
            "/assume_role_with_web_identity/0/web_identity_token_file",
            json!("/token"),
            false,
        ),
        (
            Cloud::Azure,
            "Secret",
            &azure_extras,
            json!([principal]).to_string(),
            "/client_secret",
            json!("secret"),
            true,
        ),
        (Cloud::Azure, "Filesystem", &none, principal.to_string(), "/tenant_id", json!("t"), false),
        (Cloud::Azure, "SystemAssignedManagedIdentity", &ids, String::new(), "/use_msi", json!(true), false),
        (Cloud::Azure, "UserAssignedManagedIdentity", &ids, String::new(), "/client_id", json!("c"), false),
        (Cloud::Azure, "OIDCTokenFile", &ids, "jwt".into(), "/oidc_token", json!("jwt"), false),
        (Cloud::Gcp, "Secret", &billing, key.clone(), "/billing_project", json!("b"), true),
        (Cloud::Gcp, "Secret", &none, external.clone(), "/credentials", json!(external), false),
        (Cloud::Gcp, "Environment", &none, key.clone(), "/credentials", json!(key), false),
        (Cloud::Gcp, "Filesystem", &none, key.clone(), "/credentials", json!(key), false),
        (Cloud::Gcp, "AccessToken", &none, "ya29.token\n".into(), "/access_token", json!("ya29.token"), true),
        (Cloud::Gcp, "InjectedIdentity", &none, String::new(), "/project", json!("p"), false),
        (
            Cloud::Gcp,
            "ImpersonateServiceAccount",
            &none,
            String::new(),
            "/impersonate_service_account",
            json!("robot"),
            false,
        ),
    ];
    for (cloud, source, more, credentials, place, expected, serves_a_namespace) in cases {
        let schemas = schemas(cloud);
        let (managed, _) =
            cloud.kinds().filter(|kind| kind.scope == Scope::Namespaced).find_map(|kind| load(&schemas, kind)).unwrap();
        let selectors = json!({"source": source, "secretRef": secret, "fs": {"path": "f"}, "env": {"name": "V"}, "impersonateServiceAccount": {"name": "robot"}});
        let mut spec = json!({"projectID": "p", "credentials": selectors});
        elevon_managed::overlay(&mut spec, more);
        let access = |kind: &str, namespace: Option<&str>| {
            let api_version = format!("{}.m.upbound.io/v1beta1", cloud.name());
            let config = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "c", "namespace": namespace}, "spec": spec});
            let object =
                json!({"metadata": {"namespace": "team"}, "spec": {"providerConfigRef": {"kind": kind, "name": "c"}}});
            managed.access(&object, &Fixture { objects: vec![config], credentials: credentials.clone() })
        };
        let config = access("ClusterProviderConfig", None).unwrap().config;
        assert_eq!(config.pointer(place), Some(&expected), "{cloud:?} {source}");
        assert_fits(&schemas.provider().unwrap().block, &config, source);
        assert_eq!(access("ProviderConfig", Some("team")).is_ok(), serves_a_namespace, "{cloud:?} {source}");
    }
}

#[test]
fn every_search_fits_its_data_source() {
    let schemas = schemas(Cloud::Aws);
    let object = json!({"metadata": {"name": "n", "uid": "u"}, "spec": {"forProvider": {"region": "r", "name": "n"}}});
    let access = Access { settings: [("region", "r".into())].into(), ..Access::default() };
    let services = ["provider-aws-ec2", "provider-aws-sqs", "provider-aws-elbv2", "provider-aws-secretsmanager"];
    let kinds =
        Cloud::Aws.kinds().filter(|kind| kind.scope == Scope::Namespaced && services.contains(&&*kind.package()));
    let mut searches = 0;
    for (managed, block) in kinds.filter_map(|kind| load(&schemas, kind)) {
        let desired = managed.desired(&object, None, &access, &Fixture::default()).unwrap();
        let Recovery::Search(search) = desired.recovery else { continue };
        let source = schemas.data_source(&search.query.source).unwrap();
        assert_fits(source.block(), &search.query.arguments, &search.query.source);
        assert!(source.block().attributes.contains_key(&search.answer), "{}", search.query.source);
        assert!(!search.by_mark || block.attributes.contains_key("tags"));
        searches += 1;
    }
    assert_eq!(searches, include_str!("../../../managed/data/recipes.jsonl").matches(r#""search""#).count());
}

/// A value for `schema` with about half of its fields.
fn sample(schema: &Value, random: &mut fastrand::Rng) -> Value {
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        (_, Some(fields)) => {
            let certain = random.usize(..fields.len());
            let chosen = |(at, (name, it))| (at == certain || random.bool()).then(|| (name, sample(it, random)));
            fields.iter().enumerate().filter_map(chosen).collect()
        }
        (Some("object"), _) if schema["additionalProperties"].is_object() => {
            json!({"key": sample(&schema["additionalProperties"], random)})
        }
        (Some("object"), _) => json!({}),
        (Some("array"), _) => json!([sample(&schema["items"], random)]),
        (Some("boolean"), _) => random.bool().into(),
        (Some("number"), _) => random.u8(..).into(),
        _ => random.u8(..).to_string().into(),
    }
}

#[test]
fn a_spec_survives_the_trip_through_the_stored_version() {
    let (mut random, mut trips, mut lost) = (fastrand::Rng::with_seed(1), 0, Vec::new());
    for cloud in Cloud::ALL {
        let schemas = schemas(cloud);
        for kind in cloud.kinds().filter(|kind| kind.version_names().count() > 1) {
            let Some((managed, block)) = load(&schemas, kind.clone()) else { continue };
            let stored = format!("{}/{}", kind.group(), kind.storage_version());
            for version in
                kind.crd(&block)["spec"]["versions"].as_array().unwrap().iter().filter(|it| it["storage"] == false)
            {
                let own = format!("{}/{}", kind.group(), version["name"].as_str().unwrap());
                let schema = &version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["forProvider"];
                let spec = json!({"forProvider": sample(schema, &mut random)});
                let mut object = json!({"apiVersion": own, "metadata": {}, "spec": spec});
                managed.convert(&mut object, &stored).unwrap();
                managed.convert(&mut object, &own).unwrap();
                lost.extend(
                    elevon_managed::merge_patch(&object["spec"], &spec)
                        .map(|it| format!("{own} {}: {it}", kind.name())),
                );
                trips += 1;
            }
        }
    }
    assert!(trips > 700 && lost.is_empty(), "of {trips}: {lost:#?}");
}

#[test]
fn an_old_field_reaches_the_plugin_under_its_new_name() {
    let cluster = dialect("kafka.aws.upbound.io", "Cluster");
    let parameters = json!({"region": "r", "brokerNodeGroupInfo": [{"ebsVolumeSize": 100, "instanceType": "small"}]});
    let mut object =
        json!({"apiVersion": "kafka.aws.upbound.io/v1beta1", "metadata": {}, "spec": {"forProvider": parameters}});
    cluster.convert(&mut object, "kafka.aws.upbound.io/v1beta3").unwrap();
    let config = cluster.desired(&object, None, &Access::default(), &Fixture::default()).unwrap().config;
    assert_eq!(
        config["broker_node_group_info"],
        json!([{"instance_type": "small", "storage_info": [{"ebs_storage_info": [{"volume_size": 100}]}]}])
    );
    cluster.convert(&mut object, "kafka.aws.upbound.io/v1beta1").unwrap();
    assert_eq!(object["spec"]["forProvider"], parameters);
}

#[test]
fn references_and_selectors_follow_their_policies() {
    let instance = dialect("ec2.aws.m.upbound.io", "Instance");
    let target = |kind: &str, name: &str, id: &str, owner: &str| {
        let annotations = json!({"crossplane.io/external-name": id});
        let metadata = json!({"name": name, "namespace": "team", "labels": {"app": "web"}, "annotations": annotations, "ownerReferences": [{"uid": owner}]});
        let status = json!({"atProvider": {"id": id}, "conditions": [{"type": "Ready", "status": "True"}]});
        json!({"apiVersion": "ec2.aws.m.upbound.io/v1beta1", "kind": kind, "metadata": metadata, "status": status})
    };
    let world = |subnet: &str| {
        let groups = [("a", "sg-2", "mine"), ("b", "sg-1", "mine"), ("c", "sg-3", "theirs")]
            .map(|(name, id, owner)| target("SecurityGroup", name, id, owner));
        Fixture {
            objects: groups.into_iter().chain([target("Subnet", "net", subnet, "")]).collect(),
            ..Fixture::default()
        }
    };
    let resolved = |parameters: Value, subnets: &[&str]| {
        let metadata =
            json!({"name": "vm", "namespace": "team", "ownerReferences": [{"uid": "mine", "controller": true}]});
        let mut object = json!({"metadata": metadata, "spec": {"forProvider": parameters}});
        subnets
            .iter()
            .try_for_each(|subnet| instance.prepare(&mut object, &world(subnet)).map(drop))
            .map(|()| object["spec"]["forProvider"].take())
    };
    let subnet = |parameters, subnets| resolved(parameters, subnets).unwrap()["subnetId"].clone();

    let selected = resolved(
        json!({"vpcSecurityGroupIdSelector": {"matchLabels": {"app": "web"}, "matchControllerRef": true}}),
        &["s"],
    )
    .unwrap();
    assert_eq!(selected["vpcSecurityGroupIds"], json!(["sg-1", "sg-2"]));
    assert_eq!(selected["vpcSecurityGroupIdRefs"], json!([{"name": "b"}, {"name": "a"}]));
    assert_eq!(subnet(json!({"subnetIdRef": {"name": "net"}}), &["old", "new"]), "new");
    assert_eq!(subnet(json!({"subnetIdRef": {"name": "net"}, "subnetId": "typed"}), &["old", "new"]), "typed");
    assert_eq!(
        subnet(json!({"subnetIdRef": {"name": "net", "policy": {"resolve": "Always"}}, "subnetId": "typed"}), &["old"]),
        "old"
    );
    assert_eq!(
        subnet(json!({"subnetIdRef": {"name": "none", "policy": {"resolution": "Optional"}}}), &["old"]),
        Value::Null
    );
    let mut object = json!({"metadata": {"name": "vm", "namespace": "team"}, "spec": {"forProvider": {"subnetIdRef": {"name": "net"}}}});
    instance.prepare(&mut object, &world("old")).unwrap();
    assert!(instance.prepare(&mut object, &Fixture::default()).is_ok(), "an orphaned target leaves its value behind");
    object["spec"]["forProvider"]["subnetIdRef"]["name"] = "typo".into();
    assert!(instance.prepare(&mut object, &world("old")).is_err(), "a new target has to be found");
    let elsewhere = resolved(json!({"subnetIdRef": {"name": "net", "namespace": "other"}}), &["old"]).unwrap_err();
    assert!(elsewhere.problem.to_string().starts_with("spec.forProvider.subnetIdRef: waiting for Subnet other/net"));
}

#[test]
fn connection_keys_are_upstreams() {
    let keys = |group, kind, state: Value| {
        let object =
            json!({"metadata": {"namespace": "team"}, "spec": {"writeConnectionSecretToRef": {"name": "out"}}});
        let data = dialect(group, kind).connection(&object, &state).unwrap().data;
        data.into_iter().map(|(key, value)| (key, Value::from(String::from_utf8(value).unwrap()))).collect::<Value>()
    };
    assert_eq!(
        keys("iam.aws.m.upbound.io", "AccessKey", json!({"id": "AKIA", "secret": "s", "user": "u"})),
        json!({"username": "AKIA", "password": "s", "attribute.secret": "s"})
    );
    let shards = json!({"shards": [{"nodes": [{"endpoint": [{"address": "a"}]}, {"endpoint": [{"address": "b"}]}]}]});
    assert_eq!(
        keys("memorydb.aws.m.upbound.io", "Cluster", shards),
        json!({"shard_node_1_1_endpoint_address": "a", "shard_node_1_2_endpoint_address": "b"})
    );
    assert_eq!(
        keys("elasticache.aws.m.upbound.io", "User", json!({"passwords": ["p", "q"]})),
        json!({"attribute.password.0": "p", "attribute.password.1": "q"})
    );
}
