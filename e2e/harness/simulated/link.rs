//! A pod's link to the network, at which a test can watch its requests, stop one, lose it, or cut
//! the pod off from the API.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Method;
use serde_json::Value;
use tokio::sync::oneshot;

use super::api_server::Object;
use super::{lock, wait_for, world};

/// How an API server fails. BMCs are not affected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    /// Each connection is closed without a reply.
    HangsUp,
    /// No request is ever answered.
    Silent,
    /// Each request is answered with this HTTP status.
    Answers(u16),
    /// Each request is delayed by this much.
    Slow(Duration),
}

/// What a watch gets in place of the server's events. The watch ends with it.
#[derive(Clone, Debug)]
pub struct WatchReply {
    pub delay: Duration,
    pub status: u16,
    pub body: String,
}

/// A point on a request's way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// The request has left `tnr`, and the server has not seen it.
    Before,
    /// The server has accepted it, and `tnr` has not seen the reply.
    After,
}

/// A request from `tnr` that is not a watch.
#[derive(Debug)]
pub struct Sent {
    pub by: ProcessInfo,
    /// `None` if it is for an API server.
    pub bmc: Option<SocketAddr>,
    pub method: Method,
    pub path: String,
    pub body: Value,
    /// For a PUT to an API server, the revision of the object that the body was made from.
    pub based_on: Option<Arc<Object>>,
}

/// Identifies the program that sent a request.
#[derive(Clone, Debug, Default)]
pub struct ProcessInfo {
    pub id: u64,
    pub node: String,
    /// It has been sent SIGTERM.
    pub stopping: bool,
}

/// One program as the network knows it.
pub(super) struct Sender {
    pub link: Link,
    pub node: String,
    id: u64,
    is_stopping: AtomicBool,
    is_dead: AtomicBool,
}

impl Sender {
    pub fn new(link: Link, node: &str) -> Arc<Self> {
        Arc::new(Self {
            link,
            node: node.into(),
            id: fastrand::u64(..),
            is_stopping: AtomicBool::new(false),
            is_dead: AtomicBool::new(false),
        })
    }

    pub fn mark_stopping(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    pub fn mark_dead(&self) {
        self.is_dead.store(true, Ordering::Relaxed);
    }

    /// Who is sending. Fails once the program has ended, for a task that has outlived it.
    pub fn info(&self) -> io::Result<ProcessInfo> {
        if self.is_dead.load(Ordering::Relaxed) {
            return Err(io::ErrorKind::NotConnected.into());
        }
        Ok(ProcessInfo {
            id: self.id,
            node: self.node.clone(),
            stopping: self.is_stopping.load(Ordering::Relaxed),
        })
    }
}

/// A request that is stopped at a breakpoint. Dropping this loses it, or its reply, and closes the
/// connection.
pub struct InterceptedRequest(oneshot::Sender<()>);

impl InterceptedRequest {
    /// Lets the request, or its reply, go on. A request reaches its server even if `tnr` has given
    /// up on it, or has died.
    pub fn release(self) {
        // Fails only when nobody waits for the reply.
        let _ = self.0.send(());
    }
}

/// Receives the request that a link has stopped.
pub struct Breakpoint(oneshot::Receiver<InterceptedRequest>);

impl Breakpoint {
    /// The request, if it has come.
    pub fn try_take(&mut self) -> Option<InterceptedRequest> {
        self.0.try_recv().ok()
    }

    #[track_caller]
    pub fn wait(mut self) -> InterceptedRequest {
        wait_for("a request to reach the breakpoint", || self.try_take())
    }
}

struct Trap {
    moment: Moment,
    matches: Box<dyn Fn(&Sent) -> bool + Send>,
    on_hit: oneshot::Sender<InterceptedRequest>,
}

type Observer = Arc<dyn Fn(Moment, &Sent) + Send + Sync>;

/// Clones share one link.
#[derive(Clone, Default)]
pub struct Link(Arc<Mutex<LinkState>>);

#[derive(Default)]
struct LinkState {
    outage: Option<Outage>,
    trap: Option<Trap>,
    observer: Option<Observer>,
    watch_reply: Option<WatchReply>,
    watches_opened: usize,
    /// Watches are numbered as they open. Those below this number deliver no more events.
    silent_below: usize,
}

impl Link {
    /// Makes every API server fail for this link, or with `None` work again.
    pub fn set_outage(&self, outage: Option<Outage>) {
        lock(&self.0).outage = outage;
    }

    /// Stops the next request that matches. Replaces any earlier breakpoint.
    pub fn set_breakpoint(
        &self,
        moment: Moment,
        matches: impl Fn(&Sent) -> bool + Send + 'static,
    ) -> Breakpoint {
        let (on_hit, hit) = oneshot::channel();
        let matches = Box::new(matches);
        lock(&self.0).trap = Some(Trap {
            moment,
            matches,
            on_hit,
        });
        Breakpoint(hit)
    }

    /// Calls `observer` just before each request reaches its server, and just after that has
    /// accepted it. It may use an [`Api`](super::Api), but must not wait.
    pub fn observe(&self, observer: impl Fn(Moment, &Sent) + Send + Sync + 'static) {
        lock(&self.0).observer = Some(Arc::new(observer));
    }

    /// Makes the watches that are open now deliver nothing more, without closing them.
    pub fn silence_watches(&self) {
        let mut state = lock(&self.0);
        state.silent_below = state.watches_opened;
    }

    /// Gives this reply to every watch that is opened from now on, as a broken proxy would.
    pub fn answer_watches_with(&self, reply: WatchReply) {
        lock(&self.0).watch_reply = Some(reply);
    }

    pub fn watches_opened(&self) -> usize {
        lock(&self.0).watches_opened
    }

    pub(super) fn outage(&self) -> Option<Outage> {
        lock(&self.0).outage
    }

    pub(super) fn watch_reply(&self) -> Option<WatchReply> {
        lock(&self.0).watch_reply.clone()
    }

    /// Returns the number of the new watch.
    pub(super) fn open_watch(&self) -> usize {
        let mut state = lock(&self.0);
        state.watches_opened += 1;
        state.watches_opened - 1
    }

    pub(super) fn has_silenced(&self, watch: usize) -> bool {
        watch < lock(&self.0).silent_below
    }

    /// Takes a request past the observer and the breakpoint. `deliver` is the server's part.
    pub(super) async fn carry<B: Send + 'static>(
        &self,
        request: Sent,
        deliver: impl Future<Output = io::Result<http::Response<B>>> + Send + 'static,
    ) -> io::Result<http::Response<B>> {
        let held = self.stop(Moment::Before, &request);
        let link = self.clone();
        let rest = async move {
            link.report(Moment::Before, &request);
            let response = deliver.await?;
            if response.status().is_success() {
                link.report(Moment::After, &request);
                if let Some(held) = link.stop(Moment::After, &request) {
                    released(held).await?;
                }
            }
            Ok(response)
        };
        let Some(held) = held else {
            return rest.await;
        };
        // The request is on the wire, so it no longer depends on its sender.
        let on_the_wire = async move {
            released(held).await?;
            rest.await
        };
        tokio::spawn(on_the_wire).await?
    }

    fn report(&self, moment: Moment, request: &Sent) {
        let observer = lock(&self.0).observer.clone();
        if let Some(observer) = observer {
            observer(moment, request);
        }
        if request.bmc.is_some() || request.method != Method::GET {
            world::network().activity.notify_waiters();
        }
    }

    /// If the breakpoint matches, hands the request to the test, and returns the test's decision.
    fn stop(&self, moment: Moment, request: &Sent) -> Option<oneshot::Receiver<()>> {
        let is_hit = |trap: &mut Trap| trap.moment == moment && (trap.matches)(request);
        let trap = lock(&self.0).trap.take_if(is_hit)?;
        let (release, held) = oneshot::channel();
        trap.on_hit.send(InterceptedRequest(release)).ok()?;
        world::network().activity.notify_waiters();
        Some(held)
    }
}

async fn released(held: oneshot::Receiver<()>) -> io::Result<()> {
    held.await
        .map_err(|_| io::ErrorKind::ConnectionReset.into())
}
