//! With the default timeouts: `powerOff` 120 s, `gracefulShutdown` 600 s, `handoff` 180 s, `powerOn` 300 s.

use super::*;
use crate::api::ledger::{Cut, Stage};

fn sent(mut snapshot: Snapshot, reply: Reply) -> Drive {
    let mut drive = snapshot.begin();
    let cut = drive.take_order().unwrap();
    assert_eq!(drive.take_order(), None);
    drive.off_replied(cut, reply, moment(0));
    drive
}

fn refused(for_good: bool) -> Reply {
    Reply::Refused {
        why: "busy".into(),
        retry_after: None,
        for_good,
    }
}

fn silence() -> Reading {
    Reading::Failed {
        why: "silent".into(),
        retry_after: None,
    }
}

fn read(drive: &mut Drive, reading: Reading, second: u64) -> Action {
    drive.next(&reading, &Evidence::default(), moment(second))
}

fn waits(action: Action) -> bool {
    matches!(action, Action::Wait(_))
}

/// Reads every second, denies any further Off, and says when `wanted` first comes.
fn first(drive: &mut Drive, reading: &Reading, from: u64, wanted: Action) -> Option<u64> {
    (from..4000).find(|second| {
        let action = read(drive, reading.clone(), *second);
        if let Action::CutAgain(purpose) = action {
            drive.remediation_is_gone(purpose, moment(*second));
        }
        action == wanted
    })
}

fn powers_on_at(mut drive: Drive, from: u64) -> Option<u64> {
    first(&mut drive, &Reading::Off, from, Action::PowerOn)
}

fn permit(snapshot: &Snapshot, purpose: Purpose) -> Option<Result<Permit, Hold>> {
    Some(permit_again(snapshot, &Policy::default(), purpose))
}

#[test]
fn an_on_reading_settles_nothing_while_an_off_may_land() {
    for (snapshot, lapses) in [(hung(), 120), (member(), 600 + 1200)] {
        let mut drive = sent(snapshot, Reply::Accepted);
        assert_eq!(
            first(&mut drive, &Reading::On, 1, Action::Settled),
            Some(lapses + 1)
        );
        assert!(drive.ending().unwrap().failure.is_some());
        assert_eq!(drive.off_boot_id(), None);
    }
}

#[test]
fn an_on_reading_from_before_a_freeze_does_not_settle_the_debt() {
    let mut drive = sent(hung(), Reply::Accepted);
    assert!(waits(read(&mut drive, Reading::On, 1000)));
    assert_eq!(read(&mut drive, Reading::Off, 1000), Action::PowerOn);
}

#[test]
fn an_off_is_repeated_only_after_a_refusal_or_for_an_offline_host_that_stayed_on() {
    let repeat =
        |mut drive: Drive, purpose| first(&mut drive, &Reading::On, 1, Action::CutAgain(purpose));
    let after_refusal = Purpose::Refused(Cut::ForceOff);
    assert_eq!(repeat(sent(hung(), refused(false)), after_refusal), Some(1));
    assert_eq!(repeat(sent(hung(), refused(true)), after_refusal), None);
    assert_eq!(
        repeat(sent(hung(), Reply::Accepted), Purpose::Ignored),
        Some(60)
    );

    let mut interrupted = sent(hung(), Reply::Accepted);
    read(&mut interrupted, Reading::Other("PoweringOff".into()), 1);
    assert_eq!(repeat(interrupted, Purpose::Ignored), None);

    let forced_member = member().with(|s| {
        s.bmc = Bmc::Read {
            power: Power::On,
            offers_graceful: false,
            other_uuid: None,
        }
    });
    assert_eq!(
        repeat(sent(forced_member, Reply::Accepted), Purpose::Ignored),
        None
    );
}

#[test]
fn a_successor_repeats_nothing_and_escalates_only_a_request_that_went_out() {
    let resumed = |drive: Drive| Drive::resume(TARGET, drive.debt().clone(), moment(0));
    let mut unsent = resumed(hung().begin());
    assert_eq!(unsent.take_order(), None);
    assert_eq!(
        first(
            &mut unsent,
            &Reading::On,
            1,
            Action::CutAgain(Purpose::Ignored)
        ),
        None
    );

    let escalates = |drive| {
        first(
            &mut resumed(drive),
            &Reading::On,
            1,
            Action::CutAgain(Purpose::Escalate),
        )
    };
    assert_eq!(escalates(member().begin()), None);
    assert_eq!(escalates(sent(member(), Reply::Accepted)), Some(600));
}

#[test]
fn a_bmc_that_always_refuses_gets_six_requests() {
    let (mut drive, mut requests) = (sent(hung(), refused(false)), 1);
    for second in 1..200 {
        if let Action::CutAgain(purpose) = read(&mut drive, Reading::On, second) {
            drive.asked(purpose, permit(&hung(), purpose), moment(second));
            let cut = drive.take_order().unwrap();
            drive.off_replied(cut, refused(false), moment(second));
            requests += 1;
        }
    }
    assert_eq!(requests, 6);
    assert!(
        drive
            .ending()
            .unwrap()
            .failure
            .as_ref()
            .unwrap()
            .ends_with("busy")
    );
}

#[test]
fn an_escalation_waits_for_the_next_sample_but_not_for_ever() {
    let mut drive = sent(member(), Reply::Accepted);
    let between_samples = member().with(|s| s.sample_appeared_within = None);
    for (second, stage) in [(689, Stage::GoingDown), (690, Stage::Watching)] {
        drive.asked(
            Purpose::Escalate,
            permit(&between_samples, Purpose::Escalate),
            moment(second),
        );
        assert_eq!((drive.debt().stage, drive.take_order()), (stage, None));
    }
}

#[test]
fn a_force_off_is_still_owed_for_after_the_shutdown_that_it_raced() {
    let mut drive = sent(member(), Reply::Accepted);
    drive.asked(
        Purpose::Escalate,
        permit(&member(), Purpose::Escalate),
        moment(600),
    );
    drive.off_replied(Cut::ForceOff, Reply::Accepted, moment(600));
    read(&mut drive, Reading::Off, 601);
    assert!(waits(read(&mut drive, Reading::On, 610)));
    assert!(!drive.debt().holds_lock());
    assert_eq!(
        first(&mut drive, &Reading::On, 611, Action::Settled),
        Some(721)
    );
}

#[test]
fn a_hand_off_ends_with_its_timeout_or_a_newer_sample_that_is_offline_and_clean() {
    let mut drive = sent(member(), Reply::Accepted);
    assert_eq!(powers_on_at(drive.clone(), 10), Some(190));

    let mut action_on = |sampled_at, clean| {
        let mut offline = hung();
        (offline.view().sampled_at, offline.view().nodes[1].clean) = (at(sampled_at), clean);
        let evidence = Evidence::new(drive.debt(), TARGET, None, Some(offline.view()));
        drive.next(&Reading::Off, &evidence, moment(10))
    };
    assert!(waits(action_on(0, true)));
    assert!(waits(action_on(5, false)));
    assert_eq!(action_on(5, true), Action::PowerOn);
}

#[test]
fn a_host_that_pacemaker_has_taken_up_since_the_record_is_handed_off_too() {
    let unclean = hung().with(|s| s.view().nodes[1].clean = false);
    for mut sample in [member(), unclean] {
        let found_off = hung().with(|s| s.bmc = reads(Power::Off)).begin();
        for mut drive in [sent(hung(), Reply::Accepted), found_off] {
            let evidence = Evidence::new(drive.debt(), TARGET, None, Some(sample.view()));
            assert!(waits(drive.next(&Reading::Off, &evidence, moment(10))));
            assert_eq!(powers_on_at(drive, 11), Some(190));
        }
    }
}

#[test]
fn a_replica_that_must_exit_does_not_wait_for_pacemaker() {
    let mut drive = sent(member(), Reply::Accepted);
    let evidence = Evidence::new(drive.debt(), TARGET, None, Some(member().view()));
    drive.stop_waiting_for_pacemaker(moment(1));
    assert_eq!(
        drive.next(&Reading::Off, &evidence, moment(2)),
        Action::PowerOn
    );
}

#[test]
fn on_is_repeated_ever_more_slowly_and_never_given_up() {
    let mut drive = hung().with(|s| s.bmc = reads(Power::Off)).begin();
    let mut sent_at = Vec::new();
    while let Some(second) = first(
        &mut drive,
        &Reading::Off,
        sent_at.last().map_or(0, |at| *at),
        Action::PowerOn,
    ) {
        drive.on_replied(refused(true), moment(second));
        assert_eq!(drive.debt().overdue, second >= 300);
        sent_at.push(second);
    }
    assert_eq!(sent_at[..5], [0, 2, 6, 14, 24]);
    assert!(matches!(sent_at[..], [.., before, last] if last - before == 30 && last >= 3970));
}

#[test]
fn without_a_power_state_only_a_ready_new_boot_settles_the_debt() {
    let action = |reading: &Reading, boot_id: &str, ready, second| {
        let mut drive = sent(hung(), Reply::Accepted);
        let facts = NodeFacts {
            boot_id: boot_id.into(),
            ..node(TARGET, ready)
        };
        let evidence = Evidence::new(drive.debt(), TARGET, Some(&facts), None);
        drive.next(reading, &evidence, moment(second))
    };
    for reading in &[silence(), Reading::Other("PoweringOn".into())] {
        assert_eq!(
            action(reading, "second", ConditionStatus::True, 120),
            Action::Settled
        );
        assert!(waits(action(reading, "second", ConditionStatus::True, 119)));
        assert!(waits(action(
            reading,
            "second",
            ConditionStatus::Unknown,
            9999
        )));
        assert!(waits(action(reading, "first", ConditionStatus::True, 9999)));
    }
    assert_eq!(
        action(&Reading::Off, "second", ConditionStatus::True, 9999),
        Action::PowerOn
    );
}

#[test]
fn a_host_whose_node_is_deleted_is_written_off_after_an_hour() {
    for (reading, last_second) in [(silence(), 3599), (Reading::Off, 3600 + 3000 - 1)] {
        let mut drive = sent(hung(), Reply::Accepted);
        let deleted = Evidence::new(drive.debt(), TARGET, None, None);
        for second in [3000, last_second] {
            assert_ne!(
                drive.next(&reading, &deleted, moment(second)),
                Action::Settled
            );
        }
        assert_eq!(
            drive.next(&reading, &deleted, moment(last_second + 1)),
            Action::Settled
        );
        assert!(
            drive
                .ending()
                .unwrap()
                .failure
                .as_ref()
                .unwrap()
                .contains("deleted")
        );
    }
}
