//! What `kubectl get` and `kubectl describe` show.

use serde_json::json;

use super::{long_timeouts, refuse_power_on};
use crate::harness::bmc::USERNAME;
use crate::harness::check::{Verdict, report, wait_for_probes};
use crate::harness::examples::{add_checker, create_template};
use crate::harness::json::text;
use crate::harness::process::Process;
use crate::harness::{NAMESPACE, NODE_B, Site, assert_mentions, wait_until};

/// The output of kubectl on one line, with single spaces.
fn kubectl(site: &Site, arguments: &[&str]) -> String {
    let shown = site
        .cluster
        .kubectl(&[&["-n", NAMESPACE], arguments].concat());
    Vec::from_iter(shown.split_whitespace()).join(" ")
}

#[track_caller]
fn wait_for_ledger_row(site: &Site, words: &str) {
    wait_until(&format!("kubectl to show {words:?}"), || {
        kubectl(site, &["get", "powerledgers", "-o", "wide"]).contains(words)
    });
}

#[test]
fn a_hold_with_its_next_action_and_the_events_on_the_node() {
    let site = Site::start();
    site.b.hang();
    let _tnr = site.tnr().start();
    let remediation = site.remediate(&site.b, json!({"timeouts": {"boot": "1h"}}));
    remediation.wait_for_hold("StillBooting");
    let table = kubectl(&site, &["get", "tnr"]);
    let start = "NAME NODE PHASE ATTEMPTS REASON AGE node-b node-b Holding 0 StillBooting";
    assert!(table.starts_with(start), "{table}");
    let due = remediation.get()["status"]["nextActionTime"].take();
    let wide = kubectl(&site, &["get", "tnr", "-o", "wide"]);
    assert_mentions(&wide, &["NEXT ACTION", due.as_str().unwrap()]);

    remediation.delete();
    wait_until("the Node's Events", || {
        let described = kubectl(&site, &["describe", "node", NODE_B]);
        ["IncidentStarted", "IncidentEnded"]
            .iter()
            .all(|it| described.matches(it).count() == 1)
    });
}

#[test]
fn a_bmc_that_fails_its_probe() {
    let site = Site::start();
    site.b.bmc.set_account(USERNAME, "rotated");
    let _tnr = site.tnr().start();
    wait_for_ledger_row(&site, "cluster 1/2");
}

#[test]
fn the_readiness_of_a_site_as_its_second_replica_starts() {
    let site = Site::start();
    add_checker(&site);
    let _first = site.tnr().start();
    wait_for_ledger_row(&site, "2/2 false NoReplica");
    let _second = site.tnr().on_node(NODE_B).start();
    wait_for_ledger_row(&site, "2/2 true Covered");
    report(&site.tnr(), &["--strict"], Verdict::Pass);
}

#[test]
fn an_attempt_and_what_it_owes_while_tnr_remediate_follows_it() {
    let site = Site::start();
    site.b.hang();
    let _tnr = site.tnr().start();
    wait_for_probes(&site, "2/2");
    refuse_power_on(&site.b);
    create_template(&site, "power-cycle", &long_timeouts());
    let launcher = site.tnr().admin();
    let command = Process::spawn(&launcher.command(&["remediate", NODE_B, "--yes"]));
    wait_until("the phase", || command.log().contains("PoweringOn"));
    assert!(!command.log().contains("Go ahead?"));
    let table = kubectl(&site, &["get", "powerledgers"]);
    let start = "NAME BMCS READY NODE PHASE DRIVER READY REASON PROBED AGE cluster 2/2 node-b PoweringOn node-a";
    assert!(table.starts_with(start), "{table}");
    // The manual's query for what is owed.
    let owed = |field| {
        let query = format!("-o=jsonpath={{.items[*].status.nodes.*.owed.{field}}}");
        kubectl(&site, &["get", "powerledgers", "-A", &query])
    };
    wait_until("the BMC's refusal to show", || {
        owed("problem").contains("500")
    });
    assert_ne!(owed("since"), "");

    // Ending the command changes nothing.
    drop(command);
    site.b.bmc.clear_faults();
    wait_until("nothing to be owed", || {
        site.ledger()["nodes"][NODE_B]["owed"].is_null()
    });
    assert_eq!(owed("since"), "");
    let history = site.ledger()["history"].take();
    assert!(history.to_string().contains("ForceOff"), "{history}");
    let described = kubectl(&site, &["describe", "powerledger"]);
    assert_mentions(&described, &[text(&history[0]["message"])]);
}
