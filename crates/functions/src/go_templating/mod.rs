//! function-go-templating: a template sees the request, and writes manifests.

mod data;
mod documents;
mod helpers;

use std::{sync::Arc, time::Duration};

use elevon_gotemplate::{MissingKey, Options, Template};
use elevon_structural::golang;
use serde_json::Value;

use crate::{ENVIRONMENT_KEY, Request, Response, builtin::Function, input::Field, object::type_composite};

const TTL_ANNOTATION: &str = "gotemplating.fn.crossplane.io/ttl";
/// How long the answer of a template that reads the clock holds.
const CLOCK_TTL: Duration = Duration::from_secs(60);
const SEPARATOR: &str = "\n---\n";

#[derive(Debug)]
pub struct GoTemplating {
    source: Source,
    input: Arc<Value>,
    ttl: Option<Duration>,
}

#[derive(Debug)]
enum Source {
    Inline { template: Template, parts: Parts },
    Environment { key: String, options: Options },
}

/// The first line of each of `inline.templates`, which are one template together. Empty for any other source.
#[derive(Debug, Default)]
struct Parts(Vec<usize>);

impl Parts {
    fn locate(&self, line: usize) -> (Option<usize>, usize) {
        let part = self.0.iter().rposition(|first| *first <= line);
        (part, part.map_or(line, |part| line - self.0[part] + 1))
    }

    fn describe(&self, line: usize) -> String {
        match self.locate(line) {
            (Some(part), line) => format!("templates[{part}] line {line}"),
            (None, line) => format!("template line {line}"),
        }
    }
}

impl GoTemplating {
    pub fn read(input: &Field<'_>) -> Option<Self> {
        input.only(&["source", "inline", "fileSystem", "environment", "delims", "options", "ttl"]);
        let (options, ttl) = (read_options(input), input.get("ttl").duration());
        let kind = input.required("source")?;
        let source = match kind.word(&["Inline", "Environment", "FileSystem"])? {
            "Inline" => read_inline(&input.required("inline")?, options)?,
            "Environment" => {
                Source::Environment { key: input.required("environment")?.only(&["key"]).name("key")?.into(), options }
            }
            _ => {
                let fix = "Put the templates under inline, or run the function's own image and give its endpoint";
                return kind.fault("the built-in function has no files to read", fix);
            }
        };
        Some(Self { source, input: Arc::new(input.value.clone()), ttl })
    }

    fn render(
        &self,
        template: &Template,
        parts: &Parts,
        request: &Request,
        response: &mut Response,
    ) -> Result<(), String> {
        let rendered = template.render(&data::of(request, &self.input));
        let rendered = rendered.map_err(|error| format!("{}: {}", parts.describe(error.line), error.what))?;
        type_composite(request, response);
        documents::apply(&rendered.text, request, response)
            .map_err(|(line, cause)| format!("{}: {cause}", parts.describe(rendered.template_line(line))))?;
        data::share_required(request, response);

        let annotated = request.observed.composite.object["metadata"]["annotations"][TTL_ANNOTATION].as_str();
        let annotated = annotated.and_then(golang::duration).and_then(|ttl| ttl.try_into().ok());
        response.ttl = annotated.or(self.ttl).or(rendered.reads_clock.then_some(CLOCK_TTL));
        Ok(())
    }
}

impl Function for GoTemplating {
    fn run(&self, request: &Request, response: &mut Response) -> Result<(), String> {
        match &self.source {
            Source::Inline { template, parts } => self.render(template, parts, request, response),
            Source::Environment { key, options } => {
                let text = request.context.get(ENVIRONMENT_KEY).and_then(|environment| environment[key].as_str());
                let text =
                    text.ok_or_else(|| format!("the environment has no text under {key:?} to use as a template"))?;
                let template = Template::parse(text, options.clone()).map_err(|error| format!("template {error}"))?;
                self.render(&template, &Parts::default(), request, response)
            }
        }
    }
}

fn read_options(input: &Field<'_>) -> Options {
    let delimiters = input.get("delims");
    let [left, right] = ["left", "right"].map(|side| delimiters.get(side).text().map(String::from));
    delimiters.only(&["left", "right"]);
    let missing_keys = input.get("options").each(|option| {
        option.choice(&[
            ("missingkey=default", MissingKey::Invalid),
            ("missingkey=invalid", MissingKey::Invalid),
            ("missingkey=zero", MissingKey::Zero),
            ("missingkey=error", MissingKey::Error),
        ])
    });
    Options {
        delimiters: left.zip(right),
        missing_key: missing_keys.last().copied().unwrap_or_default(),
        functions: helpers::FUNCTIONS,
    }
}

fn read_inline(inline: &Field<'_>, options: Options) -> Option<Source> {
    let listed =
        inline.only(&["template", "templates"]).get("templates").each(|part| Some((part.clone(), part.text()?)));
    let (text, parts) = if listed.is_empty() || inline.value["template"].as_str().is_some_and(|text| !text.is_empty()) {
        (inline.name("template")?.to_owned(), Parts::default())
    } else {
        let lines = listed.iter().map(|(_, text)| text.matches('\n').count() + SEPARATOR.matches('\n').count());
        let firsts = lines.scan(1, |first, lines| Some(std::mem::replace(first, *first + lines)));
        (Vec::from_iter(listed.iter().map(|(_, text)| *text)).join(SEPARATOR), Parts(firsts.collect()))
    };
    match Template::parse(&text, options) {
        Ok(template) => Some(Source::Inline { template, parts }),
        Err(error) => {
            let (part, line) = parts.locate(error.line);
            let field = part.map_or_else(|| inline.get("template"), |part| listed[part].0.clone());
            field.fault(format!("line {line}: {}", error.what), "")
        }
    }
}
