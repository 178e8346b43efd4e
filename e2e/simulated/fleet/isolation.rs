//! What one site, or one namespace, cannot do to another.

use std::time::Duration;

use serde_json::json;

use super::case::HARD_CYCLE;
use super::management::{Management, NEIGHBOURS, SITES};
use crate::harness::api::{collection_path, path_of};
use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::cluster_api::Manifests;
use crate::harness::json::{merged, seconds_ago, timestamp};
use crate::harness::remediation::by_hand;
use crate::harness::{API_VERSION, ControlPlane, NAMESPACE, Outage, Remediation, time, wait_until};

#[test]
fn no_reference_is_followed_out_of_the_namespace() {
    let management = Management::start();
    let api = &management.api;
    let case = management.hung_worker();
    let node = &case.host.name;
    let bmc = &case.host.bmc;
    // tnr may read all of these, and each would work.
    let theirs = Manifests {
        namespace: NEIGHBOURS.into(),
        ..management.manifests("edge")
    };
    let their_host = api.create(&theirs.bare_metal_host(node, bmc));
    api.create(&theirs.bmc_secret(node, bmc));
    api.create(&theirs.fencing_credentials(node, bmc));
    api.create(&merged(
        case.host.secret(),
        &json!({"metadata": {"namespace": NAMESPACE}}),
    ));

    let infrastructure = path_of(&case.manifests.metal3_machine(node));
    let point_at = |host| api.annotate(&infrastructure, "metal3.io/BareMetalHost", host);
    let reference = format!("{NEIGHBOURS}/edge-{node}");
    point_at(Some(&reference));
    let _tnr = management.tnr().start();
    case.remediate(json!({}));
    case.holds("InMaintenance", "follows no reference out of namespace");
    point_at(None);
    case.holds(
        "BmcUnavailable",
        &format!("{SITES}/edge-fencing-credentials-{node}"),
    );

    assert!(bmc.requests().is_empty());
    assert_eq!(api.get(&path_of(&their_host)), their_host);
}

#[test]
fn unreachable_sites_and_silent_bmcs_hold_up_no_other_site() {
    let management = Management::start();
    let [silent, working] = ["silent", "working"].map(|name| management.hung_worker_of(name));
    silent
        .host
        .bmc
        .inject(Fault::new(When::Always, Effect::Silent));
    let black_hole = ControlPlane::start();
    black_hole.set_outage(Some(Outage::Silent));
    // More sites than are reconciled at once.
    let unreachable = Vec::from_iter((0..20).map(|index| {
        let manifests = management.manifests(&format!("dark-{index}"));
        management.api.create(&manifests.cluster());
        management.api.create(&manifests.kubeconfig_of(&black_hole));
        let machine = management.api.create(&manifests.machine("node"));
        Remediation::create(
            &management.api,
            &manifests.remediation(&machine, &json!({})),
        )
    }));
    silent.remediate(json!({}));
    let began = time::Instant::now();
    let _tnr = management.tnr().start();
    wait_until("the silent BMC to be asked", || {
        !silent.host.bmc.requests().is_empty()
    });

    working.remediate(json!({}));
    working.host.wait_for_resets(HARD_CYCLE);
    // That is before a single request to the others has reached its deadline.
    assert!(
        began.elapsed() < Duration::from_secs(8),
        "{:?}",
        began.elapsed()
    );
    let message = unreachable[0].wait_for_hold("NodeUnknown");
    assert!(message.contains("API server"), "{message}");
    silent.remediation.wait_for_hold("BmcUnavailable");
}

#[test]
fn a_sites_node_is_not_taken_for_ours_by_its_name_alone() {
    let management = Management::start();
    let api = &management.api;
    let case = management.hung_worker();
    let failed = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": timestamp(seconds_ago(600))});
    api.create(&json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": case.host.name}, "status": {"conditions": [failed]},
    }));
    // A management cluster may manage itself, and then it is our Node.
    api.apply(&case.manifests.kubeconfig_of(&management.cluster));
    let _tnr = management.tnr().on_node(&case.host.name).start();
    case.remediate(json!({}));
    case.holds("OwnNode", &case.host.name);

    api.apply(&case.manifests.kubeconfig_of(&management.site.cluster));
    case.assert_cycled();

    // Without a Machine as its owner, a remediation reaches no Node of the management cluster.
    let drill =
        json!({"namespace": SITES, "annotations": {"remediation.twonode.io/drill": "true"}});
    let unowned = merged(
        by_hand(&case.host.name, &json!({})),
        &json!({"metadata": drill}),
    );
    let message = Remediation::create(api, &unowned).wait_for_hold("NodeUnknown");
    assert!(message.contains("a fleet's namespace"), "{message}");
    let ledgers = api.list(&collection_path(API_VERSION, "PowerLedger", Some(SITES)));
    assert_eq!(ledgers.len(), 1, "only the Cluster has a ledger");
}
