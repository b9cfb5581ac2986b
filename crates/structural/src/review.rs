//! Checking a manifest away from any server, in words meant for its author.

use elevon_model::{FieldPath, Problem, closest};
use serde_json::Value;

use crate::{FieldError, Reason, Schema, meta, names::NameRule};

const TYPE_NAMES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

impl Schema {
    /// Everything for which a server with strict field validation would refuse to create `manifest`, which is left as
    /// it would be stored. The namespace may be absent, since kubectl supplies one.
    pub fn review(&self, manifest: &mut Value, names: NameRule) -> Vec<Problem> {
        let mut problems: Vec<_> = self.prune(manifest).into_iter().map(Problem::from).collect();
        self.apply_defaults(manifest);
        if let Some(fields) = manifest.as_object_mut() {
            fields.remove("status");
        }
        let mut errors = meta::malformed(manifest);
        if errors.is_empty() {
            let metadata = &manifest["metadata"];
            errors = meta::validate(manifest, metadata.get("namespace").is_some(), names);
            errors.retain(|error| error.reason != Reason::Required || metadata.get("generateName").is_none());
        }
        errors.extend(self.validate_in_one_pass(manifest));
        problems.extend(errors.into_iter().map(Problem::from));
        problems.dedup();
        problems
    }
}

/// Kubernetes' wording without its repetitions, and with a fix where one is plain.
impl From<FieldError> for Problem {
    fn from(error: FieldError) -> Self {
        let given = error.value.as_ref().and_then(Value::as_str);
        let demand = error.detail.split_once(" in body ").map(|(_, demand)| demand);
        let problem = match (error.reason, demand) {
            (Reason::TypeInvalid, Some(demand)) => wrong_type(demand.split(':').next().unwrap_or(demand), given),
            (Reason::Invalid, Some(demand)) => Self::new(demand),
            (Reason::Required, _) if error.detail.is_empty() => Self::new("is required"),
            (Reason::NotSupported, _) => {
                let likely = given.and_then(|given| closest(given, error.detail.split('"').skip(1).step_by(2)));
                Self::new(error.message())
                    .fix(likely.map(|likely| format!("Did you mean {likely}?")).unwrap_or_default())
            }
            (Reason::Required | Reason::Forbidden | Reason::TooLong | Reason::TooMany, _) => Self::new(&error.detail),
            // A broken rule gives the name of a type as its value.
            (Reason::Invalid, None) if given.is_some_and(|given| given.is_empty() || TYPE_NAMES.contains(&given)) => {
                match error.detail.split_once(' ').filter(|(field, _)| field.starts_with(&format!("{}.", error.field)))
                {
                    Some((field, _)) => return Self::new(&error.detail).at(FieldPath::dotted(field)),
                    None => Self::new(&error.detail),
                }
            }
            _ => Self::new(error.message()),
        };
        problem.at(error.path)
    }
}

/// A value in the wrong format may be a secret, so only the names of types are repeated.
fn wrong_type(demand: &str, given: Option<&str>) -> Problem {
    let Some(given) = given.filter(|given| TYPE_NAMES.contains(given)) else {
        return Problem::new(demand.replace("be of type byte", "be base64").replace("be of type", "have the format"));
    };
    let fix = match (demand.rsplit(' ').next(), given) {
        (Some("string"), "boolean" | "integer" | "number") => "Put it in quotes",
        (Some("boolean" | "integer" | "number"), "string") => "Write it without quotes",
        (Some("array"), _) => "Write it as a list",
        _ => "",
    };
    Problem::new(format!("{}, not {given}", demand.replace(',', " or "))).fix(fix)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_pass_finds_every_problem_and_says_it_plainly() {
        let rules = json!([
            {"rule": "has(self.zone)", "message": "spec.zone is a required parameter"},
            {"rule": "self.region != 'moon'"},
        ]);
        let schema = Schema::compile(&json!({"type": "object", "properties": {"spec": {
            "type": "object", "required": ["region"], "x-kubernetes-validations": rules,
            "properties": {
                "region": {"type": "string"},
                "zone": {"type": "string"},
                "version": {"type": "string"},
                "key": {"type": "string", "format": "byte"},
                "size": {"type": "integer", "maximum": 9},
                "tier": {"type": "string", "enum": ["Basic", "Premium"]},
            },
        }}}));
        let spec = json!({"regoin": "a", "version": 1.5, "key": "hunter2", "size": 10, "tier": "basic"});
        let mut manifest = json!({"metadata": {"generateName": "a-", "lables": {}}, "spec": spec});
        let problems = schema.review(&mut manifest, NameRule::Subdomain);
        assert_eq!(
            problems.iter().map(Problem::to_string).collect::<Vec<_>>(),
            [
                "metadata.lables: unknown field. Did you mean labels?",
                "spec.regoin: unknown field. Did you mean region?",
                "spec.key: must be base64",
                "spec.size: should be less than or equal to 9",
                r#"spec.tier: Unsupported value: "basic": supported values: "Basic", "Premium". Did you mean Basic?"#,
                "spec.version: must be of type string, not number. Put it in quotes",
                "spec.region: is required",
                "spec.zone: spec.zone is a required parameter",
            ]
        );
    }
}
