//! The network in memory, on which a test's API servers and BMCs listen.

mod to_api;
mod to_bmc;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use tnr::cli::Networks;
use tnr::{kubernetes, redfish};
use tokio::sync::Notify;

use super::api_server::ApiServer;
use super::link::{Link, Outage, Sender};
use super::{bmc, lock};

const FIRST_PORT: u16 = 8443;

#[derive(Default)]
pub(super) struct Network {
    /// By their URL.
    api_servers: Mutex<BTreeMap<String, Arc<ApiHost>>>,
    pub bmcs: Mutex<BTreeMap<SocketAddr, bmc::Server>>,
    ports_taken: AtomicU16,
    /// Tells a waiting test that its condition may have changed.
    pub activity: Notify,
}

/// An API server, and how it fails just now.
#[derive(Default)]
pub(super) struct ApiHost {
    server: Mutex<ApiServer>,
    pub outage: Mutex<Option<Outage>>,
}

impl ApiHost {
    pub fn server(&self) -> MutexGuard<'_, ApiServer> {
        lock(&self.server)
    }
}

impl Network {
    pub fn next_port(&self) -> u16 {
        FIRST_PORT + self.ports_taken.fetch_add(1, Ordering::Relaxed)
    }

    /// Starts an empty API server, and returns it with its URL.
    pub fn add_api_server(&self) -> (String, Arc<ApiHost>) {
        let url = format!("https://127.0.0.1:{}", self.next_port());
        let host = Arc::<ApiHost>::default();
        lock(&self.api_servers).insert(url.clone(), host.clone());
        (url, host)
    }

    pub fn api_server(&self, url: &str) -> Option<Arc<ApiHost>> {
        lock(&self.api_servers).get(url).cloned()
    }
}

/// What a program is handed in place of the operating system's sockets.
pub(super) fn as_seen_by(sender: Arc<Sender>) -> Networks {
    let bmcs = redfish::Network::new(to_bmc::Connector::new(sender.clone()));
    let service = tower::service_fn(move |request| to_api::send(sender.clone(), request));
    let api = kubernetes::Network(Some(kubernetes::HttpService::new(service)));
    Networks { api, bmcs }
}

/// The way to the BMCs, for a Redfish client that the test makes itself.
pub fn bmc_network() -> redfish::Network {
    as_seen_by(Sender::new(Link::default(), "")).bmcs
}
