//! Sprig's encodings and digests.

use data_encoding::{BASE32, BASE64, Encoding};
use ring::digest::{self, Algorithm};

use crate::{Call, Function, JsonStyle, Value, functions, json_text, limits::ENTRY_BYTES};

pub const FUNCTIONS: &[Function] = functions! {
    "b64enc" (1..=1) Deep |call| BASE64.encode(call.bytes(0)?);
    "b32enc" (1..=1) Deep |call| BASE32.encode(call.bytes(0)?);
    "b64dec" (1..=1) Deep |call| decoded(&BASE64, 4, "base64", &call.text(0)?);
    "b32dec" (1..=1) Deep |call| decoded(&BASE32, 8, "base32", &call.text(0)?);
    "sha1sum" (1..=1) Deep |call| sum(call, &digest::SHA1_FOR_LEGACY_USE_ONLY)?;
    "sha256sum" (1..=1) Deep |call| sum(call, &digest::SHA256)?;
    "sha512sum" (1..=1) Deep |call| sum(call, &digest::SHA512)?;
    "adler32sum" (1..=1) Deep |call| adler2::adler32_slice(call.bytes(0)?).to_string();
    "toJson mustToJson" (1..=1) Deep |call| json_text(&call[0].to_json(), JsonStyle::Compact);
    "toPrettyJson mustToPrettyJson" (1..=1) Deep |call| json_text(&call[0].to_json(), JsonStyle::Pretty);
    "toRawJson mustToRawJson" (1..=1) Deep |call| json_text(&call[0].to_json(), JsonStyle::Raw);
    "fromJson" (1..=1) Deep |call| from_json(call)?.unwrap_or_default();
    "mustFromJson" (1..=1) Deep |call| from_json(call)?.ok_or("the text is not JSON")?;
};

/// Sprig hands on the text of Go's error as if it were the result, and templates that meet a placeholder count on it.
fn decoded(encoding: &Encoding, block: usize, name: &str, text: &str) -> Value {
    let mut lenient = encoding.specification();
    (lenient.check_trailing_bits, lenient.ignore) = (false, "\r\n".into());
    let bytes = lenient.encoding().ok().and_then(|encoding| encoding.decode(text.as_bytes()).ok());
    bytes.map(Value::from_bytes).unwrap_or_else(|| {
        let stray = text.find(|c| !lenient.symbols.contains(c) && !lenient.ignore.contains(c));
        format!("illegal {name} data at input byte {}", stray.unwrap_or(text.len() - text.len() % block)).into()
    })
}

fn sum(call: &Call<'_, '_>, algorithm: &'static Algorithm) -> Result<String, String> {
    Ok(hex::encode(digest::digest(algorithm, call.bytes(0)?)))
}

fn from_json(call: &Call<'_, '_>) -> Result<Option<Value>, String> {
    let bytes = call.bytes(0)?;
    call.allow(bytes.iter().filter(|byte| b"{[,".contains(byte)).count(), ENTRY_BYTES)?;
    Ok(serde_json::from_slice(bytes).ok().as_ref().map(Value::from_json))
}
