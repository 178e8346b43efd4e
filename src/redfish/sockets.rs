//! Real connections to BMCs, made by reqwest.
//!
//! reqwest connects only when it has a request to send, but a power-off must find its connection
//! already open: a BMC's handshake can take longer than the request may wait. So each connection
//! has a `reqwest::Client` of its own, whose connector is wrapped by [`hand_over`]. A first request
//! only starts the handshake and is never written. The real request is then given the result.

use std::mem;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use reqwest::{Client, ClientBuilder, redirect, retry};
use rustls::ClientConfig;
use tokio::io::AsyncReadExt;
use tokio::net::lookup_host;
use tower::layer::layer_fn;
use tower::{BoxError, Service, ServiceExt, service_fn};
use url::Url;

use super::network::{Connection, Connector, RequestBody, ResponseBody};

/// The kernel answers for a BMC however busy it is, so TCP needs less time than TLS.
const TCP_DEADLINE: Duration = Duration::from_secs(15);

/// The operating system's resolver and sockets.
pub(super) struct Sockets;

impl Connector for Sockets {
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, Vec<IpAddr>> {
        Box::pin(async move {
            let found = lookup_host(format!("{host}:0")).await;
            found.into_iter().flatten().map(|it| it.ip()).collect()
        })
    }

    fn connect<'a>(
        &'a self,
        origin: &'a Url,
        tls: &'a ClientConfig,
    ) -> BoxFuture<'a, Result<Box<dyn Connection>, BoxError>> {
        Box::pin(async move {
            let slot = Arc::new(Mutex::new(Slot::Empty));
            let shared = slot.clone();
            let handover = layer_fn(move |connector| hand_over(connector, shared.clone()));
            let client = builder(tls).connector_layer(handover).build()?;
            let first = client.head(origin.clone()).send().await;
            let Slot::Connecting(handshake) = mem::take(&mut *slot.lock()) else {
                return Err(first.err().map_or("no handshake began".into(), Into::into));
            };
            *slot.lock() = Slot::Open(handshake.await?);
            Ok(Box::new(Socket { client, slot }) as _)
        })
    }
}

fn builder(tls: &ClientConfig) -> ClientBuilder {
    Client::builder()
        .tls_backend_preconfigured(tls.clone())
        // This limits only TCP, because the handshake is awaited outside the request that began it.
        .connect_timeout(TCP_DEADLINE)
        // reqwest would turn a redirected POST into a GET, and pass a token to another host.
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .no_proxy()
        .pool_max_idle_per_host(0)
        .http1_title_case_headers()
        .http1_ignore_invalid_headers_in_responses(true)
        .http1_allow_spaces_after_header_name_in_responses(true)
        .http1_allow_obsolete_multiline_headers_in_responses(true)
}

/// How far a client's one connection has come. `S` is reqwest's stream, whose type has no public
/// name.
#[derive(Default)]
enum Slot<S> {
    #[default]
    Empty,
    Connecting(BoxFuture<'static, Result<S, BoxError>>),
    Open(S),
}

/// Wraps reqwest's connector. A request gets the open stream in `slot`. If there is none, the
/// request fails, and leaves a handshake there that makes progress only when it is awaited.
fn hand_over<C, Target, S: Send>(
    connector: C,
    slot: Arc<Mutex<Slot<S>>>,
) -> impl Service<Target, Response = S, Error = BoxError, Future: Send> + Clone + Send + Sync
where
    C: Service<Target, Response = S, Error = BoxError, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
    Target: Send + 'static,
{
    service_fn(move |target| {
        let mut slot = slot.lock();
        if let Slot::Open(stream) = mem::take(&mut *slot) {
            return ready(Ok(stream));
        }
        *slot = Slot::Connecting(connector.clone().oneshot(target).boxed());
        ready(Err("the connection is not open yet".into()))
    })
}

/// An open stream, and the client whose next request will use it.
struct Socket<S> {
    client: Client,
    slot: Arc<Mutex<Slot<S>>>,
}

impl<S: hyper::rt::Read + Unpin + Send> Connection for Socket<S> {
    fn is_idle(&mut self) -> bool {
        match &mut *self.slot.lock() {
            Slot::Open(stream) => TokioIo::new(stream).read_u8().now_or_never().is_none(),
            Slot::Empty | Slot::Connecting(_) => false,
        }
    }

    fn exchange(
        self: Box<Self>,
        request: http::Request<RequestBody>,
    ) -> BoxFuture<'static, Result<http::Response<ResponseBody>, BoxError>> {
        let client = self.client;
        Box::pin(async move {
            // The head is buffered until the body has been polled, and both are written together.
            let request = request.map(reqwest::Body::wrap).try_into()?;
            let response = http::Response::from(client.execute(request).await?);
            Ok(response.map(|body| body.map_err(BoxError::from).boxed_unsync()))
        })
    }
}
