//! What Cluster API says through a Machine or a Cluster, and what it is told.

use serde_json::json;

use super::case::HARD_CYCLE;
use super::management::Management;
use crate::harness::bmc::Power;
use crate::harness::json::{condition, text};
use crate::harness::wait_until;

const PAUSED: &str = "cluster.x-k8s.io/paused";
const SKIP: &str = "cluster.x-k8s.io/skip-remediation";
const REMEDIATE: &str = "cluster.x-k8s.io/remediate-machine";

#[test]
fn every_pause_holds_the_attempt_until_it_is_lifted() {
    let management = Management::start();
    let api = &management.api;
    let case = management.hung_worker();
    let annotations = [
        (&case.cluster_path, PAUSED, "Cluster"),
        (&case.machine_path, PAUSED, "Machine"),
        (&case.machine_path, SKIP, "Machine"),
    ];
    for (object, key, _) in annotations {
        api.annotate(object, key, Some(""));
    }
    api.patch(&case.cluster_path, &json!({"spec": {"paused": true}}));
    let _tnr = management.tnr().start();
    case.remediate(json!({}));

    case.holds("Paused", "spec.paused of Cluster");
    let reported = case.wait_for_external_condition("False", "Paused");
    assert!(text(&reported["message"]).contains("spec.paused"));
    api.patch(&case.cluster_path, &json!({"spec": {"paused": false}}));
    for (object, key, kind) in annotations {
        case.holds("Paused", &format!("{key} on {kind}"));
        api.annotate(object, key, None);
    }
    case.assert_cycled();
}

#[test]
fn remediate_machine_cycles_a_healthy_node_once_and_is_then_removed() {
    let management = Management::start();
    let case = management.worker_of("edge");
    let _tnr = management.tnr().start();
    case.remediate(json!({}));
    case.holds("NodeLooksHealthy", &case.host.name);

    management
        .api
        .annotate(&case.machine_path, REMEDIATE, Some(""));
    case.assert_cycled();
    case.assert_ends_after(HARD_CYCLE);
    assert!(case.machine()["metadata"]["annotations"][REMEDIATE].is_null());
}

#[test]
fn the_condition_says_recovered_when_the_health_checker_deletes_first() {
    let management = Management::start();
    let case = management.hung_worker();
    let _tnr = management.tnr().start();
    case.remediate(json!({}));
    case.host.wait_for_resets(HARD_CYCLE);
    wait_until("the Node", || {
        condition(&case.host.node(), "Ready")["status"] == "True"
    });

    case.remediation.delete();
    case.remediation.wait_until_gone();
    assert_eq!(
        condition(&case.machine(), "ExternallyRemediated")["status"],
        "True"
    );
    assert!(!case.host.is_out_of_service());
}

#[test]
fn the_condition_tells_of_exhaustion_and_goes_with_the_remediation() {
    let management = Management::start();
    let case = management.hung_worker();
    case.host.hang_on_boot(u32::MAX);
    let _tnr = management.tnr().start();
    case.remediate(json!({"maxAttempts": 1}));
    let exhausted = case.remediation.wait_for_phase("Exhausted");
    case.wait_for_external_condition(
        "False",
        text(&condition(&exhausted, "Processing")["reason"]),
    );

    case.remediation.delete();
    case.remediation.wait_until_gone();
    let machine = case.machine();
    assert!(condition(&machine, "ExternallyRemediated").is_null());
    assert!(condition(&machine, "OwnerRemediated").is_null());
    assert_eq!(
        condition(&machine, "HealthCheckSucceeded")["status"],
        "False"
    );
}

#[test]
fn a_host_is_powered_on_although_its_machine_is_deleted_in_mid_attempt() {
    let management = Management::start();
    let case = management.hung_worker();
    case.refuse_power_on();
    let _tnr = management.tnr().start();
    case.remediate(json!({}));
    wait_until("the taint", || case.host.is_out_of_service());

    // The garbage collector would delete the remediation with its Machine.
    management.api.delete(&case.machine_path);
    case.remediation.delete();
    case.remediation.wait_until_gone();
    assert_eq!(case.host.power(), Power::Off);

    case.host.bmc.clear_faults();
    case.wait_until_nothing_is_owed();
    assert_eq!(case.host.bmc.host().history(), [Power::Off, Power::On]);
    assert!(case.metal3_pause().is_null());
    assert!(!case.host.is_out_of_service());
}

#[test]
fn a_machine_that_is_being_deleted_is_left_alone() {
    let management = Management::start();
    let case = management.hung_worker();
    let finalizer = json!({"metadata": {"finalizers": ["cluster.x-k8s.io/machine"]}});
    management.api.patch(&case.machine_path, &finalizer);
    management.api.delete(&case.machine_path);
    let _tnr = management.tnr().start();
    case.remediate(json!({}));
    case.holds("NodeUnknown", "delet");
}
