//! `tnr remediate --now`.

use super::*;
use crate::plan::ledger::waiver::{next_attempt, request};

/// A hung target that Pacemaker fenced a minute ago, with this annotation.
fn booting(annotation: &str) -> Snapshot {
    hung().with(|s| {
        s.fence(TARGET, -60);
        s.remediation.boot_waiver = Some(annotation.into());
    })
}

#[test]
fn it_waives_the_next_attempts_wait_and_no_others() {
    for (annotation, hold) in [
        ("1: alice", None),
        (" 1 ", None),
        ("2: alice", Some(Reason::StillBooting)),
        ("0", Some(Reason::StillBooting)),
        ("true", Some(Reason::StillBooting)),
        ("", Some(Reason::StillBooting)),
    ] {
        assert_eq!(booting(annotation).held_by(), hold, "{annotation:?}");
    }
}

#[test]
fn it_does_not_cover_a_start_after_it_was_given() {
    let mut snapshot = booting("1: alice").with(|s| s.target_mut().cordoned = true);
    snapshot.step();
    snapshot.advance_to(100);
    snapshot.target_mut().cordoned = false;
    assert_eq!(snapshot.clone().held_by(), None);
    snapshot.fence(TARGET, 50);
    assert_eq!(snapshot.clone().held_by(), Some(Reason::StillBooting));
    snapshot.remediation.boot_waiver = Some("1: alice again".into());
    assert_eq!(snapshot.held_by(), None);
}

#[test]
fn one_that_is_noticed_late_does_not_cover_a_fence_in_between() {
    let given_at = |second| booting(&request(1, "alice", at(second))).held_by();
    assert_eq!(given_at(-60), None);
    assert_eq!(given_at(-61), Some(Reason::StillBooting));
}

#[test]
fn the_peer_still_gets_its_time_to_become_a_voter() {
    let mut snapshot = member().with(|s| s.fence(PEER, -60));
    snapshot.remediation.boot_waiver = Some("1".into());
    assert_eq!(snapshot.held_by(), Some(Reason::PeerNotVoter));
}

#[test]
fn it_ends_the_boot_after_an_attempt_but_never_gives_up_early() {
    let mut snapshot = cycled();
    snapshot.entry().remediation.as_mut().unwrap().ended_at = Some(at(-60));
    snapshot.remediation.boot_waiver = Some("1: alice".into());
    assert!(matches!(snapshot.step(), Step::Boot { .. }));

    let attempt = next_attempt(&snapshot, &Policy::default()).unwrap();
    snapshot.remediation.boot_waiver = Some(request(attempt, "alice", at(0)));
    let plan = snapshot.plan();
    assert!(plan.start.is_some());
    let mut entries = plan.ledger.incidents[0].entries.iter();
    assert!(entries.any(|it| it.reason == "BootWaived" && it.message.contains("2: alice")));

    let once = Policy {
        max_attempts: 1,
        ..Policy::default()
    };
    let status = snapshot.plan_under(&once).status.unwrap().status;
    assert_eq!(status.phase, Some(crate::api::Phase::Booting));
    assert!(next_attempt(&snapshot, &once).is_err());
}

#[test]
fn one_that_has_not_been_used_for_an_hour_is_void() {
    let long_boot = Policy {
        timeouts: crate::api::Timeouts {
            boot: crate::api::GoDuration::minutes(120),
            ..Default::default()
        },
        ..Policy::default()
    };
    let starts_at = |second| {
        let mut snapshot = booting(&request(1, "alice", at(0)));
        snapshot.advance_to(second);
        snapshot.plan_under(&long_boot).start.is_some()
    };
    assert_eq!([3599, 3600].map(starts_at), [true, false]);
}
