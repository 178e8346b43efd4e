//! Metal3 would undo a cut, so a host that it manages is paused for the attempt. One that it is
//! working on is left alone.

use serde_json::{Value, json};

use super::case::HARD_CYCLE;
use super::management::Management;
use crate::harness::bmc::Power;
use crate::harness::json::merged;
use crate::harness::{ManagedHost, wait_until};

const METAL3_PAUSED: &str = "baremetalhost.metal3.io/paused";
const DETACHED: &str = "baremetalhost.metal3.io/detached";

/// Gives the host the status of a provisioned one, with these changes.
fn set_status(management: &Management, case: &ManagedHost, changes: Value) {
    let provisioned = json!({
        "operationalStatus": "OK", "errorType": null, "errorCount": 0, "errorMessage": "",
        "poweredOn": true, "provisioning": {"ID": "", "state": "provisioned"}, "provisioningFailCount": 0,
    });
    let status = merged(provisioned, &changes);
    management
        .api
        .patch_status(&case.bare_metal_host_path, &status);
}

#[test]
fn our_pause_comes_before_the_cut_and_is_removed_after_a_crash() {
    let management = Management::start();
    let case = management.hung_worker();
    case.refuse_power_on();
    let mut power = case.host.bmc.host().subscribe();
    let tnr = management.tnr().start();
    case.remediate(json!({}));
    wait_until("the cut", || power.try_recv().is_ok());
    tnr.kill();
    assert_eq!(case.metal3_pause(), "two-node-remediation");

    case.host.bmc.clear_faults();
    let _successor = management.tnr().start();
    wait_until("the pause to go", || case.metal3_pause().is_null());
    assert_eq!(case.host.bmc.host().history(), [Power::Off, Power::On]);
}

#[test]
fn somebody_elses_pause_stays_and_a_detached_host_gets_none() {
    let management = Management::start();
    let _tnr = management.tnr().start();
    for (cluster, key) in [("paused", METAL3_PAUSED), ("detached", DETACHED)] {
        let case = management.hung_worker_of(cluster);
        management
            .api
            .annotate(&case.bare_metal_host_path, key, Some("theirs"));
        let before = management.api.get(&case.bare_metal_host_path);
        case.remediate(json!({}));
        case.host.wait_for_resets(HARD_CYCLE);
        case.wait_until_nothing_is_owed();
        assert_eq!(
            management.api.get(&case.bare_metal_host_path),
            before,
            "it was never written"
        );
    }
}

#[test]
fn a_host_that_metal3_is_told_to_keep_off_is_left_alone() {
    let management = Management::start();
    let case = management.hung_worker();
    let set_online = |online| {
        management.api.patch(
            &case.bare_metal_host_path,
            &json!({"spec": {"online": online}}),
        )
    };
    set_online(false);
    let _tnr = management.tnr().start();
    case.remediate(json!({}));
    case.holds("InMaintenance", "online: false");
    set_online(true);
    case.assert_cycled();
}

#[test]
fn a_host_is_left_alone_while_metal3_updates_its_firmware() {
    let management = Management::start();
    let case = management.hung_worker();
    let host = &case.bare_metal_host_path;
    set_status(
        &management,
        &case,
        json!({"operationalStatus": "servicing"}),
    );
    let _tnr = management.tnr().start();
    case.remediate(json!({}));
    case.holds("InMaintenance", "operationalStatus: servicing");

    let failed = json!({"operationalStatus": "error", "errorType": "servicing error"});
    set_status(&management, &case, failed);
    case.holds("InMaintenance", "servicing error");

    // Metal3 detaches a host only once the update is over.
    set_status(
        &management,
        &case,
        json!({"operationalStatus": "servicing"}),
    );
    management.api.annotate(host, DETACHED, Some(""));
    case.holds("InMaintenance", "operationalStatus: servicing");
    set_status(&management, &case, json!({"operationalStatus": "detached"}));
    case.assert_cycled();
}

#[test]
fn a_host_is_left_alone_while_it_has_a_reboot_annotation() {
    let management = Management::start();
    let case = management.hung_worker();
    let annotate = |key, value| {
        management
            .api
            .annotate(&case.bare_metal_host_path, key, value)
    };
    let keys = ["reboot.metal3.io", "reboot.metal3.io/disk-swap"];
    for key in keys {
        annotate(key, Some(""));
    }
    annotate("reboot.metal3.io.example.com/unrelated", Some(""));
    let _tnr = management.tnr().start();
    case.remediate(json!({}));
    for key in keys {
        case.holds("InMaintenance", &format!("annotation {key},"));
        annotate(key, None);
    }
    case.assert_cycled();
}

#[test]
fn a_host_is_left_alone_in_each_state_in_which_metal3_switches_its_power() {
    let management = Management::start();
    let case = management.hung_worker();
    let set_state = |state| {
        set_status(
            &management,
            &case,
            json!({"provisioning": {"state": state}}),
        )
    };
    let states = [
        "inspecting",
        "preparing",
        "provisioning",
        "deprovisioning",
        "powering off before delete",
        "deleting",
    ];
    set_state(states[0]);
    let _tnr = management.tnr().start();
    case.remediate(json!({}));
    for state in states {
        set_state(state);
        case.holds("InMaintenance", state);
    }
    // A host that Metal3 cannot log in to stays in this state for ever.
    set_state("registering");
    case.assert_cycled();
}

#[test]
fn a_host_that_is_being_deleted_is_left_alone() {
    let management = Management::start();
    let case = management.hung_worker();
    let finalizer = json!({"metadata": {"finalizers": ["baremetalhost.metal3.io"]}});
    management.api.patch(&case.bare_metal_host_path, &finalizer);
    management.api.delete(&case.bare_metal_host_path);
    let _tnr = management.tnr().start();
    case.remediate(json!({}));
    case.holds("InMaintenance", "being deleted");
}
