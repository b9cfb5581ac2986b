//! Regular expressions, URLs and named formats.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
};

use cel::{
    DeclarationError, Env, ExecutionError,
    common::{
        types::{CelBool, CelInt, CelList, CelMap, CelMapKey, CelOptional, CelString},
        value::CowVal,
    },
};
use regex::Regex;

use super::{declare, failure, opaque};
use crate::{
    formats, golang,
    names::{NameRule, label_value_faults, qualified_name_faults},
    rules::values::Boxed,
};

const CACHED_PATTERNS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
struct Url {
    scheme: String,
    host: String,
    path: String,
    query: String,
}
opaque!(Url, "kubernetes.URL");

/// A place in [`FORMATS`].
#[derive(Clone, Debug, PartialEq)]
struct Format(usize);
opaque!(Format, "kubernetes.NamedFormat");

type Faults = fn(&str) -> Vec<String>;

const FORMATS: [(&str, Faults); 13] = [
    ("dns1123Label", |text| NameRule::Label.faults(text)),
    ("dns1123Subdomain", |text| NameRule::Subdomain.faults(text)),
    ("dns1035Label", |text| NameRule::Dns1035Label.faults(text)),
    ("dns1123LabelPrefix", |text| NameRule::Label.prefix_faults(text)),
    ("dns1123SubdomainPrefix", |text| NameRule::Subdomain.prefix_faults(text)),
    ("dns1035LabelPrefix", |text| NameRule::Dns1035Label.prefix_faults(text)),
    ("qualifiedName", qualified_name_faults),
    ("labelValue", label_value_faults),
    ("uri", |text| unless("uri", text, "invalid URI for request")),
    ("uuid", |text| unless("uuid", text, "does not match the UUID format")),
    ("byte", |text| unless("byte", text, "invalid base64")),
    ("date", |text| unless("date", text, "invalid date")),
    ("datetime", |text| unless("datetime", text, "invalid datetime")),
];

fn unless(format: &str, text: &str, fault: &str) -> Vec<String> {
    if formats::admits(format, text) { Vec::new() } else { vec![fault.into()] }
}

pub fn register(env: &mut Env) -> Result<(), DeclarationError> {
    declare!(env, add_overload {
        "matches"(text: CelString, pattern: CelString) -> CelBool = regex(pattern)?.is_match(text);
        "isURL"(text: CelString) -> CelBool = formats::is_request_uri(text);
        "url"(text: CelString) -> Url = Url::parse(text)?;
        "format.named"(name: CelString) -> CelOptional<'static> =
            FORMATS.iter().position(|(known, _)| *known == name.inner()).map(|place| Box::new(Format(place)) as Boxed);
    });
    declare!(env, add_member_overload {
        "matches"(text: CelString, pattern: CelString) -> CelBool = regex(pattern)?.is_match(text);
        "find"(text: CelString, pattern: CelString) -> CelString<'static> =
            regex(pattern)?.find(text).map_or("", |found| found.as_str()).to_owned();
        "findAll"(text: CelString, pattern: CelString) -> CelList<'static> = find_all(text, pattern, -1)?;
        "findAll"(text: CelString, pattern: CelString, most: CelInt) -> CelList<'static> = find_all(text, pattern, **most)?;
        "getScheme"(url: Url) -> CelString<'static> = url.scheme.clone();
        "getHost"(url: Url) -> CelString<'static> = url.host.clone();
        "getHostname"(url: Url) -> CelString<'static> = url.name_and_port().0.to_owned();
        "getPort"(url: Url) -> CelString<'static> = url.name_and_port().1.to_owned();
        "getEscapedPath"(url: Url) -> CelString<'static> = url.escaped_path();
        "getQuery"(url: Url) -> CelMap<'static> = url.parameters();
        "validate"(format: Format, text: CelString) -> CelOptional<'static> =
            Some(FORMATS[format.0].1(text)).filter(|faults| !faults.is_empty()).map(|faults| Box::new(texts(faults)) as Boxed);
    });
    FORMATS.iter().enumerate().try_for_each(|(place, (name, _))| {
        let name = format!("format.{name}");
        env.add_overload_with(&name, &name, Vec::new(), move |_| Ok(CowVal::owned(Format(place))))
    })
}

fn regex(pattern: &str) -> Result<Arc<Regex>, ExecutionError> {
    static CACHE: Mutex<BTreeMap<String, Arc<Regex>>> = Mutex::new(BTreeMap::new());
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = cache().get(pattern) {
        return Ok(known.clone());
    }
    let compiled = Arc::new(golang::regex(pattern).map_err(failure)?);
    let mut cache = cache();
    if cache.len() >= CACHED_PATTERNS {
        cache.clear();
    }
    cache.insert(pattern.into(), compiled.clone());
    Ok(compiled)
}

fn find_all(text: &str, pattern: &str, most: i64) -> Result<CelList<'static>, ExecutionError> {
    Ok(texts(
        regex(pattern)?.find_iter(text).take(most.try_into().unwrap_or(usize::MAX)).map(|found| found.as_str().into()),
    ))
}

fn texts(texts: impl IntoIterator<Item = String>) -> CelList<'static> {
    texts.into_iter().map(|text| Box::new(CelString::from(text)) as Boxed).collect::<Vec<_>>().into()
}

impl Url {
    fn parse(text: &str) -> Result<Self, ExecutionError> {
        if !formats::is_request_uri(text) {
            let cause = format!("parse {}: invalid URI for request", golang::quote(text));
            return Err(failure(format!("URL parse error during conversion from string: {cause}")));
        }
        let text = text.split('#').next().unwrap_or_default();
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        let (scheme, rest) = text.split_once(':').filter(|_| !text.starts_with('/')).unwrap_or(("", text));
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None if rest.starts_with('/') => ("", rest),
            None => ("", ""),
        };
        let host = authority.rsplit('@').next().unwrap_or_default();
        Ok(Self { scheme: scheme.to_lowercase(), host: host.into(), path: path.into(), query: query.into() })
    }

    fn name_and_port(&self) -> (&str, &str) {
        let (name, port) = self.host.rsplit_once(':').filter(|_| !self.host.ends_with(']')).unwrap_or((&self.host, ""));
        (name.trim_matches(['[', ']']), port)
    }

    fn escaped_path(&self) -> String {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~!$&'()*+,;=:@/[]%".contains(&byte);
        self.path
            .bytes()
            .map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") })
            .collect()
    }

    fn parameters(&self) -> HashMap<CelMapKey<'static>, Boxed<'static>> {
        let mut grouped = HashMap::<_, Vec<_>>::new();
        for (name, value) in form_urlencoded::parse(self.query.as_bytes()).into_owned() {
            grouped.entry(name).or_default().push(value);
        }
        grouped.into_iter().map(|(name, values)| (name.into(), Box::new(texts(values)) as Boxed)).collect()
    }
}
