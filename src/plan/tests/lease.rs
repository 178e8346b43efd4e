//! Who drives an attempt: renewals, takeovers, and a ledger that was deleted.

use super::*;
use crate::api::{Lease, Phase};

fn timer_of(snapshot: &Snapshot, since: u64) -> LeaseTimer {
    LeaseTimer::new(snapshot.owed().unwrap(), uptime(since))
}

fn take_over(timer: &mut LeaseTimer, ledger: &mut Ledger, second: u64) -> Option<AttemptMachine> {
    timer.take_over(ledger, TARGET, &replica("other"), moment(second))
}

fn due_at(timer: &LeaseTimer, replica: &Replica) -> Option<u64> {
    (0..100).find(|second| timer.is_due(replica, uptime(*second)))
}

#[test]
fn a_lease_is_taken_when_it_lapses_is_abandoned_or_is_held_on_the_target() {
    let due_at = |driver: &str, on_target, replica: &Replica| {
        let mut owed = found_off().record().clone();
        owed.lease = Lease {
            driver: driver.into(),
            on_target,
            ..Lease::default()
        };
        due_at(&LeaseTimer::new(&owed, uptime(0)), replica)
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
    let attempt = snapshot.begin();
    let mut timer = timer_of(&snapshot, 0);
    let ledger = &mut snapshot.ledger;
    assert!(attempt.renew(ledger, Some(LEDGER_UID)).is_ours());
    assert!(take_over(&mut timer, ledger, 10).is_none());
    assert_eq!(due_at(&timer, &replica("other")), Some(20));

    let mut successor = take_over(&mut timer, ledger, 20).unwrap();
    successor.was_recorded(uptime(20));
    let taken = ledger.clone();
    assert!(!attempt.renew(ledger, Some(LEDGER_UID)).is_ours());
    assert_eq!(*ledger, taken);
    assert!(successor.renew(ledger, Some(LEDGER_UID)).is_ours());
}

#[test]
fn the_next_attempt_of_the_same_driver_has_a_lease_of_its_own() {
    let mut snapshot = hung();
    snapshot.begin();
    let mut timer = timer_of(&snapshot, 0);
    snapshot.entry().owed.as_mut().unwrap().since = at(60);
    assert!(!timer.is_for(snapshot.owed().unwrap()));
    assert!(take_over(&mut timer, &mut snapshot.ledger, 60).is_none());
    assert_eq!(due_at(&timer, &replica("other")), Some(70));
}

#[test]
fn after_an_outage_the_driver_gets_six_seconds_to_renew() {
    let mut snapshot = hung();
    snapshot.begin();
    let mut timer = timer_of(&snapshot, 0);
    timer.api_failed(uptime(30));
    assert_eq!(due_at(&timer, &replica("other")), Some(31));
    assert!(take_over(&mut timer, &mut snapshot.ledger, 31).is_none());
    assert_eq!(due_at(&timer, &replica("other")), Some(37));
    assert!(take_over(&mut timer, &mut snapshot.ledger, 37).is_some());

    let mut own = timer_of(&snapshot, 40);
    own.api_failed(uptime(40));
    assert!(take_over(&mut own, &mut snapshot.ledger, 41).is_some());
}

#[test]
fn an_attempt_returns_to_a_ledger_that_lost_it_but_not_to_one_that_settled_it() {
    let mut settled = hung();
    let attempt = settled.begin();
    settled.entry().owed = None;
    let without_an_end = attempt.renew(&mut settled.ledger.clone(), Some(LEDGER_UID));
    assert_eq!(without_an_end, Renewal::WrittenBack);
    settled.entry().remediation.as_mut().unwrap().ended_at = Some(at(1));
    let mut ledger = settled.ledger.clone();
    assert_eq!(attempt.renew(&mut ledger, Some(LEDGER_UID)), Renewal::Ended);
    assert_eq!(ledger, settled.ledger);

    for uid in [None, Some("second-ledger"), Some(LEDGER_UID)] {
        let mut ledger = Ledger::default();
        assert!(attempt.renew(&mut ledger, uid).is_ours());
        assert_eq!(Vec::from_iter(ledger.owed()), [(TARGET, attempt.record())]);
        assert!(
            attempt.renew(&mut ledger, uid).is_ours(),
            "as after a lost reply"
        );
        let record = ledger.node_mut(TARGET);
        assert_eq!(record.cuts, [at(0)]);
        assert_eq!(record.remediation.as_ref().unwrap().attempts, 1);
    }
}

#[test]
fn a_write_back_keeps_later_progress_and_counts_its_cut_once() {
    let mut attempt = sent(hung(), Reply::Accepted);
    attempt.read(Power::Off, 1);
    assert!(settles(&attempt.read(Power::On, 2)));
    let mut later = cycled();
    later.entry().cuts.clear();
    later.entry().remediation.as_mut().unwrap().uid = "uid-2".into();
    let progress = later.entry().remediation.clone();
    for _after_a_lost_reply in 0..2 {
        assert!(
            attempt
                .renew(&mut later.ledger, Some("second-ledger"))
                .is_ours()
        );
    }
    assert_eq!(later.entry().remediation, progress);
    assert_eq!(later.entry().cuts, [at(0)]);
}

#[test]
fn after_the_ledger_was_deleted_its_drivers_get_a_lease_to_write_back() {
    let after_reads = |uids: &[Option<&str>], second| {
        let mut snapshot = hung().with(|s| s.remediation.has_finalizer = true);
        for uid in uids {
            snapshot.ledger_history.record(
                uid.map(String::from),
                &Ledger::default(),
                uptime(0),
                uptime(0),
            );
        }
        snapshot.advance_to(second);
        snapshot
    };
    for lost in [[Some("first"), None], [Some("first"), Some("second")]] {
        let plan = after_reads(&lost, 9).plan();
        assert_eq!((plan.start, plan.status), (None, None));
        let deleted = after_reads(&lost, 9).with(|s| s.remediation.deleting = true);
        assert_eq!(deleted.plan().finalizer, None);
        assert!(after_reads(&lost, 10).plan().start.is_some());
    }
    let created = [None, Some("first"), Some("first")];
    assert!(after_reads(&created, 0).plan().start.is_some());
}

#[test]
fn a_host_keeps_its_time_to_boot_when_the_ledger_is_deleted() {
    let step_after = |phase| {
        let mut snapshot = hung();
        snapshot.remediation.status.phase = Some(phase);
        snapshot.remediation.status.attempts = Some(3);
        snapshot.step()
    };
    for phase in [Phase::PoweringOn, Phase::Booting, Phase::Holding] {
        assert_eq!(step_after(phase).due_at(), Some(at(BOOT)));
    }
    assert!(matches!(step_after(Phase::Exhausted), Step::Exhausted(_)));
}

#[test]
fn a_ledger_is_not_made_again_for_an_attempt_that_is_finished() {
    let mut attempt = found_off();
    assert!(settles(&attempt.read(Power::On, 1)));
    assert!(!attempt.renew(&mut Ledger::default(), None).is_ours());
    let history = attempt.end_renewal(&attempt.clone(), 1, Renewal::Ended);
    assert_eq!(history.last().unwrap().reason, "HostOn");
    assert_eq!(attempt.step(Input::Continue, moment(1)), Command::Done);
}

#[test]
fn history_is_handed_out_once_and_only_when_it_is_in_the_ledger() {
    let mut attempt = found_off();
    let written = attempt.clone();
    attempt.step(Input::OnReply(Reply::Accepted), moment(1));
    assert!(attempt.changes_since(&written).needs_renewal);
    let mut reasons = |renewal| {
        let history = attempt.end_renewal(&written, 1, renewal);
        Vec::from_iter(history.into_iter().map(|entry| entry.reason))
    };
    assert_eq!(reasons(Renewal::Failed), [""; 0]);
    assert_eq!(reasons(Renewal::Written), ["AttemptStarted"]);
    assert_eq!(reasons(Renewal::Written), [""; 0]);
}

#[test]
fn a_settled_attempt_stays_in_the_ledger_until_its_host_is_unpaused() {
    let host = NamespacedName::new("site", "host");
    let mut snapshot = hung().with(|s| {
        s.host = Ok(Some(HostFacts {
            name: host.clone(),
            ..HostFacts::default()
        }))
    });
    let mut attempt = snapshot.begin();
    attempt.send_off(Reply::Accepted, 0);
    attempt.read(Power::Off, 1);
    assert_eq!(attempt.site_work().host_to_unpause.as_ref(), None);
    assert!(settles(&attempt.read(Power::On, 2)));
    assert_eq!(attempt.site_work().host_to_unpause.as_ref(), Some(&host));
    attempt.renew(&mut snapshot.ledger, Some(LEDGER_UID));
    assert!(snapshot.owed().is_some());
    attempt.tell(News::Unpaused(Ok(())), moment(2));
    attempt.renew(&mut snapshot.ledger, Some(LEDGER_UID));
    assert!(snapshot.owed().is_none());
}
