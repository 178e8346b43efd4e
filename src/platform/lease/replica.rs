//! The Lease of each replica.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;

use crate::api::names::REPLICA;
use crate::clock;
use crate::kubernetes::{BoundedApi, Error};
use crate::plan::readiness::replicas::{GONE_AFTER, ON_NO_NODE, Replicas};
use crate::text::Name;

/// Renews the Lease of the replica on this node, or creates it.
pub async fn renew(api: &BoundedApi<Lease>, node: Option<&str>) -> Result<(), Error> {
    let name = super::name("replica", node.unwrap_or_default());
    let holder = node.unwrap_or(ON_NO_NODE);
    let mut lease = super::new(name, holder, Some(clock::wall()), GONE_AFTER);
    lease.labels_mut().insert(REPLICA.into(), String::new());
    super::write(api, &lease).await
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
