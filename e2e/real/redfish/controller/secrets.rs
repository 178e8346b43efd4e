//! Where credentials are found, how they may be saved, and that they show nowhere.

use std::fs;

use serde_json::{Value, json};

use super::case::{bmc, bmc_with, wait_for_message};
use crate::harness::api::path_of;
use crate::harness::bmc::{Effect, Options, PASSWORD, Reply, USERNAME, When};
use crate::harness::json::{base64, text};
use crate::harness::process::scratch_dir;
use crate::harness::remediation::{by_machine_health_check, quick_spec};
use crate::harness::{API_VERSION, Cluster, Remediation, Setup, Site, wait_for, wait_until};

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
fn a_changed_ca_bundle_counts_at_once_but_does_not_stop_an_owed_power_on() {
    let case = bmc().key("ca.crt", "");
    let case = case.always(When::Reset("On"), Effect::refuse(409));
    let bundle = scratch_dir();
    let worker = case.worker();
    let directory = bundle.path().to_string_lossy();
    let tnr = worker.tnr().args(&["--probe-interval", "1s"]);
    let _tnr = tnr.env("SSL_CERT_DIR", &directory).start();
    let remediation = worker.remediate(&json!({}));
    let message = remediation.wait_for_hold("BmcUnavailable");
    assert!(message.contains("no trusted authority"), "{message}");

    let contents = format!("# The company's authority\n{}", case.bmc.ca_pem());
    let file = bundle.path().join("ca-bundle.crt");
    fs::write(&file, contents.replace('\n', "\r\n")).unwrap();
    wait_until("the first On", || case.bmc.resets().len() >= 2);

    fs::remove_file(file).unwrap();
    let sent = case.bmc.resets().len();
    wait_until("another On", || case.bmc.resets().len() > sent);
    case.bmc.clear_faults();
    case.finish(&worker, &remediation);
    wait_until("a probe that distrusts the BMC", || {
        let probe = &worker.ledger()["nodes"][&worker.name]["probe"];
        probe.to_string().contains("no trusted authority")
    });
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
    remediation.patch_spec(&json!({"maxAttempts": 2, "timeouts": {"boot": "1s"}}));
    wait_until("a second cycle", || case.bmc.resets().len() == 4);
    let resets = case.bmc.requests().into_iter().filter(|it| it.applied);
    let users: Vec<_> = resets.filter_map(|it| it.user).collect();
    assert_eq!(users, [USERNAME, USERNAME, "successor", "successor"]);
}

#[test]
fn no_password_shows_anywhere_even_at_trace_level() {
    assert_nothing_shows(Options::default());
}

#[test]
fn no_token_shows_anywhere_even_at_trace_level() {
    assert_nothing_shows(Options {
        accepts_basic: false,
        ..Options::default()
    });
}

/// Takes a remediation through a bad address and a BMC that repeats the credentials.
fn assert_nothing_shows(options: Options) {
    let case = bmc_with(options);
    let case = case.always(When::Reset("On"), Effect::Ignore);
    let worker = case.worker();
    worker.set_key(
        "address",
        &format!("redfish://{USERNAME}:{PASSWORD}@127.0.0.1"),
    );
    let tnr = worker.tnr().env("RUST_LOG", "trace").start();
    let remediation = worker.remediate(&json!({"timeouts": {"powerOn": "1s"}}));
    let mut shown = remediation.wait_for_hold("BmcUnavailable");

    worker.set_key("address", &case.bmc.address());
    remediation.annotate("example.com/look-again", Some("now"));
    let on = wait_for("the first On", || {
        let mut requests = case.bmc.requests().into_iter();
        requests.find(|it| it.reset_type.as_deref() == Some("On"))
    });
    let echo = Reply::error(409, &format!("Not for {PASSWORD} with {}", on.credential));
    case.bmc.clear_faults();
    let case = case.always(When::Reset("On"), Effect::Reply(echo));
    wait_for_message(
        &remediation,
        "Processing",
        "HTTP 409 (Base.1.8.GeneralError)",
    );
    shown += &(remediation.get().to_string() + &worker.ledger().to_string());
    case.bmc.clear_faults();
    case.finish(&worker, &remediation);

    let events = worker.list("v1", "Event");
    assert!(!events.is_empty());
    assert!(tnr.log().contains("DEBUG"), "RUST_LOG has no effect");
    shown += &json!([events, worker.list(API_VERSION, "PowerLedger")]).to_string();
    shown += &(tnr.log() + &tnr.metrics_text());
    let credentials = case.bmc.requests().into_iter().map(|it| it.credential);
    let stored = text(&base64(PASSWORD.as_bytes())).into();
    for secret in credentials
        .chain([PASSWORD.into(), stored])
        .filter(|it| !it.is_empty())
    {
        let leak = shown.lines().find(|line| line.contains(&secret));
        assert_eq!(leak, None, "{secret} is shown");
    }
}

/// The SHA-256 hash of `aabbccddeeff`.
const MAC_HASH_NAME: &str =
    "fencing-credentials-c1799564f2eefcaf63dd2e5cc08573e63856222a232dab2d91a17b232830d430";
const STALE_NAME: &str = "fencing-credentials-a-stale-one";
const LEFTOVER_NAME: &str = "fencing-credentials-short-name";

/// Runs with the chart's rights. One test, so that the sites can use one API server in turn.
#[test]
fn credentials_are_found_by_mac_hash_by_uuid_and_through_the_bare_metal_host() {
    let setup = Setup::default()
        .with_value(&format!(
            "openshift.fencingSecretNames={{{MAC_HASH_NAME},{STALE_NAME},{LEFTOVER_NAME}}}"
        ))
        .with_value("openshift.bmcSecretNames={node-b-bmc-secret}");
    let spec = quick_spec(&json!({"timeouts": {"boot": "5m"}}));
    let ways: [fn(&Site, &Value); 3] = [
        |site, _| {
            let pods = String::from_iter((0..60).map(|pod| format!("0a:58:0a:80:00:{pod:02x},")));
            let macs = &format!("{pods} AA:BB:CC:DD:EE:FF,{pods}");
            let key = "tnf.openshift.io/mac-addresses";
            site.api.annotate(&site.b.node_path(), key, Some(macs));
            let mut secret = site.b.secret();
            secret["metadata"]["name"] = MAC_HASH_NAME.into();
            site.api.create(&secret);
        },
        |site, _| {
            let mut secret = site.b.secret();
            secret["metadata"]["name"] = LEFTOVER_NAME.into();
            site.api.create(&secret);
            secret["metadata"]["name"] = STALE_NAME.into();
            secret["stringData"]["password"] = "outdated".into();
            site.api.create(&secret);
        },
        |site, machine| drop(site.create_bare_metal_host(&site.b, machine)),
    ];
    for provide in ways {
        let site = Site::on(Cluster::pooled(&setup));
        site.api.delete(&path_of(&site.b.secret()));
        let machine = site.create_machine(&site.b);
        provide(&site, &machine);
        site.b.hang();
        let _tnr = site.tnr().start();
        Remediation::create(&site.api, &by_machine_health_check(&machine, &spec)).wait_until_gone();
        assert_eq!(site.b.resets(), ["ForceOff", "On"]);
        assert!(site.b.bmc.failed_logins().len() <= 2);
    }
}
