//! Writes a report as the status of a PacemakerCluster `v1`.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::addresses::Addresses;
use crate::pacemaker::crm_mon::{Node, Report, Resource};

/// Tells our samples from another collector's. `managedFields` cannot: the API server keeps none
/// for an object that was created empty, as this one is.
const SIGNATURE: &str = "Published by tnr collect";

/// The IDs of the Pacemaker primitives that run the two services.
#[derive(Clone, Debug)]
pub struct ResourceNames {
    pub kubelet: String,
    pub etcd: String,
}

/// A condition's type, whether it holds, and its reasons when True and when False.
type Condition = (&'static str, bool, &'static str, &'static str);

pub struct Sample<'a> {
    pub report: &'a Report,
    pub at: Timestamp,
    pub names: &'a ResourceNames,
    pub addresses: &'a Addresses,
}

impl Sample<'_> {
    pub fn status(&self) -> Value {
        let nodes: Vec<_> = self.report.nodes.iter().map(|n| self.node(n)).collect();
        let miscount = if nodes.len() < 2 {
            "InsufficientNodes"
        } else {
            "ExcessiveNodes"
        };
        let leaves = [
            in_service(self.report.maintenance),
            (
                "NodeCountAsExpected",
                nodes.len() == 2,
                "AsExpected",
                miscount,
            ),
        ];
        let healthy = all_hold(&leaves) && nodes.iter().all(is_healthy);
        let healthy = ("Healthy", healthy, "ClusterHealthy", "ClusterUnhealthy");
        let mut conditions = self.conditions(healthy, &leaves);
        conditions[0]["message"] = SIGNATURE.into();
        json!({"lastUpdated": self.at, "conditions": conditions, "nodes": nodes})
    }

    /// What in Pacemaker's configuration shows only as a False condition.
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
        for node in &self.report.nodes {
            if self.fence_devices(node).next().is_none() {
                warnings.push(format!("no fence device is called {}_<method>", node.name));
            }
        }
        warnings
    }

    fn node(&self, node: &Node) -> Value {
        let services = [("Kubelet", &self.names.kubelet), ("Etcd", &self.names.etcd)];
        let resources = services.map(|(name, id)| {
            json!({"name": name, "conditions": self.resource(self.instance(id, node))})
        });
        let devices: Vec<_> = self.fence_devices(node).collect();
        let agents: Vec<_> = devices.iter().map(|device| self.agent(device)).collect();
        let enabled = self.report.fencing_enabled;
        let can_fence = |d: &&Resource| d.active && d.started && !d.failed && !d.disabled;
        let available = enabled && devices.iter().any(can_fence);
        let all_well = available && agents.iter().all(is_healthy);
        let leaves = [
            ("Online", node.online, "Online", "Offline"),
            in_service(node.maintenance),
            ("Active", !node.standby, "Active", "Standby"),
            ("Ready", !node.pending, "Ready", "Pending"),
            ("Clean", !node.unclean, "Clean", "Unclean"),
            ("Member", node.member, "Member", "NotMember"),
            (
                "FencingAvailable",
                available,
                "FencingAvailable",
                "FencingUnavailable",
            ),
            (
                "FencingHealthy",
                all_well,
                "FencingHealthy",
                "FencingUnhealthy",
            ),
        ];
        let healthy = all_hold(&leaves) && resources.iter().all(is_healthy);
        let addresses = self.addresses.get(&node.name).into_iter().flatten().take(8);
        json!({
            "nodeName": node.name,
            "addresses": addresses.map(|a| json!({"type": "InternalIP", "address": a})).collect::<Value>(),
            "conditions": self.conditions(("Healthy", healthy, "NodeHealthy", "NodeUnhealthy"), &leaves),
            "resources": resources,
            "fencingAgents": agents,
        })
    }

    /// The instance on this node, else a stopped one, which shows whether somebody disabled it.
    fn instance(&self, id: &str, node: &Node) -> Option<&Resource> {
        let instances = || self.report.resources.iter().filter(|r| r.id == id);
        let here = instances().find(|r| r.running_on.contains(&node.name));
        here.or_else(|| instances().find(|r| r.running_on.is_empty() && !r.started))
    }

    /// `crm_mon` does not say whom a device fences, so its ID must: `<node>_<method>`.
    fn fence_devices(&self, node: &Node) -> impl Iterator<Item = &Resource> {
        let named_for_node = |r: &&Resource| {
            r.is_fence_device && r.id.rsplit_once('_').is_some_and(|(n, _)| n == node.name)
        };
        let mut devices: Vec<_> = self
            .report
            .resources
            .iter()
            .filter(named_for_node)
            .collect();
        // A cloned device is listed once, by its best instance.
        devices.sort_by_key(|d| (&d.id, !d.started, d.failed));
        devices.dedup_by_key(|d| &d.id);
        devices.into_iter().take(8)
    }

    fn agent(&self, device: &Resource) -> Value {
        json!({
            "name": device.id,
            "method": if device.uses_ipmi { "IPMI" } else { "Redfish" },
            "conditions": self.resource(Some(device)),
        })
    }

    fn resource(&self, resource: Option<&Resource>) -> Value {
        let absent = Resource::default();
        let r = resource.unwrap_or(&absent);
        let leaves = [
            in_service(r.maintenance),
            ("Managed", r.managed, "Managed", "Unmanaged"),
            ("Enabled", !r.disabled, "Enabled", "Disabled"),
            ("Operational", !r.failed, "Operational", "Failed"),
            ("Active", r.active, "Active", "Inactive"),
            ("Started", r.started, "Started", "Stopped"),
            ("Schedulable", !r.blocked, "Schedulable", "Unschedulable"),
        ];
        let healthy = (
            "Healthy",
            all_hold(&leaves),
            "ResourceHealthy",
            "ResourceUnhealthy",
        );
        self.conditions(healthy, &leaves)
    }

    fn conditions(&self, healthy: Condition, leaves: &[Condition]) -> Value {
        let condition = |&(name, holds, good, bad): &Condition| {
            let (status, reason) = if holds {
                ("True", good)
            } else {
                ("False", bad)
            };
            json!({
                "type": name,
                "status": status,
                "reason": reason,
                "message": "",
                "lastTransitionTime": self.at,
            })
        };
        [healthy].iter().chain(leaves).map(condition).collect()
    }
}

pub fn is_signed(status: &Value) -> bool {
    status["conditions"][0]["message"] == SIGNATURE
}

fn in_service(maintenance: bool) -> Condition {
    ("InService", !maintenance, "InService", "InMaintenance")
}

fn all_hold(conditions: &[Condition]) -> bool {
    conditions.iter().all(|&(_, holds, ..)| holds)
}

/// `Healthy` is always written first.
fn is_healthy(part: &Value) -> bool {
    part["conditions"][0]["status"] == "True"
}
