//! Runs the real planner of `tnr rescue` against a model of one host, its peer and Pacemaker.
//!
//! A history has a few faults at any point, also between the steps of a round. Each then runs on
//! without faults, and must end with the site back unless something is meant to keep it down.
//! `split` has two hosts that both run the planner.

mod split;
mod world;

use stateright::{Checker, HasDiscoveries, Model, Property};

use self::world::{FAULTS, Fault, Outage, World};

/// The steps during which a fault may come.
const HORIZON: u8 = 14;

struct Rescues {
    faults: u8,
}

/// A world, and how much of the search it has used up.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct State {
    world: World,
    steps: u8,
    faults: u8,
}

impl Model for Rescues {
    type State = State;
    /// A fault, or the service's next step.
    type Action = Option<Fault>;

    fn init_states(&self) -> Vec<State> {
        let state = |outage| State {
            world: World::new(outage),
            steps: 0,
            faults: 0,
        };
        Vec::from(Outage::ALL.map(state))
    }

    fn actions(&self, state: &State, actions: &mut Vec<Self::Action>) {
        if state.steps < HORIZON && state.faults < self.faults {
            actions.push(None);
            actions.extend(FAULTS.map(Some));
        }
    }

    fn next_state(&self, state: &State, action: Self::Action) -> Option<State> {
        let mut next = state.clone();
        match action {
            None => {
                next.world.step();
                next.steps += 1;
            }
            Some(fault) => {
                next.world.suffer(fault);
                next.faults += 1;
            }
        }
        (next.world != state.world).then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always("promises", |_, state: &State| {
            match (state.world.ending().broken, only()) {
                (broken, Some(only)) => !broken.contains(only.as_str()),
                (broken, None) => broken.is_empty(),
            }
        })]
    }
}

/// The one property that `mutate.sh` expects to be broken.
fn only() -> Option<String> {
    std::env::var("TNR_PROPERTY").ok()
}

#[test]
fn rescue_keeps_its_promises() {
    let faults = if crate::is_long_run() { 2 } else { 1 };
    let checker = Rescues { faults }.checker();
    let checker = checker.finish_when(HasDiscoveries::Any).spawn_bfs().join();
    println!("{} states", checker.unique_state_count());
    if let Some(path) = checker.discovery("promises") {
        let first = path.clone().into_states().remove(0).world.outage;
        let broken = path.last_state().world.ending().broken;
        let history = path.into_actions();
        for property in broken {
            println!("violated: {property}: {first:?}, then {history:?}");
        }
        panic!("a promise is broken");
    }
}

#[test]
fn the_modelled_outages_use_up_the_budget_and_the_retries() {
    let ending = |outage| World::new(outage).ending();
    assert_eq!(ending(Outage::PowerLoss).wakes.len(), 1);
    assert_eq!(ending(Outage::CleanShutdown).wakes.len(), 1);
    assert_eq!(ending(Outage::PeerKeepsDying).wakes.len(), 3);
    assert_eq!(ending(Outage::BusyBmc).retries.len(), 1);
    assert_eq!(ending(Outage::FenceAlwaysFails).retries.len(), 5);
}
