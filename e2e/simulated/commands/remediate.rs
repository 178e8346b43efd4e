//! `tnr remediate`, run by an administrator. Its question is tested on the real process.

use std::time::Duration;

use serde_json::{Value, json};

use crate::commands::check::table;
use crate::harness::api::collection_path;
use crate::harness::check::{installed, wait_for_probes};
use crate::harness::examples::create_template;
use crate::harness::{
    API_VERSION, Host, NODE_A, NODE_B, Program, Site, assert_mentions, time, wait_until,
};
use crate::scenarios::case::{cordon, refuse_power_on, site_where};

fn remediations(site: &Site) -> Vec<Value> {
    site.api
        .list(&collection_path(API_VERSION, "TwoNodeRemediation", None))
}

pub fn spawn(site: &Site, arguments: &[&str]) -> Program {
    let launcher = site.tnr().admin();
    let command = launcher.spawn_command(&[&["remediate"], arguments].concat());
    // Dropping the launcher removes the kubeconfig, so wait until the command has read it.
    wait_until("the first line", || !printed_by(&command).is_empty());
    command
}

fn printed_by(command: &Program) -> String {
    command.stdout() + &command.log()
}

#[track_caller]
pub fn wait_for_line(command: &Program, words: &str) {
    wait_until(words, || command.stdout().contains(words));
}

/// Asserts that `tnr remediate` prints these words, and exits with 1.
#[track_caller]
pub fn assert_fails(site: &Site, arguments: &[&str], words: &[&str]) {
    let command = spawn(site, arguments);
    assert_eq!(command.wait_for_exit().code(), Some(1));
    assert_mentions(&printed_by(&command), words);
}

#[test]
fn it_creates_nothing_where_a_remediation_would_be_pointless() {
    let (site, _tnr) = installed();
    create_template(&site, "power-cycle", &json!({}));
    let refuses = |arguments: &[&str], words| {
        assert_fails(&site, &[arguments, &["--yes"]].concat(), &[words]);
        assert!(remediations(&site).is_empty());
    };
    refuses(&[NODE_B], "add --drill");
    refuses(&["node-c"], "node-c");
    refuses(&[NODE_B, "--template=other"], "/other");
    refuses(&[NODE_B, "-n", "default"], "never run");
}

#[test]
fn it_follows_the_phases_and_a_second_command_takes_up_the_same_remediation() {
    let site = site_where(Host::hang);
    let _tnr = site.tnr().start();
    wait_for_probes(&site, "2/2");
    site.b.hang_on_boot(1);
    refuse_power_on(&site.b);
    create_template(&site, "power-cycle", &json!({}));
    cordon(&site, true);
    let first = spawn(&site, &[NODE_B, "--yes"]);
    wait_for_line(&first, "NodeCordoned: node-b is cordoned");

    drop(first);
    let second = spawn(&site, &[NODE_B]);
    cordon(&site, false);
    wait_for_line(&second, "PoweringOn");
    assert_eq!(remediations(&site).len(), 1);
    site.b.bmc.clear_faults();
    wait_for_line(&second, "Booting");
    site.b.recover();
    assert!(second.wait_for_exit().success());
    assert_mentions(&second.stdout(), &["Recovered"]);
}

#[test]
fn a_drill_cycles_a_healthy_node_gracefully_and_is_kept() {
    let (site, _tnr) = installed();
    create_template(&site, "power-cycle", &json!({}));
    site.b.set_boot_time(Duration::from_secs(20));
    let drill = spawn(&site, &[NODE_B, "--drill", "--yes"]);
    assert!(drill.wait_for_exit().success());
    assert_eq!(site.b.resets(), ["GracefulShutdown", "On"]);
    assert_eq!(remediations(&site)[0]["status"]["phase"], "Recovered");
}

#[test]
fn it_fails_when_the_node_is_not_back_within_the_chosen_templates_boot() {
    let (site, _tnr) = installed();
    site.b.hang_on_boot(u32::MAX);
    site.b.stay_off();
    create_template(&site, "power-cycle", &json!({}));
    let once = json!({"maxAttempts": 1, "timeouts": {"boot": "1m"}});
    create_template(&site, "once", &once);
    assert_fails(&site, &[NODE_B, "--yes", "--template=once"], &["Exhausted"]);
    assert_eq!(site.b.resets(), ["On"]);
}

#[test]
fn another_installation_is_named_and_a_drill_in_a_dry_run_is_explained() {
    let site = Site::start();
    let _dry = site.tnr().args(&["--dry-run"]).start();
    wait_for_probes(&site, "2/2");
    let now = time::now();
    let ledger = json!({"name": "sites/edge-17", "uid": "1"});
    let until = now + Duration::from_hours(1);
    let lock = json!({"ledger": ledger, "node": NODE_A, "since": now, "until": until});
    let record = json!({"lock": lock}).to_string();
    let key = "remediation.twonode.io/power-record";
    site.api.annotate(&site.a.node_path(), key, Some(&record));
    let names_it = |line: &String| {
        line.starts_with("OtherInstallation HOLDS") && line.contains("sites/edge-17")
    };
    assert_eq!(table(&site).into_iter().filter(names_it).count(), 2);

    let words = [
        "this drill will end",
        "met a dry run",
        "node-b was not switched",
    ];
    assert_fails(&site, &[NODE_B, "--drill", "--yes"], &words);
    assert_eq!(site.b.resets(), [""; 0]);
}
