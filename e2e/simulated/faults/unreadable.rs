//! A ledger with parts that this version cannot read, as a later version or a person might leave.

use http::Method;
use serde_json::{Value, json};

use crate::faults::kind::AttemptKind;
use crate::faults::ledger;
use crate::faults::run::{NODE_C, Run};
use crate::harness::bmc::Power;
use crate::harness::json::{condition, items, merged, text};
use crate::harness::{NODE_A, NODE_B, wait_until};

fn bad_history_entry() -> Value {
    json!({"at": "yesterday", "node": 7})
}

/// The status with something unreadable in each part that a cycle of node-b can do without.
fn with_needless_parts_unreadable(status: Value) -> Value {
    let changes = json!({
        "attempt": {"phase": "Draining"},
        "nodes": {
            NODE_A: {"cuts": "x", "probe": {"ready": "mostly"}, "login": {"method": "Token"}},
            NODE_B: {"probe": {"at": 7}, "login": {"method": "Token"}},
        },
        "history": [bad_history_entry()],
    });
    merged(status, &changes)
}

#[track_caller]
fn assert_needless_parts_were_kept(run: &Run) {
    let status = run.site.ledger();
    assert_eq!(status["nodes"][NODE_A]["cuts"], "x");
    assert!(items(&status["history"]).contains(&bad_history_entry()));
}

#[test]
fn what_is_not_needed_stops_no_attempt_and_is_kept() {
    let run = Run::new(AttemptKind::HardCycle);
    let _pod = run.start_on(NODE_A);
    let status = with_needless_parts_unreadable(run.site.ledger());
    ledger::replace(&run.site, &status);
    run.remediate();
    run.verify_recovered();
    assert_eq!(run.site.b.resets(), AttemptKind::HardCycle.resets());
    assert_needless_parts_were_kept(&run);
}

#[test]
fn a_readable_debt_is_taken_over_and_paid_whatever_surrounds_it() {
    let (run, pod) = Run::stuck_off();
    run.wait_for_stage("PoweringOn");
    pod.kill();
    let mut status = with_needless_parts_unreadable(run.site.ledger());
    let unreadable_debt = merged(run.debt(), &json!({"stage": "Draining"}));
    status["nodes"][NODE_A]["owed"] = unreadable_debt.clone();
    status["nodes"][NODE_B]["cuts"] = "x".into();
    ledger::replace(&run.site, &status);
    run.site.b.bmc.clear_faults();
    let mut successor = run.pod(NODE_C);
    successor.spawn();
    run.wait_for_power(Power::On);
    run.remediation().wait_until_gone();

    assert_needless_parts_were_kept(&run);
    let nodes = &run.site.ledger()["nodes"];
    assert_eq!(nodes[NODE_A]["owed"], unreadable_debt);
    assert_eq!(nodes[NODE_B]["cuts"], "x");
    assert_eq!(nodes[NODE_B]["owed"], Value::Null);
    assert_eq!(run.site.a.resets(), [""; 0]);
}

#[test]
fn a_debt_is_paid_without_the_fields_that_a_power_on_does_not_need() {
    let (run, pod) = Run::stuck_off();
    run.wait_for_stage("PoweringOn");
    pod.kill();
    let unreadable = json!({"cut": "PullThePlug", "records": -1, "timeouts": {"boot": "a while"}});
    let changes = json!({"nodes": {NODE_B: {"owed": unreadable}}});
    run.site.api.patch_status(&run.site.ledger_path(), &changes);
    let mut successor = run.pod(NODE_C);
    successor.spawn();
    wait_until("a takeover", || run.driver().starts_with(NODE_C));
    run.wait_for_renewals();
    let debt = run.debt();
    assert_eq!(merged(debt.clone(), &unreadable), debt, "they are kept");
    run.site.b.bmc.clear_faults();
    // The checker cannot read such a debt either.
    run.ledger_was_lost.set(true);
    assert_eq!(run.verify_recovered().hosts[1].cuts().count(), 1);
}

#[test]
fn a_driver_pays_its_debt_although_the_ledgers_copy_has_become_unreadable() {
    let (run, pod) = Run::stuck_off();
    run.wait_for_stage("PoweringOn");
    let changes = json!({"nodes": {NODE_B: {"owed": {"stage": "Draining"}}}});
    run.site.api.patch_status(&run.site.ledger_path(), &changes);
    run.wait_for_renewals();
    assert_eq!(pod.saved_debts().len(), 1);
    run.site.b.bmc.clear_faults();
    assert_eq!(run.verify_recovered().hosts[1].cuts().count(), 1);
}

/// A real debt, with these changes.
fn debt_with(changes: &Value) -> Value {
    let stored = include_str!("../../fixtures/written-by-3e68bb4/ledger.json");
    let mut status: Value = serde_json::from_str(stored).unwrap();
    merged(status["nodes"][NODE_B]["owed"].take(), changes)
}

/// Waits until node-b is held by what is unreadable at that JSON pointer, and asserts that nothing
/// was sent and that the value is still there.
#[track_caller]
fn assert_held_by(run: &Run, pointer: &str, value: &Value) {
    let path = pointer[1..].replace('/', ".");
    let names_the_path = |remediation: &Value| {
        let permitted = condition(remediation, "Permitted");
        permitted["reason"] == "LedgerUnreadable" && text(&permitted["message"]).contains(&path)
    };
    run.remediation()
        .wait_until(&format!("a hold that names {path}"), &names_the_path);
    run.site.wait_for_samples(2);
    assert_eq!(run.site.b.resets(), [""; 0]);
    assert_eq!(run.site.ledger().pointer(pointer), Some(value));
}

#[test]
fn what_a_cut_needs_holds_it_until_it_is_mended() {
    let run = Run::new(AttemptKind::HardCycle);
    let _pod = run.start_on(NODE_A);
    let sound = run.site.ledger();
    let cases = [
        ("/nodes/node-b/cuts", json!("x")),
        (
            "/nodes/node-b/owed",
            debt_with(&json!({"stage": "Draining"})),
        ),
        ("/nodes/node-b/lastPowerRequest", json!("yesterday")),
        ("/nodes/node-b/owed", debt_with(&json!({"access": 7}))),
        // The other node's debt may be the lock.
        (
            "/nodes/node-a/owed",
            debt_with(&json!({"stage": "Draining"})),
        ),
    ];
    for (pointer, value) in cases {
        let mut status = sound.clone();
        ledger::set(&mut status, pointer, value.clone());
        ledger::replace(&run.site, &status);
        if !run.remediation().exists() {
            run.remediate();
        }
        assert_held_by(&run, pointer, &value);
    }
    ledger::replace(&run.site, &sound);
    run.verify_recovered();
    assert_eq!(run.site.b.resets(), AttemptKind::HardCycle.resets());
}

/// Asserts that node-b, which is off, is powered on and recovers, and that the value is kept.
#[track_caller]
fn assert_powered_on_despite(run: &Run, pointer: &str, value: &Value) {
    run.remediation().wait_until_gone();
    assert_eq!(run.site.b.resets(), ["On"]);
    assert_eq!(run.site.a.resets(), [""; 0]);
    assert_eq!(run.site.ledger().pointer(pointer), Some(value));
}

#[test]
fn the_other_nodes_unreadable_debt_holds_no_power_on() {
    let run = Run::new(AttemptKind::PowerOn);
    let _pod = run.start_on(NODE_A);
    let debt = debt_with(&json!({"stage": "Draining", "cut": "PullThePlug"}));
    let mut status = run.site.ledger();
    status["nodes"][NODE_A]["owed"] = debt.clone();
    ledger::replace(&run.site, &status);
    run.remediate();
    assert_powered_on_despite(&run, "/nodes/node-a/owed", &debt);
}

/// Our CRD refuses such a record, but a later version's need not.
#[test]
fn a_record_of_the_other_node_that_is_no_object_holds_a_cut_and_no_power_on() {
    let run = Run::new(AttemptKind::HardCycle);
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/powerledgers.remediation.twonode.io";
    let patch = json!([{
        "op": "remove",
        "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/nodes",
    }]);
    let body = Some(("application/json-patch+json", &patch));
    run.site.api.try_request(Method::PATCH, crd, body).unwrap();
    let _pod = run.start_on(NODE_A);
    let status = merged(run.site.ledger(), &json!({"nodes": {NODE_A: 7}}));
    ledger::replace(&run.site, &status);
    run.remediate();
    assert_held_by(&run, "/nodes/node-a", &json!(7));
    run.site.b.bmc.host().set_power(Power::Off);
    assert_powered_on_despite(&run, "/nodes/node-a", &json!(7));
}
