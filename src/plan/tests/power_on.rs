//! Nothing short of a dead BMC keeps an owed `On` from being sent.

use super::*;
use crate::api::LoginMethod;
use crate::plan::Power::{Off, On, Other, Passing};
use crate::plan::ledger::login::LoginResult;
use crate::plan::power_on::PowerOn;

fn is_forced(command: &Command) -> bool {
    matches!(
        command,
        Command::SendOn {
            request: PowerOn::ForceOn,
            ..
        }
    )
}

fn off_with_force_on() -> BmcReading {
    BmcReading::from(SystemReading {
        offers_force_on: true,
        ..SystemReading::new(Off)
    })
}

/// Whether each of the first four power-ons is a `ForceOn`, if all get this reply.
fn forced(mut attempt: AttemptMachine, reading: &BmcReading, reply: &Reply) -> Vec<bool> {
    let mut all = Vec::new();
    for second in 1..400 {
        let command = attempt.read(reading.clone(), second);
        if powers_on(&command) {
            all.push(is_forced(&command));
            attempt.step(Input::OnReply(reply.clone()), moment(second));
        }
    }
    all[..4].into()
}

#[test]
fn a_host_that_cannot_be_read_is_powered_on_once_the_off_or_the_fence_has_had_its_time() {
    for reading in [silence(), Other("null").into()] {
        for (snapshot, second) in [(hung(), 1 + 120), (member(), 1 + 180)] {
            let mut attempt = sent(snapshot, Reply::Accepted);
            assert_eq!(first(&mut attempt, &reading, 1, powers_on), Some(second));
            assert!(!attempt.should_taint(&node(TARGET, ConditionStatus::Unknown), uptime(1)));
        }
    }
}

#[test]
fn a_host_that_reads_on_after_a_blind_on_gets_its_time_to_boot() {
    let mut attempt = sent(hung(), Reply::Accepted);
    first(&mut attempt, &silence(), 1, powers_on);
    attempt.step(Input::OnReply(Reply::Accepted), moment(121));
    assert!(first(&mut attempt, &On, 122, settles).is_some());
    assert_eq!(attempt.ending().unwrap(), None);
}

#[test]
fn no_blind_on_follows_an_off_that_was_refused() {
    let mut attempt = sent(member(), refused(false));
    assert_eq!(first(&mut attempt, &silence(), 1, powers_on), None);
}

#[test]
fn force_on_takes_turns_with_an_on_that_is_refused_where_it_is_listed_or_cannot_be() {
    let in_turns = [false, true, false, true];
    assert_eq!(
        forced(found_off(), &off_with_force_on(), &refused(false)),
        in_turns
    );
    assert_eq!(
        forced(found_off(), &Off.into(), &refused(false)),
        [false; 4]
    );
    assert_eq!(forced(found_off(), &silence(), &refused(false)), in_turns);
    assert_eq!(
        forced(found_off(), &silence(), &Reply::Accepted),
        [false; 4]
    );
}

/// The second and the kind of each request to a host that reads `Off` for so many seconds, and whose
/// BMC lists `ForceOn`. `reply` gets the second, and whether the request is `ForceOn`.
fn requests(seconds: u64, mut reply: impl FnMut(u64, bool) -> Reply) -> Vec<(u64, bool)> {
    let mut attempt = found_off();
    let mut all = Vec::new();
    for second in 0..seconds {
        let command = attempt.read(off_with_force_on(), second);
        if powers_on(&command) {
            let is_force = is_forced(&command);
            all.push((second, is_force));
            attempt.step(Input::OnReply(reply(second, is_force)), moment(second));
        }
    }
    all
}

fn first_force_on(requests: &[(u64, bool)]) -> Option<u64> {
    let forced = requests.iter().find(|(_, is_force)| *is_force);
    forced.map(|(second, _)| *second)
}

#[test]
fn force_on_waits_until_an_on_that_may_have_landed_was_ignored_for_all_of_power_on() {
    for reply in [Reply::Accepted, Reply::Unknown("no reply".into())] {
        let all = requests(700, |_, _| reply.clone());
        let forced = Vec::from_iter(all.iter().filter(|it| it.1).map(|it| it.0));
        assert_eq!(forced, [302, 662], "{reply:?}");
    }
}

#[test]
fn a_bmc_that_refuses_on_while_the_host_starts_is_not_sent_force_on() {
    let all = requests(400, |second, _| match second {
        0 => Reply::Accepted,
        _ => refused(false),
    });
    assert!(first_force_on(&all).unwrap() >= 300, "{all:?}");
}

#[test]
fn an_on_that_never_left_is_no_reason_for_force_on() {
    let all = requests(900, |_, _| Reply::NotSent("no connection".into()));
    assert!(all.len() > 10);
    assert_eq!(first_force_on(&all), None);
}

#[test]
fn on_comes_back_at_once_after_a_passing_refusal() {
    let all = requests(20, |second, _| match second {
        0 => refused(false),
        _ => Reply::Accepted,
    });
    let expected = [(0, false), (2, true), (4, false), (8, false), (16, false)];
    assert_eq!(all, expected);
}

#[test]
fn the_pauses_grow_until_a_slow_host_can_start_undisturbed() {
    let all = requests(200, |_, _| Reply::Accepted);
    let seconds = Vec::from_iter(all.iter().map(|it| it.0));
    assert_eq!(seconds, [0, 2, 6, 14, 30, 62, 122, 182]);
}

#[test]
fn the_time_for_an_on_grows_with_a_slow_bmc() {
    let window =
        |attempt: &mut AttemptMachine, took, second| match attempt.read_slowly(Off, took, second) {
            Command::SendOn { send_by, .. } => (send_by - uptime(second)).as_secs(),
            command => panic!("no On: {command:?}"),
        };
    let mut slow = found_off();
    assert_eq!(window(&mut slow, 11, 11), 43);

    let mut attempt = found_off();
    let windows = [0, 50, 100, 150, 200].map(|second| {
        let window = window(&mut attempt, 0, second);
        attempt.step(
            Input::OnReply(Reply::NotSent("late".into())),
            moment(second),
        );
        window
    });
    assert_eq!(windows, [10, 10, 10, 20, 40]);
}

#[test]
fn a_host_that_sticks_in_powering_off_is_sent_on_before_the_attempt_fails() {
    let stuck = Passing(Transition::PoweringOff);
    let mut attempt = sent(hung(), Reply::Accepted);
    let is_decisive = |it: &Command| powers_on(it) || settles(it);
    let second = first(&mut attempt, &stuck, 1, is_decisive).unwrap();
    assert!(attempt.ending().is_none());
    attempt.step(Input::OnReply(Reply::Accepted), moment(second));
    assert_eq!(
        first(&mut attempt, &stuck, second, settles),
        Some(120 + 1200 + 1)
    );
}

#[test]
fn a_host_that_stays_paused_is_sent_on_before_the_attempt_fails() {
    let mut attempt = sent(hung(), Reply::Accepted);
    let paused = Passing(Transition::Paused);
    assert!(first(&mut attempt, &paused, 1, powers_on).is_some());
    assert!(attempt.ending().is_none());
}

#[test]
fn that_on_is_repeated_if_it_is_refused() {
    let stuck = Passing(Transition::PoweringOff);
    let mut attempt = sent(hung(), Reply::Accepted);
    let second = first(&mut attempt, &stuck, 1, powers_on).unwrap();
    attempt.step(Input::OnReply(refused(false)), moment(second));
    assert_eq!(
        first(&mut attempt, &stuck, second, powers_on),
        Some(second + 2)
    );
}

/// A driver whose first Secret has worked, and whose latest read gave this.
fn logged_in(reading: impl Into<BmcReading>) -> AttemptMachine {
    let mut attempt = found_off();
    attempt.count_read_login("first", &LoginResult::Accepted(LoginMethod::Basic), at(0));
    attempt.read(reading, 0);
    attempt
}

#[test]
fn another_version_of_the_secret_is_tried_only_after_a_failure() {
    assert_eq!(
        logged_in(Off)
            .logins()
            .method_for_other("second", at(1))
            .ok(),
        None
    );
    assert_eq!(
        logged_in(silence())
            .logins()
            .method_for_other("second", at(1))
            .ok(),
        Some(None)
    );
    let mut on_was_refused = logged_in(Off);
    on_was_refused.step(Input::OnReply(refused(true)), moment(0));
    assert_eq!(
        on_was_refused
            .logins()
            .method_for_other("second", at(1))
            .ok(),
        Some(None)
    );
}

#[test]
fn credentials_that_work_are_kept_unless_the_others_do_better() {
    let accepted = LoginResult::Accepted(LoginMethod::Basic);
    let wrong = LoginResult::Refused("wrong password".into());
    let changes_over = |mut attempt: AttemptMachine, reading: BmcReading, login: &LoginResult| {
        attempt.other_secret_was_tried("second", &reading, login, at(1))
    };
    assert!(changes_over(logged_in(silence()), Off.into(), &accepted));
    assert!(!changes_over(logged_in(silence()), silence(), &accepted));
    assert!(changes_over(found_off(), silence(), &accepted));
    assert!(!changes_over(found_off(), silence(), &wrong));

    let mut attempt = logged_in(silence());
    assert!(!attempt.other_secret_was_tried("second", &silence(), &wrong, at(1)));
    attempt.read(silence(), 2);
    assert_eq!(
        attempt.logins().method("first", at(2)),
        Ok(Some(LoginMethod::Basic))
    );
    let is_tried = |second| {
        attempt
            .logins()
            .method_for_other("second", at(second))
            .is_ok()
    };
    assert_eq!([35, 36].map(is_tried), [false, true]);
}
