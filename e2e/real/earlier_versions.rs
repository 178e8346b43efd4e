//! What earlier versions of `tnr` stored must open whole, and the power-ons that they owed must be
//! sent.
//!
//! Each folder in `e2e/fixtures/` has a ledger's status and a `--state-dir` file. That commit's binary
//! wrote them while a BMC refused to power node-b on. Clusters hold such files, so never edit them.

use std::fs;

use serde_json::{Value, json};
use tnr::api::{Ledger, SavedAttempt};

use crate::harness::json::{items, text};
use crate::harness::process::{Port, scratch_dir};
use crate::harness::{API_VERSION, NAMESPACE, NODE_B, Site, tools, wait_until};

const COMMITS: [&str; 2] = ["3e68bb4", "3ea4c03"];
const LEDGER: &str = "ledger.json";
const STATE_FILE: &str = "saved.debt";

fn fixture(commit: &str, name: &str) -> Value {
    let path = tools::repository(&format!("e2e/fixtures/written-by-{commit}/{name}"));
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Reads a fixture, with this site's hosts and BMCs in place of the recorded ones.
fn fixture_for(site: &Site, commit: &str, name: &str) -> Value {
    let recorded = fixture(commit, LEDGER);
    let mut contents = fixture(commit, name).to_string();
    for host in [&site.a, &site.b] {
        let record = &recorded["nodes"][&host.name];
        let info = &host.node()["status"]["nodeInfo"];
        let origin = json!(host.bmc.origin());
        for (old, new) in [
            (&record["systemUuid"], &info["systemUUID"]),
            (&record["seen"]["bootId"], &info["bootID"]),
            (&record["owed"]["access"]["system"]["origin"], &origin),
        ] {
            if old.is_string() {
                contents = contents.replace(text(old), text(new));
            }
        }
    }
    serde_json::from_str(&contents).unwrap()
}

/// Asserts that every value of `stored` is in `written`. A null may be left out.
#[track_caller]
fn assert_has_all_of(written: &Value, stored: &Value, path: &str) {
    match stored {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_has_all_of(&written[key], value, &format!("{path}.{key}"));
            }
        }
        _ => assert_eq!(written, stored, "{path}"),
    }
}

#[test]
fn each_ledger_and_state_file_opens_whole() {
    for commit in COMMITS {
        let stored = fixture(commit, LEDGER);
        let ledger: Ledger = serde_json::from_value(stored.clone()).unwrap();
        assert_has_all_of(&json!(ledger), &stored, commit);
        // What was not understood would be written back too, so look for it.
        assert_eq!(ledger.set_aside, [], "{commit}");
        for record in ledger.nodes.values() {
            assert_eq!(record.set_aside, [], "{commit}");
            assert!(record.unknown.is_empty(), "{commit}");
        }
        let owed = ledger.nodes[NODE_B].owed.as_ref().expect(commit);
        assert!(owed.unknown.is_empty(), "{commit}");

        let stored = fixture(commit, STATE_FILE);
        let saved: SavedAttempt = serde_json::from_value(stored.clone()).unwrap();
        assert_has_all_of(&json!(saved), &stored, commit);
        assert!(saved.record.unknown.is_empty(), "{commit}");
    }
}

/// Starts a site whose node-b is off, with that commit's ledger. Also returns the ledger's UID.
fn site_with_ledger_of(commit: &str) -> (Site, Value) {
    let site = Site::start();
    site.b.stay_off();
    let mut ledger = site.api.create(&json!({
        "apiVersion": API_VERSION,
        "kind": "PowerLedger",
        "metadata": {"name": "cluster", "namespace": NAMESPACE},
        "status": fixture_for(&site, commit, LEDGER),
    }));
    (site, ledger["metadata"]["uid"].take())
}

/// Asserts that one `On` ends the attempt, and that its power-off still counts against the budget.
#[track_caller]
fn assert_attempt_ends(site: &Site) {
    wait_until("the attempt to end", || {
        site.ledger()["nodes"][NODE_B]["owed"].is_null()
    });
    assert_eq!(site.b.resets(), ["On"]);
    assert_eq!(site.a.resets(), [""; 0]);
    let ledger = site.ledger();
    assert_eq!(items(&ledger["nodes"][NODE_B]["cuts"]).len(), 1);
    assert!(ledger["attempt"].is_null());
}

fn check_power_on_from_ledger(commit: &str) {
    let (site, _) = site_with_ledger_of(commit);
    let _tnr = site.tnr().start();
    assert_attempt_ends(&site);
}

fn check_power_on_from_state_file(commit: &str) {
    let (site, ledger_uid) = site_with_ledger_of(commit);
    let mut saved = fixture_for(&site, commit, STATE_FILE);
    saved["ledger"]["uid"] = ledger_uid;
    for (key, value) in site.b.bmc.secret() {
        saved["secret"]["data"][key] = json!(value.as_bytes());
    }
    let attempt = &saved["debt"];
    let folder = scratch_dir();
    let name = text(&attempt["remediation"]["uid"]).replace('-', "") + "-1.debt";
    let file = folder.path().join(name);
    fs::write(&file, saved.to_string()).unwrap();
    let replica = text(&attempt["lease"]["driver"]);
    fs::write(folder.path().join("replica"), replica).unwrap();

    // Nothing listens on this port, so the file is all that the process has.
    let closed = Port::reserve();
    let launcher = site.tnr().state_dir(folder.path());
    let url = format!("https://127.0.0.1:{}", closed.number);
    let without_api = launcher.clone().through(&url).spawn();
    site.b.wait_for_resets(&["On"]);
    wait_until("the file to go", || !file.exists());
    drop(without_api);

    let _tnr = launcher.start();
    assert_attempt_ends(&site);
}

#[test]
fn the_power_on_in_a_ledger_of_3e68bb4_is_sent() {
    check_power_on_from_ledger("3e68bb4");
}

#[test]
fn the_power_on_in_a_ledger_of_3ea4c03_is_sent() {
    check_power_on_from_ledger("3ea4c03");
}

#[test]
fn the_power_on_in_a_state_dir_of_3e68bb4_is_sent_with_no_api() {
    check_power_on_from_state_file("3e68bb4");
}

#[test]
fn the_power_on_in_a_state_dir_of_3ea4c03_is_sent_with_no_api() {
    check_power_on_from_state_file("3ea4c03");
}
