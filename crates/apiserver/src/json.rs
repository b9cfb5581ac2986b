//! Reading and editing objects held as JSON trees, where absent and empty mean the same.

use serde_json::Value;

pub trait Json {
    /// The string, or an empty one.
    fn text(&self) -> &str;
    /// The list's items, or none.
    fn items(&self) -> &[Value];
    /// The strings of a list.
    fn texts(&self) -> impl Iterator<Item = &str>;
    /// The entries of a map.
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    fn remove(&mut self, field: &str) -> Option<Value>;
    /// Sets a field, or removes it if there is no value.
    fn set(&mut self, field: &str, value: Option<Value>);
    /// Makes a field what it is in `source`, absent included.
    fn copy_from(&mut self, source: &Value, field: &str);
    /// Sets a field unless it is already there.
    fn or_insert(&mut self, field: &str, value: impl Into<Value>);
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().filter_map(Value::as_str)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn remove(&mut self, field: &str) -> Option<Value> {
        self.as_object_mut()?.remove(field)
    }

    fn set(&mut self, field: &str, value: Option<Value>) {
        match value {
            Some(value) => self[field] = value,
            None => drop(Json::remove(self, field)),
        }
    }

    fn copy_from(&mut self, source: &Value, field: &str) {
        self.set(field, source.get(field).cloned());
    }

    fn or_insert(&mut self, field: &str, value: impl Into<Value>) {
        if self[field].is_null() || self[field] == "" {
            self[field] = value.into();
        }
    }
}

/// A time as Kubernetes writes it: UTC, in whole seconds.
pub fn timestamp(time: jiff::Timestamp) -> String {
    format!("{time:.0}")
}

pub fn now() -> String {
    timestamp(jiff::Timestamp::now())
}

/// A random UUID, for objects and audit entries.
pub fn new_uid() -> String {
    let bits = fastrand::u128(..) & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
    let digits = format!("{bits:032x}");
    [&digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-")
}
