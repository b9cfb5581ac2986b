use std::fmt;
use std::sync::Arc;

use elevon_model::ObjectKey;
use serde_json::{Value, json};

/// A hundred of them must fit in a status.
const LONGEST_MESSAGE: usize = 4000;

/// Config Sync's error codes, which its users search for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    NestedNamespace = 1003,
    MisplacedSelector = 1004,
    BadManagement = 1005,
    Unparsable = 1006,
    NotInheritable = 1007,
    OtherNamespace = 1009,
    ReservedAnnotation = 1010,
    ReservedLabel = 1011,
    UnknownSelector = 1013,
    InvalidSelector = 1014,
    MissingRepo = 1017,
    MisnamedNamespace = 1020,
    UnknownKind = 1021,
    DeclaredTwice = 1029,
    MissingName = 1031,
    HierarchyOnly = 1032,
    InvalidName = 1036,
    WrongFolder = 1039,
    NoNamespaceBelow = 1044,
    DeclaresStatus = 1045,
    DefinitionInUse = 1047,
    NamespaceOnClusterObject = 1052,
    BadAnnotation = 1054,
    OutsideNamespace = 1058,
    ManagedElsewhere = 1060,
    InvalidSpec = 1061,
    TwoClusterSelectors = 1066,
    Rendering = 1068,
    DeclaresItself = 1069,
    ApiServer = 2002,
    Source = 2004,
    Fight = 2005,
    PruneHeld = 2006,
    Apply = 2009,
    Forbidden = 2013,
}

/// Why a commit, or one object of it, is not synced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub code: Code,
    pub what: String,
    /// The object, and its `apiVersion`.
    pub object: Option<Box<(ObjectKey, Arc<str>)>>,
    /// A file of the source, and a line of it.
    pub place: Option<(Arc<str>, usize)>,
}

impl Fault {
    pub fn new(code: Code, what: impl ToString) -> Self {
        let mut what = what.to_string();
        what.truncate(what.floor_char_boundary(LONGEST_MESSAGE));
        Self { code, what, object: None, place: None }
    }

    #[must_use]
    pub fn about(self, key: &ObjectKey, api_version: &str) -> Self {
        Self { object: Some(Box::new((key.clone(), api_version.into()))), ..self }
    }

    #[must_use]
    pub fn at(self, path: &Arc<str>, line: usize) -> Self {
        Self { place: Some((path.clone(), line)), ..self }
    }

    /// Without its place.
    pub fn message(&self) -> String {
        self.sentence("")
    }

    fn sentence(&self, place: &str) -> String {
        let object = self.object.as_ref().map(|it| format!("{}: ", it.0)).unwrap_or_default();
        format!("KNV{}: {place}{object}{}", self.code as u16, self.what)
    }

    /// One entry of a status's `errors`.
    pub(crate) fn to_status(&self) -> Value {
        let mut entry = json!({"code": (self.code as u16).to_string(), "errorMessage": self.to_string()});
        let mut resource = json!({});
        self.place.as_ref().inspect(|(path, _)| resource["sourcePath"] = json!(path));
        if let Some((key, api_version)) = self.object.as_deref() {
            let version = api_version.rsplit('/').next();
            resource["gvk"] = json!({"group": key.kind.group, "version": version, "kind": key.kind.kind});
            resource["name"] = json!(key.name);
            key.namespace.as_ref().inspect(|namespace| resource["namespace"] = json!(namespace));
        }
        if resource != json!({}) {
            entry["errorResources"] = json!([resource]);
        }
        entry
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self.sentence(&self.place.as_ref().map(|(path, line)| format!("{path}:{line}: ")).unwrap_or_default()),
        )
    }
}
