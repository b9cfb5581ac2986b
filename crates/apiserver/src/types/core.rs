//! Namespaces, Secrets, ConfigMaps, ServiceAccounts, Events and Leases.

use super::Shape::*;
use super::meta::METADATA;
use super::{Field, TEXTS, Type, field};

pub static NAMESPACE: Type = Type {
    name: "Namespace",
    about: "A scope for names and access rules. Deleting it deletes everything in it.",
    fields: &[
        METADATA,
        field(2, "spec", Object(&NAMESPACE_SPEC), "").always(),
        field(3, "status", Object(&NAMESPACE_STATUS), "").always(),
    ],
};

static NAMESPACE_SPEC: Type = Type {
    name: "NamespaceSpec",
    about: "What holds the namespace back from going.",
    fields: &[field(1, "finalizers", TEXTS, "Must be empty before the namespace can go.")],
};

static NAMESPACE_STATUS: Type = Type {
    name: "NamespaceStatus",
    about: "Whether the namespace is in use or being deleted.",
    fields: &[
        field(1, "phase", Text, "Active or Terminating."),
        field(2, "conditions", List(&Object(&NAMESPACE_CONDITION)), "What a deletion waits for.").keyed_by("type"),
    ],
};

static NAMESPACE_CONDITION: Type = Type {
    name: "NamespaceCondition",
    about: "One aspect of a deletion.",
    fields: &[
        field(1, "type", Text, "The aspect.").always(),
        field(2, "status", Text, "True, False or Unknown.").always(),
        field(4, "lastTransitionTime", Time, "When the status last changed.").always(),
        field(5, "reason", Text, "The cause, in one word."),
        field(6, "message", Text, "The cause, for people."),
    ],
};

const IMMUTABLE: &str = "If true, only the metadata can be changed.";

pub static SECRET: Type = Type {
    name: "Secret",
    about: "Up to 1 MiB of confidential data, encrypted at rest.",
    fields: &[
        METADATA,
        field(2, "data", Dictionary(&Bytes), "The values, in base64."),
        field(3, "type", Text, "Says which keys are needed. Opaque by default."),
        field(4, "stringData", Dictionary(&Text), "Values as plain text. They are moved into data."),
        field(5, "immutable", Flag, IMMUTABLE).optional(),
    ],
};

pub static CONFIG_MAP: Type = Type {
    name: "ConfigMap",
    about: "Up to 1 MiB of settings.",
    fields: &[
        METADATA,
        field(2, "data", Dictionary(&Text), "Values that are text."),
        field(3, "binaryData", Dictionary(&Bytes), "Values that are not text, in base64."),
        field(4, "immutable", Flag, IMMUTABLE).optional(),
    ],
};

pub static SERVICE_ACCOUNT: Type = Type {
    name: "ServiceAccount",
    about: "An identity for a program. `kubectl create token` gives it a credential.",
    fields: &[
        METADATA,
        field(2, "secrets", List(&Object(&OBJECT_REFERENCE)), FOR_PODS).keyed_by("name"),
        field(3, "imagePullSecrets", List(&Object(&LOCAL_REFERENCE)), FOR_PODS),
        field(4, "automountServiceAccountToken", Flag, FOR_PODS).optional(),
    ],
};

const FOR_PODS: &str = "Stored, but without effect: this server runs no pods.";

static LOCAL_REFERENCE: Type = Type {
    name: "LocalObjectReference",
    about: "An object in the same namespace.",
    fields: &[field(1, "name", Text, "Its name.")],
};

pub static OBJECT_REFERENCE: Type = Type {
    name: "ObjectReference",
    about: "Points at an object.",
    fields: &[
        field(1, "kind", Text, "Its kind."),
        field(2, "namespace", Text, "Its namespace."),
        field(3, "name", Text, "Its name."),
        field(4, "uid", Text, "Its UID."),
        field(5, "apiVersion", Text, "Its group and version."),
        field(6, "resourceVersion", Text, "Its revision at the time."),
        field(7, "fieldPath", Text, "The part of it that is meant."),
    ],
};

const EVENT_ABOUT: &str = "Something that happened to an object. It expires an hour after its last change.";

const fn subject(number: u32, name: &'static str) -> Field {
    field(number, name, Object(&OBJECT_REFERENCE), "The object that it happened to.").always().atomic()
}

const fn related(number: u32) -> Field {
    field(number, "related", Object(&OBJECT_REFERENCE), "A second object that had a part in it.").optional().atomic()
}

pub static EVENT: Type = Type {
    name: "Event",
    about: EVENT_ABOUT,
    fields: &[
        METADATA,
        subject(2, "involvedObject"),
        field(3, "reason", Text, "What happened, in one word."),
        field(4, "message", Text, "What happened, for people."),
        field(5, "source", Object(&EVENT_SOURCE), "").always(),
        field(6, "firstTimestamp", Time, "When it first happened.").always(),
        field(7, "lastTimestamp", Time, "When it last happened.").always(),
        field(8, "count", Int, "How often it happened."),
        field(9, "type", Text, "Normal or Warning."),
        field(10, "eventTime", MicroTime, "When it was first seen.").always(),
        field(11, "series", Object(&EVENT_SERIES), "").optional(),
        field(12, "action", Text, "What was done, or tried."),
        related(13),
        field(14, "reportingComponent", Text, "The controller that saw it.").always(),
        field(15, "reportingInstance", Text, "The process that saw it.").always(),
    ],
};

pub static NEW_EVENT: Type = Type {
    name: "Event",
    about: EVENT_ABOUT,
    fields: &[
        METADATA,
        field(2, "eventTime", MicroTime, "When it was first seen.").always(),
        field(3, "series", Object(&EVENT_SERIES), "").optional(),
        field(4, "reportingController", Text, "The controller that saw it."),
        field(5, "reportingInstance", Text, "The process that saw it."),
        field(6, "action", Text, "What was done, or tried."),
        field(7, "reason", Text, "What happened, in one word."),
        subject(8, "regarding"),
        related(9),
        field(10, "note", Text, "What happened, for people."),
        field(11, "type", Text, "Normal or Warning."),
        field(12, "deprecatedSource", Object(&EVENT_SOURCE), "").always(),
        field(13, "deprecatedFirstTimestamp", Time, "The core Event's firstTimestamp.").always(),
        field(14, "deprecatedLastTimestamp", Time, "The core Event's lastTimestamp.").always(),
        field(15, "deprecatedCount", Int, "The core Event's count."),
    ],
};

static EVENT_SOURCE: Type = Type {
    name: "EventSource",
    about: "Who reported the event.",
    fields: &[field(1, "component", Text, "The controller."), field(2, "host", Text, "The machine.")],
};

static EVENT_SERIES: Type = Type {
    name: "EventSeries",
    about: "The repeats of an event.",
    fields: &[
        field(1, "count", Int, "How often it happened."),
        field(2, "lastObservedTime", MicroTime, "When it last happened.").always(),
    ],
};

pub static LEASE: Type = Type {
    name: "Lease",
    about: "A claim that lapses unless it is renewed, as in leader election.",
    fields: &[METADATA, field(2, "spec", Object(&LEASE_SPEC), "").always()],
};

static LEASE_SPEC: Type = Type {
    name: "LeaseSpec",
    about: "Who holds the lease, and until when.",
    fields: &[
        field(1, "holderIdentity", Text, "The holder.").optional(),
        field(2, "leaseDurationSeconds", Int, "How long after its last renewal the lease lapses.").optional(),
        field(3, "acquireTime", MicroTime, "When the holder took it."),
        field(4, "renewTime", MicroTime, "When the holder last renewed it."),
        field(5, "leaseTransitions", Int, "How often it has changed hands.").optional(),
    ],
};
