use elevon_model::GroupKind;

use super::{
    DOMAIN,
    facts::{Row, Variant, row, rows},
};

/// One kind of Config Connector's, before its plugin's schemas are known.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub(super) row: &'static Row,
}

impl Kind {
    /// Those that are served.
    pub fn all() -> impl Iterator<Item = Self> {
        rows().iter().filter(|row| row.unmapped.is_none()).map(|row| Self { row })
    }

    pub fn find(wanted: &GroupKind) -> Option<Self> {
        let kind = wanted.group.ends_with(DOMAIN).then(|| Self::named(&wanted.kind))??;
        (kind.row.unmapped.is_none() && kind.group() == *wanted.group).then_some(kind)
    }

    /// Served or not.
    pub(super) fn named(name: &str) -> Option<Self> {
        row(name).map(|row| Self { row })
    }

    /// The kinds of which an object may be what a reference to this kind names: itself, then its other names.
    pub(super) fn with_aliases(self) -> impl Iterator<Item = Self> {
        let aliases = Self::all().filter(move |it| it.row.alias_of.as_deref() == Some(self.name()));
        std::iter::once(self).chain(aliases)
    }

    pub fn name(self) -> &'static str {
        &self.row.kind
    }

    pub fn group(self) -> String {
        format!("{}.{DOMAIN}", self.row.group)
    }

    pub fn group_kind(self) -> GroupKind {
        GroupKind::new(&self.group(), self.name())
    }

    pub fn plural(self) -> String {
        self.row.plural.clone()
    }

    pub fn version_names(self) -> impl Iterator<Item = &'static str> {
        self.row.versions.iter().map(String::as_str)
    }

    pub fn storage_version(self) -> &'static str {
        self.version_names().next().unwrap_or_default()
    }

    /// One for each variant. An IAM kind has none of its own.
    pub fn plugin_types(self) -> impl Iterator<Item = &'static str> {
        self.variants().iter().map(|variant| variant.plugin_type.as_str())
    }

    pub(super) fn variants(self) -> &'static [Variant] {
        &self.row.alias_of.as_deref().and_then(row).unwrap_or(self.row).variants
    }
}
