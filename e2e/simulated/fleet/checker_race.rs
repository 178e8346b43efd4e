//! Cluster API's checker creates the remediation, and only then patches the Machine. That patch
//! fails for good if `ExternallyRemediated` has been written in between.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::case::HARD_CYCLE;
use super::management::Management;
use crate::harness::json::{condition, seconds_ago, text, timestamp};
use crate::harness::{ManagedHost, wait_for, wait_until};

/// How long `tnr` leaves the Machine to the checker.
const HEAD_START: Duration = Duration::from_secs(10);

fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

/// Waits for `ExternallyRemediated`, and asserts that the checker had its time before that.
#[track_caller]
fn assert_written_after_head_start(case: &ManagedHost, remediation: &Value) -> Value {
    let written = wait_for("ExternallyRemediated", || {
        let found = condition(&case.machine(), "ExternallyRemediated").clone();
        (!found.is_null()).then_some(found)
    });
    let created_at = time(&remediation["metadata"]["creationTimestamp"]);
    assert!(
        time(&written["lastTransitionTime"]) >= created_at + HEAD_START,
        "created at {created_at}: {written}"
    );
    written
}

#[test]
fn the_machine_is_left_to_its_checker_at_first_and_the_host_is_cycled_meanwhile() {
    let management = Management::start();
    let case = management.hung_worker();
    case.set_health_check_succeeded(true);
    case.host.hang_on_boot(u32::MAX);
    let _tnr = management.tnr().start();
    case.remediate(json!({}));

    let written = assert_written_after_head_start(&case, &case.remediation.get());
    assert_eq!(written["status"], "False");
    case.host.wait_for_resets(HARD_CYCLE);
    assert_eq!(
        condition(&case.machine(), "HealthCheckSucceeded")["status"],
        "True"
    );
}

#[test]
fn a_remediation_that_is_deleted_at_once_leaves_the_machine_to_its_checker_too() {
    let management = Management::start();
    let case = management.hung_worker();
    case.host.recover();
    case.set_health_check_succeeded(true);
    let _tnr = management.tnr().start();
    case.remediate(json!({}));
    let message = case.remediation.wait_for_hold("NodeLooksHealthy");
    assert!(message.contains(&case.host.name), "{message}");
    let remediation = case.remediation.get();

    case.remediation.delete();
    case.remediation.wait_until_gone();
    let written = assert_written_after_head_start(&case, &remediation);
    assert_eq!(written["status"], "True");
    assert_eq!(case.host.resets(), [""; 0]);
}

/// Returns `HealthCheckSucceeded` after the hand-over of a Machine whose checker's patch was lost.
fn health_check_after_hand_over(management: &Management, before: &str) -> Value {
    let case = management.hung_worker();
    let stale = json!({
        "type": "HealthCheckSucceeded", "status": before, "reason": "Checked", "message": "Checked.",
        "lastTransitionTime": timestamp(seconds_ago(600)),
    });
    management
        .api
        .patch_status(&case.machine_path, &json!({"conditions": [stale]}));
    case.host.hang_on_boot(u32::MAX);
    let _tnr = management.tnr().start();
    case.remediate(json!({"maxAttempts": 1, "whenExhausted": "ReplaceMachine"}));
    wait_until("the hand-over", || {
        condition(&case.machine(), "OwnerRemediated")["status"] == "False"
    });
    let after = condition(&case.machine(), "HealthCheckSucceeded").clone();
    assert_eq!(after["status"], "False", "the owner needs both conditions");
    assert!(time(&after["lastTransitionTime"]) > time(&stale["lastTransitionTime"]));
    after
}

#[test]
fn the_hand_over_fails_the_health_check() {
    let written = health_check_after_hand_over(&Management::start(), "True");
    assert_eq!(written["observedGeneration"], 1);
}

#[test]
fn the_hand_over_fails_the_health_check_in_v1beta1_too() {
    let written = health_check_after_hand_over(&Management::serving_only_v1beta1(), "Unknown");
    assert_eq!(written["severity"], "Warning");
}
