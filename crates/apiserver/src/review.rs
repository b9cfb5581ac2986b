//! The built-in kinds' checks, for use without a server.

use elevon_model::{FieldPath, GroupKind, Problem};
use serde_json::Value;

use crate::json::Json;
use crate::kinds::Builtin;

fn group_kind(builtin: Builtin) -> GroupKind {
    GroupKind::new(&builtin.kind().group, &builtin.kind().names.kind)
}

pub fn builtin_kinds() -> impl Iterator<Item = GroupKind> {
    Builtin::all().map(group_kind)
}

/// Why the server would refuse to create `manifest`. None if its kind is not a built-in one.
pub fn review_builtin(manifest: &Value) -> Option<Vec<Problem>> {
    let wanted = GroupKind::of(manifest["apiVersion"].text(), manifest["kind"].text());
    let builtin = Builtin::all().find(|builtin| !builtin.is_review() && group_kind(*builtin) == wanted)?;
    let served = builtin.versioned().api_version();
    if manifest["apiVersion"] != served {
        let problem = Problem::new(format!("{} has no such version", wanted.kind)).fix(format!("Use {served}"));
        return Some(vec![problem.at(FieldPath::dotted("apiVersion"))]);
    }
    let mut object = manifest.clone();
    let mut problems = builtin.schema().review(&mut object, builtin.name_rule());
    match builtin.shape().normalise(&mut object) {
        Ok(_) => {
            builtin.apply_defaults(&mut object);
            builtin.prepare(&mut object, None);
            problems.extend(builtin.validate(&object, None).into_iter().map(Problem::from));
        }
        Err(fault) if problems.is_empty() => problems.push(Problem::new(fault)),
        Err(_) => {}
    }
    Some(problems)
}
