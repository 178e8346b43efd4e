//! The record that `tnr` keeps in an annotation of each Node, as JSON. Every installation that reaches
//! the site sees it, and it outlives any ledger.
//!
//! This is a stored format, and a new field must be optional. A kubelet can write to its own Node, so
//! what is read here may hold an attempt, but never allows one.
//! `plan/ledger/power_record.rs` has the rules.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::text::{Name, OutsideText};

/// Why somebody set a pause.
pub type PauseReason = OutsideText<160>;

/// Well above the size of a record with every list full.
const MAX_BYTES: usize = 16 * 1024;

/// The power-offs, power-ons and lock that one Node records for its host.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PowerRecord {
    /// The host that `cuts` and `wakes` belong to.
    pub system_uuid: Option<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cuts: Vec<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wakes: Vec<Timestamp>,
    /// The latest sign that the host started.
    pub started_at: Option<Timestamp>,
    pub shutdown: Option<Shutdown>,
    pub lock: Option<SiteLock>,
    /// The ledgers of this site that are paused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pauses: Vec<PausedLedger>,
}

/// A ledger that is paused, and what its pause says.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PausedLedger {
    #[serde(flatten)]
    pub ledger: LedgerRef,
    #[serde(default)]
    pub reason: PauseReason,
    pub until: Option<Timestamp>,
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

/// An attempt that some installation is about to record, or has not finished yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SiteLock {
    pub ledger: LedgerRef,
    /// The target of the attempt.
    pub node: Name,
    /// When the attempt began, which is also the time of its power-off.
    pub since: Timestamp,
    /// When the lock lapses unless it is renewed.
    pub until: Timestamp,
}

/// Identifies an installation by its ledger.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LedgerRef {
    /// Its namespace and name, with a slash between them.
    pub name: Name,
    /// Distinguishes it from a ledger of the same name in another cluster, or from before a reinstall.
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
