//! Guards on the remediation, its Node and its Machine.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::api::path_of;
use crate::harness::json::{merged, text};
use crate::harness::remediation::{by_hand, by_machine_health_check};
use crate::harness::{API_VERSION, Host, NAMESPACE, Remediation, Site, pass, wait_until};
use crate::scenarios::case::*;

fn paused(remediation: Value) -> Value {
    merged(
        remediation,
        &json!({"metadata": {"annotations": {PAUSED: ""}}}),
    )
}

#[test]
fn paused_on_the_remediation() {
    let remediation = paused(by_hand("node-b", &json!({})));
    let case = Case::of(site_where(Host::hang), &remediation);
    assert_mentions(&case.holds("Paused"), &[PAUSED]);
    case.remediation.annotate(PAUSED, None);
    case.recovers_after(HARD_CYCLE);
}

fn paused_on(site: Site, path: &str) {
    site.api.annotate(path, PAUSED, Some("true"));
    let case = Case::start(site, json!({}));
    assert_mentions(&case.holds("Paused"), &[PAUSED]);
    case.site.api.annotate(path, PAUSED, None);
    case.recovers_after(&["On"]);
}

#[test]
fn paused_on_the_node() {
    let site = site_where(Host::stay_off);
    let node = site.b.node_path();
    paused_on(site, &node);
}

#[test]
fn paused_on_the_ledger() {
    let site = site_where(Host::stay_off);
    let metadata = json!({"name": "cluster", "namespace": NAMESPACE});
    let ledger = json!({"apiVersion": API_VERSION, "kind": "PowerLedger", "metadata": metadata});
    site.api.create(&ledger);
    paused_on(site, &path_of(&ledger));
}

#[test]
fn node_unknown_holds_only_its_own_remediation() {
    let case = Case::of(site_where(Host::hang), &by_hand("node-c", &json!({})));
    assert_mentions(&case.holds("NodeUnknown"), &["node-c"]);
    case.site
        .remediate(&case.site.b, json!({}))
        .wait_until_gone();
    assert_eq!(case.site.b.resets(), HARD_CYCLE);
    case.remediation.wait_for_hold("NodeUnknown");
}

#[test]
fn node_unknown_until_the_machine_names_one() {
    let site = site_where(Host::hang);
    let machine = site.create_machine(&site.b);
    site.api
        .patch_status(&path_of(&machine), &json!({"nodeRef": null}));
    let case = Case::of(site, &by_machine_health_check(&machine, &json!({})));
    assert_mentions(
        &case.holds("NodeUnknown"),
        &[text(&machine["metadata"]["name"])],
    );
    case.site
        .api
        .patch_status(&path_of(&machine), &machine["status"]);
    case.recovers_after(HARD_CYCLE);
}

#[test]
fn node_unknown_while_the_machine_is_being_deleted() {
    let site = site_where(Host::hang);
    let machine = site.create_machine(&site.b);
    let finalizer = json!({"metadata": {"finalizers": ["machine.machine.openshift.io"]}});
    site.api.patch(&path_of(&machine), &finalizer);
    site.api.delete(&path_of(&machine));
    let case = Case::of(site, &by_machine_health_check(&machine, &json!({})));
    assert_mentions(&case.holds("NodeUnknown"), &["delet"]);
}

#[test]
fn duplicate_until_the_older_remediation_goes() {
    let site = site_where(Host::hang);
    let older = Remediation::create(&site.api, &paused(by_hand("node-b", &json!({}))));
    // Creation times are whole seconds.
    pass(Duration::from_secs(2));
    let machine = site.create_machine(&site.b);
    let case = Case::of(site, &by_machine_health_check(&machine, &json!({})));
    assert_mentions(&case.holds("Duplicate"), &["node-b"]);
    older.delete();
    case.recovers_after(HARD_CYCLE);
}

#[test]
fn node_looks_healthy_until_a_listed_condition_matches() {
    let site = healthy_site();
    let conditions = json!([{"type": "KernelDeadlock", "status": "True"}]);
    let spec = json!({"unhealthyConditions": conditions});
    let remediation = by_machine_health_check(&site.create_machine(&site.b), &spec);
    let case = Case::of(site, &remediation);
    assert_mentions(&case.holds("NodeLooksHealthy"), &["unhealthyConditions"]);

    let ready = case.site.b.node()["status"]["conditions"][0].take();
    let deadlock = merged(ready.clone(), &conditions[0]);
    let status = json!({"conditions": [ready, deadlock]});
    case.site
        .api
        .patch_status(&case.site.b.node_path(), &status);
    case.site.b.wait_for_resets(GRACEFUL_CYCLE);
}

#[test]
fn own_node_until_another_replica_runs() {
    let site = site_where(Host::lose_kubelet);
    let case = Case {
        tnr: site.tnr().on_node("node-b").start(),
        remediation: site.remediate(&site.b, json!({})),
        site,
    };
    assert_mentions(&case.holds("OwnNode"), &["node-b"]);
    let _other = case.site.tnr().start();
    case.recovers_after(GRACEFUL_CYCLE);
}

#[test]
fn other_node_in_progress_until_that_host_is_on() {
    let site = site_where(Host::hang);
    let worker = site.add_worker("worker-0");
    worker.hang();
    refuse_power_on(&worker);
    let tnr = site.tnr().start();
    site.remediate(&worker, json!({"pacemaker": "OptionalForWorkers"}));
    worker.wait_for_resets(HARD_CYCLE);
    let remediation = site.remediate(&site.b, json!({}));
    let case = Case {
        remediation,
        tnr,
        site,
    };
    assert_mentions(&case.holds("OtherNodeInProgress"), &["worker-0"]);
    worker.bmc.clear_faults();
    case.recovers_after(HARD_CYCLE);
    assert!(worker.bmc.host().transitions()[1].0 < case.site.b.bmc.host().transitions()[0].0);
}

fn set_machine_config(site: &Site, host: &Host, desired: &str, state: &str) {
    let annotations = json!({
        "machineconfiguration.openshift.io/currentConfig": "rendered-master-1",
        "machineconfiguration.openshift.io/desiredConfig": desired,
        "machineconfiguration.openshift.io/state": state,
    });
    let patch = json!({"metadata": {"annotations": annotations}});
    site.api.patch(&host.node_path(), &patch);
}

fn set_desired_drain(site: &Site, request: Option<&str>) {
    let key = "machineconfiguration.openshift.io/desiredDrain";
    site.api.annotate(&site.b.node_path(), key, request);
}

#[test]
fn node_updating_until_the_peer_is_done() {
    let site = site_where(Host::hang);
    set_machine_config(&site, &site.a, "rendered-master-1", "Working");
    let case = Case::start(site, json!({}));
    assert_mentions(&case.holds("NodeUpdating"), &["node-a"]);
    set_machine_config(&case.site, &case.site.a, "rendered-master-1", "Done");
    case.recovers_after(HARD_CYCLE);
}

#[test]
fn node_updating_only_for_so_long_although_the_update_cordoned_it() {
    let site = site_where(Host::hang);
    set_machine_config(&site, &site.b, "rendered-master-2", "Done");
    set_desired_drain(&site, Some("drain-rendered-master-2"));
    cordon(&site, true);
    let case = Case::start(site, json!({}));
    assert_mentions(&case.holds("NodeUpdating"), &["node-b"]);
    case.remediation
        .patch_spec(&json!({"timeouts": {"update": "1s"}}));
    case.recovers_after(HARD_CYCLE);
}

#[test]
fn node_cordoned_until_it_is_uncordoned() {
    let site = site_where(Host::stay_off);
    cordon(&site, true);
    let case = Case::start(site, json!({}));
    assert_mentions(&case.holds("NodeCordoned"), &["node-b"]);
    cordon(&case.site, false);
    case.recovers_after(&["On"]);
}

/// Asserts that node-b, which is off and cordoned, stays off although `update` is over.
fn cordon_outlasts_update(desired: &str, state: &str, desired_drain: Option<&str>) {
    let site = site_where(Host::stay_off);
    set_machine_config(&site, &site.b, desired, state);
    set_desired_drain(&site, desired_drain);
    cordon(&site, true);
    let case = Case::start(site, json!({"timeouts": {"update": "1s"}}));
    assert_mentions(&case.holds("NodeCordoned"), &["kubectl uncordon node-b"]);
    cordon(&case.site, false);
    case.recovers_after(&["On"]);
}

#[test]
fn node_cordoned_although_its_machine_config_is_degraded() {
    let after_the_last_update = Some("uncordon-rendered-master-1");
    cordon_outlasts_update("rendered-master-1", "Degraded", after_the_last_update);
}

#[test]
fn node_cordoned_although_an_update_is_pending() {
    cordon_outlasts_update("rendered-master-2", "Done", None);
}

#[test]
fn in_maintenance_while_metal3_has_a_reboot_to_carry_out() {
    let site = site_where(Host::stay_off);
    let machine = site.create_machine(&site.b);
    let host = path_of(&site.create_bare_metal_host(&site.b, &machine));
    let detached = "baremetalhost.metal3.io/detached";
    site.api.annotate(&host, detached, None);
    site.api.annotate(&host, "reboot.metal3.io/disk", Some(""));
    let case = Case::start(site, json!({}));
    assert_mentions(&case.holds("InMaintenance"), &["reboot.metal3.io/disk"]);
    case.site.api.annotate(&host, detached, Some(""));
    case.recovers_after(&["On"]);
}

#[test]
fn dry_run_says_what_it_would_do_and_spends_nothing() {
    let site = site_where(Host::hang);
    let case = Case {
        tnr: site.tnr().args(&["--dry-run"]).start(),
        remediation: site.remediate(&site.b, json!({"budget": {"cycles": 1}})),
        site,
    };
    assert_mentions(&case.holds("DryRun"), &["would"]);
    assert!(case.remediation.get()["metadata"]["finalizers"].is_null());
    case.tnr.signal("TERM");
    wait_until("the dry run to end", || case.tnr.exit_status().is_some());
    let _real = case.site.tnr().start();
    case.recovers_after(HARD_CYCLE);
}
