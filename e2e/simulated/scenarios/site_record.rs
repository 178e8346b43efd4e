//! The record on the Nodes: it is shared by two installations, and outlives a ledger.

use serde_json::json;

use crate::harness::json::{condition, items, merged};
use crate::harness::remediation::by_hand;
use crate::harness::{Host, NAMESPACE, Remediation, wait_for, wait_until};
use crate::scenarios::case::*;

#[test]
fn two_installations_that_each_drill_a_node_shut_down_only_one() {
    let site = healthy_site();
    site.api.create_namespace("second");
    let sides = [(NAMESPACE, &site.b, &site.a), ("second", &site.a, &site.b)];
    let _replicas = sides.map(|(namespace, target, peer)| {
        target.ignore_shutdown();
        let launcher = site.tnr().admin().on_node(&peer.name);
        launcher
            .args(&["-n", namespace, "--watch-namespace", namespace])
            .start()
    });
    let drills = sides.map(|(namespace, target, _)| {
        let annotations = json!({"remediation.twonode.io/drill": ""});
        let metadata = json!({"metadata": {"namespace": namespace, "annotations": annotations}});
        let drill = merged(by_hand(&target.name, &json!({})), &metadata);
        Remediation::create(&site.api, &drill)
    });

    let is_held =
        |drill: &Remediation| condition(&drill.get(), "Permitted")["reason"] == "OtherInstallation";
    let resets = || [site.a.resets(), site.b.resets()].concat();
    let loser = wait_for("one drill to start and the other to be held", || {
        assert!(resets().len() < 2, "both nodes were shut down");
        drills
            .iter()
            .position(is_held)
            .filter(|_| !resets().is_empty())
    });
    site.wait_for_samples(3);
    assert_eq!(resets(), ["GracefulShutdown"]);
    let check = site.tnr().admin().output(&["check", "-n", sides[loser].0]);
    let first = format!("{}/cluster", sides[1 - loser].0);
    assert_mentions(
        &String::from_utf8_lossy(&check.stdout),
        &["OtherInstallation", &first],
    );
}

#[test]
fn a_pause_and_a_spent_budget_outlive_a_reinstall_and_a_taint_does_not() {
    let site = site_where(Host::hang);
    site.b.hang_on_boot(u32::MAX);
    let changes = json!({"budget": {"cycles": 1}});
    let case = Case::start(site, changes);
    let site = &case.site;
    case.remediation.wait_for_hold("BudgetSpent");
    site.api.annotate(&site.ledger_path(), PAUSED, Some(""));
    case.remediation.wait_for_hold("Paused");
    wait_until("the Node to record the pause", || {
        !items(&site.b.power_record()["pauses"]).is_empty()
    });

    case.tnr.kill();
    site.api.delete(&site.ledger_path());
    let reinstalled = site.tnr().start();
    wait_until("the new ledger to be paused", || {
        !site.api.get(&site.ledger_path())["metadata"]["annotations"][PAUSED].is_null()
    });
    wait_until("the Nodes to record the new ledger's pause", || {
        let uid = &site.api.get(&site.ledger_path())["metadata"]["uid"];
        [&site.a, &site.b]
            .iter()
            .all(|it| it.power_record()["pauses"][0]["uid"] == *uid)
    });
    site.api.annotate(&site.ledger_path(), PAUSED, None);
    case.remediation.wait_for_hold("BudgetSpent");
    assert_eq!(site.b.resets(), HARD_CYCLE);

    reinstalled.kill();
    site.api.patch(
        &case.remediation.path,
        &json!({"metadata": {"finalizers": null}}),
    );
    case.remediation.delete();
    site.api.delete(&site.ledger_path());
    site.b.recover();
    assert!(site.b.is_out_of_service());
    let _reinstalled_again = site.tnr().start();
    wait_until("the taint to go", || !site.b.is_out_of_service());
}

#[test]
fn a_host_that_somebody_shut_down_stays_off_until_they_ask_for_it() {
    let site = healthy_site();
    let tnr = site.tnr().start();
    let say = |message: &str| {
        let conditions = json!([{"type": "Ready", "status": "False", "message": message}]);
        site.api
            .patch_status(&site.b.node_path(), &json!({"conditions": conditions}));
    };
    site.b.lose_kubelet();
    say("node is shutting down");
    wait_until("the Node to record the shutdown", || {
        !site.b.power_record()["shutdown"].is_null()
    });
    say("Kubelet stopped posting node status.");
    site.b.shut_down();

    let remediation = site.remediate(&site.b, json!({}));
    let case = Case {
        remediation,
        tnr,
        site,
    };
    assert_mentions(
        &case.holds("ShutDownOnPurpose"),
        &["tnr remediate node-b --now"],
    );
    let request = case
        .site
        .tnr()
        .admin()
        .output(&["remediate", "node-b", "--now", "--yes"]);
    assert!(request.status.success(), "{request:?}");
    case.recovers_after(&["On"]);
}
