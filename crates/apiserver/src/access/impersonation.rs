//! `kubectl --as`: acting as another user, with the right to each part of that identity.

use http::HeaderMap;
use percent_encoding::percent_decode_str;

use super::{Policy, SERVICE_ACCOUNT_PREFIX, User};
use crate::kinds::builtin::AUTHENTICATION;
use crate::request::Attributes;
use crate::status::{Result, Status};

impl Policy {
    /// The user that the headers ask to act as, if any.
    pub fn impersonate(&self, actor: &User, headers: &HeaderMap) -> Result<Option<User>> {
        let asked = headers.iter().filter_map(|(header, value)| {
            Some((header.as_str().strip_prefix("impersonate-")?, String::from_utf8_lossy(value.as_bytes())))
        });
        let asked: Vec<_> = asked.collect();
        let Some((_, name)) = asked.iter().find(|(part, name)| *part == "user" && !name.is_empty()) else {
            return if asked.is_empty() {
                Ok(None)
            } else {
                Err(Status::bad_request("impersonation needs Impersonate-User"))
            };
        };
        let may = |group: &str, resource: &str, subresource: &str, namespace: &str, name: &str| {
            let [verb, group, resource, subresource, namespace, name] =
                ["impersonate", group, resource, subresource, namespace, name].map(String::from);
            self.authorise(
                actor,
                &Attributes { verb, group, resource, subresource, namespace, name, ..Attributes::default() },
            )
        };

        let groups: Vec<_> =
            asked.iter().filter(|(part, _)| *part == "group").map(|(_, group)| group.to_string()).collect();
        let account = name.strip_prefix(SERVICE_ACCOUNT_PREFIX).and_then(|rest| rest.split_once(':'));
        match account {
            Some((namespace, account)) => may("", "serviceaccounts", "", namespace, account)?,
            None => may("", "users", "", "", name)?,
        };
        let mut user = match account {
            Some((namespace, account)) if groups.is_empty() => User::service_account(namespace, account),
            _ => User::new(name, groups),
        };
        for (part, value) in &asked {
            if *part == "group" {
                may("", "groups", "", "", value)?;
            } else if *part == "uid" {
                may(AUTHENTICATION, "uids", "", "", value)?;
                user.uid = value.to_string();
            } else if let Some(key) = part.strip_prefix("extra-") {
                let key = percent_decode_str(key).decode_utf8_lossy();
                may(AUTHENTICATION, "userextras", &key, "", value)?;
                user.extra.entry(key.into()).or_default().push(value.to_string());
            }
        }
        Ok(Some(user))
    }
}
