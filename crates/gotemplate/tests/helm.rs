//! Random templates, run here and by `helm template`, which is Go's text/template with sprig.

use std::{fmt::Write, fs, process::Command};

use data_encoding::BASE64;
use elevon_gotemplate::{Function, MissingKey, Options, Template, Value, YamlStyle, functions, yaml_text};
use elevon_testkit::{Output, programs, run, temp_dir};
use fastrand::Rng;
use serde_json::{Value as Json, json};

const CASES: usize = 6000;

/// Helm's own, which write YAML with each of the two libraries.
const HELMS: &[Function] = functions! {
    "toYaml" (1..=1) Deep |call| yaml(&Value::from_json_with_integers(&call[0].to_json()), YamlStyle::Kubernetes)?;
    "toYamlPretty" (1..=1) Deep |call| yaml(&call[0], YamlStyle::Indented(2))?;
};

fn yaml(value: &Value, style: YamlStyle) -> Result<String, String> {
    yaml_text(value, style).map(|text| text.strip_suffix('\n').unwrap_or(&text).into())
}

/// The choices for each `‹name›`.
const GRAMMAR: &str = include_str!("grammar.txt");

struct Generator(Rng);

impl Generator {
    fn expand(&mut self, pattern: &str, depth: usize) -> String {
        let Some((before, (name, after))) =
            pattern.split_once('‹').and_then(|(before, rest)| Some((before, rest.split_once('›')?)))
        else {
            return pattern.into();
        };
        let filled = match name {
            "word" => self.word(),
            _ => {
                let lines = GRAMMAR.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
                let choices: Vec<_> =
                    lines.take(if depth == 0 { 1 } else { usize::MAX }).flat_map(|line| line.split(" ¦ ")).collect();
                let choice = self.0.choice(choices).unwrap_or_else(|| panic!("the grammar has no {name}"));
                self.expand(choice, depth.saturating_sub(usize::from(name == "block" || choice.starts_with('('))))
            }
        };
        format!("{before}{filled}{}", self.expand(after, depth))
    }

    fn word(&mut self) -> String {
        let pieces = [
            "a",
            "b",
            "foo",
            "Bar",
            "HTTP",
            "X",
            "0",
            "1",
            "12",
            "07",
            " ",
            " ",
            "-",
            "_",
            ".",
            "/",
            ":",
            ",",
            "#",
            "'",
            "\\\"",
            "\\n",
            "\\t",
            "%",
            "&",
            "<",
            "*",
            "=",
            "true",
            "no",
            "a long run of words that is bound to be folded ",
        ];
        format!("\"{}\"", String::from_iter((0..self.0.usize(..7)).filter_map(|_| self.0.choice(pieces))))
    }
}

fn data() -> Json {
    json!({"Values": {
        "name": "Zürich 北京 🌍", "count": 3, "big": 12_345_678, "ratio": 0.25, "on": true, "off": false, "none": null, "blank": "",
        "zones": ["b", "a", "", "b"], "mixed": [1, "two", null, [3.5], {"four": 4}], "empty": [], "nothing": {},
        "tags": {"team": "web", "a10": 1, "a2": 0, "A-b": {"deep": {"er": [true]}}, "_": ""},
    }})
}

fn ours(template: &str) -> Result<String, elevon_gotemplate::Error> {
    let options = Options { missing_key: MissingKey::Zero, functions: HELMS, ..Options::default() };
    Ok(Template::parse(template, options)?.render(&Value::from_json(&data()))?.text)
}

/// Each case gets its own copy of the data, and its result comes back in base64.
fn helm(cases: &[&str]) -> Output {
    let chart = temp_dir();
    let mut templates = String::from("results:\n");
    for (index, case) in cases.iter().enumerate() {
        let data = "(dict \"Values\" (deepCopy .Values.data))";
        writeln!(
            templates,
            "{{{{ define \"{index}\" }}}}{case}{{{{ end }}}}- ={{{{ include \"{index}\" {data} | b64enc }}}}"
        )
        .expect("write to a string");
    }
    fs::create_dir(chart.path().join("templates")).expect("create a folder");
    for (name, text) in [
        ("Chart.yaml", "{apiVersion: v2, name: cases, version: 1.0.0}".into()),
        ("values.yaml", json!({"data": data()["Values"]}).to_string()),
        ("templates/cases.yaml", templates),
    ] {
        fs::write(chart.path().join(name), text).expect("write the chart");
    }
    run(
        Command::new(programs::helm())
            .arg("template")
            .arg(chart.path())
            .env_clear()
            .env("TZ", "UTC")
            .env("HOME", chart.path()),
        "",
    )
}

fn results(output: &Output) -> Vec<String> {
    assert!(output.succeeded(), "{}", output.stderr);
    let encoded = output.stdout.lines().filter_map(|line| line.strip_prefix("- ="));
    encoded.map(|text| String::from_utf8_lossy(&BASE64.decode(text.as_bytes()).expect("base64")).into()).collect()
}

/// What is random cannot be compared, so each side uses what the other has made.
#[test]
fn helm_reads_our_keys_and_secrets_and_we_read_its() {
    let making = r#"{{ $ca := genCA "ca" 1 }}{{ list (b64enc $ca.Cert) (b64enc $ca.Key) (genPrivateKey "ecdsa") (genPrivateKey "ed25519") (encryptAES "pw" "plain") | toJson }}"#;
    let using = |made: &str| {
        format!(
            r#"{{{{ $made := mustFromJson `{made}` }}}}{{{{ $ca := buildCustomCert (index $made 0) (index $made 1) }}}}
            {{{{- range slice $made 2 4 }}}}{{{{ (genSignedCertWithKey "a" (list "10.0.0.1") (list "a.example") 1 $ca .).Cert | trunc 27 }}}} {{{{ splitList "\n" . | first }}}} {{{{ end }}}}
            {{{{- splitList "\n" $ca.Key | first }}}} {{{{ decryptAES "pw" (last $made) }}}}"#
        )
    };
    let theirs = results(&helm(&[making, &using(&ours(making).unwrap()), r#"{{ htpasswd "me" "pw" }}"#]));
    assert!(theirs[1].ends_with("BEGIN RSA PRIVATE KEY----- plain"), "{}", theirs[1]);
    assert_eq!(ours(&using(&theirs[0])).unwrap(), theirs[1]);
    for line in [&theirs[2], &ours(r#"{{ htpasswd "me" "pw" }}"#).unwrap()] {
        assert!(line.starts_with("me:$2a$10$") && bcrypt::verify("pw", &line[3..]).unwrap(), "{line}");
    }
}

#[test]
fn helm_agrees_on_random_templates() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut generator = Generator(Rng::with_seed(seed));
    let cases: Vec<_> = (0..CASES).map(|index| generator.expand("‹case›", 1 + index % 3)).collect();
    let (good, bad): (Vec<_>, Vec<_>) =
        cases.iter().map(|case| (case.as_str(), ours(case))).partition(|(_, result)| result.is_ok());
    assert!(bad.len() < CASES / 10, "{} cases fail, such as {:?}", bad.len(), bad[0]);

    let output = helm(&Vec::from_iter(good.iter().map(|(case, _)| *case)));
    let blamed =
        output.stderr.split("executing \"").nth(2).and_then(|rest| rest.split('"').next()?.parse::<usize>().ok());
    assert!(output.succeeded(), "{}\n{:?}", output.stderr, blamed.map(|index| &good[index]));
    let theirs = results(&output);
    assert_eq!(theirs.len(), good.len());
    let mut differences = Vec::new();
    for ((case, ours), theirs) in good.iter().zip(theirs) {
        if ours.as_ref() != Ok(&theirs) {
            differences.push(format!("{case}\n  ours: {:?}\n  helm: {theirs:?}", ours.as_ref().unwrap()));
        }
    }
    differences.sort_by_key(String::len);
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(25)].join("\n")
    );

    // One failure ends a run of helm, so only some of these are compared.
    for (case, error) in bad.iter().take(20) {
        assert!(!helm(&[case]).succeeded(), "helm takes {case}, and we say {error:?}");
    }
}
