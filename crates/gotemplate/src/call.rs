//! A function of a template, and one call of it.

use std::{borrow::Cow, ops::Index};

use elevon_structural::golang;
use jiff::{Timestamp, Zoned, tz::TimeZone};
use regex::Regex;

use crate::{
    List, Map, Value,
    limits::{ENTRY_BYTES, check_size, own_bytes},
    run::Run,
};

const STEPS_PER_PATTERN: usize = 10_000;
const PATTERNS_KEPT: usize = 64;

#[derive(Debug)]
pub struct Function {
    /// Its name and any others, with spaces between.
    pub names: &'static str,
    pub least_arguments: usize,
    pub most_arguments: usize,
    pub cost: Cost,
    pub body: fn(&mut Call<'_, '_>) -> Result<Value, String>,
}

/// How far a function looks into its arguments, which is what a call is charged for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// It hands back a value that exists.
    Free,
    /// It makes a list or map of values that exist.
    Shallow,
    Deep,
}

/// Declares a table of functions: `"name alias" (least..=most) Cost |call| body;`. A body may fail with `?`.
#[macro_export]
macro_rules! functions {
    ($($names:literal ($count:expr) $cost:ident |$call:pat_param| $body:expr;)*) => {
        &[$($crate::Function {
            names: $names,
            least_arguments: *$count.start(),
            most_arguments: *$count.end(),
            cost: $crate::Cost::$cost,
            body: |$call| Ok($crate::Value::from($body)),
        }),*]
    };
}

pub struct Call<'a, 't> {
    pub arguments: &'a [Value],
    pub(crate) run: &'a mut Run<'t>,
}

impl Index<usize> for Call<'_, '_> {
    type Output = Value;

    fn index(&self, position: usize) -> &Value {
        &self.arguments[position]
    }
}

impl<'a, 't> Call<'a, 't> {
    pub(crate) fn make(function: &Function, arguments: &'a [Value], run: &'a mut Run<'t>) -> Result<Value, String> {
        let name = function.names.split(' ').next().unwrap_or_default();
        if !(function.least_arguments..=function.most_arguments).contains(&arguments.len()) {
            let bound = if function.least_arguments < function.most_arguments { "at least " } else { "" };
            return Err(format!(
                "{name} takes {bound}{} arguments, and got {}",
                function.least_arguments,
                arguments.len()
            ));
        }
        let mut call = Self { arguments, run };
        // An included template's error is already complete.
        call.pay_and_run(function).map_err(|cause| if name == "include" { cause } else { format!("{name}: {cause}") })
    }

    fn pay_and_run(&mut self, function: &Function) -> Result<Value, String> {
        let mut bytes = 0;
        for argument in self.arguments {
            match function.cost {
                Cost::Free => {}
                Cost::Shallow => self.run.budget.glance(argument)?,
                Cost::Deep => bytes += self.run.budget.weigh(argument)?,
            }
        }
        check_size(bytes)?;
        let result = (function.body)(self)?;
        let made = match function.cost {
            Cost::Free => 0,
            Cost::Shallow => own_bytes(&result),
            Cost::Deep => self.run.budget.weigh(&result)?,
        };
        self.run.budget.make(made).map(|()| result)
    }

    /// Refuses beforehand to make `count` things of `bytes` each, if that is too much.
    pub fn allow(&self, count: usize, bytes: usize) -> Result<(), String> {
        check_size(count.saturating_mul(bytes))
    }

    pub(crate) fn step(&mut self, steps: usize) -> Result<(), String> {
        self.run.budget.step(steps)
    }

    /// Pays for a walk through a value that is not all of an argument.
    pub fn weigh(&mut self, value: &Value) -> Result<(), String> {
        self.run.budget.weigh(value).and_then(|bytes| self.run.budget.make(bytes))
    }

    pub(crate) fn mismatch<T>(&self, position: usize, wanted: &str) -> Result<T, String> {
        let found = match &self[position] {
            Value::Nil => "has no value. Give it a default".into(),
            other => format!("is of type {}", other.type_name()),
        };
        Err(format!("argument {} must be {wanted}, and {found}", position + 1))
    }

    pub fn text(&self, position: usize) -> Result<Cow<'a, str>, String> {
        match &self.arguments[position] {
            Value::Text(text) => Ok(Cow::Borrowed(text)),
            _ => self.bytes(position).map(String::from_utf8_lossy),
        }
    }

    pub fn bytes(&self, position: usize) -> Result<&'a [u8], String> {
        match &self.arguments[position] {
            Value::Text(text) => Ok(text.as_bytes()),
            Value::Bytes(bytes) => Ok(bytes),
            _ => self.mismatch(position, "a string"),
        }
    }

    pub fn int(&self, position: usize) -> Result<i64, String> {
        self[position].as_int().map_or_else(|| self.mismatch(position, "an integer"), Ok)
    }

    pub fn count(&self, position: usize) -> Result<usize, String> {
        self.int(position)?.try_into().map_err(|_| format!("argument {} must not be negative", position + 1))
    }

    pub fn flag(&self, position: usize) -> Result<bool, String> {
        if let Value::Bool(flag) = self[position] { Ok(flag) } else { self.mismatch(position, "true or false") }
    }

    pub fn list(&self, position: usize) -> Result<&'a List, String> {
        if let Value::List(list) = &self.arguments[position] { Ok(list) } else { self.mismatch(position, "a list") }
    }

    /// No value passes for an empty map.
    pub fn map(&self, position: usize) -> Result<Map, String> {
        match &self[position] {
            Value::Map(map) => Ok(map.clone()),
            Value::Nil => Ok(Map::nil()),
            _ => self.mismatch(position, "a map"),
        }
    }

    /// The arguments from `start` on, each read by `read`.
    pub fn each<T>(&self, start: usize, read: impl Fn(&Self, usize) -> Result<T, String>) -> Result<Vec<T>, String> {
        (start..self.arguments.len()).map(|position| read(self, position)).collect()
    }

    pub(crate) fn set(&mut self, map: &Map, key: &str, value: Value) -> Result<(), String> {
        self.run.changed_maps.entry(map.identity()).or_insert_with(|| map.clone());
        map.insert(key, value);
        self.run.budget.make(key.len() + ENTRY_BYTES)
    }

    pub(crate) fn now(&mut self) -> Zoned {
        self.run.output.reads_clock = true;
        Timestamp::now().to_zoned(TimeZone::UTC)
    }

    /// The first argument as a regular expression, to be run over the second.
    pub(crate) fn regex(&mut self) -> Result<Regex, String> {
        let pattern = self.text(0)?;
        let is_first_use =
            !self.run.used_patterns.contains(&*pattern) && self.run.used_patterns.insert(pattern.to_string());
        let search = pattern.len().saturating_mul(self.bytes(1)?.len()) / 64;
        // Charged whether or not it is kept, so that no limit depends on earlier runs.
        let is_charged = is_first_use || self.run.used_patterns.len() > PATTERNS_KEPT;
        self.step(search + if is_charged { STEPS_PER_PATTERN } else { 0 })?;
        let kept = &self.run.template.patterns;
        if let Some(regex) = kept.lock().get(&*pattern) {
            return Ok(regex.clone());
        }
        let regex = golang::regex(&pattern)?;
        let mut kept = kept.lock();
        if kept.len() == PATTERNS_KEPT {
            kept.retain(|pattern, _| {
                self.run.used_patterns.len() <= PATTERNS_KEPT && self.run.used_patterns.contains(pattern)
            });
        }
        kept.insert(pattern.into(), regex.clone());
        Ok(regex)
    }
}
