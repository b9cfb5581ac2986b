//! An object as the store holds it: JSON text, split so that its metadata can be read alone.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::Failure;
use crate::json::Json;

/// Bodies from this size up are compressed, on disk and in the watch history alike.
const COMPRESS_FROM: usize = 8 << 10;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    /// The plural and the group, such as `secrets` or `roles.rbac.authorization.k8s.io`.
    pub resource: Arc<str>,
    /// `namespace/name`, which sorts as Kubernetes lists.
    pub path: String,
}

impl Key {
    pub fn new(resource: impl Into<Arc<str>>, namespace: &str, name: &str) -> Self {
        Self { resource: resource.into(), path: format!("{namespace}/{name}") }
    }

    pub fn namespace(&self) -> &str {
        self.path.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.path.split_once('/').map_or("", |(_, name)| name)
    }
}

/// The version and the schema that an object was written under.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    pub version: String,
    /// A fingerprint: while it matches the kind's, the object needs no pruning or defaulting.
    pub schema: i64,
}

#[derive(Debug, Clone)]
pub struct Record {
    pub key: Key,
    /// Zero until the record is committed.
    pub revision: u64,
    pub layout: Layout,
    /// `metadata`, less `resourceVersion`.
    pub metadata: Vec<u8>,
    /// Everything but `apiVersion`, `kind` and `metadata`; empty if only the metadata was read.
    pub body: Vec<u8>,
    /// For a CRD, the little that the server must know of it without reading its schemas.
    pub summary: Option<Vec<u8>>,
}

/// The metadata that the server itself acts on.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Owner>,
    pub deletion_timestamp: Option<String>,
}

#[derive(Debug, Default, Clone, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub block_owner_deletion: bool,
}

impl Meta {
    pub fn is_guarded(&self) -> bool {
        self.labels.contains_key(crate::hooks::GUARDED)
    }

    pub fn deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }
}

impl Record {
    pub fn new(key: Key, layout: Layout, object: &Value) -> Result<Self, Failure> {
        let without = |value: &Value, left_out: &[&str]| {
            let kept = value.entries().filter(|(name, _)| !left_out.contains(&name.as_str()));
            let mut text = Vec::with_capacity(1024);
            serde::Serializer::collect_map(&mut serde_json::Serializer::new(&mut text), kept).map(|()| text)
        };
        let mut metadata = without(&object["metadata"], &["resourceVersion"])?;
        let mut body = without(object, &["apiVersion", "kind", "metadata"])?;
        if body.len() >= COMPRESS_FROM {
            body = zstd::bulk::compress(&body, 1)?;
        }
        metadata.shrink_to_fit();
        body.shrink_to_fit();
        Ok(Self { key, revision: 0, layout, metadata, body, summary: None })
    }

    pub fn meta(&self) -> Meta {
        serde_json::from_slice(&self.metadata).unwrap_or_default()
    }

    pub fn same_content(&self, other: &Self) -> bool {
        (&self.layout, &self.metadata, &self.body) == (&other.layout, &other.metadata, &other.body)
    }

    /// Roughly the memory that the record takes.
    pub fn weight(&self) -> usize {
        256 + self.metadata.len() + self.body.len() + self.summary.as_ref().map_or(0, Vec::len)
    }

    /// The length of the object as JSON, give or take its kind.
    pub fn size(&self) -> usize {
        let inflated = zstd::zstd_safe::get_frame_content_size(&self.body).ok().flatten();
        self.metadata.len() + inflated.map_or(self.body.len(), |size| size as usize)
    }

    pub fn body_text(&self) -> Result<Cow<'_, [u8]>, Failure> {
        Ok(match &self.body[..] {
            [] => Cow::Borrowed(b"{}"),
            body if body.starts_with(&ZSTD_MAGIC) => Cow::Owned(zstd::bulk::decompress(body, self.size())?),
            body => Cow::Borrowed(body),
        })
    }

    pub fn metadata_value(&self) -> Result<Value, Failure> {
        let mut metadata: Value = serde_json::from_slice(&self.metadata)?;
        if self.revision > 0 {
            metadata["resourceVersion"] = self.revision.to_string().into();
        }
        Ok(metadata)
    }

    /// The object, without `apiVersion` and `kind`.
    pub fn value(&self) -> Result<Value, Failure> {
        let mut object: Value = serde_json::from_slice(&self.body_text()?)?;
        object["metadata"] = self.metadata_value()?;
        Ok(object)
    }

    /// Appends the object as JSON without parsing it. The names are DNS labels, so they need no escaping.
    pub fn write(&self, type_names: Option<(&str, &str)>, with_body: bool, out: &mut Vec<u8>) -> Result<(), Failure> {
        out.push(b'{');
        if let Some((api_version, kind)) = type_names {
            write!(out, r#""apiVersion":"{api_version}","kind":"{kind}","#)?;
        }
        out.extend_from_slice(br#""metadata":"#);
        out.extend_from_slice(&self.metadata);
        if self.revision > 0 {
            out.pop();
            write!(out, r#","resourceVersion":"{}"}}"#, self.revision)?;
        }
        let body = if with_body { self.body_text()? } else { Cow::default() };
        match &body[..] {
            [b'{', fields @ ..] if fields != b"}" => {
                out.push(b',');
                out.extend_from_slice(fields);
            }
            _ => out.push(b'}'),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #[test]
        fn spliced_text_is_the_object(fields in prop::collection::btree_map("x.{0,5}", ".{0,9}", 0..4), copies in prop::sample::select(&[1, 1, 1, 600][..])) {
            let mut object = json!(fields.iter().map(|(k, v)| (k, v.repeat(copies))).collect::<BTreeMap<_, _>>());
            object["metadata"] = json!({"name": "a", "resourceVersion": "7"});
            let layout = Layout { version: "v1".into(), schema: 0 };
            let record = Record { revision: 7, ..Record::new(Key::new("r", "", "a"), layout, &object).unwrap() };
            prop_assert_eq!(&record.value().unwrap(), &object);

            let mut text = Vec::new();
            record.write(Some(("v1", "K")), true, &mut text).unwrap();
            (object["apiVersion"], object["kind"]) = ("v1".into(), "K".into());
            prop_assert_eq!(serde_json::from_slice::<Value>(&text).unwrap(), object);
        }
    }
}
