//! What `tnr` tells people: status, Events, the ledger and metrics.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::bmc::{Effect, Fault, PASSWORD, Power, USERNAME, When};
use crate::harness::check::wait_for_probes;
use crate::harness::json::{condition, items, text};
use crate::harness::{Host, stays, wait_until};
use crate::scenarios::case::*;

#[test]
fn a_hold_shows_in_the_conditions_and_the_metrics() {
    let case = Case::start(site_where(hang_lately), json!({}));
    case.remediation.wait_for_hold("StillBooting");
    let held = case.remediation.get();
    assert_eq!(condition(&held, "Processing")["status"], "True");
    assert_eq!(condition(&held, "Succeeded")["status"], "Unknown");
    assert!(held["status"]["nextActionTime"].is_string());

    case.remediation.patch_spec(&json!({"maxAttempts": 2}));
    case.remediation.wait_until("the new generation", &|it| {
        it["status"]["observedGeneration"] == 2
    });
    let holds = || case.tnr.metric("tnr_holds", &[("reason", "StillBooting")]);
    wait_until("the hold to be counted", || holds() == Some(1.0));
    assert_eq!(
        case.tnr.metric("tnr_remediations", &[("phase", "Holding")]),
        Some(1.0)
    );
    case.remediation.delete();
    wait_until("the hold not to be counted", || {
        holds().unwrap_or(0.0) == 0.0
    });
}

#[test]
fn a_cycle_leaves_events_history_and_metrics_and_no_password() {
    let site = site_where(Host::hang);
    // A phase that is over before the next reconcile gets no Event, so each lasts until it has one.
    let never = Duration::from_hours(1);
    site.b.bmc.host().set_delays(never, Duration::ZERO);
    site.b.hang_on_boot(1);
    let case = Case::start(site, json!({}));
    let wait_for_event = |phase: &str| {
        wait_until(&format!("the Event {phase}"), || {
            (case.site.events().iter()).any(|event| event["reason"] == phase)
        });
    };
    let host = &case.site.b;
    wait_for_event("PoweringOff");
    host.wait_for_resets(&["ForceOff"]);
    let starts_slowly = Effect::Rewrite(|it| it.replace(r#":"On""#, br#":"PoweringOn""#));
    host.bmc.inject(Fault::new(When::Read, starts_slowly));
    host.bmc.host().set_power(Power::Off);
    wait_for_event("PoweringOn");
    host.bmc.clear_faults();
    wait_for_event("Booting");
    host.recover();
    wait_for_event("Recovered");
    case.recovers_after(HARD_CYCLE);
    let ledger = case.site.ledger();
    assert!(
        items(&ledger["history"])
            .iter()
            .any(|entry| entry["node"] == "node-b")
    );
    for action in HARD_CYCLE {
        let labels = [("action", *action), ("result", "accepted")];
        assert_eq!(
            case.tnr.metric("tnr_power_requests_total", &labels),
            Some(1.0)
        );
    }
    assert_eq!(case.tnr.metric("tnr_attempts_total", &[]), Some(1.0));
    assert_eq!(
        case.tnr.metric("tnr_recovery_duration_seconds_count", &[]),
        Some(1.0)
    );
    let reported = json!([
        ledger,
        case.site.events(),
        case.tnr.metrics_text(),
        case.tnr.log()
    ]);
    assert!(!reported.to_string().contains(PASSWORD));
}

#[test]
fn the_probe_finds_a_rotated_password_before_any_failure() {
    let site = healthy_site();
    site.b.bmc.set_account(USERNAME, "rotated");
    let tnr = site.tnr().start();
    wait_for_probes(&site, "1/2");
    assert_mentions(
        text(&site.ledger()["nodes"]["node-b"]["probe"]["message"]),
        &["login"],
    );
    wait_until("the metric to show it", || {
        let ready = |node| tnr.metric("tnr_bmc_ready", &[("node", node)]);
        (ready("node-a"), ready("node-b")) == (Some(1.0), Some(0.0))
    });
    assert!(site.a.resets().is_empty() && site.b.resets().is_empty());
}

#[test]
fn the_ledger_keeps_the_fields_of_a_newer_version() {
    let site = site_where(Host::hang);
    let first = site.tnr().start();
    wait_for_probes(&site, "2/2");
    drop(first);
    let newer = json!({"fromTheFuture": {"kept": 1}, "nodes": {"node-b": {"alsoNew": [2]}}});
    site.api.patch_status(&site.ledger_path(), &newer);
    let case = Case::start(site, json!({}));
    case.recovers_after(HARD_CYCLE);
    let ledger = case.site.ledger();
    assert_eq!(ledger["fromTheFuture"], newer["fromTheFuture"]);
    assert_eq!(ledger["nodes"]["node-b"]["alsoNew"], json!([2]));
    assert_eq!(items(&ledger["nodes"]["node-b"]["cuts"]).len(), 1);
}

#[test]
fn two_replicas_at_rest_write_nothing() {
    let case = Case::start(
        site_where(Host::lose_kubelet),
        json!({"liveMember": "Never"}),
    );
    let _second = case.site.tnr().on_node("node-b").start();
    wait_for_probes(&case.site, "2/2");
    case.holds("LiveMember");
    let written = || -> Value {
        let ledger = case.site.api.get(&case.site.ledger_path());
        json!([
            case.remediation.get(),
            ledger,
            case.site.b.node(),
            case.site.events()
        ])
    };
    let before = written();
    // The next probe, which is written, is due five minutes after the first.
    stays(QUIET_PERIOD, "nothing is written", || {
        assert_eq!(written(), before);
        true
    });
}
