//! The probes of a cluster with many Nodes, and what they say of a host that cannot be read.

use std::time::Duration;

use serde_json::json;

use super::traffic_during;
use crate::harness::api::path_of;
use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::crowd::add_workers;
use crate::harness::json::text;
use crate::harness::{wait_for, wait_until};
use crate::scenarios::case::{assert_mentions, healthy_site};

#[test]
fn pacemakers_nodes_are_probed_first_and_workers_at_a_bounded_pace() {
    let site = healthy_site();
    let silent = site.add_worker("a-worker");
    silent.bmc.inject(Fault::new(When::Always, Effect::Silent));
    add_workers(&site.api, 500, "True");
    let _tnr = site.tnr().start();
    wait_until("both probes", || {
        let nodes = &site.ledger()["nodes"];
        ["node-a", "node-b"]
            .iter()
            .all(|it| nodes[it]["probe"]["ready"] == true)
    });
    assert!(site.ledger()["nodes"]["a-worker"]["probe"].is_null());
    wait_until("the first survey and checkups", || {
        let ledger = site.ledger();
        let is_checked = |node| ledger["nodes"][node]["hardware"]["baselines"].is_array();
        !ledger["readiness"].is_null() && is_checked("node-a") && is_checked("node-b")
    });
    let traffic = traffic_during(&site, Duration::from_secs(5));
    assert!((5.0..30.0).contains(&traffic.total()), "{traffic:?}");
}

#[test]
fn a_machine_that_cannot_be_read_is_not_taken_for_missing_credentials() {
    let site = healthy_site();
    site.api.delete(&path_of(&site.b.secret()));
    // The chart gives no rights in that namespace.
    let annotations = json!({"machine.openshift.io/machine": "elsewhere/machine-b"});
    site.api.patch(
        &site.b.node_path(),
        &json!({"metadata": {"annotations": annotations}}),
    );
    let _tnr = site.tnr().start();
    let message = wait_for("a probe", || {
        let probe = site.ledger()["nodes"]["node-b"]["probe"].take();
        (probe["ready"] == false).then(|| text(&probe["message"]).to_owned())
    });
    assert_mentions(&message, &["Cannot read", "forbidden"]);
}
