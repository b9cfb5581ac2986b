//! The kinds that exist before any provider is installed.

pub use elevon_model::FixedKind;
use serde_json::{Value, json};

use crate::openapi::{
    Keywords, age_column, boolean, column, condition_column, conditions, integer, list, map, object, one_of, string,
    strings, version,
};

pub const PROVIDER: FixedKind = FixedKind::new("pkg.crossplane.io", "v1", "Provider");
pub const PROVIDER_REVISION: FixedKind = FixedKind::new("pkg.crossplane.io", "v1", "ProviderRevision");
pub const DEFINITION: FixedKind =
    FixedKind::new("apiextensions.crossplane.io", "v1alpha1", "ManagedResourceDefinition");
pub const POLICY: FixedKind =
    FixedKind::new("apiextensions.crossplane.io", "v1alpha1", "ManagedResourceActivationPolicy");
pub const HELD_CHANGE: FixedKind = FixedKind::new("elevon.dev", "v1alpha1", "HeldChange");
pub const APPROVAL: FixedKind = FixedKind::new("elevon.dev", "v1alpha1", "Approval");

pub const CRD: FixedKind = FixedKind::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
pub const CONFIG_MAP: FixedKind = FixedKind::new("", "v1", "ConfigMap");
pub const EVENT: FixedKind = FixedKind::new("", "v1", "Event");
pub const NAMESPACE: FixedKind = FixedKind::new("", "v1", "Namespace");
pub const SECRET: FixedKind = FixedKind::new("", "v1", "Secret");

/// The CustomResourceDefinitions of the kinds above that Kubernetes does not have.
pub fn definitions() -> Vec<Value> {
    vec![provider(), provider_revision(), resource_definition(), activation_policy(), held_change(), approval()]
}

pub fn package_settings() -> [(&'static str, Value); 7] {
    let runtime_config = object([
        ("apiVersion", string().default("pkg.crossplane.io/v1beta1")),
        ("kind", string().default("DeploymentRuntimeConfig")),
        ("name!", string()),
    ]);
    [
        ("commonAnnotations", map(string())),
        ("commonLabels", map(string())),
        ("ignoreCrossplaneConstraints", boolean().default(false)),
        ("packagePullPolicy", string().default("IfNotPresent")),
        ("packagePullSecrets", list(object([("name", string().default(""))]).with("x-kubernetes-map-type", "atomic"))),
        ("runtimeConfigRef", runtime_config.default(json!({"name": "default"}))),
        ("skipDependencyResolution", boolean().default(false)),
    ]
}

fn provider() -> Value {
    let package = "An Upbound provider's image name, from any registry, or tofu://NAMESPACE/NAME:VERSION.";
    let spec = object(package_settings().into_iter().chain([
        ("package!", string().about(package)),
        ("revisionActivationPolicy", string().default("Automatic")),
        ("revisionHistoryLimit", integer().default(1)),
    ]));
    let status = object([
        ("appliedImageConfigRefs", list(strings(&["name!", "reason!"]))),
        conditions(),
        ("currentIdentifier", string()),
        ("currentRevision", string()),
        ("resolvedPackage", string()),
    ]);
    let columns = vec![
        condition_column("INSTALLED", "Installed"),
        condition_column("HEALTHY", "Healthy"),
        column("PACKAGE", ".spec.package"),
        age_column(),
    ];
    let about = "Brings the kinds of one cloud service, and the plugin that manages them.";
    PROVIDER.define(
        &["crossplane", "pkg"],
        &[],
        version("v1", about, vec![("spec", spec), ("status", status)], columns),
    )
}

fn provider_revision() -> Value {
    let certificates = || [("tlsClientSecretName", string()), ("tlsServerSecretName", string())];
    let own = [("desiredState!", string()), ("image!", string()), ("revision!", integer())];
    let spec = object(package_settings().into_iter().chain(own).chain(certificates()));
    let status = object(certificates().into_iter().chain([
        ("appliedImageConfigRefs", list(strings(&["name!", "reason!"]))),
        ("capabilities", list(string())),
        conditions(),
        ("foundDependencies", integer()),
        ("installedDependencies", integer()),
        ("invalidDependencies", integer()),
        ("objectRefs", list(strings(&["apiVersion!", "kind!", "name!", "uid"]))),
        ("resolvedImage", string()),
    ]));
    let columns = vec![
        condition_column("HEALTHY", "RevisionHealthy"),
        condition_column("RUNTIME-HEALTHY", "RuntimeHealthy"),
        condition_column("RUNTIME-ACTIVE", "RuntimeActive"),
        column("IMAGE", ".spec.image"),
        column("STATE", ".spec.desiredState"),
        age_column(),
        column("REVISION", ".spec.revision").with("priority", 1),
        column("DEP-FOUND", ".status.foundDependencies").with("priority", 1),
        column("DEP-INSTALLED", ".status.installedDependencies").with("priority", 1),
    ];
    let version = version("v1", "One version of a Provider.", vec![("spec", spec), ("status", status)], columns);
    PROVIDER_REVISION.define(&["crossplane", "pkgrev"], &[], version)
}

fn resource_definition() -> Value {
    let immutable = |schema: Value| schema.rule("self == oldSelf", "Value is immutable");
    let atomic = |items| list(items).with("x-kubernetes-list-type", "atomic");
    let small = || integer().with("format", "int32");
    let service = object([("name!", string()), ("namespace!", string()), ("path", string()), ("port", small())]);
    let client = object([("caBundle", string().with("format", "byte")), ("service", service), ("url", string())]);
    let webhook = object([("clientConfig", client), ("conversionReviewVersions!", atomic(string()))]);
    let kind_names = object([
        ("categories", atomic(string())),
        ("kind!", string()),
        ("listKind", string()),
        ("plural!", string()),
        ("shortNames", atomic(string())),
        ("singular", string()),
    ]);
    let kind_names = immutable(kind_names)
        .rule("self.plural == self.plural.lowerAscii()", "Plural name must be lowercase")
        .rule("!has(self.singular) || self.singular == self.singular.lowerAscii()", "Singular name must be lowercase");
    let mut printer_column = strings(&["description", "format", "jsonPath!", "name!", "type!"]);
    printer_column["properties"]["priority"] = small();
    let any_object = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let scale = strings(&["labelSelectorPath", "specReplicasPath!", "statusReplicasPath!"]);
    let kind_version = object([
        ("additionalPrinterColumns", atomic(printer_column)),
        ("deprecated", boolean()),
        ("deprecationWarning", string()),
        ("name!", string()),
        ("schema", object([("openAPIV3Schema", any_object)])),
        ("selectableFields", atomic(strings(&["jsonPath!"]))),
        ("served!", boolean()),
        ("storage!", boolean()),
        ("subresources", object([("scale", scale), ("status", strings(&[]))])),
    ]);
    let state = one_of(&["Active", "Inactive"])
        .default("Inactive")
        .rule("self == oldSelf || oldSelf != 'Active'", "state cannot be changed once it becomes Active");
    let spec = object([
        ("connectionDetails", list(strings(&["description!", "name!"]))),
        ("conversion", object([("strategy!", string()), ("webhook", webhook)])),
        ("group!", immutable(string())),
        ("names!", kind_names),
        ("preserveUnknownFields", boolean()),
        ("scope!", immutable(one_of(&["Namespaced", "Cluster"]).default("Namespaced"))),
        ("state", state),
        ("versions!", atomic(kind_version)),
    ]);
    let columns = vec![column("STATE", ".spec.state"), condition_column("ESTABLISHED", "Established"), age_column()];
    let fields = vec![("spec", spec), ("status", object([conditions()]))];
    let about = "A kind that a provider offers. It becomes a CustomResourceDefinition once it is Active.";
    DEFINITION.define(&["crossplane"], &["mrd", "mrds"], version("v1alpha1", about, fields, columns))
}

fn activation_policy() -> Value {
    let patterns = list(string()).with("minItems", 1).about("Names of definitions, exact or with wildcards.");
    let fields = vec![
        ("spec", object([("activate!", patterns)])),
        ("status", object([("activated", list(string())), conditions()])),
    ];
    let about = "Says which ManagedResourceDefinitions become CustomResourceDefinitions.";
    POLICY.define(&["crossplane"], &["mrap"], version("v1alpha1", about, fields, vec![age_column()]))
}

fn held_change() -> Value {
    let change =
        object([("field!", string()), ("from!", string()), ("to!", string()), ("forcesReplacement", boolean())]);
    let spec = object([
        ("object!", strings(&["group!", "kind!", "namespace", "name!"])),
        ("action!", string()),
        ("reason!", string()),
        ("changes", list(change)),
        ("usedBy", list(string())),
    ]);
    let columns = vec![
        column("ACTION", ".spec.action"),
        column("KIND", ".spec.object.kind"),
        column("OBJECT", ".spec.object.name"),
        age_column(),
    ];
    let about = "A change that waits for a person. Its name is a digest of what it would do.";
    HELD_CHANGE.define_namespaced(&["elevon"], &["held"], version("v1alpha1", about, vec![("spec!", spec)], columns))
}

fn approval() -> Value {
    let about = "Lets the HeldChange of the same name go ahead, once.";
    let fields = vec![("spec", strings(&["comment"]))];
    APPROVAL.define_namespaced(&["elevon"], &[], version("v1alpha1", about, fields, vec![age_column()]))
}
