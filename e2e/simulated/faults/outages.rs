//! An attempt in trouble from outside: SIGTERM, no API, silent watches, and a deleted ledger.

use std::time::Duration;

use crate::faults::kind::AttemptKind;
use crate::faults::pod::Pod;
use crate::faults::run::{NODE_C, Run};
use crate::faults::step::*;
use crate::harness::Moment::After;
use crate::harness::bmc::Power;
use crate::harness::{NODE_A, NODE_B, Outage, SamplePart, each_case, stays, wait_until};

#[test]
fn sigterm_waits_for_the_power_on() {
    each_case([None, Some(Outage::Silent)], |outage| {
        let run = Run::new(AttemptKind::HardCycle);
        let (mut pod, intercepted) = run.start_until(After, FORCE_OFF);
        pod.link.set_outage(outage);
        pod.signal("TERM");
        intercepted.release();
        assert!(pod.wait_for_exit().success());
        assert_eq!(run.site.b.power(), Power::On);
        pod.link.set_outage(None);
        pod.spawn();
        run.verify_recovered();
    });
}

#[test]
fn sigterm_hands_over_a_power_on_that_it_cannot_pay() {
    let (run, pod) = Run::stuck_off();
    pod.signal("TERM");
    assert!(pod.wait_for_exit().success());
    assert_eq!(run.site.ledger()["attempt"]["node"], NODE_B);
    assert_eq!(run.driver(), "");
    assert!(pod.saved_debts().is_empty());
    run.site.b.bmc.clear_faults();
    let _successor = run.start_on(NODE_C);
    run.verify_recovered();
}

/// The last sample shows a member, so only the end of the hand-off would allow an `On`.
#[test]
fn sigterm_with_no_api_cuts_a_hand_off_short() {
    let run = Run::new(AttemptKind::Escalation);
    run.site.let_pacemaker_fence(false);
    let (mut pod, intercepted) = run.start_until(After, FORCE_OFF);
    pod.link.set_outage(Some(Outage::HangsUp));
    intercepted.release();
    pod.signal("TERM");
    pod.wait_for_exit();
    assert_eq!(run.site.b.power(), Power::On);
    pod.link.set_outage(None);
    pod.spawn();
    run.verify_recovered();
}

#[test]
fn a_driver_that_is_cut_off_from_the_api_pays_alone() {
    let (run, pod) = Run::stuck_off();
    pod.link.set_outage(Some(Outage::Silent));
    let other = run.start_on(NODE_C);
    other.wait_for_log("took over");
    other.kill();
    run.site.b.bmc.clear_faults();
    run.wait_for_power(Power::On);
    pod.link.set_outage(None);
    run.verify_recovered();
}

/// Silences the pod's watches once all six are open: two of remediations, two of ledgers, one of
/// Nodes and one of PacemakerCluster.
fn silence_watches(pod: &Pod) {
    wait_until("every watch to be open", || pod.link.watches_opened() >= 6);
    pod.link.silence_watches();
}

#[test]
fn a_replica_whose_watches_went_silent_still_takes_over() {
    let run = Run::new(AttemptKind::HardCycle);
    let [driver, silenced] = [NODE_A, NODE_C].map(|node| run.start_on(node));
    silence_watches(&silenced);
    silenced.signal("STOP");
    let breakpoint = driver.set_breakpoint(After, FORCE_OFF);
    run.remediate();
    let intercepted = breakpoint.wait();
    driver.kill();
    drop(intercepted);
    silenced.signal("CONT");
    run.verify_recovered();
}

const PAUSED: &str = "remediation.twonode.io/paused";

/// Pauses the target's Node, creates its remediation, and waits until that is held.
fn remediate_while_paused(run: &Run) {
    let node = run.site.b.node_path();
    run.site.api.annotate(&node, PAUSED, Some("true"));
    run.remediate();
    run.remediation().wait_for_hold("Paused");
}

fn unpause(run: &Run) {
    run.site.api.annotate(&run.site.b.node_path(), PAUSED, None);
}

#[test]
fn a_hazard_that_a_silent_watch_missed_still_holds() {
    let run = Run::new(AttemptKind::HardCycle);
    let pod = run.start_on(NODE_A);
    remediate_while_paused(&run);
    silence_watches(&pod);
    run.site
        .set_condition(SamplePart::Cluster, "InService", false);
    unpause(&run);
    run.remediation().wait_for_hold("InMaintenance");
    assert_eq!(run.site.b.resets(), [""; 0]);
    run.site.clear_overrides();
    run.verify_recovered();
}

fn delete_ledger(run: &Run) {
    run.ledger_was_lost.set(true);
    run.site.api.delete(&run.site.ledger_path());
}

#[test]
fn a_deleted_ledger_gets_its_debt_back_for_a_successor() {
    let (run, pod) = Run::stuck_off();
    delete_ledger(&run);
    wait_until("the debt to be back", || !run.driver().is_empty());
    pod.kill();
    run.site.b.bmc.clear_faults();
    let mut successor = run.pod(NODE_C);
    successor.spawn();
    assert_eq!(run.verify_recovered().hosts[1].cuts().count(), 1);
}

/// Another replica's driver may be about to write an attempt back, and with it the lock.
#[test]
fn nothing_starts_just_after_the_ledger_is_deleted() {
    let run = Run::new(AttemptKind::HardCycle);
    let _pod = run.start_on(NODE_A);
    remediate_while_paused(&run);
    delete_ledger(&run);
    unpause(&run);
    stays(Duration::from_secs(2), "nothing is sent", || {
        run.site.b.resets().is_empty()
    });
    run.verify_recovered();
}

#[test]
fn a_ledger_deleted_between_two_processes_gets_its_debt_back() {
    let (run, mut pod) = Run::stuck_off();
    pod.kill();
    delete_ledger(&run);
    run.remediation().delete();
    run.site.b.bmc.clear_faults();
    pod.spawn();
    run.wait_for_power(Power::On);
    run.verify();
}
