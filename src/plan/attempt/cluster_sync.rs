//! The part of an attempt that needs the API and can wait for it: evidence, the taint, and the end
//! of a BareMetalHost's pause.

use std::time::Duration;

use jiff::Timestamp;

use super::AttemptMachine;
use crate::api::ledger::{NamespacedName, Stage};
use crate::pacemaker::View;
use crate::plan::facts::{NodeFacts, Present, Uptime};

const FAST_SYNC: Duration = Duration::from_secs(2);
const SLOW_SYNC: Duration = Duration::from_secs(9);

/// The latest word from Kubernetes, which may be long ago: the API is often down during an attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Evidence {
    pub rebooted: bool,
    pub ready: bool,
    pub node_deleted: bool,
    is_worker: bool,
    sampled_at: Option<Timestamp>,
    /// A sample that shows the target in the cluster, or unclean: either way Pacemaker fences it.
    pub member_at: Option<Timestamp>,
    /// A sample that shows it offline and clean, so that Pacemaker has finished with it.
    pub gone_at: Option<Timestamp>,
}

impl Evidence {
    /// A worker with no sample to compare with has only our clock to go by.
    pub fn present(&self, wall: Timestamp) -> Present {
        Present::new(wall, self.sampled_at.or(self.is_worker.then_some(wall)))
    }
}

/// How far the driver has come with releasing the workloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum TaintProgress {
    NotTried,
    /// The power-on no longer waits for the taint.
    Tried,
    /// Our taint has been on the Node. It is added only once: a finalizer that lets go early removes
    /// it, and nobody would do so again.
    Done,
}

impl AttemptMachine {
    /// Records what the site's API shows. `node` is `None` only when it is certain that there is none.
    pub fn site_was_read(&mut self, node: Option<&NodeFacts>, view: Option<&View>) {
        let boot_id = &self.record.boot_id;
        let is_new_boot = |node: &NodeFacts| {
            !boot_id.is_empty() && !node.boot_id.is_empty() && node.boot_id != *boot_id
        };
        self.evidence = Evidence {
            rebooted: node.is_some_and(is_new_boot),
            ready: node.is_some_and(NodeFacts::is_ready),
            node_deleted: node.is_none(),
            is_worker: node.is_some_and(|it| !it.control_plane),
            sampled_at: view.map(|view| view.sampled_at),
            // A sample that has gone missing does not say that the target has left.
            member_at: self.evidence.member_at.filter(|_| view.is_none()),
            ..Evidence::default()
        };
        if let Some(view) = view
            && let Some(target) = view.node(&self.node)
        {
            if target.is_member() || !target.clean {
                self.evidence.member_at = Some(view.sampled_at);
            } else {
                self.evidence.gone_at = Some(view.sampled_at);
            }
        }
        if self.off_boot_id().is_some() && self.record.holds_lock() {
            if node.is_some_and(NodeFacts::has_our_marks) {
                self.taint = TaintProgress::Done;
            } else if !node.is_some_and(|node| node.may_be_tainted(self.off_boot_id())) {
                self.stop_waiting_for_taint();
            }
        }
    }

    /// Whether the driver adds the taint now. Once the lock is free, or may be, the remediation may
    /// be gone and nobody would remove it. A missing taint is then left to the reconcile.
    pub fn should_taint(&self, node: &NodeFacts, now: Uptime) -> bool {
        self.record.holds_lock()
            && self.lease.is_held(now)
            && self.taint != TaintProgress::Done
            && node.may_be_tainted(self.off_boot_id())
    }

    pub fn taint_added(&mut self) {
        self.taint = TaintProgress::Done;
    }

    /// Lets the power-on go ahead, because the taint has failed or is not needed.
    pub fn stop_waiting_for_taint(&mut self) {
        self.taint = self.taint.max(TaintProgress::Tried);
    }

    /// Whether [`Command::SendOn`](super::Command::SendOn) still has to wait for the taint.
    pub fn awaits_taint(&self) -> bool {
        self.taint == TaintProgress::NotTried && self.off_boot_id().is_some()
    }

    /// How long the next read of the site can wait.
    pub fn sync_interval(&self) -> Duration {
        let is_troubled = self.record.problem.is_some() && !self.record.overdue;
        if self.record.stage == Stage::HandedOff || is_troubled {
            FAST_SYNC
        } else {
            SLOW_SYNC
        }
    }

    /// The delay before the first read of the site. It is zero unless the guards have just read it.
    pub fn first_sync_delay(&self) -> Duration {
        match self.ordered {
            Some(_) => FAST_SYNC,
            None => Duration::ZERO,
        }
    }

    /// Whether the site should be read at once, and not only at the next interval.
    pub fn needs_sync_since(&self, before: &Self) -> bool {
        let renewed_at = self.lease.renewed_at;
        let is_held_again = renewed_at.is_some_and(|at| !before.lease.is_held(at));
        self.record.stage != before.record.stage || self.settled != before.settled || is_held_again
    }

    /// Whether the Secret should be read again, since a changed one may be the cure.
    pub fn wants_fresh_secret(&self) -> bool {
        self.record.problem.is_some() && !self.settled
    }

    /// The BareMetalHost whose pause has served its purpose.
    pub fn host_to_unpause(&self) -> Option<&NamespacedName> {
        if self.record.holds_lock() {
            return None;
        }
        self.record.paused_host.as_ref()
    }

    /// Records how the unpausing ended. Until it works the record stays, and must say why.
    pub fn unpause_ended(&mut self, result: Result<(), String>) {
        match result {
            Ok(()) => self.record.paused_host = None,
            Err(why) => self.record.problem = Some(why),
        }
    }

    /// The boot whose workloads may be released.
    pub(super) fn off_boot_id(&self) -> Option<&str> {
        (self.read_off && self.record.release_workloads).then_some(&self.record.boot_id)
    }
}
