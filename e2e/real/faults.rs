//! The faults that need a real process or a real API server: signals, a race for the ledger, and
//! admission control. All others are among the `simulated` tests.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::api::path_of;
use crate::harness::bmc::Power;
use crate::harness::json::items;
use crate::harness::process::{Port, scratch_dir};
use crate::harness::{NODE_A, NODE_B, Remediation, Site, wait_until};

const METAL3_PAUSED: &str = "baremetalhost.metal3.io/paused";

/// A spec in which no deadline passes, however slow the machine.
fn patient_spec() -> Value {
    json!({"timeouts": {"boot": "5m", "powerOff": "5m", "powerOn": "5m"}})
}

fn cuts(site: &Site) -> usize {
    items(&site.ledger()["nodes"][NODE_B]["cuts"]).len()
}

#[track_caller]
fn assert_one_cycle(site: &Site, remediation: &Remediation) {
    remediation.wait_until_gone();
    assert_eq!(site.b.resets(), ["ForceOff", "On"]);
    assert_eq!(cuts(site), 1);
}

/// A site whose node-b has hung, and takes two seconds to go off.
fn site_that_is_slow_to_go_off() -> Site {
    let site = Site::start();
    site.b.hang();
    site.b
        .bmc
        .host()
        .set_delays(Duration::from_secs(2), Duration::ZERO);
    site
}

#[test]
fn sigterm_waits_for_the_power_on() {
    let site = site_that_is_slow_to_go_off();
    let tnr = site.tnr().start();
    site.remediate(&site.b, patient_spec());
    site.b.wait_for_resets(&["ForceOff"]);
    tnr.signal("TERM");
    assert!(tnr.wait_for_exit().success());
    assert_eq!(site.b.bmc.host().history(), [Power::Off, Power::On]);
}

#[test]
fn after_sigkill_the_next_process_sends_the_power_on() {
    let site = site_that_is_slow_to_go_off();
    let state_dir = scratch_dir();
    let launcher = site.tnr().state_dir(state_dir.path());
    let tnr = launcher.start();
    let remediation = site.remediate(&site.b, patient_spec());
    site.b.wait_for_resets(&["ForceOff"]);
    tnr.kill();
    let _successor = launcher.spawn();
    assert_one_cycle(&site, &remediation);
}

#[test]
fn of_two_replicas_that_see_one_remediation_only_one_acts() {
    let site = Site::start();
    site.b.hang();
    let _replicas = [NODE_A, "node-c"].map(|node| site.tnr().on_node(node).start());
    assert_one_cycle(&site, &site.remediate(&site.b, patient_spec()));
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
    let site = Site::start();
    site.b.hang();
    let api = &site.api;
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

    let _tnr = site.tnr().start();
    let remediation = site.remediate(&site.b, patient_spec());
    let message = remediation.wait_for_hold("CannotRecord");
    assert!(message.contains(cause), "{cause:?} is not in {message:?}");
    site.wait_for_samples(3);
    assert_eq!(site.b.resets(), [""; 0]);
    assert_eq!(cuts(&site), 0);
    assert_eq!(site.ledger()["nodes"][NODE_B]["owed"], Value::Null);
    assert_eq!(remediation.phase(), "Holding");
    assert_eq!(remediation.get()["status"]["attempts"], 0);

    for object in admission {
        api.delete(&path_of(object));
    }
    assert_one_cycle(&site, &remediation);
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
