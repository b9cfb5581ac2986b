//! Sprig's functions for lists.

use super::{MANY, numbers::whole};
use crate::{Call, Function, List, Value, functions, limits::ITEM_BYTES};

pub const FUNCTIONS: &[Function] = functions! {
    "list tuple" (0..=MANY) Shallow |call| call.arguments.to_vec();
    "append push mustAppend mustPush" (2..=2) Shallow |call| [call.list(0)?, &call.arguments[1..]].concat();
    "prepend mustPrepend" (2..=2) Shallow |call| [&call.arguments[1..], call.list(0)?].concat();
    "first mustFirst" (1..=1) Free |call| call.list(0)?.first().cloned().unwrap_or_default();
    "last mustLast" (1..=1) Free |call| call.list(0)?.last().cloned().unwrap_or_default();
    "rest mustRest" (1..=1) Shallow |call| call.list(0)?.split_first().map_or(List::nil().into(), |(_, rest)| Value::from(rest.to_vec()));
    "initial mustInitial" (1..=1) Shallow |call| call.list(0)?.split_last().map_or(List::nil().into(), |(_, rest)| Value::from(rest.to_vec()));
    "reverse mustReverse" (1..=1) Shallow |call| Value::from_iter(call.list(0)?.iter().rev().cloned());
    "compact mustCompact" (1..=1) Shallow |call| Value::from_iter(call.list(0)?.iter().filter(|item| item.is_true()).cloned());
    "uniq mustUniq" (1..=1) Deep |call| {
        let mut kept = Vec::new();
        for item in call.list(0)?.iter() {
            if !search(call, &kept, item)? {
                kept.push(item.clone());
            }
        }
        kept
    };
    "without mustWithout" (1..=MANY) Deep |call| {
        let mut kept = Vec::new();
        for item in call.list(0)?.iter() {
            if !search(call, &call.arguments[1..], item)? {
                kept.push(item.clone());
            }
        }
        kept
    };
    "has mustHas" (2..=2) Deep |call| call[1] != Value::Nil && call.list(1)?.contains(&call[0]);
    "slice mustSlice" (1..=MANY) Shallow |call| slice(call)?;
    "concat" (0..=MANY) Shallow |call| {
        let lists = call.each(0, Call::list)?;
        call.allow(lists.iter().map(|list| list.len()).sum(), ITEM_BYTES)?;
        let items = Value::from_iter(lists.iter().flat_map(|list| list.iter().cloned()));
        if items.is_true() { items } else { List::nil().into() }
    };
    "chunk mustChunk" (2..=2) Deep |call| {
        let size = Some(call.count(0)?).filter(|size| *size > 0).ok_or("the size must be at least 1")?;
        List::typed("[][]interface {}", call.list(1)?.chunks(size).map(|chunk| chunk.to_vec().into()))
    };
};

fn search(call: &mut Call<'_, '_>, items: &[Value], wanted: &Value) -> Result<bool, String> {
    let bytes = call.run.budget.weigh(wanted)?;
    call.step(items.len().saturating_mul(1 + bytes / 64) / 4)?;
    Ok(items.contains(wanted))
}

fn slice(call: &Call<'_, '_>) -> Result<Value, String> {
    let list = call.list(0)?;
    if list.is_empty() {
        return Ok(Value::Nil);
    }
    let bound = |position, otherwise| {
        call.arguments.get(position).map_or(Some(otherwise), |given| whole(given).try_into().ok())
    };
    let part = bound(1, 0).zip(bound(2, list.len())).and_then(|(start, end)| list.get(start..end));
    let part = part.ok_or_else(|| format!("the bounds are out of range: the length is {}", list.len()))?;
    Ok(List::typed(list.type_name(), part.iter().cloned()).into())
}
