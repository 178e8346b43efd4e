//! Whose turn it is, and when: the lease, the login allowance, the probe and the trigger.

use super::*;
use crate::api::GoDuration;
use crate::api::ledger::{Lease, LoginMethod};
use crate::plan::lease::{LAPSE, Replica};
use crate::plan::login::{Failure, Turn};

const OTHER: Replica = Replica {
    id: "other",
    on_target: false,
};

fn lease_of(snapshot: &Snapshot) -> Lease {
    snapshot.debt().unwrap().lease.clone()
}

#[test]
fn a_lease_is_taken_when_it_lapses_is_abandoned_or_is_held_on_the_target() {
    let is_up = |driver: &str, on_target, unchanged_for, me| {
        let lease = Lease {
            driver: driver.into(),
            on_target,
            ..Lease::default()
        };
        lease::is_up_for_taking(&lease, unchanged_for, me)
    };
    let (just_short, no_time) = (LAPSE - Duration::from_millis(1), Duration::ZERO);
    assert!(!is_up("driver", false, just_short, OTHER));
    assert!(is_up("driver", false, LAPSE, OTHER));
    assert!(is_up("", false, no_time, OTHER));
    assert!(is_up(OTHER.id, false, no_time, OTHER));
    assert!(is_up("driver", true, no_time, OTHER));
    assert!(!is_up(
        "driver",
        true,
        no_time,
        Replica {
            on_target: true,
            ..OTHER
        }
    ));
}

#[test]
fn a_renewal_defeats_a_takeover_and_a_takeover_ends_the_renewals() {
    let mut snapshot = hung();
    let drive = snapshot.begin();
    let outdated = lease_of(&snapshot);
    assert!(lease::renew(&mut snapshot.ledger, &drive, false));
    assert!(lease::take_over(&mut snapshot.ledger, TARGET, &outdated, OTHER, moment(10)).is_none());

    let judged = lease_of(&snapshot);
    let successor =
        lease::take_over(&mut snapshot.ledger, TARGET, &judged, OTHER, moment(20)).unwrap();
    let taken = snapshot.ledger.clone();
    assert!(!lease::renew(&mut snapshot.ledger, &drive, false));
    assert_eq!(snapshot.ledger, taken);
    assert!(lease::renew(&mut snapshot.ledger, &successor, false));
}

#[test]
fn a_debt_returns_to_a_recreated_ledger_but_not_to_one_that_settled_it() {
    let (drive, mut ledger) = (hung().begin(), Ledger::default());
    assert!(!lease::renew(&mut ledger, &drive, false));
    assert_eq!(ledger.debts().count(), 0);
    assert!(lease::renew(&mut ledger, &drive, true));
    assert_eq!(ledger.debts().collect::<Vec<_>>(), [(TARGET, drive.debt())]);
}

#[test]
fn unproven_credentials_are_tried_by_one_party_at_a_time() {
    let Turn::Claim(claimed) = login::turn(None, "v1", at(0)) else {
        panic!("new credentials must be claimed");
    };
    assert_eq!(login::turn(Some(&claimed), "v1", at(34)), Turn::Taken);
    assert!(matches!(
        login::turn(Some(&claimed), "v1", at(35)),
        Turn::Claim(_)
    ));

    let proven = login::accepted(Some(&claimed), "v1", LoginMethod::Session);
    assert_eq!(
        login::turn(Some(&proven), "v1", at(1)),
        Turn::Use(LoginMethod::Session)
    );
    assert!(matches!(
        login::turn(Some(&proven), "v2", at(1)),
        Turn::Claim(_)
    ));
}

#[test]
fn the_pause_after_a_failed_login_grows_to_a_limit_and_ends_with_the_secret() {
    let pauses = |failure| {
        let mut record = None;
        [(); 8].map(|()| {
            let next = login::failed(record.as_ref(), "v1", failure, "401".into(), at(0));
            assert!(matches!(login::turn(Some(&next), "v1", at(34)), Turn::Paused(_)));
            assert!(matches!(login::turn(Some(&next), "v2", at(0)), Turn::Claim(claim) if claim.pauses == 0));
            record.insert(next).paused_until.unwrap().duration_since(at(0)).as_secs()
        })
    };
    assert_eq!(
        pauses(Failure::Refused),
        [35, 70, 140, 280, 560, 1120, 1800, 1800]
    );
    assert_eq!(
        pauses(Failure::RefusedWhileOwed),
        [35, 70, 140, 280, 300, 300, 300, 300]
    );
    assert_eq!(pauses(Failure::Inconclusive), [35; 8]);
}

#[test]
fn a_renewal_writes_the_drivers_login_once_and_keeps_a_later_pause() {
    let mut snapshot = hung();
    let mut drive = snapshot.begin();
    let before_login = drive.clone();
    let proven = login::accepted(None, "v1", LoginMethod::Basic);
    drive.login_changed(proven.clone());
    drive.login_written(&before_login);
    lease::renew(&mut snapshot.ledger, &drive, false);
    assert_eq!(snapshot.entry().login, Some(proven));

    drive.login_written(&drive.clone());
    let paused = login::failed(None, "v1", Failure::Refused, "401".into(), at(0));
    snapshot.entry().login = Some(paused.clone());
    lease::renew(&mut snapshot.ledger, &drive, false);
    assert_eq!(snapshot.entry().login, Some(paused));
}

#[test]
fn a_good_probe_stands_until_the_interval_ends_or_the_secret_changes() {
    let (mut ledger, target) = (Ledger::default(), node(TARGET, ConditionStatus::True));
    ledger.node(TARGET).login = Some(login::accepted(None, "v1", LoginMethod::Basic));
    let put_off = |ledger: &Ledger, version, now| {
        probe::put_off(ledger.nodes.get(TARGET), Some(version), at(now))
    };
    for now in [-300, 0] {
        probe::record(&mut ledger, &target, &reads(Power::On), at(now));
    }
    assert_eq!(put_off(&ledger, "v1", 100), Some(Duration::from_secs(200)));
    assert_eq!(put_off(&ledger, "v1", 301), None);
    assert_eq!(put_off(&ledger, "v2", 100), None);

    probe::record(
        &mut ledger,
        &target,
        &Bmc::Unavailable("silent".into()),
        at(1),
    );
    assert_eq!(put_off(&ledger, "v1", 2), None);
    assert_eq!(ledger.bmcs_ready.as_deref(), Some("0/1"));
    let reasons: Vec<&str> = ledger.history.iter().map(|entry| &*entry.reason).collect();
    assert_eq!(reasons, ["BmcNotReady"]);
}

#[test]
fn a_probe_leaves_a_host_under_an_attempt_alone() {
    let mut snapshot = hung();
    snapshot.begin();
    let (mut ledger, target) = (
        snapshot.ledger.clone(),
        node(TARGET, ConditionStatus::Unknown),
    );
    assert!(probe::put_off(ledger.nodes.get(TARGET), None, at(0)).is_some());
    probe::record(&mut ledger, &target, &reads(Power::Off), at(0));
    assert_eq!(ledger, snapshot.ledger);
}

#[test]
fn the_trigger_counts_from_the_failure_unless_its_time_is_missing_or_ahead() {
    let due_at = |ready, since: Option<i64>| {
        let mut target = node(TARGET, ready);
        target.conditions[0].since = since.map(at);
        trigger::due_at(&target, &Policy::default(), GoDuration::minutes(5), at(0))
    };
    assert_eq!(due_at(ConditionStatus::True, Some(-100)), None);
    assert_eq!(due_at(ConditionStatus::False, Some(-100)), Some(at(200)));
    assert_eq!(due_at(ConditionStatus::Unknown, None), Some(at(300)));
    assert_eq!(due_at(ConditionStatus::Unknown, Some(DAY)), Some(at(300)));
}
