//! Reads a PacemakerCluster object. `v1` and `v1alpha1` have the same schema.
//!
//! The summary condition `Healthy` is never read, because OpenShift leaves some of the other conditions
//! out of it. Nor is `lastTransitionTime`, because collectors reset it on every run.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::draft;
use super::status_part::{StatusPart, not_two_nodes};
use super::view::{NodeView, ResourceView, View, kubernetes_name};

/// The most nodes that Pacemaker supports.
const MAX_NODES: usize = 32;

/// The most addresses that the schema allows a node.
const MAX_ADDRESSES: usize = 8;

/// Reads a PacemakerCluster in the released or the draft schema. Fails unless it fully describes
/// two distinct nodes.
pub fn read(object: &Value) -> Result<View> {
    let status = &object["status"];
    ensure!(
        status.as_object().is_some_and(|fields| !fields.is_empty()),
        "the PacemakerCluster has no status yet; check that its collector runs \
         (CronJob openshift-etcd/pacemaker-status-collector, or `tnr collect`)"
    );
    let view = if draft::is_draft(status) {
        draft::read(status)?
    } else {
        read_released(StatusPart::cluster(status))?
    };
    match &view.nodes[..] {
        [first, second] if first.name == second.name => Err(not_two_nodes(1)),
        _ => Ok(view),
    }
}

/// The nodes that a status names, even if it is otherwise unreadable.
pub fn listed_nodes(status: &Value) -> Vec<String> {
    let nodes = StatusPart::cluster(status).list("nodes").iter();
    let names = nodes.filter_map(|it| it["nodeName"].as_str().or(it["name"].as_str()));
    names.map(kubernetes_name).take(MAX_NODES).collect()
}

/// Reads a status in the released schema, which states every fact as a condition.
fn read_released(cluster: StatusPart) -> Result<View> {
    let sampled_at = cluster.time("lastUpdated")?;
    let nodes = cluster.two_nodes("nodeName")?;
    if !cluster.condition("NodeCountAsExpected")? {
        return Err(not_two_nodes(nodes.len()));
    }
    Ok(View {
        sampled_at,
        in_maintenance: !cluster.condition("InService")?,
        nodes: nodes.iter().map(node).collect::<Result<_>>()?,
    })
}

fn node(node: &StatusPart) -> Result<NodeView> {
    // For a node that Pacemaker does not list, Clean=True is the collector's default, not a fact.
    ensure!(
        node.condition("Member")?,
        "the PacemakerCluster lists {}, but Pacemaker does not know it as a member; \
         finish adding the node (see `crm_mon -1`)",
        node.subject
    );
    let kubelet = node.resource("Kubelet")?;
    let etcd = node.resource("Etcd")?;
    let pending = !node.condition("Ready")?;
    Ok(NodeView {
        name: kubernetes_name(node.text("nodeName")?),
        addresses: node
            .list("addresses")
            .iter()
            .filter_map(|entry| entry["address"].as_str()?.parse().ok())
            .take(MAX_ADDRESSES)
            .collect(),
        online: node.condition("Online")?,
        clean: node.condition("Clean")?,
        pending,
        standby: !node.condition("Active")? && !pending,
        in_maintenance: !node.condition("InService")?
            || is_unmanaged(&kubelet)
            || is_unmanaged(&etcd),
        kubelet: resource(&kubelet)?,
        etcd: resource(&etcd)?,
        fencing_available: Some(node.condition("FencingAvailable")?),
        last_fence: None,
    })
}

fn resource(resource: &StatusPart) -> Result<ResourceView> {
    Ok(ResourceView {
        started: resource.condition("Started")?,
        operational: resource.condition("Operational")?,
    })
}

/// Whether somebody told Pacemaker to leave the resource alone, so that it would not restart it
/// after a fence. `Managed=False` counts only for a started resource, since one that runs nowhere
/// always shows it.
fn is_unmanaged(resource: &StatusPart) -> bool {
    let is = |condition, value| resource.condition(condition).ok() == Some(value);
    is("InService", false) || (is("Started", true) && is("Managed", false))
}

#[cfg(test)]
mod tests;
