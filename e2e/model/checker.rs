//! The world as stateright sees it.

use stateright::{Model, Property};

use crate::assumptions::Time;
use crate::faults::Fault;
use crate::properties::{invariants, milestones};
use crate::scenarios::SCENARIOS;
use crate::world::World;

/// Every history with at most this many faults, none of them later than `faults_until`.
#[derive(Clone, Copy, Debug)]
pub struct Histories {
    pub faults: u8,
    pub faults_until: Time,
}

/// What happens next in a history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    Proceed,
    Inject(Fault),
}

impl World {
    /// Takes one step.
    pub fn choose(&mut self, choice: Choice) {
        self.milestones.clear();
        match choice {
            Choice::Proceed => self.proceed(),
            Choice::Inject(fault) => self.inject(fault),
        }
    }

    /// Plays a history again from its first state, in words.
    pub fn replay(mut self, choices: impl IntoIterator<Item = Choice>) -> String {
        self.start_recording();
        choices.into_iter().for_each(|choice| self.choose(choice));
        self.render()
    }
}

impl Model for Histories {
    type State = World;
    type Action = Choice;

    fn init_states(&self) -> Vec<World> {
        (0..SCENARIOS.len())
            .map(|scenario| World::new(scenario, self.faults, self.faults_until))
            .collect()
    }

    fn actions(&self, world: &World, choices: &mut Vec<Choice>) {
        if !world.is_over() {
            choices.push(Choice::Proceed);
            choices.extend(world.possible_faults().into_iter().map(Choice::Inject));
        }
    }

    fn next_state(&self, world: &World, choice: Choice) -> Option<World> {
        let mut world = world.clone();
        world.choose(choice);
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        [invariants(), milestones()].into_iter().flatten().collect()
    }
}
