//! Where a BMC's address leads, in a form in which two addresses can be compared.

use super::session::BmcSession;
use crate::plan::SystemAddress;
use crate::redfish::{Address, Network, canonical_path};
use crate::text::OutsideText;

/// Where the session's system is; `None` until it has been found.
pub(super) async fn of_system(session: &BmcSession) -> Option<SystemAddress> {
    let path = &session.system.as_ref()?.path;
    let address = &session.credentials.address;
    Some(resolve(&session.context.network, address, Some(path)).await)
}

pub(super) async fn resolve(
    network: &Network,
    address: &Address,
    path: Option<&str>,
) -> SystemAddress {
    let prefix = canonical_path(&address.prefix);
    let mut endpoints = network.endpoints(address).await;
    for endpoint in &mut endpoints {
        // One BMC serves both default ports.
        if let Some(host) = endpoint.strip_suffix(":80") {
            *endpoint = format!("{host}:443");
        }
        endpoint.push_str(&prefix);
    }
    SystemAddress {
        endpoints,
        path: path.map(canonical_path),
    }
}

/// The address in one string, as the ledger keeps it. The last endpoint is an IP address if any is.
pub(super) fn key(address: &SystemAddress) -> String {
    let parts = address.endpoints.last().into_iter().chain(&address.path);
    OutsideText::<600>::new(String::from_iter(parts.map(String::as_str))).into()
}
