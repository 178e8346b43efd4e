//! A Node, and the facts that it gives.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, Node};
use kube::ResourceExt;
use serde_json::json;

use super::{node_health_check, openshift, pause, taint};
use crate::api::names::{HUB_NOTE_PREFIX, POWER_RECORD};
use crate::api::{ConditionStatus, HubNote, PowerRecord};
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::plan::{NodeCondition, NodeFacts};
use crate::text::{Name, OutsideText};

/// Where the Events of a Node go, since it has no namespace of its own.
pub const EVENT_NAMESPACE: &str = "default";

const CONTROL_PLANE_LABELS: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
];

/// What the kubelet puts in the Ready condition when the host begins to shut down or reboot.
const SHUTTING_DOWN: &str = "node is shutting down";

const MAX_HUBS: usize = 8;

/// A UUID or a hash. A kubelet can report anything, and the ledger keeps several for each node.
type Identifier = OutsideText<128>;

/// `None` if it is certain that there is no such Node.
pub async fn read(client: &KubeClient, name: &str) -> Result<Option<Node>, String> {
    let node = client.all().get(name).await;
    node.map_err(|error| format!("Cannot read Node {name}: {error}."))
}

/// Replaces the Node's record, unless the Node has changed since it was read.
pub async fn write_record(
    client: &KubeClient,
    node: &mut Node,
    record: &PowerRecord,
) -> Result<(), Error> {
    let patch = json!({"metadata": {"annotations": {POWER_RECORD: record.to_annotation()}}});
    *node = client.all().patch(node, patch).await?;
    Ok(())
}

/// Asks the API server whether it would accept a write to the Node's record, and changes nothing.
pub async fn try_write_record(client: &KubeClient, node: &Node) -> Result<(), Error> {
    let patch = json!({"metadata": {"annotations": {POWER_RECORD: "{}"}}});
    (client.all::<Node>().dry_run_patch(&node.name_any(), patch)).await
}

/// Sets or removes notes of hubs, which are given by the UIDs of their ledgers.
pub async fn write_hub_notes(
    client: &KubeClient,
    node: &str,
    notes: &[(String, Option<HubNote>)],
) -> Result<(), Error> {
    if notes.is_empty() {
        return Ok(());
    }
    let annotations = BTreeMap::from_iter(notes.iter().map(|(uid, note)| {
        let value = note.as_ref().map(|it| json!(it).to_string());
        (format!("{HUB_NOTE_PREFIX}{uid}"), value)
    }));
    let patch = json!({"metadata": {"annotations": annotations}});
    client
        .all::<Node>()
        .patch_named(node, patch)
        .await
        .map(drop)
}

/// A note that cannot be read counts as that of a hub which has seen no pause.
fn hub_notes(node: &Node) -> BTreeMap<String, HubNote> {
    let notes = node.annotations().iter().filter_map(|(key, value)| {
        let uid = Name::new(key.strip_prefix(HUB_NOTE_PREFIX)?);
        Some((uid.into(), serde_json::from_str(value).unwrap_or_default()))
    });
    notes.take(MAX_HUBS).collect()
}

/// A Node with only what finding its BMC takes, for when the real one cannot be read.
pub fn stand_in(name: &str, system_uuid: &str) -> Node {
    let mut node = Node::default();
    node.metadata.name = Some(name.into());
    let status = node.status.get_or_insert_default();
    status.node_info.get_or_insert_default().system_uuid = system_uuid.into();
    node
}

pub fn facts(node: &Node) -> NodeFacts {
    let status = node.status.as_ref();
    let info = status.and_then(|it| it.node_info.as_ref());
    let identifier = |text: Option<&String>| text.map(Identifier::new).unwrap_or_default().into();
    let conditions = status
        .and_then(|it| it.conditions.as_deref())
        .unwrap_or_default();
    let has_label = |label: &&str| node.labels().contains_key(*label);
    NodeFacts {
        name: node.name_any(),
        system_uuid: identifier(info.map(|it| &it.system_uuid)),
        boot_id: identifier(info.map(|it| &it.boot_id)),
        control_plane: CONTROL_PLANE_LABELS.iter().any(has_label),
        pause: pause::of(node),
        hubs: hub_notes(node),
        excluded: node_health_check::excludes(node.labels()),
        cordoned: node.spec.as_ref().and_then(|it| it.unschedulable) == Some(true),
        updater_drains: openshift::updater_drains(node),
        updating: openshift::is_updating(node),
        update_target: Name::new(openshift::update_target(node)).into(),
        taint: taint::state(node),
        conditions: conditions.iter().map(condition).collect(),
        shutting_down: conditions.iter().any(announces_shutdown),
        last_heartbeat: last_heartbeat(conditions),
        record: PowerRecord::read(node.annotation(POWER_RECORD)),
    }
}

fn announces_shutdown(condition: &core::NodeCondition) -> bool {
    let message = condition.message.as_deref().unwrap_or_default();
    is_not_ready(condition) && message.contains(SHUTTING_DOWN)
}

/// The latest heartbeat of a Node that is not Ready. Without one for Ready, the change of that
/// condition stands in, which is never earlier.
fn last_heartbeat(conditions: &[core::NodeCondition]) -> Option<Timestamp> {
    let ready = conditions.iter().find(|it| is_not_ready(it))?;
    let of_ready = ready.last_heartbeat_time.as_ref();
    let of_ready = of_ready.or(ready.last_transition_time.as_ref())?;
    let others = conditions.iter().flat_map(|it| &it.last_heartbeat_time);
    others.chain([of_ready]).map(|time| time.0).max()
}

fn is_not_ready(condition: &core::NodeCondition) -> bool {
    condition.type_ == "Ready" && condition.status != "True"
}

fn condition(condition: &core::NodeCondition) -> NodeCondition {
    NodeCondition {
        type_: Name::new(&condition.type_).into(),
        status: condition.status.parse().unwrap_or(ConditionStatus::Unknown),
        since: condition.last_transition_time.as_ref().map(|time| time.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts_of(node: serde_json::Value) -> NodeFacts {
        facts(&serde_json::from_value(node).unwrap())
    }

    #[test]
    fn whatever_a_kubelet_reports_is_clean_and_short() {
        let huge = format!("\u{1b}[2J\n{}", "x".repeat(700_000));
        let mut node = Node::default();
        let annotations = [
            POWER_RECORD,
            "machineconfiguration.openshift.io/desiredConfig",
        ];
        node.annotations_mut()
            .extend(annotations.map(|key| (key.into(), huge.clone())));
        let status = node.status.get_or_insert_default();
        let info = status.node_info.get_or_insert_default();
        (info.boot_id, info.system_uuid) = (huge.clone(), huge.clone());
        status.conditions = Some(vec![core::NodeCondition {
            type_: huge,
            ..Default::default()
        }]);
        let facts = format!("{:?}", facts(&node));
        assert!(facts.len() < 2000 && !facts.contains("1b"), "{facts:.2000}");
    }

    #[test]
    fn a_shutdown_is_noticed_among_the_other_complaints_of_the_kubelet() {
        let says = |message: &str| {
            let ready = json!({"type": "Ready", "status": "False", "message": message});
            facts_of(json!({"status": {"conditions": [ready]}})).shutting_down
        };
        assert!(says("node is shutting down"));
        assert!(says("[container runtime is down, node is shutting down]"));
        assert!(!says("container runtime is down"));
    }
}
