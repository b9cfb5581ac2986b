use std::time::Duration;

use elevon_functions::{Audience, Builtin::GoTemplating, EXTRA_RESOURCES_KEY, Matching, Response, Severity};
use elevon_model::Truth;
use serde_json::json;

use crate::{names, problems, request, run, said, yaml};

const GIVEN: &str = "
xr: {apiVersion: example.org/v1, kind: App, spec: {big: 12345678, rules: [{ports: [80], a10: x, a2: 'yes'}]}}
observed: {db: {status: {conditions: [{type: Ready, status: 'True', reason: Available}]}}}
desired: {earlier: {kind: E}}
context: {shared: {a: 1}}
required: {settings: [{data: {tier: gold}}], nothing: []}";
const RESOURCE: &str = "kind: K\nmetadata:\n  annotations:\n    {{ setResourceNameAnnotation \"a\" }}\n";
const META: &str = "---\napiVersion: meta.gotemplating.fn.crossplane.io/v1alpha1\nkind:";

fn render(template: &str) -> Response {
    let mut request = request(GIVEN);
    request.credentials.insert("vault".into(), [("token".into(), b"s3cr3t-token".into())].into());
    GoTemplating.prepare(Some(&json!({"source": "Inline", "inline": {"template": template}}))).unwrap().run(&request)
}

#[test]
fn a_template_sees_the_request_as_in_the_real_function() {
    for (expression, expected) in [
        (".observed.composite.resource.spec.big", "12345678"),
        ("typeOf .observed.composite.resource.spec.big", "int64"),
        (".observed.resources.db.connectionDetails.password", "aHVudGVyMiE="),
        (".desired", "map[resources:map[earlier:map[resource:map[kind:E]]]]"),
        (".observed.resources.absent.resource.status", "<nil>"),
        ("toYaml (getCompositeResource .).spec.rules", "- a2: \"yes\"\n  a10: x\n  ports:\n    - 80\n"),
        ("fromYaml \"{a: no, b: 010}\" | toJson", r#"{"a":"no","b":8}"#),
        ("(getResourceCondition \"Ready\" .observed.resources.db).Reason", "Available"),
        ("(getResourceCondition \"Ready\" (getComposedResource . \"absent\")).Status", "Unknown"),
        ("eq (getComposedResource . \"absent\") nil", "true"),
        ("getComposedConnectionDetails . \"db\" | keys", "[password]"),
        ("(getExtraResources . \"settings\" | first).resource.data.tier", "gold"),
        (".extraResources.nothing", "map[]"),
        ("(getCredentialData . \"vault\").token | toString", "s3cr3t-token"),
        ("randomChoice \"only\"", "only"),
    ] {
        let response = render(&format!("{RESOURCE}v: {{{{ print ({expression}) | toJson }}}}"));
        assert_eq!(
            response.desired.resources.get("a").map(|it| &it.object["v"]),
            Some(&json!(expected)),
            "{expression}: {response:?}"
        );
    }
}

#[test]
fn each_sort_of_document_does_its_part() {
    let response = render(&format!(
        "{RESOURCE}    gotemplating.fn.crossplane.io/ready: 'False'
---
{{apiVersion: example.org/v1, kind: App, status: {{a: {{b: 1}}}}}}
---
{{apiVersion: example.org/v1, kind: App, status: {{a: {{c: 2}}}}}}
{META} CompositeConnectionDetails
data: {{user: YWRtaW4=, pending: {{{{ .absent }}}}, plain: 'not base64'}}
{META} ClaimConditions
conditions: [{{type: Backed, status: 'True', reason: Daily, target: CompositeAndClaim}}]
{META} Context
data: {{shared: {{b: 2}}}}
{META} ExtraResources
requirements: {{one: {{apiVersion: v1, kind: ConfigMap, matchName: a, namespace: team}}, all: {{apiVersion: v1, kind: Node}}}}"
    ));
    let (composite, resource) = (&response.desired.composite, &response.desired.resources["a"]);
    assert_eq!(names(&response), ["a", "earlier"]);
    assert_eq!((&resource.object, resource.ready), (&yaml("{kind: K, metadata: {annotations: {}}}"), Some(false)));
    assert_eq!(composite.object["status"], yaml("a: {b: 1, c: 2}"));
    assert_eq!(composite.connection_details, [("user".into(), b"admin".into())].into());
    assert_eq!(
        said(&response, Severity::Warning),
        [r#"connection detail "plain" is left out: it is not base64. Pass it through b64enc"#]
    );
    assert_eq!(
        (response.conditions[0].status, response.conditions[0].audience),
        (Truth::True, Audience::CompositeAndClaim)
    );
    assert_eq!(response.context["shared"], yaml("{a: 1, b: 2}"));
    assert_eq!(
        response.context[EXTRA_RESOURCES_KEY],
        yaml("{settings: {items: [{resource: {data: {tier: gold}}}]}, nothing: {}}")
    );
    assert_eq!(response.requirements.resources["one"].matching, Matching::Name("a".into()));
    assert_eq!(Vec::from_iter(response.requirements.extra_resources.keys()), ["all"]);
    assert_eq!((response.ttl, render("# {{ now }}").ttl), (None, Some(Duration::from_secs(60))));
}

#[test]
fn a_failure_names_the_line_of_the_template() {
    let padded = |rest: &str| format!("{{{{ range until 9 }}}}\n# {{{{ . }}}}\n{{{{ end }}}}\n{rest}");
    for (template, expected) in [
        (padded("a: {{ upper .absent }}"), "template line 4: upper: argument 1 must be a string"),
        (padded("a: 1\nb: c: {{ 1 }}\n"), "template line 5: in what it writes: not valid YAML"),
        (padded("kind: K\nspec: {}"), "template line 4: metadata.annotations: this K has no name in the Composition"),
        (
            padded(&format!("{RESOURCE}    count: {{{{ 3 }}}}")),
            r#"template line 8: metadata.annotations.count: resource "a": an annotation must be text"#,
        ),
        (format!("{META} Contxt"), r#"template line 3: kind: "Contxt" is not known. Did you mean Context?"#),
        (
            format!("{META} ClaimConditions\nconditions: [{{type: Ready}}]"),
            "template line 4: conditions[0].type: the condition Ready is not",
        ),
    ] {
        let response = render(&template);
        assert!(said(&response, Severity::Fatal)[0].starts_with(expected), "{:?}", response.results);
    }
    let leaky = render("{{ fail (cat .credentials (.observed.resources.db.connectionDetails.password | b64dec)) }}");
    let message = said(&leaky, Severity::Fatal)[0];
    assert!(message.contains("vault") && !message.contains("hunter2") && !message.contains("czNjcjN0"), "{message}");
}

#[test]
fn sources_and_options_are_read_beforehand() {
    let faulty = r#"{source: Inline, inline: {templates: ['{{ $a := 1 }}', "{{ $a }}\n{{ if $a }}"]}, options: [missingkey=eror]}"#;
    assert_eq!(
        problems(GoTemplating, faulty),
        [
            r#"options[0]: "missingkey=eror" is not known. Did you mean missingkey=error?"#,
            "inline.templates[1]: line 2: this `if` has no `end`"
        ]
    );
    assert!(
        problems(GoTemplating, "{source: FileSystem, fileSystem: {dirPath: /t}}")[0]
            .starts_with("source: the built-in function has no files")
    );

    let input =
        "{source: Environment, environment: {key: t}, delims: {left: '[[', right: ']]'}, options: [missingkey=error]}";
    let response =
        run(GoTemplating, input, "context: {apiextensions.crossplane.io/environment: {t: '{{ a }} [[ .absent ]]'}}");
    assert_eq!(said(&response, Severity::Fatal), ["template line 1: .absent has no value"]);
}
