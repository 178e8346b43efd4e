//! The six promises, judged on what really happened and not on what the planner believed.

use tnr::api::spec::WhenExhausted;

use crate::assumptions::*;
use crate::driver::Fate;
use crate::host::{NAMES, peer_of};
use crate::observe::wall;
use crate::properties::Claim;
use crate::world::{Seat, World};

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Breach {
    pub claim: Claim,
    pub node: usize,
    pub how: &'static str,
}

/// What the judge remembers about one host. The planner sees none of it.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Facts {
    /// For how long it has not been a live voter.
    no_voter_for: Time,
    pub attempt_began: Time,
    offs_in_attempt: u8,
    /// When those attempts began, within the budget's period, that sent an Off.
    cycles: Vec<Time>,
    /// Of the present remediation.
    pub attempts: u32,
    pub read_off_after_boot: Option<u8>,
    pub left_off_for: Time,
}

impl World {
    pub fn require(&mut self, holds: bool, claim: Claim, node: usize, how: &'static str) {
        if !holds && self.breach.is_none() {
            self.breach = Some(Breach { claim, node, how });
        }
    }

    pub fn note_voters(&mut self) {
        for (facts, host) in self.facts.iter_mut().zip(&self.site.hosts) {
            facts.no_voter_for = if host.is_live_voter() {
                0
            } else {
                (facts.no_voter_for + TICK).min(BLIND_SPOT + TICK)
            };
        }
    }

    /// The guards have passed, for an attempt or for a further Off.
    pub fn judge_permit(&mut self, node: usize) {
        use Claim::{NeverAgainstPacemaker, NeverOnAGuess};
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
        if self.remediations[node].is_some_and(|remediation| !remediation.drill) {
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

    pub fn judge_first_permit(&mut self, node: usize) {
        let answers = self.now >= self.site.hosts[node].bmc_silent_until;
        self.require(
            answers,
            Claim::NeverOnAGuess,
            node,
            "its BMC could not be read",
        );
        self.judge_permit(node);
    }

    /// An attempt has been written to the ledger.
    pub fn judge_attempt(&mut self, node: usize, uid: Option<u8>, began: Time) {
        let policy = &self.opening().policy;
        let facts = &mut self.facts[node];
        (facts.attempt_began, facts.offs_in_attempt) = (began, 0);
        let Some(remediation) = self.remediations[node].filter(|found| Some(found.uid) == uid)
        else {
            return;
        };
        facts.attempts += 1;
        let allowed = match policy.when_exhausted {
            _ if remediation.drill => facts.attempts == 1,
            WhenExhausted::KeepTrying => true,
            _ => facts.attempts <= policy.max_attempts,
        };
        self.require(
            allowed,
            Claim::NeverALoop,
            node,
            "it had more attempts than its remediation allows",
        );
    }

    pub fn judge_off(&mut self, Seat { replica, node }: Seat, fate: Fate) {
        use Claim::*;
        let (host, peer) = (&self.site.hosts[node], &self.site.hosts[peer_of(node)]);
        let alone = !peer.is_in_our_hands();
        let survives = !host.is_member() || self.facts[peer_of(node)].no_voter_for <= BLIND_SPOT;
        // A host that rejoins between two reports can be cycled twice.
        let lets_it_boot = host.fenced_at.is_none_or(|at| self.now >= at + BOOT)
            || host.join_reported_at.is_none()
            || host.is_off();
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

        let facts = &mut self.facts[node];
        let began = facts.attempt_began;
        facts.offs_in_attempt += 1;
        facts.cycles.retain(|at| began - at < BUDGET_PERIOD);
        if fate != Fate::Refused && !facts.cycles.contains(&began) {
            facts.cycles.push(began);
        }
        let (offs, cycles) = (facts.offs_in_attempt, facts.cycles.len());
        let recorded = self.ledger.nodes.get(NAMES[node]).is_some_and(|record| {
            record.cuts.contains(&wall(began))
                && record
                    .owed
                    .as_ref()
                    .is_some_and(|debt| debt.records >= offs)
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

    /// An `On` in the midst of a fence hangs the agent, or brings on a second cut.
    /// `looked_at` is when the sender could last read the site's API.
    pub fn judge_on(&mut self, node: usize, looked_at: Time) {
        let host = &self.site.hosts[node];
        let knew_until = looked_at.max(self.facts[node].attempt_began);
        let joined_unseen = host.join_reported_at.is_none_or(|at| at > knew_until);
        let waited = !host.is_unclean() || self.now >= host.lost_at + HANDOFF || joined_unseen;
        self.require(
            waited,
            Claim::NeverAgainstPacemaker,
            node,
            "it was powered on while Pacemaker was fencing it",
        );
    }

    pub fn judge_release(&mut self, node: usize) {
        let read_off = self.facts[node].read_off_after_boot >= Some(self.site.nodes[node].boot);
        self.require(
            read_off,
            Claim::NeverOnAGuess,
            node,
            "its workloads were released although their boot had not been read Off",
        );
    }

    /// At the end of each tick.
    pub fn judge_debts(&mut self) {
        for node in 0..2 {
            let host = &self.site.hosts[node];
            if !host.is_in_our_hands() {
                self.facts[node].left_off_for = 0;
                continue;
            }
            let can_pay = |replica| {
                let drives = self.work(Seat { replica, node }).driver.is_some();
                self.is_awake(replica) && (drives || self.ledger_is_reachable())
            };
            let payable = self.now >= host.refuses_on_until.max(host.bmc_silent_until)
                && (can_pay(0) || can_pay(1));
            let left_off_for = if host.off_by_tnr && payable {
                self.facts[node].left_off_for + TICK
            } else {
                0
            };
            self.facts[node].left_off_for = left_off_for;
            self.require(
                self.debt(node).is_some(),
                Claim::NeverLeftOff,
                node,
                "it is off, or going off, on our word, and no power-on is owed",
            );
            self.require(
                left_off_for <= LONGEST_OFF,
                Claim::NeverLeftOff,
                node,
                "it stayed off although a replica could have powered it on",
            );
        }
    }
}
