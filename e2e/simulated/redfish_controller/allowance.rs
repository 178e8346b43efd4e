//! Failed logins stay within the allowance, and none of them strands a host.

use std::time::Duration;

use serde_json::json;

use super::case::{Case, bmc};
use crate::harness::bmc::{Effect, Fault, PASSWORD, USERNAME, When};
use crate::harness::{NODE_B, Outage, pass, time, wait_until};

#[test]
fn a_passing_401_does_not_strand_a_host_that_is_off() {
    let refusal = Fault::new(When::Reset("On"), Effect::refuse(401));
    let case = bmc().fault(refusal.times(1));
    case.cycles_with(&["ForceOff", "On", "On"]);
}

#[test]
fn replicas_share_two_failed_logins_until_the_secret_changes() {
    let case = bmc().key("password", "outdated").two_replicas();
    let worker = case.worker();
    let remediation = worker.remediate(&json!({}));
    let launchers = [worker.tnr(), worker.tnr().on_node(NODE_B)];
    let [first, _second] = launchers.each_ref().map(|launcher| launcher.spawn());
    let message = remediation.wait_for_hold("BmcUnavailable");
    assert!(message.contains("login was refused"), "{message}");

    // Neither a restart, nor a tool that keeps rewriting the Secret, nor a recheck of the hold
    // brings a new allowance.
    first.kill();
    let _third = launchers[0].start();
    for _ in 0..60 {
        worker.set_key("synced-at", &time::now().to_string());
        pass(Duration::from_secs(2));
    }
    assert_eq!(case.bmc.max_failed_logins(), 2);

    worker.set_key("password", PASSWORD);
    case.finish(&worker, &remediation);
    assert_eq!(case.bmc.resets(), ["ForceOff", "On"]);
}

const SYSTEM: &str = "/redfish/v1/Systems/1";

/// A BMC whose first login takes 55 s. A claim that is not renewed lasts for 35 s.
fn slow_at_first() -> Case {
    let slow = Effect::Slow(Duration::from_secs(55));
    bmc().once(When::Path(SYSTEM.into()), slow)
}

fn logins(case: &Case) -> usize {
    let requests = case.bmc.requests();
    requests.iter().filter(|it| it.path == SYSTEM).count()
}

#[test]
fn a_second_replica_waits_for_a_login_that_takes_most_of_a_minute() {
    let case = slow_at_first().two_replicas();
    let worker = case.worker();
    let remediation = worker.remediate(&json!({}));
    let _replicas = [worker.tnr(), worker.tnr().on_node(NODE_B)].map(|it| it.spawn());
    wait_until("the first login", || logins(&case) > 0);
    pass(Duration::from_secs(50));
    assert_eq!(logins(&case), 1);
    case.finish(&worker, &remediation);
}

#[test]
fn a_slow_login_is_abandoned_before_a_claim_that_cannot_be_renewed_lapses() {
    let case = slow_at_first();
    let worker = case.worker();
    let remediation = worker.remediate(&json!({}));
    let tnr = worker.tnr().spawn();
    wait_until("the first login", || logins(&case) > 0);
    tnr.link.set_outage(Some(Outage::Silent));
    pass(Duration::from_secs(5));
    assert_eq!(case.bmc.open_connections(), 1);
    pass(Duration::from_secs(25));
    assert_eq!(case.bmc.open_connections(), 0);
    tnr.link.set_outage(None);
    case.finish(&worker, &remediation);
}

#[test]
fn a_wrong_path_starts_no_pause_and_is_not_tried_in_a_loop() {
    let case = bmc().key("address", "ORIGIN/redfish/v1/Systems/2");
    let (_worker, _tnr, remediation) = case.start();
    let message = remediation.wait_for_hold("BmcUnavailable");
    assert!(
        message.contains("HTTP 404") && !message.contains("lockout"),
        "{message}"
    );
    pass(Duration::from_secs(3));
    let at_first = case.bmc.requests().len();
    assert!(at_first <= 18, "{at_first} requests");
    pass(Duration::from_mins(2));
    let later = case.bmc.requests().len() - at_first;
    // A hold reads the BMC every 5 s at most, and each read of a wrong path takes three requests.
    assert!(later <= 3 * 120 / 5, "{later} requests");
}

#[test]
fn a_password_rotated_while_the_host_is_off_is_picked_up() {
    let case = bmc().always(When::Reset("On"), Effect::refuse(409));
    let worker = case.worker();
    let _tnr = worker.tnr().start();
    let remediation = worker.remediate(&json!({}));
    wait_until("the first On", || case.bmc.resets().len() >= 2);

    case.bmc.set_account(USERNAME, "rotated");
    case.bmc.clear_faults();
    wait_until("a failed login", || !case.bmc.failed_logins().is_empty());
    worker.set_key("password", "rotated");
    case.finish(&worker, &remediation);
}
