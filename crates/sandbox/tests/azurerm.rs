//! The sandbox as the real `azurerm` plugin finds it.

#![cfg(test)]

use std::path::Path;

use elevon_cty::Value;
use elevon_plugins::{Applied, Failure, Instance, Launch, Lease, Pool, PoolOptions, ResourceType, Schemas};
use elevon_sandbox::{Credentials, Effect, Fault, Sandbox};
use serde_json::{Value as Json, json};

struct Azure {
    sandbox: Sandbox,
    schemas: Schemas,
    pool: Pool,
}

struct Made {
    resource: ResourceType,
    config: Value,
    instance: Instance,
}

impl Made {
    fn get(&self, attribute: &str) -> String {
        self.instance.state.get(attribute).as_str().unwrap().into()
    }
}

impl Azure {
    async fn start() -> Self {
        let sandbox = Sandbox::start().unwrap();
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let schemas = Schemas::load(&elevon_testkit::programs::plugin("azurerm"), cache, &sandbox.env()).await.unwrap();
        Self { pool: Pool::new(PoolOptions { env: sandbox.env(), ..PoolOptions::default() }), sandbox, schemas }
    }

    async fn lease_as(&self, credentials: &Credentials) -> Result<Lease, Failure> {
        let Credentials { tenant_id, subscription_id, client_id, client_secret } = credentials;
        let config = json!({
            "features": {}, "use_cli": false, "use_msi": false, "resource_provider_registrations": "none",
            "tenant_id": tenant_id, "subscription_id": subscription_id, "client_id": client_id, "client_secret": client_secret,
        });
        self.pool.lease(&Launch { schemas: self.schemas.clone(), config, env: [].into() }).await
    }

    async fn lease(&self) -> Lease {
        self.lease_as(&self.sandbox.credentials()).await.unwrap()
    }

    /// `json` is completed with the group `shop` and its location, which types without them ignore.
    async fn try_create(&self, name: &str, mut json: Json) -> Result<Made, String> {
        (json["resource_group_name"], json["location"]) = ("shop".into(), "canadacentral".into());
        let (lease, resource) = (self.lease().await, self.schemas.resource(&format!("azurerm_{name}")).unwrap());
        let config = resource.block().value_from_json(&json).unwrap();
        match lease.apply(lease.plan(&resource, None, &config).await.unwrap()).await {
            Applied::Done(Some(instance)) => Ok(Made { resource, config, instance }),
            other => Err(format!("{other:?}")),
        }
    }

    async fn create(&self, name: &str, json: Json) -> Made {
        self.try_create(name, json).await.unwrap()
    }

    async fn group(&self) -> Made {
        self.create("resource_group", json!({"name": "shop", "tags": {"team": "a"}})).await
    }

    async fn network(&self) -> Result<Made, String> {
        self.try_create("virtual_network", json!({"name": "vnet", "address_space": ["10.0.0.0/16"]})).await
    }

    async fn read(&self, made: &Made) -> Option<Instance> {
        self.lease().await.read(&made.resource, &made.instance).await.unwrap()
    }

    async fn destroy(&self, made: &Made) -> Applied {
        self.lease().await.destroy(&made.resource, &made.instance).await
    }

    async fn assert_quiet_then_destroy(&self, in_order_of_creation: &[&Made]) {
        for made in in_order_of_creation {
            let read = self.read(made).await.unwrap();
            let plan = self.lease().await.plan(&made.resource, Some(&read), &made.config).await.unwrap();
            assert_eq!(plan.changes, [], "{:?}", made.resource);
        }
        for made in in_order_of_creation.iter().rev() {
            let applied = self.destroy(made).await;
            assert!(matches!(applied, Applied::Done(None)), "{:?}: {applied:?}", made.resource);
            assert_eq!(self.read(made).await, None);
        }
        assert_eq!(self.sandbox.ids(), [""; 0]);
    }
}

#[tokio::test]
async fn a_tenant_is_created_rests_and_is_deleted() {
    let azure = Azure::start().await;
    assert!(azure.network().await.err().unwrap().contains("ResourceGroupNotFound"));
    let group = azure.group().await;
    let network = azure.network().await.unwrap();
    let subnet = json!({"name": "aks", "virtual_network_name": "vnet", "address_prefixes": ["10.0.0.0/22"]});
    let subnet = azure.create("subnet", subnet).await;
    let firewall = azure.create("network_security_group", json!({"name": "nsg"})).await;
    let rule = json!({
        "name": "https", "network_security_group_name": "nsg", "priority": 100, "direction": "Inbound", "access": "Allow",
        "protocol": "Tcp", "source_port_range": "*", "destination_port_range": "443",
        "source_address_prefix": "*", "destination_address_prefix": "*",
    });
    let rule = azure.create("network_security_rule", rule).await;
    let link = json!({"subnet_id": subnet.get("id"), "network_security_group_id": firewall.get("id")});
    let link = azure.create("subnet_network_security_group_association", link).await;
    let identity = azure.create("user_assigned_identity", json!({"name": "aks"})).await;
    let registry =
        azure.create("container_registry", json!({"name": "shopacr", "sku": "Basic", "admin_enabled": true})).await;
    let cluster = json!({
        "name": "aks", "dns_prefix": "shop", "kubernetes_version": "1.30.6", "network_profile": {"network_plugin": "kubenet"},
        "identity": {"type": "UserAssigned", "identity_ids": [identity.get("id")]},
        "default_node_pool": {
            "name": "apps", "vm_size": "Standard_E2s_v5", "auto_scaling_enabled": true, "min_count": 1, "max_count": 2,
            "vnet_subnet_id": subnet.get("id"),
        },
    });
    let cluster = azure.create("kubernetes_cluster", cluster).await;
    assert!(cluster.get("kube_config_raw").contains("https://shop.hcp.canadacentral.azmk8s.io"));
    assert_eq!(registry.get("login_server"), "shopacr.azurecr.io");
    assert!(format!("{:?}", azure.destroy(&subnet).await).contains("is in use by"));

    let all = [&group, &network, &subnet, &firewall, &rule, &link, &identity, &registry, &cluster];
    azure.assert_quiet_then_destroy(&all).await;
    assert_eq!(
        azure.sandbox.writes().iter().filter(|write| write.created).count(),
        all.len() - 1,
        "a link is only a field"
    );
}

/// Slow, because the plugin waits twenty seconds after it creates a role assignment.
#[tokio::test]
async fn a_role_assignment_and_a_database_server_rest_too() {
    let azure = Azure::start().await;
    let group = azure.group().await;
    let identity = azure.create("user_assigned_identity", json!({"name": "app"})).await;
    let grant = json!({"scope": group.get("id"), "role_definition_name": "Reader", "principal_id": identity.get("principal_id")});
    let server = json!({
        "name": "shop-db", "version": "16", "sku_name": "B_Standard_B1ms", "storage_mb": 32768, "zone": "1",
        "administrator_login": "shop", "administrator_password": "Correct-horse-1",
    });
    let (grant, server) =
        tokio::join!(azure.create("role_assignment", grant), azure.create("postgresql_flexible_server", server));
    assert_eq!(server.get("fqdn"), "shop-db.postgres.database.azure.com");
    assert!(!azure.sandbox.get(&server.get("id")).unwrap().to_string().contains("Correct-horse-1"));
    azure.assert_quiet_then_destroy(&[&group, &identity, &grant, &server]).await;
}

#[tokio::test]
async fn changes_behind_the_plugins_back_show_in_its_plan() {
    let azure = Azure::start().await;
    let (group, lease) = (azure.group().await, azure.lease().await);
    azure.sandbox.edit(&group.get("id"), &json!({"tags": {"team": "b", "extra": "1"}})).unwrap();
    let plan = lease.plan(&group.resource, azure.read(&group).await.as_ref(), &group.config).await.unwrap();
    assert_eq!(plan.changes.len(), 2);
    assert!(matches!(lease.apply(plan).await, Applied::Done(_)));
    assert_eq!(azure.sandbox.get(&group.get("id")).unwrap()["tags"], json!({"team": "a"}));
    azure.sandbox.delete(&group.get("id")).unwrap();
    assert_eq!(azure.read(&group).await, None);
    assert_eq!(azure.sandbox.counts().writes, 2);
}

#[tokio::test]
async fn credentials_are_checked_and_subscriptions_kept_apart() {
    let azure = Azure::start().await;
    let wrong = Credentials { client_secret: "not-the-secret".into(), ..azure.sandbox.credentials() };
    let failure = azure.lease_as(&wrong).await.err().unwrap();
    assert!(failure.to_string().contains("AADSTS7000215"), "{failure}");
    let logins = azure.sandbox.counts().logins;
    assert_eq!(azure.lease_as(&wrong).await.err(), Some(failure));
    assert_eq!(azure.sandbox.counts().logins, logins, "the pool remembers a failed configuration");

    let group = azure.group().await;
    let stranger =
        azure.lease_as(&azure.sandbox.add_credentials("44444444-4444-4444-4444-444444444444")).await.unwrap();
    assert!(
        stranger.read(&group.resource, &group.instance).await.unwrap_err().to_string().contains("AuthorizationFailed")
    );
}

#[tokio::test]
async fn faults_reach_the_plugin() {
    let azure = Azure::start().await;
    let sandbox = &azure.sandbox;
    sandbox.inject(Fault::new("PUT", "resourceGroups/shop", Effect::Throttle(0)).times(1));
    azure.group().await;
    assert_eq!(sandbox.writes().iter().map(|write| write.status).collect::<Vec<_>>(), [429, 200]);

    sandbox.inject(Fault::new("PUT", "virtualNetworks/*", Effect::Fail(403)).times(1));
    assert!(azure.network().await.err().unwrap().contains("403"));
    assert_eq!(sandbox.find("vnet"), None);

    sandbox.inject(Fault::new("PUT", "virtualNetworks/*", Effect::FailOperation("QuotaExceeded".into())).times(1));
    assert!(azure.network().await.err().unwrap().contains("QuotaExceeded"));
    sandbox.delete(&sandbox.find("vnet").expect("a failed operation leaves its resource")).unwrap();

    sandbox.inject(Fault::new("PUT", "virtualNetworks/*", Effect::SlowOperation(200)).times(1));
    let network = azure.network().await.unwrap();
    assert_eq!(sandbox.get(&network.get("id")).unwrap()["properties"]["provisioningState"], "Succeeded");
}

#[tokio::test]
async fn a_create_that_is_cut_short_has_an_unknown_outcome() {
    let azure = Azure::start().await;
    azure.group().await;
    azure.sandbox.inject(Fault::new("PUT", "virtualNetworks/*", Effect::Withhold));
    let shut_down_once_it_exists = async {
        while azure.sandbox.find("vnet").is_none() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        azure.pool.shutdown().await;
    };
    let both = async { tokio::join!(azure.network(), shut_down_once_it_exists) };
    let (network, ()) = tokio::time::timeout(std::time::Duration::from_secs(60), both).await.unwrap();
    assert!(network.err().unwrap().starts_with("Unknown"));
}

#[tokio::test]
async fn the_control_api_works_and_nothing_is_forwarded() {
    let sandbox = Sandbox::start().unwrap();
    let (url, id) = (format!("http://{}", sandbox.address()), sandbox.credentials().group_id("shop"));
    #[expect(deprecated, reason = "ring is our one provider")]
    rustls::crypto::ring::default_provider().install_default().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let put = |id: &str| client.put(format!("{url}/resources{id}")).json(&json!({"location": "here"})).send();
    assert_eq!(put(&format!("{id}/providers/Microsoft.Network/virtualNetworks/orphan")).await.unwrap().status(), 404);
    assert_eq!(put(&id).await.unwrap().status(), 200);
    assert_eq!(sandbox.ids(), [id]);
    let fault = json!({"method": "PUT", "path": "subnets/*", "effect": {"fail": 403}, "times": 2});
    client.post(format!("{url}/faults")).json(&fault).send().await.unwrap();
    assert_eq!(client.get(format!("{url}/faults")).send().await.unwrap().json::<Json>().await.unwrap(), json!([fault]));

    // A proxy that did forward would reach the sandbox itself, and get an answer.
    let through = reqwest::Client::builder().proxy(reqwest::Proxy::all(&url).unwrap()).build().unwrap();
    assert_eq!(through.get(format!("{url}/counts")).send().await.unwrap().status(), 404);
    let tunnelled = through.get(format!("https://{}", sandbox.address())).send().await.unwrap_err();
    assert!(format!("{tunnelled:?}").contains("Tunnel"), "{tunnelled:?}");
}
