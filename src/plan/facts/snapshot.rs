//! Everything that is known when a decision is made.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::duplicate::{self, RemediationSummary};
use super::{
    ActivePause, BmcObservation, BmcReading, Checker, HostFacts, LedgerFacts, LedgerHistory,
    MachineFacts, Moment, NodeFacts, Pause, PausePlace, Policy, Power, Preflight, Present,
    SampleHistory, SystemReading, Uptime,
};
use crate::api::{
    AttemptRecord, Ledger, NamespacedName, NodeRecord, RemediationProgress, RemediationRef, SiteId,
    Status, WhenExhausted,
};
use crate::pacemaker::{Fence, NodeView, View, Voters};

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

    pub ledger: Ledger,
    pub ledger_facts: LedgerFacts,
    pub ledger_history: LedgerHistory,
    /// The Node that the remediation is about.
    pub target: Result<NodeFacts, String>,
    /// It is certain that the target's Node does not exist.
    pub node_is_gone: bool,
    /// The other Node of the Pacemaker cluster.
    pub peer: Result<NodeFacts, String>,
    /// For a worker, one of Pacemaker's Nodes, since those have the pauses of the whole site.
    pub pacemaker_node: Option<NodeFacts>,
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
    /// Pacemaker's fences, from its Events.
    pub fences: Result<BTreeSet<Fence>, String>,
    /// etcd's voting members.
    pub voters: Result<Voters, String>,
    /// What the BMC said in this reconcile. It is asked only when its answer matters.
    pub bmc: Option<BmcObservation>,
    /// What it said in an earlier one. Unless its session was kept, that can only sustain a hold.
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
    /// Its `--paused`.
    pub pause: Option<Pause>,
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
    /// Who created it, as far as that is known.
    pub requested_by: String,
    /// The value of the annotation with which somebody waives the wait for `boot`.
    pub boot_waiver: Option<String>,
    /// It asks for one graceful cycle of a healthy node.
    pub drill: bool,
    pub pause: Option<Pause>,
    /// NodeHealthCheck has timed it out.
    pub told_to_stop: bool,
    /// NodeHealthCheck is keeping it for its healthy delay.
    pub healthy_delay: bool,
    pub status: Status,
}

impl Snapshot {
    /// The target's Node, if it could be read.
    pub(crate) fn node(&self) -> Option<&NodeFacts> {
        self.target.as_ref().ok()
    }

    /// Pacemaker's latest sample, if it could be read.
    pub(crate) fn sample(&self) -> Option<&View> {
        self.pacemaker.as_ref().ok()
    }

    pub fn sampled_at(&self) -> Option<Timestamp> {
        self.sample().map(|view| view.sampled_at)
    }

    /// The target, as that sample shows it.
    pub(crate) fn target_in_sample(&self) -> Option<&NodeView> {
        self.sample()?.node(&self.node()?.name)
    }

    pub(crate) fn target_record(&self) -> Option<&NodeRecord> {
        self.node_record(&self.node()?.name)
    }

    /// Whether the target is certainly neither a control-plane Node nor one of Pacemaker's.
    pub(crate) fn is_unlisted_worker(&self) -> bool {
        self.unlisted && self.node().is_some_and(|it| !it.control_plane)
    }
    /// This remediation's progress. It is found by UID, so it is known while the Node is not.
    pub(crate) fn progress(&self) -> Option<&RemediationProgress> {
        let records = self.ledger.nodes.values();
        let mut all = records.filter_map(|record| record.remediation.as_ref());
        all.find(|progress| progress.uid == self.remediation.id.uid)
    }

    pub(crate) fn progress_mut(&mut self) -> Option<&mut RemediationProgress> {
        let records = self.ledger.nodes.values_mut();
        let mut all = records.filter_map(|record| record.remediation.as_mut());
        all.find(|progress| progress.uid == self.remediation.id.uid)
    }

    /// How many attempts this remediation has started. The status outlives a deleted ledger.
    pub(crate) fn attempts(&self) -> u32 {
        let in_ledger = self.progress().map_or(0, |progress| progress.attempts);
        in_ledger.max(self.remediation.status.attempts.unwrap_or(0))
    }

    /// How many of them count against `maxAttempts`.
    pub(crate) fn counted_attempts(&self) -> u32 {
        let unsent = self.progress().and_then(|progress| progress.unsent);
        self.attempts().saturating_sub(unsent.unwrap_or(0))
    }

    /// The attempt for which this remediation owes a power-on.
    pub(crate) fn owed(&self) -> Option<&AttemptRecord> {
        let mut all = self.ledger.owed().map(|(_, owed)| owed);
        all.find(|owed| owed.remediation.uid == self.remediation.id.uid)
    }

    /// Whether this remediation's attempt has the lock.
    pub(crate) fn is_in_flight(&self) -> bool {
        let mut all = self.ledger.owed();
        all.any(|(_, owed)| owed.holds_lock() && owed.remediation.uid == self.remediation.id.uid)
    }

    /// The pauses of `tnr`'s own that hold the target. Cluster API's are in [`Self::machine`].
    pub fn pauses(&self) -> Vec<ActivePause> {
        let (now, ledger) = (self.now.wall, &self.site.ledger);
        let remediation = &self.remediation;
        let on_remediation = PausePlace::Remediation(remediation.id.object.clone());
        let direct = [
            ActivePause::at(on_remediation, remediation.pause.as_ref(), now),
            ActivePause::at(PausePlace::Flag, self.replica.pause.as_ref(), now),
            self.ledger_facts.active_pause(ledger, now),
            self.node().and_then(|it| it.active_pause(now)),
        ];
        let own = self.ledger_facts.reference(ledger);
        let nodes = self
            .target
            .iter()
            .chain(&self.peer)
            .chain(&self.pacemaker_node);
        let recorded = nodes.flat_map(|it| it.recorded_pauses(&own, now));
        direct.into_iter().flatten().chain(recorded).collect()
    }

    /// Whether the ledger has just been deleted or put back, so that an attempt may be missing from it.
    pub(crate) fn awaits_write_back(&self) -> bool {
        self.ledger_history.awaits_write_back(self.now.uptime)
    }

    /// Whether `tnr` itself has seen the target unhealthy during this remediation.
    pub(crate) fn has_seen_unhealthy(&self) -> bool {
        self.progress().is_some_and(|it| it.seen_unhealthy)
            || self.remediation.status.failed_boot_id.is_some()
    }

    /// Whether Pacemaker has the target in its cluster.
    pub(crate) fn is_target_member(&self) -> bool {
        self.target_in_sample().is_some_and(NodeView::is_member)
    }

    pub(crate) fn node_record(&self, node: &str) -> Option<&NodeRecord> {
        self.ledger.nodes.get(node)
    }

    /// Whether the BMC is the target's. A remediation can be pointed at another Node at any time.
    pub(crate) fn is_of_target(&self, bmc: &BmcObservation) -> bool {
        bmc.node.site == self.site && self.node().is_some_and(|it| it.name == bmc.node.name)
    }

    /// Pacemaker's fences of the target, oldest first.
    pub(crate) fn target_fences(&self) -> Vec<Fence> {
        self.node()
            .map_or(Vec::new(), |it| self.fences_of(&it.name))
    }

    /// Pacemaker's fences of a node, from its Events and the sample, oldest first.
    pub(crate) fn fences_of(&self, node: &str) -> Vec<Fence> {
        let mut fences = Vec::from_iter(self.fences.iter().flatten().cloned());
        fences.retain(|it| it.target == node);
        let in_sample = self.sample().and_then(|it| it.node(node)?.last_fence);
        fences.extend(in_sample.map(|at| Fence {
            target: node.into(),
            at,
            succeeded: true,
            leaves_off: false,
        }));
        fences.sort();
        fences
    }

    pub(crate) fn reading(&self) -> Option<&BmcReading> {
        self.bmc.as_ref().map(|bmc| &bmc.reading)
    }

    pub(crate) fn preflight(&self) -> Option<&Preflight> {
        self.bmc.as_ref()?.preflight.as_ref()
    }

    /// The target's system, if the BMC has given a power state that means something.
    pub(crate) fn system(&self) -> Option<&SystemReading> {
        self.reading()?.usable_system().ok()
    }

    /// The power state, if it is `On` or `Off`.
    pub(crate) fn power(&self) -> Option<Power> {
        let power = self.reading()?.power()?;
        matches!(power, Power::On | Power::Off).then_some(power)
    }

    pub(crate) fn cluster_api_machine(&self) -> Option<&MachineFacts> {
        self.machine.as_ref().filter(|machine| machine.cluster_api)
    }

    /// A worker in a cluster without Pacemaker has only our clock to go by.
    pub(crate) fn present(&self) -> Present {
        let (now, sampled_at) = (self.now.wall, self.sample().map(|view| view.sampled_at));
        Present::new(now, sampled_at.or(self.is_unlisted_worker().then_some(now)))
    }

    /// What a time in somebody else's object counts as.
    pub(crate) fn believed(&self, stated: Timestamp) -> Timestamp {
        let known = self.target_record().map_or(&[][..], |it| &it.future_times);
        let found = known.iter().find(|it| it.stated == stated);
        found.map_or(stated, |it| it.noticed_at)
    }

    /// When the remediation was created, as far as that can be believed.
    pub(crate) fn requested_at(&self) -> Timestamp {
        self.believed(self.remediation.created_at)
    }

    /// Whether the retry limit allows another attempt.
    pub(crate) fn has_attempt_left(&self, policy: &Policy) -> bool {
        if self.remediation.drill {
            return self.counted_attempts() < policy.max_attempts.min(1);
        }
        let is_unlimited = policy.when_exhausted == WhenExhausted::KeepTrying;
        self.counted_attempts() < policy.max_attempts || (is_unlimited && policy.max_attempts > 0)
    }

    /// Whether the Machine is gone or being deleted, so that its node is not coming back.
    pub(crate) fn is_machine_going(&self) -> bool {
        self.machine_is_gone || self.machine.as_ref().is_some_and(|it| it.deleting)
    }

    /// The remediation that is acted on for the target, as far as the watch shows.
    pub(crate) fn active_remediation(&self) -> Option<&RemediationSummary> {
        duplicate::active(&self.related, &self.site, &self.node()?.name)
    }

    /// The older remediation that this snapshot's must wait for, if there is one.
    pub(crate) fn older_duplicate(&self) -> Option<&NamespacedName> {
        let own = &self.remediation;
        let first = self.active_remediation()?;
        let is_older = (first.created_at, &first.name) < (own.created_at, &own.id.object);
        (is_older && !first.deleting && first.name != own.id.object).then_some(&first.name)
    }

    /// Whether this is the remediation whose progress the node's record keeps.
    pub(crate) fn is_active(&self, record: &NodeRecord) -> bool {
        let own = &self.remediation;
        let owed = record.owed.as_ref();
        self.older_duplicate().is_none()
            && !duplicate::is_finished_drill(own.drill, own.status.phase)
            && owed.is_none_or(|owed| !owed.holds_lock() || owed.remediation.uid == own.id.uid)
    }
}

/// How a site's API server answered.
#[derive(Clone, Debug, PartialEq)]
pub enum SiteApi {
    Answers,
    /// It gave no answer, or a server error. The site is unreachable.
    Down(String),
    /// It could not be asked, or would not have us. It may well be up.
    Unusable(String),
}

/// One node of a survey.
#[derive(Clone, Debug)]
pub struct NodeSurvey {
    pub name: String,
    pub snapshot: Snapshot,
    /// The checkers that select it.
    pub checkers: Vec<Checker>,
    /// What its BMC has just said. Without that, the latest probe counts.
    pub reading: Option<BmcReading>,
    /// With a reading, why the writes that come before a power-off could not be made.
    pub write_obstacle: Option<String>,
    /// The hub may power its host on, but could not leave a note on its Node that says so.
    pub lacks_hub_note: bool,
}

impl NodeSurvey {
    /// The node's system, if its BMC has just been read.
    pub(crate) fn system(&self) -> Option<&SystemReading> {
        self.reading.as_ref()?.system().ok()
    }
}
