//! One running plugin, and calls to it.

mod child;
#[cfg(target_os = "linux")]
mod page_out;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::uri::{PathAndQuery, Uri};
use hyper::body::Incoming;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::UnixStream;
use tokio::time::timeout;
use tonic::body::Body;
use tonic::client::{Grpc, GrpcService};
use tonic::{Code, Request};
use tonic_prost::ProstCodec;

use self::child::Child;
use crate::wire::Method;
use crate::{Failure, FailureKind};

/// Environment variables for a plugin, which inherits none of ours.
pub type Env = BTreeMap<String, String>;

/// Large plugins need seconds on a cold disk, and far longer on a busy machine.
pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(120);
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// The plugins' own limit.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    Five,
    Six,
}

/// Dropping it kills the plugin.
pub(crate) struct Process {
    pub protocol: Protocol,
    child: Child,
    connection: SendRequest<Body>,
    stuck: AtomicBool,
}

impl Process {
    pub async fn start(binary: &Path, env: &Env) -> Result<Self, Failure> {
        let started = timeout(START_TIMEOUT, Self::connect(binary, env)).await;
        started.unwrap_or_else(|_| Err(format!("no greeting within {START_TIMEOUT:?}"))).map_err(|cause| {
            Failure::new(FailureKind::Unavailable, format_args!("cannot start {}: {cause}", binary.display()))
        })
    }

    async fn connect(binary: &Path, env: &Env) -> Result<Self, String> {
        let (child, greeting) = Child::spawn(binary, env).await.map_err(|error| error.to_string())?;
        let (protocol, socket) = parse_greeting(&greeting)?;
        let stream = UnixStream::connect(socket).await.map_err(|error| error.to_string())?;
        let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await;
        let (connection, driver) = handshake.map_err(|error| error.to_string())?;
        tokio::spawn(driver);
        tokio::spawn(discard_prints(connection.clone()));
        Ok(Self { protocol, child, connection, stuck: AtomicBool::new(false) })
    }

    pub async fn call<Q, R>(&self, method: Method, request: Q, deadline: Duration) -> Result<R, Failure>
    where
        Q: Message + 'static,
        R: Message + Default + 'static,
    {
        let path = method[self.protocol as usize];
        let Ok(reply) = timeout(deadline, unary(self.connection.clone(), path, request)).await else {
            self.stuck.store(true, Ordering::Relaxed);
            return Err(Failure::new(
                FailureKind::Timeout,
                format_args!("the plugin did not answer within {deadline:?}"),
            ));
        };
        let status = match reply {
            Ok(reply) => return Ok(reply),
            Err(status) => status,
        };
        if status.code() == Code::Unimplemented {
            return Err(Failure::new(FailureKind::Refused, format_args!("the plugin does not implement {path}")));
        }
        // A crash shows on the socket a moment before the process can be reaped.
        Err(match timeout(EXIT_TIMEOUT, self.child.exit()).await {
            Ok(exit) => Failure::new(FailureKind::Crashed, format_args!("the plugin ended unexpectedly ({exit})")),
            Err(_) => {
                Failure::new(FailureKind::Transport, format_args!("the plugin's call failed: {}", status.message()))
            }
        })
    }

    /// Whether new calls stand a chance.
    pub fn is_usable(&self) -> bool {
        !self.connection.is_closed() && !self.child.has_exited() && !self.stuck.load(Ordering::Relaxed)
    }

    pub fn id(&self) -> Option<u32> {
        self.child.id
    }

    pub async fn exited(&self) {
        self.child.exit().await;
    }

    /// Asks the plugin to leave, makes sure of it, and returns once it is gone.
    pub async fn end(&self) {
        let _ = timeout(EXIT_TIMEOUT, unary::<(), ()>(self.connection.clone(), "/plugin.GRPCController/Shutdown", ()))
            .await;
        self.child.kill();
        self.child.exit().await;
    }

    /// Gives back the pages of the executable that only its start-up needed.
    pub fn shrink(&self) {
        #[cfg(target_os = "linux")]
        if let Some(id) = self.id() {
            tokio::task::spawn_blocking(move || {
                page_out::executable_of(id).inspect_err(|error| tracing::debug!(%error, "cannot page out a plugin"))
            });
        }
    }
}

fn parse_greeting(line: &str) -> Result<(Protocol, PathBuf), String> {
    match line.trim().split('|').collect::<Vec<_>>()[..] {
        ["1", "5", "unix", socket, "grpc", ..] => Ok((Protocol::Five, socket.into())),
        ["1", "6", "unix", socket, "grpc", ..] => Ok((Protocol::Six, socket.into())),
        ["1", version, _, _, ..] => {
            Err(format!("it speaks plugin protocol {version}; use a release that speaks 5 or 6"))
        }
        _ => Err(format!("it is not a provider plugin: it printed {:?}", line.trim())),
    }
}

fn client(
    mut connection: SendRequest<Body>,
) -> Grpc<impl GrpcService<Body, ResponseBody = Incoming, Error = hyper::Error, Future: Send>> {
    let service = tower::service_fn(move |request| connection.send_request(request));
    Grpc::with_origin(service, Uri::from_static("http://plugin")).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

async fn unary<Q, R>(connection: SendRequest<Body>, path: &'static str, request: Q) -> tonic::Result<R>
where
    Q: Message + 'static,
    R: Message + Default + 'static,
{
    let path = PathAndQuery::from_static(path);
    Ok(client(connection).unary(Request::new(request), path, ProstCodec::default()).await?.into_inner())
}

/// What a plugin prints after its greeting arrives on this stream, and blocks the plugin unless it is read.
async fn discard_prints(connection: SendRequest<Body>) -> tonic::Result<()> {
    let path = PathAndQuery::from_static("/plugin.GRPCStdio/StreamStdio");
    let reply = client(connection).server_streaming(Request::new(()), path, ProstCodec::<(), ()>::default()).await?;
    let mut prints = reply.into_inner();
    while prints.message().await?.is_some() {}
    Ok(())
}
