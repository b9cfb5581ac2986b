//! The fact tables, as the build packs them.

use serde::de::DeserializeOwned;

/// The packed bytes of `data/NAME.jsonl`.
macro_rules! packed {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".zst"))
    };
}
pub(crate) use packed;

pub fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Vec<T> {
    let table = zstd::decode_all(packed).expect("the build packed this table");
    serde_json::Deserializer::from_slice(&table).into_iter().map(|row| row.expect("a test reads every row")).collect()
}
