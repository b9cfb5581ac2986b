//! `elevon kubeconfig`, `backup` and `restore`: looking after a standalone server.

use std::{io::Write, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use elevon_apiserver::BackupFile;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;

use crate::{
    client::{ClientFlags, explain},
    flags::{data_dir, duration},
    terminal::say,
};

/// A server, by its data folder or by an administrator's kubeconfig.
#[derive(clap::Args)]
struct ServerChoice {
    /// The server's data folder, in place of a kubeconfig [default, if KUBECONFIG is not set: $XDG_DATA_HOME/elevon]
    #[arg(long, env = "ELEVON_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,

    #[command(flatten)]
    client: ClientFlags,
}

impl ServerChoice {
    fn folder(&self) -> Option<PathBuf> {
        if self.client.kubeconfig.is_some() || self.client.context.is_some() {
            return None;
        }
        let usual = || data_dir(None).ok().filter(|folder| folder.exists() && std::env::var_os("KUBECONFIG").is_none());
        self.data_dir.clone().or_else(usual)
    }

    async fn send(mut self, request: http::request::Builder) -> Result<Response<Body>> {
        self.client.kubeconfig = self.folder().map(|folder| folder.join("kubeconfig")).or(self.client.kubeconfig);
        let client = self.client.connect().await?;
        let response = client.send(request.body(Body::empty())?).await.map_err(|error| anyhow!(explain(error)))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::NOT_FOUND => {
                bail!("this is not a standalone Elevon. On a cluster, use the cluster's own tools")
            }
            status => {
                let body: Value =
                    serde_json::from_slice(&response.into_body().collect_bytes().await?).unwrap_or_default();
                bail!("the server refuses: {}", body["message"].as_str().unwrap_or(status.as_str()))
            }
        }
    }
}

#[derive(clap::Args)]
pub struct KubeconfigArgs {
    /// Who the credential is for. They can do nothing until a role is bound to them or to one of their groups
    #[arg(long, value_name = "NAME")]
    user: String,

    /// A group of theirs. Repeats
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,

    /// How long the credential lasts, at most 366 days
    #[arg(long, value_name = "DURATION", default_value = "720h", value_parser = duration)]
    expires: Duration,

    /// Where they reach the server [default: its first --tls-san, or else where it listens]
    #[arg(long, value_name = "URL")]
    server: Option<String>,

    #[command(flatten)]
    choice: ServerChoice,
}

pub async fn kubeconfig(args: KubeconfigArgs) -> Result<()> {
    let query = form_urlencoded::Serializer::new(String::new())
        .append_pair("user", &args.user)
        .extend_pairs(args.group.iter().map(|group| ("group", group)))
        .append_pair("seconds", &args.expires.as_secs().to_string())
        .extend_pairs(args.server.iter().map(|url| ("server", url)))
        .extend_pairs(args.choice.client.namespace.iter().map(|name| ("namespace", name)))
        .finish();
    let response = args.choice.send(Request::post(format!("/elevon/v1/kubeconfig?{query}"))).await?;
    Ok(std::io::stdout().write_all(&response.into_body().collect_bytes().await?)?)
}

#[derive(clap::Args)]
pub struct BackupArgs {
    /// Where to write the backup. An earlier backup there is replaced
    file: PathBuf,

    /// Leave out the encryption key, even though it is in the data folder. A restore will then need it
    #[arg(long)]
    without_key: bool,

    #[command(flatten)]
    choice: ServerChoice,
}

pub async fn backup(args: BackupArgs) -> Result<()> {
    let has_key = match args.choice.folder() {
        Some(folder) => elevon_apiserver::backup(&folder, &args.file, !args.without_key)?,
        None => {
            let mut file = BackupFile::create(&args.file)?;
            let mut response =
                args.choice.send(Request::get(format!("/elevon/v1/backup?key={}", !args.without_key))).await?;
            while let Some(frame) = response.frame().await {
                file.append(&frame.context("the download broke off. Try again")?.into_data().unwrap_or_default())?;
            }
            file.finish()?;
            response.headers().get("elevon-key-included").is_some_and(|value| value == "true")
        }
    };
    let advice = match has_key {
        true => "It holds the encryption key, so guard it as you do the data folder",
        false => "It does not hold the encryption key, which a restore will need",
    };
    say(format_args!("Wrote {}. {advice}.", args.file.display()));
    Ok(())
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// What `elevon backup` wrote
    file: PathBuf,

    /// The folder to restore into. It must not hold a store [default: $XDG_DATA_HOME/elevon]
    #[arg(long, env = "ELEVON_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// The keys, if the backup was made without them
    #[arg(long, env = "ELEVON_ENCRYPTION_KEY_FILE", value_name = "FILE")]
    encryption_key_file: Option<PathBuf>,
}

pub fn restore(args: RestoreArgs) -> Result<()> {
    let folder = data_dir(args.data_dir)?;
    elevon_apiserver::restore(&args.file, &folder, args.encryption_key_file.as_deref())?;
    let key =
        args.encryption_key_file.map(|file| format!(" --encryption-key-file {}", file.display())).unwrap_or_default();
    say(format_args!(
        "Restored. Make sure that the original has stopped, then run: elevon serve --data-dir {}{key}",
        folder.display()
    ));
    Ok(())
}
