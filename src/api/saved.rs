//! The files under `--state-dir`. This is a stored format: a new field must be optional.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};

use super::power_ledger::SiteId;
use super::{AttemptRecord, BmcAccess, LoginRecord};

/// An attempt with everything that a restarted container needs to finish it while the API is down.
#[derive(Serialize, Deserialize)]
pub struct SavedAttempt {
    pub ledger: LedgerIdentity,
    pub node: String,
    #[serde(rename = "debt")]
    pub record: AttemptRecord,
    pub secret: BmcSecret,
    #[serde(default)]
    pub logins: SavedLogins,
}

/// An attempt's failed logins, so that a restart does not try them all again.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SavedLogins {
    /// The logins with the saved credentials.
    pub in_use: Option<LoginRecord>,
    /// The logins with another version of the Secret, which is tried when the saved credentials fail.
    pub other: Option<LoginRecord>,
    pub free_retry_used: bool,
}

/// Enough to find a ledger, to tell that it was deleted, and to create it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LedgerIdentity {
    pub site: SiteId,
    /// The UID of the ledger that is known to have had the attempt.
    pub uid: Option<String>,
    pub owners: Vec<OwnerReference>,
}

/// The contents of a BMC's Secret. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct BmcSecret {
    pub access: BmcAccess,
    /// This changes whenever an object that the data came from changes. Failed logins are counted by
    /// the credentials themselves, not by this version.
    pub version: String,
    pub data: BTreeMap<String, Vec<u8>>,
}

impl BmcSecret {
    /// The objects that the credentials came from, for messages.
    pub fn source(&self) -> String {
        match &self.access.host {
            Some(host) => format!("BareMetalHost {host} with Secret {}", self.access.secret),
            None => format!("Secret {}", self.access.secret),
        }
    }
}
