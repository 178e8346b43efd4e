//! What the API server makes of our kinds.

use serde_json::{Value, json};

use crate::harness::api::path_of;
use crate::harness::examples::template;
use crate::harness::remediation::by_hand;
use crate::harness::{API_VERSION, Cluster, NAMESPACE, Setup, assert_mentions};

#[test]
fn an_invalid_spec_is_refused_by_the_name_of_its_field() {
    let cluster = Cluster::pooled(&Setup::default());
    for (field, spec) in [
        ("maxAttempts", json!({"maxAttempts": -1})),
        ("maxAttempts", json!({"maxAttempts": "three"})),
        ("whenExhausted", json!({"whenExhausted": "GiveUp"})),
        ("budget.cycles", json!({"budget": {"cycles": 0}})),
        ("budget.cycles", json!({"budget": {"cycles": 101}})),
        ("budget.per", json!({"budget": {"per": "1d"}})),
        ("pacemaker", json!({"pacemaker": "Optional"})),
        ("liveMember", json!({"liveMember": "force"})),
        (
            "releaseWorkloads",
            json!({"releaseWorkloads": "DeletePods"}),
        ),
        ("unhealthyConditions", json!({"unhealthyConditions": []})),
        (
            "unhealthyConditions[0].status",
            json!({"unhealthyConditions": [{"type": "Ready", "status": "No"}]}),
        ),
        ("timeouts.boot", json!({"timeouts": {"boot": "20"}})),
        ("timeouts.stable", json!({"timeouts": {"stable": "500ms"}})),
        ("timeouts.stale", json!({"timeouts": {"stale": "-1m"}})),
        ("address", json!({"address": "redfish://192.0.2.1"})),
    ] {
        let templated = template("bad", json!({"template": {"spec": spec}}));
        for object in [by_hand("node-b", &spec), templated] {
            let refusal = cluster.api.try_create(&object).expect_err(field);
            assert!(matches!(refusal.code, 400 | 422), "{refusal:?}");
            assert_mentions(&refusal.message, &[&format!("spec.{field}")]);
        }
    }
}

#[test]
fn an_empty_remediation_and_an_empty_template_get_every_default() {
    let cluster = Cluster::pooled(&Setup::default());
    let defaults = json!({
        "maxAttempts": 3,
        "whenExhausted": "Stop",
        "budget": {"cycles": 6, "per": "24h"},
        "pacemaker": "Required",
        "liveMember": "GracefulThenForce",
        "releaseWorkloads": "OutOfServiceTaint",
        "unhealthyConditions": [{"type": "Ready", "status": "False"}, {"type": "Ready", "status": "Unknown"}],
        "timeouts": {
            "boot": "20m", "gracefulShutdown": "10m", "powerOff": "2m", "powerOn": "5m",
            "handoff": "3m", "stable": "1m", "stale": "90s", "update": "1h", "hostBusy": "2h",
        },
    });
    assert_eq!(
        cluster.api.create(&by_hand("node-b", &Value::Null))["spec"],
        defaults
    );
    // The checkers refuse a template that has no `spec.template`.
    let empty = cluster.api.create(&template("empty", Value::Null));
    assert_eq!(empty["spec"]["template"]["spec"], defaults);
}

#[test]
fn a_template_keeps_the_metadata_that_checkers_copy() {
    let cluster = Cluster::pooled(&Setup::default());
    let metadata = json!({"labels": {"site": "edge"}, "annotations": {"note": "kept"}});
    let object = template("labelled", json!({"template": {"metadata": metadata}}));
    cluster.api.create(&object);
    assert_eq!(
        cluster.api.get(&path_of(&object))["spec"]["template"]["metadata"],
        metadata
    );
}

#[test]
fn a_ledger_keeps_the_fields_of_a_newer_version() {
    let cluster = Cluster::pooled(&Setup::default());
    let status = json!({"fromTheFuture": {"kept": 1}, "nodes": {"node-b": {"alsoNew": [2]}}});
    let ledger = cluster.api.create(&json!({
        "apiVersion": API_VERSION,
        "kind": "PowerLedger",
        "metadata": {"name": "cluster", "namespace": NAMESPACE},
        "status": status,
    }));
    assert_eq!(ledger["status"], status);
}
