//! Values on the wire. The bytes do not describe themselves, so both directions take the type.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rmp::encode::ByteBuf;
use rmp::{Marker, decode, encode};

use crate::{Mismatch, Number, Step, Type, Value};

/// Dynamic values bring their own types, so a schema alone does not bound the recursion.
const MAX_DEPTH: usize = 128;

pub fn encode(ty: &Type, value: &Value) -> Result<Vec<u8>, Mismatch> {
    let mut out = ByteBuf::with_capacity(512);
    write(&mut out, ty, value)?;
    Ok(out.into_vec())
}

pub fn decode(ty: &Type, mut bytes: &[u8]) -> Result<Value, Mismatch> {
    read(&mut bytes, ty, 0)
}

fn write(out: &mut ByteBuf, ty: &Type, value: &Value) -> Result<(), Mismatch> {
    let mismatch = || Mismatch::expected(ty.noun());
    let length = |length: usize| u32::try_from(length).map_err(|_| mismatch());
    // Writing to memory cannot fail, so the results of `encode` carry nothing.
    match (ty, value) {
        (_, Value::Null) => _ = encode::write_nil(out),
        (_, Value::Unknown) => out.as_mut_vec().extend([Marker::FixExt1.to_u8(), 0, 0]),
        (Type::Bool, Value::Bool(truth)) => _ = encode::write_bool(out, *truth),
        (Type::String, Value::String(text)) => _ = encode::write_str(out, text),
        (Type::Number, Value::Number(number)) => match number.as_i64() {
            Some(integer) => _ = encode::write_sint(out, integer),
            None => _ = encode::write_str(out, &number.to_string()),
        },
        (Type::List(ty) | Type::Set(ty), Value::List(_) | Value::Set(_)) => {
            _ = encode::write_array_len(out, length(value.elements().len())?);
            write_elements(out, std::iter::repeat(&**ty), value.elements())?;
        }
        (Type::Tuple(types), Value::List(elements)) if types.len() == elements.len() => {
            _ = encode::write_array_len(out, length(elements.len())?);
            write_elements(out, types.iter(), elements)?;
        }
        (Type::Map(ty), Value::Map(entries)) => {
            _ = encode::write_map_len(out, length(entries.len())?);
            for (key, entry) in entries {
                _ = encode::write_str(out, key);
                write(out, ty, entry).map_err(|error| error.under(Step::Key(key.clone())))?;
            }
        }
        (Type::Object(types), Value::Object(_)) => {
            _ = encode::write_map_len(out, length(types.len())?);
            for (name, ty) in types {
                _ = encode::write_str(out, name);
                write(out, ty, value.get(name)).map_err(|error| error.under(Step::Attribute(name.clone())))?;
            }
        }
        (Type::Dynamic, Value::Dynamic(ty, value)) => {
            _ = encode::write_array_len(out, 2);
            _ = encode::write_bin(out, &serde_json::to_vec(ty).map_err(|_| mismatch())?);
            write(out, ty, value)?;
        }
        _ => return Err(mismatch()),
    }
    Ok(())
}

fn write_elements<'a>(
    out: &mut ByteBuf,
    types: impl Iterator<Item = &'a Type>,
    elements: &[Value],
) -> Result<(), Mismatch> {
    types
        .zip(elements)
        .enumerate()
        .try_for_each(|(index, (ty, element))| write(out, ty, element).map_err(|error| error.under(Step::Index(index))))
}

fn read(input: &mut &[u8], ty: &Type, depth: usize) -> Result<Value, Mismatch> {
    let mismatch = || Mismatch::expected(ty.noun());
    if depth > MAX_DEPTH {
        return Err(Mismatch::expected("less nesting"));
    }
    let marker = Marker::from_u8(*input.first().ok_or_else(mismatch)?);
    if marker == Marker::Null {
        *input = &input[1..];
        return Ok(Value::Null);
    }
    if is_extension(marker) {
        // The payload holds only hints about the eventual value.
        let size = decode::read_ext_meta(input).map_err(|_| mismatch())?.size;
        return take(input, size).map(|_| Value::Unknown).ok_or_else(mismatch);
    }
    let array = |input: &mut &[u8]| decode::read_array_len(input).map(|length| length as usize).map_err(|_| mismatch());
    Ok(match ty {
        Type::Bool => Value::Bool(decode::read_bool(input).map_err(|_| mismatch())?),
        Type::String => Value::String(read_str(input).ok_or_else(mismatch)?.into_owned()),
        Type::Number => Value::Number(read_number(input, marker).ok_or_else(mismatch)?),
        Type::List(element) | Type::Set(element) => {
            let types = std::iter::repeat_n(&**element, array(input)?);
            let elements = read_elements(input, types, depth)?;
            if matches!(ty, Type::Set(_)) { Value::Set(elements.into_iter().collect()) } else { Value::List(elements) }
        }
        Type::Tuple(types) if array(input)? == types.len() => Value::List(read_elements(input, types.iter(), depth)?),
        Type::Map(element) => Value::Map(read_members(input, |_| Some(element), Step::Key, depth)?),
        Type::Object(types) => Value::Object(read_members(input, |name| types.get(name), Step::Attribute, depth)?),
        Type::Dynamic if array(input)? == 2 => {
            let json = decode::read_bin_len(input).ok().and_then(|size| take(input, size)).ok_or_else(mismatch)?;
            let ty: Type = serde_json::from_slice(json).map_err(|_| mismatch())?;
            let value = read(input, &ty, depth + 1)?;
            Value::Dynamic(Box::new(ty), Box::new(value))
        }
        Type::Tuple(_) | Type::Dynamic => return Err(mismatch()),
    })
}

fn read_elements<'a>(
    input: &mut &[u8],
    types: impl Iterator<Item = &'a Type>,
    depth: usize,
) -> Result<Vec<Value>, Mismatch> {
    let element = |(index, ty)| read(input, ty, depth + 1).map_err(|error| error.under(Step::Index(index)));
    types.enumerate().map(element).collect()
}

fn read_members<'a>(
    input: &mut &[u8],
    type_of: impl Fn(&str) -> Option<&'a Type>,
    step: fn(String) -> Step,
    depth: usize,
) -> Result<BTreeMap<String, Value>, Mismatch> {
    let length = decode::read_map_len(input).map_err(|_| Mismatch::expected("a map"))?;
    let member = |_| {
        let name = read_str(input).ok_or(Mismatch::expected("a key"))?;
        let value = type_of(&name).ok_or(Mismatch::expected("nothing")).and_then(|ty| read(input, ty, depth + 1));
        let value = value.map_err(|error| error.under(step(name.to_string())))?;
        Ok((name.into_owned(), value))
    };
    (0..length).map(member).collect()
}

fn read_number(input: &mut &[u8], marker: Marker) -> Option<Number> {
    match marker {
        Marker::F32 => Number::from_f64(decode::read_f32(input).ok()?.into()),
        Marker::F64 => Number::from_f64(decode::read_f64(input).ok()?),
        Marker::U64 => Number::parse(&decode::read_u64(input).ok()?.to_string()),
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => Number::parse(&read_str(input)?),
        _ => decode::read_int::<i64, _>(input).ok().map(Number::from),
    }
}

/// Go lets a string hold any bytes, and one stray byte must not cost the whole state.
fn read_str<'a>(input: &mut &'a [u8]) -> Option<Cow<'a, str>> {
    let size = decode::read_str_len(input).ok()?;
    take(input, size).map(String::from_utf8_lossy)
}

fn take<'a>(input: &mut &'a [u8], size: u32) -> Option<&'a [u8]> {
    input.split_off(..size as usize)
}

fn is_extension(marker: Marker) -> bool {
    use Marker::{Ext8, Ext16, Ext32, FixExt1, FixExt2, FixExt4, FixExt8, FixExt16};
    matches!(marker, FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32)
}
