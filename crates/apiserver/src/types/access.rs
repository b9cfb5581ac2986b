//! Roles, bindings, reviews and token requests.

use super::Shape::*;
use super::meta::{LABEL_SELECTOR, METADATA};
use super::{Field, Shape, TEXTS, Type, bare, field};

const RULE_SHAPE: Shape = Object(&RULE);
const RULES: Field = field(2, "rules", List(&RULE_SHAPE), "What the role allows.").always();

pub static ROLE: Type = Type {
    name: "Role",
    about: "Permissions within one namespace, given out by RoleBindings.",
    fields: &[METADATA, RULES],
};

pub static CLUSTER_ROLE: Type = Type {
    name: "ClusterRole",
    about: "Permissions that a binding can give in one namespace or in all.",
    fields: &[METADATA, RULES, field(3, "aggregationRule", Object(&AGGREGATION), "").optional()],
};

static AGGREGATION: Type = Type {
    name: "AggregationRule",
    about: "Makes the server keep the rules equal to those of other ClusterRoles together.",
    fields: &[field(1, "clusterRoleSelectors", List(&Object(&LABEL_SELECTOR)), "A role that matches any is included.")],
};

static RULE: Type = Type {
    name: "PolicyRule",
    about: "Allows some verbs on some resources or paths. In each list, * stands for all.",
    fields: &[
        field(1, "verbs", TEXTS, "Such as get, list, watch, create, update, patch and delete.").always(),
        field(2, "apiGroups", TEXTS, "The resources' groups. The core group is the empty string."),
        field(3, "resources", TEXTS, "Plural names, or plural/subresource."),
        field(4, "resourceNames", TEXTS, "If given, the only objects that the rule covers."),
        field(5, "nonResourceURLs", TEXTS, "Paths such as /healthz. One may end in *."),
    ],
};

static BINDING: [Field; 3] = [
    METADATA,
    field(2, "subjects", List(&Object(&SUBJECT)), "Who gets the role."),
    field(3, "roleRef", Object(&ROLE_REF), "").always().atomic(),
];

pub static ROLE_BINDING: Type =
    Type { name: "RoleBinding", about: "Gives a Role or a ClusterRole within one namespace.", fields: &BINDING };

pub static CLUSTER_ROLE_BINDING: Type =
    Type { name: "ClusterRoleBinding", about: "Gives a ClusterRole everywhere.", fields: &BINDING };

static SUBJECT: Type = Type {
    name: "Subject",
    about: "A user, a group or a ServiceAccount.",
    fields: &[
        field(1, "kind", Text, "User, Group or ServiceAccount.").always(),
        field(2, "apiGroup", Text, "Follows from the kind."),
        field(3, "name", Text, "Its name.").always(),
        field(4, "namespace", Text, "A ServiceAccount's namespace."),
    ],
};

static ROLE_REF: Type = Type {
    name: "RoleRef",
    about: "The role that is given. It cannot be changed.",
    fields: &[
        field(1, "apiGroup", Text, "Always rbac.authorization.k8s.io.").always(),
        field(2, "kind", Text, "Role or ClusterRole.").always(),
        field(3, "name", Text, "Its name.").always(),
    ],
};

const fn answer(number: u32) -> Field {
    field(number, "status", Json, "The server's answer.")
}

pub static ACCESS_REVIEW: Type = Type {
    name: "SubjectAccessReview",
    about: "Asks whether a request would be allowed. It is answered, not stored.",
    fields: &[METADATA, field(2, "spec", Object(&ACCESS_REVIEW_SPEC), "").always(), answer(0)],
};

static ACCESS_REVIEW_SPEC: Type = Type {
    name: "SubjectAccessReviewSpec",
    about: "The request, and unless it is one's own, who makes it.",
    fields: &[
        bare(1, "resourceAttributes", Object(&RESOURCE_ATTRIBUTES)).optional(),
        bare(2, "nonResourceAttributes", Object(&PATH_ATTRIBUTES)).optional(),
        bare(3, "user", Text),
        bare(4, "groups", TEXTS),
        bare(5, "extra", Dictionary(&OneOf(&EXTRA))),
        bare(6, "uid", Text),
    ],
};

static EXTRA: Type = Type { name: "ExtraValue", about: "", fields: &[bare(1, "items", TEXTS)] };

static RESOURCE_ATTRIBUTES: Type = Type {
    name: "ResourceAttributes",
    about: "A request for a resource.",
    fields: &[
        bare(1, "namespace", Text),
        bare(2, "verb", Text),
        bare(3, "group", Text),
        bare(4, "version", Text),
        bare(5, "resource", Text),
        bare(6, "subresource", Text),
        bare(7, "name", Text),
    ],
};

static PATH_ATTRIBUTES: Type = Type {
    name: "NonResourceAttributes",
    about: "A request for a path.",
    fields: &[bare(1, "path", Text), bare(2, "verb", Text)],
};

pub static RULES_REVIEW: Type = Type {
    name: "SelfSubjectRulesReview",
    about: "Asks what one may do in a namespace. It is answered, not stored.",
    fields: &[METADATA, field(2, "spec", Object(&RULES_REVIEW_SPEC), "").always(), answer(0)],
};

static RULES_REVIEW_SPEC: Type =
    Type { name: "SelfSubjectRulesReviewSpec", about: "The namespace.", fields: &[bare(1, "namespace", Text)] };

pub static SELF_REVIEW: Type = Type {
    name: "SelfSubjectReview",
    about: "Asks who the server takes one for. It is answered, not stored.",
    fields: &[METADATA, answer(0)],
};

pub static TOKEN_REVIEW: Type = Type {
    name: "TokenReview",
    about: "Asks whose a token is. It is answered, not stored.",
    fields: &[METADATA, field(2, "spec", Object(&TOKEN_REVIEW_SPEC), "").always(), answer(0)],
};

static TOKEN_REVIEW_SPEC: Type = Type {
    name: "TokenReviewSpec",
    about: "The token, and whom it must be meant for.",
    fields: &[bare(1, "token", Text), bare(2, "audiences", TEXTS)],
};

pub static TOKEN_REQUEST: Type = Type {
    name: "TokenRequest",
    about: "",
    fields: &[METADATA, bare(2, "spec", Object(&TOKEN_REQUEST_SPEC)).always(), answer(0)],
};

static TOKEN_REQUEST_SPEC: Type = Type {
    name: "TokenRequestSpec",
    about: "",
    fields: &[
        bare(1, "audiences", TEXTS),
        bare(4, "expirationSeconds", Int).optional(),
        bare(3, "boundObjectRef", Object(&BOUND_OBJECT)).optional(),
    ],
};

static BOUND_OBJECT: Type = Type {
    name: "BoundObjectReference",
    about: "",
    fields: &[bare(1, "kind", Text), bare(2, "apiVersion", Text), bare(3, "name", Text), bare(4, "uid", Text)],
};
