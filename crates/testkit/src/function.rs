use std::{net::TcpStream, path::Path, process::Command, time::Duration};

use crate::{Process, free_port, programs};

/// A composition function written on Crossplane's Python SDK.
///
/// It does what the step's input says. The composite's `spec.function` overrides the input, field by field.
///
/// | Field | Effect |
/// |---|---|
/// | `resources: {NAME: MANIFEST}` | Composes them. Each is ready once it is observed, unless `ready: false` |
/// | `status: {…}` | Sets the composite's status |
/// | `fatal: MESSAGE`, `crash: MESSAGE`, `hang: true` | A fatal result, a gRPC error, or no answer |
/// | `ttlSeconds: N` | The answer's TTL, which is otherwise 60 |
/// | `echo: true` | Sets `status.echo` to what arrived: `credentials`, `requiredResources`, `extraResources`, `schemas` (their keywords), `context`, `observed` (connection details) and `capabilities` |
/// | `clock: true` | Sets `status.clock` to a new value on every call |
/// | `padding: N` | Sets `status.padding` to N bytes |
/// | `response: {…}` | Anything else, in protobuf's JSON: `requirements`, `conditions`, `results`, `context` |
pub struct PythonFunction {
    process: Process,
    endpoint: String,
}

#[derive(Default)]
pub struct FunctionOptions<'a> {
    /// A folder with `tls.crt`, `tls.key` and `ca.crt`, for mutual TLS.
    pub certificates: Option<&'a Path>,
    pub only_v1beta1: bool,
    /// The endpoint of a function that has stopped, to take its place.
    pub endpoint: Option<&'a str>,
}

impl PythonFunction {
    pub fn start() -> Self {
        Self::start_with(&FunctionOptions::default())
    }

    pub fn start_with(options: &FunctionOptions<'_>) -> Self {
        let endpoint = options.endpoint.map_or_else(|| format!("127.0.0.1:{}", free_port()), Into::into);
        let mut process = Process::spawn(
            Command::new(programs::function_sdk())
                .args(["-c", include_str!("function.py")])
                .env_clear()
                .env("ADDRESS", &endpoint)
                .envs(options.certificates.map(|folder| ("TLS_SERVER_CERTS_DIR", folder)))
                .envs(options.only_v1beta1.then_some(("ONLY_V1BETA1", "true"))),
        );
        process.wait_until(Duration::from_secs(60), "the function to listen", || TcpStream::connect(&endpoint));
        Self { process, endpoint }
    }

    /// `127.0.0.1:PORT`.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// The tag of each call so far for the composite of this name.
    pub fn calls(&self, composite: &str) -> Vec<String> {
        let start = format!("call {composite} ");
        self.process.log().lines().filter_map(|line| line.strip_prefix(&start)).map(Into::into).collect()
    }
}
