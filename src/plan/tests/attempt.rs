//! The course of an attempt, with the default timeouts: `powerOff` 120 s, `gracefulShutdown` 600 s,
//! `handoff` 180 s, `powerOn` 300 s.

use super::*;
use crate::api::{Cut, Stage};
use crate::plan::Power::{Off, On};

fn powers_on_at(mut attempt: AttemptMachine, from: u64) -> Option<u64> {
    first(&mut attempt, &Off, from, powers_on)
}

fn asks_at(mut attempt: AttemptMachine, wanted: Purpose) -> Option<u64> {
    let asks =
        |it: &Command| matches!(it, Command::AskGuards { purpose, .. } if *purpose == wanted);
    first(&mut attempt, &On, 1, asks)
}

/// Reads On at this second, and answers the question that this must raise.
fn ask(attempt: &mut AttemptMachine, snapshot: &Snapshot, second: u64) -> Command {
    let Command::AskGuards { purpose, .. } = attempt.read(On, second) else {
        panic!("the guards are not asked");
    };
    attempt.step(Input::Guards(snapshot.recheck(purpose)), moment(second))
}

#[test]
fn an_on_reading_settles_nothing_while_an_off_may_land() {
    for (snapshot, lapses) in [(hung(), 120), (member(), 600 + 1200)] {
        let mut attempt = sent(snapshot, Reply::Accepted);
        assert_eq!(first(&mut attempt, &On, 1, settles), Some(lapses + 1));
        assert!(attempt.ending().unwrap().is_some());
        assert!(!attempt.on_waits_for_taint());
    }
}

#[test]
fn an_on_reading_from_before_a_freeze_does_not_settle_the_attempt() {
    let mut attempt = sent(hung(), Reply::Accepted);
    assert!(waits(&attempt.read(On, 1000)));
    assert!(powers_on(&attempt.read(Off, 1000)));
}

#[test]
fn an_off_is_repeated_only_after_a_refusal_or_for_an_offline_host_that_stayed_on() {
    let after_refusal = Purpose::Refused(Cut::ForceOff);
    assert_eq!(
        asks_at(sent(hung(), refused(false)), after_refusal),
        Some(1)
    );
    assert_eq!(asks_at(sent(hung(), refused(true)), after_refusal), None);
    assert_eq!(
        asks_at(sent(hung(), Reply::Accepted), Purpose::Ignored),
        Some(60)
    );

    let mut interrupted = sent(hung(), Reply::Accepted);
    interrupted.read(Power::Passing(Transition::PoweringOff), 1);
    assert_eq!(asks_at(interrupted, Purpose::Ignored), None);

    let forced_member = member().with(|s| s.system_mut().offers_graceful = false);
    assert_eq!(
        asks_at(sent(forced_member, Reply::Accepted), Purpose::Ignored),
        None
    );
}

#[test]
fn a_successor_repeats_nothing_and_escalates_only_a_request_that_went_out() {
    let resumed = |it: AttemptMachine| AttemptMachine::from_record(it.record(), moment(0));
    let mut unsent = resumed(hung().begin());
    assert!(waits(&unsent.step(Input::Continue, moment(0))));
    assert_eq!(asks_at(unsent, Purpose::Ignored), None);

    let escalates = |attempt| asks_at(resumed(attempt), Purpose::Escalate);
    assert_eq!(escalates(member().begin()), None);
    assert_eq!(escalates(sent(member(), Reply::Accepted)), Some(600));
}

#[test]
fn a_bmc_that_always_refuses_gets_six_requests() {
    let mut attempt = sent(hung(), refused(false));
    let mut requests = 1;
    for second in 1..200 {
        if let Command::AskGuards { purpose, .. } = attempt.read(On, second) {
            attempt.step(Input::Guards(hung().recheck(purpose)), moment(second));
            attempt.send_off(refused(false), second);
            requests += 1;
        }
    }
    assert_eq!(requests, 6);
    let failure = attempt.ending().unwrap();
    assert!(failure.unwrap().ends_with("busy"));
}

#[test]
fn an_escalation_waits_for_the_next_sample_but_not_for_ever() {
    let between_samples = member().with(|s| s.samples = SampleHistory::default());
    for (second, stage) in [(689, Stage::GoingDown), (690, Stage::Watching)] {
        let mut attempt = sent(member(), Reply::Accepted);
        assert!(waits(&ask(&mut attempt, &between_samples, second)));
        assert_eq!(attempt.record().stage, stage);
    }
}

#[test]
fn a_force_off_is_still_owed_for_after_the_shutdown_that_it_raced() {
    let mut attempt = sent(member(), Reply::Accepted);
    ask(&mut attempt, &member(), 600);
    attempt.send_off(Reply::Accepted, 600);
    attempt.read(Off, 601);
    assert!(waits(&attempt.read(On, 610)));
    assert!(!attempt.record().holds_lock());
    assert_eq!(first(&mut attempt, &On, 611, settles), Some(721));
}

#[test]
fn a_hand_off_ends_with_its_timeout_or_a_newer_sample_that_is_offline_and_clean() {
    let mut attempt = sent(member(), Reply::Accepted);
    assert_eq!(powers_on_at(attempt.clone(), 10), Some(190));

    let mut command_on = |sampled_at, clean| {
        let mut offline = hung();
        offline.view().sampled_at = at(sampled_at);
        offline.view().nodes[1].clean = clean;
        attempt.sees(None, Some(offline.view()));
        attempt.read(Off, 10)
    };
    assert!(waits(&command_on(0, true)));
    assert!(waits(&command_on(5, false)));
    assert!(powers_on(&command_on(5, true)));
}

#[test]
fn a_host_that_pacemaker_has_taken_up_since_the_record_is_handed_off_too() {
    let unclean = hung().with(|s| s.view().nodes[1].clean = false);
    for mut sample in [member(), unclean] {
        for mut attempt in [sent(hung(), Reply::Accepted), found_off()] {
            attempt.sees(None, Some(sample.view()));
            assert!(waits(&attempt.read(Off, 10)));
            assert_eq!(powers_on_at(attempt, 11), Some(190));
        }
    }
}

#[test]
fn a_host_that_was_seen_to_join_is_handed_off_although_the_sample_has_gone_missing() {
    let mut attempt = sent(hung(), Reply::Accepted);
    attempt.sees(None, Some(member().view()));
    attempt.sees(None, None);
    assert_eq!(powers_on_at(attempt, 10), Some(190));
}

#[test]
fn a_member_that_rejoined_while_its_bmc_was_silent_is_handed_off_once_more() {
    let mut attempt = sent(member(), Reply::Accepted);
    attempt.read(Off, 1);
    attempt.read(silence(), 2);
    let mut rebooted = node(TARGET, ConditionStatus::Unknown);
    rebooted.boot_id = "second".into();
    let mut command_at = |second: u64| {
        let mut rejoined = member().with(|s| s.advance_to(second));
        attempt.sees(Some(&rebooted), Some(rejoined.view()));
        attempt.read(Off, second)
    };
    assert_eq!((200..999).find(|it| powers_on(&command_at(*it))), Some(380));
}

#[test]
fn on_is_repeated_ever_more_slowly_and_never_given_up() {
    let mut attempt = found_off();
    let mut sent_at: Vec<u64> = Vec::new();
    while let Some(second) = first(&mut attempt, &Off, *sent_at.last().unwrap_or(&0), powers_on) {
        attempt.step(Input::OnReply(refused(true)), moment(second));
        assert_eq!(attempt.record().overdue, second >= 300);
        sent_at.push(second);
    }
    assert_eq!(sent_at[..5], [0, 2, 6, 14, 24]);
    assert!(matches!(sent_at[..], [.., before, last] if last - before == 30 && last >= 3970));
}

#[test]
fn without_a_power_state_only_a_ready_new_boot_settles_the_attempt() {
    use ConditionStatus::{True, Unknown};
    let command = |reading: &BmcReading, boot_id: &str, ready, second| {
        let mut attempt = sent(hung(), Reply::Accepted);
        let facts = NodeFacts {
            boot_id: boot_id.into(),
            ..node(TARGET, ready)
        };
        attempt.sees(Some(&facts), None);
        attempt.read(reading.clone(), second)
    };
    for reading in &[silence(), Power::Passing(Transition::PoweringOn).into()] {
        assert!(settles(&command(reading, "second", True, 120)));
        assert!(waits(&command(reading, "second", True, 119)));
        assert!(!settles(&command(reading, "second", Unknown, 9999)));
        assert!(!settles(&command(reading, "first", True, 9999)));
    }
    assert!(powers_on(&command(&Off.into(), "second", True, 9999)));
}

#[test]
fn a_host_whose_node_is_deleted_is_written_off_after_an_hour() {
    for (reading, last_second) in [(silence(), 3599), (Off.into(), 3600 + 3000 - 1)] {
        let mut attempt = sent(hung(), Reply::Accepted);
        attempt.sees(None, None);
        for second in [3000, last_second] {
            assert!(!settles(&attempt.read(reading.clone(), second)));
        }
        assert!(settles(&attempt.read(reading, last_second + 1)));
        let failure = attempt.ending().unwrap();
        assert!(failure.unwrap().contains("deleted"));
    }
}

#[test]
fn the_taint_is_added_once_and_only_after_off_was_read() {
    let target = node(TARGET, ConditionStatus::Unknown);
    let mut attempt = sent(hung(), Reply::Accepted);
    assert!(!attempt.should_taint(&target, uptime(1)));
    attempt.read(Off, 1);
    assert!(attempt.should_taint(&target, uptime(1)) && attempt.on_waits_for_taint());

    let mut failed = attempt.clone();
    failed.tell(News::TaintFailed, moment(1));
    assert!(failed.should_taint(&target, uptime(1)) && !failed.on_waits_for_taint());

    let mut successor = attempt.clone();
    let tainted = NodeFacts {
        taint: TaintState::Ours,
        ..target.clone()
    };
    successor.sees(Some(&tainted), None);
    attempt.tell(News::TaintAdded, moment(1));
    for attempt in [attempt, successor] {
        assert!(!attempt.should_taint(&target, uptime(1)) && !attempt.on_waits_for_taint());
    }
}

#[test]
fn a_driver_that_may_have_been_replaced_adds_no_taint_until_it_has_renewed() {
    let target = node(TARGET, ConditionStatus::Unknown);
    let mut attempt = found_off();
    assert_eq!(
        [10, 11].map(|it| attempt.should_taint(&target, uptime(it))),
        [true, false]
    );
    let before = attempt.clone();
    attempt.renewed(11);
    assert!(
        attempt.changes_since(&before).needs_site_read && attempt.should_taint(&target, uptime(11))
    );
}

#[test]
fn the_site_is_read_more_often_during_a_hand_off_or_trouble() {
    let seconds = |attempt: &AttemptMachine| attempt.site_work().interval.as_secs();
    let mut attempt = sent(member(), Reply::Accepted);
    assert_eq!(seconds(&attempt), 9);
    assert_eq!(seconds(&sent(hung(), refused(false))), 2);
    let before = attempt.clone();
    attempt.read(Off, 1);
    assert!(attempt.changes_since(&before).needs_site_read);
    assert_eq!(seconds(&attempt), 2);
}
