use serde_json::Value;

use crate::{
    connector::{Kind, crd::reference, facts::Builtin},
    openapi::{Keywords, list, object, one_of, string, strings},
};

pub fn about(builtin: Builtin) -> &'static str {
    match builtin {
        Builtin::Member => "Gives one role on one resource to one principal, and leaves all other grants alone.",
        Builtin::PartialPolicy => "Gives roles on one resource, and leaves all other grants alone.",
        Builtin::BucketBinding => {
            "Gives one role on a bucket to some principals, and leaves the role's other members alone."
        }
        Builtin::Policy => "The whole IAM policy of a resource. It removes every grant that no object declares.",
        Builtin::AuditConfig => "The audit logs of one service in a project, folder or organisation.",
    }
}

fn fixed(name: &'static str, schema: Value) -> (&'static str, Value) {
    (name, schema.rule("self == oldSelf", &format!("{} is immutable", name.trim_end_matches('!'))))
}

/// Those of the spec and the status.
pub fn schemas(builtin: Builtin) -> (Value, Value) {
    let target = fixed("resourceRef!", reference().with("required", ["kind"]));
    let role = || string().with("pattern", r"^((projects|organizations)/[^/]+/)?roles/[\w_\.]+$");
    let condition = || strings(&["description", "expression!", "title!"]);
    let bindings = |member| list(object([("role!", role()), ("condition", condition()), ("members", list(member))]));
    let log =
        object([("logType!", one_of(&["ADMIN_READ", "DATA_READ", "DATA_WRITE"])), ("exemptedMembers", list(string()))]);
    let logs = ("auditLogConfigs!", list(log));
    let spec = match builtin {
        Builtin::Member => {
            let own = [
                fixed("role!", role()),
                fixed("member", string()),
                fixed("memberFrom", member_from()),
                fixed("condition", condition()),
            ];
            object(own.into_iter().chain([target])).rule(
                "has(self.condition) == has(oldSelf.condition) && has(self.member) == has(oldSelf.member)",
                "spec is immutable",
            )
        }
        Builtin::PartialPolicy => {
            object([target, ("bindings", bindings(object([("member", string()), ("memberFrom", member_from())])))])
        }
        Builtin::BucketBinding => object([
            fixed("bucketRef!", reference()),
            ("role!", role()),
            ("condition", condition()),
            ("members!", list(string())),
        ]),
        Builtin::Policy => object([
            target,
            ("bindings", bindings(string())),
            ("auditConfigs", list(object([("service!", string()), logs]))),
        ]),
        Builtin::AuditConfig => object([target, fixed("service!", string()), logs]),
    };
    let shown = ["allBindings", "lastAppliedBindings"].map(|name| (name, bindings(string())));
    let shown = shown.into_iter().filter(|_| matches!(builtin, Builtin::PartialPolicy | Builtin::BucketBinding));
    (spec, object(shown))
}

fn member_from() -> Value {
    let source = |key: &'static String| match key.starts_with("bigQuery") {
        true => (
            key,
            object([
                ("name!", string()),
                ("namespace", string()),
                ("type!", one_of(&["cloudResource", "cloudSQL", "spark"])),
            ]),
        ),
        false => (key, strings(&["name!", "namespace"])),
    };
    object(Kind::named("IAMPolicyMember").into_iter().flat_map(|kind| kind.row.member_from.keys()).map(source))
}
