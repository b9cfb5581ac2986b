//! Sprig's functions for maps. Where Go's order is random, keys go in order, so that a result does not flicker.

use std::collections::HashSet;

use super::{MANY, stringified};
use crate::{
    Call, Function, Map, Value, functions,
    limits::{ITEM_BYTES, MAX_VALUE_DEPTH},
};

pub const FUNCTIONS: &[Function] = functions! {
    "dict" (0..=MANY) Shallow |call| {
        let map = Map::default();
        for pair in call.arguments.chunks(2) {
            call.weigh(&pair[0])?;
            map.insert(stringified(&pair[0]), pair.get(1).cloned().unwrap_or_else(|| "".into()));
        }
        map
    };
    "get" (2..=2) Free |call| call.map(0)?.get(&key(call, 1)?).unwrap_or_else(|| "".into());
    "hasKey" (2..=2) Free |call| call.map(0)?.get(&key(call, 1)?).is_some();
    "set" (3..=3) Free |call| {
        if call[0].is_nil() {
            call.mismatch::<()>(0, "a map that is not nil")?;
        }
        call.set(&call.map(0)?, &call.text(1)?, call[2].clone())?;
        call[0].clone()
    };
    "unset" (2..=2) Free |call| {
        let map = call.map(0)?;
        map.remove(&key(call, 1)?);
        map
    };
    "pluck" (1..=MANY) Shallow |call| {
        let key = call.text(0)?;
        Value::from_iter(call.each(1, Call::map)?.iter().filter_map(|map| map.get(&key)))
    };
    "keys" (0..=MANY) Shallow |call| {
        let maps = call.each(0, Call::map)?;
        call.allow(maps.iter().map(|map| map.entries().len()).sum(), ITEM_BYTES)?;
        Value::strings(maps.iter().flat_map(Map::snapshot).map(|(key, _)| key))
    };
    "values" (1..=1) Shallow |call| Value::from_iter(call.map(0)?.entries().values().cloned());
    "pick" (1..=MANY) Shallow |call| filtered(call, true)?;
    "omit" (1..=MANY) Shallow |call| filtered(call, false)?;
    "merge mustMerge" (1..=MANY) Free |call| merge_all(call, false)?;
    "mergeOverwrite mustMergeOverwrite" (1..=MANY) Free |call| merge_all(call, true)?;
    "dig" (3..=MANY) Free |call| dig(call)?;
};

fn key<'a>(call: &mut Call<'a, '_>, position: usize) -> Result<std::borrow::Cow<'a, str>, String> {
    call.run.budget.glance(&call.arguments[position])?;
    call.text(position)
}

fn filtered(call: &Call<'_, '_>, keeps_named: bool) -> Result<Map, String> {
    let named: HashSet<_> = call.each(1, Call::text)?.into_iter().collect();
    Ok(call.map(0)?.snapshot().into_iter().filter(|(key, _)| named.contains(&**key) == keeps_named).collect())
}

fn dig(call: &mut Call<'_, '_>) -> Result<Value, String> {
    let last = call.arguments.len() - 1;
    let mut value = call[last].clone();
    for position in 0..last - 1 {
        let Value::Map(map) = &value else {
            return Err(format!("argument {} must look into a map, and finds {}", position + 1, value.type_name()));
        };
        match map.get(&key(call, position)?) {
            Some(found) => value = found,
            None => return Ok(call[last - 1].clone()),
        }
    }
    Ok(value)
}

fn merge_all(call: &mut Call<'_, '_>, overwrites: bool) -> Result<Map, String> {
    let target = if call[0].is_nil() { Map::default() } else { call.map(0)? };
    call.each(1, Call::map)?.iter().try_for_each(|source| merge(call, &target, source, overwrites, 0))?;
    Ok(target)
}

/// Without `overwrites`, a value that is there stays unless it is empty, zero or false.
fn merge(call: &mut Call<'_, '_>, target: &Map, source: &Map, overwrites: bool, depth: usize) -> Result<(), String> {
    if depth > MAX_VALUE_DEPTH {
        return Err(format!("a map contains itself, or is nested deeper than {MAX_VALUE_DEPTH} levels"));
    }
    for (key, value) in source.snapshot() {
        call.step(1 + key.len() / 64)?;
        match (target.get(&key).unwrap_or_default(), &value) {
            (Value::Map(old), Value::Map(new)) if !old.entries().is_empty() => {
                merge(call, &old, new, overwrites, depth + 1)?
            }
            (old, _) if overwrites || (!old.is_true() && value != Value::Nil) => call.set(target, &key, value)?,
            _ => {}
        }
    }
    Ok(())
}
