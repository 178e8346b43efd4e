//! The checker accepts a good history, and rejects each change that breaks a promise.

use std::time::Duration;

use crate::harness::time::Instant;

use super::check;
use crate::faults::history::{
    ApiState, History, HostHistory, Limits, OffRecord, ProcessInfo, Reset,
};
use crate::harness::bmc::Power;
use crate::harness::{NODE_A, NODE_B};

const SECOND: Duration = Duration::from_secs(1);

/// A history that keeps every promise: off at 1 s, read at 2 s, tainted at 3 s, and told to go on
/// at 4 s.
fn hard_cycle() -> History {
    let began = Instant::now();
    let at = |seconds| began + seconds * SECOND;
    let record = OffRecord {
        since: "noon".into(),
        number: 1,
        cut: "ForceOff".into(),
        driver: "first".into(),
        counted: true,
    };
    let sender = ProcessInfo {
        id: 1,
        node: NODE_A.into(),
        stopping: false,
    };
    let reset = |seconds, kind: &str| Reset {
        at: at(seconds),
        kind: kind.into(),
        sender: sender.clone(),
        api_state: ApiState {
            owed: Some(record.clone()),
            boot_id: "old".into(),
            ..ApiState::default()
        },
    };
    let target = HostHistory {
        node: NODE_B.into(),
        transitions: vec![(at(1), Power::Off), (at(5), Power::On)],
        reads: vec![at(0), at(2), at(6)],
        resets: vec![reset(1, "ForceOff"), reset(4, "On")],
        taints: vec![(at(3), "old".into())],
        cuts_counted: 1,
    };
    let peer = HostHistory {
        node: NODE_A.into(),
        ..HostHistory::default()
    };
    History {
        began,
        limits: Limits {
            attempts: 1,
            boot: 60 * SECOND,
            handoff: 60 * SECOND,
        },
        hosts: vec![target, peer],
        records: vec![(record, sender)],
        ledger_was_lost: false,
    }
}

fn cut(history: &mut History) -> &mut Reset {
    &mut history.hosts[0].resets[0]
}

fn owed(history: &mut History) -> &mut OffRecord {
    cut(history).api_state.owed.as_mut().unwrap()
}

fn on(history: &mut History) -> &mut Reset {
    &mut history.hosts[0].resets[1]
}

#[track_caller]
fn rejects(promise: u8, words: &str, mutate: fn(&mut History)) {
    let mut history = hard_cycle();
    mutate(&mut history);
    let violations = check(&history);
    let is_it = |(broken, how): &(u8, String)| *broken == promise && how.contains(words);
    assert!(violations.iter().any(is_it), "{violations:?}");
}

#[test]
fn accepts_a_hard_cycle() {
    assert_eq!(check(&hard_cycle()), []);
}

#[test]
fn never_both() {
    rejects(1, "own replica", |it| cut(it).sender.node = NODE_B.into());
    rejects(1, "its peer", |it| {
        cut(it).api_state.peer_is_under_attempt = true
    });
    rejects(1, "its peer", |it| {
        it.hosts[1].transitions.push((it.began, Power::Off))
    });
}

#[test]
fn never_the_last_voter() {
    rejects(2, "last voter", |it| cut(it).api_state.is_member = true);
}

#[test]
fn never_against_pacemaker() {
    rejects(3, "fencing", |it| cut(it).api_state.is_unclean = true);
    rejects(3, "fencing", |it| {
        cut(it).api_state.pacemaker_blocks_cut = true
    });
    rejects(3, "hand-off", |it| on(it).api_state.is_member = true);
    rejects(3, "hand-off", |it| on(it).api_state.is_unclean = true);
}

#[test]
fn never_left_off() {
    rejects(4, "left off", |it| it.hosts[0].transitions.truncate(1));
}

#[test]
fn never_a_loop() {
    rejects(5, "no record", |it| cut(it).api_state.owed = None);
    rejects(5, "no record", |it| owed(it).counted = false);
    rejects(5, "no record", |it| {
        owed(it).cut = "GracefulShutdown".into()
    });
    rejects(5, "another's", |it| cut(it).sender.id = 2);
    rejects(5, "another's", |it| owed(it).driver = "second".into());
    rejects(5, "twice", |it| *on(it) = cut(it).clone());
    rejects(5, "booted", |it| cut(it).at += 10 * SECOND);
    rejects(5, "too often", |it| it.limits.attempts = 0);
    rejects(5, "forgot", |it| it.hosts[0].cuts_counted = 0);
}

#[test]
fn never_on_a_guess() {
    rejects(6, "nothing owed", |it| on(it).api_state.owed = None);
    rejects(6, "without having", |it| it.hosts[0].reads[1] = it.began);
    rejects(6, "before it read", |it| {
        it.hosts[0].reads[1] += SECOND * 3 / 2
    });
    rejects(6, "new boot", |it| it.hosts[0].taints[0].1 = "new".into());
}
