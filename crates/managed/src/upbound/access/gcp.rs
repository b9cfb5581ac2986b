use serde_json::{Value, json};

use super::{Source, invalid, set};
use crate::{
    Access, Trouble,
    json::{members, text},
    pace::GOOGLE_FIRST_RETRY,
    secrets::{GOOGLE_HOST_VARIABLE, GOOGLE_KEY, secrets_of_google_key},
};

pub fn access(source: &Source<'_>, object: &Value) -> Result<Access, Trouble> {
    let spec = source.spec;
    // Each resource's own project overrides the configuration's, as far as the plugin's defaults too.
    let project = ["forProvider", "initProvider"].into_iter().map(|side| &object["spec"][side]["project"]);
    let project = project.chain([&spec["projectID"]]).map(text).find(|it| !it.is_empty()).unwrap_or_default();
    let account = project.trim_start_matches("projects/").to_owned();
    let config = json!({"project": account, "add_terraform_attribution_label": false});
    let mut access = Access { config, account, first_retry: Some(GOOGLE_FIRST_RETRY), ..Access::default() };
    set(
        &mut access.config,
        [("user_project_override", &spec["userProjectOverride"]), ("billing_project", &spec["billingProject"])],
    );

    match source.kind() {
        "Secret" | "Environment" | "Filesystem" => {
            let key = source.json_credentials(GOOGLE_KEY)?;
            check_key(source, &key)?;
            access.secrets.extend(secrets_of_google_key(&key));
            access.config["credentials"] = key.to_string().into();
        }
        "AccessToken" => {
            let token = source.credentials("spec.credentials", "Secret")?;
            // The plugin takes what looks like a path as a file to read the token from.
            if !token.starts_with(|first: char| first.is_ascii_alphanumeric()) || token.contains("../") {
                return Err(invalid(
                    "spec.credentials.secretRef",
                    "the Secret holds no access token",
                    "Store the token itself",
                ));
            }
            access.config["access_token"] = token.as_str().into();
            access.secrets.push(token);
        }
        "InjectedIdentity" => source.host_identity(&mut access, &[GOOGLE_HOST_VARIABLE])?,
        "ImpersonateServiceAccount" => {
            source.host_identity(&mut access, &[GOOGLE_HOST_VARIABLE])?;
            let field = "spec.credentials.impersonateServiceAccount.name";
            let name =
                source.at(field).as_str().ok_or_else(|| invalid(field, "is missing", "Give the account's email"))?;
            access.config["impersonate_service_account"] = name.into();
        }
        _ => return Err(source.unusable()),
    }
    Ok(access)
}

/// Other types of key name a file, a program or a URL to take a token from.
fn check_key(source: &Source<'_>, key: &Value) -> Result<(), Trouble> {
    let Some(key_type) = key["type"].as_str() else {
        return Err(invalid("spec.credentials", "the credentials have no type", format!("Store {GOOGLE_KEY}")));
    };
    // Go reads JSON keys in any case, so a second spelling could say otherwise.
    let plain = members(key).all(|(name, value)| match name.as_str() {
        "token_uri" => {
            value == "https://oauth2.googleapis.com/token" || value == "https://accounts.google.com/o/oauth2/token"
        }
        "universe_domain" => value == "googleapis.com" || value == "",
        _ => name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_'),
    });
    if plain && ["service_account", "authorized_user"].contains(&key_type) {
        return Ok(());
    }
    source.only_if_trusted("spec.credentials", "the key takes its token from somewhere other than Google")
}
