//! Where an address leads, so that two can be compared.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::timeout;

use super::address::Address;
use super::network::Network;

const LOOKUP_DEADLINE: Duration = Duration::from_secs(2);
const MAX_ADDRESSES: usize = 8;

/// A BMC's address without its credentials.
pub struct Location(pub(super) Address);

impl Location {
    /// Every name by which another Secret could reach the same BMC: `host:port`, and then `ip:port`
    /// for each address of the host, in a stable order. A failed lookup adds none. Sends nothing
    /// to the BMC.
    pub async fn endpoints(&self, network: &Network) -> Vec<String> {
        let origin = &self.0.origin;
        let host = origin.host_str().unwrap_or_default();
        let port = origin.port_or_known_default().unwrap_or_default();
        let found = timeout(LOOKUP_DEADLINE, network.connector.resolve(host)).await;
        let found = found.unwrap_or_default().into_iter();
        let ips: BTreeSet<_> = found.map(|ip| ip.to_canonical()).collect();

        let named = format!("{}:{port}", host.trim_end_matches('.'));
        let sockets = ips.into_iter().take(MAX_ADDRESSES);
        let sockets = sockets.map(|ip| SocketAddr::new(ip, port).to_string());
        let mut endpoints = vec![named.clone()];
        endpoints.extend(sockets.filter(|socket| *socket != named));
        endpoints
    }

    /// The path of the system that the address names, with any prefix. `None` if the system has to
    /// be searched for.
    pub fn system_path(&self) -> Option<&str> {
        self.0.system.as_deref()
    }

    /// What stands before `/redfish/` in the address, with no final slash. Usually empty.
    pub fn prefix(&self) -> &str {
        &self.0.prefix
    }
}
