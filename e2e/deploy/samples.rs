//! The files in config/samples.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::chart::{only, read};
use crate::harness::json::{documents, merged};
use crate::harness::{Cluster, ExternalCrd, Setup, tools};

fn sample(name: &str) -> Vec<Value> {
    documents(&read(&format!("config/samples/{name}.yaml")))
}

/// With `TNR_SHARED` the checkers' CRDs are the real ones.
#[test]
fn every_sample_passes_a_strict_dry_run() {
    let mut setup = Setup::openshift(None);
    setup
        .external_crds
        .push(ExternalCrd::CapiMachineHealthCheck);
    let cluster = Cluster::fresh(&setup);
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

    let spelled_out = &sample("template")[0];
    let empty = json!({"spec": {"template": {"spec": null}}});
    let defaulted = cluster.api.create(&merged(spelled_out.clone(), &empty));
    assert_eq!(defaulted["spec"], spelled_out["spec"], "the defaults");
}

#[test]
fn every_checker_allows_one_node_and_names_the_template_beside_it() {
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
        ("nodehealthcheck", "remediationTemplate", "minHealthy"),
    ] {
        let objects = sample(name);
        let template = only(&objects, "TwoNodeRemediationTemplate");
        let checker = &objects[1];
        let field = |path| checker.pointer(&format!("/spec/{path}")).expect(name);
        assert_eq!(field(limit), 1, "{name}");
        let reference = field(reference);
        assert_eq!(reference["apiVersion"], template["apiVersion"]);
        assert_eq!(reference["kind"], template["kind"]);
        assert_eq!(reference["name"], template["metadata"]["name"]);
        let namespace = checker["metadata"].get("namespace");
        assert_eq!(
            namespace.unwrap_or(&reference["namespace"]),
            &template["metadata"]["namespace"]
        );
    }
}
