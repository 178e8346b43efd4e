//! When a history is over, and whether it got there in time.

use tnr::api::status::Phase;
use tnr::plan::{Reason, Step};

use crate::assumptions::*;
use crate::host::{Host, NAMES, peer_of};
use crate::properties::Claim;
use crate::properties::Milestone;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ending {
    /// Both hosts are healthy, and no remediation, debt or taint is left.
    Recovered,
    /// The policy allowed no further attempt.
    Exhausted,
    /// Both hosts failed, so there was no survivor to act from or for.
    Stranded,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Watch {
    /// The hosts that have failed by themselves, or that somebody asked to have cycled.
    pub troubled: [bool; 2],
    without_survivor_for: Time,
    /// Each node's hold, and for how long it has had no cause.
    holds: [Option<(Reason, Time)>; 2],
}

impl Watch {
    pub fn new(hosts: &[Host; 2]) -> Self {
        Self {
            troubled: hosts.each_ref().map(|host| !host.is_healthy()),
            without_survivor_for: 0,
            holds: [None; 2],
        }
    }
}

impl World {
    pub fn note_verdict(&mut self, node: usize, step: &Step) {
        let before = self.watch.holds[node].take();
        let Step::Hold(hold) = step else { return };
        let unchanged = before.filter(|(reason, _)| *reason == hold.reason);
        self.watch.holds[node] = unchanged.or(Some((hold.reason, 0)));
        if unchanged.is_none() {
            self.reach(Milestone::Held(hold.reason));
            self.tell(format_args!(
                "{} is held by {}: {}",
                NAMES[node], hold.reason, hold.message
            ));
        }
    }

    /// At the end of each tick.
    pub fn judge_progress(&mut self) {
        for node in 0..2 {
            let Some((reason, idle_for)) = self.watch.holds[node]
                .take()
                .filter(|_| self.remediations[node].is_some())
            else {
                continue;
            };
            let idle_for = if self.has_cause(node, reason) {
                0
            } else {
                idle_for + TICK
            };
            self.watch.holds[node] = Some((reason, idle_for));
            self.require(
                idle_for <= LONGEST_IDLE_HOLD,
                Claim::HoldsEnd,
                node,
                "its hold has outlasted its cause",
            );
        }
        let has_survivor = self.site.has_quorum() && self.site.hosts.iter().any(Host::is_healthy);
        self.watch.without_survivor_for = if has_survivor {
            0
        } else {
            self.watch.without_survivor_for + TICK
        };
        self.ending = self.how_it_ends();
        let in_time = self.now < self.faults_until + LONGEST_RECOVERY;
        self.require(
            in_time,
            Claim::SiteRecovers,
            1,
            "the faults stopped long ago, and the site has not recovered",
        );
    }

    fn how_it_ends(&self) -> Option<Ending> {
        if self.watch.without_survivor_for >= STRANDED_AFTER && self.watch.troubled == [true; 2] {
            return Some(Ending::Stranded);
        }
        let mut work = self.replicas.iter().flat_map(|replica| &replica.work);
        if self.ledger.debts().next().is_some()
            || work.any(|work| work.driver.is_some() || work.intent.is_some())
        {
            return None;
        }
        let exhausted = |node: usize| {
            self.remediations[node].is_some_and(|found| found.phase == Some(Phase::Exhausted))
                && self.facts[node].attempts >= self.opening().policy.max_attempts
        };
        let recovered = |node: usize| {
            let known = &self.site.nodes[node];
            self.site.hosts[node].is_healthy()
                && known.ready
                && !known.tainted
                && self.remediations[node].is_none()
        };
        if exhausted(0) || exhausted(1) {
            Some(Ending::Exhausted)
        } else {
            (recovered(0) && recovered(1)).then_some(Ending::Recovered)
        }
    }

    fn has_cause(&self, node: usize, reason: Reason) -> bool {
        let (site, now) = (&self.site, self.now);
        let can_look = |replica| self.is_awake(replica) && !self.runs_on(replica, node);
        if !site.api_is_up(now) || !self.ledger_is_reachable() || !(can_look(0) || can_look(1)) {
            return true;
        }
        let (host, peer) = (&site.hosts[node], &site.hosts[peer_of(node)]);
        let no_news = now < site.collector_stalled_until || site.sample.is_none();
        no_news
            || match reason {
                Reason::Paused => now < self.paused_until,
                Reason::NodeLooksHealthy => {
                    host.is_healthy() && !site.nodes[node].tainted && now < host.disturbed_at + BOOT
                }
                Reason::Duplicate => self.debt(node).is_some(),
                Reason::OtherNodeInProgress => self.debt(peer_of(node)).is_some(),
                Reason::InMaintenance => now < site.maintenance_until,
                Reason::PacemakerFencing => host.is_unclean() || peer.is_unclean(),
                Reason::PeerUnhealthy => {
                    !peer.is_healthy() || self.remediations[peer_of(node)].is_some()
                }
                Reason::PeerNotVoter => !peer.is_live_voter() || now < peer.disturbed_at + BOOT,
                Reason::FencingUnavailable => now < site.fence_broken_until,
                Reason::StillBooting => now < host.disturbed_at + BOOT || self.debt(node).is_some(),
                Reason::BudgetSpent => now < self.facts[node].attempt_began + BUDGET_PERIOD,
                Reason::BmcUnavailable => now < host.bmc_silent_until,
                // The rest only wait for a sample.
                _ => false,
            }
    }
}
