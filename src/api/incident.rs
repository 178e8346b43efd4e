//! An incident, as the ledger keeps it and `tnr history -o json` prints it. This is a stored
//! format: see `ledger.rs`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ledger::UnknownFields;

/// One failure of a Node, until its recovery or the end of the attempts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    pub node: String,
    pub failed_at: Timestamp,
    pub requested_at: Timestamp,
    pub requested_by: String,
    /// `None` for the rescue of a dark site.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remediation: Option<IncidentRemediation>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drill: bool,
    /// In the order in which they were noticed.
    #[serde(default)]
    pub entries: Vec<IncidentEntry>,
    /// How many entries were dropped from the middle, to keep the size bounded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted: Option<u32>,
    /// Fences up to this time are among the entries, or belong to no part of this incident.
    #[serde(default)]
    pub fences_until: Timestamp,
    /// `None` while the incident is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The remediation behind an incident.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct IncidentRemediation {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// One thing that happened during an incident.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IncidentEntry {
    pub at: Timestamp,
    pub reason: String,
    pub message: String,
    /// It is a hold or the time to boot, and so has a duration.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wait: bool,
    /// When that wait ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// How an incident ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Outcome {
    pub at: Timestamp,
    pub reason: String,
    pub message: String,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
