//! An incident, as the ledger keeps it and `tnr history -o json` prints it. This is a stored
//! format: see `ledger.rs`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::cause::{Cause, Inquiry, Nameplate};
use super::hardware::Baseline;
use super::set_aside::UnknownFields;

/// The reason of the outcome when the node is healthy again.
pub const RECOVERED: &str = "Recovered";

/// One failure of a Node, until it recovers or the attempts run out.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    pub node: String,
    pub failed_at: Timestamp,
    pub requested_at: Timestamp,
    pub requested_by: String,
    /// `None` if only a rescue acted, or if the host recovered by itself.
    pub remediation: Option<IncidentRemediation>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drill: bool,
    /// Pacemaker fenced the host, and it came back before anybody asked for a remediation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recovered_by_itself: bool,
    /// The conditions other than Ready for which the Node counted as unhealthy, each as `Type=Status`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub conditions: BTreeSet<String>,
    /// In the order in which they were noticed.
    #[serde(default)]
    pub entries: Vec<IncidentEntry>,
    /// How many entries were dropped from the middle, to keep the size bounded.
    pub omitted: Option<u32>,
    /// Fences up to this time have been looked at, and are in `entries` if they belong to this incident.
    #[serde(default)]
    pub fences_until: Timestamp,
    /// `None` while the incident is open.
    pub outcome: Option<Outcome>,
    /// `None` for a drill, and until the BMC has been asked.
    pub cause: Option<Box<Cause>>,
    pub host: Option<Box<Nameplate>>,
    /// How the hardware stood before the failure. It is dropped after the last reading of the log.
    pub baseline: Option<Box<Baseline>>,
    pub inquiry: Option<Inquiry>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The remediation behind an incident.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct IncidentRemediation {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// One thing that happened during an incident.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IncidentEntry {
    pub at: Timestamp,
    pub reason: String,
    pub message: String,
    /// The entry is a hold or a wait for the boot, and so has a duration.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wait: bool,
    /// When that wait ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// How an incident ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Outcome {
    pub at: Timestamp,
    pub reason: String,
    pub message: String,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
