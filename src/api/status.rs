//! What a remediation reports.

use derive_more::{Display, FromStr};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const PERMITTED: &str = "Permitted";
pub const PROCESSING: &str = "Processing";
pub const SUCCEEDED: &str = "Succeeded";

/// Where the remediation stands, and why.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The Node that is being remediated.
    pub node_name: Option<String>,
    /// The current step. Holding means that a guard is in the way: see the Permitted condition.
    pub phase: Option<Phase>,
    /// How many attempts have started.
    pub attempts: Option<u32>,
    /// When the present wait ends by itself, if it does.
    pub next_action_time: Option<Timestamp>,
    /// For a worker: its Node's boot ID when tnr first saw it unhealthy.
    #[serde(rename = "failedBootID")]
    pub failed_boot_id: Option<String>,
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    /// Permitted is False during a hold, with the guard's name as its reason. Processing is True while
    /// the remediation is open. Succeeded is Unknown while working, True on recovery, and False when
    /// exhausted or told to stop.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl Status {
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.type_ == type_)
    }

    /// The guard that is in the way, if one is.
    pub fn hold(&self) -> Option<&Condition> {
        self.condition(PERMITTED)
            .filter(|permitted| permitted.status == ConditionStatus::False)
    }
}

/// The step that a remediation is at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Holding,
    ShuttingDown,
    PoweringOff,
    HandedOff,
    PoweringOn,
    Booting,
    Recovered,
    Exhausted,
}

impl Phase {
    /// Whether no further attempt follows by itself.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Recovered | Self::Exhausted)
    }
}

// One entry of `conditions`. A doc comment here would change the CRD.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Permitted, Processing or Succeeded.
    #[serde(rename = "type")]
    pub type_: String,
    /// True, False or Unknown.
    pub status: ConditionStatus,
    /// The cause, as one word for programs.
    pub reason: String,
    /// The evidence, and what would change it.
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: Timestamp,
    /// The generation of the spec that this condition describes.
    pub observed_generation: Option<i64>,
}

/// The status of a Kubernetes condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromStr, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}
