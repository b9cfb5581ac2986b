//! The columns of `kubectl get`.

use elevon_structural::JsonPath;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::Api;
use crate::json::Json;
use crate::kinds::{Builtin, Versioned, definition};
use crate::status::Result;
use crate::store::Parts;

pub struct Table(Vec<Column>);

struct Column {
    definition: Value,
    cell: Cell,
}

enum Cell {
    At(Option<JsonPath>),
    Computed(fn(&Value, Timestamp) -> Value),
}

fn column(name: &str, cell: fn(&Value, Timestamp) -> Value) -> Column {
    let definition = json!({"name": name, "type": "string", "format": "", "description": "", "priority": 0});
    Column { definition, cell: Cell::Computed(cell) }
}

impl Column {
    fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.definition[field] = value.into();
        self
    }

    fn wide(self) -> Self {
        self.with("priority", 1)
    }

    fn custom(source: &Value) -> Self {
        let mut definition = column("", |_, _| Value::Null).definition;
        for (field, value) in source.entries().filter(|(field, _)| *field != "jsonPath") {
            definition[field] = value.clone();
        }
        Self { definition, cell: Cell::At(JsonPath::parse(source["jsonPath"].text()).ok()) }
    }

    fn cell(&self, object: &Value, now: Timestamp) -> Value {
        let found = match &self.cell {
            Cell::Computed(compute) => return compute(object, now),
            Cell::At(path) => path.as_ref().and_then(|path| path.first(object)).unwrap_or(&Value::Null),
        };
        match (self.definition["type"].text(), found) {
            (_, Value::Null) => Value::Null,
            ("string", Value::String(_)) | ("number", Value::Number(_)) | ("boolean", Value::Bool(_)) => found.clone(),
            ("string", other) => other.to_string().into(),
            ("integer", Value::Number(number)) => json!(number.as_i64().or(number.as_f64().map(|float| float as i64))),
            ("date", Value::String(_)) => age(found, now),
            _ => Value::Null,
        }
    }
}

impl Table {
    pub fn new(api: &Api, kind: &Versioned) -> Result<Self> {
        let name = column("Name", |it, _| it["metadata"]["name"].clone()).with("format", "name");
        let age = column("Age", |it, now| age(&it["metadata"]["creationTimestamp"], now));
        let keys = column("Data", |it, _| (it["data"].entries().count() + it["binaryData"].entries().count()).into());
        Ok(Self(match kind.builtin {
            None => {
                match definition::columns(&*api.definition(kind, Parts::Metadata)?, &kind.version().name)?.items() {
                    [] => vec![name, age.with("type", "date")],
                    columns => std::iter::once(name).chain(columns.iter().map(Column::custom)).collect(),
                }
            }
            Some(Builtin::Namespace) => vec![name, column("Status", |it, _| it["status"]["phase"].text().into()), age],
            Some(Builtin::Secret) => vec![name, column("Type", |it, _| it["type"].text().into()), keys, age],
            Some(Builtin::ConfigMap) => vec![name, keys, age],
            Some(Builtin::ServiceAccount) => {
                vec![name, column("Secrets", |it, _| it["secrets"].items().len().into()), age]
            }
            Some(Builtin::Lease) => {
                vec![name, column("Holder", |it, _| it["spec"]["holderIdentity"].text().into()), age]
            }
            Some(Builtin::Event | Builtin::NewEvent) => event_columns(name),
            Some(Builtin::RoleBinding | Builtin::ClusterRoleBinding) => vec![
                name,
                column("Role", |it, _| {
                    format!("{}/{}", it["roleRef"]["kind"].text(), it["roleRef"]["name"].text()).into()
                }),
                age,
                column("Users", |it, _| subjects(it, "User")).wide(),
                column("Groups", |it, _| subjects(it, "Group")).wide(),
                column("ServiceAccounts", |it, _| subjects(it, "ServiceAccount")).wide(),
            ],
            Some(_) => vec![
                name,
                column("Created At", |it, _| it["metadata"]["creationTimestamp"].clone()).with("type", "date"),
            ],
        }))
    }

    pub fn definitions(&self) -> Value {
        self.0.iter().map(|column| column.definition.clone()).collect()
    }

    pub fn cells(&self, object: &Value, now: Timestamp) -> Value {
        self.0.iter().map(|column| column.cell(object, now)).collect()
    }
}

fn subjects(binding: &Value, kind: &str) -> Value {
    let names =
        binding["subjects"].items().iter().filter(|subject| subject["kind"] == kind).map(|subject| match kind {
            "ServiceAccount" => format!("{}/{}", subject["namespace"].text(), subject["name"].text()),
            _ => subject["name"].text().to_owned(),
        });
    names.collect::<Vec<_>>().join(", ").into()
}

/// The first of some fields that is set, since an Event has two forms and old and new ways to say each thing.
fn first<'a>(event: &'a Value, pointers: &[&str]) -> &'a Value {
    let mut values = pointers.iter().filter_map(|pointer| event.pointer(pointer));
    values.find(|value| !value.is_null() && *value != "").unwrap_or(&Value::Null)
}

fn event_columns(name: Column) -> Vec<Column> {
    const FIRST_SEEN: [&str; 3] = ["/firstTimestamp", "/deprecatedFirstTimestamp", "/eventTime"];
    const LAST_SEEN: [&str; 3] = ["/series/lastObservedTime", "/lastTimestamp", "/deprecatedLastTimestamp"];
    const SUBJECT: [&str; 2] = ["/involvedObject", "/regarding"];
    vec![
        column("Last Seen", |it, now| age(first(it, &[LAST_SEEN, FIRST_SEEN].concat()), now)),
        column("Type", |it, _| it["type"].text().into()),
        column("Reason", |it, _| it["reason"].text().into()),
        column("Object", |it, _| {
            let subject = first(it, &SUBJECT);
            format!("{}/{}", subject["kind"].text().to_lowercase(), subject["name"].text()).trim_end_matches('/').into()
        }),
        column("Subobject", |it, _| first(it, &SUBJECT)["fieldPath"].text().into()).wide(),
        column("Source", |it, _| {
            let component = first(
                it,
                &["/source/component", "/deprecatedSource/component", "/reportingComponent", "/reportingController"],
            );
            let instance = first(it, &["/source/host", "/deprecatedSource/host", "/reportingInstance"]);
            format!("{}, {}", component.text(), instance.text()).trim_end_matches(", ").into()
        })
        .wide(),
        column("Message", |it, _| first(it, &["/message", "/note"]).text().trim().into()),
        column("First Seen", |it, now| age(first(it, &FIRST_SEEN), now)).wide(),
        column("Count", |it, _| {
            first(it, &["/series/count", "/count", "/deprecatedCount"]).as_i64().unwrap_or(1).into()
        })
        .wide(),
        name.wide(),
    ]
}

fn age(time: &Value, now: Timestamp) -> Value {
    match time.as_str().map(str::parse::<Timestamp>) {
        None => "<unknown>".into(),
        Some(Err(_)) => "<invalid>".into(),
        Some(Ok(time)) => spell_age(now.duration_since(time).as_secs()).into(),
    }
}

/// Two or three significant figures, at kubectl's thresholds.
fn spell_age(seconds: i64) -> String {
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    let pair = |whole, unit, rest, small| {
        if rest == 0 { format!("{whole}{unit}") } else { format!("{whole}{unit}{rest}{small}") }
    };
    match () {
        () if seconds < -1 => "<invalid>".into(),
        () if minutes < 2 => format!("{}s", seconds.max(0)),
        () if minutes < 10 => pair(minutes, 'm', seconds % 60, 's'),
        () if hours < 3 => format!("{minutes}m"),
        () if hours < 8 => pair(hours, 'h', minutes % 60, 'm'),
        () if days < 2 => format!("{hours}h"),
        () if days < 8 => pair(days, 'd', hours % 24, 'h'),
        () if days < 2 * 365 => format!("{days}d"),
        () if days < 8 * 365 => pair(days / 365, 'y', days % 365, 'd'),
        () => format!("{}y", days / 365),
    }
}

#[test]
fn ages_read_as_in_kubectl() {
    let ages = [-1, 119, 120, 185, 600, 10_860, 30_000, 180_000, 800_000, 63_200_000].map(spell_age);
    assert_eq!(ages, ["0s", "119s", "2m", "3m5s", "10m", "3h1m", "8h", "2d2h", "9d", "2y1d"]);
}
