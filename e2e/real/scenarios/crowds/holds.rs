//! Remediations that wait, or have finished.

use std::net::TcpListener;
use std::time::Duration;

use serde_json::{Map, json};

use super::traffic_during;
use crate::harness::crowd::{add_workers, remediate_all, wait_for_holds};
use crate::harness::json::merged;
use crate::harness::remediation::by_hand;
use crate::harness::requests::Traffic;
use crate::harness::{Host, Remediation, Site, wait_until};
use crate::scenarios::case::{HARD_CYCLE, PAUSED, assert_mentions, long_timeout_spec, site_where};

const PERIOD: Duration = Duration::from_secs(10);

fn records(site: &Site) -> usize {
    site.ledger()["nodes"].as_object().map_or(0, Map::len)
}

#[test]
fn a_control_plane_node_overtakes_a_crowd_whose_holds_then_cost_little() {
    const COUNT: usize = 100;
    let site = site_where(Host::hang);
    let workers = add_workers(&site.api, COUNT, "Unknown");
    let spec = json!({"pacemaker": "OptionalForWorkers"});
    remediate_all(&site.api, &workers, &spec);
    let remediation = site.remediate(&site.b, long_timeout_spec(json!({})));
    let before = Traffic::so_far(&site.api);
    let replicas = [&site.a, &site.b].map(|host| site.tnr().on_node(&host.name).spawn());

    site.b.wait_for_resets(&["ForceOff"]);
    let held = replicas[0].metric("tnr_remediations", &[("phase", "Holding")]);
    assert!(
        held.unwrap_or(0.0) < COUNT as f64 / 2.0,
        "{held:?} went first"
    );
    remediation.wait_until_gone();
    assert_eq!(site.b.resets(), HARD_CYCLE);

    wait_for_holds(&replicas[0], COUNT, "BmcUnavailable");
    assert_eq!(records(&site), 2, "a worker that only waits has no record");
    // Only the control-plane node's attempt, the probes, and the first eight incidents are written.
    let at_first = before.since(&site.api);
    assert!(at_first.ledger_writes < COUNT as f64, "{at_first:?}");
    // The last Events are still on their way.
    site.wait_for_samples(2);
    let traffic = traffic_during(&site, PERIOD);
    assert_eq!(traffic.writes, 0.0, "{traffic:?}");
    let each = traffic.total() / (COUNT * replicas.len()) as f64;
    assert!(each < PERIOD.as_secs_f64(), "{traffic:?}");
}

#[test]
fn silent_bmcs_of_a_crowd_do_not_delay_a_worker_whose_bmc_answers() {
    const COUNT: usize = 40;
    let site = Site::start();
    let worker = site.add_worker("answers");
    worker.hang();
    let workers = add_workers(&site.api, COUNT, "Unknown");
    let mut silent = Vec::new();
    for name in &workers {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!(
            "redfish://{}/redfish/v1/Systems/1",
            listener.local_addr().unwrap()
        );
        silent.push(listener);
        let changes = json!({
            "metadata": {"name": format!("fencing-credentials-{name}")},
            "stringData": {"address": address},
        });
        site.api.create(&merged(worker.secret(), &changes));
    }
    let spec = long_timeout_spec(json!({"pacemaker": "OptionalForWorkers"}));
    let tnr = site.tnr().start();
    remediate_all(&site.api, &workers, &spec);
    let remediation = site.remediate(&worker, spec);

    worker.wait_for_resets(HARD_CYCLE);
    assert_eq!(
        tnr.metric("tnr_holds", &[("reason", "BmcUnavailable")]),
        None
    );
    remediation.wait_until_gone();
    drop(silent);
    wait_for_holds(&tnr, COUNT, "BmcUnavailable");
}

#[test]
fn a_sample_that_says_nothing_new_wakes_no_hold_that_it_cannot_end() {
    let site = site_where(Host::hang);
    let workers = add_workers(&site.api, 1, "Unknown");
    site.api.annotate(&site.b.node_path(), PAUSED, Some(""));
    let tnr = site.tnr().start();
    remediate_all(
        &site.api,
        &[workers[0].clone(), site.b.name.clone()],
        &json!({}),
    );
    wait_for_holds(&tnr, 1, "PacemakerUnknown");
    wait_for_holds(&tnr, 1, "Paused");
    wait_until("the probes", || site.ledger()["bmcsReady"] == "2/2");
    site.wait_for_samples(2);
    let traffic = traffic_during(&site, PERIOD);
    // Two looks at each, of four and seven requests.
    assert!(traffic.total() <= 25.0, "{traffic:?}");
}

#[test]
fn no_live_record_is_lost_and_a_full_ledger_has_room_only_for_pacemakers_nodes() {
    const LIMIT: usize = 512;
    let site = site_where(Host::hang);
    let workers = add_workers(&site.api, LIMIT + 1, "Unknown");
    let (refused, recorded) = workers.split_last().unwrap();
    let record = json!({"remediation": {"uid": "earlier", "attempts": 1}});
    let nodes: Map<_, _> = recorded
        .iter()
        .map(|it| (it.clone(), record.clone()))
        .collect();
    site.api.create(&json!({
        "apiVersion": crate::harness::API_VERSION,
        "kind": "PowerLedger",
        "metadata": {"name": "cluster", "namespace": crate::harness::NAMESPACE},
        "status": {"nodes": nodes},
    }));
    let _tnr = site.tnr().start();
    let spec = long_timeout_spec(json!({"pacemaker": "OptionalForWorkers"}));
    let further = Remediation::create(&site.api, &by_hand(refused, &spec));
    assert_mentions(
        &further.wait_for_hold("CannotRecord"),
        &["512", "no further worker"],
    );
    site.remediate(&site.b, spec).wait_until_gone();
    assert_eq!(site.b.resets(), HARD_CYCLE);
    assert_eq!(records(&site), LIMIT + 2);
    let ledger = site.ledger();
    assert!(ledger["nodes"][refused].is_null());
    for name in recorded {
        assert_eq!(ledger["nodes"][name]["remediation"]["attempts"], 1);
    }
}

#[test]
fn finished_drills_cost_no_request_and_can_be_deleted() {
    let site = Site::start();
    let drills = (0..24).map(|number| {
        let annotations = json!({
            "remediation.twonode.io/drill": "",
            "remediation.medik8s.io/node-name": "node-b",
        });
        let phase = if number % 2 == 0 {
            "Recovered"
        } else {
            "Exhausted"
        };
        let changes = json!({
            "metadata": {"annotations": annotations, "finalizers": [crate::scenarios::case::FINALIZER]},
            "status": {"phase": phase, "attempts": 1},
        });
        let drill = by_hand(&format!("drill-{number}"), &long_timeout_spec(json!({})));
        Remediation::create(&site.api, &merged(drill, &changes))
    });
    let drills: Vec<_> = drills.collect();
    let _tnr = site.tnr().start();
    for drill in &drills {
        drill.wait_until("a status of tnr's", &|it| {
            it["status"]["nodeName"] == "node-b"
        });
    }
    wait_until("the probes", || site.ledger()["bmcsReady"] == "2/2");
    wait_until("the drills to settle", || {
        traffic_during(&site, Duration::from_secs(3)).gets == 0.0
    });
    let traffic = traffic_during(&site, PERIOD);
    assert_eq!(traffic.gets + traffic.writes, 0.0, "{traffic:?}");
    drills.iter().for_each(Remediation::delete);
    drills.iter().for_each(Remediation::wait_until_gone);
}
