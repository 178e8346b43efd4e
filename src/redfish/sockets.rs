//! Real connections to BMCs, made by reqwest.
//!
//! reqwest connects only when it has a request to send, but a power-off must find its connection
//! already open: a BMC's handshake can take longer than the request may wait. So each connection
//! has a `reqwest::Client` of its own, whose connector is wrapped by [`hand_over`]. A first request
//! only starts the handshake and is never written. The real request is then given the result.
//!
//! Starting the POST early and holding back its body would not do. Its head would reach the BMC
//! before the guards have passed, and Redfish lets a BMC choose a reset for a POST with no body.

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

use super::network::{Connection, Connector, Network, RequestBody, ResponseBody};

/// The kernel answers for a BMC however busy it is, so TCP needs less time than TLS.
const TCP_DEADLINE: Duration = Duration::from_secs(15);

/// The operating system's resolver and sockets.
pub(super) struct Sockets;

/// The default network uses the operating system's resolver and sockets.
impl Default for Network {
    fn default() -> Self {
        Self::new(Sockets)
    }
}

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
    C: Service<Target, Response = S, Error = BoxError, Future: Send>,
    C: Clone + Send + Sync + 'static,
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

/// These pin what the client relies on in reqwest and hyper, and neither of them documents.
#[cfg(test)]
mod tests {
    use futures::stream;
    use http::header::CONTENT_LENGTH;
    use http_body_util::StreamBody;
    use tokio::net::{TcpListener, TcpSocket, TcpStream};

    use super::*;
    use crate::clock;
    use crate::redfish::tls::Trust;

    async fn connect(listener: &TcpListener) -> Result<Box<dyn Connection>, BoxError> {
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let tls = Trust::AcceptAll.client_config().unwrap();
        Sockets.connect(&origin.parse().unwrap(), &tls).await
    }

    /// What the next connection carried before the client closed it.
    async fn received(listener: &TcpListener) -> String {
        let (mut stream, _) = listener.accept().await.unwrap();
        let mut text = String::new();
        stream.read_to_string(&mut text).await.unwrap();
        text
    }

    #[tokio::test]
    async fn connecting_sends_nothing() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut connection = connect(&listener).await.unwrap();
        assert!(connection.is_idle());
        drop(connection);
        assert_eq!(received(&listener).await, "");
    }

    /// A BMC may carry out a reset of its own choice for a POST that has no body.
    #[tokio::test]
    async fn not_even_the_head_is_sent_if_the_body_fails() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let failing = StreamBody::new(stream::iter([Err("too late".into())]));
        let request = http::Request::post(format!("http://{}", listener.local_addr().unwrap()))
            .header(CONTENT_LENGTH, 2)
            .body(RequestBody::new(failing));
        let connection = connect(&listener).await.unwrap();
        assert!(connection.exchange(request.unwrap()).await.is_err());
        assert_eq!(received(&listener).await, "");
    }

    #[tokio::test]
    async fn tcp_has_a_deadline_of_its_own() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(0).unwrap();
        // Linux ignores further connections while this one waits to be accepted.
        let address = listener.local_addr().unwrap();
        let _waiting = TcpStream::connect(address).await.unwrap();

        tokio::time::pause();
        let started = clock::instant();
        assert!(connect(&listener).await.is_err());
        assert_eq!(clock::since(started).as_secs(), TCP_DEADLINE.as_secs());
    }
}
