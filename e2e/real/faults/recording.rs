//! Attempts that cannot be recorded, or only slowly. What sends nothing spends nothing.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::faults::kind::AttemptKind;
use crate::faults::proxy::Outage;
use crate::faults::run::{LONG_TIMEOUT_SECS, Run, in_parallel};
use crate::faults::step::Moment::After;
use crate::faults::step::RECORD;
use crate::harness::api::path_of;
use crate::harness::bmc::Power;
use crate::harness::json::{condition, text};
use crate::harness::process::Port;
use crate::harness::{NODE_A, NODE_B, wait_until};

const METAL3_PAUSED: &str = "baremetalhost.metal3.io/paused";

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
    let run = Run::new(AttemptKind::HardCycle, LONG_TIMEOUT_SECS);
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
    let run = Run::new(AttemptKind::HardCycle, LONG_TIMEOUT_SECS);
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
    let run = Run::new(AttemptKind::PowerOn, LONG_TIMEOUT_SECS);
    let pod = run.start_on(NODE_A);
    fs::remove_dir_all(pod.state_dir.path()).unwrap();
    run.remediate();
    run.verify_recovered();
}

/// An object of Kubernetes' admission API.
fn admission_object(kind: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = "admissionregistration.k8s.io/v1".into();
    fields["kind"] = kind.into();
    fields["metadata"] = json!({"name": "hosts"});
    fields
}

fn updates_of_hosts() -> Value {
    json!([{
        "apiGroups": ["metal3.io"],
        "apiVersions": ["*"],
        "operations": ["UPDATE"],
        "resources": ["baremetalhosts"],
    }])
}

/// Gives node-b a BareMetalHost that Metal3 manages, and asserts that the cut is held for as long as
/// these objects refuse its pause.
fn assert_refused_pause_holds(admission: &[Value], cause: &str) {
    let run = Run::new(AttemptKind::HardCycle, LONG_TIMEOUT_SECS);
    let (site, api) = (&run.site, &run.site.api);
    let host = path_of(&site.create_bare_metal_host(&site.b, &site.create_machine(&site.b)));
    api.annotate(&host, "baremetalhost.metal3.io/detached", None);
    for object in admission {
        api.create(object);
    }
    let pause = json!({"metadata": {"annotations": {METAL3_PAUSED: ""}}});
    wait_until("a pause to be refused", || {
        api.try_patch(&format!("{host}?dryRun=All"), &pause)
            .is_err()
    });

    let _pod = run.start_on(NODE_A);
    run.remediate();
    assert_held_at_no_cost(&run, cause);
    assert_no_attempt_began(&run);
    for object in admission {
        api.delete(&path_of(object));
    }
    assert_one_cycle(&run);
    assert!(api.get(&host)["metadata"]["annotations"][METAL3_PAUSED].is_null());
}

#[test]
fn a_webhook_of_metal3_that_is_down_holds_a_cut() {
    let unused = Port::reserve();
    let name = "baremetalhost.metal3.io";
    let webhooks = json!({"webhooks": [{
        "name": name,
        "clientConfig": {"url": format!("https://127.0.0.1:{}/validate", unused.number)},
        "rules": updates_of_hosts(),
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }]});
    let configuration = admission_object("ValidatingWebhookConfiguration", webhooks);
    assert_refused_pause_holds(&[configuration], "failed calling webhook");
}

#[test]
fn a_policy_that_forbids_the_pause_holds_a_cut() {
    let message = "hosts are not paused here";
    let expression = format!("!object.metadata.?annotations[?'{METAL3_PAUSED}'].hasValue()");
    let policy = json!({"spec": {
        "matchConstraints": {"resourceRules": updates_of_hosts()},
        "validations": [{"expression": expression, "message": message}],
    }});
    let binding = json!({"spec": {"policyName": "hosts", "validationActions": ["Deny"]}});
    let admission = [
        admission_object("ValidatingAdmissionPolicy", policy),
        admission_object("ValidatingAdmissionPolicyBinding", binding),
    ];
    assert_refused_pause_holds(&admission, message);
}

/// After a conflict a renewal takes three requests instead of one.
#[test]
fn an_attempt_ends_on_a_slow_api_after_somebody_wrote_the_ledger() {
    let (run, pod) = Run::stuck_off();
    run.wait_for_stage("PoweringOn");
    let delay = Duration::from_secs(2);
    pod.proxy.set_outage(Some(Outage::Slow(delay)));
    run.wait_for_renewals();
    let api = &run.site.api;
    api.annotate(&run.site.ledger_path(), "example.com/note", Some("seen"));
    run.site.b.bmc.clear_faults();
    run.wait_for_power(Power::On);
    wait_until("the lock to be free", || {
        let status = run.site.ledger();
        status["attempt"].is_null() && status["nodes"][NODE_B]["owed"].is_null()
    });
    pod.proxy.set_outage(None);
    run.verify_recovered();
}

#[test]
fn on_a_very_slow_api_it_acts_or_says_why() {
    in_parallel([AttemptKind::HardCycle, AttemptKind::PowerOn], |kind| {
        let run = Run::new(kind, LONG_TIMEOUT_SECS);
        let pod = run.start_on(NODE_A);
        let delay = Duration::from_millis(3100);
        pod.proxy.set_outage(Some(Outage::Slow(delay)));
        run.remediate();
        wait_until("a power-on, or a hold that blames the API", || {
            let remediation = run.remediation().get();
            let permitted = condition(&remediation, "Permitted");
            let says_why = permitted["reason"] == "CannotRecord"
                && text(&permitted["message"]).contains("API");
            says_why || run.site.b.resets() == kind.resets()
        });
        pod.proxy.set_outage(None);
        let history = run.verify_recovered();
        assert_eq!(run.site.b.resets(), kind.resets());
        assert_eq!(run.cuts().len(), history.hosts[1].cuts().count());
    });
}
