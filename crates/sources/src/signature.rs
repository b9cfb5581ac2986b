use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey};

/// Checks a detached OpenPGP signature of `content` against armoured `keys` and their subkeys.
///
/// Like OpenTofu, it accepts a key that has expired since: publishers do not sign old releases again.
pub fn verify<'a>(content: &[u8], signature: &[u8], keys: impl Iterator<Item = &'a str>) -> Result<(), &'static str> {
    let keys: Vec<_> = keys.filter_map(|key| SignedPublicKey::from_string(key).ok()).map(|(key, _)| key).collect();
    if keys.is_empty() {
        return Err("the registry lists no signing key for it");
    }
    let (signature, _) = DetachedSignature::from_reader_single(signature).map_err(|_| "its signature is unreadable")?;
    let signed_with = |key: &SignedPublicKey| {
        signature.verify(key, content).is_ok()
            || key.public_subkeys.iter().any(|key| signature.verify(key, content).is_ok())
    };
    if keys.iter().any(signed_with) { Ok(()) } else { Err("its checksums are not signed by the publisher's key") }
}
