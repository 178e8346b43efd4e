//! The record that `tnr rescue` keeps under `--state-dir`. This is a stored format: a new field
//! must be optional, and fields of a later version are written back. It holds no password.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ledger::{LoginRecord, UnknownFields};

/// What one host must remember across a reboot, because Pacemaker does not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RescueRecord {
    /// The other node, once it has been seen as a member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    /// Pacemaker's latest fence of the peer when that was last a member. Another one means that it
    /// did not leave cleanly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_fence: Option<Timestamp>,
    /// When the peer was first seen to have left cleanly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_at: Option<Timestamp>,
    /// The peer then stayed away for so long that somebody must have wanted it off.
    pub stayed_away: bool,
    /// The pause or cordon that the API showed when it last answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<String>,
    /// The latest wakes, oldest first.
    pub wakes: Vec<Timestamp>,
    /// How often Pacemaker was asked to try again since the peer was last clean.
    pub fence_retries: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<LoginRecord>,
    /// What has yet to become an Event, oldest first.
    pub unreported: Vec<RescueEvent>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// Something that `tnr rescue` did, as the Event on the peer's Node will tell it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RescueEvent {
    pub at: Timestamp,
    pub reason: String,
    pub message: String,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
