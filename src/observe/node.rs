//! A Node, and the facts that it gives.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::api::names::{CONTROLLER, OUT_OF_SERVICE, PAUSED, TAINTED_AT, TAINTED_BY};
use crate::api::spec::ConditionStatus;
use crate::kubernetes::{Kube, Meta, resources};
use crate::plan::{NodeCondition, NodeFacts, Taint};

const CONTROL_PLANE_LABELS: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    pub spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    unschedulable: bool,
    /// Untyped, since the whole list is written back.
    pub taints: Vec<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    conditions: Vec<Condition>,
    node_info: Info,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Condition {
    #[serde(rename = "type")]
    type_: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Info {
    #[serde(rename = "bootID")]
    boot_id: String,
    #[serde(rename = "systemUUID")]
    system_uuid: String,
}

pub async fn read(kube: &Kube, name: &str) -> Result<Option<Node>, String> {
    kube.get(&resources::NODES, "", name)
        .await
        .map_err(|error| format!("Cannot read Node {name}: {error}."))
}

pub fn facts_of(node: Option<&Node>, name: &str) -> Result<NodeFacts, String> {
    let missing = || {
        format!(
            "There is no Node {name}. Name the remediation after an existing Node, or delete it."
        )
    };
    node.map(Node::facts).ok_or_else(missing)
}

impl Node {
    pub fn facts(&self) -> NodeFacts {
        let condition = |condition: &Condition| NodeCondition {
            type_: condition.type_.clone(),
            status: match condition.status.as_str() {
                "True" => ConditionStatus::True,
                "False" => ConditionStatus::False,
                _ => ConditionStatus::Unknown,
            },
            since: condition.last_transition_time,
        };
        NodeFacts {
            name: self.metadata.name.clone(),
            system_uuid: self.status.node_info.system_uuid.clone(),
            boot_id: self.status.node_info.boot_id.clone(),
            control_plane: CONTROL_PLANE_LABELS
                .iter()
                .any(|label| self.metadata.labels.contains_key(*label)),
            paused: self.metadata.has(PAUSED),
            cordoned: self.spec.unschedulable,
            updating: self.is_updating(),
            update_target: ["desiredConfig", "desiredImage"]
                .map(|key| self.machine_config(key))
                .concat(),
            taint: self.taint(),
            conditions: self.status.conditions.iter().map(condition).collect(),
        }
    }

    /// Ours is the one whose time we noted, unless Pacemaker has signed for it since.
    pub fn is_our_taint(&self, taint: &Value) -> bool {
        taint["key"] == OUT_OF_SERVICE
            && self.metadata.annotation(TAINTED_BY) == Some(CONTROLLER)
            && self
                .metadata
                .annotation(TAINTED_AT)
                .is_some_and(|time| taint["timeAdded"] == time)
    }

    fn taint(&self) -> Taint {
        let taints = &self.spec.taints;
        if taints.iter().any(|taint| self.is_our_taint(taint)) {
            Taint::Ours
        } else if self.metadata.has(TAINTED_AT) {
            Taint::Overruled
        } else if taints.iter().any(|taint| taint["key"] == OUT_OF_SERVICE) {
            Taint::Foreign
        } else {
            Taint::Absent
        }
    }

    fn machine_config(&self, key: &str) -> &str {
        self.metadata
            .annotation(&format!("machineconfiguration.openshift.io/{key}"))
            .unwrap_or_default()
    }

    fn is_updating(&self) -> bool {
        let get = |key| self.machine_config(key);
        get("currentConfig") != get("desiredConfig")
            || get("currentImage") != get("desiredImage")
            || !matches!(get("state"), "" | "Done")
    }
}
