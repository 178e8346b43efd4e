//! Two nodes that lead to one system.

use super::*;

const SYSTEM: &str = "/redfish/v1/systems/1";

fn at_bmc(endpoints: &[&str], path: Option<&str>) -> SystemAddress {
    SystemAddress {
        endpoints: endpoints.iter().map(|it| it.to_string()).collect(),
        path: path.map(String::from),
    }
}

/// Whether the target holds, given its peer's address and whose UUID the system has.
fn holds(address: Result<Option<SystemAddress>, String>, identified: &[&str]) -> bool {
    let mut snapshot = hung();
    *snapshot.preflight_mut() = Preflight {
        system: at_bmc(&["bmc:443", "192.0.2.11:443"], Some(SYSTEM)),
        is_identified: identified.contains(&TARGET),
        others: vec![OtherNode {
            name: PEER.into(),
            address,
            is_identified: identified.contains(&PEER),
        }],
        ..Preflight::default()
    };
    let hold = snapshot.hold();
    hold.is_some_and(|it| it.reason == Reason::WrongMachine && it.message.contains(PEER))
}

#[test]
fn the_same_system_holds_whatever_the_uuids_say() {
    for identified in [&[][..], &[TARGET], &[PEER], &[TARGET, PEER]] {
        assert!(holds(
            Ok(Some(at_bmc(&["192.0.2.11:443"], Some(SYSTEM)))),
            identified
        ));
    }
}

#[test]
fn another_system_or_another_bmc_does_not() {
    assert!(!holds(
        Ok(Some(at_bmc(&["bmc:443"], Some("/redfish/v1/systems/2")))),
        &[]
    ));
    assert!(!holds(Ok(Some(at_bmc(&["bmc:8443"], Some(SYSTEM)))), &[]));
    assert!(!holds(Ok(None), &[]));
}

#[test]
fn a_search_of_the_same_bmc_holds_unless_the_uuid_is_the_targets_alone() {
    let search = || Ok(Some(at_bmc(&["bmc:443"], None)));
    assert!(holds(search(), &[]) && holds(search(), &[TARGET, PEER]));
    assert!(!holds(search(), &[TARGET]));
}

#[test]
fn the_peers_uuid_or_an_unreadable_address_holds_unless_the_target_is_identified() {
    assert!(holds(Ok(None), &[PEER]) && !holds(Ok(None), &[TARGET, PEER]));
    let unreadable = || Err("Cannot read the Secret.".into());
    assert!(holds(unreadable(), &[]) && !holds(unreadable(), &[TARGET]));
}

#[test]
fn the_peer_is_always_compared_and_a_worker_if_it_was_found_there() {
    let mut snapshot = hung();
    for (name, system) in [
        (TARGET, "here"),
        ("worker-1", "here"),
        ("worker-2", "there"),
    ] {
        snapshot.ledger.node_mut(name).bmc_system = Some(system.into());
    }
    assert_eq!(snapshot.nodes_that_may_share("here"), [PEER, "worker-1"]);
}
