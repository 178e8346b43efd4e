//! What is stored of pauses: their history in the ledger, and the note with which a hub tells a site
//! that it has seen one. Both are stored formats: see `ledger.rs`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::set_aside::UnknownFields;
use crate::text::Name;

/// One pause, as `tnr history` prints it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PauseRecord {
    /// `None` if the whole site was paused.
    pub node: Option<String>,
    /// The ledger on which it was set, if that is another installation's.
    pub ledger: Option<String>,
    #[serde(default)]
    pub reason: String,
    /// When the controller first saw it.
    pub since: Timestamp,
    /// When it was meant to end.
    pub until: Option<Timestamp>,
    /// `None` while it lasts.
    pub ended_at: Option<Timestamp>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// What a hub that may power a host on writes on that host's Node.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HubNote {
    /// The namespace and name of the site's ledger at the hub.
    pub ledger: Name,
    /// The UID of the hub's own ledger.
    pub hub: Name,
    /// The hub has stored a pause or another reason to leave the host off.
    pub leaves_off: bool,
    /// When that reason ends, if it ends by itself.
    pub until: Option<Timestamp>,
}
