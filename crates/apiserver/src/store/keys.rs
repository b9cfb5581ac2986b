//! Encryption at rest: AES-256-GCM, with each ciphertext bound to the place where it is stored.

use std::io::ErrorKind;
use std::path::Path;

use base64::prelude::*;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::SystemRandom;

use super::Failure;
use crate::{Error, files};

/// A salt gives each ciphertext a key of its own, so no number of writes wears a key out.
const SALT_LEN: usize = 24;

#[derive(Clone)]
pub struct Cipher(hmac::Key);

pub fn random<const N: usize>() -> Result<[u8; N], Failure> {
    Ok(ring::rand::generate(&SystemRandom::new()).map_err(|_| Failure::Cipher)?.expose())
}

impl Cipher {
    fn derive(&self, salt: &[u8]) -> Result<(LessSafeKey, Nonce), Failure> {
        let key = UnboundKey::new(&AES_256_GCM, hmac::sign(&self.0, salt).as_ref()).map_err(|_| Failure::Cipher)?;
        Ok((LessSafeKey::new(key), Nonce::assume_unique_for_key([0; NONCE_LEN])))
    }

    pub fn seal(&self, place: &str, plain: &[u8]) -> Result<Vec<u8>, Failure> {
        let salt = random::<SALT_LEN>()?;
        let (key, nonce) = self.derive(&salt)?;
        let mut sealed = plain.to_vec();
        key.seal_in_place_append_tag(nonce, Aad::from(place), &mut sealed).map_err(|_| Failure::Cipher)?;
        sealed.extend_from_slice(&salt);
        Ok(sealed)
    }

    pub fn open(&self, place: &str, mut sealed: Vec<u8>) -> Result<Vec<u8>, Failure> {
        let salt = sealed.split_off(sealed.len().saturating_sub(SALT_LEN));
        let (key, nonce) = self.derive(&salt)?;
        let length = key.open_in_place(nonce, Aad::from(place), &mut sealed).map_err(|_| Failure::Cipher)?.len();
        sealed.truncate(length);
        Ok(sealed)
    }
}

/// The keys of a key file. The first encrypts; the others are there to be rotated away from.
pub struct Keys {
    pub current: Cipher,
    pub earlier: Vec<Cipher>,
}

impl Keys {
    pub fn read(path: &Path) -> Result<Self, Error> {
        match std::fs::read(path) {
            Ok(bytes) => Self::parse(&String::from_utf8_lossy(&bytes), path),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Err(Error::MissingKey(path.to_owned())),
            Err(cause) => Err(Error::file(path)(cause)),
        }
    }

    pub fn create(path: &Path) -> Result<Self, Error> {
        let text = BASE64_STANDARD.encode(random::<32>()?) + "\n";
        files::write(path, text.as_bytes()).map_err(Error::file(path))?;
        Self::parse(&text, path)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self, Error> {
        let malformed = |line| Error::MalformedKey { path: path.to_owned(), line };
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        let mut keys = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(|(line, number)| {
            let bytes = BASE64_STANDARD.decode(line).ok().filter(|bytes| bytes.len() == 32);
            bytes.map(|bytes| Cipher(hmac::Key::new(hmac::HMAC_SHA256, &bytes))).ok_or_else(|| malformed(number))
        });
        Ok(Self { current: keys.next().ok_or_else(|| malformed(1))??, earlier: keys.collect::<Result<_, _>>()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(text: &str) -> Result<Keys, Error> {
        Keys::parse(text, Path::new("key"))
    }

    #[test]
    fn a_ciphertext_opens_only_with_its_key_and_in_its_place() {
        let [one, two] = [1, 2].map(|byte| BASE64_STANDARD.encode([byte; 32]));
        let keys = keys(&format!("\u{feff}# new\r\n {one} \r\n\r\n{two}")).unwrap();
        let sealed = keys.current.seal("a", b"secret").unwrap();
        assert_eq!(keys.current.open("a", sealed.clone()).unwrap(), b"secret");
        assert!(keys.current.open("b", sealed.clone()).is_err());
        assert!(keys.earlier[0].open("a", sealed).is_err());
        assert!(keys.current.open("a", vec![1]).is_err());
    }

    #[test]
    fn a_bad_line_is_named() {
        assert!(matches!(keys("# keys\nhunter2\n"), Err(Error::MalformedKey { line: 2, .. })));
        assert!(matches!(keys(""), Err(Error::MalformedKey { line: 1, .. })));
    }
}
