//! Whether a request may leave, and until when: after a freeze, a slow API, or SIGTERM.

use super::*;
use crate::api::Cut;
use crate::plan::Power::{Off, On};
use crate::plan::power_on::PowerOn;

/// An escalation whose guards were asked at 600 s and answered at this second.
fn escalation(answered_at: u64) -> (AttemptMachine, Command) {
    let mut attempt = sent(member(), Reply::Accepted);
    let purpose = Purpose::Escalate;
    let by = uptime(609);
    assert_eq!(attempt.read(On, 600), Command::AskGuards { purpose, by });
    let answer = member().with(|s| s.advance_to(600)).recheck(purpose);
    let command = attempt.step(Input::Guards(answer), moment(answered_at));
    (attempt, command)
}

fn prepared(attempt: &mut AttemptMachine, second: u64) -> Command {
    attempt.step(Input::OffPrepared(Ok(())), moment(second))
}

fn force_off_by(second: u64) -> Command {
    Command::SendOff {
        cut: Cut::ForceOff,
        send_by: uptime(second),
    }
}

fn is_withheld(command: &Command) -> bool {
    matches!(command, Command::WithholdOff { .. })
}

#[test]
fn an_attempt_is_recorded_only_within_nine_seconds_of_its_evidence() {
    let start = hung().plan().start.unwrap();
    assert_eq!(
        [9, 10].map(|it| start.is_in_time(uptime(it))),
        [true, false]
    );
}

#[test]
fn an_off_must_leave_within_five_seconds_of_its_record_whatever_is_renewed_since() {
    let mut attempt = hung().begin();
    let by = uptime(5);
    assert_eq!(
        attempt.step(Input::Continue, moment(0)),
        Command::PrepareOff { by }
    );
    attempt.renewed(30);
    assert_eq!(prepared(&mut attempt, 30), force_off_by(5));
    assert!(
        waits(&attempt.step(Input::Continue, moment(30))),
        "it is handed out once"
    );
}

#[test]
fn a_late_record_does_not_make_an_old_verdict_new() {
    for (recorded_at, send_by) in [(601, 606), (609, 614), (700, 614)] {
        let (mut attempt, _) = escalation(600);
        attempt.renewed(recorded_at);
        assert_eq!(prepared(&mut attempt, recorded_at), force_off_by(send_by));
    }
}

#[test]
fn a_verdict_that_took_over_nine_seconds_is_dropped() {
    assert_eq!(escalation(609).1, Command::PrepareOff { by: uptime(614) });
    let (attempt, command) = escalation(610);
    assert!(waits(&command));
    assert_eq!(attempt.record().offs_recorded, 1);
}

#[test]
fn an_off_is_withheld_unless_it_is_recorded_and_prepared() {
    let before = sent(member(), Reply::Accepted);
    let (mut attempt, _) = escalation(600);
    let written = Renewal::Written;
    attempt.end_renewal(&before, 600, written);
    attempt.end_renewal(&attempt.clone(), 600, Renewal::Failed);
    assert!(attempt.off_waits_for_record());
    assert!(is_withheld(&prepared(&mut attempt, 600)));

    let unsaved = Input::OffPrepared(Err("the disk is full".into()));
    assert!(is_withheld(&hung().begin().step(unsaved, moment(0))));
}

#[test]
fn after_a_freeze_or_a_restart_the_ledger_is_asked_before_an_on() {
    let off_at =
        |attempt: &AttemptMachine, second| attempt.clone().step(Off.into(), moment(second));
    let mut attempt = found_off();
    let on = Command::SendOn {
        request: PowerOn::On,
        taint_by: uptime(10) + Duration::from_millis(500),
        send_by: uptime(20),
    };
    assert_eq!(off_at(&attempt, 10), on);
    assert_eq!(off_at(&attempt, 11), Command::RenewLease);
    let restarted = AttemptMachine::from_record(attempt.record(), moment(0));
    assert_eq!(off_at(&restarted, 0), Command::RenewLease);

    let mut replaced = attempt.clone();
    replaced.end_renewal(&attempt, 11, Renewal::Ended);
    assert_eq!(off_at(&replaced, 11), Command::Done);
    attempt.end_renewal(&attempt.clone(), 11, Renewal::Failed);
    assert!(
        powers_on(&off_at(&attempt, 11)),
        "an outage does not stop it"
    );
}

#[test]
fn an_attempt_that_is_written_back_after_a_lapse_gets_no_further_off() {
    let written_back = |mut attempt: AttemptMachine, second| {
        let began = uptime(second);
        attempt.tell(News::MissingFromLedger(began), moment(second));
        attempt.end_renewal(&attempt.clone(), second, Renewal::WrittenBack);
        attempt
    };
    for snapshot in [hung(), member()] {
        let asks = |second| {
            let mut attempt = written_back(sent(snapshot.clone(), Reply::Accepted), second);
            (20..700).any(|it| matches!(attempt.read(On, it), Command::AskGuards { .. }))
        };
        assert_eq!([10, 11].map(asks), [true, false]);
    }
    let mut permitted = written_back(escalation(600).0, 601);
    assert!(is_withheld(&prepared(&mut permitted, 601)));
    assert!(powers_on(&written_back(found_off(), 11).read(Off, 11)));
}

#[test]
fn no_off_follows_sigterm() {
    let mut attempt = hung().begin();
    attempt.tell(News::Sigterm, moment(0));
    assert!(is_withheld(&prepared(&mut attempt, 0)));

    let mut attempt = sent(hung(), Reply::Accepted);
    attempt.read(On, 60);
    attempt.tell(News::Sigterm, moment(60));
    let answer = hung().recheck(Purpose::Ignored);
    assert!(waits(&attempt.step(Input::Guards(answer), moment(60))));
}

#[test]
fn on_sigterm_only_an_urgent_attempt_is_finished_first() {
    for (snapshot, hand_over_at) in [(hung(), 13), (member(), 1)] {
        let mut attempt = sent(snapshot, Reply::Accepted);
        assert_eq!(attempt.interrupt_at(), None);
        attempt.tell(News::Sigterm, moment(1));
        let is_handed_over = |second: &u64| attempt.read(On, *second) == Command::ReleaseLease;
        assert_eq!((1..30).find(is_handed_over), Some(hand_over_at));
    }
}

#[test]
fn a_hand_over_frees_the_lease_and_ends_the_driver() {
    let mut snapshot = member();
    let mut attempt = snapshot.begin();
    attempt.tell(News::Sigterm, moment(0));
    assert_eq!(
        attempt.step(Input::Continue, moment(0)),
        Command::ReleaseLease
    );
    assert!(
        attempt
            .renew(&mut snapshot.ledger, Some(LEDGER_UID))
            .is_ours()
    );
    assert_eq!(snapshot.owed().unwrap().lease.driver, "");
    attempt.renewed(0);
    assert_eq!(
        attempt.step(Input::LeaseReleaseTried, moment(0)),
        Command::Done
    );
}

#[test]
fn a_replica_that_cannot_hand_over_does_not_wait_for_pacemaker() {
    let mut attempt = sent(member(), Reply::Accepted);
    attempt.read(Off, 1);
    attempt.tell(News::Sigterm, moment(1));
    assert!(waits(&attempt.read(Off, 12)));
    assert_eq!(attempt.read(Off, 13), Command::ReleaseLease);
    assert!(waits(&attempt.step(Input::LeaseReleaseTried, moment(16))));
    assert!(powers_on(&attempt.read(Off, 16)));

    assert_eq!(attempt.interrupt_at(), Some(uptime(23)));
    assert_eq!(
        attempt.clone().step(Input::Continue, moment(23)),
        Command::Abandon
    );
    assert_eq!(attempt.read(On, 17), Command::Done);
}

#[test]
fn a_shutdown_that_cannot_be_handed_over_is_left_in_the_ledger() {
    let mut attempt = sent(member(), Reply::Accepted);
    attempt.tell(News::Sigterm, moment(1));
    assert_eq!(
        attempt.step(Input::Continue, moment(1)),
        Command::ReleaseLease
    );
    assert_eq!(
        attempt.step(Input::LeaseReleaseTried, moment(4)),
        Command::Abandon
    );
}
