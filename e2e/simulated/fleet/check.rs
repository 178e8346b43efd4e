//! `tnr check --cluster`, which checks a site from its management cluster.

use serde_json::{Value, json};

use super::management::{Management, PROBE_INTERVAL, SITES};
use crate::commands::host_services::{Services, cells};
use crate::harness::bmc;
use crate::harness::json::{items, owner_reference, text};

#[test]
fn check_reads_a_sites_bmcs_and_names_the_one_that_is_broken() {
    let management = Management::start();
    let site = &management.site;
    let [a, _] = management.members();
    let bystander = management.hung_worker_of("other");
    let check = |cluster: &str| {
        let arguments = ["check", "-n", SITES, "-o", "json", "--cluster", cluster];
        let output = management.cluster.tnr().output(&arguments);
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        (
            output.status.success(),
            report,
            String::from_utf8(output.stderr).unwrap(),
        )
    };

    let (passed, report, errors) = check("edge");
    assert!(passed, "{report:#}{errors}");
    let names = items(&report["nodes"])
        .iter()
        .map(|node| text(&node["name"]));
    assert_eq!(Vec::from_iter(names), ["node-a", "node-b"]);
    let cluster = management.api.get(&a.cluster_path);
    assert_eq!(
        a.ledger()["metadata"]["ownerReferences"],
        json!([owner_reference(&cluster)])
    );

    site.b.bmc.set_account(bmc::USERNAME, "rotated");
    let (passed, report, _) = check(&format!("{SITES}/edge"));
    assert!(!passed);
    assert_eq!(report["nodes"][0]["ok"], true, "{report:#}");
    assert_eq!(report["nodes"][1]["login"]["ok"], false, "{report:#}");

    let (passed, _, errors) = check("misspelt");
    assert!(!passed && errors.contains("misspelt"), "{errors}");
    assert!(site.a.resets().is_empty() && site.b.resets().is_empty());
    assert!(bystander.host.bmc.requests().is_empty());
}

#[test]
fn a_management_cluster_shows_a_sites_services_and_whether_it_would_wake_both_hosts() {
    let management = Management::start();
    let site = &management.site;
    let [a, _] = management.members();
    management.add_checker("edge", &json!({}));
    let tnr = management.tnr().on_node("one").start();
    let mut services = Services::start(&site.api);
    let rescues_of_a = |services: &Services| {
        services.run_for(2 * PROBE_INTERVAL.as_secs());
        let (_, printed) = management.run(&["check", "--cluster=sites/edge", "-o", "json"]);
        let report: Value = serde_json::from_str(&printed).unwrap();
        let checked = cells(&report["nodes"][0]["coverage"]);
        assert_eq!(
            checked,
            cells(&a.ledger()["status"]["readiness"]["nodes"]["node-a"])
        );
        Vec::from_iter(checked.split(' ').skip(3)).join(" ")
    };
    assert_eq!(rescues_of_a(&services), "3 5 NotInstalled");
    (management.api).annotate(&a.cluster_path, "remediation.twonode.io/rescue", Some(""));
    assert_eq!(rescues_of_a(&services), "3 5 10");

    services.stop("rescue", "node-a");
    (site.api).patch(
        &site.a.node_path(),
        &json!({"spec": {"unschedulable": true}}),
    );
    assert_eq!(rescues_of_a(&services), "NoRescue NoRescue NoRescue");
    let labels = [
        ("ledger", "sites/edge"),
        ("node", "node-a"),
        ("service", "rescue"),
    ];
    assert_eq!(tnr.metric("tnr_host_service_up", &labels), Some(0.0));
}
