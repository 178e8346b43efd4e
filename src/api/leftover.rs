//! The ledger's part for fencing Secrets that are named after no Node. This is a stored format.

use serde::{Deserialize, Serialize};

use super::ledger::{LoginRecord, UnknownFields};

/// What is known of a Secret that only its BMC's UUID can match with a Node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LeftoverSecret {
    /// The UUID of the system that it led to at the latest login.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_uuid: Option<String>,
    /// The version of the Secret at that login.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The allowance of the logins that ask for that UUID. All nodes share it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<LoginRecord>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
