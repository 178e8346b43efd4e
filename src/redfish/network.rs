//! How BMCs are reached. A replica has one [`Network`], and makes all of its clients from it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use http_body_util::combinators::{BoxBody, UnsyncBoxBody};
use hyper::body::Bytes;
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::time::{sleep_until, timeout};
use tower::BoxError;
use url::Url;

use super::address::{Address, origin_of};
use crate::clock::{self, Instant};

const LOOKUP_DEADLINE: Duration = Duration::from_secs(2);
const MAX_ADDRESSES: usize = 8;

/// The body of a request. It fails if the time for the request has passed.
pub type RequestBody = BoxBody<Bytes, BoxError>;
/// The body of a response. An error ends it, as a dropped connection does.
pub type ResponseBody = UnsyncBoxBody<Bytes, BoxError>;

/// Resolves names and opens connections. The client puts a deadline on each call.
pub trait Connector: Send + Sync {
    /// The addresses of `host`, which is written as in a URL. Empty if the lookup fails.
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, Vec<IpAddr>>;

    /// Completes TCP and, if `origin` is https, TLS. Sends no HTTP.
    ///
    /// An `io::Error` of the kind `ConnectionReset` or `UnexpectedEof` is reported as a handshake
    /// that the BMC broke off, a `rustls::Error` as a TLS failure, and any other error as a BMC
    /// that cannot be reached.
    fn connect<'a>(
        &'a self,
        origin: &'a Url,
        tls: &'a ClientConfig,
    ) -> BoxFuture<'a, Result<Box<dyn Connection>, BoxError>>;
}

/// An open connection on which nothing has been sent. Dropping it closes it.
///
/// It carries only one request: BMCs reset idle connections, which would leave the outcome of a
/// POST on a reused one unknown.
pub trait Connection: Send {
    /// Whether the BMC has neither closed the connection nor sent anything, such as a 408.
    fn is_idle(&mut self) -> bool;

    /// Sends `request`, whose URI is absolute, and returns the response once its head has arrived.
    ///
    /// A request with a body counts as sent from the moment that its body yields data. So no part
    /// of it may reach the BMC before that, or at all if the body yields an error.
    fn exchange(
        self: Box<Self>,
        request: http::Request<RequestBody>,
    ) -> BoxFuture<'static, Result<http::Response<ResponseBody>, BoxError>>;
}

/// The way to all BMCs. Clients that are made from clones of one `Network` take turns at each BMC.
#[derive(Clone)]
pub struct Network {
    pub(super) connector: Arc<dyn Connector>,
    queues: Arc<Mutex<BTreeMap<String, Weak<RequestQueue>>>>,
}

impl Network {
    pub fn new(connector: impl Connector + 'static) -> Self {
        Self {
            connector: Arc::new(connector),
            queues: Arc::default(),
        }
    }

    /// Every name by which another Secret could reach the same BMC: `host:port`, and then `ip:port`
    /// for each address of the host, in a stable order. A failed lookup adds none. Sends nothing
    /// to the BMC.
    pub async fn endpoints(&self, address: &Address) -> Vec<String> {
        let host = address.origin.host_str().unwrap_or_default();
        let port = address.origin.port_or_known_default().unwrap_or_default();
        let found = timeout(LOOKUP_DEADLINE, self.connector.resolve(host)).await;
        let ips = BTreeSet::from_iter(found.iter().flatten().map(IpAddr::to_canonical));

        let named = format!("{}:{port}", host.trim_end_matches('.'));
        let sockets = ips.into_iter().take(MAX_ADDRESSES);
        let sockets = sockets.map(|ip| SocketAddr::new(ip, port).to_string());
        let mut endpoints = vec![named.clone()];
        endpoints.extend(sockets.filter(|socket| *socket != named));
        endpoints
    }

    /// Returns the queue of the BMC at `origin`, and creates it if no client holds one.
    pub(super) fn queue(&self, origin: &Url) -> Arc<RequestQueue> {
        let origin = origin_of(origin);
        let mut queues = self.queues.lock();
        if let Some(existing) = queues.get(&origin).and_then(Weak::upgrade) {
            return existing;
        }
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = Arc::default();
        queues.insert(origin, Arc::downgrade(&queue));
        queue
    }
}

/// Allows one request at a time to a BMC, because some fail under two. A `Retry-After` that one
/// client receives delays all of them.
#[derive(Default)]
pub(super) struct RequestQueue {
    /// Whoever holds this lock may talk to the BMC, once the time in it has come.
    not_before: Arc<tokio::sync::Mutex<Option<Instant>>>,
    /// Notified of each HTTP response, whichever client it was for.
    pub answered: Notify,
    /// Notified whenever a request that is not in the background asks for its turn.
    pub wanted: Notify,
}

/// The right to talk to a BMC. Its other clients wait until this is dropped.
pub(super) struct Turn(OwnedMutexGuard<Option<Instant>>);

impl RequestQueue {
    /// Waits until no other request is in flight.
    pub async fn turn(&self) -> Turn {
        Turn(self.not_before.clone().lock_owned().await)
    }
}

impl Turn {
    /// Sleeps for what is left of the latest `Retry-After`.
    pub async fn wait_for_backoff(&self) {
        if let Some(until) = *self.0
            && clock::instant() < until
        {
            sleep_until(until).await;
        }
    }

    /// Delays the BMC's next request.
    pub fn back_off(&mut self, delay: Duration) {
        *self.0 = Some(clock::instant() + delay);
    }
}

/// How long a spare connection is kept.
pub(super) const SPARE_LIFETIME: Duration = Duration::from_secs(20);

/// A connection on which nothing has been sent. Other requests to the BMC wait while it exists.
pub(super) struct Opened {
    pub connection: Box<dyn Connection>,
    pub turn: Turn,
    pub at: Instant,
}

/// Holds at most one connection that was opened ahead of its request, so that a slow handshake does not
/// use up the time in which a power request may leave.
#[derive(Default)]
pub(super) struct Spare(Arc<Mutex<Option<Opened>>>);

impl Spare {
    /// Keeps a connection until it is `SPARE_LIFETIME` old. A timer then closes it, since it holds
    /// up the BMC's other clients.
    pub fn keep(&self, opened: Opened) {
        let opened_at = opened.at;
        *self.0.lock() = Some(opened);
        let slot = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            sleep_until(opened_at + SPARE_LIFETIME).await;
            if let Some(slot) = slot.upgrade() {
                slot.lock().take_if(|kept| kept.at == opened_at);
            }
        });
    }

    /// Takes the connection out. One that is older than `max_age`, or not idle, is closed instead.
    pub async fn take(&self, max_age: Duration) -> Option<Opened> {
        let mut opened = self.0.lock().take()?;
        // Lets the runtime learn of what has arrived on the connection.
        tokio::task::yield_now().await;
        let is_usable = clock::instant() < opened.at + max_age && opened.connection.is_idle();
        is_usable.then_some(opened)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_shared_within_one_network_and_forgotten_after_its_last_user() {
        let (network, other) = (Network::default(), Network::default());
        let origin = "https://bmc".parse().unwrap();
        let queue = network.queue(&origin);
        assert!(Arc::ptr_eq(&queue, &network.clone().queue(&origin)));
        assert!(!Arc::ptr_eq(&queue, &other.queue(&origin)));

        drop(queue);
        let _next = network.queue(&"https://next".parse().unwrap());
        assert_eq!(network.queues.lock().len(), 1);
    }
}
