//! What one site, or one namespace, cannot do to another.

use std::net::{Ipv4Addr, TcpListener};

use serde_json::json;

use crate::fleet::case::{Case, HARD_CYCLE};
use crate::fleet::management::{Namespace, WORKERS};
use crate::harness::api::{collection_path, path_of};
use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::json::{merged, seconds_ago, timestamp};
use crate::harness::remediation::by_hand;
use crate::harness::{API_VERSION, NAMESPACE, Remediation, wait_until};

#[test]
fn no_reference_is_followed_out_of_the_namespace() {
    let namespace = Namespace::unused();
    let neighbour = Namespace::unused();
    let api = &namespace.api;
    let case = Case::hung_worker(&namespace);
    let node = &case.host.name;
    let bmc = &case.host.bmc;
    // tnr may read all of these, and each would work.
    let theirs = neighbour.manifests("edge");
    let their_host = api.create(&theirs.bare_metal_host(node, bmc));
    api.create(&theirs.bmc_secret(node, bmc));
    api.create(&theirs.fencing_credentials(node, bmc));
    api.create(&merged(
        case.host.secret(),
        &json!({"metadata": {"namespace": NAMESPACE}}),
    ));

    let infrastructure = path_of(&case.manifests.metal3_machine(node));
    let point_at = |host| api.annotate(&infrastructure, "metal3.io/BareMetalHost", host);
    let reference = format!("{}/edge-{node}", neighbour.name);
    point_at(Some(&reference));
    let _tnr = namespace.tnr().start();
    case.remediate(json!({}));
    case.holds("InMaintenance", "follows no reference out of namespace");
    point_at(None);
    case.holds(
        "BmcUnavailable",
        &format!("{}/edge-fencing-credentials-{node}", namespace.name),
    );

    assert!(bmc.requests().is_empty());
    assert_eq!(api.get(&path_of(&their_host)), their_host);
}

#[test]
fn unreachable_sites_and_silent_bmcs_hold_up_no_other_site() {
    let namespace = Namespace::unused();
    let [silent, working] =
        ["silent", "working"].map(|name| Case::hung_worker_of(&namespace, name));
    silent
        .host
        .bmc
        .inject(Fault::new(When::Always, Effect::Silent));
    // A listener that takes connections and never answers.
    let black_hole = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("https://{}", black_hole.local_addr().unwrap());
    let nowhere = WORKERS.cluster.kubeconfig_for(&url, "token", "default");
    // More sites than are reconciled at once. One after another, they would outlast WAIT_TIMEOUT.
    let unreachable = Vec::from_iter((0..20).map(|index| {
        let manifests = namespace.manifests(&format!("dark-{index}"));
        namespace.api.create(&manifests.cluster());
        namespace.api.create(&manifests.kubeconfig(&nowhere));
        let machine = namespace.api.create(&manifests.machine("node"));
        Remediation::create(&namespace.api, &manifests.remediation(&machine, &json!({})))
    }));
    silent.remediate(json!({}));
    let _tnr = namespace.tnr().start();
    wait_until("the silent BMC to be asked", || {
        !silent.host.bmc.requests().is_empty()
    });

    working.remediate(json!({}));
    working.host.wait_for_resets(HARD_CYCLE);
    let message = unreachable[0].wait_for_hold("NodeUnknown");
    assert!(message.contains("API server"), "{message}");
    silent.remediation.wait_for_silent_bmc();
}

#[test]
fn a_sites_node_is_not_taken_for_ours_by_its_name_alone() {
    let namespace = Namespace::unused();
    let api = &namespace.api;
    let case = Case::hung_worker(&namespace);
    let failed = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": timestamp(seconds_ago(600))});
    api.create(&json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": case.host.name}, "status": {"conditions": [failed]},
    }));
    // A management cluster may manage itself, and then it is our Node.
    api.apply(&case.manifests.kubeconfig_of(&namespace.management));
    let _tnr = namespace.tnr().on_node(&case.host.name).start();
    case.remediate(json!({}));
    case.holds("OwnNode", &case.host.name);

    api.apply(&case.manifests.kubeconfig_of(&WORKERS.cluster));
    case.assert_cycled();

    // Without a Machine as its owner, a remediation reaches no Node of the management cluster.
    let drill = json!({"namespace": namespace.name, "annotations": {"remediation.twonode.io/drill": "true"}});
    let unowned = merged(
        by_hand(&case.host.name, &json!({})),
        &json!({"metadata": drill}),
    );
    let message = Remediation::create(api, &unowned).wait_for_hold("NodeUnknown");
    assert!(message.contains("a fleet's namespace"), "{message}");
    let ledgers = api.list(&collection_path(
        API_VERSION,
        "PowerLedger",
        Some(&namespace.name),
    ));
    assert_eq!(ledgers.len(), 1, "only the Cluster has a ledger");
}
