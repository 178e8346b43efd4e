//! How, and when, a site is reached.

use std::fs;

use serde_json::json;

use crate::fleet::case::{Case, HARD_CYCLE, QUIET_PERIOD};
use crate::fleet::management::{Namespace, WORKERS};
use crate::fleet::relay::Relay;
use crate::harness::process::scratch_dir;
use crate::harness::{stays, wait_until};

#[test]
fn a_kubeconfig_that_is_not_self_contained_is_refused() {
    let namespace = Namespace::unused();
    let case = Case::hung_worker(&namespace);
    let site = &WORKERS.cluster;
    let folder = scratch_dir();
    let relay = Relay::to(site.address);
    let marker = folder.path().join("ran");
    let token_file = folder.path().join("token");
    fs::write(&token_file, &site.api.token).unwrap();
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [marker]});
    let authority_file = json!({"server": relay.url, "certificate-authority": site.file("ca.crt")});
    // Consecutive rows expect different messages, which shows that each kubeconfig was read.
    let refused = [
        (
            "/users/0/user",
            json!({"tokenFile": token_file}),
            "file path",
        ),
        ("/users/0/user", json!({"exec": plugin}), "exec plugin"),
        ("/clusters/0/cluster", authority_file, "file path"),
        (
            "/users/0/user",
            json!({"auth-provider": {"name": "oidc"}}),
            "auth provider",
        ),
        (
            "/users/0/user",
            json!({"client-key": site.file("tls.key")}),
            "file path",
        ),
        ("", json!("nonsense"), "not a kubeconfig"),
    ];
    let _tnr = namespace.tnr().start();
    let good = site.kubeconfig_for(&relay.url, &site.api.token, "default");
    for (place, replacement, words) in refused {
        let mut kubeconfig = good.clone();
        *kubeconfig.pointer_mut(place).unwrap() = replacement;
        case.set_kubeconfig(&kubeconfig);
        if !case.remediation.exists() {
            case.remediate(json!({}));
        }
        case.holds("NodeUnknown", words);
    }
    assert!(!marker.exists());
    assert_eq!(relay.accepted(), 0);

    case.set_kubeconfig(&good);
    case.assert_cycled();
}

#[test]
fn a_rotated_kubeconfig_is_picked_up() {
    let namespace = Namespace::unused();
    let case = Case::hung_worker(&namespace);
    let site = &WORKERS.cluster;
    case.set_kubeconfig(&site.kubeconfig_for(&site.api.url, "an-expired-token", "default"));
    let tnr = namespace.tnr().env("RUST_LOG", "trace").start();
    case.remediate(json!({}));
    case.holds("NodeUnknown", "Unauthorized");

    namespace.api.apply(&case.manifests.kubeconfig_of(site));
    case.host.wait_for_resets(HARD_CYCLE);
    for token in ["an-expired-token", &site.api.token] {
        assert!(!tnr.log().contains(token));
    }
}

#[test]
fn a_site_is_contacted_only_while_it_has_a_remediation_or_a_debt() {
    let namespace = Namespace::unused();
    let case = Case::hung_worker(&namespace);
    let site = &WORKERS.cluster;
    let relay = Relay::to(site.address);
    case.set_kubeconfig(&site.kubeconfig_for(&relay.url, &site.api.token, "default"));
    let _tnr = namespace.tnr().start();
    stays(QUIET_PERIOD, "nothing is contacted", || {
        relay.accepted() == 0 && case.host.bmc.requests().is_empty()
    });

    case.remediate(json!({}));
    case.assert_ends_after(HARD_CYCLE);
    case.wait_until_nothing_is_owed();
    wait_until("every connection to close", || relay.open() == 0);
    let contacts = || (relay.accepted(), case.host.bmc.requests().len());
    let so_far = contacts();
    assert!(so_far.0 > 0);
    // Longer than the requeue interval of a hold.
    stays(5 * QUIET_PERIOD, "nothing more is contacted", || {
        contacts() == so_far
    });
}
