//! The Leases with which the replicas, and the services on the hosts, show that they are running. They
//! lock nothing.

pub mod replica;
pub mod service;

use k8s_openapi::api::coordination::v1::Lease;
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

/// Sets the fields that `lease` has, and creates it if need be.
async fn write(api: &BoundedApi<Lease>, lease: &Lease) -> Result<(), Error> {
    match api.patch_named(&lease.name_any(), json!(lease)).await {
        Err(error) if error.is_not_found() => api.create(lease).await.map(drop),
        written => written.map(drop),
    }
}
