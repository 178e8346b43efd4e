//! Who drives an attempt: renewals, takeovers, and a ledger that was deleted.

use super::*;
use crate::api::ledger::Lease;

fn observer_of(snapshot: &Snapshot, since: u64) -> LeaseObserver {
    LeaseObserver::new(snapshot.owed().unwrap().lease.clone(), uptime(since))
}

fn take_over(
    observer: &mut LeaseObserver,
    ledger: &mut Ledger,
    second: u64,
) -> Option<AttemptMachine> {
    observer.take_over(ledger, TARGET, &replica("other"), moment(second))
}

fn due_at(observer: &LeaseObserver, replica: &Replica) -> Option<u64> {
    (0..100).find(|second| observer.is_due(replica, uptime(*second)))
}

#[test]
fn a_lease_is_taken_when_it_lapses_is_abandoned_or_is_held_on_the_target() {
    let due_at = |driver: &str, on_target, replica: &Replica| {
        let lease = Lease {
            driver: driver.into(),
            on_target,
            ..Lease::default()
        };
        due_at(&LeaseObserver::new(lease, uptime(0)), replica)
    };
    let mut other = replica("other");
    assert_eq!(due_at("driver", false, &other), Some(10));
    assert_eq!(due_at("", false, &other), Some(0));
    assert_eq!(due_at("other", false, &other), Some(0));
    assert_eq!(due_at("driver", true, &other), Some(0));
    other.on_target = true;
    assert_eq!(due_at("driver", true, &other), Some(10));
}

#[test]
fn a_renewal_defeats_a_takeover_and_a_takeover_ends_the_renewals() {
    let mut snapshot = hung();
    let machine = snapshot.begin();
    let mut observer = observer_of(&snapshot, 0);
    let ledger = &mut snapshot.ledger;
    assert!(machine.renew(ledger, Some(LEDGER_UID)));
    assert!(take_over(&mut observer, ledger, 10).is_none());
    assert_eq!(due_at(&observer, &replica("other")), Some(20));

    let mut successor = take_over(&mut observer, ledger, 20).unwrap();
    successor.was_written(Some(LEDGER_UID.into()), uptime(20));
    let taken = ledger.clone();
    assert!(!machine.renew(ledger, Some(LEDGER_UID)));
    assert_eq!(*ledger, taken);
    assert!(successor.renew(ledger, Some(LEDGER_UID)));
}

#[test]
fn after_an_outage_the_driver_gets_six_seconds_to_renew() {
    let mut snapshot = hung();
    snapshot.begin();
    let mut observer = observer_of(&snapshot, 0);
    observer.api_failed(uptime(30));
    assert_eq!(due_at(&observer, &replica("other")), Some(31));
    assert!(take_over(&mut observer, &mut snapshot.ledger, 31).is_none());
    assert_eq!(due_at(&observer, &replica("other")), Some(37));
    assert!(take_over(&mut observer, &mut snapshot.ledger, 37).is_some());

    let mut own = observer_of(&snapshot, 40);
    own.api_failed(uptime(40));
    assert!(take_over(&mut own, &mut snapshot.ledger, 41).is_some());
}

#[test]
fn an_attempt_returns_to_a_new_ledger_but_not_to_one_that_settled_it() {
    let machine = hung().begin();
    let mut ledger = Ledger::default();
    assert!(!machine.renew(&mut ledger, Some(LEDGER_UID)));
    assert_eq!(ledger, Ledger::default());

    for uid in [None, Some("second-ledger")] {
        let mut ledger = Ledger::default();
        assert!(machine.renew(&mut ledger, uid));
        assert_eq!(Vec::from_iter(ledger.owed()), [(TARGET, machine.record())]);
        assert!(machine.renew(&mut ledger, uid), "as after a lost reply");
        let record = ledger.node(TARGET);
        assert_eq!(record.cuts, [at(0)]);
        assert_eq!(record.remediation.as_ref().unwrap().attempts, 1);
    }
}

#[test]
fn a_ledger_is_not_made_again_for_an_attempt_that_is_finished() {
    let mut machine = found_off();
    assert!(settles(&machine.read(PowerReading::On, 1)));
    assert!(!machine.renew(&mut Ledger::default(), None));
    let history = machine.renewal_ended(&machine.clone(), uptime(1), Renewal::Lost);
    assert_eq!(history.last().unwrap().reason, "HostOn");
    assert_eq!(machine.step(Input::Continue, moment(1)), Command::Done);
}

#[test]
fn history_is_handed_out_once_and_only_when_it_is_in_the_ledger() {
    let mut machine = found_off();
    let written = machine.clone();
    machine.step(Input::OnReply(Reply::Accepted), moment(1));
    assert!(machine.has_progressed_since(&written));
    let mut reasons = |renewal| {
        let history = machine.renewal_ended(&written, uptime(1), renewal);
        Vec::from_iter(history.into_iter().map(|entry| entry.reason))
    };
    let success = || Renewal::Written { ledger_uid: None };
    assert_eq!(reasons(Renewal::Failed), [""; 0]);
    assert_eq!(reasons(success()), ["AttemptStarted"]);
    assert_eq!(reasons(success()), [""; 0]);
}

#[test]
fn a_settled_attempt_stays_in_the_ledger_until_its_host_is_unpaused() {
    let host = NamespacedName::new("site", "host");
    let mut snapshot = hung().with(|s| s.host.managed = Some(host.clone()));
    let mut machine = snapshot.begin();
    machine.send_off(Reply::Accepted, 0);
    machine.read(PowerReading::Off, 1);
    assert_eq!(machine.host_to_unpause(), None);
    assert!(settles(&machine.read(PowerReading::On, 2)));
    assert_eq!(machine.host_to_unpause(), Some(&host));
    machine.renew(&mut snapshot.ledger, Some(LEDGER_UID));
    assert!(snapshot.owed().is_some());
    machine.host_unpaused();
    machine.renew(&mut snapshot.ledger, Some(LEDGER_UID));
    assert!(snapshot.owed().is_none());
}
