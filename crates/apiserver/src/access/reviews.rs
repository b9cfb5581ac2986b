//! Objects that are questions: they are posted, answered in their status, and not stored.

use elevon_structural::FieldError;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::User;
use super::tokens::ISSUER;
use crate::api::Api;
use crate::handler::Incoming;
use crate::json::{Json, timestamp};
use crate::kinds::builtin::AUTHENTICATION;
use crate::kinds::{Builtin, Versioned};
use crate::reply::{self, Reply};
use crate::request::Attributes;
use crate::rest::Body;
use crate::status::{Result, Status, Subject};
use crate::store::Parts;
use crate::types::access::TOKEN_REQUEST;

pub async fn serve(api: &Api, kind: &Versioned, request: &Incoming) -> Result<Reply> {
    let builtin = kind.builtin.ok_or_else(Status::no_such_path)?;
    let (shape, api_version, kind) = match builtin {
        Builtin::ServiceAccount => (&TOKEN_REQUEST, format!("{AUTHENTICATION}/v1"), TOKEN_REQUEST.name),
        _ => (builtin.shape(), kind.api_version(), &*kind.names.kind),
    };
    let mut review = Body::object(request, Some(shape))?.value;
    shape.normalise(&mut review).map_err(Status::bad_request)?;
    (review["apiVersion"], review["kind"]) = (api_version.into(), kind.into());
    review["status"] = match builtin {
        Builtin::ServiceAccount => token(api, &request.attributes, &mut review)?,
        Builtin::SelfSubjectReview => {
            review["metadata"]["creationTimestamp"] = crate::json::now().into();
            json!({"userInfo": request.user})
        }
        Builtin::TokenReview => token_owner(api, &review["spec"]).await?,
        Builtin::SelfSubjectRulesReview => rules(api, &request.user, &review["spec"])?,
        _ => access(api, builtin, request, &review["spec"])?,
    };
    Ok(reply::json(201, &review))
}

fn access(api: &Api, builtin: Builtin, request: &Incoming, spec: &Value) -> Result<Value> {
    let invalid = |error| Err(builtin.kind().by_kind("").invalid(vec![error]));
    let (object, path) = (&spec["resourceAttributes"], &spec["nonResourceAttributes"]);
    if object.is_null() == path.is_null() {
        let rule = "exactly one of nonResourceAttributes or resourceAttributes must be specified";
        return invalid(FieldError::invalid("spec.resourceAttributes", Value::Null, rule));
    }
    let [verb, group, resource, subresource, namespace, name] =
        ["verb", "group", "resource", "subresource", "namespace", "name"].map(|field| object[field].text().to_owned());
    let asked = match path {
        Value::Null => Attributes { verb, group, resource, subresource, namespace, name, ..Attributes::default() },
        _ => Attributes {
            verb: path["verb"].text().into(),
            path: path["path"].as_str().unwrap_or("?").into(),
            ..Attributes::default()
        },
    };
    if builtin == Builtin::LocalSubjectAccessReview && asked.namespace != request.attributes.namespace {
        return invalid(FieldError::invalid(
            "spec.resourceAttributes.namespace",
            asked.namespace,
            "must match metadata.namespace",
        ));
    }
    let named = User {
        name: spec["user"].text().into(),
        groups: spec["groups"].texts().map(String::from).collect(),
        ..User::default()
    };
    let user = if builtin == Builtin::SelfSubjectAccessReview { &*request.user } else { &named };
    if user.name.is_empty() && user.groups.is_empty() {
        return invalid(FieldError::invalid("spec.user", "", "at least one of user or group must be specified"));
    }
    Ok(match api.index.policy.allows(user, &asked) {
        Some(reason) if !reason.is_empty() => json!({"allowed": true, "reason": reason}),
        decision => json!({"allowed": decision.is_some()}),
    })
}

fn rules(api: &Api, user: &User, spec: &Value) -> Result<Value> {
    let namespace = spec["namespace"].as_str().ok_or_else(|| Status::bad_request("no namespace on request"))?;
    let grants = api.index.policy.grants(user, namespace);
    let (for_paths, for_resources): (Vec<_>, Vec<_>) =
        grants.iter().flat_map(|(rules, _)| &**rules).partition(|rule| !rule.paths.is_empty());
    Ok(json!({"resourceRules": for_resources, "nonResourceRules": for_paths, "incomplete": false}))
}

async fn token_owner(api: &Api, spec: &Value) -> Result<Value> {
    let token = spec["token"]
        .as_str()
        .ok_or_else(|| Status::bad_request("token is required for TokenReview in authentication"))?;
    let wanted: Vec<_> = spec["audiences"].texts().collect();
    Ok(match api.bearer(token, &wanted).await {
        Ok(user) => {
            let is_in_token = |audience: &&str| {
                super::Jwt::parse(token).is_some_and(|jwt| jwt.texts("aud").any(|it| it == *audience))
            };
            let audiences =
                if wanted.is_empty() { vec![ISSUER] } else { wanted.into_iter().filter(is_in_token).collect() };
            json!({"authenticated": true, "user": user, "audiences": audiences})
        }
        Err(why) => json!({"user": {}, "error": why}),
    })
}

fn token(api: &Api, asked: &Attributes, request: &mut Value) -> Result<Value> {
    let Attributes { namespace, name, .. } = asked;
    let identify = |builtin: Builtin, name: &str| -> Result<Value> {
        let record = api.store.get(&builtin.key(namespace, name), Parts::Metadata)?;
        Ok(json!({"name": name, "uid": record.ok_or_else(|| builtin.kind().by_resource(name).not_found())?.meta().uid}))
    };
    let mut bound = json!({"namespace": namespace, "serviceaccount": identify(Builtin::ServiceAccount, name)?});
    let now = Timestamp::now();
    request["metadata"] = json!({"name": name, "namespace": namespace, "creationTimestamp": timestamp(now)});
    let spec = &mut request["spec"];
    spec.or_insert("expirationSeconds", 3600);
    spec.or_insert("audiences", json!([ISSUER]));

    let seconds = spec["expirationSeconds"].as_i64().unwrap_or_default();
    if !(600..=1 << 32).contains(&seconds) {
        let rule = if seconds < 600 {
            "may not specify a duration less than 10 minutes"
        } else {
            "may not specify a duration larger than 2^32 seconds"
        };
        let subject = Subject { group: AUTHENTICATION, kind: TOKEN_REQUEST.name, name: "" };
        return Err(subject.invalid(vec![FieldError::invalid("spec.expirationSeconds", seconds, rule)]));
    }
    if let Some(object) = spec.get("boundObjectRef") {
        if object["kind"] != "Secret" {
            return Err(Status::bad_request(format_args!("cannot bind token to object of type {}", object["kind"])));
        }
        bound["secret"] = identify(Builtin::Secret, object["name"].text())?;
        if object.get("uid").is_some_and(|uid| *uid != bound["secret"]["uid"]) {
            return Err(Builtin::Secret
                .kind()
                .by_kind(object["name"].text())
                .conflict("the UID in the bound object reference does not match"));
        }
    }
    let expires = now.checked_add(SignedDuration::from_secs(seconds)).map_err(Status::internal)?;
    let claims =
        json!({"sub": User::service_account(namespace, name).name, "aud": spec["audiences"], "kubernetes.io": bound});
    Ok(json!({"token": api.tokens.issue(claims, now, expires), "expirationTimestamp": timestamp(expires)}))
}
