//! How a site is reached.

use std::fs;

use serde_json::json;

use super::management::{HARD_CYCLE, Namespace, patient_spec};
use super::relay::Relay;
use crate::harness::json::{condition, text};
use crate::harness::process::scratch_dir;
use crate::harness::{ManagedHost, Site};

/// Asserts a hold for an unknown Node whose message has these words, and an untouched host.
#[track_caller]
fn assert_holds(namespace: &Namespace, case: &ManagedHost, words: &str) {
    namespace.reconcile_until(case, &format!("a hold that says {words:?}"), || {
        let remediation = case.remediation.get();
        let permitted = condition(&remediation, "Permitted");
        permitted["reason"] == "NodeUnknown" && text(&permitted["message"]).contains(words)
    });
    assert_eq!(case.host.resets(), [""; 0]);
}

#[track_caller]
fn assert_cycled(namespace: &Namespace, case: &ManagedHost) {
    namespace.reconcile_until(case, "a power request", || !case.host.resets().is_empty());
    case.host.wait_for_resets(HARD_CYCLE);
}

#[test]
fn a_kubeconfig_that_is_not_self_contained_is_refused() {
    let namespace = Namespace::unused();
    let hosts = Site::start();
    let case = namespace.hung_worker(&hosts, "worker");
    let site = &hosts.cluster;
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
            case.remediate(patient_spec());
        }
        assert_holds(&namespace, &case, words);
    }
    assert!(!marker.exists());
    assert_eq!(relay.accepted(), 0);

    case.set_kubeconfig(&good);
    assert_cycled(&namespace, &case);
}

#[test]
fn a_rotated_kubeconfig_is_picked_up() {
    let namespace = Namespace::unused();
    let hosts = Site::start();
    let case = namespace.hung_worker(&hosts, "worker");
    let site = &hosts.cluster;
    case.set_kubeconfig(&site.kubeconfig_for(&site.api.url, "an-expired-token", "default"));
    let tnr = namespace.tnr().env("RUST_LOG", "trace").start();
    case.remediate(patient_spec());
    assert_holds(&namespace, &case, "Unauthorized");

    namespace.api.apply(&case.manifests.kubeconfig_of(site));
    assert_cycled(&namespace, &case);
    for token in ["an-expired-token", &site.api.token] {
        assert!(!tnr.log().contains(token));
    }
}
