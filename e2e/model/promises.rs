//! The controller's promises, checked on what really happened and not on what the planner believed.

use tnr::api::{Phase, Status, WhenExhausted};

use crate::assumptions::*;
use crate::driver::{Driver, RequestOutcome};
use crate::host::{NAMES, peer_of};
use crate::observe::wall;
use crate::properties::{Invariant, Milestone};
use crate::remediation::Remediation;
use crate::world::{WorkerId, World};

/// The first invariant that a history broke.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Violation {
    pub invariant: Invariant,
    pub node: usize,
    pub how: &'static str,
}

/// What the checks remember about one host. The planner sees none of it.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct HostHistory {
    /// For how long it has not been a live voter.
    no_voter_for: Time,
    /// The ledger has been without its boot ID since it was last a live voter.
    restart_was_forgotten: bool,
    pub attempt_began: Time,
    offs_in_attempt: u8,
    /// When those attempts began, within the budget's period, that sent an Off.
    cycles: Vec<Time>,
    pub read_off_after_boot: Option<u8>,
    pub left_off_for: Time,
    /// Until when it has to boot after `tnr` last powered it on.
    pub boot_allowed_until: Time,
    /// The installation that did so.
    pub powered_on_by: usize,
    /// When `HostBusy` last began to hold it, or `tnr` lost track of that.
    pub held_as_busy_at: Time,
}

impl HostHistory {
    /// A restore of etcd can undo an attempt, with its cut and its host's time to boot, or bring one
    /// back that then seems to fail. `docs/development/assumptions.md` says so.
    pub fn forget_attempts(&mut self) {
        self.cycles.clear();
        self.boot_allowed_until = LONG_AGO;
    }
}

impl World {
    /// Records a violation unless `holds`.
    pub fn require(&mut self, holds: bool, invariant: Invariant, node: usize, how: &'static str) {
        if !holds && self.violation.is_none() {
            self.violation = Some(Violation {
                invariant,
                node,
                how,
            });
        }
    }

    /// Counts, once a tick, for how long each host has been no live voter.
    pub fn record_voters(&mut self) {
        for ((history, host), name) in self.histories.iter_mut().zip(&self.site.hosts).zip(NAMES) {
            // A ledger that was lost during an outage has not learnt the boot ID again.
            let record = self.own.ledger.nodes.get(name);
            history.restart_was_forgotten |= record.is_none_or(|it| it.seen.boot_id.is_none());
            history.restart_was_forgotten &= !host.is_live_voter();
            history.no_voter_for = if host.is_live_voter() {
                0
            } else {
                (history.no_voter_for + TICK).min(BLIND_SPOT + TICK)
            };
        }
    }

    /// The guards have passed, for an attempt or for a further Off.
    pub fn check_permit(&mut self, remediation: &Remediation) {
        use Invariant::{NeverAgainstPacemaker, NeverOnAGuess};
        let node = remediation.node;
        let now = self.now;
        self.require(
            self.site.api_is_up(now),
            NeverOnAGuess,
            node,
            "its site could not be read",
        );
        let Some(sample) = self.site.sample else {
            return self.require(false, NeverAgainstPacemaker, node, "there was no report");
        };
        self.require(
            sample.clean == [true; 2],
            NeverAgainstPacemaker,
            node,
            "the report showed fencing",
        );
        self.require(
            !sample.in_maintenance,
            NeverAgainstPacemaker,
            node,
            "the report showed maintenance",
        );
        self.require(
            now - sample.at <= STALE,
            NeverOnAGuess,
            node,
            "the report was stale",
        );
        if !remediation.drill {
            let known = self.site.nodes[node];
            self.require(!known.ready, NeverOnAGuess, node, "its Node was Ready");
            self.require(
                sample.at >= known.since,
                NeverOnAGuess,
                node,
                "the report was from before the failure",
            );
        }
    }

    /// The guards have passed for an attempt.
    pub fn check_first_permit(&mut self, remediation: &Remediation) {
        let node = remediation.node;
        let answers = self.now >= self.site.hosts[node].bmc_silent_until;
        self.require(
            answers,
            Invariant::NeverOnAGuess,
            node,
            "its BMC could not be read",
        );
        self.check_permit(remediation);
    }

    /// An attempt has been written to the ledger.
    pub fn check_attempt(&mut self, remediation: &Remediation, began: Time, cuts: bool) {
        let policy = &self.scenario().policy;
        let node = remediation.node;
        self.histories[node].attempt_began = began;
        self.histories[node].offs_in_attempt = 0;
        let mut all = self.own.remediations.iter();
        if all.any(|it| it.node == node && it.is_finished_drill()) {
            self.reach(Milestone::RemediatedBesideFinishedDrill);
        }
        let Some(stored) = self.remediation_mut(remediation.uid) else {
            return;
        };
        stored.true_attempts += 1;
        let counted = stored.true_attempts - stored.unsent_attempts;
        stored.unsent_attempts += u32::from(cuts);
        let allowed = match policy.when_exhausted {
            _ if stored.drill => counted == 1,
            WhenExhausted::KeepTrying => true,
            _ => counted <= policy.max_attempts,
        };
        self.require(
            allowed,
            Invariant::NeverALoop,
            node,
            "it had more attempts than its remediation allows",
        );
    }

    /// An Off is being sent.
    pub fn check_off(&mut self, WorkerId { replica, node }: WorkerId, outcome: RequestOutcome) {
        use Invariant::*;
        let host = &self.site.hosts[node];
        let peer = &self.site.hosts[peer_of(node)];
        let alone = !peer.is_in_our_hands();
        let peer_history = &self.histories[peer_of(node)];
        let survives = !host.is_member()
            || peer_history.no_voter_for <= BLIND_SPOT
            || peer_history.restart_was_forgotten;
        let has_just_joined = self.now < host.joined_at + BLIND_SPOT;
        let lets_it_boot = host
            .fenced_at
            .is_none_or(|at| !(at + BLIND_SPOT..at + BOOT).contains(&self.now))
            || has_just_joined
            || host.is_off();
        let owed = self.own.owed(node);
        let knows_its_place =
            !host.is_member() || has_just_joined || owed.is_none_or(|it| it.member_at.is_some());
        let history = &self.histories[node];
        let had_its_time = history.offs_in_attempt > 0 || self.now >= history.boot_allowed_until;
        let is_busy = host.is_busy(self.now) && !host.is_off();
        let busy_for = host.work.as_ref().map_or(0, |it| self.now - it.start);
        if is_busy && busy_for >= HOST_BUSY {
            self.reach(Milestone::CutDespiteStuckJob);
        }
        self.require(
            !is_busy || !(BLIND_SPOT + 1..HOST_BUSY).contains(&busy_for),
            NoCutWhileBusy,
            node,
            "it was cut while its firmware was being written",
        );
        self.require(
            !self.runs_on(replica, node),
            NeverBoth,
            node,
            "its own replica cut it",
        );
        self.require(
            alone,
            NeverBoth,
            node,
            "it was cut while its peer was off, or going off, on our word",
        );
        self.require(
            survives,
            NeverTheLastVoter,
            node,
            "it was cut as a member while its peer was no live voter",
        );
        self.require(
            lets_it_boot,
            NeverAgainstPacemaker,
            node,
            "it was cut while booting after Pacemaker's fence",
        );
        self.require(
            knows_its_place,
            NeverAgainstPacemaker,
            node,
            "it had rejoined, and was cut as if it were offline",
        );
        self.require(
            had_its_time,
            NeverALoop,
            node,
            "it was cut while booting after our power-on",
        );

        if self.histories[node].offs_in_attempt == 0 {
            let uid = self
                .own
                .owed(node)
                .and_then(|it| it.remediation.uid.parse().ok());
            if let Some(stored) = uid.and_then(|uid| self.remediation_mut(uid)) {
                stored.unsent_attempts = stored.unsent_attempts.saturating_sub(1);
            }
        }
        let history = &mut self.histories[node];
        let began = history.attempt_began;
        history.offs_in_attempt += 1;
        history.cycles.retain(|at| began - at < BUDGET_PERIOD);
        if outcome != RequestOutcome::Refused && !history.cycles.contains(&began) {
            history.cycles.push(began);
        }
        let offs = history.offs_in_attempt;
        let cycles = history.cycles.len();
        let recorded = self
            .own
            .ledger
            .nodes
            .get(NAMES[node])
            .is_some_and(|record| {
                record.cuts.contains(&wall(began))
                    && record
                        .owed
                        .as_ref()
                        .is_some_and(|owed| owed.offs_recorded >= offs)
            });
        self.require(
            recorded,
            NeverALoop,
            node,
            "it was sent an Off that the ledger did not record",
        );
        self.require(
            cycles <= BUDGET_CYCLES,
            NeverALoop,
            node,
            "it was cut more often than its budget allows",
        );
    }

    /// An `On` is being sent. One in the midst of a fence hangs the agent, or brings on a second cut.
    pub fn check_on(&mut self, node: usize, driver: &Driver) {
        self.require(
            self.own.owed(node).is_some() || !self.ledger_is_reachable(),
            Invariant::NeverOnAGuess,
            node,
            "it was sent On although the ledger would have said that none was owed",
        );
        let host = &self.site.hosts[node];
        let knew_until = driver.site_read_at.max(self.histories[node].attempt_began);
        let joined_unseen = host.join_reported_at.is_none_or(|at| at > knew_until);
        // Without a power state, nobody can see a host go off late or for another reason.
        let went_off_unseen =
            driver.is_blind && (!host.off_by_tnr || host.bmc_silent_until > host.lost_at);
        // A replica that must exit, and cannot hand over, puts promise 4 first.
        let waited = !host.is_unclean()
            || self.now >= host.lost_at + HANDOFF
            || joined_unseen
            || went_off_unseen
            || driver.hand_over_failed;
        self.require(
            waited,
            Invariant::NeverAgainstPacemaker,
            node,
            "it was powered on while Pacemaker was fencing it",
        );
    }

    /// The taint is being added.
    pub fn check_release(&mut self, node: usize) {
        let fenced = self.site.hosts[node].fenced_boot;
        let ended = self.histories[node].read_off_after_boot.max(fenced);
        self.require(
            ended >= Some(self.site.nodes[node].boot),
            Invariant::NeverOnAGuess,
            node,
            "its workloads were released although their boot had been neither read Off nor fenced",
        );
    }

    /// A status is being written. A health checker, an alert or a person acts on what it says.
    pub fn check_status(&mut self, remediation: &Remediation, status: &Status) {
        let node = remediation.node;
        let uid = remediation.uid.to_string();
        let owed = self.own.owed(node);
        let in_flight = owed.filter(|owed| owed.holds_lock() && owed.remediation.uid == uid);
        let is_true = match (status.phase, in_flight) {
            (phase, _) if remediation.is_finished_drill() && phase == remediation.status.phase => {
                true
            }
            (phase, Some(owed)) => phase == Some(owed.phase()),
            (Some(Phase::Recovered), None) => {
                self.site.nodes[node].ready || remediation.status.phase == status.phase
            }
            (Some(Phase::Exhausted), None) => {
                let history = &self.histories[node];
                let had_its_time = self.now >= history.boot_allowed_until
                    || history.powered_on_by != self.own.number;
                // A clock that is ahead makes a drill expire early, which switches nothing.
                let is_expired = remediation.drill
                    && status
                        .conditions
                        .iter()
                        .any(|it| it.reason == "DrillExpired")
                    && self.replicas.iter().any(|it| it.clock_error.0 > 0);
                is_expired
                    || (remediation.true_attempts > 0
                        && (had_its_time || remediation.status.phase == status.phase))
            }
            (Some(Phase::Holding), None) => status.hold().is_some(),
            (phase, None) => phase == Some(Phase::Booting),
        };
        let invariant = Invariant::StatusIsTrue;
        self.require(
            is_true,
            invariant,
            node,
            "its status gives a phase that it is not in",
        );
        self.record_status(remediation, status);
    }

    /// A ledger that is lost takes with it the boot ID by which a learner is known. `docs/development/assumptions.md` has
    /// that among the windows that remain.
    pub fn forgive_lost_ledger(&mut self) {
        for (history, host) in self.histories.iter_mut().zip(&self.site.hosts) {
            history.restart_was_forgotten = !host.is_live_voter();
            if host.work.is_some() {
                history.held_as_busy_at = self.now;
            }
        }
    }

    /// A driver whose clock is behind, and that has no current sample to tell it so, dates its attempt
    /// in the past. `docs/development/assumptions.md` says that waits then end early.
    pub fn forgive_unchecked_clock(&mut self, worker: WorkerId, driver: &Driver) {
        let is_behind = self.moment(worker.replica).wall < wall(self.now);
        let sample = self.site.sample.filter(|it| self.now - it.at <= STALE);
        if is_behind && (sample.is_none() || driver.site_read_at < self.now) {
            self.histories[worker.node].boot_allowed_until = LONG_AGO;
        }
    }

    /// A successor starts the waits of an attempt afresh.
    pub fn restart_left_off_timers(&mut self) {
        for history in &mut self.histories {
            history.left_off_for = 0;
        }
    }

    /// At the end of each tick: a host that is off on our word is owed a power-on, and gets it.
    pub fn check_owed(&mut self) {
        for node in 0..2 {
            let host = &self.site.hosts[node];
            if !host.is_in_our_hands() {
                self.histories[node].left_off_for = 0;
                continue;
            }
            let can_pay = |replica| {
                let drives = self.work(WorkerId { replica, node }).driver.is_some();
                let mut owing = self.installations().filter(|it| it.owed(node).is_some());
                (self.is_awake(replica) && drives)
                    || (self.is_working(replica)
                        && self.ledger_is_reachable()
                        && owing.any(|it| self.belongs_to(replica, it)))
            };
            let payable = self.now >= host.refuses_on_until.max(host.bmc_silent_until)
                && (can_pay(0) || can_pay(1));
            let left_off_for = if host.off_by_tnr && payable {
                self.histories[node].left_off_for + TICK
            } else {
                0
            };
            self.histories[node].left_off_for = left_off_for;
            self.require(
                self.is_owed(node),
                Invariant::NeverLeftOff,
                node,
                "it is off, or going off, on our word, and no power-on is owed",
            );
            self.require(
                left_off_for <= MAX_OFF,
                Invariant::NeverLeftOff,
                node,
                "it stayed off although a replica could have powered it on",
            );
        }
    }
}
