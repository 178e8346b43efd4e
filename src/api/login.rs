//! The record of failed logins to a BMC. This is a stored format: see `ledger.rs`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::set_aside::UnknownFields;

/// The failed logins to one BMC. All replicas share this record, so that they do not lock the account.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LoginRecord {
    /// Identifies the credentials. It depends on the password only while the BMC refuses that password.
    pub secret_version: String,
    /// How the latest login succeeded, if it did.
    pub method: Option<LoginMethod>,
    /// How many logins in a row were refused. The back-off doubles with each.
    #[serde(rename = "pauses")]
    pub refusals: u32,
    #[serde(rename = "pausedUntil")]
    pub backoff_until: Option<Timestamp>,
    /// Why the latest login failed. If there is a back-off but no reason, a login is under way.
    pub refusal: Option<String>,
    /// How often refused credentials were replaced by others, since a login last succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<u32>,
    /// Until this time, no login is tried even with changed credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_paused_until: Option<Timestamp>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// How a BMC takes the credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LoginMethod {
    Basic,
    Session,
}
