//! The path of every request: authenticate, limit, authorise, route, audit.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::request::Parts;
use http::{Method, Request};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::OwnedSemaphorePermit;

use crate::access::{Peer, User, administration};
use crate::api::Api;
use crate::limits::{MAX_BODY_BYTES, MAX_OBJECT_BYTES, REQUEST_TIMEOUT};
use crate::reply::{self, Reply};
use crate::request::{Attributes, Query};
use crate::status::{Result, Status};
use crate::{audit, discovery, openapi, rest};

/// A request that has been allowed.
pub struct Incoming {
    pub head: Parts,
    pub query: Query,
    pub attributes: Attributes,
    pub user: Arc<User>,
    pub body: Bytes,
    pub peer: Arc<Peer>,
    /// The user's slot, which a watch keeps until it ends.
    pub slot: Option<OwnedSemaphorePermit>,
}

impl Incoming {
    pub fn header(&self, name: &str) -> &str {
        header(&self.head, name)
    }
}

pub fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The API as one peer sees it. See [`crate::Server::local_service`].
#[derive(Clone)]
pub struct Service {
    pub(crate) api: Arc<Api>,
    pub(crate) peer: Arc<Peer>,
}

impl<B> tower::Service<http::Request<B>> for Service
where
    B: http_body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<tower::BoxError>,
{
    type Response = Reply;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Reply, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        respond(self.api.clone(), self.peer.clone(), request)
    }
}

fn respond<B>(api: Arc<Api>, peer: Arc<Peer>, request: Request<B>) -> BoxFuture<'static, Result<Reply, Infallible>>
where
    B: http_body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<tower::BoxError>,
{
    let reads = request.method() == Method::GET;
    let exchange = async move {
        let (head, body) = request.into_parts();
        let query = Query::parse(head.uri.query().unwrap_or_default());
        let mut entry = audit::Entry::new(&head, Attributes::of(&head.method, head.uri.path(), &query), peer.address);
        let outcome =
            tokio::time::timeout(REQUEST_TIMEOUT, Box::pin(handle(&api, peer, head, query, body, &mut entry))).await;
        let outcome =
            outcome.unwrap_or_else(|_| Err(Status::new(504, "Timeout", "Timeout: the request took too long")));
        api.audit.record(&entry, outcome.as_ref().map(|reply| reply.status().as_u16()));
        let mut reply = outcome.unwrap_or_else(|status| reply::failure(&status));
        reply::add_warnings(&mut reply, &entry.warnings);
        reply::add_header(&mut reply, "audit-id", &entry.id);
        reply
    };
    if reads {
        return Box::pin(async move { Ok(exchange.await) });
    }
    // In a task of its own, a write reaches the audit log even if its client hangs up.
    Box::pin(async move {
        Ok(tokio::spawn(exchange).await.unwrap_or_else(|panic| reply::failure(&Status::internal(panic))))
    })
}

async fn handle<B>(
    api: &Arc<Api>,
    peer: Arc<Peer>,
    head: Parts,
    query: Query,
    body: B,
    entry: &mut audit::Entry,
) -> Result<Reply>
where
    B: http_body::Body<Data = Bytes>,
    B::Error: Into<tower::BoxError>,
{
    let attributes = entry.attributes.clone();
    let authenticated = api.authenticate(&peer, &head).await;
    entry.user = authenticated.as_ref().ok().cloned();
    let watch = attributes.verb == "watch";
    let slot = match &authenticated {
        Ok(user) if user.is_own() => None,
        Ok(user) if !user.is_anonymous() => {
            Some(api.limiter.admit(&user.name, !user.is_master(), watch, Instant::now())?)
        }
        _ => Some(api.limiter.admit(
            &peer.address.map(|ip| ip.to_string()).unwrap_or_default(),
            true,
            false,
            Instant::now(),
        )?),
    };
    if !authenticated
        .as_ref()
        .is_ok_and(|user| !user.is_anonymous() || api.index.policy.authorise(user, &attributes).is_ok())
    {
        drop(api.refusals.admit(
            &peer.address.map(|ip| ip.to_string()).unwrap_or_default(),
            true,
            false,
            Instant::now(),
        )?);
    }
    let authenticated = authenticated?;
    entry.impersonated = api.index.policy.impersonate(&authenticated, &head.headers)?.map(Arc::new);
    let user = entry.impersonated.clone().unwrap_or(authenticated);

    let decision = api.index.policy.authorise(&user, &attributes);
    entry.note_decision(&decision);
    decision?;

    let limit = if user.is_own() { MAX_OBJECT_BYTES } else { MAX_BODY_BYTES };
    let body = Limited::new(body, limit).collect().await.map_err(|cause| match cause.downcast::<LengthLimitError>() {
        Ok(_) => Status::too_large(format_args!("limit is {limit}")),
        Err(cause) => Status::bad_request(cause),
    });
    let request = Incoming { head, query, attributes, user, body: body?.to_bytes(), peer, slot };
    if request.attributes.is_resource() {
        rest::serve(api, request, entry).await
    } else {
        serve_path(api, &request).await
    }
}

async fn serve_path(api: &Arc<Api>, request: &Incoming) -> Result<Reply> {
    let parts: Vec<_> = request.attributes.path.trim_matches('/').split('/').collect();
    match (request.attributes.verb.as_str(), &parts[..]) {
        ("post", ["elevon", "v1", "kubeconfig"]) => administration::kubeconfig(api, request),
        ("get", ["elevon", "v1", "backup"]) => administration::backup(api, request).await,
        ("get" | "head", ["healthz" | "livez" | "readyz"] | ["healthz" | "livez" | "readyz", "ping"]) => {
            api.store.read(|snapshot| snapshot.revision())?;
            Ok(reply::bytes(200, "text/plain; charset=utf-8", "ok"))
        }
        ("get" | "head", ["openapi", rest @ ..]) => openapi::serve(api, request, rest),
        ("get" | "head", path) => discovery::serve(api, request, path),
        _ => Err(Status::method_not_allowed()),
    }
}
