//! The Leases with which the replicas, and the services on the hosts, show that they are running. They
//! lock nothing.

pub mod replica;
pub mod service;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use serde_json::json;

use crate::kubernetes::{BoundedApi, Error};
use crate::plan::truncate;

/// What is left of an object's name for the name of the node.
const MAX_NODE_NAME: usize = 240;

/// The name of the Lease of a replica or a service on this node.
fn name(what: &str, node: &str) -> String {
    let name = format!("tnr-{what}-{}", truncate(node, MAX_NODE_NAME));
    name.trim_end_matches(['.', '-']).into()
}

/// A Lease that counts for `duration` after each renewal. The caller gives it its label.
fn new(name: String, holder: &str, renewed_at: Option<Timestamp>, duration: Duration) -> Lease {
    let mut lease = Lease {
        spec: Some(LeaseSpec {
            holder_identity: Some(holder.into()),
            renew_time: renewed_at.map(MicroTime),
            lease_duration_seconds: duration.as_secs().try_into().ok(),
            ..LeaseSpec::default()
        }),
        ..Lease::default()
    };
    lease.metadata.name = Some(name);
    lease
}

/// Sets the fields that `lease` has, and creates it if need be.
async fn write(api: &BoundedApi<Lease>, lease: &Lease) -> Result<(), Error> {
    match api.patch_named(&lease.name_any(), json!(lease)).await {
        Err(error) if error.is_not_found() => api.create(lease).await.map(drop),
        written => written.map(drop),
    }
}
