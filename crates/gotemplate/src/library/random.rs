//! Sprig's random values. People make passwords of them, so they come from the system's generator.

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::rand::{SystemRandom, generate};

use crate::{Call, Function, Value, functions};

pub const FUNCTIONS: &[Function] = functions! {
    "randAlphaNum" (1..=1) Deep |call| characters(call, u8::is_ascii_alphanumeric)?;
    "randAlpha" (1..=1) Deep |call| characters(call, u8::is_ascii_alphabetic)?;
    "randNumeric" (1..=1) Deep |call| characters(call, u8::is_ascii_digit)?;
    "randAscii" (1..=1) Deep |call| characters(call, |byte| (b' '..=b'~').contains(byte))?;
    "randBytes" (1..=1) Deep |call| BASE64_STANDARD.encode(bytes(call, call.count(0)?, |_| true)?);
    "randInt" (2..=2) Deep |call| {
        let (least, end) = (call.int(0)?, call.int(1)?);
        Value::Int(least.wrapping_add_unsigned(call.random_below(if least < end { end.abs_diff(least) } else { 0 })?))
    };
    "shuffle" (1..=1) Deep |call| {
        let mut signs = Vec::from_iter(call.text(0)?.chars());
        for end in 1..signs.len() {
            signs.swap(end, call.random_below(end as u64 + 1)? as usize);
        }
        String::from_iter(signs)
    };
    "uuidv4" (0..=0) Deep |call| {
        let mut id = bytes(call, 16, |_| true)?;
        (id[6], id[8]) = (id[6] & 0x0f | 0x40, id[8] & 0x3f | 0x80);
        [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&id[part])).join("-")
    };
};

impl Call<'_, '_> {
    pub fn random_below(&mut self, end: u64) -> Result<u64, String> {
        let random = u128::from_le_bytes(self.random()?);
        Ok(random.checked_rem(end.into()).ok_or("there is nothing to choose from")? as u64)
    }

    pub(super) fn random(&mut self) -> Result<[u8; 16], String> {
        self.step(16)?;
        Ok(generate(&SystemRandom::new()).map_err(|_| "the system has no random numbers")?.expose())
    }
}

fn bytes(call: &mut Call<'_, '_>, count: usize, is_wanted: fn(&u8) -> bool) -> Result<Vec<u8>, String> {
    call.allow(count, 1)?;
    let mut bytes = Vec::new();
    while bytes.len() < count {
        bytes.extend(call.random()?.into_iter().filter(is_wanted).take(count - bytes.len()));
    }
    Ok(bytes)
}

fn characters(call: &mut Call<'_, '_>, is_wanted: fn(&u8) -> bool) -> Result<Value, String> {
    bytes(call, call.int(0)?.try_into().unwrap_or(0), is_wanted).map(Value::from_bytes)
}
