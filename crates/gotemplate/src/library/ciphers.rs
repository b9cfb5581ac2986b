//! Sprig's password hashes and encryption.

use aes::Aes256;
use cbc::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit, block_padding::Pkcs7};
use data_encoding::BASE64;

use crate::{Call, Function, Value, functions, limits::MAX_STEPS};

const BCRYPT_COST: u32 = 10;

pub const FUNCTIONS: &[Function] = functions! {
    "bcrypt" (1..=1) Deep |call| hash(call, 0)?;
    "htpasswd" (2..=2) Deep |call| {
        let user = Some(call.text(0)?).filter(|user| !user.contains(':')).ok_or("a user's name cannot hold a colon")?;
        format!("{user}:{}", hash(call, 1)?)
    };
    "encryptAES" (2..=2) Deep |call| match (key(call)?, call.random()?, call.bytes(1)?) {
        (_, _, []) => String::new(),
        (key, start, plain) => {
            let encrypted = cbc::Encryptor::<Aes256>::new(&key.into(), &start.into()).encrypt_padded_vec::<Pkcs7>(plain);
            BASE64.encode(&[&start[..], &encrypted].concat())
        }
    };
    "decryptAES" (2..=2) Deep |call| {
        Value::from_bytes(decrypt(key(call)?, call.bytes(1)?).ok_or("the text is not what encryptAES makes with this password")?)
    };
};

fn hash(call: &mut Call<'_, '_>, position: usize) -> Result<String, String> {
    call.step(MAX_STEPS / 50)?;
    let parts = bcrypt::hash_with_salt(call.bytes(position)?, BCRYPT_COST, call.random()?);
    Ok(parts.map_err(|_| "the password cannot be hashed")?.format_for_version(bcrypt::Version::TwoA))
}

/// The password itself, cut or padded with zeros.
fn key(call: &Call<'_, '_>) -> Result<[u8; 32], String> {
    let password = call.bytes(0)?;
    Ok(std::array::from_fn(|index| password.get(index).copied().unwrap_or(0)))
}

fn decrypt(key: [u8; 32], encoded: &[u8]) -> Option<Vec<u8>> {
    let bytes = BASE64.decode(encoded).ok()?;
    let Some((start, encrypted)) = bytes.split_first_chunk::<16>() else { return bytes.is_empty().then_some(bytes) };
    cbc::Decryptor::<Aes256>::new(&key.into(), start.into()).decrypt_padded_vec::<Pkcs7>(encrypted).ok()
}
