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
    // One BMC serves both default ports.
    let as_https = |it: String| {
        it.strip_suffix(":80")
            .map_or(it.clone(), |host| format!("{host}:443"))
    };
    let endpoints = network.endpoints(address).await.into_iter().map(as_https);
    SystemAddress {
        endpoints: endpoints
            .map(|it| it + prefix.trim_end_matches('/'))
            .collect(),
        path: path.map(canonical_path),
    }
}

/// The address in one string, as the ledger keeps it. The last endpoint is an IP address if any is.
pub(super) fn key(address: &SystemAddress) -> String {
    let parts = address.endpoints.last().into_iter().chain(&address.path);
    OutsideText::<600>::new(String::from_iter(parts.map(String::as_str))).into()
}
