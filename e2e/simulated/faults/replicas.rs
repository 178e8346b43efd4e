//! Two replicas: racing, frozen, and on the target.

use std::time::Duration;

use crate::faults::history::History;
use crate::faults::kind::AttemptKind;
use crate::faults::pod::{Pod, STOPS_DRIVING};
use crate::faults::run::{NODE_C, Run};
use crate::faults::step::*;
use crate::harness::Moment::{After, Before};
use crate::harness::bmc::Power;
use crate::harness::{NODE_A, NODE_B, each_case, pass, stays, wait_until};

/// Lets both replicas get as far as writing their record, and only then lets either through.
fn race(pods: &[Pod; 2], create: impl Fn()) {
    let breakpoints = pods
        .each_ref()
        .map(|pod| pod.set_breakpoint(Before, RECORD));
    create();
    let intercepted = breakpoints.map(|breakpoint| breakpoint.wait());
    intercepted
        .into_iter()
        .for_each(|intercepted| intercepted.release());
}

#[test]
fn of_two_that_race_for_one_node_only_one_acts() {
    each_case(AttemptKind::ALL, |kind| {
        let run = Run::new(kind);
        let pods = [NODE_A, NODE_C].map(|node| run.start_on(node));
        race(&pods, || run.remediate());
        run.verify_recovered();
        assert_eq!(run.site.b.resets(), kind.resets());
    });
}

#[test]
fn two_that_race_to_drill_each_others_node_take_turns() {
    let run = Run::healthy();
    let pods = [NODE_A, NODE_B].map(|node| run.start_on(node));
    race(&pods, || {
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
    let run = Run::new(AttemptKind::HardCycle);
    let (pod, intercepted) = run.start_until(After, RECORD);
    pod.signal("STOP");
    intercepted.release();
    pass(Duration::from_millis(5100));
    pod.signal("CONT");
    assert_unused(&run.verify_recovered(), 0);
}

#[test]
fn a_driver_frozen_before_its_off_never_sends_it() {
    let cases = [
        (AttemptKind::HardCycle, RECORD, 0),
        (AttemptKind::Escalation, RECORD_ESCALATION, 1),
    ];
    each_case(cases, |(kind, step, record)| {
        let run = Run::new(kind);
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
    each_case(cases, |(kind, step)| {
        let run = Run::new(kind);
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
    stays(Duration::from_mins(2), "node-b is off", || {
        run.site.b.power() == Power::Off
    });
    run.site.b.bmc.host().set_power(Power::On);
    run.verify();
}

#[test]
fn a_replica_on_the_target_neither_starts_nor_escalates() {
    let run = Run::new(AttemptKind::Escalation);
    let on_target = run.start_on(NODE_B);
    run.remediate();
    run.remediation().wait_for_hold("OwnNode");
    assert_eq!(run.site.b.resets(), [""; 0]);

    let mut other = run.pod(NODE_A);
    let breakpoint = other.set_breakpoint(Before, RECORD_ESCALATION);
    other.spawn();
    let intercepted = breakpoint.wait();
    other.kill();
    drop(intercepted);
    on_target.wait_for_log("a ForceOff is held by OwnNode");
    assert_eq!(run.site.b.resets(), ["GracefulShutdown"]);
    other.spawn();
    run.verify_recovered();
}

#[test]
fn a_replica_on_the_target_finishes_and_cleans_up() {
    let run = Run::new(AttemptKind::HardCycle);
    let (driver, intercepted) = run.start_until(After, ON);
    driver.kill();
    drop(intercepted);
    let _on_target = run.start_on(NODE_B);
    run.verify_recovered();
    assert_eq!(run.site.b.resets(), AttemptKind::HardCycle.resets());
}

#[test]
fn a_replica_on_the_target_gives_way_while_an_off_may_land() {
    let run = Run::new(AttemptKind::HardCycle);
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
