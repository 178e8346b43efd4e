//! The readiness of remote sites, with no remediation and nobody asking.

use serde_json::json;

use crate::fleet::case::{Case, QUIET_PERIOD};
use crate::fleet::management::{Namespace, WORKERS, new_worker, two_node_site};
use crate::fleet::relay::Relay;
use crate::harness::api::path_of;
use crate::harness::json::text;
use crate::harness::{bmc, stays, wait_until};

#[test]
fn a_rotated_password_or_a_pause_shows_without_a_remediation() {
    let namespace = Namespace::unused();
    let site = two_node_site();
    let [a, _] = [&site.a, &site.b].map(|host| Case::new(&namespace, "edge", &site, host));
    let worker = site.add_worker("worker");
    Case::new(&namespace, "edge", &site, &worker);
    let unchecked = Case::new(&namespace, "other", &WORKERS, &new_worker());
    let checker = namespace.add_checker("edge", &json!({}));
    let tnr = namespace.probing_tnr().start();
    let ledger = format!("{}/edge", namespace.name);
    let metric = |name, node| tnr.metric(name, &[("ledger", &ledger), ("node", node)]);

    let readiness = a.wait_for_readiness("Covered");
    assert_eq!(readiness["ready"], true);
    assert_eq!(readiness["nodes"]["node-b"]["hostHung"]["minutes"], 20);
    assert_eq!(
        a.ledger()["metadata"]["ownerReferences"][0]["kind"],
        "Cluster"
    );
    let (passed, printed) = namespace.run(&["check", "--cluster=edge", "node-b", "--strict"]);
    assert!(passed, "{printed}");

    let paused = "remediation.twonode.io/paused";
    site.api.annotate(&site.b.node_path(), paused, Some(""));
    assert!(text(&a.wait_for_readiness("Paused")["message"]).contains("Node node-b"));
    wait_until("the pause's metric", || {
        metric("tnr_paused", "node-b") == Some(1.0)
    });
    site.api.annotate(&site.b.node_path(), paused, None);

    site.b.bmc.set_account(bmc::USERNAME, "rotated");
    a.wait_for_readiness("BmcUnavailable");
    let shown = namespace
        .management
        .kubectl(&["get", "powerledgers", "-n", &namespace.name]);
    let shown = Vec::from_iter(shown.split_whitespace()).join(" ");
    assert!(shown.contains("edge 1/2 false BmcUnavailable"), "{shown}");
    wait_until("the BMC's metric", || {
        metric("tnr_bmc_ready", "node-b") == Some(0.0)
    });
    assert_eq!(metric("tnr_bmc_ready", "node-a"), Some(1.0));
    stays(QUIET_PERIOD, "probes do not lock the account", || {
        site.b.bmc.failed_logins().len() <= 2
    });

    // Neither a worker that the template leaves alone nor a Cluster without a checker is probed.
    assert!(worker.bmc.requests().is_empty() && unchecked.host.bmc.requests().is_empty());
    assert!(unchecked.ledger().is_null());
    assert!(site.a.resets().is_empty() && site.b.resets().is_empty());
    namespace.api.delete(&path_of(&checker));
    wait_until("the site's series to go", || {
        a.ledger()["status"]["readiness"].is_null() && metric("tnr_bmc_ready", "node-b").is_none()
    });
}

#[test]
fn a_probe_keeps_no_connection_and_a_pause_of_the_ledger_shows_at_once() {
    let namespace = Namespace::unused();
    let case = Case::new(&namespace, "edge", &WORKERS, &new_worker());
    let relay = Relay::to(WORKERS.cluster.address);
    case.set_kubeconfig(
        &WORKERS
            .cluster
            .kubeconfig_for(&relay.url, &WORKERS.api.token, "default"),
    );
    namespace.add_checker("edge", &json!({"pacemaker": "OptionalForWorkers"}));
    let first = namespace.probing_tnr().start();
    case.wait_for_readiness("Covered");
    drop(first);

    let rarely = ["-n", &namespace.name, "--probe-interval=1000h"];
    let _tnr = namespace.tnr().args(&rarely).start();
    namespace.api.annotate(
        &case.ledger_path(),
        "remediation.twonode.io/paused",
        Some(""),
    );
    case.wait_for_readiness("Paused");
    wait_until("every connection to be closed", || {
        relay.open() == 0 && case.host.bmc.open_connections() == 0
    });
}
