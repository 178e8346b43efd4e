//! The budget, and what the ledger remembers.

use super::*;
use crate::api::Budget;

#[test]
fn the_budget_is_a_sliding_window() {
    let with_oldest = |time| {
        hung().with(|s| s.entry().cuts = [time, -9000, -8000, -7000, -6000, -5000].map(at).into())
    };
    let hold = with_oldest(1 - DAY).hold().unwrap();
    assert_eq!(
        (hold.reason, hold.until),
        (Reason::BudgetSpent, Some(at(1)))
    );

    let mut freed = with_oldest(-DAY);
    assert_eq!(freed.entry().cuts_left(Budget::default(), at(0)), 1);
    freed.begin();
    assert_eq!(freed.entry().cuts_left(Budget::default(), at(0)), 0);
}

#[test]
fn a_power_on_costs_no_budget() {
    let mut off = hung().with(|s| s.bmc = reads(Power::Off));
    off.begin();
    assert_eq!((off.attempts(), off.entry().cuts.len()), (1, 0));
}

#[test]
fn a_deleted_node_is_forgotten_only_with_nothing_owed_and_no_recent_cut() {
    let mut snapshot = hung();
    snapshot.begin();
    let is_kept = |ledger: &Ledger, now| {
        let mut ledger = ledger.clone();
        ledger.prune(at(now), |_, _| false);
        ledger.nodes.contains_key(TARGET)
    };
    assert!(is_kept(&snapshot.ledger, DAY));
    snapshot.entry().owed = None;
    assert!(is_kept(&snapshot.ledger, DAY - 1));
    assert!(!is_kept(&snapshot.ledger, DAY));
}

#[test]
fn neither_a_first_sighting_nor_an_older_sample_is_a_change() {
    let mut ledger = Ledger::default();
    let mut changed_at = |mut snapshot: Snapshot, sampled_at, now| {
        snapshot.view().sampled_at = at(sampled_at);
        ledger.record_sample(snapshot.view(), at(now));
        ledger.node_mut(TARGET).seen.changed_at
    };
    assert_eq!(changed_at(hung(), 0, 1), None);
    assert_eq!(changed_at(member(), -60, 2), None);
    assert_eq!(changed_at(member(), 60, 61), Some(at(61)));
    assert_eq!(changed_at(member(), 120, 121), Some(at(61)));
}

#[test]
fn recording_the_same_facts_again_writes_nothing() {
    let mut snapshot = member().with(|s| s.peer_mut().updating = true);
    snapshot.step();
    let first = snapshot.ledger.clone();
    snapshot.advance_to(60);
    snapshot.step();
    assert_eq!(snapshot.ledger, first);
}

#[test]
fn only_the_boot_that_was_read_off_is_tainted() {
    let mut target = node(TARGET, ConditionStatus::Unknown);
    let boots = [Some("first"), Some("earlier"), None];
    assert_eq!(
        boots.map(|boot| target.may_be_tainted(boot)),
        [true, false, false]
    );
    for taint in [TaintState::Ours, TaintState::Foreign, TaintState::Overruled] {
        target.taint = taint;
        assert!(!target.may_be_tainted(Some("first")));
    }
}
