//! Wall clocks that differ by 20 s, and one that was hours ahead.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::faults::kind::AttemptKind;
use crate::faults::ledger;
use crate::faults::pod::Pod;
use crate::faults::run::{NODE_C, Run};
use crate::faults::step::{FORCE_OFF, RECORD};
use crate::harness::Moment::After;
use crate::harness::bmc::Power;
use crate::harness::json::{merged, text};
use crate::harness::{NODE_A, NODE_B, POWER_RECORD, each_case, stays, time, wait_until};

const CLOCK_ERROR: SignedDuration = SignedDuration::from_hours(8);

fn start_with_skew(run: &Run, node: &str, seconds: i64) -> Pod {
    let mut pod = run.pod(node);
    pod.spawn();
    pod.set_clock_error(SignedDuration::from_secs(seconds));
    run.wait_for_start(&pod);
    pod
}

#[test]
fn a_live_driver_is_kept_and_a_dead_one_replaced_whichever_clock_is_ahead() {
    each_case([(20, 0), (-20, 0), (0, 20)], |(own, others)| {
        let run = Run::new(AttemptKind::HardCycle);
        run.refuse_power_on();
        let driver = start_with_skew(&run, NODE_A, own);
        let breakpoint = driver.set_breakpoint(After, RECORD);
        let created = time::now();
        run.remediate();
        breakpoint.wait().release();
        let since: Timestamp = text(&run.debt()["since"]).parse().unwrap();
        let unskewed = since - SignedDuration::from_secs(own);
        assert!((created..=time::now()).contains(&unskewed), "no skew");

        let other = start_with_skew(&run, NODE_C, others);
        stays(Duration::from_mins(1), "the driver is kept", || {
            run.driver().starts_with(NODE_A)
        });
        driver.kill();
        wait_until("a takeover", || run.driver().starts_with(NODE_C));
        run.site.b.bmc.clear_faults();
        assert_eq!(run.verify_recovered().hosts[1].cuts().count(), 1);
        other.assert_running();
    });
}

/// Each time in this part of a ledger, with its JSON pointer.
fn times(value: &Value) -> Vec<(String, Timestamp)> {
    let with_time = |pointer: String| {
        let time = text(value.pointer(&pointer)?).parse().ok()?;
        Some((pointer, time))
    };
    let pointers = ledger::pointers(value).into_iter();
    pointers.filter_map(with_time).collect()
}

/// Whether a record of a node has a time that only the wrong clock explains.
fn has_future_time(run: &Run) -> bool {
    let limit = time::now() + CLOCK_ERROR / 2;
    let times = times(&run.site.ledger()["nodes"]);
    times.iter().any(|(_, time)| *time > limit)
}

/// Asserts that node-b recovers with its one cut still counted, that node-a then gets a power-on,
/// and that the ledger's times are corrected. It needs a replica on neither node.
fn assert_clock_error_has_no_effect(run: &Run) {
    run.verify_recovered();
    assert_eq!(run.cuts().len(), 1);
    run.site.a.stay_off();
    run.create(NODE_A, &json!({}));
    run.verify();
    assert_eq!(run.site.a.resets(), ["On"]);
    wait_until("the times to be corrected", || !has_future_time(run));
}

#[test]
fn a_clock_that_was_hours_ahead_for_part_of_an_attempt_delays_nothing() {
    let run = Run::new(AttemptKind::HardCycle);
    let pod = run.start_on(NODE_C);
    run.site.b.hang_on_boot(1);
    let breakpoint = pod.set_breakpoint(After, FORCE_OFF);
    run.remediate();
    let intercepted = breakpoint.wait();
    pod.set_clock_error(CLOCK_ERROR);
    intercepted.release();
    run.remediation().wait_for_phase("Booting");
    assert!(has_future_time(&run), "the clock was never ahead");
    assert!(run.site.b.is_out_of_service());
    pod.set_clock_error(SignedDuration::ZERO);
    run.site.b.recover();
    assert_clock_error_has_no_effect(&run);
}

/// Moves each time in the ledger and in node-b's record ahead,
/// after setting those that the run has left empty.
fn move_stored_times_ahead(run: &Run) {
    let now = time::now();
    let seen = json!({"seen": {"changedAt": now, "rebootedAt": now, "onlineSample": now}});
    let both = json!({"nodes": {NODE_A: seen, NODE_B: seen}});
    let moved = |mut value: Value| {
        for (pointer, time) in times(&value) {
            ledger::set(&mut value, &pointer, json!(time + CLOCK_ERROR));
        }
        value
    };
    ledger::replace(&run.site, &moved(merged(run.site.ledger(), &both)));
    let record = moved(run.site.b.power_record()).to_string();
    let node = run.site.b.node_path();
    run.site.api.annotate(&node, POWER_RECORD, Some(&record));
}

#[test]
fn stored_times_that_are_hours_ahead_delay_no_recovery() {
    let run = Run::new(AttemptKind::HardCycle);
    run.site.b.hang_on_boot(1);
    let mut pod = run.start_on(NODE_C);
    run.remediate();
    run.remediation().wait_for_phase("Booting");
    wait_until("the taint", || run.site.b.is_out_of_service());
    pod.kill();
    move_stored_times_ahead(&run);
    run.site.b.recover();
    pod.spawn();
    assert_clock_error_has_no_effect(&run);
}

#[test]
fn stored_times_that_are_hours_ahead_delay_no_owed_power_on() {
    let (run, pod) = Run::stuck_off();
    run.wait_for_stage("PoweringOn");
    pod.kill();
    move_stored_times_ahead(&run);
    run.site.b.bmc.clear_faults();
    let mut successor = run.pod(NODE_C);
    successor.spawn();
    run.wait_for_power(Power::On);
    assert_clock_error_has_no_effect(&run);
}

/// One refusal pauses logins for 35 s, whatever the clock said then.
#[test]
fn a_login_pause_that_ends_hours_ahead_lasts_no_longer_than_usual() {
    let run = Run::new(AttemptKind::PowerOn);
    let mut pod = run.start_on(NODE_A);
    pod.kill();
    let until = time::now() + CLOCK_ERROR;
    let login = json!({"method": null, "pauses": 1, "pausedUntil": until, "refusal": "401"});
    let changes = json!({"nodes": {NODE_B: {"login": login}}});
    run.site.api.patch_status(&run.site.ledger_path(), &changes);
    pod.spawn();
    run.remediate();
    run.verify_recovered();
}
