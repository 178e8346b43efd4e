//! Everything that is known when a decision is made.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;

use super::duplicate::RemediationSummary;
use super::{LedgerHistory, MachineFacts, Moment, SampleHistory, Uptime};
use crate::api::ledger::{
    AttemptRecord, BmcAccess, Ledger, NamespacedName, NodeRecord, RemediationProgress,
    RemediationRef,
};
use crate::api::spec::ConditionStatus;
use crate::api::status::Status;
use crate::api::{NodeId, SiteId};
use crate::pacemaker::View;

/// How long a BMC reading can sustain a hold, so that a busy cluster does not keep its BMC busy.
const READING_LIFETIME: Duration = Duration::from_secs(5);
/// Added at random, because replicas wake together and some BMCs fail under two requests.
const READING_JITTER: Duration = Duration::from_secs(4);

/// The input of a decision about one remediation. An `Err` says why something could not be read.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub now: Moment,
    /// When the first of the reads behind this snapshot began.
    pub observed_at: Uptime,
    pub replica: Replica,
    pub site: SiteId,
    pub remediation: RemediationFacts,
    /// The remediations that the watch shows for the same Node.
    pub related: Vec<RemediationSummary>,
    /// Where a pause is set on the remediation or the ledger, such as "annotation X on Y".
    pub paused: Option<String>,
    pub ledger: Ledger,
    pub ledger_history: LedgerHistory,
    /// The Node that the remediation is about.
    pub target: Result<NodeFacts, String>,
    /// It is certain that the target's Node does not exist.
    pub node_is_gone: bool,
    /// The other Node of the Pacemaker cluster.
    pub peer: Result<NodeFacts, String>,
    pub machine: Option<MachineFacts>,
    /// It is certain that the Machine which owns the remediation no longer exists.
    pub machine_is_gone: bool,
    /// The BareMetalHost behind the Machine, if there is one.
    pub host: Result<Option<HostFacts>, String>,
    /// Pacemaker's latest sample.
    pub pacemaker: Result<View, String>,
    /// It is certain that no PacemakerCluster lists the target.
    pub unlisted: bool,
    /// When this replica saw that sample appear.
    pub samples: SampleHistory,
    /// Pacemaker's last fence of each node, from its Events.
    pub fences: Result<BTreeMap<String, Timestamp>, String>,
    /// The addresses of etcd's voting members.
    pub voters: Result<Vec<IpAddr>, String>,
    /// What the BMC said in this reconcile. It is asked only when its answer matters.
    pub bmc: Option<BmcObservation>,
    /// What it said in an earlier one. That can sustain a hold, but never start an attempt.
    pub earlier_bmc: Option<BmcObservation>,
}

/// The process that decides.
#[derive(Clone, Debug, Default)]
pub struct Replica {
    /// Its name in a lease.
    pub id: String,
    /// It runs on the node in question.
    pub on_target: bool,
    pub dry_run: bool,
}

/// The remediation's metadata and present status.
#[derive(Clone, Debug, Default)]
pub struct RemediationFacts {
    pub id: RemediationRef,
    pub created_at: Timestamp,
    pub generation: Option<i64>,
    pub deleting: bool,
    pub has_finalizer: bool,
    /// A health checker owns it, and would create it again if it were deleted too soon.
    pub from_checker: bool,
    /// It asks for one graceful cycle of a healthy node.
    pub drill: bool,
    /// NodeHealthCheck has timed it out.
    pub told_to_stop: bool,
    /// NodeHealthCheck is keeping it for its healthy delay.
    pub healthy_delay: bool,
    pub status: Status,
}

/// What the guards need to know of a Node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeFacts {
    pub name: String,
    pub system_uuid: String,
    pub boot_id: String,
    pub control_plane: bool,
    pub paused: bool,
    pub cordoned: bool,
    /// A machine-config update is under way or pending.
    pub updating: bool,
    /// What it updates to, which tells one update from the next.
    pub update_target: String,
    pub taint: TaintState,
    pub conditions: Vec<NodeCondition>,
}

/// A Node's condition, without the heartbeat.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeCondition {
    pub type_: String,
    pub status: ConditionStatus,
    pub since: Option<Timestamp>,
}

/// Whether a Node has the out-of-service taint, and whose it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum TaintState {
    #[default]
    Absent,
    Ours,
    /// Pacemaker or a person put it there.
    Foreign,
    /// Somebody removed or replaced ours, and only our annotations are left.
    Overruled,
}

/// What the guards need to know of a BareMetalHost.
#[derive(Clone, Debug, Default)]
pub struct HostFacts {
    pub name: NamespacedName,
    /// `online: false`.
    pub kept_off: bool,
    pub disable_power_off: bool,
    /// Metal3 leaves it alone. Any other host it would power on again in the midst of a cut.
    pub detached: bool,
}

/// A BMC's reading, with the node and the time that it belongs to.
#[derive(Clone, Debug)]
pub struct BmcObservation {
    pub node: NodeId,
    pub reading: BmcReading,
    pub read_at: Uptime,
    pub expires_at: Uptime,
}

/// The result of logging in to a BMC and reading its system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BmcReading {
    /// Another replica or a probe is trying the credentials just now.
    Busy,
    /// The BMC was not asked, so looking again costs it nothing.
    NoCredentials(String),
    Unavailable {
        why: String,
        retry_after: Option<Duration>,
    },
    Read {
        power: Power,
        offers_graceful: bool,
        /// The BMC's UUID, if it is known to differ from the Node's.
        other_uuid: Option<String>,
        access: BmcAccess,
    },
}

/// The two power states that `tnr` acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Power {
    On,
    Off,
}

impl Snapshot {
    /// This remediation's progress. It is found by UID, so it is known while the Node is not.
    pub(super) fn progress(&self) -> Option<&RemediationProgress> {
        let records = self.ledger.nodes.values();
        let mut all = records.filter_map(|record| record.remediation.as_ref());
        all.find(|progress| progress.uid == self.remediation.id.uid)
    }

    /// How many attempts this remediation has started. The status outlives a deleted ledger.
    pub(super) fn attempts(&self) -> u32 {
        let in_ledger = self.progress().map_or(0, |progress| progress.attempts);
        in_ledger.max(self.remediation.status.attempts.unwrap_or(0))
    }

    /// The attempt for which this remediation owes a power-on.
    pub(super) fn owed(&self) -> Option<&AttemptRecord> {
        let mut all = self.ledger.owed().map(|(_, owed)| owed);
        all.find(|owed| owed.remediation.uid == self.remediation.id.uid)
    }

    /// Whether this remediation's attempt has the lock.
    pub(super) fn is_in_flight(&self) -> bool {
        let mut all = self.ledger.owed();
        all.any(|(_, owed)| owed.holds_lock() && owed.remediation.uid == self.remediation.id.uid)
    }

    /// Whether the ledger has just been deleted, so that an attempt may be missing from it.
    pub(super) fn awaits_write_back(&self) -> bool {
        self.ledger_history.awaits_write_back(self.now.uptime)
    }

    /// Whether `tnr` itself has seen the target unhealthy during this remediation.
    pub(super) fn has_seen_unhealthy(&self) -> bool {
        self.progress().is_some_and(|it| it.seen_unhealthy)
    }

    pub(super) fn node_record(&self, node: &str) -> Option<&NodeRecord> {
        self.ledger.nodes.get(node)
    }

    /// Whether the BMC is the target's. A remediation can be pointed at another Node at any time.
    pub(super) fn is_of_target(&self, bmc: &BmcObservation) -> bool {
        let target = self.target.as_ref();
        bmc.node.site == self.site && target.is_ok_and(|target| target.name == bmc.node.name)
    }

    pub(super) fn reading(&self) -> Option<&BmcReading> {
        self.bmc.as_ref().map(|bmc| &bmc.reading)
    }

    pub(super) fn power(&self) -> Option<Power> {
        match self.reading()? {
            BmcReading::Read { power, .. } => Some(*power),
            _ => None,
        }
    }

    pub(super) fn cluster_api_machine(&self) -> Option<&MachineFacts> {
        self.machine.as_ref().filter(|machine| machine.cluster_api)
    }
}

impl BmcObservation {
    /// Dates a reading that has just been taken. `jitter` is a random number from 0 to 1.
    pub fn new(node: NodeId, reading: BmcReading, now: Uptime, jitter: f64) -> Self {
        let jitter = READING_JITTER.mul_f64(jitter);
        let lifetime = match &reading {
            BmcReading::Busy | BmcReading::NoCredentials(_) => Duration::ZERO,
            BmcReading::Unavailable { retry_after, .. } => {
                READING_LIFETIME.max(retry_after.unwrap_or_default()) + jitter
            }
            BmcReading::Read { .. } => READING_LIFETIME + jitter,
        };
        Self {
            node,
            reading,
            read_at: now,
            expires_at: now + lifetime,
        }
    }
}

impl BmcReading {
    /// A failure after which the BMC may be asked again at any time.
    pub fn unavailable(why: impl Into<String>) -> Self {
        Self::Unavailable {
            why: why.into(),
            retry_after: None,
        }
    }
}

impl NodeFacts {
    pub fn is_ready(&self) -> bool {
        self.ready().is_some()
    }

    /// Whether our taint, or at least the annotations that came with it, are on the Node.
    pub fn has_our_marks(&self) -> bool {
        matches!(self.taint, TaintState::Ours | TaintState::Overruled)
    }

    /// The message for a BMC that controls another system than this Node's.
    pub(super) fn wrong_machine_message(&self, bmc_uuid: &str) -> String {
        format!(
            "The BMC controls system {bmc_uuid}, but {} is system {}. Correct the address in its Secret, or set identityCheck: Disabled there if the BMC misreports its UUID.",
            self.name, self.system_uuid
        )
    }

    /// The Ready condition, if it is True.
    pub(super) fn ready(&self) -> Option<&NodeCondition> {
        self.conditions.iter().find(|condition| {
            condition.type_ == "Ready" && condition.status == ConditionStatus::True
        })
    }
}
