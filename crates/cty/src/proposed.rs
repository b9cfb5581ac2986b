//! What a client does to values on their way into and out of a plan.

use crate::schema::Members;
use crate::{Attribute, Block, Nesting, Value};

impl Block {
    /// The configuration, with the prior value of each computed attribute that it leaves out. Plugins plan from this.
    pub fn proposed(&self, prior: &Value, config: &Value) -> Value {
        propose(self.members(), prior, config)
    }

    /// Repairs what plugins of the legacy type system return: their nested blocks can be null. An unknown one must
    /// stay unknown: the plugin would take a block of unknown members for a block that the user wrote.
    pub fn normalise_legacy(&self, value: &mut Value) {
        let Value::Object(members) = value else { return };
        for (name, nested) in &self.blocks {
            let Some(value) = members.get_mut(name) else { continue };
            if value.is_null() {
                *value = nested.absent();
            }
            if !nested.block.blocks.is_empty() {
                *value = nested.nesting.map(value, |object| {
                    let mut object = object.clone();
                    nested.block.normalise_legacy(&mut object);
                    object
                });
            }
        }
    }
}

fn propose(members: Members, prior: &Value, config: &Value) -> Value {
    if !matches!(config, Value::Object(_)) {
        return config.clone();
    }
    members.object(
        |name, attribute| propose_attribute(attribute, prior.get(name), config.get(name)),
        |name, nested| propose_nested(nested.block.members(), nested.nesting, prior.get(name), config.get(name)),
    )
}

fn propose_attribute(attribute: &Attribute, prior: &Value, config: &Value) -> Value {
    match &attribute.nested {
        _ if attribute.write_only => Value::Null,
        // Only a configuration can have set what is not computed, so the user has removed this.
        Some(_) if config.is_null() && attribute.optional && was_configured(attribute, prior) => Value::Null,
        _ if config.is_null() && attribute.computed => prior.clone(),
        Some(nested) => propose_nested(nested.members(), nested.nesting, prior, config),
        None => config.clone(),
    }
}

fn was_configured(attribute: &Attribute, prior: &Value) -> bool {
    let Some(nested) = &attribute.nested else { return false };
    let holds_input = |object: &Value| {
        nested.attributes.iter().any(|(name, member)| {
            !object.get(name).is_null() && (!member.computed || was_configured(member, object.get(name)))
        })
    };
    match nested.nesting {
        Nesting::Single | Nesting::Group => holds_input(prior),
        Nesting::List | Nesting::Set | Nesting::Map => prior.children().any(holds_input),
    }
}

fn propose_nested(members: Members, nesting: Nesting, prior: &Value, config: &Value) -> Value {
    match (nesting, config) {
        (Nesting::Single | Nesting::Group, _) => propose(members, prior, config),
        (_, Value::Map(entries)) => Value::Map(
            entries.iter().map(|(key, entry)| (key.clone(), propose(members, prior.get(key), entry))).collect(),
        ),
        (Nesting::Set, _) => {
            let mut unused: Vec<&Value> = prior.elements().iter().collect();
            config.map_children(|element| {
                let position = unused.iter().position(|prior| could_come_from(members, prior, element));
                propose(members, position.map_or(&Value::Null, |position| unused.remove(position)), element)
            })
        }
        _ => {
            let mut priors = prior.elements().iter();
            config.map_children(|element| propose(members, priors.next().unwrap_or(&Value::Null), element))
        }
    }
}

/// Whether `prior` differs from `config` only in computed attributes that `config` leaves out.
fn could_come_from(members: Members, prior: &Value, config: &Value) -> bool {
    let nested = |members, nesting, prior: &Value, config: &Value| match nesting {
        _ if prior.is_null() || config.is_null() => prior == config,
        Nesting::Single | Nesting::Group => could_come_from(members, prior, config),
        // Nothing pairs up the elements of a set within a set.
        Nesting::Set => prior == config,
        Nesting::List | Nesting::Map => {
            prior.children().count() == config.children().count()
                && prior
                    .children()
                    .zip(config.children())
                    .all(|(prior, config)| could_come_from(members, prior, config))
        }
    };
    let attributes_match = members.attributes.iter().all(|(name, attribute)| {
        let (prior, config) = (prior.get(name), config.get(name));
        match &attribute.nested {
            _ if attribute.write_only || (attribute.computed && config.is_null()) => true,
            Some(inner) => nested(inner.members(), inner.nesting, prior, config),
            None => prior == config,
        }
    });
    attributes_match
        && members
            .blocks
            .iter()
            .all(|(name, it)| nested(it.block.members(), it.nesting, prior.get(name), config.get(name)))
}
