//! The whole state, and the order in which its parts take their turns.

use std::sync::Arc;

use tnr::api::ledger::Ledger;

use crate::assumptions::{LONG_AGO, TICK, Time};
use crate::driver::RequestOutcome;
use crate::host::Host;
use crate::observe::wall;
use crate::progress::{Ending, Liveness};
use crate::promises::{HostHistory, Violation};
use crate::properties::Milestone;
use crate::remediation::Remediation;
use crate::replica::Replica;
use crate::scenarios::{Placement, Requester, SCENARIOS, Scenario};
use crate::site::Site;
use crate::timeline::Timeline;

/// What happens next. Both replicas decide before either records, so they race for the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Turn {
    Clock,
    Reconciles,
    Record(WorkerId),
    Takeovers,
    Drive(WorkerId),
}

/// One replica's work on one node.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct WorkerId {
    pub replica: usize,
    pub node: usize,
}

impl WorkerId {
    const FIRST: Self = Self {
        replica: 0,
        node: 0,
    };

    fn following(self) -> Option<Self> {
        match (self.replica, self.node) {
            (replica, 0) => Some(Self { replica, node: 1 }),
            (0, _) => Some(Self {
                replica: 1,
                node: 0,
            }),
            _ => None,
        }
    }

    fn all() -> impl Iterator<Item = Self> {
        std::iter::successors(Some(Self::FIRST), |worker| worker.following())
    }
}

/// One state of the model: the site, the API objects, the replicas, and what the checks remember.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct World {
    scenario: usize,
    pub now: Time,
    pub turn: Turn,
    pub faults_left: u8,
    pub faults_until: Time,
    /// The ledger has been deleted or restored in this tick, so no further fault strikes in it.
    pub ledger_just_lost: bool,
    pub site: Site,
    pub ledger: Ledger,
    pub ledger_exists: bool,
    pub ledgers_deleted: u8,
    /// The ledger just before and just after the latest attempt began, while a fault can restore it.
    pub backups: Option<Arc<[Ledger; 2]>>,
    /// Oldest first.
    pub remediations: Vec<Remediation>,
    pub remediations_made: u8,
    pub paused_until: Time,
    pub management_down_until: Time,
    pub replicas: [Replica; 2],
    pub histories: [HostHistory; 2],
    pub liveness: Liveness,
    pub violation: Option<Violation>,
    pub ending: Option<Ending>,
    /// Those of the latest step only, so that they do not tell equal states apart for long.
    pub milestones: Vec<Milestone>,
    pub timeline: Timeline,
}

impl World {
    pub fn new(scenario: usize, faults: u8, faults_until: Time) -> Self {
        let hosts = [Host::healthy(), SCENARIOS[scenario].node_b.clone()];
        let mut world = Self {
            scenario,
            now: -TICK,
            turn: Turn::Clock,
            faults_left: faults,
            faults_until,
            ledger_just_lost: false,
            liveness: Liveness::new(&hosts),
            site: Site::new(hosts),
            ledger: Ledger::default(),
            ledger_exists: true,
            ledgers_deleted: 0,
            backups: None,
            remediations: Vec::new(),
            remediations_made: 0,
            paused_until: LONG_AGO,
            management_down_until: LONG_AGO,
            replicas: Default::default(),
            histories: Default::default(),
            violation: None,
            ending: None,
            milestones: Vec::new(),
            timeline: Timeline::default(),
        };
        // tnr has seen both nodes before, so it can tell a new boot from an old one.
        world.apply_ledger_sync(wall(world.now));
        if world.scenario().requester == Requester::Driller {
            world.create_remediation(0).drill = true;
            world.create_remediation(1).drill = true;
            world.liveness.troubled = [true; 2];
        }
        world
    }

    pub fn scenario(&self) -> &'static Scenario {
        &SCENARIOS[self.scenario]
    }

    pub fn is_over(&self) -> bool {
        self.violation.is_some() || self.ending.is_some()
    }

    pub fn is_on_the_nodes(&self) -> bool {
        matches!(self.scenario().placement, Placement::OnTheNodes)
    }

    pub fn runs_on(&self, replica: usize, node: usize) -> bool {
        replica == node && self.is_on_the_nodes()
    }

    pub fn ledger_is_reachable(&self) -> bool {
        if self.is_on_the_nodes() {
            self.site.api_is_up(self.now)
        } else {
            self.now >= self.management_down_until
        }
    }

    /// Runs to the next point at which a fault could strike, and at most to the next tick.
    pub fn proceed(&mut self) {
        loop {
            self.take_turn();
            self.reap_replicas();
            self.log_changes();
            if self.is_over() || self.turn == Turn::Reconciles || self.is_mid_step() {
                break;
            }
        }
        // No decision reads the history, and without it more states are equal.
        self.ledger.history.clear();
    }

    /// Whether a replica is at a point where a fault may strike within the tick.
    fn is_mid_step(&self) -> bool {
        self.faults_left > 0
            && match self.turn {
                Turn::Record(worker) => {
                    self.is_awake(worker.replica) && self.work(worker).pending_start.is_some()
                }
                Turn::Drive(worker) => {
                    let driver = self.work(worker).driver.as_ref();
                    self.is_awake(worker.replica) && driver.is_some_and(|it| it.is_exposed())
                }
                _ => false,
            }
    }

    fn take_turn(&mut self) {
        self.turn = match self.turn {
            Turn::Clock => {
                self.tick();
                Turn::Reconciles
            }
            Turn::Reconciles => {
                self.sync_ledger();
                WorkerId::all().for_each(|worker| self.reconcile_all(worker));
                Turn::Record(WorkerId::FIRST)
            }
            Turn::Record(worker) => {
                self.record_start(worker);
                worker.following().map_or(Turn::Takeovers, Turn::Record)
            }
            Turn::Takeovers => {
                WorkerId::all().for_each(|worker| self.observe_lease(worker));
                Turn::Drive(WorkerId::FIRST)
            }
            Turn::Drive(worker) => {
                if self.drive(worker, RequestOutcome::Obeyed) {
                    return;
                }
                worker.following().map_or(Turn::Clock, Turn::Drive)
            }
        };
    }

    fn tick(&mut self) {
        self.check_owed();
        self.check_progress();
        if self.is_over() {
            return;
        }
        self.now += TICK;
        self.ledger_just_lost = false;
        if self.now > self.faults_until {
            self.faults_left = 0;
        }
        if self.faults_left == 0 {
            self.backups = None;
        }
        self.site.tick(self.now);
        self.record_voters();
        self.reap_replicas();
        self.wake_replicas();
        if self.ledger_is_reachable() && self.site.api_is_up(self.now) {
            (0..2).for_each(|node| self.run_health_check(node));
        }
    }

    /// Records that this step did something that some history must do.
    pub fn reach(&mut self, milestone: Milestone) {
        self.milestones.push(milestone);
    }
}
