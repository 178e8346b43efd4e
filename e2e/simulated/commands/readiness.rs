//! Our own cluster's readiness, as `tnr check --strict`, the ledger and the metrics tell it.

use std::time::Duration;

use serde_json::json;

use crate::commands::check::{assert_finding, table};
use crate::harness::api::path_of;
use crate::harness::check::{Verdict, installed, report};
use crate::harness::examples::{add_checker, create_template};
use crate::harness::json::merged;
use crate::harness::remediation::node_health_check;
use crate::harness::{NODE_B, Site, pass, wait_until, wait_within};
use crate::scenarios::case::site_with_optional_rights;

pub fn passes_strictly(site: &Site) -> bool {
    site.tnr().output(&["check", "--strict"]).status.success()
}

/// Waits until the ledger gives this reason for the site's readiness. Only `Covered` is ready.
#[track_caller]
pub fn wait_for_readiness(site: &Site, reason: &str) {
    wait_within(Duration::from_mins(1), reason, || {
        let ledger = site.api.get(&site.ledger_path());
        let ready = &ledger["status"]["readiness"];
        let is_it = ready["reason"] == reason && ready["ready"] == (reason == "Covered");
        (is_it && ledger["status"]["bmcsReady"] == "2/2").then_some(())
    });
}

#[test]
fn a_site_is_ready_only_with_both_replicas_and_no_pause() {
    let site = Site::start();
    add_checker(&site);
    let first = site.tnr().start();
    wait_for_readiness(&site, "NoReplica");
    assert_eq!(
        table(&site).last().unwrap(),
        "Only 3 of 12 failures would be remediated."
    );
    assert!(!passes_strictly(&site));

    let second = site.tnr().on_node(NODE_B).start();
    wait_for_readiness(&site, "Covered");
    let lines = table(&site);
    assert_eq!(
        lines[..2],
        [
            "NODE HOST OFF HOST HUNG KUBELET DEAD",
            "node-a after about 5 min after about 21 min after about 6 min"
        ]
    );
    assert!(lines.last().unwrap().starts_with("Remediation can work"));
    assert!(passes_strictly(&site));

    let paused = "remediation.twonode.io/paused";
    site.api.annotate(&site.ledger_path(), paused, Some(""));
    wait_for_readiness(&site, "Paused");
    wait_until("the metric", || {
        first.metric("tnr_paused", &[]) == Some(2.0)
    });
    assert_eq!(report(&site.tnr(), &[], Verdict::Pass)["covered"], false);
    assert_eq!(
        table(&site).last().unwrap(),
        "No failure would be remediated."
    );
    assert!(!passes_strictly(&site));
    site.api.annotate(&site.ledger_path(), paused, None);
    wait_for_readiness(&site, "Covered");

    drop([first, second]);
    pass(Duration::from_secs(13));
    assert_finding(&site.tnr(), Verdict::Fail, "No replica is running");
    let checked = report(&site.tnr(), &[], Verdict::Fail);
    assert_eq!(
        checked["nodes"][0]["coverage"]["hostOff"]["reason"],
        "NoReplica"
    );
}

#[test]
fn what_the_template_forbids_passes_the_strict_check() {
    let site = site_with_optional_rights();
    create_template(&site, "gentle", &json!({"liveMember": "Never"}));
    let launcher = site.tnr().args(&["--trigger-template=gentle"]);
    let _replicas = [launcher.start(), launcher.on_node(NODE_B).start()];
    wait_for_readiness(&site, "Covered");
    assert!(passes_strictly(&site));
    let conclusion = "Only 4 of 12 failures would be remediated. The template rules some out.";
    assert_eq!(table(&site).last().unwrap(), conclusion);
}

#[test]
fn a_checker_that_would_not_ask_is_reported() {
    let (site, _tnr) = installed();
    let checker = add_checker(&site);
    let assert_stopped = |verdict, reason: &str, words| {
        assert_finding(&site.tnr(), verdict, words);
        let checked = report(&site.tnr(), &[NODE_B], verdict);
        assert_eq!(checked["nodes"][0]["coverage"]["hostOff"]["reason"], reason);
    };
    let paused = "cluster.x-k8s.io/paused";
    site.api.annotate(&checker, paused, Some(""));
    assert_stopped(Verdict::Pass, "CheckerPaused", "is paused by annotation");
    site.api.annotate(&checker, paused, None);

    site.api
        .patch_status(&checker, &json!({"expectedMachines": 5}));
    assert_stopped(Verdict::Pass, "CheckerBlocked", "3 nodes are unhealthy");

    site.api
        .patch(&format!("{checker}/status"), &json!({"status": null}));
    assert_stopped(Verdict::Fail, "CheckerNotRun", "no controller runs it");

    let selector = json!({"matchLabels": {"misspelt": "master"}});
    site.api
        .patch(&checker, &json!({"spec": {"selector": selector}}));
    assert_stopped(Verdict::Pass, "NoChecker", "matches no node");
    site.api.delete(&checker);

    create_template(&site, "power-cycle", &json!({}));
    let disabled =
        json!({"status": {"phase": "Disabled", "reason": "a MachineHealthCheck exists"}});
    let checker = path_of(&site.api.create(&merged(node_health_check(), &disabled)));
    assert_stopped(
        Verdict::Pass,
        "CheckerDisabled",
        "A MachineHealthCheck exists",
    );
    site.api
        .patch(&checker, &json!({"spec": {"pauseRequests": ["upgrade"]}}));
    assert_stopped(Verdict::Pass, "CheckerPaused", "spec.pauseRequests");
}
