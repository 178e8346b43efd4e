//! Carries out the plans of `plan::reconcile` and `plan::ledger_sync`, as the controller does.

use std::sync::Arc;

use jiff::Timestamp;
use tnr::api::ledger::{AttemptRecord, Cut, Ledger};
use tnr::plan::ledger_sync::{self, ClusterSnapshot, Flags};
use tnr::plan::{self, Decision, FinalizerChange, Plan, TaintChange};

use crate::assumptions::Time;
use crate::driver::Driver;
use crate::host::NAMES;
use crate::observe::{SITE, uptime};
use crate::properties::Milestone;
use crate::remediation::Remediation;
use crate::world::{WorkerId, World};

/// A plan that starts an attempt, and whose write has not reached the API server yet.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct PendingStart {
    /// These two stand for the `resourceVersion` preconditions.
    ledger: (Option<String>, Ledger),
    remediation: Remediation,
    plan: Plan,
    began: Time,
}

impl World {
    /// The attempt for which the ledger says that the node is owed a power-on.
    pub fn owed(&self, node: usize) -> Option<&AttemptRecord> {
        self.ledger.nodes.get(NAMES[node])?.owed.as_ref()
    }

    /// The ledger's UID; `None` while it does not exist.
    pub fn ledger_uid(&self) -> Option<String> {
        self.ledger_exists.then(|| self.ledgers_deleted.to_string())
    }

    /// Writes the ledger if it has changed, which creates it if need be.
    pub fn write_ledger(&mut self, ledger: Ledger) {
        self.ledger_exists = self.ledger_exists || ledger != self.ledger;
        self.ledger = ledger;
    }

    /// Only replicas on the nodes do this: nobody watches a remote site between remediations.
    pub fn sync_ledger(&mut self) {
        if !self.is_on_the_nodes() || !self.ledger_is_reachable() {
            return;
        }
        let working = (0..2).filter(|replica| self.is_working(*replica));
        let mut clocks = Vec::from_iter(working.map(|replica| self.moment(replica).wall));
        clocks.dedup();
        clocks
            .into_iter()
            .for_each(|now| self.apply_ledger_sync(now));
    }

    pub fn apply_ledger_sync(&mut self, now: Timestamp) {
        let snapshot = ClusterSnapshot {
            now,
            site: SITE.clone(),
            ledger: self.ledger.clone(),
            nodes: vec![self.node_facts(0), self.node_facts(1)],
            sample: self.view(),
            remediations: Some(self.summaries()),
            has_published_flags: true,
        };
        let sync = ledger_sync::sync(&snapshot, &Flags::default());
        self.write_ledger(sync.ledger);
        for (node, name) in NAMES.into_iter().enumerate() {
            if sync.untaint.iter().any(|it| it == name) {
                self.site.nodes[node].tainted = false;
            }
        }
    }

    /// Reconciles each remediation of the worker's node.
    pub fn reconcile_all(&mut self, worker: WorkerId) {
        if !self.is_working(worker.replica) || !self.ledger_is_reachable() {
            return;
        }
        let of_node = self.remediations.iter().filter(|it| it.node == worker.node);
        for remediation in Vec::from_iter(of_node.cloned()) {
            if self.work(worker).pending_start.is_none() {
                self.reconcile(worker, remediation);
            }
        }
    }

    fn reconcile(&mut self, worker: WorkerId, mut remediation: Remediation) {
        let mut snapshot = self.observe(worker.replica, &remediation);
        let mut plan = loop {
            match plan::reconcile(&snapshot, &self.scenario().policy) {
                Decision::Apply(plan) => break *plan,
                Decision::ReadBmc(_) => {
                    let power = self.read_bmc(worker.node);
                    snapshot.bmc = Some(self.bmc_observation(worker.node, &power));
                }
                Decision::Preflight { .. } => unreachable!("a reading comes with it here"),
                Decision::Observe => unreachable!("a read takes no time here"),
            }
        };
        // No decision reads them, and without them more states are equal.
        plan.ledger.incidents.clear();
        if plan.finalizer == Some(FinalizerChange::Add) {
            remediation.finalizer = true;
            self.replace_remediation(remediation.clone());
        }
        let Some(start) = &plan.start else {
            self.write_ledger(plan.ledger.clone());
            return self.apply(remediation, plan);
        };
        if self.work(worker).driver.is_some() || !start.is_in_time(uptime(self.now)) {
            return;
        }
        for entry in start.attempt.journal() {
            self.log(format_args!(
                "tnr-{} decides: {}",
                worker.replica, entry.message
            ));
        }
        self.check_first_permit(&remediation);
        self.work_mut(worker).pending_start = Some(Box::new(PendingStart {
            ledger: (self.ledger_uid(), self.ledger.clone()),
            remediation,
            plan,
            began: self.now,
        }));
    }

    /// The compare-and-swap that starts an attempt, and the rest of its plan.
    pub fn record_start(&mut self, worker: WorkerId) {
        if !self.is_awake(worker.replica) {
            return;
        }
        let Some(pending) = self.work_mut(worker).pending_start.take() else {
            return;
        };
        let PendingStart {
            ledger: (uid, mut read),
            remediation,
            mut plan,
            began,
        } = *pending;
        if !self.ledger_is_reachable() {
            return;
        }
        read.history.clone_from(&self.ledger.history);
        if uid != self.ledger_uid() || read != self.ledger {
            self.log(format_args!(
                "tnr-{} loses the race for the ledger",
                worker.replica
            ));
            return self.reach(Milestone::LostTheRace);
        }
        if self.faults_left > 0 {
            let mut backups = [self.ledger.clone(), plan.ledger.clone()];
            backups.iter_mut().for_each(|it| it.history.clear());
            self.backups = Some(Arc::new(backups));
        }
        self.write_ledger(plan.ledger.clone());
        self.show_ledger_to(worker.replica);
        let mut attempt = plan.start.take().expect("only a start is pending").attempt;
        attempt.was_written(self.ledger_uid(), uptime(began));
        let record = attempt.record();
        self.reach(match (record.cut, record.member_at.is_some()) {
            (None, false) => Milestone::PowerOnOnly,
            (None, true) => Milestone::MemberFoundOff,
            (Some(Cut::ForceOff), false) => Milestone::HardCycle,
            (Some(Cut::ForceOff), true) => Milestone::MemberForcedOff,
            (Some(Cut::GracefulShutdown), _) => Milestone::GracefulShutdown,
        });
        let is_unchanged = self.remediations.contains(&remediation);
        self.check_attempt(&remediation, began, attempt.record().cut.is_some());
        self.start_driver(worker, Driver::new(attempt));
        if is_unchanged {
            self.apply(remediation, plan);
        }
    }

    /// The writes that follow the ledger's.
    fn apply(&mut self, mut remediation: Remediation, plan: Plan) {
        let node = remediation.node;
        match plan.taint {
            None => {}
            Some(TaintChange::Add) => self.taint(node),
            Some(_) if self.site.api_is_up(self.now) => self.site.nodes[node].tainted = false,
            Some(change) if change.is_required() => return,
            Some(_) => {}
        }
        if let Some(update) = plan.status {
            self.check_status(&remediation, &update.status);
            remediation.set_status(update.status);
            self.replace_remediation(remediation.clone());
        }
        if let Some(FinalizerChange::Remove { .. }) = plan.finalizer {
            self.remediations.retain(|it| it.uid != remediation.uid);
            self.log(format_args!("the remediation of {} is gone", NAMES[node]));
        } else if remediation.deleting {
            self.reach(Milestone::DeletedMidAttempt);
        }
        if plan.delete {
            self.reach(Milestone::DeletedByTnr);
            self.delete_remediation(remediation.uid);
        }
    }

    pub fn taint(&mut self, node: usize) {
        self.log(format_args!(
            "tnr releases the workloads of {}",
            NAMES[node]
        ));
        self.reach(Milestone::WorkloadsReleased);
        if self.histories[node].read_off_after_boot.is_none() {
            self.reach(Milestone::ReleasedAfterFence);
        }
        self.check_release(node);
        self.site.nodes[node].tainted = true;
    }
}
