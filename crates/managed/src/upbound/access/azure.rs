use serde_json::{Value, json};

use super::{Source, invalid, set};
use crate::{
    Access, Trouble,
    json::{items, text},
};

const SDK_AUTH: &str = "the output of `az ad sp create-for-rbac --sdk-auth`";
const WORKLOAD_TOKEN_FILE: &str = "/var/run/secrets/azure/tokens/azure-identity-token";

pub fn access(source: &Source<'_>, object: &Value) -> Result<Access, Trouble> {
    let spec = source.spec;
    let mut postgres = json!({});
    let restart = source.at("spec.features.postgreSQLFlexibleServer.restartServerOnConfigurationValueChange");
    set(&mut postgres, [("restart_server_on_configuration_value_change", restart)]);
    let features = if restart.is_null() { json!({}) } else { json!({"postgresql_flexible_server": [postgres]}) };
    let config = json!({"features": [features], "resource_provider_registrations": "none", "use_cli": false});
    let mut access = Access { config, ..Access::default() };

    match source.kind() {
        "Secret" | "Filesystem" => principal(source, object, &mut access)?,
        "SystemAssignedManagedIdentity" | "UserAssignedManagedIdentity" => {
            source
                .host_identity(&mut access, &["IDENTITY_ENDPOINT", "IDENTITY_HEADER", "MSI_ENDPOINT", "MSI_SECRET"])?;
            set(&mut access.config, [("use_msi", &true.into()), ("msi_endpoint", &spec["msiEndpoint"])]);
        }
        "OIDCTokenFile" => {
            source.host_identity(&mut access, &[])?;
            let file = spec["oidcTokenFilePath"].as_str().map(str::to_owned);
            let file = file
                .or_else(|| source.world.host_variable("AZURE_FEDERATED_TOKEN_FILE"))
                .unwrap_or(WORKLOAD_TOKEN_FILE.into());
            // The plugin reads the token once, so a rotated one has to count as a new configuration.
            let token = source.world.host_file(&file).map_err(|error| {
                invalid("spec.oidcTokenFilePath", format!("cannot read {file}: {error}"), "Correct the path")
            })?;
            set(&mut access.config, [("use_oidc", &true.into()), ("oidc_token", &token.trim().into())]);
        }
        _ => return Err(source.unusable()),
    }
    let ids = [("subscription_id", "subscriptionID"), ("tenant_id", "tenantID"), ("client_id", "clientID")];
    let more = [("environment", "environment"), ("storage_use_azuread", "storageUseAzureAD")];
    set(&mut access.config, ids.into_iter().chain(more).map(|(attribute, field)| (attribute, &spec[field])));
    let needed = if source.kind().ends_with("ManagedIdentity") { &ids[..2] } else { &ids[..] };
    if let Some((_, field)) = needed.iter().find(|(attribute, _)| access.config[attribute].is_null()) {
        let fix = format!("Set it, or store {SDK_AUTH}");
        return Err(invalid(&format!("spec.{field}"), "is neither set nor in the credentials", fix));
    }

    access.account = text(&access.config["subscription_id"]).to_lowercase();
    let (storage, vault) = match text(&spec["environment"]).to_lowercase().as_str() {
        "usgovernment" => ("core.usgovcloudapi.net", "vault.usgovcloudapi.net"),
        "china" => ("core.chinacloudapi.cn", "vault.azure.cn"),
        _ => ("core.windows.net", "vault.azure.net"),
    };
    access.settings = [("storage_suffix", storage.into()), ("vault_suffix", vault.into())].into();
    Ok(access)
}

fn principal(source: &Source<'_>, object: &Value, access: &mut Access) -> Result<(), Trouble> {
    let stored = source.json_credentials(SDK_AUTH)?;
    // Several principals share the load. Each object keeps to one, so that it keeps to one process.
    let turn = crc32fast::hash(text(&object["metadata"]["uid"]).as_bytes()) as usize;
    let principal = items(&stored).get(turn % items(&stored).len().max(1)).unwrap_or(&stored);
    // The second spellings are what `az` prints without `--sdk-auth`.
    for (attribute, keys, is_secret) in [
        ("subscription_id", &["subscriptionId"][..], false),
        ("tenant_id", &["tenantId", "tenant"], false),
        ("client_id", &["clientId", "appId"], false),
        ("client_secret", &["clientSecret", "password"], true),
        ("client_certificate", &["clientCertificate"], true),
        ("client_certificate_password", &["clientCertificatePassword"], true),
    ] {
        let value = keys.iter().find_map(|key| principal.get(key)).unwrap_or(&Value::Null);
        set(&mut access.config, [(attribute, value)]);
        access.secrets.extend(is_secret.then(|| text(value)));
    }
    if access.config["client_secret"].is_null() && access.config["client_certificate"].is_null() {
        let what = "the credentials have neither clientSecret nor clientCertificate";
        return Err(invalid("spec.credentials", what, format!("Store {SDK_AUTH}")));
    }
    Ok(())
}
