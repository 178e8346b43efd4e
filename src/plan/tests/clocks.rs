//! Clocks that are wrong, or were.

use serde_json::{Value, json};

use super::*;
use crate::plan::Power::{Off, On};

const AHEAD: i64 = 8 * 3600;

fn times(json: &mut Value) -> Vec<&mut Value> {
    match json {
        Value::Object(fields) => fields.values_mut().flat_map(times).collect(),
        Value::Array(items) => items.iter_mut().flat_map(times).collect(),
        Value::String(text) if text.parse::<Timestamp>().is_ok() => vec![json],
        _ => Vec::new(),
    }
}

fn latest_time(ledger: &Ledger) -> Option<Timestamp> {
    let mut json = json!(ledger);
    let all = times(&mut json).into_iter();
    all.filter_map(|it| it.as_str()?.parse().ok()).max()
}

/// A ledger with every field that is stored, and with each time eight hours ahead.
fn misdated() -> Ledger {
    let mut json: Value = serde_json::from_str(stored::STORED).unwrap();
    // Only earlier releases read this field.
    json.as_object_mut().unwrap().remove("replicas");
    for time in times(&mut json) {
        *time = json!(at(AHEAD));
    }
    serde_json::from_value(json).unwrap()
}

#[test]
fn every_stored_time_in_the_future_is_corrected() {
    let mut snapshot = member().with(|s| s.ledger = misdated());
    let mut timer = LeaseTimer::new(snapshot.owed().unwrap(), uptime(0));
    let taken = timer.take_over(&mut snapshot.ledger, TARGET, &replica("other"), moment(0));
    let mut attempt = taken.unwrap();
    attempt.sees(
        Some(&node(TARGET, ConditionStatus::Unknown)),
        Some(snapshot.view()),
    );
    attempt.read(On, 0);
    assert_eq!(attempt.renew(&mut snapshot.ledger, None), Renewal::Written);
    snapshot.step();
    snapshot
        .entry()
        .login
        .as_mut()
        .unwrap()
        .backoff_until
        .take_if(|until| *until <= at(1800));
    // A reading that is due so far ahead is made at once, and a BMC's dates are only compared with its own.
    let mut idle = snapshot.ledger.clone();
    idle.node_mut(TARGET).owed = None;
    idle.incidents.retain(|it| !it.is_open());
    assert_eq!(
        crate::plan::readiness::inquiry::due(&idle, at(0)).count(),
        1
    );
    // The end of a pause is meant to be in the future.
    snapshot.ledger.pauses[0].until = None;
    let incident = &mut snapshot.ledger.incidents[0];
    (incident.inquiry, incident.cause) = (None, None);
    let record = snapshot.entry();
    record.hardware.as_mut().unwrap().baselines[0].log = None;
    let progress = record.remediation.as_mut().unwrap();
    progress.boot_signs.as_mut().unwrap().last_reset = None;
    assert_eq!(latest_time(&snapshot.ledger), Some(at(0)));
}

#[test]
fn a_clock_that_is_behind_pacemakers_or_cannot_be_compared_corrects_nothing() {
    let behind = || cycled().with(|s| s.now.wall = at(-2 * DAY));
    for mut snapshot in [
        behind(),
        behind().with(|s| s.pacemaker = Err("unreadable".into())),
    ] {
        snapshot.step();
        assert_eq!(snapshot.entry().cuts, [at(0)]);
        assert_eq!(snapshot.entry().future_times, []);
    }
}

#[test]
fn a_driver_does_not_write_a_wrong_time_again_once_its_clock_is_right() {
    let mut snapshot = hung();
    let mut attempt = snapshot.begin();
    attempt.send_off(Reply::Accepted, 0);
    attempt.sees(
        Some(&node(TARGET, ConditionStatus::Unknown)),
        Some(snapshot.view()),
    );
    attempt.read(Off, 1);
    let wrong = Moment {
        wall: at(AHEAD),
        ..moment(1)
    };
    attempt.step(Input::OnReply(Reply::Accepted), wrong);
    attempt.read(On, 2);
    attempt.renew(&mut snapshot.ledger, Some(LEDGER_UID));
    assert_eq!(snapshot.entry().last_power_request, Some(at(2)));
}

#[test]
fn a_future_time_in_another_object_counts_from_when_it_was_noticed() {
    type Change = fn(&mut Snapshot);
    let cases: [(Change, i64); 4] = [
        (|s| s.fence(TARGET, AHEAD), BOOT),
        (|s| s.fence(PEER, AHEAD), BOOT),
        (|s| s.view().nodes[1].last_fence = Some(at(AHEAD)), BOOT),
        (|s| s.peer_mut().conditions[0].since = Some(at(AHEAD)), BOOT),
    ];
    for (change, wait) in cases {
        let mut snapshot = member().with(change);
        assert_eq!(snapshot.step().due_at(), Some(at(wait)));
        // It does not come back when that time has come.
        for second in [wait, AHEAD + 1] {
            snapshot.advance_to(second.cast_unsigned());
            assert!(matches!(snapshot.step(), Step::Start(_)));
        }
    }
    let mut snapshot = recovered().with(|s| s.remediation.created_at = at(AHEAD));
    assert_eq!(snapshot.step().due_at(), Some(at(60)));
}

#[test]
fn a_fence_in_the_future_does_not_hide_a_real_one() {
    let mut snapshot = hung().with(|s| s.fence(TARGET, AHEAD));
    snapshot.step();
    snapshot.advance_to(2000);
    snapshot
        .fences
        .as_mut()
        .unwrap()
        .insert(fence(TARGET, 1900));
    assert_eq!(snapshot.step().due_at(), Some(at(1900 + BOOT)));
}

#[test]
fn a_clock_that_is_ahead_does_not_give_up_on_a_host_that_is_booting() {
    let mut snapshot = cycled();
    snapshot.entry().remediation.as_mut().unwrap().attempts = 3;
    assert!(matches!(snapshot.clone().step(), Step::Exhausted(_)));
    snapshot.now.wall = at(AHEAD);
    assert_eq!(snapshot.held_by(), Some(Reason::PacemakerStale));
}
