//! Sprig's keys and certificates, in the forms of PEM that Go writes.

use std::time::Duration;

use data_encoding::BASE64;
use p256::SecretKey;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PKCS_ED25519, date_time_ymd,
};
use rsa::{
    PrivateKey,
    pkcs1::{DecodeRsaPrivateKey, EncodeRsaPrivateKey},
    pkcs8::{DecodePrivateKey, EncodePrivateKey, LineEnding},
};
use serde_json::json;

use crate::{Call, Function, Record, Value, functions, limits::MAX_STEPS};

const TYPE_NAME: &str = "sprig.certificate";
const NO_KEY: &str = "no key could be made";
const MAX_DAYS: usize = 365_000;

pub const FUNCTIONS: &[Function] = functions! {
    "genPrivateKey" (1..=1) Deep |call| match &*call.text(0)? {
        "" | "rsa" => rsa_key(call, 4096)?,
        "ecdsa" => ecdsa_key(call).ok_or(NO_KEY)?,
        "ed25519" => ed25519_key(call)?,
        _ => Err("the type must be rsa, ecdsa or ed25519")?,
    };
    "genCA" (2..=2) Deep |call| issue(call, Sort::Authority)?;
    "genCAWithKey" (3..=3) Deep |call| issue(call, Sort::Authority)?;
    "genSelfSignedCert" (4..=4) Deep |call| issue(call, Sort::SelfSigned)?;
    "genSelfSignedCertWithKey" (5..=5) Deep |call| issue(call, Sort::SelfSigned)?;
    "genSignedCert" (5..=5) Deep |call| issue(call, Sort::Signed)?;
    "genSignedCertWithKey" (6..=6) Deep |call| issue(call, Sort::Signed)?;
    "buildCustomCert" (2..=2) Deep |call| {
        let pems = call.each(0, |call, position| {
            let bytes = BASE64.decode(call.bytes(position)?).map_err(|_| format!("argument {} is not base64", position + 1))?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        })?;
        issuer(&pems[0], &pems[1]).map(|_| record(&pems[0], &pems[1]))?
    };
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Authority,
    SelfSigned,
    Signed,
}

fn record(certificate: &str, key: &str) -> Record {
    Record {
        type_name: TYPE_NAME,
        fields: vec![("Cert", certificate.into()), ("Key", key.into())],
        printed: format!("{{{certificate} {key}}}"),
        json: json!({"Cert": certificate, "Key": key}),
        yaml: json!({"cert": certificate, "key": key}),
    }
}

/// Finding primes takes long enough that a run may do it only a few times.
fn rsa_key(call: &mut Call<'_, '_>, bits: usize) -> Result<String, String> {
    call.step(MAX_STEPS / if bits > 2048 { 3 } else { 16 })?;
    let key = PrivateKey::new(&mut rsa::rand_core::UnwrapErr(getrandom::SysRng), bits).ok();
    Ok(key.and_then(|key| key.to_pkcs1_pem(LineEnding::LF).ok()).ok_or(NO_KEY)?.to_string())
}

fn ecdsa_key(call: &mut Call<'_, '_>) -> Option<String> {
    call.step(MAX_STEPS / 1000).ok()?;
    let key = SecretKey::from_pkcs8_der(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).ok()?.serialized_der()).ok()?;
    Some(key.to_sec1_pem(LineEnding::LF).ok()?.to_string())
}

/// In the first version of PKCS #8, since OpenSSL does not read the second.
fn ed25519_key(call: &mut Call<'_, '_>) -> Result<String, String> {
    const HEADER: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];
    let der = [HEADER, call.random()?, call.random()?].concat();
    call.step(MAX_STEPS / 1000)?;
    Ok(KeyPair::from_pkcs8_der_and_sign_algo(&der.into(), &PKCS_ED25519).map_err(|_| NO_KEY)?.serialize_pem())
}

fn key_pair(pem: &str) -> Result<KeyPair, &'static str> {
    let converted = match PrivateKey::from_pkcs1_pem(pem) {
        Ok(key) => key.to_pkcs8_der().ok(),
        Err(_) => SecretKey::from_sec1_pem(pem).ok().and_then(|key| key.to_pkcs8_der().ok()),
    };
    let pair = converted.map_or_else(|| KeyPair::from_pem(pem), |der| KeyPair::try_from(der.as_bytes()));
    pair.map_err(|_| "the key is not an RSA, ECDSA or Ed25519 key in PEM")
}

fn issuer(certificate: &str, key: &str) -> Result<Issuer<'static, KeyPair>, &'static str> {
    Issuer::from_ca_cert_pem(certificate, key_pair(key)?).map_err(|_| "the certificate is not one in PEM")
}

/// The arguments are the name, [addresses, DNS names,] the days, [the authority,] and perhaps a key.
fn issue(call: &mut Call<'_, '_>, sort: Sort) -> Result<Record, String> {
    let days_at = if sort == Sort::Authority { 1 } else { 3 };
    let key_at = days_at + 1 + usize::from(sort == Sort::Signed);
    call.step(MAX_STEPS / 200)?;
    let settings = settings(call, sort, days_at)?;
    let key = if key_at < call.arguments.len() { call.text(key_at)?.into_owned() } else { rsa_key(call, 2048)? };
    let certificate = match call.arguments.get(days_at + 1).filter(|_| sort == Sort::Signed) {
        None => settings.self_signed(&key_pair(&key)?),
        Some(Value::Record(authority)) if authority.type_name == TYPE_NAME => {
            let [certificate, signing_key] =
                ["Cert", "Key"].map(|name| authority.json[name].as_str().unwrap_or_default());
            settings.signed_by(&key_pair(&key)?, &issuer(certificate, signing_key)?)
        }
        Some(_) => return call.mismatch(days_at + 1, "what genCA or buildCustomCert makes"),
    };
    Ok(record(&certificate.map_err(|error| error.to_string())?.pem(), &key))
}

fn settings(call: &mut Call<'_, '_>, sort: Sort, days_at: usize) -> Result<CertificateParams, String> {
    let mut names = Vec::new();
    for position in (1..days_at).filter(|position| !call[*position].is_nil()) {
        names.extend(call.list(position)?.iter().map(Value::to_string));
    }
    let mut settings = CertificateParams::new(names).map_err(|_| "a name is not ASCII")?;
    settings.distinguished_name = DistinguishedName::new();
    settings.distinguished_name.push(DnType::CommonName, &*call.text(0)?);
    settings.serial_number = Some(call.random()?.to_vec().into());
    settings.not_before =
        date_time_ymd(1970, 1, 1) + Duration::from_secs(jiff::Timestamp::now().as_second().unsigned_abs());
    settings.not_after = settings.not_before + Duration::from_hours(24 * call.count(days_at)?.min(MAX_DAYS) as u64);
    settings.key_usages = vec![KeyUsagePurpose::KeyEncipherment, KeyUsagePurpose::DigitalSignature];
    settings.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    settings.use_authority_key_identifier_extension = sort == Sort::Signed;
    settings.is_ca = IsCa::ExplicitNoCa;
    if sort == Sort::Authority {
        settings.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        settings.key_usages.push(KeyUsagePurpose::KeyCertSign);
    }
    Ok(settings)
}
