//! The PowerLedger's status: everything that must outlive a remediation or a process.
//!
//! This is a stored format. A new field must be optional, and belongs in a struct that keeps the
//! fields it does not know, so that two versions of `tnr` can overlap.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::{Budget, Timeouts};
use super::status::Phase;

pub type Unknown = BTreeMap<String, serde_json::Value>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// A summary for people of the debt that holds the lock. Decisions read the debts themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Attempt>,
    pub nodes: BTreeMap<String, NodeRecord>,
    pub history: Vec<Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bmcs_ready: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub watch_namespaces: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger_template: Option<String>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub node: String,
    pub remediation: String,
    pub phase: Phase,
    #[serde(default)]
    pub driver: String,
    #[serde(flatten)]
    pub unknown: Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeRecord {
    /// The host that `cuts` belong to.
    pub system_uuid: Option<String>,
    pub cuts: Vec<Timestamp>,
    /// That of the latest attempt, for the metric.
    pub budget: Option<Budget>,
    pub last_power_request: Option<Timestamp>,
    pub owed: Option<Debt>,
    pub remediation: Option<Progress>,
    pub seen: Seen,
    pub probe: Option<Probe>,
    pub login: Option<LoginRecord>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// A power-on that is owed, with all that a successor needs to pay it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Debt {
    pub remediation: RemediationRef,
    pub attempt: u32,
    pub since: Timestamp,
    pub stage: Stage,
    /// The latest Off that was recorded; none if the host was found off.
    pub cut: Option<Cut>,
    /// How many Offs this attempt has recorded.
    pub records: u8,
    /// `ForceOff`s that were neither refused nor seen to land.
    pub pending_force_offs: u8,
    pub pending_shutdown: bool,
    /// A graceful request is known to have gone out, so ignoring it justifies a cut.
    pub shutdown_sent: bool,
    /// The node was a Pacemaker member as of this sample, so Pacemaker powers it on first.
    pub member_at: Option<Timestamp>,
    pub boot_id: String,
    pub release_workloads: bool,
    pub timeouts: Timeouts,
    pub access: Access,
    /// A BareMetalHost that we pause, and must unpause.
    pub paused_host: Option<ObjectRef>,
    /// The latest thing that went wrong, in the BMC's words where it gave any.
    pub problem: Option<String>,
    pub overdue: bool,
    pub lease: Lease,
    #[serde(flatten)]
    pub unknown: Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stage {
    /// An Off is recorded and the host has not read `Off` yet.
    GoingDown,
    HandedOff,
    PoweringOn,
    /// The attempt is over and the lock is free, but an Off may still land.
    Watching,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cut {
    GracefulShutdown,
    ForceOff,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Lease {
    /// Empty once the debt has been handed over.
    pub driver: String,
    /// The driver runs on the host in question, and would go down with it.
    pub on_target: bool,
    /// A count and not a time, because the replicas' clocks need not agree.
    pub renewals: u64,
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// How to reach the BMC again. It names the credentials and never holds them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Access {
    pub secret: ObjectRef,
    /// Set when the Secret is a BareMetalHost's, which keeps the address itself.
    pub host: Option<ObjectRef>,
    /// The Node's, to choose among the BMC's systems.
    pub system_uuid: String,
    #[serde(flatten)]
    pub unknown: Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectRef {
    pub namespace: String,
    pub name: String,
}

impl ObjectRef {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RemediationRef {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub uid: String,
}

/// How far the node's latest remediation has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    pub uid: String,
    pub attempts: u32,
    pub seen_unhealthy: bool,
    /// The boot ID before the first attempt; a drill recovers on another.
    pub first_boot_id: Option<String>,
    /// The boot during which the BMC read `Off`: its workloads may be released.
    pub off_boot_id: Option<String>,
    pub ended_at: Option<Timestamp>,
    /// Why the latest attempt failed, if it did.
    pub failure: Option<String>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// What `tnr` itself has seen change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Seen {
    pub online: Option<bool>,
    /// The first sample that showed `online`. An older one cannot change it back.
    pub online_sample: Option<Timestamp>,
    pub powered: Option<bool>,
    /// The latest change between online and offline, or from `Off` to `On`.
    pub changed_at: Option<Timestamp>,
    pub boot_id: Option<String>,
    /// When `boot_id` last changed. A node that reboots while the API is down stays Ready.
    pub rebooted_at: Option<Timestamp>,
    pub updating_since: Option<Timestamp>,
    pub update_target: Option<String>,
    /// The first sample that showed the node in the cluster although it had failed.
    pub live_member_sample: Option<Timestamp>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    pub at: Timestamp,
    pub ready: bool,
    pub message: String,
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// The allowance of failed logins that all replicas share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LoginRecord {
    /// Which Secret, at which resource version. Nothing is derived from the password.
    pub secret_version: String,
    /// How the latest login succeeded, if it did.
    pub method: Option<LoginMethod>,
    pub pauses: u32,
    pub paused_until: Option<Timestamp>,
    /// Why the latest login failed. A pause without it means that a login is being tried.
    pub refusal: Option<String>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LoginMethod {
    Basic,
    Session,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    pub node: String,
    pub reason: String,
    pub message: String,
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// What tnr remembers about one cluster. Only tnr writes it.
// The schema stops at this level, so that the API server prunes nothing that a newer tnr writes.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase", extend("x-kubernetes-preserve-unknown-fields" = true))]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct LedgerSchema {
    /// The attempt in flight: its node, remediation and phase, and the replica that drives it.
    attempt: Option<OpenObject>,
    /// By node: recent cuts, a power-on still owed, transitions seen, the last BMC probe and the login
    /// back-off.
    nodes: Option<BTreeMap<String, OpenObject>>,
    /// The last 20 things that happened, oldest first.
    history: Option<Vec<OpenObject>>,
    /// How many of the probed BMCs are ready, such as 2/2.
    bmcs_ready: Option<String>,
    /// The namespaces in which the replica that started last honours remediations.
    watch_namespaces: Option<Vec<String>>,
    /// True while every replica runs with --dry-run.
    dry_run: Option<bool>,
    /// The --trigger-template of the replica that started last, if it has one.
    trigger_template: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
struct OpenObject {}
