//! Retries, the retry limit and the budget.

use serde_json::{Value, json};

use crate::harness::bmc::Power;
use crate::harness::json::{condition, items};
use crate::harness::{Host, wait_until};
use crate::scenarios::case::*;

fn never_returning(spec: Value) -> Case {
    let site = site_where(Host::hang);
    site.b.hang_on_boot(u32::MAX);
    Case::start(site, spec)
}

#[test]
fn the_next_attempt_starts_after_boot() {
    let site = site_where(Host::hang);
    site.b.hang_on_boot(1);
    let case = Case::start(site, json!({"maxAttempts": 2}));
    case.recovers_after(&HARD_CYCLE.repeat(2));
    let transitions = case.site.b.bmc.host().transitions();
    let first_boot = transitions[2].0 - transitions[1].0;
    assert!(first_boot >= BOOT, "{first_boot:?}");
}

#[test]
fn max_attempts_0_only_observes() {
    let case = never_returning(json!({"maxAttempts": 0}));
    case.remediation.wait_for_phase("Exhausted");
    case.sends_only(NOTHING);
    case.site.b.recover();
    case.recovers_after(NOTHING);
}

#[test]
fn max_attempts_1_is_one_cycle() {
    let case = never_returning(json!({"maxAttempts": 1}));
    assert_eq!(
        case.remediation.wait_for_phase("Exhausted")["status"]["attempts"],
        1
    );
    case.sends_only(HARD_CYCLE);
}

#[test]
fn stop_leaves_the_host_on_and_still_notices_a_recovery() {
    let case = never_returning(json!({}));
    let exhausted = case.remediation.wait_for_phase("Exhausted");
    assert_eq!(exhausted["status"]["attempts"], 3);
    assert_eq!(condition(&exhausted, "Succeeded")["status"], "False");
    case.sends_only(&HARD_CYCLE.repeat(3));
    assert_eq!(case.site.b.power(), Power::On);
    case.site.b.recover();
    case.recovers_after(&HARD_CYCLE.repeat(3));
}

#[test]
fn keep_trying_goes_on_as_far_as_the_budget_allows() {
    let spec = json!({"maxAttempts": 1, "whenExhausted": "KeepTrying", "budget": {"cycles": 3}});
    let case = never_returning(spec);
    case.remediation.wait_for_hold("BudgetSpent");
    case.sends_only(&HARD_CYCLE.repeat(3));
    // The earlier cycles grow too old to count.
    case.remediation
        .patch_spec(&json!({"budget": {"per": "1s"}}));
    case.site.b.wait_for_resets(&HARD_CYCLE.repeat(4));
}

#[test]
fn the_budget_outlives_the_remediation_and_the_process_but_not_the_host() {
    let spec = json!({"maxAttempts": 1, "budget": {"cycles": 1}});
    let first = never_returning(spec.clone());
    first.remediation.wait_for_phase("Exhausted");
    first.remediation.delete();
    first.remediation.wait_until_gone();
    first.tnr.kill();

    let second = Case::start(first.site, spec);
    second.remediation.wait_for_hold("BudgetSpent");
    second.sends_only(HARD_CYCLE);
    assert_eq!(
        items(&second.site.ledger()["nodes"]["node-b"]["cuts"]).len(),
        1
    );
    wait_until("the metric to show it", || {
        second
            .tnr
            .metric("tnr_budget_remaining", &[("node", "node-b")])
            == Some(0.0)
    });

    second.site.b.hang_on_boot(0);
    second.site.b.replace_hardware();
    second.recovers_after(&HARD_CYCLE.repeat(2));
}
