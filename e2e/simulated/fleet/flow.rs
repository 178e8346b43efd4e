//! Whole remediations.

use std::time::Duration;

use serde_json::json;

use super::case::{HARD_CYCLE, QUIET_PERIOD};
use super::management::{Management, PROBE_INTERVAL};
use crate::harness::bmc::{Bmc, Power};
use crate::harness::json::{condition, owner_reference};
use crate::harness::{Outage, block_on, pass, stays, wait_until};

#[test]
fn a_member_is_powered_on_while_its_sites_api_is_down() {
    let management = Management::start();
    let site = &management.site;
    site.b.lose_kubelet();
    site.b.ignore_shutdown();
    let case = management.manage("edge", &site.b);
    let _replicas = ["manager-a", "manager-b"].map(|node| management.tnr().on_node(node).start());
    case.remediate(json!({"pacemaker": "Required"}));
    site.b.wait_for_resets(&["GracefulShutdown"]);
    case.wait_for_external_condition("False", "Remediating");
    assert_eq!(case.metal3_pause(), "two-node-remediation");

    // The member dies before it has left etcd, and takes the API with it.
    site.cluster.set_outage(Some(Outage::Silent));
    site.b.bmc.host().set_power(Power::Off);
    site.b.wait_for_resets(&["GracefulShutdown", "On"]);
    let [(off, _), (on, _)] = site.b.bmc.host().transitions()[..] else {
        panic!("not one cycle: {:?}", site.b.bmc.host().history());
    };
    assert!(
        on - off >= Duration::from_mins(3),
        "Pacemaker had only {:?}",
        on - off
    );

    site.cluster.set_outage(None);
    case.assert_ends_after(&["GracefulShutdown", "On"]);
    assert!(case.metal3_pause().is_null());
    assert!(site.a.bmc.requests().is_empty());
    assert!(site.ledger().is_null(), "the site holds nothing of ours");
}

#[test]
fn a_management_cluster_that_serves_only_v1beta1_works_too() {
    let management = Management::serving_only_v1beta1();
    let case = management.hung_worker();
    // This version's references have a namespace, which must not be followed.
    let elsewhere = json!({"spec": {"infrastructureRef": {"namespace": "default"}}});
    management.api.patch(&case.machine_path, &elsewhere);
    case.host.hang_on_boot(1);
    let _tnr = management.tnr().start();
    case.remediate(json!({}));

    let remediating = case.wait_for_external_condition("False", "Remediating");
    assert_eq!(remediating["severity"], "Warning");
    case.host.wait_for_resets(HARD_CYCLE);
    wait_until("the taint", || case.host.is_out_of_service());
    wait_until("the power", || case.host.bmc.host().power() == Power::On);
    case.host.recover();
    case.assert_ends_after(HARD_CYCLE);
    let owner = &case.ledger()["metadata"]["ownerReferences"][0];
    assert_eq!(owner["apiVersion"], "cluster.x-k8s.io/v1beta1");
}

#[test]
fn the_clusters_fencing_credentials_come_before_the_bare_metal_host() {
    let management = Management::start();
    let case = management.hung_worker();
    let other = block_on(Bmc::start());
    management.api.patch(
        &case.bare_metal_host_path,
        &json!({"spec": {"bmc": {"address": other.address()}}}),
    );
    management.api.create(
        &case
            .manifests
            .fencing_credentials(&case.host.name, &case.host.bmc),
    );
    let _tnr = management.tnr().start();
    case.remediate(json!({}));

    case.assert_ends_after(HARD_CYCLE);
    assert!(other.requests().is_empty());
}

#[test]
fn a_site_is_contacted_only_while_it_has_a_remediation_or_a_debt() {
    let management = Management::start();
    let case = management.hung_worker();
    let _tnr = management.tnr().start();
    let contacts = || {
        let to_api = management.site.cluster.served().len();
        (to_api, case.host.bmc.requests().len())
    };
    pass(PROBE_INTERVAL + QUIET_PERIOD);
    assert_eq!(contacts(), (0, 0));

    case.remediate(json!({}));
    case.assert_ends_after(HARD_CYCLE);
    case.wait_until_nothing_is_owed();
    // The Event about the end of the incident may still be on its way.
    pass(Duration::from_secs(1));
    let so_far = contacts();
    assert!(so_far.0 > 0);
    pass(PROBE_INTERVAL + QUIET_PERIOD);
    assert_eq!(contacts(), so_far);
}

#[test]
fn each_cluster_owns_a_ledger_with_a_lock_of_its_own() {
    let management = Management::start();
    let [first, other_site, same_site] =
        ["north", "south", "north"].map(|cluster| management.hung_worker_of(cluster));
    let _tnr = management.tnr().start();
    for case in [&first, &other_site] {
        case.refuse_power_on();
        case.remediate(json!({}));
        case.host.wait_for_resets(HARD_CYCLE);
    }
    for case in [&first, &other_site] {
        let ledger = case.ledger();
        let cluster = management.api.get(&case.cluster_path);
        assert_eq!(
            ledger["metadata"]["ownerReferences"],
            json!([owner_reference(&cluster)])
        );
        assert_eq!(ledger["status"]["attempt"]["node"], case.host.name);
    }

    same_site.remediate(json!({}));
    same_site.holds("OtherNodeInProgress", &first.host.name);
    first.host.bmc.clear_faults();
    same_site.host.wait_for_resets(HARD_CYCLE);
}

#[test]
fn a_machine_is_replaced_only_while_its_peer_is_healthy() {
    let management = Management::start();
    let site = &management.site;
    site.b.hang();
    site.b.hang_on_boot(u32::MAX);
    let case = management.manage("edge", &site.b);
    let _tnr = management.tnr().start();
    // This test waits for `boot` three times: for the host, for its peer, and for the host again.
    let spec = json!({
        "pacemaker": "Required", "maxAttempts": 1, "whenExhausted": "ReplaceMachine",
        "timeouts": {"boot": "2m"},
    });
    case.remediate(spec.clone());
    site.b.wait_for_resets(HARD_CYCLE);
    case.wait_until_nothing_is_owed();

    site.a.lose_kubelet();
    wait_until("the replacement to be held", || {
        case.remediation.get()["status"]
            .to_string()
            .contains("PeerUnhealthy")
    });
    let handed_over = || condition(&case.machine(), "OwnerRemediated").clone();
    stays(QUIET_PERIOD, "the Machine is kept", || {
        handed_over().is_null()
    });

    site.a.recover();
    wait_until("the Machine to be handed over", || !handed_over().is_null());
    assert_eq!(handed_over()["status"], "False");
    assert_eq!(handed_over()["reason"], "WaitingForRemediation");
    assert_eq!(case.remediation.phase(), "Exhausted");
    assert_eq!(site.b.resets(), HARD_CYCLE);

    // The site's own tnr has no Machine to hand over.
    let _local = site.tnr().admin().start();
    let stopped = site.remediate(&site.b, spec).wait_for_phase("Exhausted");
    let message = condition(&stopped, "Succeeded")["message"].to_string();
    assert!(message.contains("ReplaceMachine"), "{message}");
}
