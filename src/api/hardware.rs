//! What the ledger keeps of a host's hardware between incidents. This is a stored format: see
//! `ledger.rs`.

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::set_aside::UnknownFields;

/// Redfish's three grades, for the health of a part and for the severity of a log entry.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display,
)]
pub enum Health {
    #[serde(rename = "OK")]
    #[display("OK")]
    Ok,
    Warning,
    Critical,
}

/// A part, or a group of parts, that is not OK.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FailingPart {
    pub name: String,
    pub health: Health,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl FailingPart {
    pub fn new(name: impl Into<String>, health: Health) -> Self {
        Self {
            name: name.into(),
            health,
            unknown: UnknownFields::new(),
        }
    }
}

/// Where a BMC keeps its evidence about one system. Each group is `None` until it has been looked
/// for, and empty if the BMC has nothing of the kind.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct EvidenceLinks {
    /// When the search for them began.
    pub found_at: Timestamp,
    pub work: Option<WorkLinks>,
    pub log: Option<LogLinks>,
    pub account: Option<AccountLink>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<RefusedLink>,
    /// The version of the Secret to which those were refused.
    pub secret_version: String,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// Where work on the host shows.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkLinks {
    /// The lists of jobs and tasks, and the update service, in the order in which they are read.
    pub sources: Vec<String>,
    /// More of those, which are read only if requests are left.
    pub lesser_sources: Vec<String>,
    /// The BMC's own document, which has its clock.
    pub manager: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// Where the hardware log is.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LogLinks {
    pub entries: Option<String>,
    /// The last page but one, if the log has pages and begins with its oldest entry.
    pub recent_page: Option<String>,
    /// The IDs of the other systems that write to the same log.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub neighbours: Vec<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// Where the account is with which `tnr` logs in.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct AccountLink {
    pub path: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// A link that got 401 although the login had worked. The BMC may count that towards a lockout, so the
/// link is left alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RefusedLink {
    pub path: String,
    pub at: Timestamp,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// How a host's hardware stood while its node was healthy. What differs from this later may be the
/// cause of a failure.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Baseline {
    /// When a probe first found it so.
    pub since: Timestamp,
    /// When a probe last did. To spare writes, this is often half an hour behind.
    pub until: Timestamp,
    pub health: Option<Health>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failing_parts: Vec<FailingPart>,
    /// `None` if the log could not be read.
    pub log: Option<LogEnd>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// Where a log ended.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LogEnd {
    /// Digests of the ID, the date and the message of its last entry. `None` if it was empty.
    pub last_entry: Option<[u32; 3]>,
    /// The latest plausible date in it, by the BMC's clock.
    pub latest_date: Option<Timestamp>,
    /// The value of [`LogLinks::recent_page`] at the time.
    pub recent_page: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// What the BMC's account service says of the account.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AccountRights {
    pub role: String,
    /// `None` if the BMC does not say.
    pub may_reset: Option<bool>,
    /// The BMC has accepted a reset although the role lacks the right.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resets_anyway: bool,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// A reset that the BMC answered with 403.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ForbiddenReset {
    pub at: Timestamp,
    /// Identifies the credentials.
    pub login: String,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// What a remediation has seen of work on its host, which must not be cut meanwhile.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BusyPeriod {
    /// What the BMC showed last.
    pub work: String,
    /// `timeouts.hostBusy` counts from here.
    pub since: Timestamp,
    /// When the work was last seen. To spare writes, this is up to five minutes behind.
    pub seen_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// How many attempts the remediation had made when this began.
    pub attempts: u32,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// What the BMC has shown of the host's boot since the remediation began, or since its latest attempt.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BootSigns {
    pub stage: Option<String>,
    /// `LastResetTime`, by the BMC's clock.
    pub last_reset: Option<Timestamp>,
    /// When the host first moved on to another stage, or was reset.
    pub first_at: Option<Timestamp>,
    /// When it last did.
    pub latest_at: Option<Timestamp>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
