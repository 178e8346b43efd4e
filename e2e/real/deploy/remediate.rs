//! `tnr remediate`, run by an administrator, and what `kubectl` shows meanwhile.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::deploy::check::{installed, table};
use crate::harness::api::collection_path;
use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::process::Process;
use crate::harness::remediation::quick_spec;
use crate::harness::{API_VERSION, NAMESPACE, NODE_A, NODE_B, Site, wait_until};

pub fn create_template(site: &Site, name: &str, changes: &Value) {
    site.api.create(&json!({
        "apiVersion": API_VERSION,
        "kind": "TwoNodeRemediationTemplate",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {"template": {"spec": quick_spec(changes)}},
    }));
}

/// Spec changes under which no second attempt starts on a slow machine.
pub fn long_timeouts() -> Value {
    json!({"timeouts": {"boot": "5m", "gracefulShutdown": "5m"}})
}

fn remediations(site: &Site) -> Vec<Value> {
    site.api
        .list(&collection_path(API_VERSION, "TwoNodeRemediation", None))
}

pub fn spawn(site: &Site, arguments: &[&str]) -> Process {
    let launcher = site.tnr().admin();
    let process = Process::spawn(&launcher.command(&[&["remediate"], arguments].concat()));
    // Dropping the launcher removes the kubeconfig, so wait until the process has read it.
    wait_until("the first line", || !process.log().is_empty());
    process
}

pub fn wait_for_line(process: &Process, words: &str) {
    wait_until(words, || process.log().contains(words));
}

/// Runs `tnr remediate` with this standard input. Returns whether it succeeded, and all that it
/// printed.
pub fn run_with_input(site: &Site, arguments: &[&str], input: &str) -> (bool, String) {
    let launcher = site.tnr().admin();
    let mut command = launcher.command(&[&["remediate"], arguments].concat());
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    // It may refuse before it asks.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), printed)
}

#[test]
fn it_shows_the_plan_and_creates_nothing_unless_told_yes() {
    let (site, _tnr) = installed();
    create_template(&site, "power-cycle", &long_timeouts());
    let refuses = |arguments: &[&str], input, words| {
        let (succeeded, printed) = run_with_input(&site, arguments, input);
        assert!(!succeeded && printed.contains(words), "{printed}");
        assert!(remediations(&site).is_empty());
    };
    refuses(&[NODE_B], "y\n", "add --drill");
    refuses(&["node-c"], "y\n", "node-c");
    refuses(&[NODE_B, "--template=other"], "y\n", "/other");
    refuses(&[NODE_B, "-n", "default"], "y\n", "never run");

    site.b.stay_off();
    for input in ["n\n", "\n", ""] {
        refuses(&[NODE_B], input, "will power the host on.\nGo ahead? [y/N]");
    }
    assert_eq!(site.b.resets(), [""; 0]);

    let (succeeded, printed) = run_with_input(&site, &[NODE_B], "y\n");
    assert!(succeeded && printed.contains("Recovered"), "{printed}");
    assert_eq!(site.b.resets(), ["On"]);
}

#[test]
fn it_follows_the_phases_while_kubectl_shows_the_attempt() {
    let site = Site::start();
    site.b.hang();
    site.b.hang_on_boot(1);
    let refusal = Fault::new(When::Reset("On"), Effect::refuse(500));
    site.b.bmc.inject(refusal);
    create_template(&site, "power-cycle", &long_timeouts());
    let _tnr = site.tnr().start();
    wait_until("the probes", || site.ledger()["bmcsReady"] == "2/2");
    let kubectl = |verb, kind| {
        let shown = site.cluster.kubectl(&["-n", NAMESPACE, verb, kind]);
        shown.split_whitespace().collect::<Vec<_>>().join(" ")
    };

    site.cluster.kubectl(&["cordon", NODE_B]);
    let first = spawn(&site, &[NODE_B, "--yes"]);
    wait_for_line(&first, "NodeCordoned: node-b is cordoned");
    assert!(!first.log().contains("Go ahead?"));
    assert!(kubectl("get", "tnr").contains("node-b Holding 0 NodeCordoned"));

    // Leaving changes nothing, and a second command takes up the same remediation.
    drop(first);
    let second = spawn(&site, &[NODE_B]);
    site.cluster.kubectl(&["uncordon", NODE_B]);
    wait_for_line(&second, "PoweringOn");
    let ledgers = kubectl("get", "powerledgers");
    let row = "NAME BMCS READY NODE PHASE DRIVER READY REASON PROBED AGE cluster 2/2 node-b PoweringOn node-a";
    assert!(ledgers.starts_with(row), "{ledgers}");
    assert_eq!(remediations(&site).len(), 1);
    // The manual's query for what is owed.
    let owed = |field| {
        let query = format!("-o=jsonpath={{.items[*].status.nodes.*.owed.{field}}}");
        site.cluster.kubectl(&["get", "powerledgers", "-A", &query])
    };
    wait_until("the BMC's refusal to show", || {
        owed("problem").contains("500")
    });
    assert_ne!(owed("since"), "");

    site.b.bmc.clear_faults();
    wait_for_line(&second, "Booting");
    site.b.recover();
    assert!(second.wait_for_exit().success());
    assert!(second.log().contains("Recovered"));
    assert_eq!(owed("since"), "");
    let described = kubectl("describe", "powerledger");
    let history = site.ledger()["history"].take();
    assert!(history.to_string().contains("ForceOff"), "{history}");
    let first_entry = history[0]["message"].as_str().unwrap();
    assert!(described.contains(first_entry), "{described}");
}

#[test]
fn a_drill_cycles_a_healthy_node_gracefully_and_is_kept() {
    let (site, _tnr) = installed();
    create_template(&site, "power-cycle", &long_timeouts());
    let drill = spawn(&site, &[NODE_B, "--drill", "--yes"]);
    assert!(drill.wait_for_exit().success());
    assert_eq!(site.b.resets(), ["GracefulShutdown", "On"]);
    assert_eq!(remediations(&site)[0]["status"]["phase"], "Recovered");
}

#[test]
fn it_fails_when_the_node_does_not_come_back() {
    let (site, _tnr) = installed();
    site.b.hang_on_boot(u32::MAX);
    site.b.stay_off();
    create_template(&site, "power-cycle", &long_timeouts());
    let once = json!({"maxAttempts": 1, "timeouts": {"boot": "1s"}});
    create_template(&site, "once", &once);
    let command = spawn(&site, &[NODE_B, "--yes", "--template=once"]);
    assert_eq!(command.wait_for_exit().code(), Some(1));
    assert!(command.log().contains("Exhausted"));
    assert_eq!(site.b.resets(), ["On"]);
}

#[test]
fn another_installation_is_named_and_a_drill_in_a_dry_run_is_explained() {
    let site = Site::start();
    let _dry = site.tnr().args(&["--dry-run"]).start();
    wait_until("the probes", || site.ledger()["bmcsReady"] == "2/2");
    let now = Timestamp::now();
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

    let (succeeded, printed) = run_with_input(&site, &[NODE_B, "--drill"], "y\n");
    assert!(!succeeded, "{printed}");
    for words in [
        "this drill will end",
        "met a dry run",
        "node-b was not switched",
    ] {
        assert!(printed.contains(words), "{printed}");
    }
    assert_eq!(site.b.resets(), [""; 0]);
}
