//! The record that `tnr rescue` keeps under `--state-dir`. This is a stored format: a new field
//! must be optional, and fields of a later version are written back. It holds no password.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{LoginRecord, UnknownFields};
use crate::text::{Message, Name};

/// What one host must remember across a reboot, because Pacemaker does not.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RescueRecord {
    /// The other node, once it has been seen as a member.
    pub peer: Option<Name>,
    /// The latest fence of the peer that Pacemaker showed while the peer was still a member. A
    /// different one means that the peer did not leave cleanly.
    pub known_fence: Option<Timestamp>,
    /// A different fence has been seen. This is remembered because anybody may clear Pacemaker's history.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_fenced: bool,
    /// When the peer was first seen to have left cleanly.
    pub left_at: Option<Timestamp>,
    /// The peer then stayed away for so long that somebody must have wanted it off.
    pub stayed_away: bool,
    /// The pause or cordon that the API showed when it last answered.
    pub pause: Option<Message>,
    /// When that pause ends, if it ends by itself.
    pub pause_until: Option<Timestamp>,
    /// When this host last powered the peer on, oldest first.
    pub wakes: Vec<Timestamp>,
    /// How often Pacemaker was asked to try again since the peer was last clean.
    pub fence_retries: u32,
    /// When this host, with quorum, first saw the peer unclean.
    pub unclean_since: Option<Timestamp>,
    /// The logins to the account of the peer's first fence device.
    pub login: Option<LoginRecord>,
    /// The logins to other accounts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_logins: Vec<LoginRecord>,
    /// Where each fence device led while the peer was a member.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub systems: Vec<KnownSystem>,
    /// The actions that have not been reported as Events yet, oldest first.
    pub unreported: Vec<RescueEvent>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The system that one fence device led to while the peer was a member.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KnownSystem {
    /// The address that the device gave.
    pub address: Message,
    pub system: SystemId,
    pub seen_as: SeenAs,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// Identifies one of a BMC's systems.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SystemId {
    /// The BMC's origin, and the system's canonical path.
    pub url: Message,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<Name>,
}

/// What we learned about a system by reading it while both hosts were running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SeenAs {
    /// A fence device of the peer led to it, and it read `On`.
    Peer,
    /// It read `Off`, though the peer may have lost power a moment before Pacemaker noticed.
    OffOnce,
    /// It read `Off` for longer than Pacemaker takes to notice, so it is another machine.
    Off,
    /// A fence device of this host led to it.
    Own,
}

/// Something that `tnr rescue` did, in the words of the Event for the peer's Node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RescueEvent {
    pub at: Timestamp,
    pub reason: Name,
    pub message: Message,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
