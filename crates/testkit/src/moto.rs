use std::{net::TcpStream, process::Command, time::Duration};

use crate::{Process, free_port, programs, run};

/// A stand-in for AWS. It takes any access key; the account is 123456789012.
pub struct Moto {
    process: Process,
    url: String,
}

impl Moto {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts with moto's own settings, such as `MOTO_IAM_LOAD_MANAGED_POLICIES`.
    pub fn start_with(settings: &[(&str, &str)]) -> Self {
        let port = free_port();
        // Some of moto's services call webhooks or start containers. Those calls end at a port that nothing listens on.
        let nowhere = format!("http://127.0.0.1:{}", free_port());
        let mut process = Process::spawn(
            Command::new(programs::python())
                .args(["-c", include_str!("moto.py")])
                .env_clear()
                .env("MOTO_PORT", port.to_string())
                .envs(["HTTP_PROXY", "HTTPS_PROXY", "DOCKER_HOST"].map(|name| (name, &nowhere)))
                .env("AWS_EC2_METADATA_DISABLED", "true")
                .envs(settings.iter().copied()),
        );
        process.wait_until(Duration::from_secs(120), "moto to listen", || TcpStream::connect(("127.0.0.1", port)));
        Self { process, url: format!("http://127.0.0.1:{port}") }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// One line for each request.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// The environment that sends every call of the aws plugin here, and none to a metadata server. The proxy is for
    /// the calls that put a bucket or an account in front of the host.
    pub fn plugin_env(&self) -> Vec<(String, String)> {
        let here = ["AWS_ENDPOINT_URL", "HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name.into(), self.url.clone()));
        here.into_iter().chain([("AWS_EC2_METADATA_DISABLED".into(), "true".into())]).collect()
    }

    /// Runs Python with `boto3` and `json` imported and pointed here, in us-east-1, and returns what it prints. This is
    /// how a test looks at the cloud, or changes it behind Elevon's back.
    #[track_caller]
    pub fn boto3(&self, script: &str) -> String {
        let mut python = Command::new(programs::python());
        python.arg("-").env_clear().envs(self.plugin_env()).env("NO_PROXY", "127.0.0.1");
        python.envs([
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_DEFAULT_REGION", "us-east-1"),
        ]);
        run(&mut python, &format!("import boto3, json\n{script}")).success()
    }
}
