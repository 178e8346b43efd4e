//! What the ledger keeps about fencing Secrets whose names match no Node. This is a stored format.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::login::LoginRecord;
use super::set_aside::UnknownFields;

/// A Secret that can be matched with a Node only by asking its BMC for the system's UUID.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LeftoverSecret {
    /// The UUID of the system that the Secret led to at the latest login.
    pub system_uuid: Option<String>,
    /// The version of the Secret at that login.
    pub version: Option<String>,
    /// The failed logins that were made to ask for that UUID, for any node.
    pub login: Option<LoginRecord>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
