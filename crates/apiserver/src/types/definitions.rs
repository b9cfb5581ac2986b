//! CustomResourceDefinitions.

use super::Shape::*;
use super::meta::METADATA;
use super::{TEXTS, Type, bare, field};

pub static DEFINITION: Type = Type {
    name: "CustomResourceDefinition",
    about: "Adds a kind to the API. Its name is <plural>.<group>. Deleting it deletes every object of the kind.",
    fields: &[METADATA, field(2, "spec", Object(&SPEC), "").always(), field(3, "status", Object(&STATUS), "").always()],
};

static SPEC: Type = Type {
    name: "CustomResourceDefinitionSpec",
    about: "The kind's names and versions.",
    fields: &[
        field(1, "group", Text, "The API group, a domain name.").always(),
        field(3, "names", Object(&NAMES), "").always(),
        field(4, "scope", Text, "Namespaced or Cluster.").always(),
        field(7, "versions", List(&Object(&VERSION)), "The versions, of which exactly one is stored.").always(),
        field(9, "conversion", Object(&CONVERSION), "").optional(),
        field(10, "preserveUnknownFields", Flag, "Must be false. Use x-kubernetes-preserve-unknown-fields."),
    ],
};

static NAMES: Type = Type {
    name: "CustomResourceDefinitionNames",
    about: "What the kind is called.",
    fields: &[
        field(1, "plural", Text, "The name in URLs and access rules.").always(),
        field(2, "singular", Text, "By default the kind, in lower case."),
        field(3, "shortNames", TEXTS, "Abbreviations for kubectl."),
        field(4, "kind", Text, "The name in manifests.").always(),
        field(5, "listKind", Text, "By default the kind followed by List."),
        field(6, "categories", TEXTS, "Names that stand for several kinds, as in `kubectl get managed`."),
    ],
};

static VERSION: Type = Type {
    name: "CustomResourceDefinitionVersion",
    about: "One version of the kind.",
    fields: &[
        field(1, "name", Text, "Such as v1 or v2beta1.").always(),
        field(2, "served", Flag, "Whether clients can use it.").always(),
        field(3, "storage", Flag, "Whether objects are stored in it.").always(),
        field(4, "schema", Object(&VALIDATION), "").optional(),
        field(5, "subresources", Object(&SUBRESOURCES), "").optional(),
        field(6, "additionalPrinterColumns", List(&Object(&COLUMN)), "What `kubectl get` shows after the name."),
        field(7, "deprecated", Flag, "Whether its users get a warning."),
        field(8, "deprecationWarning", Text, "Replaces the standard warning.").optional(),
        field(9, "selectableFields", List(&Object(&SELECTABLE)), "Up to 8 fields for field selectors."),
    ],
};

static VALIDATION: Type = Type {
    name: "CustomResourceValidation",
    about: "The shape of the version's objects.",
    fields: &[field(1, "openAPIV3Schema", Object(&SCHEMA), "A structural OpenAPI 3 schema.").optional()],
};

static SUBRESOURCES: Type = Type {
    name: "CustomResourceSubresources",
    about: "Parts of an object that are written on their own.",
    fields: &[
        field(1, "status", Object(&STATUS_PART), "").optional(),
        field(2, "scale", Object(&SCALE_PART), "").optional(),
    ],
};

static STATUS_PART: Type = Type {
    name: "CustomResourceSubresourceStatus",
    about: "If present, the status is written only through /status.",
    fields: &[],
};

static SCALE_PART: Type = Type {
    name: "CustomResourceSubresourceScale",
    about: "If present, `kubectl scale` works.",
    fields: &[
        field(1, "specReplicasPath", Text, "Where under .spec the wanted count is.").always(),
        field(2, "statusReplicasPath", Text, "Where under .status the actual count is.").always(),
        field(3, "labelSelectorPath", Text, "Where the replicas' label selector is.").optional(),
    ],
};

static COLUMN: Type = Type {
    name: "CustomResourceColumnDefinition",
    about: "A column of `kubectl get`.",
    fields: &[
        field(1, "name", Text, "Its heading.").always(),
        field(2, "type", Text, "string, integer, number, boolean or date.").always(),
        field(3, "format", Text, "An OpenAPI format."),
        field(4, "description", Text, "What it shows."),
        field(5, "priority", Int, "Above 0, it is shown only with -o wide."),
        field(6, "jsonPath", Text, "Where its value is.").always(),
    ],
};

static SELECTABLE: Type = Type {
    name: "SelectableField",
    about: "A string, integer or boolean field that field selectors can match.",
    fields: &[field(1, "jsonPath", Text, "Such as .spec.color.").always()],
};

static CONVERSION: Type = Type {
    name: "CustomResourceConversion",
    about: "How objects get from one version to another.",
    fields: &[
        field(1, "strategy", Text, "None, which changes only apiVersion, or Webhook.").always(),
        field(2, "webhook", Object(&WEBHOOK), "").optional(),
    ],
};

static WEBHOOK: Type = Type {
    name: "WebhookConversion",
    about: "The server that converts.",
    fields: &[
        field(2, "clientConfig", Object(&CLIENT_CONFIG), "").optional(),
        field(3, "conversionReviewVersions", TEXTS, "The versions of ConversionReview that it reads.").always(),
    ],
};

static CLIENT_CONFIG: Type = Type {
    name: "WebhookClientConfig",
    about: "How to reach it.",
    fields: &[
        field(1, "service", Object(&SERVICE), "").optional(),
        field(2, "caBundle", Bytes, "The certificates to trust, as PEM in base64."),
        field(3, "url", Text, "Its https address.").optional(),
    ],
};

static SERVICE: Type = Type {
    name: "ServiceReference",
    about: "A Service. The embedded server has none but Elevon's own, so give a url.",
    fields: &[
        bare(1, "namespace", Text).always(),
        bare(2, "name", Text).always(),
        bare(3, "path", Text).optional(),
        bare(4, "port", Int).optional(),
    ],
};

static STATUS: Type = Type {
    name: "CustomResourceDefinitionStatus",
    about: "Whether the kind is served.",
    fields: &[
        field(1, "conditions", List(&Object(&CONDITION)), "Established once it is.").always().keyed_by("type"),
        field(2, "acceptedNames", Object(&NAMES), "The names that it is served under.").always(),
        field(3, "storedVersions", TEXTS, "Every version that objects may still be stored in.").always(),
    ],
};

static CONDITION: Type = Type {
    name: "CustomResourceDefinitionCondition",
    about: "One aspect of the definition's state.",
    fields: &[
        bare(1, "type", Text).always(),
        bare(2, "status", Text).always(),
        bare(3, "lastTransitionTime", Time).always(),
        bare(4, "reason", Text),
        bare(5, "message", Text),
    ],
};

pub static SCHEMA: Type = Type {
    name: "JSONSchemaProps",
    about: "",
    fields: &[
        bare(4, "description", Text),
        bare(5, "type", Text),
        bare(29, "properties", Dictionary(&Object(&SCHEMA))),
        bare(24, "items", OneOf(&SCHEMA_OR_LIST)).optional(),
        bare(30, "additionalProperties", OneOf(&SCHEMA_OR_FLAG)).optional(),
        bare(23, "required", TEXTS),
        bare(20, "enum", List(&Json)),
        bare(8, "default", Json).optional(),
        bare(6, "format", Text),
        bare(1, "id", Text),
        bare(2, "$schema", Text),
        bare(3, "$ref", Text).optional(),
        bare(7, "title", Text),
        bare(9, "maximum", Float).optional(),
        bare(10, "exclusiveMaximum", Flag),
        bare(11, "minimum", Float).optional(),
        bare(12, "exclusiveMinimum", Flag),
        bare(13, "maxLength", Int).optional(),
        bare(14, "minLength", Int).optional(),
        bare(15, "pattern", Text),
        bare(16, "maxItems", Int).optional(),
        bare(17, "minItems", Int).optional(),
        bare(18, "uniqueItems", Flag),
        bare(19, "multipleOf", Float).optional(),
        bare(21, "maxProperties", Int).optional(),
        bare(22, "minProperties", Int).optional(),
        bare(25, "allOf", List(&Object(&SCHEMA))),
        bare(26, "oneOf", List(&Object(&SCHEMA))),
        bare(27, "anyOf", List(&Object(&SCHEMA))),
        bare(28, "not", Object(&SCHEMA)).optional(),
        bare(31, "patternProperties", Dictionary(&Object(&SCHEMA))),
        bare(32, "dependencies", Dictionary(&Json)),
        bare(33, "additionalItems", OneOf(&SCHEMA_OR_FLAG)).optional(),
        bare(34, "definitions", Dictionary(&Object(&SCHEMA))),
        bare(35, "externalDocs", Object(&EXTERNAL_DOCS)).optional(),
        bare(36, "example", Json).optional(),
        bare(37, "nullable", Flag),
        bare(38, "x-kubernetes-preserve-unknown-fields", Flag).optional(),
        bare(39, "x-kubernetes-embedded-resource", Flag),
        bare(40, "x-kubernetes-int-or-string", Flag),
        bare(41, "x-kubernetes-list-map-keys", TEXTS),
        bare(42, "x-kubernetes-list-type", Text).optional(),
        bare(43, "x-kubernetes-map-type", Text).optional(),
        bare(44, "x-kubernetes-validations", List(&Object(&RULE))),
    ],
};

static SCHEMA_OR_LIST: Type = Type {
    name: "JSONSchemaPropsOrArray",
    about: "",
    fields: &[bare(1, "schema", Object(&SCHEMA)), bare(2, "schemas", List(&Object(&SCHEMA)))],
};

static SCHEMA_OR_FLAG: Type = Type {
    name: "JSONSchemaPropsOrBool",
    about: "",
    fields: &[bare(2, "schema", Object(&SCHEMA)), bare(1, "allows", Flag)],
};

static EXTERNAL_DOCS: Type =
    Type { name: "ExternalDocumentation", about: "", fields: &[bare(1, "description", Text), bare(2, "url", Text)] };

static RULE: Type = Type {
    name: "ValidationRule",
    about: "",
    fields: &[
        bare(1, "rule", Text).always(),
        bare(2, "message", Text),
        bare(3, "messageExpression", Text),
        bare(4, "reason", Text).optional(),
        bare(5, "fieldPath", Text),
        bare(6, "optionalOldSelf", Flag).optional(),
    ],
};
