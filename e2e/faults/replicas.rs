//! Two replicas: racing, frozen, and on the target.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::harness::bmc::Power;
use crate::harness::{NODE_A, NODE_B, stays, wait_until};
use crate::history::History;
use crate::kind::Kind;
use crate::pod::Pod;
use crate::run::{ELSEWHERE, HASTY, PATIENT, Run, each};
use crate::step::Moment::{After, Before};
use crate::step::*;

const GIVES_UP: &str = "stops driving it";

/// Lets both replicas get as far as writing their record, and only then lets either through.
fn race(run: &Run, pods: &[Pod; 2], create: impl Fn()) {
    let traps = pods.each_ref().map(|pod| pod.proxy.trap(Before, RECORD));
    create();
    let held = traps.map(|trap| run.catch(&trap).expect("both want to start"));
    held.into_iter().for_each(|held| held.release());
}

#[test]
fn of_two_that_race_for_one_node_only_one_acts() {
    each(Kind::ALL, |kind| {
        let run = Run::new(kind, PATIENT);
        let pods = [NODE_A, ELSEWHERE].map(|node| run.start_on(node));
        race(&run, &pods, || run.remediate());
        run.judge_recovered();
        assert_eq!(run.site.b.resets(), kind.resets());
    });
}

#[test]
fn two_that_race_to_drill_each_others_node_take_turns() {
    let mut timeouts = Kind::Graceful.timeouts(PATIENT);
    timeouts["boot"] = "10s".into();
    let run = Run::healthy(timeouts);
    let pods = [NODE_A, NODE_B].map(|node| run.start_on(node));
    let drill = json!({"metadata": {"annotations": {"remediation.twonode.io/drill": "true"}}});
    race(&run, &pods, || {
        run.create(NODE_A, &drill);
        run.create(NODE_B, &drill);
    });
    run.judge_recovered();
    for host in [&run.site.a, &run.site.b] {
        assert_eq!(host.resets(), Kind::Graceful.resets());
    }
}

#[track_caller]
fn assert_unused(history: &History, record: usize) {
    let (record, _) = &history.records[record];
    let mut debts = (history.hosts[1].cuts()).filter_map(|cut| cut.scene.debt.as_ref());
    assert!(!debts.any(|it| (&it.since, it.number) == (&record.since, record.number)));
}

#[test]
fn an_off_is_not_sent_on_a_record_that_is_over_five_seconds_old() {
    let run = Run::new(Kind::HardCycle, HASTY);
    let (pod, held) = run.until(After, RECORD);
    pod.signal("STOP");
    held.release();
    sleep(Duration::from_millis(5100));
    pod.signal("CONT");
    assert_unused(&run.judge_recovered(), 0);
}

#[test]
fn a_driver_frozen_before_its_off_never_sends_it() {
    let cases = [
        (Kind::HardCycle, RECORD, 0),
        (Kind::Escalation, RECORD_ESCALATION, 1),
    ];
    each(cases, |(kind, step, record)| {
        let run = Run::new(kind, HASTY);
        let (frozen, held) = run.until(After, step);
        frozen.signal("STOP");
        held.release();
        let successor = run.start_on(ELSEWHERE);
        successor.wait_for_log("took over");
        frozen.signal("CONT");
        assert_unused(&run.judge_recovered(), record);
    });
}

#[test]
fn a_driver_frozen_with_the_host_off_does_not_undo_a_later_shutdown() {
    let cases = [(Kind::HardCycle, ON), (Kind::HandOff, "status: HandedOff")];
    each(cases, |(kind, step)| {
        let mut run = Run::new(kind, PATIENT);
        run.timeouts["handoff"] = "5s".into();
        run.refuse_power_on();
        let (frozen, held) = run.until(Before, step);
        frozen.signal("STOP");
        drop(held);
        let _successor = run.start_on(ELSEWHERE);
        run.site.b.bmc.clear_faults();
        run.judge_recovered();

        run.site.b.shut_down();
        frozen.signal("CONT");
        frozen.wait_for_log(GIVES_UP);
        stays(Duration::from_secs(2), "node-b is off", || {
            run.site.b.power() == Power::Off
        });
        run.site.b.bmc.host().set_power(Power::On);
        run.judge();
    });
}

#[test]
fn a_replica_on_the_target_neither_starts_nor_escalates() {
    let run = Run::new(Kind::Escalation, HASTY);
    let on_target = run.start_on(NODE_B);
    run.remediate();
    run.remediation().wait_for_hold("OwnNode");
    assert_eq!(run.site.b.resets(), [""; 0]);

    let mut other = run.pod(NODE_A);
    let trap = other.proxy.trap(Before, RECORD_ESCALATION);
    other.spawn();
    let held = run.catch(&trap).expect("an escalation");
    other.kill();
    drop(held);
    on_target.wait_for_log("a ForceOff is held by OwnNode");
    assert_eq!(run.site.b.resets(), ["GracefulShutdown"]);
    other.spawn();
    run.judge_recovered();
}

#[test]
fn a_replica_on_the_target_finishes_and_cleans_up() {
    let run = Run::new(Kind::HardCycle, PATIENT);
    let (driver, held) = run.until(After, ON);
    driver.kill();
    drop(held);
    let _on_target = run.start_on(NODE_B);
    run.judge_recovered();
    assert_eq!(run.site.b.resets(), Kind::HardCycle.resets());
}

#[test]
fn a_replica_on_the_target_gives_way_while_an_off_may_land() {
    let mut run = Run::new(Kind::HardCycle, PATIENT);
    run.timeouts["powerOff"] = "300s".into();
    let (mut driver, held) = run.until(Before, FORCE_OFF);
    driver.kill();
    drop(held);
    let _on_target = run.start_on(NODE_B);
    wait_until("a takeover", || run.driver().starts_with(NODE_B));
    driver.spawn();
    wait_until("a takeover back", || run.driver().starts_with(NODE_A));
    run.site.b.bmc.host().set_power(Power::Off);
    run.judge_recovered();
}
