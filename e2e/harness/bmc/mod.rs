//! A simulated BMC: Redfish over HTTPS, a log of every request, and faults that a test switches on.
//!
//! ```ignore
//! let bmc = Bmc::start().await;
//! bmc.inject(Fault::new(When::Reset("On"), Effect::Ignore).times(1));
//! // ... give `bmc.secret()` to the code under test ...
//! assert_eq!(bmc.resets(), ["ForceOff", "On", "On"]);
//! ```

pub mod documents;
mod fault;
mod host;
mod log;
mod login;
mod server;
mod service;
mod tls;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;

use super::bmc_listener::{Listener, Serving};

pub use fault::{Effect, Fault, Reply, When};
pub use host::{BmcHost, HostEvent, Power};
pub use log::{CredentialKind, LoggedRequest};
pub use login::SessionLink;
pub use server::{Body, OpenConnection, Server};
pub use tls::Tls;

/// The account that every BMC starts with.
pub const USERNAME: &str = "admin";
pub const PASSWORD: &str = "correct:horse-battery";

/// The settings that are fixed for the life of a BMC.
#[derive(Clone)]
pub struct Options {
    pub bind: SocketAddr,
    pub hosts: Vec<BmcHost>,
    /// By default, a certificate for the bound address from a CA that the whole process shares.
    pub tls: Option<Tls>,
    pub plain_http: bool,
    /// Refuses every header and key that some real BMC refuses. `fence_redfish` does not pass.
    pub strict: bool,
    pub accepts_basic: bool,
    pub root_needs_login: bool,
    pub session_link: SessionLink,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            bind: (Ipv4Addr::LOCALHOST, 0).into(),
            hosts: vec![BmcHost::new("1")],
            tls: None,
            plain_http: false,
            strict: false,
            accepts_basic: true,
            root_needs_login: false,
            session_link: SessionLink::Path,
        }
    }
}

/// A running simulated BMC. It stops serving when dropped.
pub struct Bmc {
    shared: Arc<SharedBmc>,
    _serving: Serving,
}

/// What a [`Bmc`] shares with the tasks that serve its connections.
struct SharedBmc {
    options: Options,
    socket: SocketAddr,
    tls: Tls,
    state: Mutex<BmcState>,
    /// Closes every open connection.
    hang_up: Notify,
}

#[derive(Default)]
struct BmcState {
    logins: login::Logins,
    documents: documents::Documents,
    faults: Vec<Fault>,
    log: Vec<LoggedRequest>,
    in_flight: usize,
    max_in_flight: usize,
    handshake_delay_on: Duration,
    handshake_delay_off: Duration,
    connections: usize,
    open_connections: usize,
    /// The BMCs that this one is a proxy for, each with its path prefix.
    proxied: Vec<(String, Arc<SharedBmc>)>,
}

impl SharedBmc {
    fn state(&self) -> MutexGuard<'_, BmcState> {
        self.state.lock().unwrap()
    }

    fn origin(&self) -> String {
        let secure = if self.options.plain_http { "" } else { "s" };
        format!("http{secure}://{}", self.socket)
    }
}

impl Bmc {
    /// Starts a BMC with one host that is on, on a free loopback port.
    pub async fn start() -> Self {
        Self::with(Options::default()).await
    }

    /// Starts a BMC with these options.
    pub async fn with(options: Options) -> Self {
        let listener = Listener::bind(options.bind).await;
        let socket = listener.address();
        let tls = options.tls.clone();
        let shared = Arc::new(SharedBmc {
            tls: tls.unwrap_or_else(|| Tls::issued_for(socket.ip())),
            options,
            socket,
            state: Mutex::default(),
            hang_up: Notify::new(),
        });
        let bmc = Self {
            _serving: listener.serve(Server(shared.clone())),
            shared,
        };
        bmc.set_account(USERNAME, PASSWORD);
        bmc
    }

    /// Takes requests that come over no connection.
    pub fn server(&self) -> Server {
        Server(self.shared.clone())
    }

    pub fn socket(&self) -> SocketAddr {
        self.shared.socket
    }

    /// The scheme, address and port, such as `https://127.0.0.1:8443`.
    pub fn origin(&self) -> String {
        self.shared.origin()
    }

    /// The first host's address, as OpenShift writes it.
    pub fn address(&self) -> String {
        format!("redfish+{}{}", self.origin(), self.host().path())
    }

    pub fn ca_pem(&self) -> &str {
        &self.shared.tls.ca_pem
    }

    /// The SHA-256 fingerprint of its certificate, as colon-separated hex.
    pub fn fingerprint(&self) -> &str {
        &self.shared.tls.fingerprint
    }

    /// The `stringData` of a Secret that reaches the first host.
    pub fn secret(&self) -> BTreeMap<String, String> {
        BTreeMap::from([
            ("address".into(), self.address()),
            ("username".into(), USERNAME.into()),
            ("password".into(), PASSWORD.into()),
            ("ca.crt".into(), self.ca_pem().into()),
        ])
    }

    /// The first host.
    pub fn host(&self) -> &BmcHost {
        &self.hosts()[0]
    }

    pub fn hosts(&self) -> &[BmcHost] {
        &self.shared.options.hosts
    }

    /// Adds an account, or changes its password.
    pub fn set_account(&self, username: &str, password: &str) {
        self.shared.state().logins.set_account(username, password);
    }

    /// The tokens of the sessions that nobody has logged out of.
    pub fn open_sessions(&self) -> Vec<String> {
        self.shared.state().logins.tokens()
    }

    pub fn expire_sessions(&self) {
        self.shared.state().logins.expire_sessions();
    }

    /// Adds a fault. Of the faults that match a request, the one injected first applies.
    pub fn inject(&self, fault: Fault) {
        self.shared.state().faults.push(fault);
    }

    pub fn clear_faults(&self) {
        self.shared.state().faults.clear();
    }

    /// Sets how long a TLS handshake takes while the first host is on, and while it is off.
    pub fn set_handshake_delays(&self, on: Duration, off: Duration) {
        let mut state = self.shared.state();
        state.handshake_delay_on = on;
        state.handshake_delay_off = off;
    }

    /// Passes requests under `prefix` to `other` without the prefix, like a proxy that does not
    /// rewrite links. They appear only in the log of `other`.
    pub fn proxy(&self, prefix: &str, other: &Bmc) {
        let route = (prefix.into(), other.shared.clone());
        self.shared.state().proxied.push(route);
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.shared.state().connections
    }

    pub fn open_connections(&self) -> usize {
        self.shared.state().open_connections
    }

    pub fn close_connections(&self) {
        self.shared.hang_up.notify_waiters();
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<LoggedRequest> {
        self.shared.state().log.clone()
    }

    /// The `ResetType` of every reset received, whether or not it was obeyed.
    pub fn resets(&self) -> Vec<String> {
        let log = &self.shared.state().log;
        log.iter().filter_map(|r| r.reset_type.clone()).collect()
    }

    /// The requests that carried a password and were answered with 401.
    pub fn failed_logins(&self) -> Vec<LoggedRequest> {
        let mut log = self.requests();
        log.retain(|r| r.credential_kind == CredentialKind::Password && r.status == Some(401));
        log
    }

    /// The most failed logins within any 30 s, which is how long BMCs commonly count them.
    pub fn max_failed_logins(&self) -> usize {
        let failed = self.failed_logins();
        let from = |first: &LoggedRequest| {
            let span = first.at..=first.at + Duration::from_secs(30);
            failed.iter().filter(|it| span.contains(&it.at)).count()
        };
        failed.iter().map(from).max().unwrap_or(0)
    }

    /// The most requests that were ever open at once.
    pub fn max_concurrent(&self) -> usize {
        self.shared.state().max_in_flight
    }
}
