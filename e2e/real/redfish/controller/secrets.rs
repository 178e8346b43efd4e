//! The authorities that the process trusts, and that credentials show nowhere.

use std::fs;

use serde_json::json;

use super::{assert_cycled, remediate, set_keys};
use crate::harness::bmc::{Bmc, Effect, Fault, Options, PASSWORD, Reply, USERNAME, When};
use crate::harness::json::{base64, condition, text};
use crate::harness::process::scratch_dir;
use crate::harness::{NODE_B, Site, block_on, wait_for, wait_until};

const ON: When = When::Reset("On");

#[test]
fn a_changed_ca_bundle_counts_at_once_but_does_not_stop_an_owed_power_on() {
    let site = Site::start();
    site.b.hang();
    set_keys(&site, &json!({"ca.crt": ""}));
    let bmc = &site.b.bmc;
    bmc.inject(Fault::new(ON, Effect::refuse(409)));
    let bundle = scratch_dir();
    let directory = bundle.path().to_string_lossy();
    let tnr = site.tnr().args(&["--probe-interval", "1s"]);
    let _tnr = tnr.env("SSL_CERT_DIR", &directory).start();
    let remediation = remediate(&site);
    let message = remediation.wait_for_hold("BmcUnavailable");
    assert!(message.contains("no trusted authority"), "{message}");

    let contents = format!("# The company's authority\n{}", bmc.ca_pem());
    let file = bundle.path().join("ca-bundle.crt");
    fs::write(&file, contents.replace('\n', "\r\n")).unwrap();
    site.b.wait_for_resets(&["ForceOff", "On"]);

    fs::remove_file(file).unwrap();
    let sent = bmc.resets().len();
    wait_until("another On", || bmc.resets().len() > sent);
    bmc.clear_faults();
    assert_cycled(bmc, &remediation);
    wait_until("a probe that distrusts the BMC", || {
        let probe = &site.ledger()["nodes"][NODE_B]["probe"];
        probe.to_string().contains("no trusted authority")
    });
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
    let site = Site::start();
    site.b.hang();
    let bmc = block_on(Bmc::with(Options {
        hosts: vec![site.b.bmc.host().clone()],
        strict: true,
        ..options
    }));
    bmc.inject(Fault::new(ON, Effect::Ignore));
    let with_password = format!("redfish://{USERNAME}:{PASSWORD}@127.0.0.1");
    set_keys(&site, &json!({ "address": with_password }));
    let tnr = site.tnr().env("RUST_LOG", "trace").start();
    let remediation = remediate(&site);
    remediation.patch_spec(&json!({"timeouts": {"powerOn": "1s"}}));
    let mut shown = remediation.wait_for_hold("BmcUnavailable");

    set_keys(&site, &json!(bmc.secret()));
    remediation.annotate("example.com/look-again", Some("now"));
    let on = wait_for("the first On", || {
        let mut requests = bmc.requests().into_iter();
        requests.find(|it| it.reset_type.as_deref() == Some("On"))
    });
    let echo = Reply::error(409, &format!("Not for {PASSWORD} with {}", on.credential));
    bmc.clear_faults();
    bmc.inject(Fault::new(ON, Effect::Reply(echo)));
    remediation.wait_until("the BMC's error", &|it| {
        text(&condition(it, "Processing")["message"]).contains("HTTP 409 (Base.1.8.GeneralError)")
    });
    shown += &(remediation.get().to_string() + &site.ledger().to_string());
    bmc.clear_faults();
    assert_cycled(&bmc, &remediation);

    assert!(!site.events().is_empty());
    assert!(tnr.log().contains("DEBUG"), "RUST_LOG has no effect");
    let events = site.api.list("/api/v1/events");
    shown += &json!([events, site.api.get(&site.ledger_path())]).to_string();
    shown += &(tnr.log() + &tnr.metrics_text());
    let credentials = bmc.requests().into_iter().map(|it| it.credential);
    let stored = text(&base64(PASSWORD.as_bytes())).into();
    for secret in credentials
        .chain([PASSWORD.into(), stored])
        .filter(|it| !it.is_empty())
    {
        let leak = shown.lines().find(|line| line.contains(&secret));
        assert_eq!(leak, None, "{secret} is shown");
    }
}
