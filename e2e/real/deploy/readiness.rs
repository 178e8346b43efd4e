//! Our own cluster's readiness, as `tnr check --strict`, the ledger and the metrics tell it.

use serde_json::json;

use crate::deploy::chart::{example, example_template};
use crate::deploy::check::{
    Verdict, as_run, assert_finding, control_plane_machine, installed, report, table,
};
use crate::deploy::remediate::create_template;
use crate::harness::api::path_of;
use crate::harness::json::merged;
use crate::harness::remediation::node_health_check;
use crate::harness::{MACHINE_NAMESPACE, NODE_B, Site, wait_until};

/// Creates the sample MachineHealthCheck with its template and Machines, and returns its path.
fn add_checker(site: &Site) -> String {
    for host in [&site.a, &site.b] {
        control_plane_machine(site, host);
    }
    let checker = example("openshift-machinehealthcheck");
    site.api.create(&example_template(MACHINE_NAMESPACE));
    path_of(&site.api.create(&as_run(checker)))
}

fn passes_strictly(site: &Site) -> bool {
    site.tnr().output(&["check", "--strict"]).status.success()
}

#[track_caller]
fn wait_for_row(site: &Site, words: &str) {
    wait_until(&format!("kubectl to show {words:?}"), || {
        let shown = site
            .cluster
            .kubectl(&["get", "powerledgers", "-A", "-o", "wide"]);
        Vec::from_iter(shown.split_whitespace())
            .join(" ")
            .contains(words)
    });
}

#[test]
fn a_site_is_ready_only_with_both_replicas_and_no_pause() {
    let site = Site::start();
    add_checker(&site);
    let first = site.tnr().start();
    wait_for_row(&site, "2/2 false NoReplica");
    assert_eq!(
        table(&site).last().unwrap(),
        "Only 3 of 6 failures would be remediated."
    );
    assert!(!passes_strictly(&site));

    let second = site.tnr().on_node(NODE_B).start();
    wait_for_row(&site, "2/2 true Covered");
    let lines = table(&site);
    assert_eq!(
        lines[..2],
        [
            "NODE HOST OFF HOST HUNG KUBELET DEAD",
            "node-a after about 5 min after about 20 min after about 7 min"
        ]
    );
    assert!(lines.last().unwrap().starts_with("Remediation can work"));
    assert!(passes_strictly(&site));

    let paused = "remediation.twonode.io/paused";
    site.api.annotate(&site.ledger_path(), paused, Some(""));
    wait_for_row(&site, "false Paused");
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
    wait_for_row(&site, "true Covered");

    drop([first, second]);
    assert_finding(&site.tnr(), Verdict::Fail, "No replica is running");
    wait_for_row(&site, "false NoReplica");
}

#[test]
fn what_the_template_forbids_passes_the_strict_check() {
    let site = Site::start();
    create_template(&site, "gentle", &json!({"liveMember": "Never"}));
    let launcher = site.tnr().args(&["--trigger-template=gentle"]);
    let _replicas = [launcher.start(), launcher.on_node(NODE_B).start()];
    wait_for_row(&site, "true Covered");
    assert!(passes_strictly(&site));
    let conclusion = "Only 4 of 6 failures would be remediated. The template allows no more.";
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
