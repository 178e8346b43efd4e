//! A ledger that goes back in time and keeps its UID, as after a restore of etcd.

use std::time::Duration;

use serde_json::{Value, json};

use crate::faults::kind::AttemptKind;
use crate::faults::ledger;
use crate::faults::pod::{Pod, STOPS_DRIVING};
use crate::faults::replicas::assert_wakes_to_leave_a_shutdown_alone;
use crate::faults::run::{NODE_C, Run};
use crate::faults::step::*;
use crate::harness::Moment::{After, Before};
use crate::harness::bmc::{Effect, Fault, Power, When};
use crate::harness::json::{seconds_ago, timestamp};
use crate::harness::{NODE_A, NODE_B, each_case, stays, wait_until};

fn restore(run: &Run, backup: &Value) {
    run.ledger_was_lost.set(true);
    ledger::replace(&run.site, backup);
}

/// Asserts that the driver puts this debt and its cut back, and never lets go of it or its file.
#[track_caller]
fn assert_written_back(run: &Run, driver: &Pod, debt: &Value) {
    wait_until("the debt to be back", || {
        assert!(!driver.log().contains(STOPS_DRIVING));
        assert!(!driver.saved_debts().is_empty(), "the file is gone");
        let stored = run.debt();
        stored["since"] == debt["since"]
            && stored["stage"] == debt["stage"]
            && stored["lease"]["driver"] == debt["lease"]["driver"]
    });
    assert!(!driver.log().contains(STOPS_DRIVING));
    let ledger = run.site.ledger();
    assert_eq!(ledger["attempt"]["node"], NODE_B);
    let progress = &ledger["nodes"][NODE_B]["remediation"];
    assert_eq!(progress["attempts"], debt["attempt"]);
    assert_eq!(run.cuts().contains(&debt["since"]), !debt["cut"].is_null());
}

/// Restores the backup under a running driver, and asserts that it writes its debt back.
#[track_caller]
fn assert_survives_restore(run: &Run, driver: &Pod, backup: &Value) {
    let debt = run.debt();
    restore(run, backup);
    assert_written_back(run, driver, &debt);
}

/// Lets the BMC take the `On`, and asserts that node-b recovers after this many cuts.
#[track_caller]
fn assert_paid(run: &Run, cuts: usize) {
    run.site.b.bmc.clear_faults();
    assert_eq!(run.verify_recovered().hosts[1].cuts().count(), cuts);
    assert_eq!(run.cuts().len(), cuts);
}

/// Starts an attempt whose `On` is refused. Also returns the ledger from before the remediation.
fn stuck_off_after_backup(kind: AttemptKind) -> (Run, Pod, Value) {
    let run = Run::new(kind);
    run.refuse_power_on();
    let pod = run.start_on(NODE_A);
    let backup = run.site.ledger();
    run.remediate();
    run.wait_for_stage("PoweringOn");
    wait_until("the file", || !pod.saved_debts().is_empty());
    (run, pod, backup)
}

#[test]
fn from_before_the_attempt_while_the_host_is_off() {
    let cases = [(AttemptKind::HardCycle, 1), (AttemptKind::PowerOn, 0)];
    each_case(cases, |(kind, cuts)| {
        let (run, pod, backup) = stuck_off_after_backup(kind);
        assert_survives_restore(&run, &pod, &backup);
        assert_paid(&run, cuts);
    });
}

#[test]
fn from_before_the_attempt_between_two_processes() {
    let (run, mut pod, backup) = stuck_off_after_backup(AttemptKind::HardCycle);
    pod.kill();
    let debt = run.debt();
    restore(&run, &backup);
    pod.spawn();
    assert_written_back(&run, &pod, &debt);
    assert_paid(&run, 1);
}

/// The other replica sees a failed host that is on, and a ledger that allows a cut.
#[test]
fn from_before_the_attempt_while_the_host_is_going_off() {
    let run = Run::new(AttemptKind::HardCycle);
    let pending = Fault::new(When::Reset("ForceOff"), Effect::Ignore);
    run.site.b.bmc.inject(pending);
    let driver = run.start_on(NODE_A);
    let backup = run.site.ledger();
    run.remediate();
    run.site.b.wait_for_resets(&["ForceOff"]);
    let _other = run.start_on(NODE_C);
    run.wait_for_renewals();
    assert_survives_restore(&run, &driver, &backup);
    run.site.b.bmc.host().set_power(Power::Off);
    assert_paid(&run, 1);
}

/// Until its shutdown takes effect node-b looks healthy, so only the lock protects node-a.
#[test]
fn the_other_node_is_not_cut_meanwhile() {
    let run = Run::healthy();
    run.site.b.ignore_shutdown();
    let driver = run.start_on(NODE_A);
    let backup = run.site.ledger();
    run.drill(NODE_B);
    run.site.b.wait_for_resets(&["GracefulShutdown"]);
    let _other = run.start_on(NODE_C);
    run.drill(NODE_A);
    let waiting = run.remediation_of(NODE_A);
    waiting.wait_for_hold("OtherNodeInProgress");

    // The other replica gets to see the restored ledger well before the driver does.
    let debt = run.debt();
    let breakpoint = driver.set_breakpoint(Before, RENEWAL);
    let renewal = breakpoint.wait();
    restore(&run, &backup);
    let is_untouched = || run.site.a.resets().is_empty();
    stays(Duration::from_secs(3), "node-a is not cut", is_untouched);
    renewal.release();
    assert_written_back(&run, &driver, &debt);
    run.site.wait_for_samples(3);
    assert!(is_untouched());

    waiting.delete();
    run.site.b.shut_down();
    assert_paid(&run, 1);
}

#[test]
fn from_earlier_in_the_attempt_under_this_driver_or_another() {
    let run = Run::new(AttemptKind::HardCycle);
    run.refuse_power_on();
    let (first, intercepted) = run.start_until(After, RECORD);
    let at_the_record = run.site.ledger();
    intercepted.release();
    run.wait_for_stage("PoweringOn");
    assert_survives_restore(&run, &first, &at_the_record);

    first.kill();
    let before_the_takeover = run.site.ledger();
    let second = run.start_on(NODE_C);
    wait_until("a takeover", || !second.saved_debts().is_empty());
    for backup in [before_the_takeover, at_the_record] {
        assert_survives_restore(&run, &second, &backup);
    }
    assert_paid(&run, 1);
}

#[test]
fn from_during_or_after_an_earlier_attempt() {
    let run = Run::new(AttemptKind::HardCycle);
    run.site.b.hang_on_boot(1);
    let (pod, intercepted) = run.start_until(Before, ON);
    let during = run.site.ledger();
    let breakpoint = pod.set_breakpoint(Before, RECORD);
    intercepted.release();
    let record = breakpoint.wait();
    let after = run.site.ledger();
    run.refuse_power_on();
    record.release();
    run.wait_for_stage("PoweringOn");
    for backup in [during, after] {
        assert_survives_restore(&run, &pod, &backup);
    }
    assert_paid(&run, 2);
}

/// A later remediation and a full history leave little trace of the attempt, and one that found the
/// host off has no cut either. The ledger has moved on all the same, and not back.
#[test]
fn a_ledger_that_has_moved_on_is_not_taken_for_a_restored_one() {
    each_case([AttemptKind::HardCycle, AttemptKind::PowerOn], |kind| {
        let run = Run::new(kind);
        let (frozen, intercepted) = run.start_until(Before, ON);
        frozen.signal("STOP");
        drop(intercepted);
        let _successor = run.start_on(NODE_C);
        run.verify_recovered();
        run.site.b.stay_off();
        // The checker would match a taint with the boot of the earlier attempt.
        run.create(NODE_B, &json!({"spec": {"releaseWorkloads": "None"}}));
        run.verify_recovered();

        let at = timestamp(seconds_ago(0));
        let entry = json!({"at": at, "node": NODE_A, "reason": "HostOn", "message": "It is on."});
        let history = json!({"history": vec![entry; 20]});
        run.site.api.patch_status(&run.site.ledger_path(), &history);
        assert_wakes_to_leave_a_shutdown_alone(&run, &frozen);
    });
}
