//! Remediations that wait, or have finished.

use std::time::Duration;

use serde_json::{Map, json};

use super::traffic_during;
use crate::harness::api_server::Verb;
use crate::harness::check::wait_for_probes;
use crate::harness::crowd::{add_workers, remediate_all, wait_for_holds};
use crate::harness::json::merged;
use crate::harness::remediation::by_hand;
use crate::harness::requests::Traffic;
use crate::harness::{API_VERSION, Host, NAMESPACE, Remediation, Site, Tnr, pass};
use crate::scenarios::case::*;

const PERIOD: Duration = Duration::from_secs(10);

fn records(site: &Site) -> usize {
    site.ledger()["nodes"].as_object().map_or(0, Map::len)
}

/// A site at which both replicas hold so many workers for want of credentials.
fn held_crowd(count: usize) -> (Site, [Tnr; 2]) {
    let site = healthy_site();
    let workers = add_workers(&site.api, count, "Unknown");
    let replicas = [&site.a, &site.b].map(|host| site.tnr().on_node(&host.name).start());
    wait_for_probes(&site, "2/2");
    pass(PERIOD);
    remediate_all(
        &site.api,
        &workers,
        &json!({"pacemaker": "OptionalForWorkers"}),
    );
    pass(PERIOD);
    wait_for_holds(&replicas[0], count, "BmcUnavailable");
    (site, replicas)
}

/// The writes that have succeeded, and so have made every other writer start over.
fn ledger_writes(site: &Site) -> usize {
    let mut served = site.cluster.served();
    served.retain(|it| it.target.plural == "powerledgers" && it.verb == Verb::Update);
    served.iter().filter(|it| it.code == 200).count()
}

#[test]
fn the_holds_of_a_crowd_cost_little_and_its_size_adds_no_write_of_the_ledger() {
    const COUNT: usize = 60;
    let for_a_small_crowd = ledger_writes(&held_crowd(COUNT / 4).0);
    let (site, replicas) = held_crowd(COUNT);
    assert_eq!(records(&site), 2, "a worker that only waits has no record");
    let writes = ledger_writes(&site);
    assert!(
        writes <= for_a_small_crowd,
        "{writes} > {for_a_small_crowd}"
    );

    let traffic = traffic_during(&site, PERIOD);
    assert_eq!(traffic.writes, 0.0, "{traffic:?}");
    let each = traffic.total() / (COUNT * replicas.len()) as f64;
    assert!(each < PERIOD.as_secs_f64(), "{traffic:?}");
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
    wait_for_probes(&site, "2/2");
    pass(PERIOD);
    let before = Traffic::so_far(&site.api);
    for _ in 0..PERIOD.as_secs() {
        site.take_sample();
        pass(Duration::from_secs(1));
    }
    let traffic = before.since(&site.api);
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
        "apiVersion": API_VERSION,
        "kind": "PowerLedger",
        "metadata": {"name": "cluster", "namespace": NAMESPACE},
        "status": {"nodes": nodes},
    }));
    let _tnr = site.tnr().start();
    let spec = json!({"pacemaker": "OptionalForWorkers"});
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
    let site = healthy_site();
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
            "metadata": {"annotations": annotations, "finalizers": [FINALIZER]},
            "status": {"phase": phase, "attempts": 1},
        });
        let drill = by_hand(&format!("drill-{number}"), &json!({}));
        Remediation::create(&site.api, &merged(drill, &changes))
    });
    let drills: Vec<_> = drills.collect();
    let _tnr = site.tnr().start();
    // The status of a failed drill stands as it is.
    for drill in drills.iter().step_by(2) {
        drill.wait_until("a status of tnr's", &|it| {
            it["status"]["nodeName"] == "node-b"
        });
    }
    wait_for_probes(&site, "2/2");
    pass(PERIOD);
    let traffic = traffic_during(&site, QUIET_PERIOD);
    assert_eq!(traffic.gets + traffic.writes, 0.0, "{traffic:?}");
    drills.iter().for_each(Remediation::delete);
    drills.iter().for_each(Remediation::wait_until_gone);
}
