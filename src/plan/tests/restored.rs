//! A ledger that is put back to an earlier state, as by a restore of etcd.

use super::*;
use crate::api::Phase;

/// The attempt after that of [`cycled`], a day later, with the ledger as it was during the first.
fn second_attempt() -> (AttemptMachine, Ledger) {
    let mut snapshot = hung();
    snapshot.begin();
    let during_first = snapshot.ledger.clone();
    snapshot.entry().owed = None;
    snapshot.advance_to(DAY.cast_unsigned());
    (snapshot.begin(), during_first)
}

#[test]
fn an_attempt_replaces_an_earlier_one_that_has_come_back() {
    let (attempt, mut ledger) = second_attempt();
    assert_eq!(
        attempt.renew(&mut ledger, Some(LEDGER_UID)),
        Renewal::WrittenBack
    );
    let record = ledger.node_mut(TARGET);
    assert_eq!(record.owed.as_ref().unwrap().attempt, 2);
    assert_eq!(record.cuts, [at(0), at(DAY)]);
    assert_eq!(record.remediation.as_ref().unwrap().attempts, 2);
    assert_eq!(
        hung().begin().renew(&mut ledger, Some(LEDGER_UID)),
        Renewal::Ended
    );
}

#[test]
fn a_successor_keeps_an_attempt_whose_first_driver_has_come_back() {
    let mut snapshot = hung();
    let first_driver = snapshot.begin();
    let mut restored = snapshot.ledger.clone();
    let mut timer = LeaseTimer::new(snapshot.owed().unwrap(), uptime(0));
    let successor = timer.take_over(&mut snapshot.ledger, TARGET, &replica("other"), moment(10));
    assert_eq!(
        successor.unwrap().renew(&mut restored, None),
        Renewal::WrittenBack
    );
    assert_eq!(first_driver.renew(&mut restored, None), Renewal::Ended);
}

#[test]
fn a_replica_that_sees_an_attempt_vanish_waits_for_its_write_back() {
    let with_attempt = cycled().ledger;
    let starts_after_read_from = |began| {
        let mut snapshot = hung();
        let history = &mut snapshot.ledger_history;
        history.record(Some(LEDGER_UID.into()), &with_attempt, uptime(0), uptime(2));
        history.record(
            Some(LEDGER_UID.into()),
            &Ledger::default(),
            uptime(began),
            uptime(3),
        );
        snapshot.advance_to(3);
        snapshot.plan().start.is_some()
    };
    assert!(!starts_after_read_from(2));
    assert!(starts_after_read_from(1), "a slow reply is no restore");
}

#[test]
fn a_host_keeps_its_time_to_boot_when_the_ledger_is_behind_the_status() {
    let mut snapshot = cycled();
    snapshot.remediation.status.phase = Some(Phase::Booting);
    snapshot.remediation.status.attempts = Some(2);
    assert_eq!(snapshot.step().due_at(), Some(at(BOOT)));
}
