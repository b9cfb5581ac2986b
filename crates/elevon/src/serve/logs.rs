//! The log, on standard error.

use std::{fmt, io::IsTerminal};

use serde_json::{Map, Value};
use tracing::{Event, Subscriber, field::Field, level_filters::LevelFilter};
use tracing_subscriber::{
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    prelude::*,
    registry::LookupSpan,
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    /// An object on each line, with `ts`, `level` and `msg`
    Json,
}

/// Libraries stay silent at any level: what they trace includes request bodies, and so Secrets.
pub fn start(level: LevelFilter, format: Format) {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match format {
        Format::Text => lines.with_target(false).with_ansi(std::io::stderr().is_terminal()).boxed(),
        Format::Json => lines.event_format(Json).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("elevon", level)).init();
}

/// The keys are those of controller-runtime's logs.
struct Json;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Json {
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut line = Map::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let name = if field.name() == "message" { "msg" } else { field.name() };
            line.insert(name.into(), format!("{value:?}").into());
        });
        line.insert("ts".into(), format!("{:.3}", jiff::Timestamp::now()).into());
        line.insert("level".into(), event.metadata().level().as_str().to_lowercase().into());
        writeln!(writer, "{}", Value::from(line))
    }
}
