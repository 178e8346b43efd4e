//! OpenShift's Machine API, and the annotations that its operators put on a Node.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::machine::Machine;
use super::read_if_present;
use crate::kubernetes::{GroupKind, KubeClient, MetadataExt};
use crate::text::Name;

pub const MACHINE: GroupKind = GroupKind::new("machine.openshift.io", "Machine");
pub const HEALTH_CHECK: GroupKind = GroupKind::new("machine.openshift.io", "MachineHealthCheck");
/// OpenShift's own MachineHealthCheck, for spot instances.
pub const TERMINATION_HANDLER: &str = "machine-api-termination-handler";

const MACHINE_OF_NODE: &str = "machine.openshift.io/machine";
const MAC_ADDRESSES: &str = "tnf.openshift.io/mac-addresses";

/// The Machine that a Node names. A kubelet can write that annotation, so the Machine must agree.
pub async fn machine_of(client: &KubeClient, node: &Node) -> Result<Option<Machine>, String> {
    let reference = node.annotation(MACHINE_OF_NODE);
    let Some((namespace, name)) = reference.and_then(|text| text.split_once('/')) else {
        return Ok(None);
    };
    let machine: Option<Machine> = read_if_present(client, MACHINE, namespace, name).await?;
    Ok(machine.filter(|machine| machine.node_name() == Some(&node.name_any())))
}

/// The Node's MAC addresses, after which the installer may have named its fencing Secret.
pub fn mac_addresses(node: &Node) -> impl Iterator<Item = &str> {
    let list = node.annotation(MAC_ADDRESSES).into_iter();
    list.flat_map(|list| list.split(','))
}

/// Whether a machine-config update is under way or pending.
pub(super) fn is_updating(node: &Node) -> bool {
    let get = |key| machine_config(node, key);
    get("currentConfig") != get("desiredConfig")
        || get("currentImage") != get("desiredImage")
        || !matches!(get("state"), "" | "Done")
}

/// Whether the machine-config daemon's latest request is a drain, which cordons the Node. After an
/// update the annotation stays, as `uncordon-<config>`.
pub(super) fn updater_drains(node: &Node) -> bool {
    machine_config(node, "desiredDrain").starts_with("drain-")
}

/// What the Node updates to, which tells one update from the next.
pub(super) fn update_target(node: &Node) -> String {
    let parts = ["desiredConfig", "desiredImage"];
    let [config, image] = parts.map(|key| Name::new(machine_config(node, key)));
    format!("{config}{image}")
}

fn machine_config<'a>(node: &'a Node, key: &str) -> &'a str {
    let value = node.annotation(&format!("machineconfiguration.openshift.io/{key}"));
    value.unwrap_or_default()
}
