//! A pass over a remediation, in the order of `src/controller/pass.rs`, and the housekeeping.

use tnr::api::ledger::{Access, Cut, Debt, Ledger};
use tnr::api::status::Phase;
use tnr::plan::books::{self, Start};
use tnr::plan::untaint::{self, OnDeletion};
use tnr::plan::{self, Bmc, Drive, Permit, Power, Snapshot, Step, cleanup};

use crate::assumptions::Time;
use crate::driver::Driver;
use crate::host::NAMES;
use crate::observe::wall;
use crate::properties::Milestone;
use crate::world::{Seat, World};

/// An attempt that has passed the guards, and whose write has not reached the API server yet.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Intent {
    /// Stands for the `resourceVersion`.
    read: Ledger,
    written: Ledger,
    drive: Drive,
    writing_at: Time,
}

impl World {
    pub fn debt(&self, node: usize) -> Option<&Debt> {
        self.ledger.nodes.get(NAMES[node])?.owed.as_ref()
    }

    pub fn keep_house(&mut self) {
        let anybody = self.is_awake(0) || self.is_awake(1);
        if !anybody || !self.is_on_the_nodes() || !self.ledger_is_reachable() {
            return;
        }
        // A pass does the same.
        if self.remediations == [None; 2]
            && let Some(view) = self.view()
        {
            self.ledger.note_sample(&view, wall(self.now));
            self.note_nodes();
        }
        for node in 0..2 {
            let has_remediation = self.remediations[node].is_some();
            if self.site.nodes[node].tainted
                && cleanup::taint_is_orphaned(&self.facts(node), has_remediation, &self.ledger)
            {
                self.site.nodes[node].tainted = false;
            }
        }
    }

    pub fn note_nodes(&mut self) {
        for node in [self.facts(0), self.facts(1)] {
            self.ledger.note_node(&node, wall(self.now));
        }
    }

    pub fn pass(&mut self, seat: Seat) {
        let Some(remediation) = self.remediations[seat.node] else {
            return;
        };
        if !self.is_awake(seat.replica)
            || !self.ledger_is_reachable()
            || self.work(seat).intent.is_some()
        {
            return;
        }
        let policy = &self.opening().policy;
        let mut snapshot = self.observe(seat.replica, seat.node, remediation);
        if remediation.deleting {
            return self.let_go(seat.node, &snapshot);
        }
        books::note(&mut snapshot, policy);
        let mut step = plan::decide(&snapshot, policy);
        if step == Step::ReadBmc {
            snapshot.ledger = self.ledger.clone();
            snapshot.bmc = self.read_bmc(seat.node).map_or_else(
                || Bmc::Unavailable("The BMC does not answer.".into()),
                bmc_that_reads,
            );
            books::note(&mut snapshot, policy);
            step = plan::decide(&snapshot, policy);
        }
        match step {
            Step::Start(permit) => self.start(seat, snapshot, permit),
            step => self.conclude(seat, snapshot, &step),
        }
    }

    pub fn read_bmc(&mut self, node: usize) -> Option<Power> {
        let host = &self.site.hosts[node];
        if self.now < host.bmc_silent_until {
            return None;
        }
        if !host.is_off() {
            return Some(Power::On);
        }
        self.facts[node].read_off_after_boot = Some(host.boot);
        Some(Power::Off)
    }

    fn start(&mut self, seat: Seat, mut snapshot: Snapshot, permit: Permit) {
        if self.work(seat).driver.is_some() {
            return;
        }
        if let Some(remediation) = &mut self.remediations[seat.node] {
            remediation.finalizer = true;
        }
        self.tell(format_args!(
            "tnr-{} decides, for {}, to {}",
            seat.replica,
            NAMES[seat.node],
            permit.describe()
        ));
        self.judge_first_permit(seat.node);
        let start = Start {
            permit,
            driver: self.replica_id(seat.replica),
            access: Access::default(),
            managed_host: None,
        };
        let drive = books::begin(&mut snapshot, &self.opening().policy, start, self.moment());
        self.work_mut(seat).intent = drive.map(|drive| {
            Box::new(Intent {
                read: self.ledger.clone(),
                written: snapshot.ledger,
                drive,
                writing_at: self.now,
            })
        });
    }

    /// The compare-and-swap.
    pub fn record(&mut self, seat: Seat) {
        if !self.is_awake(seat.replica) {
            return;
        }
        let Some(mut intent) = self.work_mut(seat).intent.take() else {
            return;
        };
        if !self.ledger_is_reachable() {
            return;
        }
        intent.read.history.clone_from(&self.ledger.history);
        if intent.read != self.ledger {
            self.tell(format_args!(
                "tnr-{} loses the race for the ledger",
                seat.replica
            ));
            return self.reach(Milestone::LostTheRace);
        }
        self.ledger = intent.written;
        self.note_verdict(seat.node, &Step::Follow);
        let debt = intent.drive.debt();
        self.reach(match (debt.cut, debt.member_at.is_some()) {
            (None, false) => Milestone::PowerOnOnly,
            (None, true) => Milestone::MemberFoundOff,
            (Some(Cut::ForceOff), false) => Milestone::HardCycle,
            (Some(Cut::ForceOff), true) => Milestone::MemberForcedOff,
            (Some(Cut::GracefulShutdown), _) => Milestone::GracefulShutdown,
        });
        self.judge_attempt(
            seat.node,
            debt.remediation.uid.parse().ok(),
            intent.writing_at,
        );
        self.work_mut(seat).driver = Some(Driver::new(intent.drive, Some(intent.writing_at)));
    }

    fn conclude(&mut self, seat: Seat, snapshot: Snapshot, step: &Step) {
        let node = seat.node;
        if *step != Step::Follow && cleanup::taint_is_overdue(&snapshot, &self.opening().policy) {
            self.taint(node);
        }
        let phase = match step {
            Step::Hold(hold) if hold.reason == plan::Reason::OwnNode => None,
            Step::Hold(_) => Some(Phase::Holding),
            Step::Follow => snapshot.debt().map(Debt::phase),
            Step::Boot { .. } => Some(Phase::Booting),
            Step::Recovered { .. } => Some(Phase::Recovered),
            Step::Exhausted(_) => Some(Phase::Exhausted),
            Step::ReadBmc | Step::Wait | Step::Start(_) => None,
        };
        if phase.is_some() {
            self.note_verdict(node, step);
        }
        if let Some(remediation) = &mut self.remediations[node] {
            remediation.phase = phase.or(remediation.phase);
            remediation.attempts = snapshot.attempts();
        }
        if untaint::after(step, &snapshot, &self.opening().policy) {
            self.site.nodes[node].tainted = false;
        }
        if *step == (Step::Recovered { kept: None }) {
            self.reach(Milestone::DeletedByTnr);
            self.delete_remediation(node);
        }
        // A finished drill takes no further part, so it need not be kept.
        if snapshot.request.drill && phase.is_some_and(Phase::is_final) {
            self.reach(Milestone::DrillFinished);
            self.remediations[node] = None;
        }
        self.ledger = snapshot.ledger;
    }

    /// As in `src/controller/finalizer.rs`.
    fn let_go(&mut self, node: usize, snapshot: &Snapshot) {
        self.note_verdict(node, &Step::Follow);
        if !cleanup::may_let_go(&self.ledger, &snapshot.request.id.uid, false) {
            return self.reach(Milestone::DeletedMidAttempt);
        }
        if untaint::on_deletion(snapshot, &self.opening().policy, false) != OnDeletion::Leave {
            let Ok(target) = &snapshot.target else { return };
            self.site.nodes[node].tainted &= !cleanup::has_our_marks(target);
        }
        self.remediations[node] = None;
        self.tell(format_args!("the remediation of {} is gone", NAMES[node]));
    }

    pub fn taint(&mut self, node: usize) {
        self.tell(format_args!(
            "tnr releases the workloads of {}",
            NAMES[node]
        ));
        self.reach(Milestone::WorkloadsReleased);
        self.judge_release(node);
        self.site.nodes[node].tainted = true;
    }
}

pub fn bmc_that_reads(power: Power) -> Bmc {
    Bmc::Read {
        power,
        offers_graceful: true,
        other_uuid: None,
    }
}
