//! What a request asks for, read from its method and URL.

use http::Method;
use percent_encoding::percent_decode_str;

use crate::selector;
use crate::status::{Result, Status};

/// What access rules and the audit log know of a request.
#[derive(Debug, Default, Clone)]
pub struct Attributes {
    pub verb: String,
    /// Set only if the request is not for a resource.
    pub path: String,
    pub group: String,
    pub version: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

impl Attributes {
    pub fn of(method: &Method, path: &str, query: &Query) -> Self {
        let decoded = percent_decode_str(path).decode_utf8_lossy();
        let parts: Vec<_> = decoded.trim_matches('/').split('/').collect();
        let (group, version, rest) = match parts[..] {
            _ if parts.contains(&"") => ("", "", &[][..]),
            ["api", version, ref rest @ ..] => ("", version, rest),
            ["apis", group, version, ref rest @ ..] => (group, version, rest),
            _ => ("", "", &[][..]),
        };
        let (old_style_watch, rest) = match rest {
            ["watch", rest @ ..] if method == Method::GET => (true, rest),
            _ => (false, rest),
        };
        let (namespace, rest) = match *rest {
            ["namespaces", name] | ["namespaces", name, "status" | "finalize"] if group.is_empty() => (name, rest),
            ["namespaces", namespace, _, ..] => (namespace, &rest[2..]),
            _ => ("", rest),
        };
        let Some(resource) = rest.first() else {
            return Self { verb: method.as_str().to_lowercase(), path: decoded.into(), ..Self::default() };
        };
        let mut name = rest.get(1).copied().unwrap_or_default().to_owned();
        let verb = match (method.as_str(), name.is_empty()) {
            _ if old_style_watch => "watch",
            ("GET" | "HEAD", true) if query.flag("watch") => "watch",
            ("GET" | "HEAD", true) => "list",
            ("GET" | "HEAD", false) => "get",
            ("POST", _) => "create",
            ("PUT", _) => "update",
            ("PATCH", _) => "patch",
            ("DELETE", true) => "deletecollection",
            ("DELETE", false) => "delete",
            _ => "",
        };
        // So that a rule for one name lets its holder watch that object.
        if name.is_empty() && matches!(verb, "list" | "watch") {
            let mut terms = selector::parse_fields(query.get("fieldSelector")).unwrap_or_default().into_iter();
            name = terms.find(|term| term.field == "metadata.name" && term.equal).map_or(name, |term| term.value);
        }
        Self {
            verb: verb.into(),
            path: String::new(),
            group: group.into(),
            version: version.into(),
            resource: (*resource).into(),
            subresource: rest.get(2..).unwrap_or_default().join("/"),
            namespace: namespace.into(),
            name,
        }
    }

    pub fn is_resource(&self) -> bool {
        self.path.is_empty()
    }

    /// The resource as access rules name it.
    pub fn full_resource(&self) -> String {
        if self.subresource.is_empty() {
            self.resource.clone()
        } else {
            format!("{}/{}", self.resource, self.subresource)
        }
    }
}

#[derive(Debug, Default, Clone)]
pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(query: &str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn choice(&self, name: &str) -> Option<bool> {
        self.all(name).next().map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn flag(&self, name: &str) -> bool {
        self.choice(name) == Some(true)
    }

    /// A count, where zero and less mean the same as none.
    pub fn count(&self, name: &str) -> Result<Option<u64>> {
        let Some(text) = self.all(name).next().filter(|text| !text.is_empty()) else { return Ok(None) };
        let invalid = |_| Status::bad_request(format_args!("strconv.ParseInt: parsing {text:?}: invalid syntax"));
        Ok(u64::try_from(text.parse::<i64>().map_err(invalid)?).ok().filter(|count| *count > 0))
    }
}

#[test]
fn urls_are_read_as_kubernetes_reads_them() {
    for (method, url, expected) in [
        ("GET", "/api/v1", "get||||"),
        ("GET", "/api/v1/secrets?watch=1", "watch|secrets|||"),
        ("GET", "/api/v1/namespaces/a", "get|namespaces||a|a"),
        ("PUT", "/api/v1/namespaces/a/finalize", "update|namespaces|finalize|a|a"),
        ("GET", "/api/v1/namespaces/a/secrets?fieldSelector=metadata.name%3Db", "list|secrets||a|b"),
        ("GET", "/api/v1/watch/namespaces/a/secrets/b", "watch|secrets||a|b"),
        ("DELETE", "/apis/x.io/v1/namespaces/a/things/", "deletecollection|things||a|"),
        ("PATCH", "/apis/x.io/v1/things/system%3Aa/status", "patch|things|status||system:a"),
        ("GET", "/api/v1/namespaces//secrets", "get||||"),
    ] {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let it = Attributes::of(&method.parse().unwrap(), path, &Query::parse(query));
        assert_eq!([it.verb, it.resource, it.subresource, it.namespace, it.name].join("|"), expected, "{url}");
    }
}
