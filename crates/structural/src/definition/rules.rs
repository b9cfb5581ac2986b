//! A schema's rules must be well formed, well typed and affordable.

use crate::{
    FieldError, Place, Schema, Type,
    error::At,
    rules::{self, Rule, most_per_request},
    schema::ListType,
};

const RULE_COST: u64 = 10_000_000;
const SCHEMA_COST: u64 = 100_000_000;
const REASONS: [&str; 4] = ["FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired"];

pub fn check(root: &Schema, at: At<'_>) -> Vec<FieldError> {
    let mut report = Report::default();
    report.walk(root, at, Setting { is_root: true, copies: Some(1), unkeyed_list: None });
    let Report { mut errors, mut costs } = report;
    let total = costs.iter().map(|(cost, _)| *cost).fold(0, u64::saturating_add);
    if total > SCHEMA_COST {
        costs.sort_by_key(|(cost, _)| std::cmp::Reverse(*cost));
        let dearest = costs.into_iter().take(4).filter(|(cost, _)| *cost >= SCHEMA_COST / 100);
        let detail = "contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema";
        errors.extend(dearest.map(|(_, place)| FieldError::forbidden(place, detail)));
        let what = "x-kubernetes-validations estimated rule cost total for entire OpenAPIv3 schema";
        errors.push(too_costly(at, what, total, SCHEMA_COST));
    }
    errors
}

fn too_costly(at: At<'_>, what: &str, cost: u64, limit: u64) -> FieldError {
    let factor = match cost as f64 / limit as f64 {
        factor if factor > 100.0 => "more than 100".into(),
        factor if factor < 1.5 => format!("{factor:.6}"),
        factor => format!("{factor:.1}"),
    };
    let fix = "try simplifying the rule, or adding maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared";
    FieldError::forbidden(at, format!("{what} exceeds budget by factor of {factor}x ({fix})"))
}

#[derive(Clone, Copy)]
struct Setting<'a> {
    is_root: bool,
    /// How many values of this schema one object can hold, if the schema limits that.
    copies: Option<u64>,
    /// The outermost list around this schema whose items have no old selves.
    unkeyed_list: Option<At<'a>>,
}

#[derive(Default)]
struct Report {
    errors: Vec<FieldError>,
    costs: Vec<(u64, Place)>,
}

impl Report {
    fn walk(&mut self, schema: &Schema, at: At<'_>, setting: Setting<'_>) {
        if !schema.has_rules {
            return;
        }
        for (index, rule) in schema.details().rules.iter().enumerate() {
            let rules_at = at.field("x-kubernetes-validations");
            match malformed(rule, schema, rules_at.index(index)) {
                Some(error) => self.errors.push(error),
                None => self.compile(rule, schema, rules_at.index(index), setting),
            }
        }
        let each = match schema.ty {
            Type::Array => schema.limits().items.max,
            _ if schema.additional.is_some() => schema.limits().properties.max,
            _ => Some(1),
        };
        let setting = Setting {
            is_root: false,
            copies: setting.copies.zip(each).map(|(copies, each)| copies.saturating_mul(each)),
            unkeyed_list: setting
                .unkeyed_list
                .or((schema.ty == Type::Array && schema.list_type != ListType::Map).then_some(at)),
        };
        schema.for_child_schemas(at, &mut |child, at| self.walk(child, at, setting));
    }

    fn compile(&mut self, rule: &Rule, schema: &Schema, at: At<'_>, setting: Setting<'_>) {
        let copies = setting.copies.unwrap_or_else(|| most_per_request(schema));
        let test = (&rule.test, "rule", "bool", copies);
        let message = rule.message_expression.as_deref().map(|message| (message, "messageExpression", "string", 1));
        for (expression, field, wanted, copies) in std::iter::once(test).chain(message) {
            let (subject, prefix) =
                if field == "rule" { ("cel expression", "") } else { (field, "messageExpression ") };
            let fault = match rules::check(expression, schema, setting.is_root, rule.optional_old_self) {
                Err(fault) => format!("{prefix}compilation failed: {fault}"),
                Ok(checked) if checked.result != wanted => format!("{subject} must evaluate to a {wanted}"),
                Ok(checked) => {
                    let cost = checked.cost.saturating_mul(copies);
                    if cost > RULE_COST {
                        self.errors.push(too_costly(
                            at.field(field),
                            &format!("estimated {field} cost"),
                            cost,
                            RULE_COST,
                        ));
                    }
                    self.costs.push((cost, at.field(field).into()));
                    continue;
                }
            };
            return self.errors.push(FieldError::invalid(at.field(field), &*expression.source, fault));
        }
        match setting.unkeyed_list {
            Some(list) if rule.test.uses_old_self() => {
                let detail =
                    format!("oldSelf cannot be used on the uncorrelatable portion of the schema within {list}");
                self.errors.push(FieldError::invalid(at.field("rule"), &*rule.test.source, detail));
            }
            _ if rule.optional_old_self && !rule.test.uses_old_self() => {
                let detail = "may not be set if oldSelf is not used in rule";
                self.errors.push(FieldError::invalid(at.field("optionalOldSelf"), true, detail));
            }
            _ => {}
        }
    }
}

fn malformed(rule: &Rule, schema: &Schema, at: At<'_>) -> Option<FieldError> {
    let (test, message) = (rule.test.source.trim(), rule.message.trim());
    Some(if test.is_empty() {
        FieldError::required(at.field("rule"), "rule is not specified")
    } else if message.is_empty() && !rule.message.is_empty() {
        FieldError::invalid(at.field("message"), &*rule.message, "must be non-empty if specified")
    } else if message.contains('\n') {
        FieldError::invalid(at.field("message"), &*rule.message, "must not contain line breaks")
    } else if message.is_empty() && test.contains('\n') {
        FieldError::required(at.field("message"), "message must be specified if rule contains line breaks")
    } else if !rule.reason.is_empty() && !REASONS.contains(&&*rule.reason) {
        FieldError::not_supported(at.field("reason"), &*rule.reason, &REASONS)
    } else if rule.blamed_field(schema).is_none() {
        FieldError::invalid(at.field("fieldPath"), &*rule.field_path, "must be a valid path")
    } else {
        return None;
    })
}
