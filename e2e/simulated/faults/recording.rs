//! Attempts that cannot be recorded, or only slowly. What sends nothing spends nothing.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::faults::kind::AttemptKind;
use crate::faults::run::Run;
use crate::faults::step::RECORD;
use crate::harness::Moment::After;
use crate::harness::bmc::Power;
use crate::harness::json::{condition, text};
use crate::harness::{NODE_A, NODE_B, Outage, each_case, wait_until};

/// Waits for a hold that names the cause, and asserts that nothing was sent or spent.
#[track_caller]
fn assert_held_at_no_cost(run: &Run, cause: &str) {
    let message = run.remediation().wait_for_hold("CannotRecord");
    assert!(message.contains(cause), "{cause:?} is not in {message:?}");
    run.site.wait_for_samples(3);
    assert_eq!(run.site.b.resets(), [""; 0]);
    assert_eq!(run.cuts(), [Value::Null; 0]);
    assert_eq!(run.debt(), Value::Null);
    assert_eq!(run.remediation().phase(), "Holding");
}

#[track_caller]
fn assert_no_attempt_began(run: &Run) {
    assert_eq!(run.remediation().get()["status"]["attempts"], 0);
}

#[track_caller]
fn assert_one_cycle(run: &Run) {
    run.verify_recovered();
    assert_eq!(run.site.b.resets(), AttemptKind::HardCycle.resets());
    assert_eq!(run.cuts().len(), 1);
}

#[test]
fn a_state_dir_that_cannot_be_written_holds_a_cut() {
    let run = Run::new(AttemptKind::HardCycle);
    let pod = run.start_on(NODE_A);
    fs::remove_dir_all(pod.state_dir.path()).unwrap();
    run.remediate();
    assert_held_at_no_cost(&run, "--state-dir");
    assert_no_attempt_began(&run);
    fs::create_dir(pod.state_dir.path()).unwrap();
    assert_one_cycle(&run);
}

#[test]
fn a_state_dir_that_fails_after_the_record_spends_nothing() {
    let run = Run::new(AttemptKind::HardCycle);
    let (pod, intercepted) = run.start_until(After, RECORD);
    fs::remove_dir_all(pod.state_dir.path()).unwrap();
    run.remediation().patch_spec(&json!({"maxAttempts": 1}));
    intercepted.release();
    assert_held_at_no_cost(&run, "--state-dir");
    fs::create_dir(pod.state_dir.path()).unwrap();
    assert_one_cycle(&run);
}

#[test]
fn a_state_dir_that_cannot_be_written_holds_no_power_on() {
    let run = Run::new(AttemptKind::PowerOn);
    let pod = run.start_on(NODE_A);
    fs::remove_dir_all(pod.state_dir.path()).unwrap();
    run.remediate();
    run.verify_recovered();
}

/// After a conflict a renewal takes three requests instead of one.
#[test]
fn an_attempt_ends_on_a_slow_api_after_somebody_wrote_the_ledger() {
    let (run, pod) = Run::stuck_off();
    run.wait_for_stage("PoweringOn");
    let delay = Duration::from_secs(2);
    pod.link.set_outage(Some(Outage::Slow(delay)));
    run.wait_for_renewals();
    let api = &run.site.api;
    api.annotate(&run.site.ledger_path(), "example.com/note", Some("seen"));
    run.site.b.bmc.clear_faults();
    run.wait_for_power(Power::On);
    wait_until("the lock to be free", || {
        let status = run.site.ledger();
        status["attempt"].is_null() && status["nodes"][NODE_B]["owed"].is_null()
    });
    pod.link.set_outage(None);
    run.verify_recovered();
}

#[test]
fn on_a_very_slow_api_it_acts_or_says_why() {
    each_case([AttemptKind::HardCycle, AttemptKind::PowerOn], |kind| {
        let run = Run::new(kind);
        let pod = run.start_on(NODE_A);
        let delay = Duration::from_millis(3100);
        pod.link.set_outage(Some(Outage::Slow(delay)));
        run.remediate();
        wait_until("a power-on, or a hold that blames the API", || {
            let remediation = run.remediation().get();
            let permitted = condition(&remediation, "Permitted");
            let says_why = permitted["reason"] == "CannotRecord"
                && text(&permitted["message"]).contains("API");
            says_why || run.site.b.resets() == kind.resets()
        });
        pod.link.set_outage(None);
        let history = run.verify_recovered();
        assert_eq!(run.site.b.resets(), kind.resets());
        assert_eq!(run.cuts().len(), history.hosts[1].cuts().count());
    });
}
