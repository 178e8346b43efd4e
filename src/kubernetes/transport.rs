//! The connections to one API server.
//!
//! The client is built from kube's parts, because the ready-made one cannot set `TCP_NODELAY`.
//! Two parts are left out on purpose: retries, which could send a write long after the decision
//! behind it, and proxies, since a site's proxy is no way to its own API server.

use std::time::Duration;

use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

pub(super) const DEADLINE: Duration = Duration::from_secs(10);
/// Longer than a watch lasts, so that only a dead one trips it.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub(super) fn open(config: &kube::Config) -> Result<kube::Client, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // Else a connection's first request waits 40 ms for the handshake to be acknowledged.
    tcp.set_nodelay(true);
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    connector.set_connect_timeout(Some(DEADLINE));
    connector.set_write_timeout(Some(DEADLINE));
    connector.set_read_timeout(Some(LONGEST_SILENCE));
    // The time that a connection lay idle in the pool is no silence.
    connector.set_reset_reader_on_write(true);
    let pool = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, &config.default_namespace))
}
