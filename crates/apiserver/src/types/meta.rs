//! What every kind shares.

use serde_json::Value;

use super::Shape::*;
use super::{Field, TEXTS, Type, bare, field};

pub(super) const METADATA: Field = field(1, "metadata", Object(&OBJECT_META), "").always();

pub static OBJECT_META: Type = Type {
    name: "ObjectMeta",
    about: "The name, labels and bookkeeping that every object has.",
    fields: &[
        field(1, "name", Text, "Unique among the objects of this kind in the namespace. It cannot be changed."),
        field(2, "generateName", Text, "A prefix from which the server makes a name, if none is given."),
        field(3, "namespace", Text, "The namespace that holds the object. Cluster-scoped objects have none."),
        field(4, "selfLink", Text, "Unused."),
        field(5, "uid", Text, "Tells this object from earlier and later ones of the same name. Set by the server."),
        field(6, "resourceVersion", Text, "Changes with every write. An update that sends an old one is refused."),
        field(7, "generation", Int, "Counts the changes to the desired state. Set by the server."),
        field(8, "creationTimestamp", Time, "When the object was created."),
        field(
            9,
            "deletionTimestamp",
            Time,
            "When deletion was asked for. The object stays until it has no finalizers.",
        ),
        field(10, "deletionGracePeriodSeconds", Int, "Zero once deletion has been asked for.").optional(),
        field(11, "labels", Dictionary(&Text), "Keys and values that selectors can match."),
        field(12, "annotations", Dictionary(&Text), "Keys and values for tools and people, at most 256 KiB in all."),
        field(13, "ownerReferences", List(&Object(&OWNER)), "When all of these are gone, the object is deleted."),
        field(14, "finalizers", TEXTS, "Work that must finish before the object can go."),
        field(17, "managedFields", List(&Object(&MANAGED_FIELDS)), "Which client set which fields."),
    ],
};

/// The schema with its merge markers, described from the table above.
pub fn openapi() -> Value {
    let mut schema = elevon_structural::meta::openapi();
    schema["description"] = OBJECT_META.about.into();
    for field in OBJECT_META.fields {
        schema["properties"][field.name]["description"] = field.about.into();
    }
    let properties = &mut schema["properties"];
    properties["finalizers"]["x-kubernetes-patch-strategy"] = "merge".into();
    properties["ownerReferences"]["x-kubernetes-patch-strategy"] = "merge".into();
    properties["ownerReferences"]["x-kubernetes-patch-merge-key"] = "uid".into();
    schema
}

static OWNER: Type = Type {
    name: "OwnerReference",
    about: "",
    fields: &[
        bare(5, "apiVersion", Text).always(),
        bare(1, "kind", Text).always(),
        bare(3, "name", Text).always(),
        bare(4, "uid", Text).always(),
        bare(6, "controller", Flag).optional(),
        bare(7, "blockOwnerDeletion", Flag).optional(),
    ],
};

static MANAGED_FIELDS: Type = Type {
    name: "ManagedFieldsEntry",
    about: "",
    fields: &[
        bare(1, "manager", Text),
        bare(2, "operation", Text),
        bare(3, "apiVersion", Text),
        bare(4, "time", Time),
        bare(6, "fieldsType", Text),
        bare(7, "fieldsV1", Json).optional(),
        bare(8, "subresource", Text),
    ],
};

pub static LABEL_SELECTOR: Type = Type {
    name: "LabelSelector",
    about: "Matches the objects whose labels meet every condition.",
    fields: &[
        field(1, "matchLabels", Dictionary(&Text), "Labels that must have these values."),
        field(2, "matchExpressions", List(&Object(&REQUIREMENT)), "Further conditions."),
    ],
};

static REQUIREMENT: Type = Type {
    name: "LabelSelectorRequirement",
    about: "A condition on one label.",
    fields: &[
        field(1, "key", Text, "The label.").always(),
        field(2, "operator", Text, "In, NotIn, Exists or DoesNotExist.").always(),
        field(3, "values", TEXTS, "The values for In and NotIn."),
    ],
};

pub static DELETE_OPTIONS: Type = Type {
    name: "DeleteOptions",
    about: "",
    fields: &[
        bare(1, "gracePeriodSeconds", Int).optional(),
        bare(2, "preconditions", Object(&PRECONDITIONS)),
        bare(3, "orphanDependents", Flag).optional(),
        bare(4, "propagationPolicy", Text).optional(),
        bare(5, "dryRun", TEXTS),
    ],
};

static PRECONDITIONS: Type = Type {
    name: "Preconditions",
    about: "",
    fields: &[bare(1, "uid", Text).optional(), bare(2, "resourceVersion", Text).optional()],
};

pub static SCALE: Type = Type {
    name: "Scale",
    about: "The replica count of an object.",
    fields: &[
        METADATA,
        bare(2, "spec", Object(&SCALE_SPEC)).always(),
        bare(3, "status", Object(&SCALE_STATUS)).always(),
    ],
};

static SCALE_SPEC: Type = Type { name: "ScaleSpec", about: "", fields: &[bare(1, "replicas", Int)] };

static SCALE_STATUS: Type =
    Type { name: "ScaleStatus", about: "", fields: &[bare(1, "replicas", Int).always(), bare(2, "selector", Text)] };
