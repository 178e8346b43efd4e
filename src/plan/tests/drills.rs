//! A drill that has not started does not stay armed.

use super::*;
use crate::api::{PROCESSING, Phase};

/// A drill of a healthy node, which nothing holds.
fn drill() -> Snapshot {
    member().with(|s| {
        s.target = Ok(node(TARGET, ConditionStatus::True));
        s.make_drill();
    })
}

/// Reconciles and writes the status. Returns the reason for which the drill has ended, if it has.
fn ending(snapshot: &mut Snapshot) -> Option<String> {
    let plan = snapshot.carry_out();
    assert!(plan.start.is_none());
    if let Some(update) = plan.status {
        snapshot.remediation.status = update.status;
    }
    let status = &snapshot.remediation.status;
    let reason = &status.condition(PROCESSING)?.reason;
    (status.phase == Some(Phase::Exhausted)).then(|| reason.clone())
}

#[test]
fn one_that_meets_a_dry_run_ends_there_whatever_holds_it() {
    assert!(drill().plan().start.is_some());
    for is_cordoned in [false, true] {
        let mut snapshot = drill().with(|s| s.replica.dry_run = true);
        snapshot.target_mut().cordoned = is_cordoned;
        assert_eq!(ending(&mut snapshot).unwrap(), "DryRun");
        snapshot.replica.dry_run = false;
        snapshot.target_mut().cordoned = false;
        snapshot.advance_to(24);
        assert_eq!(ending(&mut snapshot).unwrap(), "DryRun");
    }
}

#[test]
fn one_that_has_not_started_within_an_hour_expires() {
    let mut snapshot = drill().with(|s| s.target_mut().cordoned = true);
    snapshot.advance_to(3600 - 121);
    assert_eq!(ending(&mut snapshot), None);
    snapshot.advance_to(3600 - 120);
    snapshot.target_mut().cordoned = false;
    assert_eq!(ending(&mut snapshot).unwrap(), "DrillExpired");
    // A clock that is set back does not arm it again.
    snapshot.advance_to(0);
    assert_eq!(ending(&mut snapshot).unwrap(), "DrillExpired");
}

#[test]
fn one_that_has_started_is_seen_through() {
    let mut snapshot = drill();
    snapshot.begin();
    snapshot.advance_to(7200);
    snapshot.replica.dry_run = true;
    assert_eq!(snapshot.step(), Step::Follow);
}
