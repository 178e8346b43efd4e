//! No request reaches another host than the one that was judged, even where no UUID tells.

use std::time::Duration;

use serde_json::{Value, json};

use super::case::site;
use crate::harness::bmc::{Bmc, Effect, Fault, Options, Power, When};
use crate::harness::json::merged;
use crate::harness::{Host, NODE_B, Site, block_on, pass, wait_until};

const SYSTEM: &str = "/redfish/v1/Systems/1";

table! {
    one_address_for_both: holds_with_the_peers_bmc("127.0.0.1", SYSTEM, json!({}));
    one_address_without_a_path: holds_with_the_peers_bmc("127.0.0.1", "", json!({}));
    one_address_with_a_final_slash:
        holds_with_the_peers_bmc("127.0.0.1", "/redfish/v1/Systems/1/", json!({}));
    one_address_by_name: holds_with_the_peers_bmc("LocalHost", SYSTEM, json!({}));
    one_address_without_the_identity_check:
        holds_with_the_peers_bmc("127.0.0.1", SYSTEM, json!({"identityCheck": "Disabled"}));

    two_systems_by_path: cycles_beside_the_peer(
        ["/redfish/v1/Systems/1", "/redfish/v1/Systems/10"],
        hide_uuids,
    );
    two_systems_by_uuid: cycles_beside_the_peer(["", ""], |_| {});
}

fn hide_uuids(bmc: &Bmc) {
    bmc.inject(Fault::new(When::Read, Effect::Patch(json!({"UUID": null}))));
}

/// Makes the host's Secret lead to this address on `bmc`, with further `keys`.
fn point(site: &Site, host: &Host, bmc: &Bmc, address: &str, keys: &Value) {
    let data = json!({"address": address, "fingerprint": bmc.fingerprint()});
    let changes = json!({"stringData": merged(data, keys)});
    site.api.apply(&merged(host.secret(), &changes));
}

/// Points node-b's Secret at the healthy peer's BMC, under this name and path.
fn holds_with_the_peers_bmc(name: &str, path: &str, keys: Value) {
    let site = site();
    hide_uuids(&site.a.bmc);
    let address = format!("redfish://{name}:{}{path}", site.a.bmc.socket().port());
    point(&site, &site.b, &site.a.bmc, &address, &keys);
    site.b.hang();
    let _tnr = site.tnr().start();

    let remediation = site.remediate(&site.b, json!({}));
    let held = remediation.wait_until("a hold, or the peer's cut", &|it| {
        it["status"].to_string().contains("WrongMachine") || !site.a.resets().is_empty()
    });
    assert_eq!(site.a.resets(), [""; 0], "{held}");
    let message = remediation.wait_for_hold("WrongMachine");
    assert!(message.contains(&site.a.name), "{message}");

    let check = site.tnr().output(&["check", NODE_B]);
    let report = String::from_utf8_lossy(&check.stdout);
    assert_eq!(check.status.code(), Some(1), "{report}");
    assert!(report.contains(&message), "{report}");
    site.wait_for_samples(2);
    assert_eq!([site.a.resets(), site.b.resets()].concat(), [""; 0]);
}

/// Serves both hosts from one BMC, with these paths in the Secrets of node-a and node-b.
fn cycles_beside_the_peer(paths: [&str; 2], prepare: fn(&Bmc)) {
    let site = site();
    let hosts = vec![
        site.a.bmc.host().renamed("1"),
        site.b.bmc.host().renamed("10"),
    ];
    let bmc = block_on(Bmc::with(Options {
        hosts,
        ..Options::default()
    }));
    prepare(&bmc);
    for (host, path) in [&site.a, &site.b].into_iter().zip(paths) {
        point(&site, host, &bmc, &(bmc.origin() + path), &json!({}));
    }
    assert_only_node_b_is_cycled(&site);
}

#[test]
fn two_bmcs_behind_one_proxy() {
    let site = site();
    let proxy = block_on(Bmc::start());
    for host in [&site.a, &site.b] {
        hide_uuids(&host.bmc);
        proxy.proxy(&format!("/{}", host.name), &host.bmc);
        let address = format!("{}/{}{SYSTEM}", proxy.origin(), host.name);
        point(&site, host, &proxy, &address, &json!({}));
    }
    assert_only_node_b_is_cycled(&site);
}

fn assert_only_node_b_is_cycled(site: &Site) {
    site.b.hang();
    let _tnr = site.tnr().start();
    site.remediate(&site.b, json!({})).wait_until_gone();
    assert_eq!(site.b.bmc.host().history(), [Power::Off, Power::On]);
    assert_eq!(site.a.bmc.host().history(), []);
}

#[test]
fn a_slow_read_for_one_node_does_not_serve_the_next() {
    const NODE_NAME: &str = "remediation.medik8s.io/node-name";
    let site = site();
    let worker = site.add_worker("worker");
    worker.hang();
    site.b.hang();
    let _tnr = site.tnr().start();
    wait_until("the probes", || site.ledger()["bmcsReady"] == "3/3");

    let probed = worker.bmc.requests().len();
    let slow = Effect::Slow(Duration::from_secs(8));
    worker
        .bmc
        .inject(Fault::new(When::Path(SYSTEM.into()), slow));
    let spec = json!({"pacemaker": "OptionalForWorkers"});
    let remediation = site.remediate(&worker, spec);
    wait_until("the read", || {
        let mut requests = worker.bmc.requests().into_iter().skip(probed);
        requests.any(|it| it.path == SYSTEM)
    });
    // The read outlasts its reconcile.
    pass(Duration::from_millis(3500));
    remediation.annotate(NODE_NAME, Some(NODE_B));

    wait_until("a cut", || {
        !site.b.resets().is_empty() || !worker.resets().is_empty()
    });
    assert_eq!(worker.resets(), [""; 0]);
    remediation.wait_until_gone();
    assert_eq!(site.b.resets(), ["ForceOff", "On"]);
    assert_eq!(worker.resets(), [""; 0]);
}
