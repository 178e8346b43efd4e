//! The record that `tnr` keeps in an annotation of each Node, as JSON. Every installation that reaches
//! the site sees it, and it outlives any ledger.
//!
//! This is a stored format, and a new field must be optional. A kubelet can write to its own Node, so
//! what is read here may add a hold, and never lifts one. `plan/power_record.rs` has the rules.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::Name;

/// Twice the size of a record with every list full.
const MAX_BYTES: usize = 16 * 1024;

/// What one Node says of its host's power.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PowerRecord {
    /// The host that `cuts` and `wakes` belong to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_uuid: Option<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cuts: Vec<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wakes: Vec<Timestamp>,
    /// The latest sign that the host started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shutdown: Option<Shutdown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<SiteLock>,
    /// The ledgers of this site that are paused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pauses: Vec<LedgerRef>,
}

/// A shutdown that the kubelet announced, and that `tnr` had not asked for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shutdown {
    pub boot_id: Name,
    pub at: Timestamp,
    /// The host has been powered on since, although its Node shows no new boot yet.
    #[serde(default)]
    pub is_over: bool,
}

/// An attempt that some installation is about to record, or has not settled yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SiteLock {
    pub ledger: LedgerRef,
    /// The target of the attempt.
    pub node: Name,
    /// When the attempt began, which is also the time of its cut.
    pub since: Timestamp,
    /// When the lock lapses unless it is renewed.
    pub until: Timestamp,
}

/// A ledger, which stands for its installation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LedgerRef {
    /// Its namespace and name, with a slash between them.
    pub name: Name,
    /// Tells it from a ledger of the same name in another cluster, or from before a reinstall.
    pub uid: Name,
}

impl PowerRecord {
    /// Reads the annotation. A damaged one counts as empty, and is written anew from the ledger.
    pub fn read(annotation: Option<&str>) -> Self {
        let text = annotation.filter(|text| text.len() <= MAX_BYTES);
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// The value of the annotation; `None` if there is nothing to record.
    pub fn to_annotation(&self) -> Option<String> {
        (*self != Self::default()).then(|| serde_json::json!(self).to_string())
    }
}
