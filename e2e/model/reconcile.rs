//! Carries out the plans of `plan::reconcile` and `plan::ledger_sync`, as the controller does.

use std::sync::Arc;

use jiff::Timestamp;
use tnr::api::{Cut, Ledger};
use tnr::plan::readiness::ledger_sync::{self, ClusterSnapshot, Flags, LedgerSync};
use tnr::plan::{
    self, Decision, FinalizerChange, LedgerWrite, News, NodeFacts, NodeWrites, Plan, TaintChange,
};

use crate::assumptions::Time;
use crate::driver::Driver;
use crate::host::NAMES;
use crate::observe::{uptime, wall};
use crate::properties::Milestone;
use crate::remediation::Remediation;
use crate::world::{WorkerId, World};

/// A plan that starts an attempt, and whose write has not reached the API server yet.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct PendingStart {
    /// These three stand for the `resourceVersion` preconditions.
    ledger: (Option<String>, Ledger),
    nodes: [NodeFacts; 2],
    remediation: Remediation,
    plan: Plan,
    began: Time,
}

impl World {
    /// Only replicas on the nodes do this. Nobody watches a remote site between remediations, and of its
    /// probes the model has only the removal of a taint that was left behind.
    pub fn sync_ledger(&mut self) {
        if !self.ledger_is_reachable() || !self.site.api_is_up(self.now) {
            return;
        }
        if !self.is_on_the_nodes() {
            let is_abandoned = |node: usize| {
                self.site.nodes[node].tainted
                    && !self.is_owed(node)
                    && self
                        .installations()
                        .all(|it| it.open_remediation(node).is_none())
            };
            if (0..2).any(is_abandoned) {
                self.untaint(&self.plan_ledger_sync(wall(self.now)));
            }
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
        let sync = self.plan_ledger_sync(now);
        self.untaint(&sync);
        self.own.write_ledger(sync.ledger);
        self.write_records(&sync.nodes);
    }

    fn plan_ledger_sync(&self, now: Timestamp) -> LedgerSync {
        let snapshot = ClusterSnapshot {
            now,
            site: self.own.site(),
            ledger: self.own.ledger.clone(),
            ledger_facts: self.own.ledger_facts(),
            nodes: vec![self.node_facts(0), self.node_facts(1)],
            sample: self.view(),
            remediations: Some(self.summaries()),
            has_published_flags: true,
        };
        let flags = Flags {
            watch_namespaces: Vec::new(),
            fleet_namespaces: Vec::new(),
            dry_run: false,
            pause: None,
            trigger: None,
            probe_interval: tnr::api::GoDuration::minutes(5),
            rescue_after: tnr::api::GoDuration::minutes(5),
        };
        let mut sync = ledger_sync::sync(&snapshot, &flags);
        // No decision in the model reads these two, and they would double the number of states.
        sync.ledger.probe_interval = None;
        sync.ledger.rescue_after = None;
        sync
    }

    fn untaint(&mut self, sync: &LedgerSync) {
        for (node, name) in NAMES.into_iter().enumerate() {
            if sync.untaint.iter().any(|it| it == name) {
                self.site.nodes[node].tainted = false;
            }
        }
    }

    fn write_records(&mut self, writes: &NodeWrites) {
        for (name, record) in &writes.records {
            let node = NAMES.iter().position(|it| it == name);
            self.site.records[node.expect("the name of a node")] = Arc::new(record.clone());
        }
    }

    /// Reconciles each remediation of the worker's node.
    pub fn reconcile_all(&mut self, worker: WorkerId) {
        if !self.is_working(worker.replica) || !self.ledger_is_reachable() {
            return;
        }
        self.turn_to(worker.replica);
        let of_node = self
            .own
            .remediations
            .iter()
            .filter(|it| it.node == worker.node);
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
                    snapshot.bmc = Some(self.bmc_observation(worker.node, power));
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
            self.own.write_ledger(plan.ledger.clone());
            self.write_records(&plan.nodes);
            return self.apply(remediation, plan);
        };
        if self.work(worker).driver.is_some() || !start.is_in_time(uptime(self.now)) {
            return;
        }
        self.own.ledger_exists = true;
        plan.nodes.sign(&self.own.ledger_uid().unwrap_or_default());
        if let Some(entry) = plan.ledger.history.last() {
            self.log(format_args!(
                "tnr-{} decides: {}",
                worker.replica, entry.message
            ));
        }
        self.check_first_permit(&remediation);
        self.work_mut(worker).pending_start = Some(Box::new(PendingStart {
            ledger: (self.own.ledger_uid(), self.own.ledger.clone()),
            nodes: [self.node_facts(0), self.node_facts(1)],
            remediation,
            plan,
            began: self.now,
        }));
    }

    /// The claims on the Nodes, the compare-and-swap that starts an attempt, and the rest of its plan.
    pub fn record_start(&mut self, worker: WorkerId) {
        if !self.is_awake(worker.replica) {
            return;
        }
        let Some(pending) = self.work_mut(worker).pending_start.take() else {
            return;
        };
        let PendingStart {
            ledger: (uid, mut read),
            nodes,
            remediation,
            mut plan,
            began,
        } = *pending;
        self.turn_to(worker.replica);
        let is_site_up = self.site.api_is_up(self.now);
        if is_site_up {
            for (name, record) in plan.nodes.records.clone() {
                let node = usize::from(name == NAMES[1]);
                if self.node_facts(node) != nodes[node] {
                    self.log(format_args!(
                        "tnr-{} loses the race for {name}",
                        worker.replica
                    ));
                    return self.reach(Milestone::LostTheRaceForANode);
                }
                self.site.records[node] = Arc::new(record);
            }
        }
        let needs_claim = plan.start.as_ref().is_some_and(|it| it.needs_claim());
        if !self.ledger_is_reachable() || (needs_claim && !is_site_up) {
            return;
        }
        read.history.clone_from(&self.own.ledger.history);
        if uid != self.own.ledger_uid() || read != self.own.ledger {
            self.log(format_args!(
                "tnr-{} loses the race for the ledger",
                worker.replica
            ));
            return self.reach(Milestone::LostTheRace);
        }
        if self.faults_left > 0 {
            let mut backups = [self.own.ledger.clone(), plan.ledger.clone()];
            backups.iter_mut().for_each(|it| it.history.clear());
            self.own.backups = Some(Arc::new(backups));
        }
        self.own.write_ledger(plan.ledger.clone());
        self.show_ledger_to(worker.replica);
        let mut attempt = plan.start.take().expect("only a start is pending").attempt;
        let recorded = News::Recorded(LedgerWrite {
            ledger_uid: self.own.ledger_uid(),
            began: uptime(began),
        });
        attempt.tell(recorded, self.moment(worker.replica));
        let record = attempt.record();
        self.reach(match (record.cut, record.member_at.is_some()) {
            (None, false) => Milestone::PowerOnOnly,
            (None, true) => Milestone::MemberFoundOff,
            (Some(Cut::ForceOff), false) => Milestone::HardCycle,
            (Some(Cut::ForceOff), true) => Milestone::MemberForcedOff,
            (Some(Cut::GracefulShutdown), _) => Milestone::GracefulShutdown,
        });
        let is_unchanged = self.own.remediations.contains(&remediation);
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
            self.own.remediations.retain(|it| it.uid != remediation.uid);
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
