//! The contracts with OpenShift's MachineHealthCheck and with NodeHealthCheck.

use serde_json::{Value, json};

use crate::harness::api::path_of;
use crate::harness::json::{condition, merged, timestamp};
use crate::harness::remediation::*;
use crate::harness::{Host, Site, pass, stays, time, wait_until};
use crate::scenarios::case::*;

fn by_nhc(site: &Site, check: Value) -> Value {
    let check = merged(node_health_check(), &json!({"spec": check}));
    by_node_health_check(&site.api.create(&check), "node-b", &json!({}))
}

#[test]
fn a_machines_remediation_reaches_its_node_and_ends_when_the_checker_deletes_it() {
    let site = site_where(Host::hang);
    let spec = json!({});
    let remediation = by_machine_health_check(&site.create_machine(&site.b), &spec);
    let case = Case::of(site, &remediation);
    assert_eq!(
        case.remediation.wait_for_phase("Booting")["status"]["nodeName"],
        "node-b"
    );
    wait_until("node-b to be Ready", || {
        condition(&case.site.b.node(), "Ready")["status"] == "True"
    });
    case.remediation.delete();
    case.recovers_after(HARD_CYCLE);
    assert!(!case.site.b.is_out_of_service());
}

#[test]
fn a_machines_credentials_may_come_from_its_bare_metal_host() {
    let site = site_with_optional_rights();
    site.b.hang();
    site.api.delete(&path_of(&site.b.secret()));
    let machine = site.create_machine(&site.b);
    site.create_bare_metal_host(&site.b, &machine);
    let remediation = by_machine_health_check(&machine, &json!({}));
    Case::of(site, &remediation).recovers_after(HARD_CYCLE);
}

#[test]
fn node_health_check_names_the_node_in_an_annotation() {
    let site = site_where(Host::hang);
    let generated = json!({"metadata": {"name": null, "generateName": "node-a-"}});
    let remediation = merged(by_nhc(&site, json!({})), &generated);
    Case::of(site, &remediation).recovers_after(HARD_CYCLE);
}

#[test]
fn node_health_checks_healthy_delay_is_left_to_run() {
    let site = site_where(Host::hang);
    site.b.hang_on_boot(1);
    let remediation = by_nhc(&site, json!({"healthyDelay": "1h"}));
    let case = Case::of(site, &remediation);
    case.remediation.wait_for_phase("Booting");
    let now = timestamp(time::now());
    case.remediation
        .annotate("remediation.medik8s.io/healthy-delay", Some(&now));
    case.site.b.recover();

    let recovered = case.remediation.wait_for_phase("Recovered");
    assert_eq!(condition(&recovered, "Succeeded")["status"], "True");
    assert_eq!(condition(&recovered, "Processing")["status"], "False");
    stays(QUIET_PERIOD, "the remediation is kept", || {
        case.remediation.get()["metadata"]["ownerReferences"]
            == remediation["metadata"]["ownerReferences"]
    });
    assert!(!case.site.b.is_out_of_service());
    case.remediation.delete();
    case.recovers_after(HARD_CYCLE);
}

#[test]
fn a_checkers_remediation_for_a_node_never_seen_unhealthy_is_kept() {
    let site = healthy_site();
    let remediation = by_nhc(&site, json!({}));
    let case = Case::of(site, &remediation);
    case.holds("NodeLooksHealthy");
    stays(QUIET_PERIOD, "the remediation is kept", || {
        case.remediation.exists()
    });
}

#[test]
fn nhc_timed_out_stops_further_attempts() {
    let site = site_where(Host::hang);
    site.b.hang_on_boot(u32::MAX);
    let remediation = by_nhc(&site, json!({}));
    let case = Case::of(site, &remediation);
    let booting = case.remediation.wait_for_phase("Booting");
    assert_eq!(condition(&booting, "Succeeded")["status"], "Unknown");

    let now = timestamp(time::now());
    case.remediation
        .annotate("remediation.medik8s.io/nhc-timed-out", Some(&now));
    let stopped = |it: &Value| condition(it, "Succeeded")["status"] == "False";
    case.remediation
        .wait_until("Succeeded to be False", &stopped);
    pass(BOOT);
    case.sends_only(HARD_CYCLE);
}

#[test]
fn a_remediation_in_a_namespace_that_is_not_watched_is_ignored() {
    let site = site_where(Host::hang);
    let elsewhere = json!({"metadata": {"namespace": "default"}});
    let remediation = merged(by_hand("node-b", &json!({})), &elsewhere);
    let case = Case {
        tnr: site.tnr().admin().start(),
        remediation: Remediation::create(&site.api, &remediation),
        site,
    };
    case.sends_only(NOTHING);
    assert!(case.remediation.get()["status"].is_null());
    case.tnr.kill();
    let _everywhere = case
        .site
        .tnr()
        .admin()
        .args(&["--watch-namespace", "*"])
        .start();
    case.recovers_after(HARD_CYCLE);
}
