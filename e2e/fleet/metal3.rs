//! Metal3 would undo a cut, so a host that it manages is paused for the attempt.

use serde_json::json;

use crate::case::{Case, HARD_CYCLE, METAL3_PAUSED};
use crate::harness::bmc::Power;
use crate::harness::wait_until;
use crate::management::Namespace;

#[test]
fn our_pause_comes_before_the_cut_and_is_removed_after_a_crash() {
    let namespace = Namespace::unused();
    let case = Case::hung_worker(&namespace);
    case.refuse_power_on();
    let mut power = case.host.bmc.host().subscribe();
    let tnr = namespace.tnr().start();
    case.remediate(json!({}));
    wait_until("the cut", || power.try_recv().is_ok());
    tnr.kill();
    assert_eq!(case.metal3_pause(), "two-node-remediation");

    case.host.bmc.clear_faults();
    let _successor = namespace.tnr().start();
    wait_until("the pause to go", || case.metal3_pause().is_null());
    assert_eq!(case.host.bmc.host().history(), [Power::Off, Power::On]);
}

#[test]
fn somebody_elses_pause_stays_and_a_detached_host_gets_none() {
    let namespace = Namespace::unused();
    let _tnr = namespace.tnr().start();
    for (cluster, key) in [
        ("paused", METAL3_PAUSED),
        ("detached", "baremetalhost.metal3.io/detached"),
    ] {
        let case = Case::hung_worker_of(&namespace, cluster);
        namespace
            .api
            .annotate(&case.bare_metal_host_path, key, Some("theirs"));
        let before = namespace.api.get(&case.bare_metal_host_path);
        case.remediate(json!({}));
        case.host.wait_for_resets(HARD_CYCLE);
        case.wait_until_nothing_is_owed();
        assert_eq!(
            namespace.api.get(&case.bare_metal_host_path),
            before,
            "it was never written"
        );
    }
}

#[test]
fn a_host_that_metal3_is_told_to_keep_off_is_left_alone() {
    let namespace = Namespace::unused();
    let case = Case::hung_worker(&namespace);
    let set_online = |online| {
        namespace.api.patch(
            &case.bare_metal_host_path,
            &json!({"spec": {"online": online}}),
        )
    };
    set_online(false);
    let _tnr = namespace.tnr().start();
    case.remediate(json!({}));
    case.holds("InMaintenance", "online: false");
    set_online(true);
    case.assert_cycled();
}
