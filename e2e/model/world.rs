//! The whole state, and the order in which its parts take their turns.

use tnr::api::ledger::Ledger;
use tnr::api::status::Phase;

use crate::assumptions::{LONG_AGO, TICK, Time};
use crate::driver::Next;
use crate::host::{Host, NAMES};
use crate::openings::{OPENINGS, Opening, Placement, Requester};
use crate::progress::{Ending, Watch};
use crate::promises::{Breach, Facts};
use crate::properties::Milestone;
use crate::replica::Replica;
use crate::site::Site;
use crate::story::Story;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Remediation {
    pub uid: u8,
    pub created_at: Time,
    pub drill: bool,
    pub finalizer: bool,
    pub deleting: bool,
    pub phase: Option<Phase>,
    pub attempts: u32,
}

/// What happens next. Both replicas decide before either records, so they race for the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Turn {
    Clock,
    Passes,
    Record(Seat),
    Takeovers,
    Drive(Seat),
}

/// One replica's work on one node.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Seat {
    pub replica: usize,
    pub node: usize,
}

impl Seat {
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
        std::iter::successors(Some(Self::FIRST), |seat| seat.following())
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct World {
    opening: usize,
    pub now: Time,
    pub turn: Turn,
    pub faults_left: u8,
    pub faults_until: Time,
    pub site: Site,
    pub ledger: Ledger,
    pub remediations: [Option<Remediation>; 2],
    remediations_made: u8,
    pub paused_until: Time,
    pub management_down_until: Time,
    pub replicas: [Replica; 2],
    pub facts: [Facts; 2],
    pub watch: Watch,
    pub breach: Option<Breach>,
    pub ending: Option<Ending>,
    /// Those of the latest step only, so that they do not tell equal states apart for long.
    pub milestones: Vec<Milestone>,
    pub story: Story,
}

impl World {
    pub fn new(opening: usize, faults: u8, faults_until: Time) -> Self {
        let hosts = [Host::healthy(), OPENINGS[opening].node_b.clone()];
        let mut world = Self {
            opening,
            now: -TICK,
            turn: Turn::Clock,
            faults_left: faults,
            faults_until,
            watch: Watch::new(&hosts),
            site: Site::new(hosts),
            ledger: Ledger::default(),
            remediations: [None; 2],
            remediations_made: 0,
            paused_until: LONG_AGO,
            management_down_until: LONG_AGO,
            replicas: Default::default(),
            facts: Default::default(),
            breach: None,
            ending: None,
            milestones: Vec::new(),
            story: Story::default(),
        };
        // tnr has seen both nodes before, so it can tell a new boot from an old one.
        world.note_nodes();
        if world.opening().requester == Requester::Driller {
            world.request(0, true);
            world.request(1, true);
            world.watch.troubled = [true; 2];
        }
        world
    }

    pub fn opening(&self) -> &'static Opening {
        &OPENINGS[self.opening]
    }

    pub fn is_over(&self) -> bool {
        self.breach.is_some() || self.ending.is_some()
    }

    pub fn is_on_the_nodes(&self) -> bool {
        matches!(self.opening().placement, Placement::OnTheNodes)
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
            self.bury_replicas();
            self.tell_changes();
            if self.is_over() || self.turn == Turn::Passes || self.is_mid_step() {
                break;
            }
        }
        // No decision reads the history, and without it more states are equal.
        self.ledger.history.clear();
    }

    fn is_mid_step(&self) -> bool {
        self.faults_left > 0
            && match self.turn {
                Turn::Record(seat) => {
                    self.is_awake(seat.replica) && self.work(seat).intent.is_some()
                }
                Turn::Drive(seat) => {
                    self.is_awake(seat.replica) && self.next_of(seat).is_some_and(Next::is_exposed)
                }
                _ => false,
            }
    }

    fn take_turn(&mut self) {
        self.turn = match self.turn {
            Turn::Clock => {
                self.tick();
                Turn::Passes
            }
            Turn::Passes => {
                self.keep_house();
                Seat::all().for_each(|seat| self.pass(seat));
                Turn::Record(Seat::FIRST)
            }
            Turn::Record(seat) => {
                self.record(seat);
                seat.following().map_or(Turn::Takeovers, Turn::Record)
            }
            Turn::Takeovers => {
                Seat::all().for_each(|seat| self.look_for_lapsed_lease(seat));
                Turn::Drive(Seat::FIRST)
            }
            Turn::Drive(seat) => {
                if self.drive(seat) {
                    return;
                }
                seat.following().map_or(Turn::Clock, Turn::Drive)
            }
        };
    }

    fn tick(&mut self) {
        self.judge_debts();
        self.judge_progress();
        if self.is_over() {
            return;
        }
        self.now += TICK;
        if self.now > self.faults_until {
            self.faults_left = 0;
        }
        self.site.tick(self.now);
        self.note_voters();
        self.bury_replicas();
        self.wake_replicas();
        if self.ledger_is_reachable() && self.site.api_is_up(self.now) {
            (0..2).for_each(|node| self.check_health(node));
        }
    }

    fn check_health(&mut self, node: usize) {
        let by_checker = self.opening().requester == Requester::HealthChecker;
        match (self.site.nodes[node].ready, self.remediations[node]) {
            (false, None) => self.request(node, false),
            (true, Some(_)) if by_checker => self.delete_remediation(node),
            _ => {}
        }
    }

    fn request(&mut self, node: usize, drill: bool) {
        self.remediations_made += 1;
        self.remediations[node] = Some(Remediation {
            uid: self.remediations_made,
            created_at: self.now,
            drill,
            finalizer: false,
            deleting: false,
            phase: None,
            attempts: 0,
        });
        self.facts[node].attempts = 0;
        self.tell(format_args!("a remediation of {} is created", NAMES[node]));
    }

    pub fn delete_remediation(&mut self, node: usize) {
        match &mut self.remediations[node] {
            Some(remediation) if remediation.finalizer => remediation.deleting = true,
            slot => *slot = None,
        }
    }

    pub fn reach(&mut self, milestone: Milestone) {
        self.milestones.push(milestone);
    }
}
