//! Two replicas: racing, frozen, and on the target.

use std::thread::sleep;
use std::time::Duration;

use crate::faults::history::History;
use crate::faults::kind::AttemptKind;
use crate::faults::pod::{Pod, STOPS_DRIVING};
use crate::faults::run::{LONG_TIMEOUT_SECS, NODE_C, Run, SHORT_TIMEOUT_SECS, in_parallel};
use crate::faults::step::Moment::{After, Before};
use crate::faults::step::*;
use crate::harness::bmc::Power;
use crate::harness::{NODE_A, NODE_B, stays, wait_until};

/// Lets both replicas get as far as writing their record, and only then lets either through.
fn race(run: &Run, pods: &[Pod; 2], create: impl Fn()) {
    let breakpoints = pods
        .each_ref()
        .map(|pod| pod.proxy.set_breakpoint(Before, RECORD));
    create();
    let intercepted = breakpoints.map(|breakpoint| {
        run.wait_for_breakpoint(&breakpoint)
            .expect("both want to start")
    });
    intercepted
        .into_iter()
        .for_each(|intercepted| intercepted.release());
}

#[test]
fn of_two_that_race_for_one_node_only_one_acts() {
    in_parallel(AttemptKind::ALL, |kind| {
        let run = Run::new(kind, LONG_TIMEOUT_SECS);
        let pods = [NODE_A, NODE_C].map(|node| run.start_on(node));
        race(&run, &pods, || run.remediate());
        run.verify_recovered();
        assert_eq!(run.site.b.resets(), kind.resets());
    });
}

#[test]
fn two_that_race_to_drill_each_others_node_take_turns() {
    let mut timeouts = AttemptKind::Graceful.timeouts(LONG_TIMEOUT_SECS);
    timeouts["boot"] = "10s".into();
    let run = Run::healthy(timeouts);
    let pods = [NODE_A, NODE_B].map(|node| run.start_on(node));
    race(&run, &pods, || {
        run.drill(NODE_A);
        run.drill(NODE_B);
    });
    run.verify_recovered();
    for host in [&run.site.a, &run.site.b] {
        assert_eq!(host.resets(), AttemptKind::Graceful.resets());
    }
}

/// Asserts that no cut of node-b was sent on the record with this index.
#[track_caller]
fn assert_unused(history: &History, record: usize) {
    let (record, _) = &history.records[record];
    let mut owed_records = (history.hosts[1].cuts()).filter_map(|cut| cut.api_state.owed.as_ref());
    assert!(!owed_records.any(|it| (&it.since, it.number) == (&record.since, record.number)));
}

#[test]
fn an_off_is_not_sent_on_a_record_that_is_over_five_seconds_old() {
    let run = Run::new(AttemptKind::HardCycle, SHORT_TIMEOUT_SECS);
    let (pod, intercepted) = run.start_until(After, RECORD);
    pod.signal("STOP");
    intercepted.release();
    sleep(Duration::from_millis(5100));
    pod.signal("CONT");
    assert_unused(&run.verify_recovered(), 0);
}

#[test]
fn a_driver_frozen_before_its_off_never_sends_it() {
    let cases = [
        (AttemptKind::HardCycle, RECORD, 0),
        (AttemptKind::Escalation, RECORD_ESCALATION, 1),
    ];
    in_parallel(cases, |(kind, step, record)| {
        let run = Run::new(kind, SHORT_TIMEOUT_SECS);
        let (frozen, intercepted) = run.start_until(After, step);
        frozen.signal("STOP");
        intercepted.release();
        let successor = run.start_on(NODE_C);
        successor.wait_for_log("took over");
        frozen.signal("CONT");
        assert_unused(&run.verify_recovered(), record);
    });
}

#[test]
fn a_driver_frozen_with_the_host_off_does_not_undo_a_later_shutdown() {
    let cases = [
        (AttemptKind::HardCycle, ON),
        (AttemptKind::HandOff, "status: HandedOff"),
    ];
    in_parallel(cases, |(kind, step)| {
        let mut run = Run::new(kind, LONG_TIMEOUT_SECS);
        run.timeouts["handoff"] = "5s".into();
        run.refuse_power_on();
        let (frozen, intercepted) = run.start_until(Before, step);
        frozen.signal("STOP");
        drop(intercepted);
        let _successor = run.start_on(NODE_C);
        run.site.b.bmc.clear_faults();
        run.verify_recovered();

        assert_wakes_to_leave_a_shutdown_alone(&run, &frozen);
    });
}

/// Shuts node-b down as a person would, wakes the driver whose debt another replica has settled,
/// and asserts that the host stays off.
pub fn assert_wakes_to_leave_a_shutdown_alone(run: &Run, frozen: &Pod) {
    run.site.b.shut_down();
    frozen.signal("CONT");
    frozen.wait_for_log(STOPS_DRIVING);
    stays(Duration::from_secs(2), "node-b is off", || {
        run.site.b.power() == Power::Off
    });
    run.site.b.bmc.host().set_power(Power::On);
    run.verify();
}

#[test]
fn a_replica_on_the_target_neither_starts_nor_escalates() {
    let run = Run::new(AttemptKind::Escalation, SHORT_TIMEOUT_SECS);
    let on_target = run.start_on(NODE_B);
    run.remediate();
    run.remediation().wait_for_hold("OwnNode");
    assert_eq!(run.site.b.resets(), [""; 0]);

    let mut other = run.pod(NODE_A);
    let breakpoint = other.proxy.set_breakpoint(Before, RECORD_ESCALATION);
    other.spawn();
    let intercepted = run.wait_for_breakpoint(&breakpoint).expect("an escalation");
    other.kill();
    drop(intercepted);
    on_target.wait_for_log("a ForceOff is held by OwnNode");
    assert_eq!(run.site.b.resets(), ["GracefulShutdown"]);
    other.spawn();
    run.verify_recovered();
}

#[test]
fn a_replica_on_the_target_finishes_and_cleans_up() {
    let run = Run::new(AttemptKind::HardCycle, LONG_TIMEOUT_SECS);
    let (driver, intercepted) = run.start_until(After, ON);
    driver.kill();
    drop(intercepted);
    let _on_target = run.start_on(NODE_B);
    run.verify_recovered();
    assert_eq!(run.site.b.resets(), AttemptKind::HardCycle.resets());
}

#[test]
fn a_replica_on_the_target_gives_way_while_an_off_may_land() {
    let mut run = Run::new(AttemptKind::HardCycle, LONG_TIMEOUT_SECS);
    run.timeouts["powerOff"] = "300s".into();
    let (mut driver, intercepted) = run.start_until(Before, FORCE_OFF);
    driver.kill();
    drop(intercepted);
    let _on_target = run.start_on(NODE_B);
    wait_until("a takeover", || run.driver().starts_with(NODE_B));
    driver.spawn();
    wait_until("a takeover back", || run.driver().starts_with(NODE_A));
    run.site.b.bmc.host().set_power(Power::Off);
    run.verify_recovered();
}
