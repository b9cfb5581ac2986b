//! IAM policies: one for each resource, guarded by an etag.

use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::id::Id;
use super::{Store, accounts, invalid, items, text};
use crate::{Refusal, Resources};

/// A policy's id is that of its resource, followed by `:iam`.
pub fn owner(id: &str) -> Option<Id> {
    id.strip_suffix(":iam").map(Id::parse)
}

/// Each grant of a policy as `ROLE MEMBER`, in order.
pub fn grants(policy: &Value) -> Vec<String> {
    let of_role = |it| items(it).map(text).collect::<Vec<_>>();
    let each = items(&policy["bindings"]).flat_map(|binding| {
        of_role(&binding["members"]).into_iter().map(move |member| format!("{} {member}", text(&binding["role"])))
    });
    let mut grants: Vec<_> = each.collect();
    grants.sort();
    grants
}

impl Store {
    pub(super) fn policy(&self, owner: &Id) -> Result<Value, Refusal> {
        if !matches!(owner.kind().1, "organizations" | "billingAccounts") {
            self.read(owner)?;
        }
        Ok(self.policies.get(&owner.to_string()).cloned().unwrap_or_else(|| json!({"version": 1, "etag": "ACAB"})))
    }

    /// Without an etag, it overwrites whatever is there.
    pub(super) fn set_policy(&mut self, owner: &Id, mut policy: Value) -> Result<Value, Refusal> {
        let current = self.policy(owner)?;
        if !text(&policy["etag"]).is_empty() && policy["etag"] != current["etag"] {
            let message = "There were concurrent policy changes. Please retry the whole read-modify-write.";
            return Err(Refusal::new(StatusCode::CONFLICT, "aborted", message));
        }
        let members = items(&policy["bindings"]).flat_map(|binding| items(&binding["members"])).map(text);
        if let Some(email) =
            members.filter_map(|it| it.strip_prefix("serviceAccount:")).find(|it| self.lacks_account(it))
        {
            return Err(invalid(format!("Service account {email} does not exist.")));
        }
        policy["etag"] = self.next_etag();
        self.policies.insert(owner.to_string(), policy.clone());
        Ok(policy)
    }

    /// One that nobody has set exists too, and says nothing.
    pub(super) fn org_policy(&self, owner: &Id, constraint: &str) -> Value {
        self.policies
            .get(&format!("{owner}:{constraint}"))
            .cloned()
            .unwrap_or_else(|| json!({"constraint": constraint}))
    }

    /// A request to clear one has only the constraint.
    pub(super) fn set_org_policy(&mut self, owner: &Id, request: &Value) -> Value {
        let policy = request.get("policy").unwrap_or(request);
        self.policies.insert(format!("{owner}:{}", text(&policy["constraint"])), policy.clone());
        policy.clone()
    }

    /// Only of its own projects can the sandbox tell.
    fn lacks_account(&self, email: &str) -> bool {
        accounts::project_of(email).is_some_and(|project| {
            !self.project_number(project).is_null()
                && self.get(&format!("iam/projects/{project}/serviceAccounts/{email}")).is_none()
        })
    }

    /// The grants of a deleted account stay, under another name.
    pub(super) fn mark_deleted(&mut self, email: &str, unique_id: &str) {
        let (member, etag) = (format!("serviceAccount:{email}"), self.next_etag());
        for policy in self.policies.values_mut() {
            let before = policy.clone();
            let bindings = policy.get_mut("bindings").and_then(Value::as_array_mut).into_iter().flatten();
            for it in
                bindings.filter_map(|it| it.get_mut("members")?.as_array_mut()).flatten().filter(|it| **it == member)
            {
                *it = format!("deleted:{member}?uid={unique_id}").into();
            }
            if *policy != before {
                policy["etag"] = etag.clone();
            }
        }
    }

    fn next_etag(&mut self) -> Value {
        BASE64_STANDARD.encode(self.next_number().to_be_bytes()).into()
    }
}
