//! The connections to one API server.
//!
//! The client is built from kube's parts, because the ready-made one cannot set `TCP_NODELAY`.
//! Two parts are left out on purpose: retries, which could send a write long after the decision
//! behind it, and proxies, since a site's proxy is no way to its own API server.

use std::time::Duration;

use futures::TryFutureExt;
use http::header::{HeaderValue, USER_AGENT};
use http_body_util::Limited;
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

use super::Error;

/// The deadline of every call but a watch. kube has none of its own.
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_BODY: usize = 16 << 20;
const AGENT: &str = concat!("tnr/", env!("CARGO_PKG_VERSION"));
/// Longer than a watch lasts, so that only a dead one trips it.
const MAX_SILENCE: Duration = Duration::from_secs(30);

pub(super) fn open(config: &kube::Config) -> Result<kube::Client, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // Else a connection's first request waits 40 ms for the handshake to be acknowledged.
    tcp.set_nodelay(true);
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    connector.set_connect_timeout(Some(DEADLINE));
    connector.set_write_timeout(Some(DEADLINE));
    connector.set_read_timeout(Some(MAX_SILENCE));
    // The time that a connection lay idle in the pool is no silence.
    connector.set_reset_reader_on_write(true);
    let pool = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(connector);
    let send = move |mut request: http::Request<Body>| {
        let agent = HeaderValue::from_static(AGENT);
        request.headers_mut().insert(USER_AGENT, agent);
        // A watch is a stream of objects, which ends after its own timeout.
        let is_watch = request
            .uri()
            .query()
            .is_some_and(|it| it.contains("watch=true"));
        let limit = if is_watch { usize::MAX } else { MAX_BODY };
        let response = pool.request(request);
        response.map_ok(move |response| response.map(|body| Limited::new(body, limit)))
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service_fn(send);
    Ok(kube::Client::new(service, &config.default_namespace))
}

/// Gives a call its deadline.
pub(super) async fn with_deadline<T>(
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
    // Boxed, because a task holds its largest future for as long as it lives.
    match Box::pin(tokio::time::timeout(DEADLINE, call)).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(Error::Timeout),
    }
}
