//! The PowerLedger's status: everything that must outlive a remediation or a process.
//!
//! This is a stored format. A new field must be optional, and belongs in a struct that keeps the
//! fields it does not know, so that two versions of `tnr` can overlap. `ledger_json.rs` reads and
//! writes it. The methods of these types are in `plan`.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::GoDuration;
use super::incident::Incident;
use super::leftover::LeftoverSecret;
use super::readiness::{LastSeen, Readiness};
use super::set_aside::SetAside;
use super::spec::{Budget, Timeouts};
use super::status::Phase;

/// The fields that a later version wrote, kept so that they are written back.
pub type UnknownFields = BTreeMap<String, serde_json::Value>;

/// The lock, the budgets and the owed power-ons of one site.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", default)]
pub struct Ledger {
    /// The attempt that holds the lock, for `kubectl get`. Decisions read `nodes` instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<AttemptSummary>,
    pub nodes: BTreeMap<String, NodeRecord>,
    pub history: Vec<HistoryEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bmcs_ready: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub watch_namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fleet_namespaces: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger_template: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger_after: Option<GoDuration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe_interval: Option<GoDuration>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub incidents: Vec<Incident>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness: Option<Readiness>,
    /// When the latest probe began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probed_at: Option<Timestamp>,
    /// The fencing Secrets that are named after no Node, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub leftover_secrets: BTreeMap<String, LeftoverSecret>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
    /// What could not be read, kept so that it is written back.
    #[serde(skip)]
    pub set_aside: Vec<SetAside>,
}

/// The columns that `kubectl get` shows of the attempt in flight.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptSummary {
    pub node: String,
    pub remediation: String,
    pub phase: Phase,
    #[serde(default)]
    pub driver: String,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// All that the ledger keeps about one node. What is unset is left out, because the API server's work
/// on each write grows with the number of keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeRecord {
    /// The host that `cuts` belong to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_uuid: Option<String>,
    pub cuts: Vec<Timestamp>,
    /// The budget of the latest attempt, for the metric.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_power_request: Option<Timestamp>,
    /// The attempt after which the host is still owed a power-on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owed: Option<AttemptRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remediation: Option<RemediationProgress>,
    pub seen: Seen,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<ProbeRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<LoginRecord>,
    /// When the latest attempt began. A ledger with no trace of an attempt has lost it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_attempt: Option<Timestamp>,
    /// The UID of the latest remediation that released the workloads after a fence by Pacemaker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_by: Option<String>,
    /// Where the latest login found the host's system, which no other node may lead to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bmc_system: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub future_times: Vec<FutureTime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<LastSeen>,
    /// When the host was last woken while its site was dark, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wakes: Vec<Timestamp>,
    /// What the rescue does about the host while it is off and its site is dark.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rescue: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
    /// What could not be read, kept so that it is written back.
    #[serde(skip)]
    pub set_aside: Vec<SetAside>,
}

/// An attempt whose power-on is still owed, with all that another replica needs to finish it.
///
/// It can be paid with only `stage` and `access`. The other fields default to the cautious side.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptRecord {
    #[serde(default)]
    pub remediation: RemediationRef,
    /// Its number among its remediation's attempts, from 1.
    #[serde(default)]
    pub attempt: u32,
    #[serde(default)]
    pub since: Timestamp,
    pub stage: Stage,
    /// The latest Off that was recorded; none if the host was found off.
    pub cut: Option<Cut>,
    /// How many Offs this attempt has recorded.
    #[serde(rename = "records", default)]
    pub offs_recorded: u8,
    /// `ForceOff`s that were neither refused nor seen to land.
    #[serde(default = "one")]
    pub pending_force_offs: u8,
    /// A graceful shutdown may still take the host down.
    #[serde(default = "yes")]
    pub pending_shutdown: bool,
    /// A graceful request is known to have gone out, so ignoring it justifies a cut.
    #[serde(default)]
    pub shutdown_sent: bool,
    /// The node was a Pacemaker member as of this sample, so Pacemaker powers it on first.
    pub member_at: Option<Timestamp>,
    #[serde(default)]
    pub boot_id: String,
    #[serde(default)]
    pub release_workloads: bool,
    #[serde(default)]
    pub timeouts: Timeouts,
    pub access: BmcAccess,
    /// A BareMetalHost that we pause, and must unpause.
    pub paused_host: Option<NamespacedName>,
    /// The latest thing that went wrong, in the BMC's words where it gave any.
    pub problem: Option<String>,
    /// The host should have been on for `powerOn` by now.
    #[serde(default)]
    pub overdue: bool,
    #[serde(default)]
    pub lease: Lease,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

fn one() -> u8 {
    1
}

fn yes() -> bool {
    true
}

/// How far an attempt has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stage {
    /// An Off is recorded and the host has not read `Off` yet.
    GoingDown,
    /// The host is off, and Pacemaker gets the first chance to power it on.
    HandedOff,
    /// The host is off, and `On` is being sent.
    PoweringOn,
    /// The attempt is over and the lock is free, but an Off may still land.
    Watching,
}

/// The two ways to take a host down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cut {
    GracefulShutdown,
    ForceOff,
}

/// Which replica drives an attempt. It lives in the ledger, and not in a Lease object, so that one
/// write takes it together with the lock and the budget.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Lease {
    /// The replica's name; empty once the attempt has been handed over.
    pub driver: String,
    /// The driver runs on the host in question, and would go down with it.
    pub on_target: bool,
    /// How often it was renewed: a count and not a time, because clocks need not agree.
    pub renewals: u64,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// How to reach the BMC again. It names the credentials and never holds them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BmcAccess {
    pub secret: NamespacedName,
    /// Set when the Secret is a BareMetalHost's, which keeps the address itself.
    pub host: Option<NamespacedName>,
    /// The Node's system UUID, to choose among the BMC's systems.
    #[serde(default)]
    pub system_uuid: String,
    /// The system that the guards judged, so that it can be powered on while it cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<SystemLinks>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// Where a system and its reset action were found.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SystemLinks {
    pub origin: String,
    pub path: String,
    pub reset_target: String,
}

/// A time in somebody else's object that lay in the future, and the moment that it counts as.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FutureTime {
    pub stated: Timestamp,
    pub noticed_at: Timestamp,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The namespace and name of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NamespacedName {
    pub namespace: String,
    pub name: String,
}

impl NamespacedName {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

impl fmt::Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A remediation, told apart from a later one of the same name by its UID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RemediationRef {
    #[serde(flatten)]
    pub object: NamespacedName,
    pub uid: String,
}

/// How far the node's latest remediation has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RemediationProgress {
    pub uid: String,
    pub attempts: u32,
    /// How many of them sent nothing, and so do not count against `maxAttempts`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsent: Option<u32>,
    /// Since when the BMC has read `PoweringOn` or `PoweringOff`, and nothing else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changing_since: Option<Timestamp>,
    pub seen_unhealthy: bool,
    /// The boot ID before the first attempt; a drill recovers on another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_boot_id: Option<String>,
    /// The boot during which the BMC read `Off`: its workloads may be released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub off_boot_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// Why the latest attempt failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_waiver: Option<BootWaiver>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// Somebody's word that the host is not booting.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BootWaiver {
    /// The value of the annotation.
    pub request: String,
    /// The word covers no start of the host after this.
    pub noticed_at: Timestamp,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// What `tnr` itself has seen change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Seen {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub online: Option<bool>,
    /// The first sample that showed `online`. An older one cannot change it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub online_sample: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub powered: Option<bool>,
    /// The latest change between online and offline, or from `Off` to `On`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<String>,
    /// When `boot_id` last changed. A node that reboots while the API is down stays Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rebooted_at: Option<Timestamp>,
    /// When the kubelet announced a shutdown that `tnr` had not asked for. It is unset again once the
    /// host has been powered on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shut_down_at: Option<Timestamp>,
    /// The boot whose shutdown is no reason to leave the host off: it was ours, or it is over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excused_boot_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updating_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update_target: Option<String>,
    /// The first sample that showed the node in the cluster although it had failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live_member_sample: Option<Timestamp>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The result of the latest periodic read of the BMC.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProbeRecord {
    pub at: Timestamp,
    pub ready: bool,
    pub message: String,
    /// The power state, if the BMC gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offers_graceful: Option<bool>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The allowance of failed logins that all replicas share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LoginRecord {
    /// The key of the credentials. It depends on the password only while that is being refused.
    pub secret_version: String,
    /// How the latest login succeeded, if it did.
    pub method: Option<LoginMethod>,
    /// How many logins in a row were refused. The back-off doubles with each.
    #[serde(rename = "pauses")]
    pub refusals: u32,
    #[serde(rename = "pausedUntil")]
    pub backoff_until: Option<Timestamp>,
    /// Why the latest login failed. A back-off without it means that a login is being tried.
    pub refusal: Option<String>,
    /// How often refused credentials were replaced by others, since a login last succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<u32>,
    /// Until then, changed credentials wait too.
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

/// One thing that happened. It is published as an Event too.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub at: Timestamp,
    pub node: String,
    pub reason: String,
    pub message: String,
    #[serde(flatten)]
    pub unknown: UnknownFields,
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
    /// Those of them that reach only Cluster API sites, and no Node of this cluster.
    fleet_namespaces: Option<Vec<String>>,
    /// True while every replica runs with --dry-run.
    dry_run: Option<bool>,
    /// The --trigger-template of the replica that started last, if it has one.
    trigger_template: Option<String>,
    /// The --trigger-after that goes with it.
    trigger_after: Option<String>,
    /// The --probe-interval of the replica that started last.
    probe_interval: Option<String>,
    /// The last ten incidents, oldest first. `tnr history` prints them.
    incidents: Option<Vec<OpenObject>>,
    /// Whether the site is ready, why not, and what would follow each kind of failure of each node.
    readiness: Option<OpenObject>,
    /// When the site was last probed.
    probed_at: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
struct OpenObject {}
