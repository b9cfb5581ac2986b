//! The Go values that a template can meet. Maps are shared and can change, as in Go.

use std::{
    cell::{Ref, RefCell},
    collections::BTreeMap,
    ops::Deref,
    rc::Rc,
};

use jiff::Zoned;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    /// A literal or a length. Go tells it from `Int64`, which is what sprig's arithmetic yields.
    Int(i64),
    Int64(i64),
    Float(f64),
    Text(Rc<str>),
    /// A `[]byte`, or a string that is not UTF-8.
    Bytes(Rc<[u8]>),
    List(List),
    Map(Map),
    Time(Rc<Zoned>),
    Record(Rc<Record>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct List(Rc<Items>);

#[derive(Debug, PartialEq)]
struct Items {
    values: Vec<Value>,
    type_name: &'static str,
    is_nil: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map(Rc<Entries>);

#[derive(Debug, Default, PartialEq)]
struct Entries {
    values: RefCell<BTreeMap<Rc<str>, Value>>,
    is_nil: bool,
    holds_strings: bool,
}

/// A Go struct.
#[derive(Debug, PartialEq)]
pub struct Record {
    pub type_name: &'static str,
    /// Its fields, and its methods that take no argument. They hold no list or map.
    pub fields: Vec<(&'static str, Value)>,
    pub printed: String,
    pub json: serde_json::Value,
    /// Go's YAML library has its own names for fields.
    pub yaml: serde_json::Value,
}

const ANY_LIST: &str = "[]interface {}";

impl List {
    /// A list that is empty, and that equals nil.
    pub fn nil() -> Self {
        Self::typed_nil(ANY_LIST)
    }

    pub fn typed_nil(type_name: &'static str) -> Self {
        Self(Rc::new(Items { values: Vec::new(), type_name, is_nil: true }))
    }

    pub fn typed(type_name: &'static str, values: impl IntoIterator<Item = Value>) -> Self {
        Self(Rc::new(Items { values: values.into_iter().collect(), type_name, is_nil: false }))
    }

    pub fn type_name(&self) -> &'static str {
        self.0.type_name
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.values
    }
}

impl Map {
    /// A map that is empty, and that equals nil.
    pub fn nil() -> Self {
        Self(Rc::new(Entries { values: RefCell::default(), is_nil: true, holds_strings: false }))
    }

    /// A `map[string]string`.
    pub fn of_strings(entries: impl IntoIterator<Item = (Rc<str>, Value)>) -> Self {
        Self(Rc::new(Entries {
            values: RefCell::new(entries.into_iter().collect()),
            is_nil: false,
            holds_strings: true,
        }))
    }

    /// What stands for a key that it lacks.
    pub fn zero(&self) -> Value {
        if self.0.holds_strings { "".into() } else { Value::Nil }
    }

    pub fn get(&self, key: &str) -> Option<Value> {
        self.entries().get(key).cloned()
    }

    pub fn insert(&self, key: impl Into<Rc<str>>, value: Value) {
        self.0.values.borrow_mut().insert(key.into(), value);
    }

    pub fn remove(&self, key: &str) {
        self.0.values.borrow_mut().remove(key);
    }

    /// The same for every handle of one map.
    pub(crate) fn identity(&self) -> usize {
        Rc::as_ptr(&self.0).addr()
    }

    pub(crate) fn clear(&self) {
        self.0.values.take();
    }

    pub fn entries(&self) -> Ref<'_, BTreeMap<Rc<str>, Value>> {
        self.0.values.borrow()
    }

    /// The entries as they are now, for a loop that may change the map.
    pub fn snapshot(&self) -> Vec<(Rc<str>, Value)> {
        self.entries().iter().map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

impl<K: Into<Rc<str>>> FromIterator<(K, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(entries: I) -> Self {
        let values = RefCell::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect());
        Self(Rc::new(Entries { values, is_nil: false, holds_strings: false }))
    }
}

impl Drop for Items {
    fn drop(&mut self) {
        release(std::mem::take(&mut self.values));
    }
}

impl Drop for Entries {
    fn drop(&mut self) {
        release(self.values.take().into_values().filter(Value::is_collection).collect());
    }
}

/// Drops without recursion, since a loop can nest values far deeper than a stack goes.
fn release(mut pending: Vec<Value>) {
    while let Some(value) = pending.pop() {
        match value {
            Value::List(List(items)) => {
                if let Some(mut items) = Rc::into_inner(items) {
                    pending.append(&mut items.values);
                }
            }
            Value::Map(Map(entries)) => {
                if let Some(entries) = Rc::into_inner(entries) {
                    pending.extend(entries.values.take().into_values().filter(Value::is_collection));
                }
            }
            _ => {}
        }
    }
}

impl Value {
    /// A string, if the bytes are UTF-8.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Bytes(error.into_bytes().into()), Self::from)
    }

    pub fn strings<T: Into<Self>>(texts: impl IntoIterator<Item = T>) -> Self {
        Self::List(List::typed("[]string", texts.into_iter().map(Into::into)))
    }

    fn is_collection(&self) -> bool {
        matches!(self, Self::List(_) | Self::Map(_))
    }

    pub fn is_nil(&self) -> bool {
        match self {
            Self::Nil => true,
            Self::List(list) => list.0.is_nil,
            Self::Map(map) => map.0.is_nil,
            _ => false,
        }
    }

    /// What `if` makes of it.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) | Self::Int64(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Time(_) | Self::Record(_) => true,
            sized => sized.size() != Some(0),
        }
    }

    /// Go's `len`.
    pub fn size(&self) -> Option<usize> {
        match self {
            Self::Text(text) => Some(text.len()),
            Self::Bytes(bytes) => Some(bytes.len()),
            Self::List(list) => Some(list.len()),
            Self::Map(map) => Some(map.entries().len()),
            _ => None,
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(number) | Self::Int64(number) => Some(*number),
            _ => None,
        }
    }

    #[must_use]
    pub fn deep_copy(&self) -> Self {
        match self {
            Self::List(list) if !self.is_nil() => {
                List::typed(list.type_name(), list.iter().map(Self::deep_copy)).into()
            }
            Self::Map(map) if !self.is_nil() => {
                Self::Map(map.entries().iter().map(|(key, item)| (key.clone(), item.deep_copy())).collect())
            }
            other => other.clone(),
        }
    }

    /// What lies under a run of map keys.
    pub fn dig(&self, keys: &[&str]) -> Option<Self> {
        keys.iter().try_fold(self.clone(), |value, key| match value {
            Self::Map(map) => map.get(key),
            _ => None,
        })
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Nil => "<nil>",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Int64(_) => "int64",
            Self::Float(_) => "float64",
            Self::Text(_) => "string",
            Self::Bytes(_) => "[]uint8",
            Self::List(list) => list.type_name(),
            Self::Map(map) if map.0.holds_strings => "map[string]string",
            Self::Map(_) => "map[string]interface {}",
            Self::Time(_) => "time.Time",
            Self::Record(record) => record.type_name,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bytes(_) | Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Time(_) | Self::Record(_) => "struct",
            scalar => scalar.type_name(),
        }
    }
}

macro_rules! conversions {
    ($($type:ty => |$value:ident| $body:expr;)*) => {$(
        impl From<$type> for Value {
            fn from($value: $type) -> Self {
                $body
            }
        }
    )*};
}

conversions! {
    bool => |flag| Self::Bool(flag);
    i64 => |number| Self::Int64(number);
    usize => |count| Self::Int(count as i64);
    f64 => |number| Self::Float(number);
    &str => |text| Self::Text(text.into());
    String => |text| Self::Text(text.into());
    Rc<str> => |text| Self::Text(text);
    Vec<Value> => |values| Self::List(List::typed(ANY_LIST, values));
    List => |list| Self::List(list);
    Map => |map| Self::Map(map);
    Zoned => |time| Self::Time(Rc::new(time));
    Record => |record| Self::Record(Rc::new(record));
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(values: I) -> Self {
        Self::List(List::typed(ANY_LIST, values))
    }
}
