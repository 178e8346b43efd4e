//! Cluster API's checker patches the Machine just after it has created the remediation.

use super::*;
use crate::api::WhenExhausted;

/// The remediation is so many seconds old, and the checker has not patched the Machine.
fn unpatched(snapshot: Snapshot, age: i64) -> Snapshot {
    snapshot.with(|s| {
        s.machine.insert(MachineFacts::default()).cluster_api = true;
        s.remediation.created_at = at(-age);
    })
}

fn conditions(snapshot: &mut Snapshot) -> &mut MachineConditions {
    &mut snapshot.machine.as_mut().unwrap().conditions
}

fn false_for(reason: &str) -> Option<MachineCondition> {
    Some(MachineCondition {
        is_true: false,
        reason: reason.into(),
        message: String::new(),
    })
}

#[test]
fn no_condition_is_written_until_the_checker_has_patched_or_had_its_time() {
    let writes = |snapshot: Snapshot| snapshot.plan().machine.is_some();
    assert!(!writes(unpatched(hung(), 0)));
    assert!(!writes(unpatched(hung(), 9)));
    assert!(writes(unpatched(hung(), 10)));
    let patched =
        unpatched(hung(), 0).with(|s| conditions(s).failed_health_check = false_for("Checked"));
    assert!(writes(patched));
}

#[test]
fn the_wait_allows_for_skew_but_not_for_a_wrong_clock() {
    assert_eq!(unpatched(hung(), -30).plan().machine, None);
    assert!(unpatched(hung(), -DAY).plan().machine.is_some());
}

#[test]
fn the_wait_delays_no_attempt_and_the_reconcile_returns_at_its_end() {
    let plan = unpatched(hung(), 7).plan();
    assert!(plan.start.is_some());
    assert_eq!(plan.requeue.unwrap().as_secs(), 3);
}

#[test]
fn a_deletion_waits_only_if_it_has_a_condition_to_change() {
    let deleted = |age| unpatched(cycled(), age).with(|s| s.remediation.deleting = true);
    let written =
        |age| deleted(age).with(|s| conditions(s).externally_remediated = false_for("Remediating"));
    let untouched = deleted(7).plan();
    assert!(untouched.machine.is_none() && untouched.finalizer.is_some());

    let early = written(7).plan();
    assert_eq!((early.machine, early.finalizer), (None, None));
    assert_eq!(early.requeue, Some(Duration::from_secs(3)));
    let later = written(10).plan();
    assert!(later.machine.is_some() && later.finalizer.is_some());
}

#[test]
fn only_the_hand_over_fails_the_health_check_and_it_keeps_the_checkers_reason() {
    let reason = |snapshot: Snapshot, when_exhausted| {
        let policy = Policy {
            max_attempts: 1,
            when_exhausted,
            ..Policy::default()
        };
        let Some(MachineChange::SetConditions(written)) = snapshot.plan_under(&policy).machine
        else {
            panic!("no conditions are set");
        };
        written.failed_health_check.map(|it| it.reason)
    };
    let spent = || unpatched(cycled(), DAY);
    let replace = WhenExhausted::ReplaceMachine;
    assert_eq!(reason(spent(), WhenExhausted::Stop), None);
    assert_eq!(reason(spent(), replace).unwrap(), "UnhealthyNode");
    let asked = spent().with(|s| conditions(s).owner_remediated = false_for("TheOwners"));
    assert_eq!(reason(asked, replace).unwrap(), "UnhealthyNode");
    let patched = spent().with(|s| conditions(s).failed_health_check = false_for("Checked"));
    assert_eq!(reason(patched, replace).unwrap(), "Checked");
    let held = spent().with(|s| s.target_mut().cordoned = true);
    assert_eq!(reason(held, replace), None);
}
