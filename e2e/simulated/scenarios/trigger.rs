//! The trigger, for clusters that have no health checker.

use serde_json::{Value, json};

use crate::harness::api::collection_path;
use crate::harness::examples::template;
use crate::harness::json::seconds_ago;
use crate::harness::remediation::by_machine_health_check;
use crate::harness::{API_VERSION, NAMESPACE, Remediation, Site, stays, time, wait_until};
use crate::scenarios::case::*;

fn remediations(site: &Site) -> Vec<Value> {
    site.api
        .list(&collection_path(API_VERSION, "TwoNodeRemediation", None))
}

fn create_template(site: &Site, changes: Value) {
    let contents = json!({"metadata": {"labels": {"site": "edge"}}, "spec": changes});
    site.api
        .create(&template("power-cycle", json!({"template": contents})));
}

fn triggered(site: Site, more: &[&str]) -> Case {
    Case {
        tnr: site
            .tnr()
            .args(&["--trigger-template=power-cycle"])
            .args(more)
            .start(),
        remediation: Remediation::named(&site.api, NAMESPACE, "node-b"),
        site,
    }
}

#[test]
fn it_instantiates_the_template_once_a_node_has_been_unhealthy_for_long_enough() {
    let site = site_with_optional_rights();
    create_template(&site, json!({"maxAttempts": 7}));
    site.b.hang();
    site.b.set_last_transition(time::now());
    let failed_at = time::Instant::now();
    site.b.hang_on_boot(1);
    let case = triggered(site, &[]);
    wait_until("a remediation", || case.remediation.exists());
    let waited = failed_at.elapsed();
    assert!((300..330).contains(&waited.as_secs()), "{waited:?}");
    let created = case.remediation.wait_for_phase("Booting");
    assert_eq!(created["spec"]["maxAttempts"], 7);
    assert_eq!(created["metadata"]["labels"]["site"], "edge");
    case.site.b.recover();
    case.recovers_after(HARD_CYCLE);
    stays(QUIET_PERIOD, "there is no remediation", || {
        remediations(&case.site).is_empty()
    });
}

#[test]
fn it_leaves_a_node_that_has_a_checkers_remediation() {
    let site = site_with_optional_rights();
    create_template(&site, json!({}));
    site.b.hang();
    site.b.set_last_transition(seconds_ago(18 * 60));
    let remediation = by_machine_health_check(&site.create_machine(&site.b), &json!({}));
    let theirs = Remediation::create(&site.api, &remediation);
    let case = triggered(site, &[]);
    theirs.wait_for_hold("StillBooting");
    stays(QUIET_PERIOD, "there is one remediation", || {
        remediations(&case.site).len() == 1
    });
    theirs.delete();
    case.site.b.wait_for_resets(HARD_CYCLE);
}

#[test]
fn it_skips_a_node_that_is_excluded_from_remediation() {
    let label = "remediation.medik8s.io/exclude-from-remediation";
    let set_label = |site: &Site, value: &str| {
        let patch = json!({"metadata": {"labels": {label: value}}});
        site.api.patch(&site.b.node_path(), &patch);
    };
    let site = site_with_optional_rights();
    create_template(&site, json!({}));
    set_label(&site, "true");
    site.b.hang();
    let case = triggered(site, &[]);
    wait_until("the trigger to see the Node", || {
        case.tnr.log().contains(label) || case.remediation.exists()
    });
    stays(QUIET_PERIOD, "there is no remediation", || {
        remediations(&case.site).is_empty()
    });
    // As for NodeHealthCheck, no other value excludes.
    set_label(&case.site, "");
    case.recovers_after(HARD_CYCLE);
}

#[test]
fn it_reports_a_missing_template_and_uses_it_once_it_exists() {
    let site = site_with_optional_rights();
    site.b.hang();
    let case = triggered(site, &[]);
    wait_until("a complaint", || {
        let log = case.tnr.log();
        let mut complaints = log
            .lines()
            .filter(|it| it.contains("WARN") || it.contains("ERROR"));
        complaints.any(|line| line.contains("power-cycle"))
    });
    create_template(&case.site, json!({}));
    case.recovers_after(HARD_CYCLE);
}

#[test]
fn in_a_dry_run_its_remediation_is_held() {
    let site = site_with_optional_rights();
    create_template(&site, json!({}));
    site.b.hang();
    triggered(site, &["--dry-run"]).holds("DryRun");
}
