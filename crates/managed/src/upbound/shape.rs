//! A plugin's schema and a row's facts, folded into one tree of fields. Everything else walks that tree.

use std::collections::BTreeMap;

use elevon_cty::{Attribute, Block, Nesting, Step, Type};
use elevon_model::{FieldPath, GroupKind, Segment};

use super::{
    Cloud, Kind,
    facts::{FieldFacts, Version},
    template::Template,
};

/// A type, with `Object` standing for the field's children.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    String,
    Number,
    Bool,
    Dynamic,
    Object,
    List(Box<Form>),
    Set(Box<Form>),
    Map(Box<Form>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Input,
    Output,
    /// In the manifest only.
    Local,
    /// In an old version's manifest only, perhaps standing for another attribute.
    Removed,
    /// Upstream has it and this plugin does not, so setting it is refused.
    Unsupported,
}

#[derive(Clone, Debug)]
pub struct Field {
    /// The plugin's name for it.
    pub attribute: String,
    /// The manifest's name for it.
    pub key: String,
    pub form: Form,
    pub plugin_form: Form,
    pub role: Role,
    pub required: bool,
    /// The plugin keeps the cloud's value when the configuration has none.
    pub computed: bool,
    pub sensitive: bool,
    pub write_only: bool,
    pub identifier: bool,
    pub reference: Option<Reference>,
    pub facts: FieldFacts,
    pub about: String,
    pub children: Vec<Field>,
}

#[derive(Clone, Debug)]
pub struct Reference {
    pub ref_key: String,
    pub selector_key: String,
    /// The kind, then its alias.
    pub targets: Vec<GroupKind>,
    /// A target's external name is its own name unless it says otherwise.
    pub target_is_seeded: bool,
    pub value: Template,
}

impl Form {
    fn parse(text: &str) -> Self {
        let inner = |prefix| text.strip_prefix(prefix)?.strip_suffix(')').map(|inner| Box::new(Self::parse(inner)));
        let collection =
            || inner("list(").map(Self::List).or(inner("set(").map(Self::Set)).or(inner("map(").map(Self::Map));
        match text {
            "string" => Self::String,
            "number" | "integer" => Self::Number,
            "bool" => Self::Bool,
            "object" => Self::Object,
            _ => collection().unwrap_or(Self::Dynamic),
        }
    }

    fn nested(nesting: Nesting) -> Self {
        match nesting {
            Nesting::Single | Nesting::Group => Self::Object,
            Nesting::List => Self::List(Self::Object.into()),
            Nesting::Set => Self::Set(Self::Object.into()),
            Nesting::Map => Self::Map(Self::Object.into()),
        }
    }

    /// Also the members of the object at its core, if there is one.
    fn of(ty: &Type) -> (Self, Option<&BTreeMap<String, Type>>) {
        let around = |wrap: fn(Box<Self>) -> Self, inner| {
            let (form, members) = Self::of(inner);
            (wrap(form.into()), members)
        };
        match ty {
            Type::String => (Self::String, None),
            Type::Number => (Self::Number, None),
            Type::Bool => (Self::Bool, None),
            Type::Dynamic | Type::Tuple(_) => (Self::Dynamic, None),
            Type::Object(members) => (Self::Object, Some(members)),
            Type::List(inner) => around(Self::List, inner),
            Type::Set(inner) => around(Self::Set, inner),
            Type::Map(inner) => around(Self::Map, inner),
        }
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self, Self::String | Self::Number | Self::Bool)
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Self::List(_) | Self::Set(_))
    }
}

impl Field {
    pub fn holds_secret(&self) -> bool {
        self.sensitive || self.children.iter().any(Self::holds_secret)
    }

    /// Its own key, then those of its reference and selector.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        [&self.key].into_iter().chain(self.reference.iter().flat_map(|it| [&it.ref_key, &it.selector_key]))
    }
}

/// `ipv6_cidr_block` becomes `ipv6CidrBlock`.
pub fn camel(snake: &str) -> String {
    let mut words = snake.split('_');
    let mut camel = words.next().unwrap_or_default().to_lowercase();
    for word in words {
        let mut capital = true;
        for letter in word.chars() {
            camel.push(if capital { letter.to_ascii_uppercase() } else { letter });
            capital = letter.is_ascii_digit();
        }
    }
    camel
}

pub fn by_attribute<'a>(fields: &'a [Field], attribute: &str) -> Option<&'a Field> {
    fields.iter().find(|field| field.attribute == attribute)
}

/// Where the manifest has the plugin's `path`, and the deepest field on the way.
pub fn locate<'a>(mut fields: &'a [Field], path: &[Step]) -> (FieldPath, Option<&'a Field>) {
    let (mut spelled, mut last) = (FieldPath::default(), None::<&Field>);
    for (position, step) in path.iter().enumerate() {
        match step {
            Step::Index(_) if last.is_some_and(|field| field.form == Form::Object) => {}
            Step::Index(index) => spelled.0.push(Segment::Index(*index)),
            Step::Key(key) => spelled.0.push(Segment::Field(key.clone())),
            Step::Attribute(name) => {
                // An old version shows as a list what the plugin holds as one object.
                if last.is_some_and(|field| field.form.is_list()) && !matches!(path[position - 1], Step::Index(_)) {
                    spelled.0.push(Segment::Index(0));
                }
                last = by_attribute(fields, name);
                fields = last.map_or(&[], |field| &field.children);
                spelled.0.push(Segment::Field(last.map_or_else(|| camel(name), |field| field.key.clone())));
            }
        }
        if last.is_some_and(|field| field.sensitive) {
            break;
        }
    }
    (spelled, last)
}

/// A table's path, such as `oidc.0.name`.
pub fn steps(dotted: &str) -> Vec<Step> {
    dotted.split('.').map(|it| it.parse().map_or_else(|_| Step::Attribute(it.into()), Step::Index)).collect()
}

/// The fields of one version of a kind.
pub fn of_kind(kind: &Kind, version: &Version, block: &Block) -> Vec<Field> {
    let mut members = Member::of_block(block);
    members.retain(|name, member| *name != "timeouts" || !matches!(member.children, Children::Block(_)));
    if !kind.is_tofu() || members.get("id").is_none_or(|id| id.computed) {
        let sensitive = members.get("id").is_some_and(|id| id.sensitive);
        members.insert("id", Member { computed: true, optional: false, sensitive, ..Member::plain(Form::String) });
    }
    if kind.is_on(Cloud::Aws) {
        members.entry("tags_all").and_modify(|member| (member.optional, member.computed) = (false, true));
        members.entry("region").and_modify(|member| (member.optional, member.computed) = (false, false));
    }
    let facts = kind.row.fields.0.iter().chain(&version.fields.0).map(|(path, facts)| (path.as_str(), facts)).collect();
    Builder { kind: Some(kind), lists: version.lists, facts }.fields(members, "")
}

/// The fields of a plugin's own configuration.
pub fn of_block(block: &Block) -> Vec<Field> {
    Builder { kind: None, lists: false, facts: BTreeMap::new() }.fields(Member::of_block(block), "")
}

/// What attributes, nested blocks and the members of object types have in common.
struct Member<'a> {
    form: Form,
    optional: bool,
    computed: bool,
    sensitive: bool,
    write_only: bool,
    /// A block that holds one element at most.
    single: bool,
    about: &'a str,
    children: Children<'a>,
}

enum Children<'a> {
    None,
    Block(&'a Block),
    Attributes(&'a BTreeMap<String, Attribute>),
    Types(&'a BTreeMap<String, Type>),
}

impl<'a> Member<'a> {
    fn plain(form: Form) -> Self {
        let (computed, sensitive, write_only, single) = Default::default();
        Self { form, optional: true, computed, sensitive, write_only, single, about: "", children: Children::None }
    }

    fn of_type(ty: &'a Type) -> Self {
        let (form, members) = Form::of(ty);
        Self { children: members.map_or(Children::None, Children::Types), ..Self::plain(form) }
    }

    fn of_attributes(attributes: &'a BTreeMap<String, Attribute>) -> BTreeMap<&'a str, Self> {
        let member = |attribute: &'a Attribute| {
            let Attribute { optional, computed, sensitive, write_only, .. } = *attribute;
            let typed = Self::of_type(&attribute.ty);
            let children = attribute.nested.as_ref().map_or(typed.children, |it| Children::Attributes(&it.attributes));
            Self { optional, computed, sensitive, write_only, about: &attribute.description, children, ..typed }
        };
        attributes.iter().map(|(name, attribute)| (name.as_str(), member(attribute))).collect()
    }

    fn of_block(block: &'a Block) -> BTreeMap<&'a str, Self> {
        let mut members = Self::of_attributes(&block.attributes);
        members.extend(block.blocks.iter().map(|(name, nested)| {
            let member = Self {
                optional: nested.min_items == 0,
                single: nested.max_items == 1 || matches!(nested.nesting, Nesting::Single | Nesting::Group),
                about: &nested.block.description,
                children: Children::Block(&nested.block),
                ..Self::plain(Form::nested(nested.nesting))
            };
            (name.as_str(), member)
        }));
        members
    }

    fn children(&self) -> BTreeMap<&'a str, Self> {
        let inherit = |ty| Self { optional: self.optional, computed: self.computed, ..Self::of_type(ty) };
        match self.children {
            Children::None => BTreeMap::new(),
            Children::Block(block) => Self::of_block(block),
            Children::Attributes(attributes) => Self::of_attributes(attributes),
            Children::Types(types) => types.iter().map(|(name, ty)| (name.as_str(), inherit(ty))).collect(),
        }
    }
}

struct Builder<'a> {
    kind: Option<&'a Kind>,
    lists: bool,
    facts: BTreeMap<&'a str, &'a FieldFacts>,
}

impl<'a> Builder<'a> {
    /// `prefix` is the parent's path and a dot.
    fn fields(&self, mut members: BTreeMap<&'a str, Member<'a>>, prefix: &str) -> Vec<Field> {
        let mut unsupported = Vec::new();
        for (path, facts) in self.facts.iter().filter(|(path, _)| path.starts_with(prefix)) {
            let name = &path[prefix.len()..];
            let lacking = facts.absent && !facts.status && !members.contains_key(name);
            if !name.contains('.') && (facts.local || facts.removed || lacking) {
                members.insert(name, Member::plain(Form::Dynamic));
                unsupported.extend(lacking.then_some(name));
            }
        }
        let field = |(name, member)| self.field(name, &member, prefix, unsupported.contains(&name));
        members.into_iter().filter_map(field).collect()
    }

    fn field(&self, name: &str, member: &Member<'a>, prefix: &str, unsupported: bool) -> Option<Field> {
        let path = format!("{prefix}{name}");
        let facts = self.facts.get(&*path).map(|facts| FieldFacts::clone(facts)).unwrap_or_default();
        if facts.omit {
            return None;
        }
        let role = match facts {
            _ if unsupported => Role::Unsupported,
            FieldFacts { local: true, .. } => Role::Local,
            FieldFacts { removed: true, .. } => Role::Removed,
            FieldFacts { status: true, .. } => Role::Output,
            FieldFacts { input: false, .. } if member.computed && !member.optional => Role::Output,
            _ => Role::Input,
        };
        let form = match (facts.form.as_deref().map(Form::parse), facts.embed.unwrap_or(member.single)) {
            _ if unsupported => Form::Dynamic,
            (_, true) if !self.lists => Form::Object,
            (None, _) if member.single && member.form == Form::Object => Form::List(Form::Object.into()),
            (form, _) => form.unwrap_or_else(|| member.form.clone()),
        };
        // A write-only value is a secret even where its plugin does not say so.
        let untabled = self.kind.is_none_or(Kind::is_tofu);
        let sensitive = facts.sensitive.unwrap_or(member.sensitive || (untabled && member.write_only));
        let key = facts.name.as_deref().map(str::to_owned);
        Some(Field {
            attribute: name.into(),
            key: key.unwrap_or_else(|| camel(name) + if sensitive { "SecretRef" } else { "" }),
            plugin_form: if member.form == Form::Dynamic { form.clone() } else { member.form.clone() },
            role,
            required: facts.required
                || !(member.optional || member.computed || facts.optional || facts.reference.is_some()),
            computed: member.computed,
            sensitive,
            write_only: member.write_only,
            identifier: self.kind.is_some_and(|kind| {
                kind.row.identifiers.iter().any(|it| it == name) || (name == "region" && kind.is_on(Cloud::Aws))
            }),
            reference: self.reference(name, &form, &facts),
            about: member.about.into(),
            children: if unsupported { Vec::new() } else { self.fields(member.children(), &format!("{path}.")) },
            form,
            facts,
        })
    }

    fn reference(&self, name: &str, form: &Form, facts: &FieldFacts) -> Option<Reference> {
        let reference = facts.reference.as_ref()?;
        let targets = self.kind?.targets(&reference.to);
        let suffix = if form.is_list() { "Refs" } else { "Ref" };
        Some(Reference {
            ref_key: reference.field.clone().unwrap_or_else(|| camel(name) + suffix),
            selector_key: reference.selector.clone().unwrap_or_else(|| camel(name) + "Selector"),
            target_is_seeded: targets.iter().any(|target| target.row.external_name.seed),
            targets: targets.iter().map(Kind::group_kind).collect(),
            value: reference.value.clone().unwrap_or_else(|| "{name}".into()),
        })
    }
}
