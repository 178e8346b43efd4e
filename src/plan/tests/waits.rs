//! Every wait ends or says why, and only an Off that may have landed spends budget.

use super::*;
use crate::api::Cut;
use crate::plan::Power::{On, Passing};

fn passing(state: Transition) -> Option<BmcObservation> {
    reads(Passing(state))
}

/// The snapshot once an attempt whose only Off had this reply has been settled.
fn after_attempt(reply: Reply) -> Snapshot {
    let mut snapshot = hung();
    let mut attempt = snapshot.begin();
    attempt.send_off(reply, 0);
    assert!(first(&mut attempt, &On, 1, settles).is_some());
    for _after_a_lost_reply in 0..2 {
        attempt.renew(&mut snapshot.ledger, Some(LEDGER_UID));
    }
    snapshot
}

#[test]
fn a_passing_state_counts_as_on_once_it_has_outlasted_its_timeout() {
    for (state, timeout) in [
        (Transition::PoweringOn, 300),
        (Transition::PoweringOff, 120),
    ] {
        let mut snapshot = hung().with(|s| s.bmc = passing(state));
        assert_eq!(snapshot.step().due_at(), Some(at(timeout)));
        let held_by = |snapshot: &Snapshot, second: i64| {
            let later = snapshot
                .clone()
                .with(|s| s.advance_to(second.cast_unsigned()));
            later.with(|s| s.bmc = passing(state)).held_by()
        };
        assert_eq!(
            held_by(&snapshot, timeout - 1),
            Some(Reason::BmcUnavailable)
        );
        assert_eq!(held_by(&snapshot, timeout), None);

        snapshot.bmc = reads(Power::On);
        snapshot.step();
        assert_eq!(held_by(&snapshot, timeout), Some(Reason::BmcUnavailable));
    }
}

#[test]
fn a_shutdown_that_sticks_in_powering_off_is_escalated() {
    let mut attempt = sent(member(), Reply::Accepted);
    let asks = |it: &Command| {
        matches!(
            it,
            Command::AskGuards {
                purpose: Purpose::Escalate,
                ..
            }
        )
    };
    assert_eq!(
        first(&mut attempt, &Passing(Transition::PoweringOff), 1, asks),
        Some(601)
    );
    let stuck = member().with(|s| s.bmc = passing(Transition::PoweringOff));
    assert!(matches!(
        stuck.recheck(Purpose::Escalate),
        Recheck::Permitted(_)
    ));
}

#[test]
fn a_shutdown_that_only_pauses_the_host_is_escalated() {
    let mut attempt = sent(member(), Reply::Accepted);
    let asks = |it: &Command| matches!(it, Command::AskGuards { .. }) || powers_on(it);
    let second = first(&mut attempt, &Passing(Transition::Paused), 1, asks);
    assert_eq!(second, Some(601));
    let paused = member().with(|s| s.bmc = passing(Transition::Paused));
    let recheck = paused.recheck(Purpose::Escalate);
    assert!(matches!(recheck, Recheck::Permitted(_)));
}

#[test]
fn a_start_that_sticks_in_powering_on_ends_the_attempt() {
    let mut attempt = found_off();
    attempt.step(Input::OnReply(Reply::Accepted), moment(0));
    assert_eq!(
        first(&mut attempt, &Passing(Transition::PoweringOn), 1, settles),
        Some(301)
    );
    assert!(
        attempt
            .history()
            .iter()
            .all(|it| it.reason != "PowerOnFailing")
    );
}

#[test]
fn passing_states_that_take_turns_time_out_too() {
    let mut attempt = sent(hung(), Reply::Accepted);
    let states = [Transition::PoweringOn, Transition::PoweringOff];
    for (second, state) in (1..=301).zip(states.into_iter().cycle()) {
        attempt.read(Passing(state), second);
    }
    assert!(attempt.ending().is_some());
}

#[test]
fn only_an_off_that_may_have_landed_spends_a_cut_and_only_one_that_left_an_attempt() {
    let spent = |reply| {
        let mut snapshot = after_attempt(reply);
        (snapshot.entry().cuts.len(), snapshot.counted_attempts())
    };
    assert_eq!(spent(Reply::Accepted), (1, 1));
    assert_eq!(spent(Reply::Unknown("no answer".into())), (1, 1));
    assert_eq!(spent(refused(true)), (0, 1));
    let unsent = || Reply::NotSent("too late".into());
    assert_eq!(spent(unsent()), (0, 0));
    assert_eq!(after_attempt(unsent()).entry().last_power_request, None);
}

#[test]
fn with_no_off_out_nothing_is_owed() {
    for reading in [On.into(), silence()] {
        let mut attempt = sent(hung(), refused(true));
        assert_eq!(first(&mut attempt, &reading, 1, settles), Some(1));
    }
    let mut attempt = sent(member(), refused(false));
    assert_eq!(first(&mut attempt, &silence(), 1, settles), Some(61));
    // Its escalation is 600 s away, but `first` answers that the remediation is deleted.
    for for_good in [true, false] {
        let mut attempt = sent(member(), refused(for_good));
        assert_eq!(first(&mut attempt, &On, 1, settles), Some(2));
    }
}

#[test]
fn a_shutdown_that_is_refused_for_good_is_not_repeated_but_is_escalated() {
    let mut attempt = sent(member(), refused(true));
    let ordered_at = (1..700).find(|second| {
        let Command::AskGuards { purpose, .. } = attempt.read(On, *second) else {
            return false;
        };
        let command = attempt.step(Input::Guards(member().recheck(purpose)), moment(*second));
        matches!(command, Command::PrepareOff { .. })
    });
    assert_eq!(ordered_at, Some(601));
    assert_eq!(attempt.record().cut, Some(Cut::ForceOff));
}

#[test]
fn a_slow_bmc_is_connected_to_before_the_guards_are_asked_again() {
    let purpose = Purpose::Refused(Cut::ForceOff);
    let mut attempt = sent(hung(), Reply::NotSent("too late".into()));
    let after = Duration::ZERO;
    assert_eq!(
        attempt.read_slowly(On, 6, 6),
        Command::Connect { purpose, after }
    );
    let by = uptime(12 + 9);
    assert_eq!(
        attempt.step(Input::Connected(purpose), moment(12)),
        Command::AskGuards { purpose, by }
    );
}

#[test]
fn an_api_server_that_is_too_slow_for_an_attempt_is_a_hold_before_the_bmc_is_asked() {
    let took = |seconds| {
        let mut snapshot = hung().with(|s| s.bmc = None);
        snapshot.observed_at -= Duration::from_secs(seconds);
        snapshot
    };
    assert_eq!(took(9).step(), Step::ReadBmc);
    assert_eq!(took(10).held_by(), Some(Reason::CannotRecord));
}

#[test]
fn the_preflight_is_made_only_when_no_earlier_guard_holds() {
    let unchecked = |power| {
        hung().with(|s| {
            s.bmc = reads(power).map(|it| BmcObservation {
                preflight: None,
                ..it
            })
        })
    };
    for (power, is_cut) in [(Power::On, true), (Power::Off, false)] {
        let decision = crate::plan::reconcile(&unchecked(power), &Policy::default());
        assert!(matches!(decision, Decision::Preflight { powers_off, .. } if powers_off == is_cut));
    }
    let booting = unchecked(Power::On).with(|s| s.fence(TARGET, -60));
    assert_eq!(booting.held_by(), Some(Reason::StillBooting));
}
