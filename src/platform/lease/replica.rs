//! The Lease of each replica.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;

use crate::api::names::REPLICA;
use crate::clock;
use crate::kubernetes::{BoundedApi, Error};
use crate::plan::readiness::replicas::{self, GONE_AFTER, ON_NO_NODE, Replicas};
use crate::text::Name;

/// Renews the Lease of the replica on this node, or creates it. Only the first renewal gives `started_at`,
/// so that the Lease shows when the newest process on the node started.
pub async fn renew(
    api: &BoundedApi<Lease>,
    node: Option<&str>,
    started_at: Option<Timestamp>,
) -> Result<(), Error> {
    let mut lease = object(node);
    lease.spec.get_or_insert_default().acquire_time = started_at.map(MicroTime);
    super::write(api, &lease).await
}

/// Whether a replica that started later has renewed that Lease, as in a rollout.
pub fn has_successor(leases: &[Lease], node: Option<&str>, started_at: Timestamp) -> bool {
    let name = object(node).name_any();
    let lease = leases.iter().find(|it| it.name_any() == name);
    let newest = lease.and_then(|it| it.spec.as_ref()?.acquire_time.as_ref());
    newest.is_some_and(|it| it.0 > started_at)
}

/// Deletes that Lease, if it exists.
pub async fn delete(api: &BoundedApi<Lease>, node: Option<&str>) -> Result<(), Error> {
    match api.delete(&object(node)).await {
        Err(error) if error.is_not_found() => Ok(()),
        deleted => deleted,
    }
}

fn object(node: Option<&str>) -> Lease {
    let name = super::name("replica", node.unwrap_or_default());
    let holder = node.unwrap_or(ON_NO_NODE);
    let mut lease = super::new(name, holder, Some(clock::wall()), GONE_AFTER);
    lease.labels_mut().insert(REPLICA.into(), String::new());
    lease
}

/// The nodes that have a replica, as far as a single list of the Leases can tell.
pub fn renewed_lately(leases: &[Lease]) -> BTreeSet<String> {
    replicas::renewed_lately(leases.iter().filter_map(renewal), clock::wall())
}

/// Enters a list of the namespace's Leases that has just been read.
pub fn record(leases: &[Lease], replicas: &mut Replicas) {
    replicas.record(leases.iter().filter_map(renewal), clock::now());
}

/// The node of a Lease's replica, and when that last renewed it. `None` for any other Lease.
pub fn renewal(lease: &Lease) -> Option<(String, Timestamp)> {
    lease.labels().get(REPLICA)?;
    let spec = lease.spec.as_ref()?;
    let node = Name::new(spec.holder_identity.as_ref()?);
    Some((node.into(), spec.renew_time.as_ref()?.0))
}
