//! Finding out where other nodes' BMC addresses lead, so that the guards can tell when two nodes share
//! a system. No other BMC is contacted.

use std::net::SocketAddr;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Node;

use super::credentials::{self, Missing};
use super::session::BmcSession;
use crate::api::SiteId;
use crate::identity::{IdentityMatch, identity};
use crate::kubernetes::KubeClient;
use crate::plan::{OtherNode, Preflight, Snapshot, SystemAddress};
use crate::platform::metal3::BareMetalHost;
use crate::platform::{cluster_api, node, openshift};
use crate::redfish::{Address, Network, canonical_path, without_chassis};
use crate::text::OutsideText;

/// The part of the preflight that concerns the session's system. `workload` has the site's Nodes.
pub async fn preflight(
    management: &KubeClient,
    workload: &Result<KubeClient, String>,
    snapshot: &Snapshot,
    session: &BmcSession,
) -> Preflight {
    let system = of_system(session).await.unwrap_or_default();
    let has_uuid = |uuid: &str| {
        let found = session.system.as_ref().and_then(|it| it.uuid.as_deref());
        identity(found, Some(uuid)) == IdentityMatch::Match
    };
    let other_node = async |name: String| {
        let found = async { node::read(workload.as_ref()?, &name).await }.await;
        let is_identified =
            matches!(&found, Ok(Some(node)) if has_uuid(&node::facts(node).system_uuid));
        let network = &session.context.network;
        let mut address = match found {
            Ok(Some(node)) => address_of(management, network, &snapshot.site, &node).await,
            Ok(None) => Ok(None),
            Err(why) => Err(why),
        };
        if let Ok(Some(other)) = &mut address {
            let record = snapshot.ledger.nodes.get(&name);
            let last_found_at = record.and_then(|it| it.bmc_system.as_ref());
            let was_elsewhere = last_found_at.is_some_and(|it| *it != key(&system));
            if !is_resolved(other) && !was_elsewhere {
                address = Err("The host name in its address does not resolve.".into());
            } else if other.path == system.path.as_deref().map(without_chassis) {
                // A BMC may redirect the other address to our system, below its chassis.
                other.path.clone_from(&system.path);
            }
        }
        OtherNode {
            name,
            address,
            is_identified,
        }
    };
    let names = snapshot.nodes_that_may_share(&key(&system));
    Preflight {
        others: join_all(names.into_iter().map(other_node)).await,
        system,
        is_identified: has_uuid(&session.secret.access.system_uuid),
        activity: session.activity(),
        obstacle: None,
    }
}

fn is_resolved(address: &SystemAddress) -> bool {
    let endpoints = address.endpoints.iter();
    let mut hosts = endpoints.filter_map(|it| it.split('/').next());
    hosts.any(|host| host.parse::<SocketAddr>().is_ok())
}

/// The address that a Node's own remediation would use. `None` if it has no usable one.
async fn address_of(
    management: &KubeClient,
    network: &Network,
    site: &SiteId,
    node: &Node,
) -> Result<Option<SystemAddress>, String> {
    let data = match credentials::find(management, site, Some(node), Ok(&None)).await {
        Ok(secret) => secret.data,
        Err(Missing::Unreadable(why)) => return Err(why),
        Err(Missing::NoneExist(_) | Missing::Unmatched(..)) => {
            let host = host_of(management, site, node).await?;
            let address = host.map(|host| ("address".into(), host.spec.bmc.address.into()));
            address.into_iter().collect()
        }
    };
    Ok(match Address::from_secret(&data) {
        Some(found) => Some(resolve(network, &found, found.system.as_deref()).await),
        None => None,
    })
}

async fn host_of(
    management: &KubeClient,
    site: &SiteId,
    node: &Node,
) -> Result<Option<BareMetalHost>, String> {
    let machine = if site.remote {
        cluster_api::machine_of(management, &site.ledger.namespace, node).await?
    } else {
        openshift::machine_of(management, node).await?
    };
    match machine {
        Some(machine) => BareMetalHost::of(management, &machine).await,
        None => Ok(None),
    }
}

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
