//! Opening, serving and closing.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::access::{self, Authority, Credential, Oidc, Peer, Policy, Tokens};
use crate::api::{Api, Index};
use crate::audit::AuditLog;
use crate::housekeeping::{self, Chores};
use crate::kinds::{Builtin, Registry};
use crate::limits::Limiter;
use crate::store::{self, Opened, Parts, Range};
use crate::{Error, Options, Service, files, listen};

pub struct Server {
    api: Arc<Api>,
    options: Options,
    closing: CancellationToken,
    housekeeping: parking_lot::Mutex<JoinSet<()>>,
}

impl Server {
    /// Opens the data folder, or makes it. The local service works from here on.
    pub async fn open(options: Options) -> Result<Self, Error> {
        let oidc = options.oidc.clone().map(Oidc::new).transpose()?;
        let opened = Opened::new(&options.data_dir, options.encryption_key_file.as_deref())?;
        let index = Arc::new(load_index(&opened)?);
        let api = Arc::new(Api {
            authority: Authority::new(&opened.secret("authority", Authority::generate)?)?,
            tokens: Tokens::new(&opened.secret("token-key", || Ok(store::random::<32>()?.to_vec()))?),
            audit: AuditLog::open(&options.audit, &options.data_dir)?,
            store: opened.start(Box::new({
                let index = index.clone();
                move |change| index.observe(change)
            }))?,
            index,
            oidc,
            data_dir: options.data_dir.clone(),
            hooks: options.hooks.clone(),
            limiter: Limiter::new(options.limits),
            refusals: Limiter::new(crate::limits::REFUSALS),
            schemas: Default::default(),
            outbound: Default::default(),
            url: OnceLock::new(),
        });
        housekeeping::bootstrap(&api).await.map_err(|status| Error::Bootstrap(status.message))?;
        let housekeeping = housekeeping::start(&api, options.event_ttl).into();
        Ok(Self { api, options, closing: CancellationToken::new(), housekeeping })
    }

    /// The API without a socket, for `kube::Client::new`. Its requests are Elevon's own: allowed everything, and
    /// exempt from limits and from `Hooks::admit`.
    pub fn local_service(&self) -> Service {
        let peer = Peer { credential: Credential::Own, address: None, closing: self.closing.clone() };
        Service { api: self.api.clone(), peer: Arc::new(peer) }
    }

    /// Where `serve` writes the administrator's kubeconfig.
    pub fn kubeconfig_path(&self) -> PathBuf {
        self.options.data_dir.join("kubeconfig")
    }

    /// Writes the kubeconfig at once, and returns the future that answers TLS clients until `shutdown` completes.
    pub fn serve<F: Future<Output = ()>>(
        &self,
        listener: TcpListener,
        shutdown: F,
    ) -> Result<impl Future<Output = ()> + use<F>, Error> {
        let address = reachable(listener.local_addr().map_err(Error::tls)?);
        let mut names = ["localhost", "127.0.0.1", "::1", &address.ip().to_string()].map(String::from).to_vec();
        names.extend(self.options.tls_names.iter().cloned());
        let tls = self.api.authority.server_config(names, self.options.client_ca_file.as_deref())?;

        let url = format!("https://{address}");
        let kubeconfig = access::administrator_kubeconfig(&self.api.authority, &url)?;
        let public = self.options.tls_names.first().map(|name| match name.parse() {
            Ok(ip) => format!("https://{}", SocketAddr::new(ip, address.port())),
            Err(_) => format!("https://{name}:{}", address.port()),
        });
        self.api.url.get_or_init(|| public.unwrap_or(url));
        let path = self.kubeconfig_path();
        files::write(&path, kubeconfig.as_bytes()).map_err(Error::file(&path))?;
        Ok(listen::run(self.api.clone(), listener, tls, self.closing.child_token(), shutdown))
    }

    /// How many schemas of custom kinds are in memory.
    pub fn loaded_schemas(&self) -> usize {
        self.api.schemas.loaded()
    }

    /// Ends the watches, finishes the writes under way and releases the data folder. Later writes fail with 503.
    pub async fn close(&self) {
        self.closing.cancel();
        let mut housekeeping = std::mem::take(&mut *self.housekeeping.lock());
        housekeeping.shutdown().await;
        self.api.store.close();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closing.cancel();
        self.api.store.close();
    }
}

fn load_index(opened: &Opened) -> Result<Index, Error> {
    let index = Index { kinds: Registry::new(), policy: Policy::default(), chores: Chores::default() };
    for builtin in Builtin::all().filter(|builtin| builtin.is_rbac() || *builtin == Builtin::Definition) {
        let parts = if builtin.is_rbac() { Parts::Whole } else { Parts::Metadata };
        opened.snapshot().scan(&Range::of(builtin.kind().resource.clone(), ""), parts, |record| {
            index.load(&record, false);
            ControlFlow::Continue(())
        })?;
    }
    Ok(index)
}

/// An address that a client on this machine can connect to.
fn reachable(bound: SocketAddr) -> SocketAddr {
    let loopback: IpAddr =
        if bound.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { std::net::Ipv6Addr::LOCALHOST.into() };
    SocketAddr::new(if bound.ip().is_unspecified() { loopback } else { bound.ip() }, bound.port())
}
