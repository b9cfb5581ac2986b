//! What a RootSync or RepoSync asks for, and the names that it goes by.

use std::time::Duration;

use elevon_managed::api::SECRET;
use elevon_model::{GroupKind, ObjectKey};
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{REPO_SYNC, RESOURCE_GROUP, ROOT_SYNC, SYNC_NAMESPACE, SYNCS};
use crate::{Code, Fault, Format};

/// Polling any faster would be an attack on the server. A push webhook is quicker anyway.
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);

/// One RootSync or RepoSync.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity(pub ObjectKey);

impl Identity {
    pub fn is_sync(kind: &GroupKind) -> bool {
        SYNCS.iter().any(|it| it.is(kind))
    }

    /// From the `owning-inventory` annotation of something that it manages.
    pub fn of_inventory(id: &str) -> Option<Self> {
        let (namespace, name) = id.split_once('_')?;
        let kind = if namespace == SYNC_NAMESPACE { ROOT_SYNC } else { REPO_SYNC };
        Some(Self(kind.group_kind().object(Some(namespace), name)))
    }

    pub fn is_root(&self) -> bool {
        ROOT_SYNC.is(&self.0.kind)
    }

    pub fn namespace(&self) -> &str {
        self.0.namespace.as_deref().unwrap_or_default()
    }

    /// The only namespace that it may write to.
    pub fn confinement(&self) -> Option<&str> {
        (!self.is_root()).then(|| self.namespace())
    }

    pub fn inventory_id(&self) -> String {
        format!("{}_{}", self.namespace(), self.0.name)
    }

    pub fn inventory(&self) -> ObjectKey {
        RESOURCE_GROUP.group_kind().object(Some(self.namespace()), &self.0.name)
    }

    /// `:root`, or the namespace; with the name, unless that is the usual one.
    pub fn manager(&self) -> String {
        let (scope, usual) = self.confinement().map_or((":root", "root-sync"), |namespace| (namespace, "repo-sync"));
        if *self.0.name == *usual { scope.into() } else { format!("{scope}_{}", self.0.name) }
    }

    /// The ServiceAccount whose rights it has.
    pub fn reconciler(&self) -> String {
        match (self.confinement(), &*self.0.name) {
            (None, "root-sync") => "root-reconciler".into(),
            (None, name) => format!("root-reconciler-{name}"),
            (Some(namespace), "repo-sync") => format!("ns-reconciler-{namespace}"),
            (Some(namespace), name) => format!("ns-reconciler-{namespace}-{name}-{}", name.len()),
        }
    }

    fn check(&self) -> Result<(), String> {
        let (namespace, name) = (self.namespace(), &self.0.name);
        Err(match (self.is_root(), namespace == SYNC_NAMESPACE) {
            (true, false) => {
                format!("a RootSync belongs in {SYNC_NAMESPACE}. For this namespace alone, use a RepoSync")
            }
            (false, true) => format!("a RepoSync cannot be in {SYNC_NAMESPACE}. Put it in the namespace that it syncs"),
            (true, _) if name.len() > 38 => "metadata.name: is longer than 38 characters".into(),
            (false, _) if name.len() + namespace.len() > 45 => {
                "metadata.name: together with the namespace, it is longer than 45 characters".into()
            }
            _ => return Ok(()),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Location {
    #[default]
    Git,
    Oci,
    Helm,
}

impl Location {
    pub fn field(self) -> &'static str {
        ["git", "oci", "helm"][self as usize]
    }
}

/// The `git`, `oci` or `helm` block. What is absent is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SourceSpec {
    pub auth: String,
    secret_ref: Option<Named>,
    ca_cert_secret_ref: Option<Named>,
    pub gcp_service_account_email: String,
    period: String,
    pub repo: String,
    pub dir: String,

    branch: String,
    revision: String,
    pub proxy: String,
    #[serde(rename = "noSSLVerify")]
    pub no_ssl_verify: bool,

    pub image: String,

    pub chart: String,
    pub version: String,
    pub release_name: String,
    pub namespace: String,
    pub deploy_namespace: String,
    #[serde(rename = "includeCRDs")]
    pub include_crds: bool,
    pub values: Value,
    values_file_refs: Vec<Named>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Named {
    name: String,
    data_key: Option<String>,
}

impl SourceSpec {
    pub fn secret(&self) -> Option<&str> {
        self.secret_ref.as_ref().map(|it| it.name.as_str()).filter(|it| !it.is_empty())
    }

    pub fn authority_secret(&self) -> Option<&str> {
        self.ca_cert_secret_ref.as_ref().map(|it| it.name.as_str()).filter(|it| !it.is_empty())
    }

    /// ConfigMaps, each with its key.
    pub fn values_files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values_file_refs.iter().map(|it| (it.name.as_str(), it.data_key.as_deref().unwrap_or("values.yaml")))
    }

    pub fn branch(&self) -> &str {
        if self.branch.is_empty() { "master" } else { &self.branch }
    }

    /// What is to be fetched.
    pub fn revision(&self) -> &str {
        if matches!(self.revision.as_str(), "" | "HEAD") { self.branch() } else { &self.revision }
    }

    /// The same for git, which would otherwise take a tag of the branch's name before the branch.
    pub fn reference(&self) -> String {
        match self.revision() {
            name if name == self.revision || name == "HEAD" || name.starts_with("refs/") => name.into(),
            branch => format!("refs/heads/{branch}"),
        }
    }

    /// Whether it logs in as the machine that Elevon runs on.
    pub fn uses_host_identity(&self) -> bool {
        matches!(self.auth.as_str(), "gcenode" | "gcpserviceaccount" | "k8sserviceaccount")
    }

    fn check(&self, location: Location) -> Result<(), String> {
        let (auth, email) = (self.auth.as_str(), &self.gcp_service_account_email);
        let needs_secret = auth != "none" && !self.uses_host_identity();
        let is_email = email.ends_with(".gserviceaccount.com") && !email.contains(['/', '?', '#']);
        Err(match location {
            Location::Git | Location::Helm if self.repo.is_empty() => "repo: is required".into(),
            Location::Oci if self.image.is_empty() => "image: is required".into(),
            Location::Helm if self.chart.is_empty() || self.chart.contains('/') => {
                "chart: must be the chart's name alone. Put its path in repo".into()
            }
            _ if !self.namespace.is_empty() && !self.deploy_namespace.is_empty() => {
                "deployNamespace: cannot be set together with namespace. Keep one".into()
            }
            _ if needs_secret && self.secret().is_none() => format!("secretRef.name: is required with `auth: {auth}`"),
            _ if !needs_secret && self.secret().is_some() => {
                format!("secretRef: is not used with `auth: {auth}`. Remove it")
            }
            _ if auth == "ssh" && !self.proxy.is_empty() => "proxy: cannot be used with `auth: ssh`".into(),
            _ if auth == "gcpserviceaccount" && !is_email => {
                "gcpServiceAccountEmail: must be a service account's email".into()
            }
            _ if self.values_files().any(|(name, _)| name.is_empty()) => "valuesFileRefs: each needs a name".into(),
            _ => return Ok(()),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct RoleRef {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

/// Another cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub secret: ObjectKey,
    pub key: String,
    pub cluster_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    pub location: Location,
    pub source: SourceSpec,
    /// `None` lets the layout tell.
    pub format: Option<Format>,
    pub period: Duration,
    pub reconcile_timeout: Duration,
    pub api_server_timeout: Duration,
    pub creates_namespaces: bool,
    pub shows_statuses: bool,
    pub role_refs: Vec<RoleRef>,
    pub target: Option<Target>,
}

impl Spec {
    pub fn parse(sync: &Identity, object: &Value) -> Result<Self, Fault> {
        Self::read(sync, &object["spec"]).map_err(|what| Fault::new(Code::InvalidSpec, what))
    }

    fn read(sync: &Identity, spec: &Value) -> Result<Self, String> {
        sync.check()?;
        let (location, overrides) = (Location::deserialize(&spec["sourceType"]).unwrap_or_default(), &spec["override"]);
        let block = location.field();
        let source = SourceSpec::deserialize(&spec[block])
            .map_err(|_| format!("spec.{block}: is required with `sourceType: {block}`"))?;
        source.check(location).map_err(|what| format!("spec.{block}.{what}"))?;
        let usual_period = if location == Location::Helm { 3600 } else { 15 };
        let timeout = |name: &str, usual| {
            duration(&format!("override.{name}"), overrides[name].as_str().unwrap_or_default(), usual)
        };
        let format = match (spec["sourceFormat"].as_str(), location) {
            _ if !sync.is_root() => Some(Format::Unstructured),
            (Some("unstructured"), _) | (_, Location::Helm) => Some(Format::Unstructured),
            (Some("hierarchy"), _) => Some(Format::Hierarchy),
            _ => None,
        };
        let role_refs = Vec::<RoleRef>::deserialize(&overrides["roleRefs"]).unwrap_or_default();
        let reference = &spec["target"]["kubeconfigSecretRef"];
        let target = reference["name"].as_str().map(|name| Target {
            secret: SECRET.group_kind().object(reference["namespace"].as_str().or(Some(sync.namespace())), name),
            key: reference["key"].as_str().unwrap_or("kubeconfig").into(),
            cluster_name: spec["target"]["clusterName"].as_str().map(Into::into),
        });
        if role_refs.iter().any(|it| it.kind == "Role" && it.namespace.is_none()) {
            return Err("spec.override.roleRefs: a Role needs its namespace".into());
        }
        if target.is_some() && !role_refs.is_empty() {
            return Err(
                "spec.override.roleRefs: in a target, the sync has the rights of its kubeconfig. Remove them".into()
            );
        }
        Ok(Self {
            period: duration(&format!("{block}.period"), &source.period, usual_period)?.max(SHORTEST_PERIOD),
            reconcile_timeout: timeout("reconcileTimeout", 300)?,
            api_server_timeout: timeout("apiServerTimeout", 60)?,
            creates_namespaces: sync.is_root() && overrides["namespaceStrategy"] != "explicit",
            shows_statuses: overrides["statusMode"] != "disabled",
            location,
            source,
            format,
            role_refs,
            target,
        })
    }

    /// The name and value of `gitStatus` or its like. `repo` is the address without any login.
    pub fn whereabouts(&self, repo: &str) -> (String, Value) {
        let SourceSpec { image, chart, version, revision, dir, .. } = &self.source;
        let or = |text: &str, usual: &str| if text.is_empty() { usual } else { text }.to_owned();
        let value = match self.location {
            Location::Git => {
                json!({"repo": repo, "branch": self.source.branch(), "revision": or(revision, "HEAD"), "dir": or(dir, ".")})
            }
            Location::Oci => json!({"image": image, "dir": or(dir, ".")}),
            Location::Helm => json!({"repo": repo, "chart": chart, "version": or(version, "latest")}),
        };
        (format!("{}Status", self.location.field()), value)
    }
}

/// As in Go, zero means "the usual".
fn duration(field: &str, text: &str, usual_seconds: u64) -> Result<Duration, String> {
    let parsed = if matches!(text, "" | "0") { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    match parsed.and_then(|it| Duration::try_from(it).ok()) {
        Some(Duration::ZERO) => Ok(Duration::from_secs(usual_seconds)),
        Some(duration) => Ok(duration.min(Duration::from_hours(24 * 365))),
        None => Err(format!("spec.{field}: {text:?} is not a duration. Write one such as 15s or 1h30m")),
    }
}
