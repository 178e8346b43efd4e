//! All that one pod sends to the API server and the BMCs passes through its own proxy, which can
//! stop a request at a breakpoint, lose it, or cut the pod off from the API.

mod relay;
mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::faults::history::{Journal, ProcessInfo};
use crate::faults::step::Moment;
use crate::harness::{Api, Site, WAIT_TIMEOUT, block_on, http, runtime};

/// How the API server fails for one pod. Its BMCs are not affected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    /// Each connection is closed without a reply.
    HangsUp,
    /// No request is ever answered.
    Silent,
    /// Each request is delayed by this much.
    Slow(Duration),
}

/// A request that is stopped at a breakpoint. Dropping this loses it, or its reply, and closes the
/// connection.
pub struct InterceptedRequest(Sender<()>);

impl InterceptedRequest {
    /// Lets the request, or its reply, go on.
    pub fn release(self) {
        self.0.send(()).expect("the proxy waits");
    }
}

/// Where the proxy stops the next matching request, to hand it to the test.
struct Breakpoint {
    step: String,
    moment: Moment,
    on_hit: Sender<InterceptedRequest>,
}

#[derive(Default)]
struct ProxyState {
    sender: ProcessInfo,
    breakpoint: Option<Breakpoint>,
    outage: Option<Outage>,
    /// Watches are numbered as they open. Those below this number deliver no more events.
    silent_below: usize,
    watches: usize,
    /// The steps that a server has accepted.
    steps: BTreeSet<String>,
    /// Each status of the ledger that this pod has been told, by resource version.
    ledgers: BTreeMap<u64, Value>,
}

struct SharedProxy {
    api: Api,
    journal: Arc<Mutex<Journal>>,
    /// By node, the address that the pod finds in its Secret.
    bmc_addresses: BTreeMap<String, String>,
    state: Mutex<ProxyState>,
}

impl SharedProxy {
    fn state(&self) -> MutexGuard<'_, ProxyState> {
        self.state.lock().unwrap()
    }
}

/// A server that the proxy forwards to.
struct Upstream {
    origin: String,
    client: reqwest::Client,
    /// The node whose BMC this is; none for the API server.
    node: Option<String>,
}

/// One pod's HTTP proxy, with a listener for the API server and one for each BMC.
pub struct Proxy {
    pub api_url: String,
    shared: Arc<SharedProxy>,
    sockets: Vec<SocketAddr>,
    _servers: JoinSet<()>,
}

impl Proxy {
    pub fn start(site: &Site, journal: Arc<Mutex<Journal>>) -> Self {
        let mut routes = Vec::new();
        let mut listen = |origin: String, authority: &str, node: Option<String>| {
            let listener = block_on(TcpListener::bind("127.0.0.1:0")).expect("a loopback port");
            let url = format!("http://{}", listener.local_addr().unwrap());
            let client = http::client(Some(authority));
            let upstream = Upstream {
                origin,
                client,
                node,
            };
            routes.push((listener, Arc::new(upstream)));
            url
        };
        let api_url = listen(site.api.url.clone(), &site.cluster.authority_pem, None);
        let bmc_addresses = [&site.a, &site.b].map(|host| {
            let bmc = &host.bmc;
            let node = host.name.clone();
            let url = listen(bmc.origin(), bmc.ca_pem(), Some(node.clone()));
            (node, format!("redfish+{url}{}", bmc.host().path()))
        });
        let shared = Arc::new(SharedProxy {
            api: site.api.clone(),
            journal,
            bmc_addresses: bmc_addresses.into(),
            state: Mutex::default(),
        });
        let mut servers = JoinSet::new();
        let mut sockets = Vec::new();
        for (listener, upstream) in routes {
            sockets.push(listener.local_addr().unwrap());
            let serve = server::serve(listener, upstream, shared.clone());
            servers.spawn_on(serve, runtime().handle());
        }
        Self {
            api_url,
            shared,
            sockets,
            _servers: servers,
        }
    }

    /// Stops the next request that is this step, and delivers it to the receiver. Replaces any
    /// earlier breakpoint.
    pub fn set_breakpoint(&self, moment: Moment, step: &str) -> Receiver<InterceptedRequest> {
        let (on_hit, receiver) = mpsc::channel();
        self.shared.state().breakpoint = Some(Breakpoint {
            step: step.into(),
            moment,
            on_hit,
        });
        receiver
    }

    pub fn set_outage(&self, outage: Option<Outage>) {
        self.shared.state().outage = outage;
    }

    /// Makes the watches that are open now deliver nothing more, without closing them.
    pub fn silence_watches(&self) {
        let mut state = self.shared.state();
        state.silent_below = state.watches;
    }

    pub fn watches_opened(&self) -> usize {
        self.shared.state().watches
    }

    /// The last status of the ledger that the pod read or wrote.
    pub fn latest_ledger(&self) -> Value {
        let state = self.shared.state();
        (state.ledgers.values().next_back().cloned()).unwrap_or_default()
    }

    /// Returns the steps that a server has accepted since the last call.
    pub fn take_steps(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.shared.state().steps)
    }

    /// The Redfish address by which this pod reaches that node's BMC through the proxy.
    pub fn bmc_address(&self, node: &str) -> &str {
        &self.shared.bmc_addresses[node]
    }

    /// Changes the process that new connections are attributed to, once the waiting ones have been
    /// accepted.
    pub fn update_sender(&self, change: impl FnOnce(&mut ProcessInfo)) {
        self.sockets.iter().for_each(wait_for_backlog);
        change(&mut self.shared.state().sender);
    }
}

/// Waits until the listener has accepted every earlier connection. It accepts them in order, so
/// that is when it has closed a new one of ours.
fn wait_for_backlog(socket: &SocketAddr) {
    let mut stream = TcpStream::connect(socket).expect("the proxy listens");
    stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    stream
        .read_to_end(&mut Vec::new())
        .expect("the proxy closes the connection");
}

impl Drop for Proxy {
    /// Cuts the pod off from the API server, which goes on to another run that a late request must
    /// not reach.
    fn drop(&mut self) {
        let mut state = self.shared.state();
        state.breakpoint = None;
        state.outage = Some(Outage::HangsUp);
    }
}
