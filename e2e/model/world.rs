//! The whole state, and the order in which its parts take their turns.

use crate::assumptions::{LONG_AGO, TICK, Time};
use crate::driver::RequestOutcome;
use crate::host::Host;
use crate::installation::Installation;
use crate::observe::wall;
use crate::progress::{Ending, Liveness};
use crate::promises::{HostHistory, Violation};
use crate::properties::Milestone;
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
    /// The installation whose turn it is. Between steps that is the first, which faults strike.
    pub own: Installation,
    pub other: Option<Box<Installation>>,
    pub remediations_made: u8,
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
            own: Installation::new(0),
            other: (SCENARIOS[scenario].placement == Placement::TwoInstallations)
                .then(|| Box::new(Installation::new(1))),
            remediations_made: 0,
            management_down_until: LONG_AGO,
            replicas: Default::default(),
            histories: Default::default(),
            violation: None,
            ending: None,
            milestones: Vec::new(),
            timeline: Timeline::default(),
        };
        // tnr has seen both nodes before, so it can tell a new boot from an old one.
        world.in_each_installation(|world| world.apply_ledger_sync(wall(world.now)));
        if world.scenario().requester == Requester::Driller {
            for node in 0..2 {
                world.turn_to(node);
                world.create_remediation(node).drill = true;
            }
            world.turn_to(0);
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
            self.turn_to(0);
            self.reap_replicas();
            self.log_changes();
            if self.is_over() || self.turn == Turn::Reconciles || self.is_mid_step() {
                break;
            }
        }
        // No decision reads the history, and without it more states are equal.
        self.in_each_installation(|world| world.own.ledger.history.clear());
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
            self.in_each_installation(|world| world.own.backups = None);
        }
        self.site.tick(self.now);
        self.record_voters();
        self.reap_replicas();
        self.wake_replicas();
        if self.ledger_is_reachable() && self.site.api_is_up(self.now) {
            self.in_each_installation(|world| (0..2).for_each(|node| world.run_health_check(node)));
        }
    }

    /// Records that this step did something that some history must do.
    pub fn reach(&mut self, milestone: Milestone) {
        self.milestones.push(milestone);
    }
}
