//! Sprig's functions for paths and URLs. They work on text alone.

use percent_encoding::{AsciiSet, percent_decode_str, utf8_percent_encode};

use super::basic::NOT_UNRESERVED;
use crate::{Function, Map, Value, functions};

const IN_PATH: &AsciiSet = &NOT_UNRESERVED
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b',')
    .remove(b'/')
    .remove(b':')
    .remove(b';')
    .remove(b'=')
    .remove(b'@');
const IN_FRAGMENT: &AsciiSet = &IN_PATH.remove(b'?').remove(b'!').remove(b'(').remove(b')').remove(b'*');

pub const FUNCTIONS: &[Function] = functions! {
    "base osBase" (1..=1) Deep |call| match &*call.text(0)? {
        "" => ".",
        path => path.rsplit('/').find(|part| !part.is_empty()).unwrap_or("/"),
    };
    "dir osDir" (1..=1) Deep |call| clean(call.text(0)?.trim_end_matches(|c| c != '/'));
    "clean osClean" (1..=1) Deep |call| clean(&call.text(0)?);
    "ext osExt" (1..=1) Deep |call| {
        let path = call.text(0)?;
        path.rfind(['.', '/']).map(|at| &path[at..]).filter(|end| end.starts_with('.')).unwrap_or("").to_owned()
    };
    "isAbs osIsAbs" (1..=1) Deep |call| call.text(0)?.starts_with('/');
    "urlParse" (1..=1) Deep |call| parse_url(&call.text(0)?).ok_or("the text is not a URL")?;
    "urlJoin" (1..=1) Deep |call| join_url(&call.map(0)?);
};

fn clean(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            ".." if root == "/" => {}
            part => parts.push(part),
        }
    }
    if root.is_empty() && parts.is_empty() { ".".into() } else { [root, &parts.join("/")].concat() }
}

/// As Go's net/url does, which unlike a browser changes nothing but the scheme's case.
fn parse_url(url: &str) -> Option<Map> {
    let (rest, fragment) = url.split_once('#').unwrap_or((url, ""));
    let is_scheme = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) = rest.split_once(':').filter(|(name, _)| is_scheme(name)).unwrap_or(("", rest));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (opaque, authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.find('/').map_or(("", rest, ""), |at| ("", &rest[..at], &rest[at..])),
        None if !scheme.is_empty() && !rest.starts_with('/') => (rest, "", ""),
        None if rest.split('/').next()?.contains(':') => return None,
        None => ("", "", rest),
    };
    let (userinfo, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (hostname, port) = host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((host, ""));
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let parts = [
        ("scheme", scheme.to_lowercase()),
        ("userinfo", userinfo.into()),
        ("host", host.into()),
        ("hostname", hostname.trim_matches(['[', ']']).into()),
        ("path", decoded(path)),
        ("query", query.into()),
        ("opaque", opaque.into()),
        ("fragment", decoded(fragment)),
    ];
    let is_valid =
        port.bytes().all(|byte| byte.is_ascii_digit()) && !host.contains(' ') && !url.contains(char::is_control);
    is_valid.then(|| parts.into_iter().map(|(name, part)| (name, part.into())).collect())
}

fn join_url(parts: &Map) -> String {
    let [scheme, userinfo, host, path, query, opaque, fragment] =
        ["scheme", "userinfo", "host", "path", "query", "opaque", "fragment"]
            .map(|name| parts.get(name).as_ref().map(Value::to_string).unwrap_or_default());
    let around = |before: &str, part: &str, after: &str| {
        if part.is_empty() { String::new() } else { [before, part, after].concat() }
    };
    let authority = around("", &userinfo, "@") + &host;
    let middle = if opaque.is_empty() {
        let has_slashes = !authority.is_empty() || (!scheme.is_empty() && !path.is_empty());
        let slash = if host.is_empty() || path.starts_with('/') { "" } else { "/" };
        let path = around(slash, &utf8_percent_encode(&path, IN_PATH).to_string(), "");
        [if has_slashes { "//" } else { "" }, &authority, &path].concat()
    } else {
        opaque
    };
    let fragment = utf8_percent_encode(&fragment, IN_FRAGMENT).to_string();
    [around("", &scheme, ":"), middle, around("?", &query, ""), around("#", &fragment, "")].concat()
}
