//! Runs the real planner against a model of a site: `docs/development/verification.md` says what that proves.
//! `TNR_VERIFY=1` makes both tests go much further.

mod assumptions;
mod checker;
mod driver;
mod faults;
mod host;
mod installation;
mod observe;
mod progress;
mod promises;
mod properties;
mod reconcile;
mod remediation;
mod replica;
mod rescue;
mod scenarios;
mod site;
mod timeline;
mod world;

use std::collections::BTreeMap;

use stateright::{Checker, Expectation, HasDiscoveries, Model};

use crate::checker::{Choice, Histories};
use crate::progress::Ending;
use crate::world::World;

fn is_long_run() -> bool {
    std::env::var_os("TNR_VERIFY").is_some_and(|value| value == "1")
}

/// When the search stops early: at the first violation, or at one of the property that
/// `TNR_PROPERTY` names. A mutation may break several, and which one the threads meet first varies.
fn stop_condition(histories: &Histories) -> HasDiscoveries {
    let Ok(wanted) = std::env::var("TNR_PROPERTY") else {
        return HasDiscoveries::AnyFailures;
    };
    let mut names = histories.properties().into_iter().map(|it| it.name);
    let name = names.find(|name| *name == wanted);
    HasDiscoveries::AnyOf([name.expect("TNR_PROPERTY names no property")].into())
}

#[test]
fn search_finds_no_broken_promise() {
    let histories = Histories {
        faults: if is_long_run() { 2 } else { 1 },
        faults_until: if is_long_run() { 340 } else { 300 },
    };
    let checker = histories
        .checker()
        .threads(std::thread::available_parallelism().map_or(1, usize::from))
        .finish_when(stop_condition(&histories))
        .spawn_dfs()
        .join();
    let mut found = checker.discoveries();
    let (mut timelines, mut unreached) = (String::new(), Vec::new());
    for property in histories.properties() {
        match (property.expectation, found.remove(property.name)) {
            (Expectation::Always, Some(path)) => {
                let steps = path.into_vec();
                let first = steps[0].0.clone();
                timelines += &first.replay(steps.into_iter().filter_map(|(_, choice)| choice));
            }
            (Expectation::Sometimes, None) => unreached.push(property.name),
            _ => {}
        }
    }
    let states = checker.unique_state_count();
    println!("{histories:?}: {states} unique states");
    assert!(timelines.is_empty(), "\n{timelines}");
    assert!(unreached.is_empty(), "no history reaches {unreached:?}");
    assert!(!is_long_run() || states >= 10_000_000);
}

#[test]
fn simulated_histories_keep_the_promises_and_end_well() {
    let count = if is_long_run() { 200_000 } else { 2000 };
    let histories = Histories {
        faults: 6,
        faults_until: 400,
    };
    let scenarios = histories.init_states();
    let mut endings = BTreeMap::new();
    // The first history of each kind.
    let mut violations = BTreeMap::new();
    for seed in 0..count {
        let first = &scenarios[seed % scenarios.len()];
        let (last, choices) = simulate(first.clone(), seed as u64);
        if let Some(violation) = last.violation {
            let timeline = || format!("seed {seed}: {}", first.clone().replay(choices));
            violations.entry(violation.how).or_insert_with(timeline);
        }
        *endings.entry(last.ending).or_insert(0) += 1;
    }
    println!("{histories:?}: {count} simulated histories, which end {endings:?}");
    assert!(
        violations.is_empty(),
        "{}",
        String::from_iter(violations.into_values())
    );
    // Otherwise the faults are so harsh that little is shown.
    assert!(endings[&Some(Ending::Recovered)] > count / 2);
}

fn simulate(mut world: World, seed: u64) -> (World, Vec<Choice>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let odds = random.u8(3..20);
    let mut choices = Vec::new();
    while !world.is_over() {
        let fault = (random.u8(..odds) == 0).then(|| random.choice(world.possible_faults()));
        let choice = fault.flatten().map_or(Choice::Proceed, Choice::Inject);
        world.choose(choice);
        choices.push(choice);
    }
    (world, choices)
}
