//! The PowerLedger's status: everything that must outlive a remediation or a process.
//!
//! This is a stored format. A new field must be optional, and belongs in a struct that keeps the
//! fields it does not know, so that two versions of `tnr` can overlap. `ledger_json.rs` reads and
//! writes it. The rules for changing it are in `plan`.

use std::collections::BTreeMap;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::duration::GoDuration;
use super::hardware::{
    AccountRights, Baseline, BootSigns, BusyPeriod, EvidenceLinks, ForbiddenReset, Health,
};
use super::incident::Incident;
use super::login::LoginRecord;
use super::pause::PauseRecord;
use super::readiness::{LastSeen, Readiness};
use super::set_aside::{SetAside, UnknownFields};
use super::spec::{Budget, Timeouts};
use super::status::Phase;

/// The lock, the budgets and the owed power-ons of one site.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", default)]
pub struct Ledger {
    /// A summary of the attempt that holds the lock, for `kubectl get`. Decisions use `nodes` instead.
    pub attempt: Option<AttemptSummary>,
    pub nodes: BTreeMap<String, NodeRecord>,
    pub history: Vec<HistoryEntry>,
    pub bmcs_ready: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub watch_namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fleet_namespaces: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// The value of `--paused`.
    pub paused: Option<String>,
    pub trigger_template: Option<String>,
    pub trigger_after: Option<GoDuration>,
    pub probe_interval: Option<GoDuration>,
    pub rescue_after: Option<GoDuration>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub incidents: Vec<Incident>,
    /// The last ten, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pauses: Vec<PauseRecord>,
    pub readiness: Option<Readiness>,
    /// When the latest probe began.
    pub probed_at: Option<Timestamp>,
    /// The fencing Secrets whose names match no Node, by the Secret's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub leftover_secrets: BTreeMap<String, LeftoverSecret>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
    /// The values that could not be read. They are kept so that they can be written back.
    #[serde(skip)]
    pub set_aside: Vec<SetAside>,
}

/// The columns that `kubectl get` shows for the running attempt.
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

/// Everything that the ledger keeps about one node. Unset fields are left out, because the API server's
/// work on each write grows with the number of keys.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeRecord {
    /// The host that `cuts` belong to.
    pub system_uuid: Option<String>,
    /// The times of the power-offs that count against the budget.
    pub cuts: Vec<Timestamp>,
    /// The budget of the latest attempt, for the metric.
    pub budget: Option<Budget>,
    pub last_power_request: Option<Timestamp>,
    /// The attempt after which the host is still owed a power-on.
    pub owed: Option<AttemptRecord>,
    pub remediation: Option<RemediationProgress>,
    pub seen: Seen,
    pub probe: Option<ProbeRecord>,
    pub login: Option<LoginRecord>,
    /// When the latest attempt began. A replica uses this to tell whether its attempt has ended, or
    /// whether the ledger has lost it.
    pub last_attempt: Option<Timestamp>,
    /// The UID of the latest remediation that released the workloads after a fence by Pacemaker.
    pub released_by: Option<String>,
    /// Where the latest login found the host's system. No other node's BMC address may lead there.
    pub bmc_system: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub future_times: Vec<FutureTime>,
    pub last_seen: Option<LastSeen>,
    /// When a management cluster powered the host on while the site was unreachable, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wakes: Vec<Timestamp>,
    /// What the management cluster is doing about the host while it is off and the site is unreachable.
    pub rescue: Option<String>,
    pub hardware: Option<Box<HardwareRecord>>,
    /// Pacemaker's fences up to this time need no further incident.
    pub fences_until: Option<Timestamp>,
    /// What `tnr rescue` on the other host had reported by this time is in the incidents.
    pub rescues_until: Option<Timestamp>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
    /// The values that could not be read. They are kept so that they can be written back.
    #[serde(skip)]
    pub set_aside: Vec<SetAside>,
}

/// What is known of the system that a node's credentials led to at the latest login.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HardwareRecord {
    pub access: BmcAccess,
    /// Identifies the account with which `links` and `rights` were read.
    pub account: String,
    pub links: EvidenceLinks,
    /// The latest few, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub baselines: Vec<Baseline>,
    pub rights: Option<AccountRights>,
    /// It stands until the credentials change, or a reset is accepted.
    pub forbidden_reset: Option<ForbiddenReset>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// An attempt whose power-on is still owed, with everything that another replica needs to finish it.
///
/// `stage` and `access` are enough to send the power-on. The other fields have cautious defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptRecord {
    #[serde(default)]
    pub remediation: RemediationRef,
    /// The attempt's number within its remediation, starting at 1.
    #[serde(default)]
    pub attempt: u32,
    #[serde(default)]
    pub since: Timestamp,
    pub stage: Stage,
    /// The latest power-off request that was recorded. `None` if the host was already off.
    pub cut: Option<Cut>,
    /// How many power-off requests this attempt has recorded.
    #[serde(rename = "records", default)]
    pub offs_recorded: u8,
    /// How many `ForceOff` requests were neither refused nor seen to take effect.
    #[serde(default = "one")]
    pub pending_force_offs: u8,
    /// A graceful shutdown may still take the host down.
    #[serde(default = "yes")]
    pub pending_shutdown: bool,
    /// A graceful shutdown is known to have been sent, so a host that ignores it may be forced off.
    #[serde(default)]
    pub shutdown_sent: bool,
    /// The node was a Pacemaker member, or unclean, as of this sample, so Pacemaker powers it on first.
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

impl AttemptRecord {
    /// Whether this record is the site's lock. Afterwards it only waits for a late power-off, or for its
    /// BareMetalHost to be unpaused.
    ///
    /// While it is, its own remediation only follows the attempt (`Step::Follow`), and the guards in
    /// `plan/guards/lock.rs` hold every other one.
    pub fn holds_lock(&self) -> bool {
        self.stage != Stage::Watching
    }
}

fn one() -> u8 {
    1
}

fn yes() -> bool {
    true
}

/// How far an attempt has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stage {
    /// A power-off is recorded, and the host has not read `Off` yet.
    #[default]
    GoingDown,
    /// The host is off, and Pacemaker gets the first chance to power it on.
    HandedOff,
    /// The host is off, and `On` is being sent.
    PoweringOn,
    /// The attempt is over and the lock is free, but a power-off request may still take effect, or the
    /// BareMetalHost is still paused.
    Watching,
}

/// The two ways to take a host down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cut {
    GracefulShutdown,
    ForceOff,
}

/// Which replica runs an attempt. This is in the ledger rather than in a Lease object, so that one write
/// takes the lease and the lock and spends the budget.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Lease {
    /// The replica's name. It is empty once the replica has left the attempt for another to take over.
    pub driver: String,
    /// The replica runs on the attempt's target, and would go down with it.
    pub on_target: bool,
    /// How often the lease was renewed. This is not a time, because the replicas' clocks may differ.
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

/// A time in somebody else's object that was in the future. `tnr` uses the time when it first saw it
/// instead.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FutureTime {
    pub stated: Timestamp,
    pub noticed_at: Timestamp,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The namespace and name of an object.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display,
)]
#[display("{namespace}/{name}")]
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

/// A remediation, told apart from a later one of the same name by its UID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RemediationRef {
    #[serde(flatten)]
    pub object: NamespacedName,
    pub uid: String,
}

/// How far the node's latest remediation has come.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RemediationProgress {
    pub uid: String,
    pub attempts: u32,
    /// How many of them sent nothing, and so do not count against `maxAttempts`.
    pub unsent: Option<u32>,
    /// Since when the BMC has read `PoweringOn` or `PoweringOff`, and nothing else.
    pub changing_since: Option<Timestamp>,
    pub seen_unhealthy: bool,
    /// The boot ID before the first attempt. A drill has recovered only once the Node shows another.
    pub first_boot_id: Option<String>,
    /// The boot ID that the Node showed when the BMC read `Off`. The workloads of that boot may be released.
    pub off_boot_id: Option<String>,
    pub ended_at: Option<Timestamp>,
    /// Why the latest attempt failed, if it did.
    pub failure: Option<String>,
    pub boot_waiver: Option<BootWaiver>,
    pub busy: Option<Box<BusyPeriod>>,
    pub boot_signs: Option<Box<BootSigns>>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// An operator's request to skip the wait for the boot.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BootWaiver {
    /// The value of the annotation.
    pub request: String,
    /// The request does not apply if the host starts again after this time.
    pub noticed_at: Timestamp,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The changes that `tnr` itself has observed in a node.
#[skip_serializing_none]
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
    /// When the kubelet announced a shutdown that `tnr` had not asked for. It is unset again once the
    /// host has been powered on.
    pub shut_down_at: Option<Timestamp>,
    /// A shutdown of this boot is no reason to leave the host off, because `tnr` asked for it or the
    /// host has been powered on since.
    pub excused_boot_id: Option<String>,
    pub updating_since: Option<Timestamp>,
    pub update_target: Option<String>,
    /// The first sample that showed the node in the cluster although it had failed.
    pub live_member_sample: Option<Timestamp>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The result of the latest periodic read of the BMC.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProbeRecord {
    pub at: Timestamp,
    pub ready: bool,
    pub message: String,
    /// The power state, if the BMC gave one.
    pub power: Option<String>,
    pub offers_graceful: Option<bool>,
    /// The system's health, if the BMC gave one.
    pub health: Option<Health>,
    /// Why the controller could not make the writes that come before a power-off.
    pub obstacle: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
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
