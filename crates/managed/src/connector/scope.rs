//! The project, folder or organisation that a resource lives in, and the variant that follows from it.

use elevon_model::{ObjectKey, Problem};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    annotate, annotation, connector_key,
    facts::{Entry, Variant},
    namespace,
};
use crate::{Cause, Trouble, World, api::NAMESPACE, json::text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Scope {
    Project,
    Folder,
    Organization,
    BillingAccount,
}

impl Scope {
    const ALL: [Self; 4] = [Self::Project, Self::Folder, Self::Organization, Self::BillingAccount];
    /// Those that an annotation can give, in the order in which they count.
    pub const ANNOTATED: [Self; 3] = [Self::Project, Self::Folder, Self::Organization];

    pub fn of_kind(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|scope| scope.kind() == kind)
    }

    fn kind(self) -> &'static str {
        ["Project", "Folder", "Organization", "BillingAccount"][self as usize]
    }

    pub fn key(self) -> &'static str {
        ["projectRef", "folderRef", "organizationRef", "billingAccountRef"][self as usize]
    }

    pub fn annotation(self) -> &'static str {
        ["project-id", "folder-id", "organization-id", "billing-account-id"][self as usize]
    }

    /// `folders/123` and `123` are the same folder.
    pub fn bare(self, id: &str) -> &str {
        let prefix = ["projects/", "folders/", "organizations/", "billingAccounts/"][self as usize];
        id.strip_prefix(prefix).unwrap_or(id)
    }

    pub fn annotated(self, object: &Value) -> Option<&str> {
        annotation(object, self.annotation()).map(|id| self.bare(id.trim()))
    }

    /// The variant's reference to this scope. Apigee's `organizationRef` is none.
    pub fn reference(self, variant: &Variant) -> Option<&Entry> {
        let names_it =
            |entry: &&Entry| entry.targets.iter().flatten().any(|it| it.kind.as_deref() == Some(self.kind()));
        variant.entry(self.key()).filter(names_it)
    }
}

/// Whether the spec says where the resource lives. A Project's billing account does not.
pub fn is_in_spec(variants: &[Variant], object: &Value) -> bool {
    Scope::ALL.into_iter().filter(|scope| !object["spec"][scope.key()].is_null()).any(|scope| {
        let places = |it: &Variant| scope != Scope::BillingAccount || it.when.as_deref() == Some(scope.key());
        variants.iter().any(|variant| scope.reference(variant).is_some() && places(variant))
    })
}

/// The scopes of which an annotation has to choose one.
pub fn open(variants: &[Variant], object: &Value) -> Vec<Scope> {
    let takes =
        |scope: &Scope| variants.iter().any(|it| it.containers.contains_key(scope) || scope.reference(it).is_some());
    Scope::ANNOTATED.into_iter().filter(takes).filter(|_| !is_in_spec(variants, object)).collect()
}

fn annotated<'a>(variants: &[Variant], object: &'a Value) -> Option<(Scope, &'a str)> {
    open(variants, object).into_iter().find_map(|scope| Some((scope, scope.annotated(object)?)))
}

/// The position of the variant that realises `object`.
pub fn pick(variants: &[Variant], object: &Value) -> Option<usize> {
    let (spec, location) = (&object["spec"], text(&object["spec"]["location"]));
    let place = match location.as_bytes() {
        b"global" => "global",
        [.., b'0'..=b'9', b'-', b'a'..=b'z'] => "zonal",
        _ => "regional",
    };
    let scope = annotated(variants, object).map(|(scope, _)| scope.key());
    let holds = |when: &str| match when.strip_prefix('@') {
        Some(name) => annotation(object, name).is_some(),
        None => when == place || Some(when) == scope || !spec[when].is_null(),
    };
    variants.iter().position(|variant| variant.when.as_deref().is_none_or(holds))
}

/// The spec, with the reference that an annotation stands for where the variant takes nothing else.
pub fn spec(variants: &[Variant], variant: &Variant, object: &Value) -> Value {
    let mut spec = object["spec"].clone();
    if let Some((scope, id)) = annotated(variants, object)
        && scope.reference(variant).is_some()
        && !variant.containers.contains_key(&scope)
    {
        spec[scope.key()] = json!({"external": id});
    }
    spec
}

/// Whether the variant takes its project from an annotation, and not from a reference in `object`.
pub fn takes_annotated_project(variant: &Variant, object: &Value) -> bool {
    let referenced = Scope::Project.reference(variant).filter(|_| !object["spec"]["projectRef"].is_null());
    let fed = referenced.and_then(|entry| entry.attribute.as_ref());
    variant.containers.get(&Scope::Project).is_some_and(|container| fed != Some(&container.attribute))
}

/// Annotates `object` with each scope that it leaves open and `surroundings` give.
pub fn pin(variants: &[Variant], object: &mut Value, surroundings: &Surroundings, is_new: bool) {
    let open = open(variants, object);
    // What lives outside projects can move, and must not do so because of its Namespace.
    if annotated(variants, object).is_none() && (is_new || open.contains(&Scope::Project)) {
        surroundings.pin(object, &open);
    }
    if Scope::Project.annotated(object).is_none()
        && pick(variants, object).is_some_and(|position| takes_annotated_project(&variants[position], object))
    {
        surroundings.pin(object, &[Scope::Project]);
    }
}

/// Where the scope comes from if an object names none.
pub struct Surroundings {
    pub namespace: Value,
    default_project: String,
}

pub fn namespace_key(object: &Value) -> ObjectKey {
    NAMESPACE.group_kind().object(None, namespace(object))
}

impl Surroundings {
    pub fn of(object: &Value, world: &dyn World) -> Result<Self, Trouble> {
        // A namespace that is yet to be seen may be about to name another project.
        let key = namespace_key(object);
        let found =
            world.object(&key).ok_or_else(|| Cause::NotReady.because(Problem::new(format!("waiting for {key}"))))?;
        let connector = world.object(&connector_key()).unwrap_or_default();
        let default_project = Scope::Project.annotated(&connector).unwrap_or(namespace(object)).into();
        Ok(Self { namespace: found, default_project })
    }

    /// For checking a manifest without a server: a namespace that gives this scope.
    pub fn giving(scope: Scope) -> Self {
        let mut namespace = json!({});
        annotate(&mut namespace, scope.annotation(), "unknown");
        Self { namespace, default_project: "unknown".into() }
    }

    pub fn pin(&self, object: &mut Value, open: &[Scope]) {
        let inherited = open.iter().find_map(|scope| Some((*scope, scope.annotated(&self.namespace)?)));
        let default = open.contains(&Scope::Project).then_some((Scope::Project, &*self.default_project));
        if let Some((scope, id)) = inherited.or(default) {
            annotate(object, scope.annotation(), id);
        }
    }
}
