//! The HTTP listeners for metrics and for health probes.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::http::{StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::authorization::{Authorizer, require_access};
use super::certificate;
use crate::kubernetes::KubeClient;

/// How many connections each listener keeps open. Without a limit, clients could use up the file
/// descriptors that a power-on needs.
const MAX_CONNECTIONS: usize = 64;
/// How long a connection has for its handshake, its one request and the response.
const CONNECTION_DEADLINE: Duration = Duration::from_secs(10);
/// The pause after each TLS connection. Anybody can start a handshake, and each one takes milliseconds
/// of CPU time on the thread that also sends power requests.
const HANDSHAKE_SPACING: Duration = Duration::from_millis(20);
const MAX_REQUEST_BYTES: usize = 32 << 10;

/// Where a listener binds: the first of these addresses that works. With none, it is off.
#[derive(Clone, Debug)]
pub struct BindAddress(Vec<SocketAddr>);

impl FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "expected HOST:PORT, :PORT, or 0 to turn it off";
        if text == "0" {
            return Ok(Self(Vec::new()));
        }
        if let Some(Ok(port)) = text.strip_prefix(':').map(str::parse) {
            // The IPv6 address accepts IPv4 too. The second address is for a host without IPv6.
            return Ok(Self(vec![
                (Ipv6Addr::UNSPECIFIED, port).into(),
                (Ipv4Addr::UNSPECIFIED, port).into(),
            ]));
        }
        text.to_socket_addrs()
            .map(|addresses| Self(addresses.collect()))
            .map_err(|_| USAGE)
    }
}

/// Starts serving `/metrics` in the background. Each scrape calls `render`. With a certificate, they are
/// served over TLS, and only to scrapers whose tokens the API server behind `client` allows.
pub async fn serve_metrics(
    address: &BindAddress,
    certificate_dir: Option<PathBuf>,
    client: KubeClient,
    render: impl Fn() -> prometheus::Result<String> + Clone + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let metrics = move || async move {
        let text = render().map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
        ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
    };
    let mut routes = Router::new().route("/metrics", get(metrics));
    let mut tls = None;
    if let Some(certificate_dir) = certificate_dir {
        let authorizer = Arc::new(Authorizer::new(client));
        routes = routes.route_layer(from_fn_with_state(authorizer, require_access));
        tls = Some(certificate::acceptor(certificate_dir)?);
    }
    serve("metrics", "--metrics-bind-address", address, routes, tls).await
}

/// Starts serving `/healthz` and `/readyz` in the background. `/healthz` always succeeds, because
/// an API outage is part of normal operation and a restart would not help.
pub async fn serve_health(
    address: &BindAddress,
    is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let ready = move || async move {
        if is_ready() {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n")
        }
    };
    let routes = Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(ready));
    let flag = "--health-probe-bind-address";
    serve("health", flag, address, routes, None).await
}

/// Binds `address` and spawns the server, unless the listener is off. `flag` is named in the error.
async fn serve(
    endpoint: &str,
    flag: &str,
    address: &BindAddress,
    routes: Router,
    tls: Option<TlsAcceptor>,
) -> anyhow::Result<()> {
    let Some(last) = address.0.last() else {
        return Ok(());
    };
    let listener = TcpListener::bind(address.0.as_slice())
        .await
        .with_context(|| format!("cannot listen on {last} (choose another with {flag})"))?;
    tracing::info!(endpoint, address = %listener.local_addr()?, "listening");
    tokio::spawn(accept(listener, routes, tls));
    Ok(())
}

/// Accepts connections for ever. At the limit it closes the oldest connection, because refusing the
/// newest would let idle clients block a health probe.
async fn accept(mut listener: TcpListener, routes: Router, tls: Option<TlsAcceptor>) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        open.retain(|connection| !connection.is_finished());
        if open.len() == MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        open.push_back(tokio::spawn(handle(stream, routes.clone(), tls.clone())));
        // Give the new connection a chance to be answered before a burst of others gets it closed.
        tokio::task::yield_now().await;
        if tls.is_some() {
            tokio::time::sleep(HANDSHAKE_SPACING).await;
        }
    }
}

/// Serves one connection, within its deadline.
async fn handle(stream: TcpStream, routes: Router, tls: Option<TlsAcceptor>) {
    let exchange = async {
        match tls {
            Some(tls) => answer(tls.accept(stream).await?, routes).await,
            None => answer(stream, routes).await,
        }
    };
    // A client that fails or stalls is not worth a log line.
    let _ = tokio::time::timeout(CONNECTION_DEADLINE, exchange).await;
}

/// Answers one request and closes the connection.
async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) -> anyhow::Result<()> {
    let service = service_fn(|request| routes.clone().oneshot(request));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    Ok(connection.await?)
}
