//! Serves a simulated BMC on the network in memory.

use std::net::SocketAddr;
use std::sync::Arc;

use super::bmc::Server;
use super::network::Network;
use super::{lock, world};

/// The address of one BMC. Nothing is served there once this is dropped.
pub struct Listener {
    address: SocketAddr,
    network: Arc<Network>,
}

pub type Serving = Listener;

impl Listener {
    pub async fn bind(mut address: SocketAddr) -> Self {
        let network = world::network();
        if address.port() == 0 {
            address.set_port(network.next_port());
        }
        Self { address, network }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn serve(self, bmc: Server) -> Serving {
        lock(&self.network.bmcs).insert(self.address, bmc);
        self
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        lock(&self.network.bmcs).remove(&self.address);
    }
}
