//! A worker that only waits has no record in the ledger, and loses nothing by that.

use serde_json::json;

use crate::harness::api::path_of;
use crate::harness::json::condition;
use crate::harness::remediation::{by_node_health_check, node_health_check};
use crate::harness::{Host, Remediation, time};
use crate::scenarios::case::*;

/// Starts a case in which a health checker's remediation of a failed worker is held for want of a
/// Secret. Such a remediation ends only if its Node is known to have been unhealthy.
fn held_worker() -> (Case, Host) {
    let site = healthy_site();
    let worker = site.add_worker("worker-0");
    worker.hang();
    site.api.delete(&path_of(&worker.secret()));
    let checker = site.api.create(&node_health_check());
    let spec = json!({"pacemaker": "OptionalForWorkers"});
    let case = Case::of(site, &by_node_health_check(&checker, &worker.name, &spec));
    case.remediation.wait_for_hold("BmcUnavailable");
    assert!(case.site.ledger()["nodes"][&worker.name].is_null());
    assert_eq!(
        case.remediation.get()["status"]["failedBootID"],
        worker.node()["status"]["nodeInfo"]["bootID"]
    );
    (case, worker)
}

fn assert_recovered(remediation: &Remediation, worker: &Host) {
    let recovered = remediation.wait_for_phase("Recovered");
    assert_eq!(condition(&recovered, "Succeeded")["status"], "True");
    remediation.wait_until_gone();
    assert_eq!(worker.resets(), NOTHING);
}

#[test]
fn a_held_worker_that_recovers_is_recovered() {
    let (case, worker) = held_worker();
    worker.recover();
    assert_recovered(&case.remediation, &worker);
}

#[test]
fn it_is_recovered_by_a_replica_that_never_saw_it_fail() {
    let (case, worker) = held_worker();
    case.tnr.kill();
    worker.recover();
    let _successor = case.site.tnr().start();
    assert_recovered(&case.remediation, &worker);
}

#[test]
fn a_held_worker_that_has_rebooted_unseen_gets_its_time_to_boot() {
    let (case, worker) = held_worker();
    case.tnr.kill();
    let new_boot = json!({"nodeInfo": {"bootID": "a-later-boot"}});
    case.site.api.patch_status(&worker.node_path(), &new_boot);
    case.site.api.create(&worker.secret());
    let rebooted_at = time::Instant::now();
    let _successor = case.site.tnr().start();
    case.remediation.wait_for_hold("StillBooting");
    worker.wait_for_resets(&["ForceOff"]);
    assert!(rebooted_at.elapsed() >= BOOT);
}
