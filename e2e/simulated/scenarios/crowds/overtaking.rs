//! A crowd of workers delays neither a control-plane node, nor a worker that can be helped.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::bmc::{Bmc, Effect, Fault, When};
use crate::harness::check::wait_for_probes;
use crate::harness::crowd::{add_workers, remediate_all, wait_for_holds};
use crate::harness::json::merged;
use crate::harness::remediation::{by_hand, by_machine_health_check};
use crate::harness::time::Instant;
use crate::harness::{
    Host, MACHINE_NAMESPACE, NAMESPACE, Outage, Site, block_on, pass, wait_until,
};
use crate::scenarios::case::*;

const CROWD: usize = 60;
const SILENT_CROWD: usize = 40;

fn for_workers() -> Value {
    json!({"pacemaker": "OptionalForWorkers"})
}

/// Asserts that node-b is powered off before half of the crowd has been looked at. `remediation_of`
/// makes the remediation of a Node.
fn assert_node_b_overtakes(remediation_of: fn(&Site, &str) -> Value) {
    let site = site_where(Host::hang);
    // Simulated time does not pass while a server works, so this stands in for the crowd's load.
    let busy = Outage::Slow(Duration::from_millis(50));
    site.cluster.set_outage(Some(busy));
    for node in add_workers(&site.api, CROWD, "Unknown") {
        site.api.create(&remediation_of(&site, &node));
    }
    site.api.create(&remediation_of(&site, &site.b.name));
    let replicas = [&site.a, &site.b].map(|host| site.tnr().on_node(&host.name).spawn());

    // A power-off needs a new sample, and the crowd must not gain by the wait for one.
    wait_until("the power-off", || {
        site.take_sample();
        !site.b.resets().is_empty()
    });
    let held = replicas[0].metric("tnr_remediations", &[("phase", "Holding")]);
    assert!(
        held.unwrap_or(0.0) < CROWD as f64 / 2.0,
        "{held:?} went first"
    );
    site.b.wait_for_resets(HARD_CYCLE);
    wait_for_holds(&replicas[0], CROWD, "BmcUnavailable");
    assert_eq!(site.b.resets(), HARD_CYCLE);
}

#[test]
fn a_control_plane_node_overtakes_a_crowd() {
    assert_node_b_overtakes(|_, node| by_hand(node, &for_workers()));
}

#[test]
fn a_control_plane_node_overtakes_a_crowd_of_remediations_that_name_only_their_machines() {
    assert_node_b_overtakes(|site, node| {
        // The name of node-b's Machine sorts last.
        let role = if node == site.b.name { "z" } else { "a" };
        let machine = site.api.create(&json!({
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "Machine",
            "metadata": {"name": format!("{role}-{node}"), "namespace": MACHINE_NAMESPACE},
            "spec": {},
            "status": {"phase": "Running", "nodeRef": {"kind": "Node", "name": node}},
        }));
        by_machine_health_check(&machine, &for_workers())
    });
}

/// Remediates so many failed workers, each with a Secret that leads to a BMC that never answers.
/// Returns those BMCs.
fn remediate_silent_crowd(site: &Site, count: usize) -> Vec<Bmc> {
    let workers = add_workers(&site.api, count, "Unknown");
    let add_bmc = |name: &String| {
        let bmc = block_on(Bmc::start());
        bmc.inject(Fault::new(When::Always, Effect::Silent));
        let changes = json!({
            "metadata": {"name": format!("fencing-credentials-{name}"), "namespace": NAMESPACE},
            "stringData": bmc.secret(),
        });
        site.api.create(&merged(site.b.secret(), &changes));
        bmc
    };
    let bmcs = workers.iter().map(add_bmc).collect();
    remediate_all(&site.api, &workers, &for_workers());
    bmcs
}

#[test]
fn silent_bmcs_of_a_crowd_do_not_delay_a_worker_whose_bmc_answers() {
    let site = healthy_site();
    let worker = site.add_worker("answers");
    worker.hang();
    let tnr = site.tnr().start();
    let silent = remediate_silent_crowd(&site, SILENT_CROWD);
    let remediation = site.remediate(&worker, for_workers());

    worker.wait_for_resets(HARD_CYCLE);
    assert_eq!(
        tnr.metric("tnr_holds", &[("reason", "BmcUnavailable")]),
        None
    );
    worker.recover();
    remediation.wait_until_gone();
    wait_for_holds(&tnr, silent.len(), "BmcUnavailable");
}

/// How long after its remediation node-b is powered off, just behind a crowd with silent BMCs.
/// Asserts that all of the crowd are held, and that node-b recovers.
fn time_to_power_off(crowd: usize) -> Duration {
    let site = site_where(Host::hang);
    let tnr = site.tnr().start();
    wait_for_probes(&site, "2/2");
    site.wait_for_samples(1);
    let silent = remediate_silent_crowd(&site, crowd);
    pass(Duration::from_secs(1));
    let began = Instant::now();
    let remediation = site.remediate(&site.b, json!({}));
    site.b.wait_for_resets(&["ForceOff"]);
    let took = began.elapsed();

    site.b.wait_for_resets(HARD_CYCLE);
    if crowd > 0 {
        wait_for_holds(&tnr, crowd, "BmcUnavailable");
        assert!(began.elapsed() < Duration::from_mins(3));
    }
    assert!(silent.iter().all(|bmc| !bmc.requests().is_empty()));
    remediation.wait_until_gone();
    took
}

#[test]
fn a_crowd_with_silent_bmcs_is_held_and_delays_no_control_plane_node() {
    let alone = time_to_power_off(0);
    let in_a_crowd = time_to_power_off(SILENT_CROWD);
    let margin = Duration::from_millis(500);
    assert!(
        in_a_crowd < alone + margin,
        "{in_a_crowd:?}, and {alone:?} alone"
    );
}
