//! Whether a site is ready, as the ledger keeps it. This is a stored format: see `ledger.rs`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ledger::UnknownFields;
use crate::text::Name;

/// What the latest probe found of a site.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Readiness {
    /// Every failure that the template allows is covered, and nothing is paused.
    pub ready: bool,
    pub reason: String,
    pub message: String,
    /// Since when no probe has been able to use the site's API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreachable_since: Option<Timestamp>,
    pub nodes: BTreeMap<String, NodeCoverage>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// What would follow each kind of failure of one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeCoverage {
    /// A pause is set on the node, its site or its health checker.
    #[serde(default)]
    pub paused: bool,
    pub host_off: Coverage,
    pub host_hung: Coverage,
    pub kubelet_dead: Coverage,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// What would follow one kind of failure.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Coverage {
    pub state: CoverageState,
    /// If it is covered: about how long after the failure the first power request would leave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minutes: Option<u64>,
    /// Otherwise: the obstacle, as one word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The evidence of that, and its cure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// Whether a failure would be remediated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CoverageState {
    Covered,
    NotCovered,
    /// The template forbids it, which is no fault.
    NotAllowed,
}

/// The three kinds of failure that `tnr` remediates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    HostOff,
    HostHung,
    KubeletDead,
}

impl Failure {
    pub const ALL: [Self; 3] = [Self::HostOff, Self::HostHung, Self::KubeletDead];

    /// Its name in a table or a message.
    pub fn words(self) -> &'static str {
        match self {
            Self::HostOff => "host off",
            Self::HostHung => "host hung",
            Self::KubeletDead => "kubelet dead",
        }
    }
}

impl NodeCoverage {
    pub fn by_failure(&self) -> [(Failure, &Coverage); 3] {
        [
            (Failure::HostOff, &self.host_off),
            (Failure::HostHung, &self.host_hung),
            (Failure::KubeletDead, &self.kubelet_dead),
        ]
    }
}

/// What the last probe that reached a site saw of one node there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LastSeen {
    /// The pause, cordon, standby or maintenance that keeps the host off if the site goes dark.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<SeenSystem>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The system that a node's BMC address led to when a probe last found the node running.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SeenSystem {
    pub address: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<Name>,
    /// Since when it has read `Off` although the node was running. This goes once it has lasted
    /// so long that the system is certainly another machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub off_since: Option<Timestamp>,
    /// That shows it to be some other machine.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_another: bool,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
