//! A variant and its plugin's schema, folded into the tree of a spec's fields.

use std::{collections::BTreeSet, sync::LazyLock};

use elevon_cty::{Attribute, Block, NestedBlock, Nesting, Step, Type};
use elevon_model::FieldPath;
use serde_json::Value;

use super::{
    facts::{Entry, Spelling, Variant},
    scope::Scope,
    template::variables,
};

/// Top-level attributes that are about Terraform, not about the resource.
pub const RESERVED: [&str; 7] = [
    "id",
    "timeouts",
    "deletion_policy",
    "deletion_protection",
    "terraform_labels",
    "effective_labels",
    "effective_annotations",
];

static NO_ENTRY: LazyLock<Entry> = LazyLock::new(Entry::default);

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    /// A scalar or a map, sent as it is.
    Plain(Type),
    Object,
    /// An object in the spec alone. Its children have attributes of their own.
    Wrapper,
    Secret,
    Reference,
    /// An object with one of several keys.
    Choice,
    /// Anything, sent as JSON text.
    Json,
    /// One member of a JSON text that several fields share.
    Member,
    /// An object whose presence means true.
    Marker,
    /// A list of keys and values, for a plugin's map.
    Pairs,
    /// A map, for a plugin's list of keys and values.
    Map,
    /// A map of objects, for a plugin's list of blocks.
    Entries,
    /// A map of `{values: [one]}`, for a plugin's map.
    Values,
    /// Names a Secret that has a key for each attribute of a block.
    Keys,
    /// Accepted, and not sent.
    Ignored,
    /// Upstream has it and the plugin does not, so setting it is refused.
    Unsupported,
}

#[derive(Debug)]
pub struct Field {
    pub key: String,
    /// The plugin's path from the root, or empty.
    pub attribute: String,
    pub form: Form,
    /// Whether the spec has a list here.
    pub many: bool,
    /// Whether the plugin takes more than one.
    pub repeats: bool,
    /// Nothing but this field can give what the plugin requires.
    pub required: bool,
    pub entry: &'static Entry,
    pub about: String,
    pub children: Vec<Field>,
}

/// A member of a plugin's block.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Attribute(&'a Attribute),
    Block(&'a NestedBlock),
}

impl<'a> Part<'a> {
    pub fn all(block: &'a Block) -> impl Iterator<Item = (&'a String, Self)> {
        let attributes = block.attributes.iter().map(|(name, it)| (name, Self::Attribute(it)));
        attributes.chain(block.blocks.iter().map(|(name, it)| (name, Self::Block(it))))
    }

    pub fn at(block: &'a Block, path: &str) -> Option<Self> {
        match path.split_once('.') {
            Some((name, rest)) => Self::at(&block.blocks.get(name)?.block, rest),
            None => block.attributes.get(path).map(Self::Attribute).or(block.blocks.get(path).map(Self::Block)),
        }
    }

    pub fn is_settable(self) -> bool {
        !matches!(self, Self::Attribute(it) if !it.required && !it.optional)
    }

    pub fn is_required(self) -> bool {
        match self {
            Self::Attribute(attribute) => attribute.required,
            Self::Block(nested) => nested.min_items > 0,
        }
    }

    pub fn repeats(self) -> bool {
        match self {
            Self::Attribute(attribute) => matches!(attribute.ty, Type::List(_) | Type::Set(_)),
            Self::Block(nested) => matches!(nested.nesting, Nesting::List | Nesting::Set) && nested.max_items != 1,
        }
    }

    fn form(self) -> Form {
        match self {
            Self::Block(_) => Form::Object,
            Self::Attribute(Attribute { ty: Type::String, sensitive: true, .. }) => Form::Secret,
            Self::Attribute(Attribute { ty: Type::List(ty) | Type::Set(ty), .. }) => Form::Plain(Type::clone(ty)),
            Self::Attribute(attribute) => Form::Plain(attribute.ty.clone()),
        }
    }

    pub fn about(self) -> &'a str {
        match self {
            Self::Attribute(attribute) => &attribute.description,
            Self::Block(nested) => &nested.block.description,
        }
    }
}

/// `ip_cidr_range` becomes `ipCidrRange`. Unlike Upbound's rule, a digit does not start a new word.
pub fn camel(snake: &str) -> String {
    let mut words = snake.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |camel, word| {
        let (initial, rest) = word.split_at_checked(1).unwrap_or_default();
        camel + &initial.to_uppercase() + rest
    })
}

pub fn join(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.into() } else { format!("{parent}.{name}") }
}

/// A path without its indices and keys.
pub fn dotted(path: &[Step]) -> String {
    path.iter().fold(String::new(), |dotted, step| match step {
        Step::Attribute(name) => join(&dotted, name),
        Step::Index(_) | Step::Key(_) => dotted,
    })
}

/// Whether the dotted `path` is `outer`, or inside it.
pub fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Field {
    fn bare(key: &str, form: Form) -> Self {
        let (attribute, many, repeats, required, about, children) = Default::default();
        Self { key: key.into(), attribute, form, many, repeats, required, entry: &NO_ENTRY, about, children }
    }

    /// The part of its attribute's path that is below `base`.
    pub fn below(&self, base: &str) -> &str {
        self.attribute.strip_prefix(base).unwrap_or(&self.attribute).trim_start_matches('.')
    }

    /// Its children's attributes are reached through it without crossing a list.
    pub fn is_flat(&self) -> bool {
        self.form == Form::Wrapper || (self.form == Form::Object && !self.many && !self.repeats)
    }
}

pub fn of(variant: &'static Variant, block: &Block) -> Vec<Field> {
    let builder = Builder::new(variant, block);
    let mut fields = builder.children(block, "", None);
    if variant.name.is_some() || variant.server_id.is_some() {
        let about = "The resource's id in Google Cloud. Giving it says that the resource is this object's to manage.";
        place(&mut fields, "resourceID", |key| Field {
            about: about.into(),
            ..Field::bare(key, Form::Plain(Type::String))
        });
    }
    let mut entries = Vec::from_iter(&variant.fields);
    entries.sort_by_key(|(path, _)| path.matches('.').count());
    for (path, entry) in entries {
        place(&mut fields, path, |key| match &entry.attribute {
            Some(attribute) => builder.field(key, attribute, entry),
            None => Field { entry, ..Field::bare(key, Form::Ignored) },
        });
    }
    for path in &variant.unsupported {
        place(&mut fields, path, |key| Field::bare(key, Form::Unsupported));
    }
    fields
}

/// Puts a field at a spec's path, in place of any that is there, and makes the wrappers on the way.
fn place(fields: &mut Vec<Field>, path: &str, field: impl FnOnce(&str) -> Field) {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    let position = fields.iter().position(|field| field.key == key).unwrap_or_else(|| {
        fields.push(Field::bare(key, Form::Wrapper));
        fields.len() - 1
    });
    if rest.is_empty() { fields[position] = field(key) } else { place(&mut fields[position].children, rest, field) }
}

struct Builder<'a> {
    variant: &'static Variant,
    block: &'a Block,
    /// Attributes that do not appear under their own name.
    claimed: BTreeSet<&'static str>,
    /// Attributes that something other than a field can fill.
    fed: BTreeSet<&'static str>,
}

impl<'a> Builder<'a> {
    fn new(variant: &'static Variant, block: &'a Block) -> Self {
        let entries = || variant.fields.iter().map(|(_, entry)| entry);
        let own = variant.name.iter().chain(&variant.labels).chain(&variant.directives).chain(variant.set.keys());
        let own = own.chain(variant.containers.values().map(|container| &container.attribute)).map(String::as_str);
        let moved = entries().filter(|entry| !entry.alias).filter_map(|entry| entry.attribute.as_deref());
        let claimed = own.clone().chain(moved).chain(variant.hidden.iter().map(String::as_str)).chain(RESERVED);

        let split = entries().flat_map(|entry| {
            entry
                .split
                .iter()
                .flat_map(|split| variables(split))
                .filter(|name| Some(*name) != entry.attribute.as_deref())
        });
        let scopes = Scope::ANNOTATED.into_iter().filter_map(|scope| scope.reference(variant));
        let shared =
            entries().filter(|it| it.alias || entries().filter(|other| other.attribute == it.attribute).count() > 1);
        let fed = own.chain(split).chain(scopes.chain(shared).filter_map(|entry| entry.attribute.as_deref()));
        let fed = fed.chain(variant.defaults.keys().map(String::as_str));
        Self { variant, block, claimed: claimed.collect(), fed: fed.collect() }
    }

    fn children(&self, block: &Block, parent: &str, map_key: Option<&String>) -> Vec<Field> {
        let field = |(name, part): (&String, Part<'_>)| {
            let path = join(parent, name);
            let is_write_only = name.ends_with("_wo") || name.ends_with("_wo_version");
            match part.is_settable() {
                _ if self.claimed.contains(&*path) || is_write_only || Some(name) == map_key => None,
                true => Some(self.field(&camel(name), &path, &NO_ENTRY)),
                // Upstream's schemas list nested outputs, so exported manifests have them.
                false => (!parent.is_empty()).then(|| Field::bare(&camel(name), Form::Ignored)),
            }
        };
        Part::all(block).filter_map(field).collect()
    }

    fn field(&self, key: &str, attribute: &str, entry: &'static Entry) -> Field {
        let part = Part::at(self.block, attribute);
        let form = match entry.spelling {
            _ if entry.targets.is_some() => Form::Reference,
            _ if !entry.one_of.is_empty() => Form::Choice,
            None => part.map_or(Form::Plain(Type::String), Part::form),
            Some(Spelling::String) => Form::Plain(Type::String),
            Some(Spelling::Integer) => Form::Plain(Type::Number),
            Some(Spelling::Boolean) => Form::Plain(Type::Bool),
            Some(Spelling::Secret) => Form::Secret,
            Some(Spelling::Json) => Form::Json,
            Some(Spelling::Member) => Form::Member,
            Some(Spelling::Marker) => Form::Marker,
            Some(Spelling::Pairs) => Form::Pairs,
            Some(Spelling::Map) => Form::Map,
            Some(Spelling::Entries) => Form::Entries,
            Some(Spelling::Values) => Form::Values,
            Some(Spelling::Keys) => Form::Keys,
        };
        let repeats = part.is_some_and(Part::repeats);
        let children = match (part, &form) {
            (Some(Part::Block(it)), Form::Object | Form::Entries | Form::Keys) => {
                self.children(&it.block, attribute, entry.key.as_ref())
            }
            _ => Vec::new(),
        };
        // A block also comes into being through a field that lives elsewhere in the spec.
        let is_reached = |(path, other): &(String, Entry)| {
            other.attribute.as_ref().is_some_and(|it| it != attribute && is_within(it, attribute))
                && !path.split('.').any(|it| it == key)
        };
        let is_fed = self.fed.iter().any(|fed| is_within(fed, attribute)) || self.variant.fields.iter().any(is_reached);
        // Where a field has left its block, the block may be absent.
        let is_at_home = self.variant.fields.iter().all(|(path, other)| {
            !std::ptr::eq(other, entry) || path.matches('.').count() == attribute.matches('.').count()
        });
        Field {
            key: key.into(),
            attribute: attribute.into(),
            many: entry.list.unwrap_or(repeats && !matches!(form, Form::Map | Form::Entries)),
            required: part.is_some_and(Part::is_required) && !is_fed && is_at_home,
            about: part.map_or("", Part::about).into(),
            form,
            repeats,
            entry,
            children,
        }
    }
}

/// Where the spec has the plugin's `path`. Of several fields for one attribute, that which `spec` uses is meant.
pub fn locate<'a>(fields: &'a [Field], spec: &Value, at: &FieldPath, path: &[Step]) -> Option<(FieldPath, &'a Field)> {
    let wanted = dotted(path);
    let found = fields.iter().filter_map(|field| {
        let is_here = !field.attribute.is_empty() && is_within(&wanted, &field.attribute);
        let end = (1..=path.len()).find(|end| is_here && dotted(&path[..*end]) == field.attribute);
        let (own, value) = (at.field(&field.key), &spec[&field.key]);
        let (own, value) = match (end.and_then(|end| path.get(end)), &field.form) {
            (Some(Step::Index(index)), _) if field.many => (own.index(*index), &value[index]),
            (Some(Step::Key(key)), Form::Plain(_)) => (own.field(key), value),
            _ => (own, value),
        };
        let found = locate(&field.children, value, &own, path).or(is_here.then_some((own, field)))?;
        Some(((found.1.attribute.len(), !value.is_null()), found))
    });
    found.max_by_key(|(rank, _)| *rank).map(|(_, found)| found)
}
