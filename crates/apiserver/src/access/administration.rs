//! Kubeconfigs and backups: the two things that administrators ask of this server and could not ask of Kubernetes.

use std::io::Read;
use std::sync::Arc;

use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Authority, MASTERS};
use crate::Error;
use crate::api::Api;
use crate::handler::Incoming;
use crate::reply::{self, Reply};
use crate::status::{Result, Status};

const MAX_LIFETIME_SECONDS: u64 = 366 * 86_400;

/// `credential` is the fields of the user. Every value is quoted as JSON, which YAML reads.
fn kubeconfig_text(
    authority: &Authority,
    url: &str,
    user: &str,
    namespace: &str,
    credential: &[(&str, String)],
) -> String {
    let (url, user, namespace, trusted) =
        (json!(url), json!(user), json!(namespace), BASE64_STANDARD.encode(&authority.pem));
    let credential: Vec<_> = credential.iter().map(|(field, value)| format!("    {field}: {value}\n")).collect();
    let credential = credential.concat();
    format!(
        "apiVersion: v1
kind: Config
current-context: elevon
contexts:
- name: elevon
  context:
    cluster: elevon
    user: {user}
    namespace: {namespace}
clusters:
- name: elevon
  cluster:
    server: {url}
    certificate-authority-data: {trusted}
users:
- name: {user}
  user:
{credential}"
    )
}

pub fn administrator_kubeconfig(authority: &Authority, url: &str) -> Result<String, Error> {
    let (certificate, key) = authority.client_certificate("elevon-admin", MASTERS)?;
    let credential = [
        ("client-certificate-data", BASE64_STANDARD.encode(certificate)),
        ("client-key-data", BASE64_STANDARD.encode(key)),
    ];
    Ok(kubeconfig_text(authority, url, "elevon-admin", "default", &credential))
}

/// The parameters are in the query, so the audit log shows who was given what.
pub fn kubeconfig(api: &Api, request: &Incoming) -> Result<Reply> {
    let query = &request.query;
    let given = |name| Some(query.get(name)).filter(|value| !value.is_empty());
    let user = given("user").filter(|user| !user.starts_with("system:"));
    let user = user.ok_or_else(|| Status::bad_request("give a user name that does not begin with system:"))?;
    let seconds = query.count("seconds")?.filter(|seconds| *seconds <= MAX_LIFETIME_SECONDS);
    let seconds = seconds.ok_or_else(|| Status::bad_request("a credential must last between a second and 366 days"))?;
    let url = given("server")
        .or(api.url.get().map(String::as_str))
        .ok_or_else(|| Status::bad_request("give the server's URL"))?;

    let now = Timestamp::now();
    let expires = now.checked_add(SignedDuration::from_secs(seconds.cast_signed())).map_err(Status::internal)?;
    let token = api.tokens.issue(json!({"sub": user, "groups": query.all("group").collect::<Vec<_>>()}), now, expires);
    let text = kubeconfig_text(&api.authority, url, user, given("namespace").unwrap_or("default"), &[("token", token)]);
    Ok(reply::bytes(201, "application/yaml", format!("# Expires at {expires:.0}.\n{text}")))
}

pub async fn backup(api: &Arc<Api>, request: &Incoming) -> Result<Reply> {
    let (folder, include_key) = (api.data_dir.clone(), request.query.choice("key").unwrap_or(true));
    let copy = move || -> Result<_, Error> {
        let path = folder.join(format!("{}{}", crate::files::PARTIAL, crate::json::new_uid()));
        let has_key = crate::backup(&folder, &path, include_key)?;
        let file = std::fs::File::open(&path).and_then(|file| std::fs::remove_file(&path).map(|()| file));
        Ok((file.map_err(Error::file(&path))?, has_key))
    };
    let (file, has_key) =
        tokio::task::spawn_blocking(copy).await.map_err(Status::internal)?.map_err(Status::internal)?;
    let chunks = std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        (&file)
            .take(256 << 10)
            .read_to_end(&mut chunk)
            .map(|count| (count > 0).then_some(chunk))
            .map_err(Status::internal)
            .transpose()
    });
    let mut reply = reply::stream("application/vnd.sqlite3", futures::stream::iter(chunks));
    reply::add_header(&mut reply, "elevon-key-included", &has_key.to_string());
    Ok(reply)
}
