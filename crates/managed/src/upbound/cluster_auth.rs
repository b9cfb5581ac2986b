//! The one kind that has no plugin type: it publishes a kubeconfig with a short-lived token for an EKS cluster.

use std::{collections::BTreeMap, time::Duration};

use elevon_cty::{Attribute, Block, Type};
use elevon_model::FieldPath;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    connection::{decoded, kubeconfig},
    controls::duration,
    facts::Fields,
};
use crate::{Query, Trouble, json::text};

/// A token lasts fifteen minutes.
const LONGEST_PERIOD: Duration = Duration::from_secs(600);

pub fn facts() -> Fields {
    let facts = json!({
        "id": {"omit": true},
        "cluster_name": {"ref": {"to": "eks/Cluster", "value": "{name}{s.status|require(ACTIVE)}"}},
        "refresh_period": {"local": true, "type": "string", "default": "10m0s"},
    });
    Fields::deserialize(facts).unwrap_or_default()
}

pub fn schema() -> Block {
    let attribute =
        |computed: bool| Attribute { ty: Type::String, computed, optional: !computed, ..Attribute::default() };
    let attributes = [("region", false), ("cluster_name", false), ("last_refresh_time", true)];
    Block {
        attributes: attributes.map(|(name, computed)| (name.into(), attribute(computed))).into(),
        ..Block::default()
    }
}

pub fn refresh_period(object: &Value) -> Result<Duration, Trouble> {
    let field = FieldPath::dotted("spec.forProvider.refreshPeriod");
    let period = duration(&object["spec"]["forProvider"]["refreshPeriod"], field)?;
    Ok(period.unwrap_or(LONGEST_PERIOD).min(LONGEST_PERIOD))
}

pub fn queries(config: &Value) -> Vec<Query> {
    let arguments = json!({"name": config["cluster_name"], "region": config["region"]});
    ["aws_eks_cluster", "aws_eks_cluster_auth"]
        .map(|source| Query { source: source.into(), arguments: arguments.clone() })
        .into()
}

/// `state` holds the attributes of both answers.
pub fn details(state: &Value) -> BTreeMap<String, Vec<u8>> {
    let (endpoint, authority) = (text(&state["endpoint"]), &state["certificate_authority"][0]["data"]);
    let kubeconfig = kubeconfig(&text(&state["name"]), &endpoint, authority, &json!({"token": state["token"]}));
    [("kubeconfig", kubeconfig.into()), ("endpoint", endpoint.into()), ("clusterCA", decoded(authority))]
        .map(|(key, value)| (key.to_owned(), value))
        .into()
}
