//! When a history is over, and whether it got there in time.

use tnr::api::{Phase, Status};
use tnr::plan::Reason;

use crate::assumptions::*;
use crate::host::{Host, NAMES, peer_of};
use crate::observe::wall;
use crate::properties::{Invariant, Milestone};
use crate::remediation::Remediation;
use crate::world::World;

/// The ways in which a history may end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ending {
    /// Both hosts are healthy, and no open remediation, owed power-on or taint is left.
    Recovered,
    /// The policy allowed no further attempt.
    Exhausted,
    /// Both hosts failed, so there was no survivor to act from or for.
    Stranded,
}

/// What the checks of progress remember.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Liveness {
    /// The hosts that have failed by themselves, or that somebody asked to have cycled.
    pub troubled: [bool; 2],
    without_survivor_for: Time,
    /// In each installation, each node's hold, and for how long it has had no cause.
    holds: [[Option<(Reason, Time)>; 2]; 2],
}

impl Liveness {
    pub fn new(hosts: &[Host; 2]) -> Self {
        Self {
            troubled: hosts.each_ref().map(|host| !host.is_healthy()),
            without_survivor_for: 0,
            holds: [[None; 2]; 2],
        }
    }
}

impl World {
    /// Follows the holds, as a remediation's status shows them.
    pub fn record_status(&mut self, remediation: &Remediation, status: &Status) {
        let node = remediation.node;
        if status.phase.is_some_and(Phase::is_final) && remediation.drill {
            self.reach(Milestone::DrillFinished);
        }
        if self.own.open_remediation(node).map(|it| it.uid) != Some(remediation.uid) {
            return;
        }
        let before = self.liveness.holds[self.own.number][node].take();
        let Some(hold) = status.hold() else { return };
        let reason = hold.reason.parse::<Reason>().expect("the name of a guard");
        let unchanged = before.filter(|(before, _)| *before == reason);
        self.liveness.holds[self.own.number][node] = unchanged.or(Some((reason, 0)));
        if unchanged.is_none() {
            self.reach(Milestone::Held(reason));
            if reason == Reason::HostBusy {
                self.histories[node].held_as_busy_at = self.now;
            }
            self.log(format_args!(
                "{} is held by {reason}: {}",
                NAMES[node], hold.message
            ));
        }
    }

    fn check_holds(&mut self) {
        for node in 0..2 {
            let hold = self.liveness.holds[self.own.number][node].take();
            let (Some((reason, idle_for)), Some(_)) = (hold, self.own.open_remediation(node))
            else {
                continue;
            };
            let idle_for = if self.has_cause(node, reason) {
                0
            } else {
                idle_for + TICK
            };
            self.liveness.holds[self.own.number][node] = Some((reason, idle_for));
            let invariant = match reason {
                Reason::HostBusy => Invariant::BusyHoldEnds,
                _ => Invariant::HoldsEnd,
            };
            self.require(
                idle_for <= MAX_IDLE_HOLD,
                invariant,
                node,
                "its hold has outlasted its cause",
            );
        }
    }

    /// At the end of each tick: no hold outlasts its cause, and the history ends in time.
    pub fn check_progress(&mut self) {
        self.in_each_installation(Self::check_holds);
        let has_survivor = self.site.has_quorum() && self.site.hosts.iter().any(Host::is_healthy);
        self.liveness.without_survivor_for = if has_survivor {
            0
        } else {
            self.liveness.without_survivor_for + TICK
        };
        self.ending = self.how_it_ends();
        let in_time = self.now < self.faults_until + MAX_RECOVERY;
        self.require(
            in_time,
            Invariant::SiteRecovers,
            1,
            "the faults stopped long ago, and the site has not recovered",
        );
    }

    fn how_it_ends(&self) -> Option<Ending> {
        if self.liveness.without_survivor_for >= STRANDED_AFTER
            && self.liveness.troubled == [true; 2]
        {
            return Some(Ending::Stranded);
        }
        let mut work = self.replicas.iter().flat_map(|replica| &replica.work);
        if (0..2).any(|node| self.is_owed(node))
            || work.any(|work| work.driver.is_some() || work.pending_start.is_some())
        {
            return None;
        }
        let exhausted = |node: usize| {
            self.own.open_remediation(node).is_some_and(|open| {
                open.status.phase == Some(Phase::Exhausted)
                    && open.true_attempts >= self.scenario().policy.max_attempts
            })
        };
        let recovered = |node: usize| {
            let known = &self.site.nodes[node];
            self.site.hosts[node].is_healthy()
                && known.ready
                && !known.tainted
                && self
                    .installations()
                    .all(|it| it.open_remediation(node).is_none())
        };
        if exhausted(0) || exhausted(1) {
            Some(Ending::Exhausted)
        } else {
            (recovered(0) && recovered(1)).then_some(Ending::Recovered)
        }
    }

    /// Whether what a hold waits for is really still so.
    fn has_cause(&self, node: usize, reason: Reason) -> bool {
        let site = &self.site;
        let now = self.now;
        // Each installation dates what it sees for itself, and the other then counts from that too.
        let all_can_look = self.installations().all(|installation| {
            (0..2).any(|replica| {
                self.is_working(replica)
                    && self.belongs_to(replica, installation)
                    && !self.runs_on(replica, node)
            })
        });
        if !site.api_is_up(now) || !self.ledger_is_reachable() || !all_can_look {
            return true;
        }
        let host = &site.hosts[node];
        let peer = &site.hosts[peer_of(node)];
        let no_news = now < site.collector_stalled_until || site.sample.is_none();
        no_news
            || match reason {
                Reason::Paused => now < self.own.paused_until,
                Reason::NodeLooksHealthy => {
                    host.is_healthy() && !site.nodes[node].tainted && now < host.disturbed_at + BOOT
                }
                Reason::Duplicate => self.own.owed(node).is_some(),
                Reason::OtherNodeInProgress => self.own.owed(peer_of(node)).is_some(),
                // A lock whose ledger has been lost lasts until it lapses.
                Reason::OtherInstallation => (0..2).any(|node| {
                    let lock = site.records[node].lock.as_ref();
                    let lifetime = wall(now)..=wall(now + LOCK_LASTS);
                    self.is_owed(node) || lock.is_some_and(|it| lifetime.contains(&it.until))
                }),
                Reason::InMaintenance => now < site.maintenance_until,
                Reason::PacemakerFencing => host.is_unclean() || peer.is_unclean(),
                Reason::PeerUnhealthy => {
                    !peer.is_healthy() || self.own.open_remediation(peer_of(node)).is_some()
                }
                Reason::PeerNotVoter => !peer.is_live_voter() || now < peer.disturbed_at + BOOT,
                Reason::FencingUnavailable => now < site.fence_broken_until,
                Reason::StillBooting => {
                    let had_work = host.work.as_ref().is_some_and(|it| now - BOOT < it.end);
                    now < host.disturbed_at + BOOT || self.own.owed(node).is_some() || had_work
                }
                Reason::HostBusy => {
                    host.is_busy(now) && now < self.histories[node].held_as_busy_at + HOST_BUSY
                }
                Reason::BudgetSpent => now < self.histories[node].attempt_began + BUDGET_PERIOD,
                Reason::BmcUnavailable => now < host.bmc_silent_until,
                // The rest only wait for a sample.
                _ => false,
            }
    }
}
