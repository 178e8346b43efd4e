//! The Lease with which each replica shows that it is running. It locks nothing.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::json;

use crate::api::names::REPLICA;
use crate::clock;
use crate::kubernetes::{BoundedApi, Error};
use crate::plan::readiness::replicas::{GONE_AFTER, ON_NO_NODE, Replicas};
use crate::plan::truncate;
use crate::text::Name;

/// What is left of an object's name for the name of the node.
const MAX_NODE_NAME: usize = 240;

/// Renews the Lease of the replica on this node, or creates it.
pub async fn renew(api: &BoundedApi<Lease>, node: Option<&str>) -> Result<(), Error> {
    let suffix = truncate(node.unwrap_or_default(), MAX_NODE_NAME);
    let name = format!("tnr-replica-{suffix}");
    let mut lease = Lease {
        spec: Some(LeaseSpec {
            holder_identity: Some(node.unwrap_or(ON_NO_NODE).into()),
            renew_time: Some(MicroTime(clock::wall())),
            lease_duration_seconds: GONE_AFTER.as_secs().try_into().ok(),
            ..LeaseSpec::default()
        }),
        ..Lease::default()
    };
    lease.metadata.name = Some(name.trim_end_matches(['.', '-']).into());
    lease.labels_mut().insert(REPLICA.into(), String::new());
    match api.patch_named(&lease.name_any(), json!(lease)).await {
        Err(error) if error.is_not_found() => api.create(&lease).await.map(drop),
        renewed => renewed.map(drop),
    }
}

/// Lists the replicas' Leases.
pub async fn list(api: &BoundedApi<Lease>) -> Result<Vec<Lease>, Error> {
    let params = ListParams::default().labels(REPLICA);
    api.list_map(params, Some).await
}

/// Enters a list that has just been read.
pub fn record(leases: &[Lease], replicas: &mut Replicas) {
    replicas.record(leases.iter().filter_map(renewal), clock::now());
}

/// The node of a Lease's replica, and when that last renewed it.
pub fn renewal(lease: &Lease) -> Option<(String, Timestamp)> {
    let spec = lease.spec.as_ref()?;
    let node = Name::new(spec.holder_identity.as_ref()?);
    Some((node.into(), spec.renew_time.as_ref()?.0))
}
