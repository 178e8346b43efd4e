//! One connection to a BMC, for one request. It can be opened ahead of the request, so that a slow
//! handshake does not use up the time in which a power request may leave.
//!
//! None is used twice: BMCs reset idle connections, which would leave the outcome of a POST
//! unknown.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::OwnedMutexGuard;
use tower::{BoxError, ServiceExt};
use url::Url;

use super::body::CancellableBody;
use super::tls::Trust;

/// The kernel answers for a BMC however busy it is, so TCP needs less time than TLS.
const TCP_DEADLINE: Duration = Duration::from_secs(15);
/// How long a spare connection is kept.
pub(super) const SPARE_LIFETIME: Duration = Duration::from_secs(20);

/// Opens connections under one TLS policy.
#[derive(Clone)]
pub(super) struct Connector(HttpsConnector<HttpConnector>);

impl Connector {
    pub fn new(trust: &Trust) -> Result<Self, rustls::Error> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(TCP_DEADLINE));
        Ok(Self((tcp, trust.client_config()?).into()))
    }

    /// Completes TCP and TLS. `turn` is from the BMC's `RequestQueue`.
    pub async fn open(
        &self,
        origin: &Url,
        turn: OwnedMutexGuard<()>,
    ) -> Result<Connection, BoxError> {
        let stream = self.0.clone().oneshot(origin.as_str().parse()?).await?;
        Ok(Connection {
            stream,
            opened: Instant::now(),
            _turn: turn,
        })
    }
}

/// An open connection on which nothing has been sent. Other requests to the BMC wait while it
/// exists.
pub(super) struct Connection {
    stream: MaybeHttpsStream<TokioIo<TcpStream>>,
    opened: Instant,
    _turn: OwnedMutexGuard<()>,
}

impl Connection {
    /// Sends `request`, passes the head of the response to `read`, and closes the connection.
    pub async fn exchange<F: Future>(
        self,
        request: http::Request<CancellableBody>,
        read: impl FnOnce(http::Response<Incoming>) -> F,
    ) -> Result<F::Output, hyper::Error> {
        let (mut sender, io) = http1::Builder::new()
            .title_case_headers(true)
            .ignore_invalid_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .handshake(self.stream)
            .await?;
        // It is polled here and not in a task, so that a cancelled request writes nothing more.
        let mut io = pin!(io.fuse());
        let mut answer = pin!(async move { Ok(read(sender.send_request(request).await?).await) });
        let result = tokio::select! {
            result = &mut answer => result,
            _ = &mut io => answer.await,
        };
        // Lets TLS say goodbye, without waiting for the BMC.
        io.now_or_never();
        result
    }

    /// Whether the BMC has neither closed the connection nor sent anything, such as a 408.
    async fn is_idle(&mut self) -> bool {
        // Lets the runtime learn of what has arrived.
        tokio::task::yield_now().await;
        let mut stream = TokioIo::new(&mut self.stream);
        stream.read_u8().now_or_never().is_none()
    }
}

/// Holds at most one connection for the next request.
#[derive(Clone, Default)]
pub(super) struct Spare(Arc<Mutex<Option<Connection>>>);

impl Spare {
    /// Keeps `connection` until it is `SPARE_LIFETIME` old. A timer then closes it, since it holds
    /// up the BMC's other clients.
    pub fn keep(&self, connection: Connection) {
        let opened = connection.opened;
        *self.0.lock() = Some(connection);
        let slot = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            tokio::time::sleep_until((opened + SPARE_LIFETIME).into()).await;
            if let Some(slot) = slot.upgrade() {
                slot.lock().take_if(|kept| kept.opened == opened);
            }
        });
    }

    /// Takes the connection out. One that is older than `max_age`, or not idle, is closed instead.
    pub async fn take(&self, max_age: Duration) -> Option<Connection> {
        let mut connection = self.0.lock().take()?;
        let is_usable = connection.opened.elapsed() < max_age && connection.is_idle().await;
        is_usable.then_some(connection)
    }
}
