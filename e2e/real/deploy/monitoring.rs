//! The metrics, and the alerts, the dashboard and the pages that depend on them.

use std::collections::BTreeSet;
use std::fs::{self, File};

use serde_json::{Value, json};

use crate::deploy::chart::read;
use crate::deploy::prometheus::{self, ALERTS, Prometheus};
use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::json::{documents, items, text};
use crate::harness::process::scratch_dir;
use crate::harness::{NAMESPACE, NODE_A, NODE_B, Site, tools, wait_until};

const ALERT_TESTS: &str = "e2e/real/deploy/alerts-test.yaml";

fn alerts() -> Vec<Value> {
    items(&documents(&read(ALERTS))[0]["groups"][0]["rules"]).to_vec()
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("config/monitoring/dashboard.json")).unwrap();
    let panels = items(&dashboard["panels"]).iter();
    let targets = panels.flat_map(|panel| items(&panel["targets"]));
    targets.map(|it| text(&it["expr"]).into()).collect()
}

#[test]
fn each_alert_fires_in_a_test_and_has_a_runbook() {
    tools::stdout_of(prometheus::command("promtool").args(["test", "rules", ALERT_TESTS]));
    let tests = documents(&read(ALERT_TESTS)).remove(0);
    let cases = items(&tests["tests"]).iter();
    let fired: BTreeSet<_> = cases
        .flat_map(|test| items(&test["alert_rule_test"]))
        .filter(|case| !items(&case["exp_alerts"]).is_empty())
        .map(|case| text(&case["alertname"]))
        .collect();
    let alerts = alerts();
    let runbooks = read("docs/runbooks.md");
    let sections = runbooks.lines().filter_map(|it| it.strip_prefix("## "));
    let names: BTreeSet<_> = alerts.iter().map(|it| text(&it["alert"])).collect();
    assert_eq!(fired, names);
    assert_eq!(sections.collect::<BTreeSet<_>>(), names);
}

/// Each metric as `name type labels`, from the table in docs/metrics.md.
fn documented() -> BTreeSet<String> {
    let page = read("docs/metrics.md").replace(['`', ','], "");
    let rows = page.lines().filter(|line| line.starts_with("| tnr_"));
    let cells = |row: &str| row.split('|').take(4).collect::<String>();
    rows.map(|row| cells(row).split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

/// Each metric as `name type labels`, from an exposition, whose labels are sorted.
fn exported(exposition: &str) -> BTreeSet<String> {
    let lines: Vec<_> = exposition.lines().collect();
    let describe = |pair: &[&str]| {
        let mut words = vec![pair[0].strip_prefix("# TYPE ")?];
        let labels = pair[1].split(['{', ',']).skip(1);
        let labels = labels.filter_map(|label| Some(label.split_once('=')?.0));
        words.extend(labels.filter(|label| *label != "le"));
        Some(words.join(" "))
    };
    lines.windows(2).filter_map(describe).collect()
}

fn lint(exposition: &str) {
    let folder = scratch_dir();
    let file = folder.path().join("metrics");
    fs::write(&file, exposition).unwrap();
    let mut promtool = prometheus::command("promtool");
    promtool.args(["check", "metrics"]);
    tools::stdout_of(promtool.stdin(File::open(file).unwrap()));
}

#[test]
fn prometheus_follows_a_remediation_from_a_hold_to_the_recovery() {
    let site = Site::start();
    site.b.hang();
    let refusal = Fault::new(When::Reset("On"), Effect::refuse(500));
    site.b.bmc.inject(refusal);
    let labels = json!({"remediation.twonode.io/host-service": "rescue"});
    site.api.create(&json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": "never-renewed", "namespace": NAMESPACE, "labels": labels},
        "spec": {"holderIdentity": NODE_A},
    }));
    let tnr = site.tnr().start();
    // Only the replica that probes has timed a BMC call.
    wait_until("the probes", || site.ledger()["bmcsReady"] == "2/2");
    let other = site.tnr().on_node(NODE_B).start();
    let prometheus = Prometheus::start(&[&tnr, &other]);
    let alert_is_pending = |name| format!(r#"count(ALERTS{{alertname="{name}"}}) == 1"#);
    // What each query gave at some time. A misspelt name or label would give nothing.
    let mut unanswered = dashboard_queries();
    let mut ask_the_dashboard = || {
        unanswered.retain(|query| prometheus.query(query).is_empty());
        unanswered.clone()
    };

    site.cluster.kubectl(&["cordon", NODE_B]);
    let timeouts = json!({"boot": "5m", "powerOn": "1s"});
    let remediation = site.remediate(&site.b, json!({"timeouts": timeouts}));
    prometheus.wait_for(r#"sum(tnr_holds{reason="NodeCordoned"}) == 2"#);
    prometheus.wait_for(r#"sum(tnr_remediations{phase="Holding"}) == 2"#);
    prometheus.wait_for("sum(tnr_bmc_ready) == 4");
    prometheus.wait_for(&alert_is_pending("TnrNodeOffline"));
    prometheus.wait_for("max(tnr_pacemaker_sample_age_seconds) < 90");
    prometheus.wait_for(&alert_is_pending("TnrLongHold"));
    // node-b has no service either, but it is offline.
    prometheus.wait_for(&alert_is_pending("TnrHostServiceDown"));
    let node_b = r#"ledger="two-node-remediation/cluster", node="node-b""#;
    for expression in [
        format!(r#"sum(tnr_remediation_held{{{node_b}, reason="NodeCordoned"}}) == 2"#),
        format!(r#"count(tnr_node_covered{{{node_b}, reason="NoChecker"}} == 0) == 6"#),
        r#"count(ALERTS{alertname="TnrNodeNotCovered"}) == 2"#.into(),
        "max(tnr_paused or tnr_site_ready or tnr_site_unreachable) == 0".into(),
    ] {
        prometheus.wait_for(&expression);
    }
    let worker = site.add_worker("worker-0");
    worker.hang();
    let observed = site.remediate(&worker, json!({"maxAttempts": 0}));
    prometheus.wait_for(r#"sum(tnr_remediation_exhausted{node="worker-0"}) == 2"#);
    ask_the_dashboard();
    let exposition = tnr.metrics_text();
    observed.delete();
    lint(&exposition);
    assert_eq!(exported(&exposition), documented());

    site.cluster.kubectl(&["uncordon", NODE_B]);
    prometheus.wait_for(&format!("sum(tnr_power_on_owed{{{node_b}}}) == 2"));
    prometheus.wait_for(&format!("max(tnr_budget_remaining{{{node_b}}}) == 5"));
    prometheus.wait_for(&alert_is_pending("TnrHostLeftOff"));
    prometheus.wait_for("absent(tnr_holds)");

    site.b.bmc.clear_faults();
    remediation.wait_until_gone();
    for expression in [
        "absent(tnr_remediations)",
        r#"absent(ALERTS{alertname!~"TnrNodeNotCovered|TnrHostServiceDown"})"#,
        "max(tnr_power_on_owed) == 0",
        r#"sum(tnr_power_requests_total{action="ForceOff", result="accepted"}) == 1"#,
        r#"sum(tnr_power_requests_total{action="On", result="accepted"}) == 1"#,
        r#"sum(tnr_attempts_total{kind="ForceOff", outcome="completed"}) == 1"#,
        r#"sum(tnr_errors_total{source="bmc"}) > 0"#,
        "sum(tnr_recovery_duration_seconds_count) == 1",
    ] {
        prometheus.wait_for(expression);
    }
    assert_eq!(ask_the_dashboard(), [""; 0]);
}

#[test]
fn series_disappear_with_their_objects() {
    let site = Site::start();
    let worker = site.add_worker("worker-0");
    let tnr = site.tnr().start();
    let is_ready = || tnr.metric("tnr_bmc_ready", &[("node", &worker.name)]) == Some(1.0);
    wait_until("the worker's BMC to be probed", is_ready);
    site.api.delete(&worker.node_path());
    wait_until("the worker's series to go", || {
        !tnr.metrics_text().contains(&worker.name)
    });

    let age = || tnr.metric("tnr_pacemaker_sample_age_seconds", &[]);
    wait_until("a sample", || age().is_some());
    site.publish_as(None);
    site.cluster
        .kubectl(&["delete", "pacemakercluster", "cluster"]);
    wait_until("the sample's age to go", || age().is_none());
}

#[test]
fn liveness_outlasts_the_api_and_readiness_awaits_it() {
    let site = Site::start();
    let tnr = site.tnr().start();
    site.cluster.api_server.signal("STOP");
    let restarted = site.tnr().spawn();
    wait_until("the new replica to be alive", || {
        restarted.probe("/healthz") == 200
    });
    assert_eq!(restarted.probe("/readyz"), 503);
    assert_eq!(tnr.probe("/healthz"), 200);
    assert_eq!(tnr.metric("tnr_build_info", &[]), Some(1.0));
    site.cluster.api_server.signal("CONT");
    wait_until("the new replica to be ready", || {
        restarted.probe("/readyz") == 200
    });
}
