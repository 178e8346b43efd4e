//! A Node, and the facts that it gives.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, Node};
use kube::ResourceExt;

use super::{node_health_check, openshift, taint};
use crate::api::names::PAUSED;
use crate::api::spec::ConditionStatus;
use crate::kubernetes::{KubeClient, MetadataExt};
use crate::plan::{NodeCondition, NodeFacts};

/// Where the Events of a Node go, since it has no namespace of its own.
pub const EVENT_NAMESPACE: &str = "default";

const CONTROL_PLANE_LABELS: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
];

/// `None` if it is certain that there is no such Node.
pub async fn read(client: &KubeClient, name: &str) -> Result<Option<Node>, String> {
    let node = client.all().get(name).await;
    node.map_err(|error| format!("Cannot read Node {name}: {error}."))
}

/// A Node with only what finding its BMC takes, for when the real one cannot be read.
pub fn stand_in(name: &str, system_uuid: &str) -> Node {
    let mut node = Node::default();
    node.metadata.name = Some(name.into());
    let info = node
        .status
        .get_or_insert_default()
        .node_info
        .get_or_insert_default();
    info.system_uuid = system_uuid.into();
    node
}

pub fn facts(node: &Node) -> NodeFacts {
    let status = node.status.as_ref();
    let info = status
        .and_then(|it| it.node_info.clone())
        .unwrap_or_default();
    let conditions = status.iter().flat_map(|it| it.conditions.iter().flatten());
    let has_label = |label: &&str| node.labels().contains_key(*label);
    NodeFacts {
        name: node.name_any(),
        system_uuid: info.system_uuid,
        boot_id: info.boot_id,
        control_plane: CONTROL_PLANE_LABELS.iter().any(has_label),
        paused: node.has_annotation(PAUSED),
        excluded: node_health_check::excludes(node.labels()),
        cordoned: node.spec.as_ref().and_then(|it| it.unschedulable) == Some(true),
        updater_drains: openshift::updater_drains(node),
        updating: openshift::is_updating(node),
        update_target: openshift::update_target(node),
        taint: taint::state(node),
        conditions: conditions.clone().map(condition).collect(),
        last_heartbeat: last_heartbeat(&Vec::from_iter(conditions)),
    }
}

/// The latest heartbeat of a Node that is not Ready. Without one for Ready, the change of that
/// condition stands in, which is never earlier.
fn last_heartbeat(conditions: &[&core::NodeCondition]) -> Option<Timestamp> {
    let ready = conditions
        .iter()
        .find(|it| it.type_ == "Ready" && it.status != "True")?;
    let of_ready = ready
        .last_heartbeat_time
        .as_ref()
        .or(ready.last_transition_time.as_ref())?;
    let others = conditions
        .iter()
        .filter_map(|it| it.last_heartbeat_time.as_ref());
    others.chain([of_ready]).map(|time| time.0).max()
}

fn condition(condition: &core::NodeCondition) -> NodeCondition {
    NodeCondition {
        type_: condition.type_.clone(),
        status: match condition.status.as_str() {
            "True" => ConditionStatus::True,
            "False" => ConditionStatus::False,
            _ => ConditionStatus::Unknown,
        },
        since: condition.last_transition_time.as_ref().map(|time| time.0),
    }
}
