//! The collector's calls to the API server.

use std::net::IpAddr;

use anyhow::{Result, anyhow, bail, ensure};
use jiff::SignedDuration;
use k8s_openapi::api::batch::v1::CronJob;
use k8s_openapi::api::core::v1::{Event, Node};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};

use super::addresses::parse_global_unicast;
use crate::clock;
use crate::host::presence::explain_failed_call;
use crate::kubernetes::{Error, KubeClient};
use crate::pacemaker::NAMESPACE;

/// The name of the only PacemakerCluster.
const NAME: &str = "cluster";

/// The age at which an Event is written again, since Events expire an hour after their last write.
const RENEW_EVENTS_AFTER: SignedDuration = SignedDuration::from_mins(10);

/// Whether OpenShift's collector CronJob exists.
pub async fn has_openshift_collector(client: &KubeClient) -> Result<bool> {
    let jobs = client.namespaced::<CronJob>(NAMESPACE);
    match jobs.get("pacemaker-status-collector").await {
        Ok(job) => Ok(job.is_some()),
        Err(Error::NotServed) => Ok(false),
        Err(error) => Err(explain("look for OpenShift's collector", error)),
    }
}

/// Reads the PacemakerCluster. If there is none, this returns an empty one that is not stored yet.
pub async fn read_cluster(client: &KubeClient) -> Result<DynamicObject> {
    match client.dynamic(&cluster_kind()).get(NAME).await {
        Ok(Some(stored)) => Ok(stored),
        Ok(None) | Err(Error::NotServed) => Ok(DynamicObject::new(NAME, &cluster_kind())),
        Err(error) => Err(explain("read the PacemakerCluster", error)),
    }
}

/// Replaces the status, and conflicts if somebody has written since `cluster` was read. Creates the
/// object first if there was none.
pub async fn write_status(
    client: &KubeClient,
    mut cluster: DynamicObject,
    status: Value,
) -> Result<(), Error> {
    let clusters = client.dynamic(&cluster_kind());
    if cluster.resource_version().is_none() {
        cluster = clusters.create(&cluster).await?;
    }
    cluster.data["status"] = status;
    clusters.replace_status(&cluster).await.map(drop)
}

/// Reads the InternalIPs of Node `name`. Fails if none of them is global unicast.
pub async fn internal_ips(client: &KubeClient, name: &str) -> Result<Vec<IpAddr>> {
    let node = client.all::<Node>().get(name).await;
    let node = node.map_err(|error| explain(&format!("read Node {name}"), error))?;
    let mut listed = node.and_then(|it| it.status?.addresses).unwrap_or_default();
    listed.retain(|entry| entry.type_ == "InternalIP");
    let addresses = Vec::from_iter(
        listed
            .iter()
            .filter_map(|it| parse_global_unicast(&it.address)),
    );
    ensure!(
        !addresses.is_empty(),
        "{name} has no address: neither a ring0_addr in corosync.conf nor the InternalIP \
         of a Node of that name is a global unicast IP address"
    );
    Ok(addresses)
}

/// Creates or renews an Event, unless it was written recently.
pub async fn write_event(client: &KubeClient, event: &Event) -> Result<()> {
    let events = client.namespaced::<Event>(NAMESPACE);
    let name = event.name_any();
    let stored = events.get(&name).await;
    let stored = stored.map_err(|error| explain("read a fence Event", error))?;
    let is_recent = |at: &Time| clock::wall().duration_since(at.0) < RENEW_EVENTS_AFTER;
    let written = match stored {
        None => events.create(event).await,
        Some(stored) if stored.last_timestamp.as_ref().is_some_and(is_recent) => return Ok(()),
        Some(_) => events.patch_named(&name, json!(event)).await,
    };
    match written {
        Err(error) if error.is_not_found() => {
            bail!("fence Events need a namespace: run `kubectl create namespace {NAMESPACE}`")
        }
        // After a conflict, the other node's collector has just created the same Event.
        Err(error) if !error.is_conflict() => Err(explain("write a fence Event", error)),
        _ => Ok(()),
    }
}

/// Says which call failed, with advice if it was forbidden.
pub fn explain(action: &str, error: Error) -> anyhow::Error {
    anyhow!(explain_failed_call(action, &error))
}

fn cluster_kind() -> ApiResource {
    let gvk = GroupVersionKind::gvk("etcd.openshift.io", "v1", "PacemakerCluster");
    ApiResource::from_gvk(&gvk)
}
