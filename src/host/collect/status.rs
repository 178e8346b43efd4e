//! Converts `crm_mon`'s report into the status of a PacemakerCluster `v1`.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::addresses::Addresses;
use super::fencing::NodeFencing;
use crate::pacemaker::cib::{Cib, FenceDevice};
use crate::pacemaker::crm_mon::{CrmNode, CrmResource, CrmStatus};
use crate::pacemaker::kubernetes_name;

/// The message on the first condition, which distinguishes our samples from another collector's.
/// `managedFields` is of no use here, because the API server keeps none for an object that was created
/// empty, as this one is.
const WRITER_MARK: &str = "Published by tnr collect";

/// The IDs of the Pacemaker primitives that run the two services.
#[derive(Clone, Debug)]
pub struct ResourceNames {
    pub kubelet: String,
    pub etcd: String,
}

/// Builds the status of a PacemakerCluster from a report that was taken at `at`.
pub struct StatusBuilder<'a> {
    pub report: &'a CrmStatus,
    pub at: Timestamp,
    /// `None` if it could not be read. Levels and constraints are then unknown, so no node counts
    /// as one that can be fenced.
    pub cib: Option<&'a Cib>,
    pub names: &'a ResourceNames,
    pub addresses: &'a Addresses,
}

impl StatusBuilder<'_> {
    pub fn build(&self) -> Value {
        let nodes: Vec<_> = self.report.nodes.iter().map(|n| self.node(n)).collect();
        let count_reason = match nodes.len() {
            0 | 1 => "InsufficientNodes",
            2 => "AsExpected",
            _ => "ExcessiveNodes",
        };
        let leaves = [
            self.in_service(self.report.maintenance),
            self.condition("NodeCountAsExpected", nodes.len() == 2, count_reason),
        ];
        let mut conditions = self.conditions("Cluster", &leaves, &nodes);
        conditions[0]["message"] = WRITER_MARK.into();
        json!({"lastUpdated": self.at, "conditions": conditions, "nodes": nodes})
    }

    /// Lists the faults in Pacemaker's configuration that the status shows only as a False
    /// condition.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (service, id) in [("kubelet", &self.names.kubelet), ("etcd", &self.names.etcd)] {
            if !self.report.resources.iter().any(|r| r.id == *id) {
                warnings.push(format!(
                    "Pacemaker has no primitive {id}: set --{service}-resource"
                ));
            }
        }
        if !self.report.fencing_enabled {
            warnings.push("stonith-enabled is false, so no node can be fenced".to_owned());
        }
        let nodes = self.report.nodes.iter();
        warnings.extend(nodes.filter_map(|node| self.fencing(node)?.problem()));
        warnings
    }

    fn node(&self, node: &CrmNode) -> Value {
        let services = [("Kubelet", &self.names.kubelet), ("Etcd", &self.names.etcd)];
        let resources = services.map(|(name, id)| {
            json!({"name": name, "conditions": self.resource_conditions(self.instance(id, node))})
        });
        let fencing = self.fencing(node);
        let devices = fencing.iter().flat_map(NodeFencing::agents).take(8);
        let agents = Vec::from_iter(devices.map(|(device, state)| self.agent(device, state)));
        let can_fence = fencing.as_ref().is_some_and(|it| it.problem().is_none());
        let available = self.report.fencing_enabled && can_fence;
        let is_complete = fencing.as_ref().is_some_and(NodeFencing::is_complete);
        let fencing_healthy = available && is_complete && agents.iter().all(is_healthy);
        let leaves = [
            self.leaf("Online", node.online, "Offline"),
            self.in_service(node.maintenance),
            self.leaf("Active", !node.standby, "Standby"),
            self.leaf("Ready", !node.pending, "Pending"),
            self.leaf("Clean", !node.unclean, "Unclean"),
            self.leaf("Member", node.member, "NotMember"),
            self.leaf("FencingAvailable", available, "FencingUnavailable"),
            self.leaf("FencingHealthy", fencing_healthy, "FencingUnhealthy"),
        ];
        let name = kubernetes_name(&node.name);
        let addresses = self.addresses.get(&name).into_iter().flatten().take(8);
        json!({
            "nodeName": name,
            "addresses": addresses.map(|a| json!({"type": "InternalIP", "address": a})).collect::<Value>(),
            "conditions": self.conditions("Node", &leaves, &resources),
            "resources": resources,
            "fencingAgents": agents,
        })
    }

    /// Finds the instance of `id` on this node, or else a stopped one, which shows whether somebody
    /// disabled it.
    fn instance(&self, id: &str, node: &CrmNode) -> Option<&CrmResource> {
        let instances = || self.report.resources.iter().filter(|r| r.id == id);
        let here = instances().find(|r| r.running_on.contains(&node.name));
        here.or_else(|| instances().find(|r| r.running_on.is_empty() && !r.started))
    }

    fn fencing<'a>(&'a self, node: &'a CrmNode) -> Option<NodeFencing<'a>> {
        Some(NodeFencing {
            node: &node.name,
            configured: self.cib?.fencing_of(&node.name, self.at),
            report: self.report,
        })
    }

    fn agent(&self, device: &FenceDevice, state: &CrmResource) -> Value {
        json!({
            "name": device.id,
            "method": if device.uses_ipmi() { "IPMI" } else { "Redfish" },
            "conditions": self.resource_conditions(Some(state)),
        })
    }

    /// The conditions of a resource or fence device. An absent one counts as stopped and unmanaged.
    fn resource_conditions(&self, resource: Option<&CrmResource>) -> Value {
        let absent = CrmResource::default();
        let r = resource.unwrap_or(&absent);
        let leaves = [
            self.in_service(r.maintenance),
            self.leaf("Managed", r.managed, "Unmanaged"),
            self.leaf("Enabled", !r.disabled, "Disabled"),
            self.leaf("Operational", !r.failed, "Failed"),
            self.leaf("Active", r.active, "Inactive"),
            self.leaf("Started", r.started, "Stopped"),
            self.leaf("Schedulable", !r.blocked, "Unschedulable"),
        ];
        self.conditions("Resource", &leaves, &[])
    }

    /// Lists `Healthy` and then the leaves. `Healthy` holds if every leaf does and every child is
    /// healthy, and its reason starts with `subject`.
    fn conditions(&self, subject: &str, leaves: &[Value], children: &[Value]) -> Value {
        let healthy = leaves.iter().all(holds) && children.iter().all(is_healthy);
        let health = if healthy { "Healthy" } else { "Unhealthy" };
        let summary = self.condition("Healthy", healthy, &format!("{subject}{health}"));
        [&[summary], leaves].concat().into()
    }

    fn in_service(&self, maintenance: bool) -> Value {
        self.leaf("InService", !maintenance, "InMaintenance")
    }

    /// A condition whose reason is its own type while it holds.
    fn leaf(&self, type_: &str, holds: bool, reason_if_false: &str) -> Value {
        self.condition(type_, holds, if holds { type_ } else { reason_if_false })
    }

    fn condition(&self, type_: &str, holds: bool, reason: &str) -> Value {
        json!({
            "type": type_,
            "status": if holds { "True" } else { "False" },
            "reason": reason,
            "message": "",
            "lastTransitionTime": self.at,
        })
    }
}

/// Whether `tnr collect` wrote this status.
pub fn has_writer_mark(status: &Value) -> bool {
    status["conditions"][0]["message"] == WRITER_MARK
}

fn holds(condition: &Value) -> bool {
    condition["status"] == "True"
}

/// Reads the `Healthy` condition of a part that was built here, where it is always first.
fn is_healthy(part: &Value) -> bool {
    holds(&part["conditions"][0])
}
