//! The files in config/samples.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::deploy::chart::{EVERYTHING, render};
use crate::harness::api::path_of;
use crate::harness::check::installed;
use crate::harness::examples::{as_run, example};
use crate::harness::json::{items, merged, text};
use crate::harness::{Cluster, ExternalCrd, Setup, Site, crds, tools};

/// With `TNR_SHARED` the checkers' CRDs are the real ones.
#[test]
fn every_sample_passes_a_strict_dry_run() {
    let mut setup = Setup::openshift(None);
    setup
        .external_crds
        .push(ExternalCrd::CapiMachineHealthCheck);
    let cluster = Cluster::pooled(&setup);
    cluster.api.create_namespace("sites");

    let folder = fs::read_dir(tools::repository("config/samples")).unwrap();
    let files = folder.map(|entry| entry.unwrap().path());
    let files: Vec<PathBuf> = files.filter(|it| it.is_file()).collect();
    assert!(!files.is_empty());
    for file in files {
        let mut kubectl = cluster.command("kubectl");
        kubectl.args(["create", "--dry-run=server", "--validate=strict", "-f"]);
        tools::stdout_of(kubectl.arg(file));
    }

    let spelled_out = &example("template");
    let empty = json!({"spec": {"template": {"spec": null}}});
    let defaulted = cluster.api.create(&merged(spelled_out.clone(), &empty));
    assert_eq!(defaulted["spec"], spelled_out["spec"], "the defaults");
}

#[test]
fn every_checker_allows_one_node_and_names_the_charts_template() {
    let mut templates = render(&EVERYTHING);
    templates.retain(|it| it["kind"] == "TwoNodeRemediationTemplate");
    for (name, reference, limit) in [
        (
            "openshift-machinehealthcheck",
            "remediationTemplate",
            "maxUnhealthy",
        ),
        ("cluster-api-v1beta1", "remediationTemplate", "maxUnhealthy"),
        (
            "cluster-api-v1beta2",
            "remediation/templateRef",
            "remediation/triggerIf/unhealthyLessThanOrEqualTo",
        ),
        (
            "nodehealthcheck",
            "escalatingRemediations/0/remediationTemplate",
            "minHealthy",
        ),
    ] {
        // A copy of the template beside it would be deleted with it, under every other checker.
        let checker = example(name);
        let field = |path| checker.pointer(&format!("/spec/{path}")).expect(name);
        assert_eq!(field(limit), 1, "{name}");
        let reference = field(reference);
        let namespace = checker["metadata"].get("namespace");
        let namespace = namespace.unwrap_or(&reference["namespace"]);
        let is_there = |it: &&Value| it["metadata"]["namespace"] == *namespace;
        let template = templates.iter().find(is_there).expect(name);
        assert_eq!(reference["apiVersion"], template["apiVersion"]);
        assert_eq!(reference["kind"], template["kind"]);
        assert_eq!(reference["name"], template["metadata"]["name"]);
    }
}

#[test]
fn no_machine_health_check_asks_for_a_machine_that_is_still_being_installed() {
    for (name, field, off) in [
        (
            "openshift-machinehealthcheck",
            "nodeStartupTimeout",
            json!("0"),
        ),
        ("cluster-api-v1beta1", "nodeStartupTimeout", json!("0s")),
        (
            "cluster-api-v1beta2",
            "checks/nodeStartupTimeoutSeconds",
            json!(0),
        ),
    ] {
        let checker = example(name);
        assert_eq!(
            checker.pointer(&format!("/spec/{field}")),
            Some(&off),
            "{name}"
        );
    }
}

#[test]
fn clusterctl_move_carries_templates_and_no_other_kind() {
    let labels = json!({"clusterctl.cluster.x-k8s.io": "", "clusterctl.cluster.x-k8s.io/move": ""});
    for definition in crds::ours() {
        let is_template = definition["spec"]["names"]["kind"] == "TwoNodeRemediationTemplate";
        let expected = is_template.then_some(&labels);
        assert_eq!(definition["metadata"].get("labels"), expected);
    }
}

/// The messages of `tnr check`'s warnings. It must pass.
fn warnings(site: &Site) -> Vec<String> {
    let output = site.tnr().output(&["check", "-o", "json"]);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["ok"], true, "{report:#}");
    let findings = items(&report["findings"]).iter();
    let warnings = findings.filter(|it| it["severity"] == "Warning");
    warnings.map(|it| text(&it["message"]).into()).collect()
}

#[track_caller]
fn assert_warns(site: &Site, words: &str) {
    let warnings = warnings(site);
    assert!(
        matches!(&warnings[..], [only] if only.contains(words)),
        "{warnings:?}"
    );
}

#[test]
fn node_health_check_leaves_time_for_every_attempt_and_the_check_knows_when_not() {
    let (site, _tnr) = installed();
    site.api.create(&example("template"));
    let checker = path_of(&site.api.create(&as_run(example("nodehealthcheck"))));
    assert_eq!(warnings(&site), [""; 0]);

    let step = &example("nodehealthcheck")["spec"]["escalatingRemediations"][0];
    let short = merged(step.clone(), &json!({"timeout": "1h"}));
    site.api.patch(
        &checker,
        &json!({"spec": {"escalatingRemediations": [short]}}),
    );
    assert_warns(&site, "after 1h");

    let single =
        json!({"escalatingRemediations": null, "remediationTemplate": step["remediationTemplate"]});
    site.api.patch(&checker, &json!({"spec": single}));
    assert_warns(&site, "after 30m");
}

#[test]
fn the_check_names_a_node_that_node_health_check_skips() {
    let (site, _tnr) = installed();
    site.api.create(&example("template"));
    site.api.create(&as_run(example("nodehealthcheck")));
    let labels = json!({"remediation.medik8s.io/exclude-from-remediation": "true"});
    site.api.patch(
        &site.b.node_path(),
        &json!({"metadata": {"labels": labels}}),
    );
    assert_warns(&site, "node-b, which has the label");
}
