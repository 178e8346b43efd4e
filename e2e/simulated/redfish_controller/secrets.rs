//! Where credentials are found, and how they may be saved.

use std::time::Duration;

use serde_json::{Value, json};

use super::case::bmc;
use crate::harness::api::path_of;
use crate::harness::bmc::{PASSWORD, USERNAME};
use crate::harness::remediation::by_machine_health_check;
use crate::harness::{Cluster, Remediation, Setup, Site, wait_until};

#[test]
fn a_secret_saved_by_echo_or_on_windows_works_without_a_failed_login() {
    let case = bmc()
        .key(
            "address",
            "\u{feff} REDFISH+ORIGIN/redfish/v1/Systems/1/\r\n",
        )
        .key("username", &format!("{USERNAME}\n"))
        .key("password", &format!("{PASSWORD}\r\n"))
        .key("ca.crt", "\n")
        .key("certificateVerification", "disabled \r\n")
        .cycles_with(&["ForceOff", "On"]);
    assert!(case.bmc.failed_logins().is_empty());
}

#[test]
fn a_missing_key_is_named() {
    bmc()
        .key("password", "\n")
        .holds("BmcUnavailable", "key `password` is missing");
}

#[test]
fn each_attempt_reads_the_secret_afresh() {
    let case = bmc();
    let worker = case.worker();
    let _tnr = worker.tnr().start();
    let remediation = worker.remediate(&json!({}));
    remediation.wait_for_phase("Booting");

    case.bmc.set_account("successor", PASSWORD);
    worker.set_key("username", "successor");
    remediation.patch_spec(&json!({"maxAttempts": 2}));
    wait_until("a second cycle", || case.bmc.resets().len() == 4);
    let resets = case.bmc.requests().into_iter().filter(|it| it.applied);
    let users: Vec<_> = resets.filter_map(|it| it.user).collect();
    assert_eq!(users, [USERNAME, USERNAME, "successor", "successor"]);
}

/// The SHA-256 hash of `aabbccddeeff`.
const MAC_HASH_NAME: &str =
    "fencing-credentials-c1799564f2eefcaf63dd2e5cc08573e63856222a232dab2d91a17b232830d430";
const STALE_NAME: &str = "fencing-credentials-a-stale-one";
const LEFTOVER_NAME: &str = "fencing-credentials-short-name";

#[test]
fn credentials_are_found_by_the_hash_of_a_mac_address() {
    assert_credentials_are_found(|site, _| {
        let pods = String::from_iter((0..60).map(|pod| format!("0a:58:0a:80:00:{pod:02x},")));
        let macs = &format!("{pods} AA:BB:CC:DD:EE:FF,{pods}");
        let key = "tnf.openshift.io/mac-addresses";
        site.api.annotate(&site.b.node_path(), key, Some(macs));
        let mut secret = site.b.secret();
        secret["metadata"]["name"] = MAC_HASH_NAME.into();
        site.api.create(&secret);
    });
}

#[test]
fn credentials_are_found_by_uuid() {
    assert_credentials_are_found(|site, _| {
        let mut secret = site.b.secret();
        secret["metadata"]["name"] = LEFTOVER_NAME.into();
        site.api.create(&secret);
        secret["metadata"]["name"] = STALE_NAME.into();
        secret["stringData"]["password"] = "outdated".into();
        site.api.create(&secret);
    });
}

#[test]
fn credentials_are_found_through_the_bare_metal_host() {
    assert_credentials_are_found(|site, machine| {
        site.create_bare_metal_host(&site.b, machine);
    });
}

/// Deletes node-b's Secret, lets `provide` supply the credentials in another way, and remediates
/// node-b's Machine.
fn assert_credentials_are_found(provide: fn(&Site, &Value)) {
    let setup = Setup::default()
        .with_value(&format!(
            "openshift.fencingSecretNames={{{MAC_HASH_NAME},{STALE_NAME},{LEFTOVER_NAME}}}"
        ))
        .with_value("openshift.bmcSecretNames={node-b-bmc-secret}");
    let site = Site::on(Cluster::pooled(&setup));
    site.api.delete(&path_of(&site.b.secret()));
    let machine = site.create_machine(&site.b);
    provide(&site, &machine);
    site.b.set_boot_time(Duration::from_secs(30));
    site.b.hang();
    let _tnr = site.tnr().start();
    let remediation = by_machine_health_check(&machine, &json!({}));
    Remediation::create(&site.api, &remediation).wait_until_gone();
    assert_eq!(site.b.resets(), ["ForceOff", "On"]);
    assert!(site.b.bmc.failed_logins().len() <= 2);
}
