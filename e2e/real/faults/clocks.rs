//! Clocks that differ by 20 s, and one that was hours ahead. libfaketime shifts the wall clock,
//! and only that.

use std::fs;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::faults::kind::AttemptKind;
use crate::faults::ledger;
use crate::faults::pod::Pod;
use crate::faults::run::{LONG_TIMEOUT_SECS, NODE_C, Run, in_parallel};
use crate::faults::step::Moment::After;
use crate::faults::step::{FORCE_OFF, RECORD};
use crate::harness::bmc::Power;
use crate::harness::json::{merged, text};
use crate::harness::process::scratch_dir;
use crate::harness::{NODE_A, NODE_B, POWER_RECORD, stays, tools, wait_until};

const CLOCK_ERROR: SignedDuration = SignedDuration::from_hours(8);

/// The path of libfaketime.
static LIBRARY: LazyLock<String> = LazyLock::new(|| {
    let mut script = Command::new(tools::repository("e2e/real/faults/install-faketime.sh"));
    tools::stdout_of(script.stderr(Stdio::inherit()))
        .trim()
        .into()
});

/// Starts a replica under libfaketime, with these settings.
fn start_with_faketime(run: &Run, node: &str, settings: &[(&str, &str)]) -> Pod {
    let mut pod = run.pod(node);
    pod.launcher = (pod.launcher.clone())
        .env("LD_PRELOAD", &LIBRARY)
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    for (name, value) in settings {
        pod.launcher = pod.launcher.clone().env(name, value);
    }
    run.start(pod)
}

fn start_with_skew(run: &Run, node: &str, seconds: i64) -> Pod {
    start_with_faketime(run, node, &[("FAKETIME", &format!("{seconds:+}"))])
}

#[test]
fn a_live_driver_is_kept_and_a_dead_one_replaced_whichever_clock_is_ahead() {
    in_parallel([(20, 0), (-20, 0), (0, 20)], |(own, others)| {
        let run = Run::new(AttemptKind::HardCycle, LONG_TIMEOUT_SECS);
        run.refuse_power_on();
        let driver = start_with_skew(&run, NODE_A, own);
        let breakpoint = driver.proxy.set_breakpoint(After, RECORD);
        let created = Timestamp::now();
        run.remediate();
        run.wait_for_breakpoint(&breakpoint)
            .expect("an attempt")
            .release();
        let since: Timestamp = text(&run.debt()["since"]).parse().unwrap();
        let unskewed = since - SignedDuration::from_secs(own);
        assert!((created..Timestamp::now()).contains(&unskewed), "no skew");

        let other = start_with_skew(&run, NODE_C, others);
        stays(Duration::from_secs(12), "the driver is kept", || {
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
    let limit = Timestamp::now() + CLOCK_ERROR / 2;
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
    let run = Run::new(AttemptKind::HardCycle, LONG_TIMEOUT_SECS);
    let folder = scratch_dir();
    let file = folder.path().join("offset");
    let set_offset = |offset: SignedDuration| {
        let draft = file.with_extension("new");
        fs::write(&draft, format!("{:+}", offset.as_secs())).unwrap();
        fs::rename(draft, &file).unwrap();
    };
    set_offset(SignedDuration::ZERO);
    let settings = [
        ("FAKETIME_TIMESTAMP_FILE", file.to_str().unwrap()),
        ("FAKETIME_NO_CACHE", "1"),
    ];
    let pod = start_with_faketime(&run, NODE_C, &settings);
    run.site.b.hang_on_boot(1);
    let breakpoint = pod.proxy.set_breakpoint(After, FORCE_OFF);
    run.remediate();
    let intercepted = run.wait_for_breakpoint(&breakpoint).expect("a cut");
    set_offset(CLOCK_ERROR);
    intercepted.release();
    run.remediation().wait_for_phase("Booting");
    assert!(has_future_time(&run), "the clock was never ahead");
    assert!(run.site.b.is_out_of_service());
    set_offset(SignedDuration::ZERO);
    run.site.b.recover();
    assert_clock_error_has_no_effect(&run);
}

/// Moves each time in the ledger and in node-b's record ahead,
/// after setting those that the run has left empty.
fn move_stored_times_ahead(run: &Run) {
    let now = Timestamp::now();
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
    let run = Run::new(AttemptKind::HardCycle, LONG_TIMEOUT_SECS);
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
    let run = Run::new(AttemptKind::PowerOn, LONG_TIMEOUT_SECS);
    let mut pod = run.start_on(NODE_A);
    pod.kill();
    let until = Timestamp::now() + CLOCK_ERROR;
    let login = json!({"method": null, "pauses": 1, "pausedUntil": until, "refusal": "401"});
    let changes = json!({"nodes": {NODE_B: {"login": login}}});
    run.site.api.patch_status(&run.site.ledger_path(), &changes);
    pod.spawn();
    run.remediate();
    run.verify_recovered();
}
