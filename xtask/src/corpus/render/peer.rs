//! Crossplane's own render engine, with the real functions on loopback.

use std::{
    collections::BTreeMap,
    io::Write,
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use elevon_functions::Builtin;
use elevon_plugins::structs;
use elevon_structural::Schema;
use elevon_testkit::{Process, free_port};
use prost::Message;
use serde_json::Value;

use super::{Rendered, cases::Case, rewrite::as_pipeline, sample};

/// A request and a response both hold their composite's part under this tag.
#[derive(Message)]
struct Envelope {
    #[prost(bytes = "bytes", tag = "2")]
    composite: Bytes,
}

#[derive(Message)]
struct Input {
    #[prost(bytes = "bytes", tag = "1")]
    composite: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    composition: Bytes,
    #[prost(btree_map = "string, string", tag = "3")]
    functions: BTreeMap<String, String>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    observed: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    required: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "8")]
    xrd: Option<Bytes>,
}

#[derive(Message)]
struct Output {
    #[prost(bytes = "bytes", tag = "1")]
    composite: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    composed: Vec<Bytes>,
}

pub struct Peer {
    engine: PathBuf,
    functions: BTreeMap<&'static str, (String, Process)>,
}

impl Peer {
    pub fn start(folder: &Path) -> Result<Self> {
        let mut functions = BTreeMap::new();
        for builtin in Builtin::ALL {
            let (program, address) = (folder.join(builtin.name()), format!("127.0.0.1:{}", free_port()));
            anyhow::ensure!(program.is_file(), "there is no {}", program.display());
            let mut process =
                Process::spawn(Command::new(program).env_clear().args(["--insecure", "--address", &address]));
            process.wait_until(Duration::from_secs(60), "a function to listen", || TcpStream::connect(&address));
            functions.insert(builtin.name(), (address, process));
        }
        Ok(Self { engine: folder.join("crossplane"), functions })
    }

    pub fn render(&self, case: &Case) -> Result<Rendered> {
        let encode = |object: &Value| object.as_object().map(structs::encode).unwrap_or_default();
        let address = |builtin: &Builtin| self.functions[builtin.name()].0.clone();
        let named = case.functions.iter().map(|(name, builtin)| (name.clone(), address(builtin)));
        let input = Input {
            composite: encode(&with_defaults(case)),
            composition: encode(&as_pipeline(&case.composition)),
            functions: Builtin::ALL.iter().map(|it| (it.name().into(), address(it))).chain(named).collect(),
            observed: case.observed.iter().map(encode).collect(),
            required: case.required.iter().map(encode).collect(),
            xrd: case.xrd.as_ref().map(encode),
        };
        let mut engine = Command::new(&self.engine);
        engine
            .env_clear()
            .args(["internal", "render"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut engine = engine.spawn().with_context(|| format!("cannot run {}", self.engine.display()))?;
        engine
            .stdin
            .take()
            .context("no input")?
            .write_all(&Envelope { composite: input.encode_to_vec().into() }.encode_to_vec())?;
        let ended = engine.wait_with_output()?;
        if !ended.status.success() {
            return Ok(Err(String::from_utf8_lossy(&ended.stderr).trim().into()));
        }
        let Output { composite, composed } = Output::decode(Envelope::decode(&ended.stdout[..])?.composite)?;
        Ok([composite].into_iter().chain(composed).map(|object| structs::decode(object).map(Value::from)).collect())
    }
}

/// Crossplane's CLI does this before it calls the engine.
fn with_defaults(case: &Case) -> Value {
    let mut composite = case.composite.clone();
    if let Some(xrd) = &case.xrd {
        Schema::compile(&sample::version(xrd, &composite)["schema"]["openAPIV3Schema"]).apply_defaults(&mut composite);
    }
    composite
}
