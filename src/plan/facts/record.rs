//! Questions that the ledger answers, such as which nodes are owed a power-on, and whether it has lost
//! such an answer: by being deleted, or put back to an earlier state by a restore of etcd.

use std::time::Duration;

use jiff::Timestamp;

use super::{ActivePause, Pause, PausePlace, Uptime};
use crate::api::{
    AttemptRecord, Cut, Ledger, LedgerRef, NamespacedName, NodeRecord, Phase, RemediationProgress,
    Stage,
};

/// A driver that has not renewed for this long, on the observer's monotonic clock, is replaced.
pub(crate) const LEASE_DURATION: Duration = Duration::from_secs(10);

/// Which ledger it is, and what people have asked of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LedgerFacts {
    /// `None` while the ledger does not exist.
    pub uid: Option<String>,
    /// What its annotations say.
    pub pause: Option<Pause>,
    /// The `--paused` of the replica that started last.
    pub pause_by_flag: Option<Pause>,
}

impl LedgerFacts {
    /// The pause of the whole site that this ledger, whose name is given, shows.
    pub fn active_pause(&self, name: &NamespacedName, now: Timestamp) -> Option<ActivePause> {
        let by_flag = ActivePause::at(PausePlace::Flag, self.pause_by_flag.as_ref(), now);
        by_flag
            .or_else(|| ActivePause::at(PausePlace::Ledger(name.clone()), self.pause.as_ref(), now))
    }

    /// How the Nodes' records name this ledger.
    pub fn reference(&self, name: &NamespacedName) -> LedgerRef {
        LedgerRef {
            name: name.to_string().into(),
            uid: self.uid.clone().unwrap_or_default().into(),
        }
    }
}

impl AttemptRecord {
    /// Whether a power-off request of this attempt may still take the host down.
    pub(crate) fn may_go_off(&self) -> bool {
        self.pending_force_offs > 0 || self.pending_shutdown
    }

    /// The phase that the remediation shows at this stage.
    pub fn phase(&self) -> Phase {
        match (self.stage, self.cut) {
            (Stage::GoingDown, Some(Cut::GracefulShutdown)) => Phase::ShuttingDown,
            (Stage::GoingDown, _) => Phase::PoweringOff,
            (Stage::HandedOff, _) => Phase::HandedOff,
            (Stage::PoweringOn, _) => Phase::PoweringOn,
            (Stage::Watching, _) => Phase::Booting,
        }
    }

    /// The last problem as an addition to a message; empty if there is none.
    pub(crate) fn problem_note(&self) -> String {
        let problem = self.problem.as_ref();
        problem.map_or_else(String::new, |problem| format!(" Last problem: {problem}"))
    }
}

impl RemediationProgress {
    /// The progress of a remediation whose node has been seen to fail, and nothing more.
    pub(crate) fn seen_unhealthy(uid: &str) -> Self {
        Self {
            uid: uid.into(),
            seen_unhealthy: true,
            ..Self::default()
        }
    }
}

impl NodeRecord {
    /// The progress that is on record, if it is that of the remediation with this UID.
    pub(crate) fn progress_of(&self, uid: &str) -> Option<&RemediationProgress> {
        self.remediation.as_ref().filter(|it| it.uid == uid)
    }
    /// Whether a sample has listed this node.
    pub fn is_pacemaker_node(&self) -> bool {
        self.seen.online.is_some()
    }
}

impl Ledger {
    /// Whether a sample has listed this node.
    pub fn is_pacemaker_node(&self, node: &str) -> bool {
        self.nodes
            .get(node)
            .is_some_and(NodeRecord::is_pacemaker_node)
    }
    /// Each node that is owed a power-on, with the attempt that owes it.
    pub fn owed(&self) -> impl Iterator<Item = (&str, &AttemptRecord)> {
        let records = self.nodes.iter();
        records.filter_map(|(node, record)| Some((node.as_str(), record.owed.as_ref()?)))
    }
}

/// What this replica last read of a site's ledger, and when it found that lost.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct LedgerHistory {
    uid: Option<String>,
    last_attempt: Option<Timestamp>,
    /// When the read that first showed `last_attempt` ended.
    seen_at: Uptime,
    lost_at: Option<Uptime>,
}

impl LedgerHistory {
    /// Records that a read which began at `began` has just returned this ledger, with its UID if it
    /// exists.
    pub fn record(&mut self, uid: Option<String>, ledger: &Ledger, began: Uptime, now: Uptime) {
        let last_attempt = ledger.nodes.values().filter_map(|it| it.last_attempt).max();
        let has_gone_back = last_attempt < self.last_attempt;
        // A slow reply to an earlier read.
        if has_gone_back && began < self.seen_at && uid == self.uid {
            return;
        }
        if has_gone_back || (self.uid.is_some() && self.uid != uid) {
            self.lost_at = Some(now);
        }
        if last_attempt != self.last_attempt {
            self.seen_at = now;
        }
        self.uid = uid;
        self.last_attempt = last_attempt;
    }

    /// Whether a driver may still be about to write its attempt back. Until it has, the ledger shows a
    /// free lock and no power-off request that may still take effect, and nothing may be concluded from
    /// that.
    pub(crate) fn awaits_write_back(&self, now: Uptime) -> bool {
        self.lost_at.is_some_and(|at| now < at + LEASE_DURATION)
    }
}
