//! `tnr pause` and `tnr resume` at a site. `fleet/secret_sites.rs` has them with a hub.

use std::time::Duration;

use serde_json::{Value, json};

use super::host_services::{Services, covered_site, strict_check};
use crate::harness::api::path;
use crate::harness::json::{text, timestamp};
use crate::harness::{
    NAMESPACE, NODE_A, NODE_B, Site, assert_mentions, each_case, pass, stays, time, wait_until,
    wait_within,
};
use crate::scenarios::case::{HARD_CYCLE, PAUSED, healthy_site, refuse_power_on};

const UNTIL: &str = "remediation.twonode.io/paused-until";

#[track_caller]
fn succeeds(site: &Site, arguments: &[&str]) -> String {
    let (passed, printed) = site.tnr().run(arguments);
    assert!(passed, "{printed}");
    printed
}

fn annotations(site: &Site, path: &str) -> Value {
    site.api.get(path)["metadata"]["annotations"].take()
}

#[test]
fn a_pause_holds_until_its_end_leaves_nothing_behind_and_is_in_the_history() {
    each_case([None, Some(NODE_B)], |node| {
        let (site, _replicas) = covered_site();
        let object = node.map_or(site.ledger_path(), |_| site.b.node_path());
        let mut arguments = vec!["pause", "--for", "0h20m", "--reason", "new\nmemory"];
        arguments.extend(node);
        let end = time::now() + Duration::from_mins(20);
        assert_mentions(
            &succeeds(&site, &arguments),
            &[&timestamp(end), "has seen the pause"],
        );
        assert_eq!(annotations(&site, &object)[PAUSED], "new memory");
        let (passed, printed) = strict_check(&site);
        assert!(
            !passed && printed.contains(&format!("until {}: new memory.", timestamp(end))),
            "{printed}"
        );

        site.b.stay_off();
        stays(Duration::from_mins(19), "no request", || {
            site.b.resets().is_empty()
        });
        wait_within(Duration::from_secs(70), "the power-on", || {
            site.b.resets().pop()
        });
        wait_until("the annotations to go", || {
            let left = annotations(&site, &object);
            left[PAUSED].is_null() && left[UNTIL].is_null()
        });
        wait_until("the end of the pause", || {
            site.ledger()["pauses"][0]["endedAt"].is_string()
        });
        let history = succeeds(&site, &["history"]);
        assert_mentions(
            &history,
            &[node.unwrap_or("The site"), ": Paused for ", "(new memory)"],
        );
        assert_eq!(site.ledger()["pauses"].as_array().unwrap().len(), 1);
    });
}

#[test]
fn a_pause_that_cannot_be_understood_still_pauses_and_the_check_says_why() {
    let cases = [
        (
            Some("work"),
            Some("tomorrow"),
            "\"tomorrow\", which is not a time",
        ),
        (
            Some("work"),
            Some("2020-01-01 10:00"),
            "which is not a time",
        ),
        (None, Some("4h"), "\"4h\", which is not a time"),
        (Some("False"), None, "\"False\" pauses like any other"),
    ];
    each_case(cases, |(reason, until, words)| {
        let (site, _replicas) = covered_site();
        site.api.annotate(&site.ledger_path(), PAUSED, reason);
        site.api.annotate(&site.ledger_path(), UNTIL, until);
        let (_, printed) = strict_check(&site);
        let warning = printed.lines().find(|it| it.starts_with("Warning"));
        assert_mentions(warning.unwrap_or_default(), &[words]);
        site.b.stay_off();
        stays(Duration::from_mins(3), "no request", || {
            site.b.resets().is_empty()
        });
        succeeds(&site, &["resume"]);
        site.b.wait_for_resets(&["On"]);
    });
}

#[test]
fn it_returns_only_once_an_owed_power_on_has_been_sent() {
    let site = healthy_site();
    site.b.hang();
    refuse_power_on(&site.b);
    let _tnr = site.tnr().start();
    site.remediate(&site.b, json!({}));
    site.b.wait_for_resets(HARD_CYCLE);

    let (passed, printed) = site.tnr().run(&["pause", NODE_B, "--timeout=90s"]);
    assert!(
        !passed && printed.contains("NOT SAFE YET: tnr is in the midst"),
        "{printed}"
    );
    succeeds(&site, &["pause", NODE_A]);
    let waiting = site.tnr().spawn_command(&["pause"]);
    stays(Duration::from_mins(2), "it waits", || {
        waiting.exit_status().is_none()
    });
    site.b.bmc.clear_faults();
    assert!(waiting.wait_for_exit().success());
    assert!(site.ledger()["nodes"][NODE_B]["owed"].is_null());
}

#[test]
fn it_waits_for_the_rescue_that_could_switch_the_host() {
    let (site, _replicas) = covered_site();
    let mut services = Services::start(&site.api);
    let waiting = site
        .tnr()
        .spawn_command(&["pause", NODE_B, "--for=4h", "-o", "json"]);
    // Neither the host's own service nor a shorter pause will do.
    let shorter = json!({"paused": true, "pausedUntil": time::now() + Duration::from_hours(1)});
    services.change("rescue", NODE_B, &json!({"paused": true}));
    services.change("rescue", NODE_A, &shorter);
    services.run_for(70);
    let output = waiting.wait_for_output();
    let outcome: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(!output.status.success() && outcome["ok"] == false);
    assert_mentions(
        text(&outcome["problems"][0]),
        &["tnr-rescue on node-a", "/var/lib/tnr/hold"],
    );

    let waiting = site.tnr().spawn_command(&["pause", NODE_B, "--for=4h"]);
    services.change(
        "rescue",
        NODE_A,
        &json!({"pausedUntil": time::now() + Duration::from_hours(5)}),
    );
    services.run_for(10);
    assert!(waiting.wait_for_exit().success());
}

#[test]
fn without_a_controller_it_says_what_has_not_seen_the_pause() {
    let (site, replicas) = covered_site();
    drop(replicas);
    let (passed, printed) = site.tnr().run(&["pause"]);
    assert!(
        !passed && printed.contains("has not noted the pause"),
        "{printed}"
    );
    assert!(text(&annotations(&site, &site.ledger_path())[PAUSED]).starts_with("requested by "));
}

#[test]
fn nobody_shortens_or_ends_another_pause_by_accident() {
    let (site, _replicas) = covered_site();
    for (first, second) in [("--for=1h", "--for=2h"), ("--for=2h", "--for=1h")] {
        for (finished, other) in [("open lid", "updates"), ("updates", "open lid")] {
            let end = timestamp(time::now() + Duration::from_hours(2));
            succeeds(&site, &["pause", first, "--reason=open lid"]);
            let printed = succeeds(&site, &["pause", second, "--reason=updates"]);
            assert_mentions(&printed, &["paused already", "open lid; updates"]);
            let (passed, printed) = site.tnr().run(&["resume", "--reason", finished]);
            assert!(!passed && printed.contains("STILL PAUSED"), "{printed}");
            let left = annotations(&site, &site.ledger_path());
            assert!(
                left[PAUSED] == other && text(&left[UNTIL]) >= end.as_str(),
                "{left}"
            );
            succeeds(&site, &["resume", "--reason", other]);
        }
    }

    succeeds(&site, &["pause"]);
    succeeds(&site, &["pause", NODE_B]);
    let (passed, printed) = site.tnr().run(&["resume"]);
    assert!(
        !passed && printed.contains("tnr resume node-b"),
        "{printed}"
    );
    succeeds(&site, &["resume", NODE_B]);
    assert!(strict_check(&site).0);
}

#[test]
fn a_script_that_overwrites_the_reason_does_not_inherit_the_end() {
    let (site, _replicas) = covered_site();
    succeeds(&site, &["pause", NODE_B, "--for=2m"]);
    site.api
        .annotate(&site.b.node_path(), PAUSED, Some("script"));
    site.b.stay_off();
    stays(Duration::from_mins(6), "no request", || {
        site.b.resets().is_empty()
    });
    site.api.annotate(&site.b.node_path(), PAUSED, None);
    site.b.wait_for_resets(&["On"]);
}

#[test]
fn the_pause_of_another_installation_holds_a_worker_even_if_it_runs_dry() {
    let site = healthy_site();
    let paused = site.tnr().args(&["--dry-run", "--paused=work"]).start();
    wait_until("the Nodes' records", || {
        [&site.a, &site.b]
            .iter()
            .all(|it| it.power_record()["pauses"][0]["reason"] == "work")
    });
    paused.kill();
    for host in [&site.a, &site.b] {
        let mut record = host.power_record();
        record["pauses"] = json!([{"name": "sites/edge", "uid": "another"}]);
        let key = "remediation.twonode.io/power-record";
        site.api
            .annotate(&host.node_path(), key, Some(&record.to_string()));
    }
    let worker = site.add_worker("worker");
    worker.hang();
    let _tnr = site.tnr().start();
    let remediation = site.remediate(&worker, json!({"pacemaker": "OptionalForWorkers"}));
    assert_mentions(&remediation.wait_for_hold("Paused"), &["sites/edge"]);
}

#[test]
fn a_host_whose_rescue_has_no_lease_has_not_seen_the_pause() {
    let (site, _replicas) = covered_site();
    assert_mentions(
        &succeeds(&site, &["pause"]),
        &["No host reports the service tnr-rescue"],
    );
    let mut services = Services::start(&site.api);
    services.change("rescue", NODE_A, &json!({"paused": true}));
    services.stop("rescue", NODE_B);
    let lease = format!("tnr-rescue-{NODE_B}");
    site.api
        .delete(&path("coordination.k8s.io/v1", "Lease", NAMESPACE, &lease));
    let waiting = site.tnr().spawn_command(&["pause"]);
    services.run_for(70);
    let output = waiting.wait_for_output();
    assert!(!output.status.success());
    assert_mentions(
        &String::from_utf8_lossy(&output.stdout),
        &["tnr-rescue on node-b"],
    );
}

#[test]
fn a_replica_whose_clock_is_ahead_does_not_end_a_pause() {
    let (site, replicas) = covered_site();
    succeeds(&site, &["pause", "--for=1h"]);
    replicas[1].set_clock_error(jiff::SignedDuration::from_hours(2));
    site.b.stay_off();
    stays(Duration::from_mins(3), "the pause", || {
        annotations(&site, &site.ledger_path())[PAUSED].is_string() && site.b.resets().is_empty()
    });
}

#[test]
fn the_flag_pauses_from_the_first_moment_and_ends_with_a_rollout() {
    let site = healthy_site();
    site.b.stay_off();
    let remediation = site.remediate(&site.b, json!({}));
    let paused = site.tnr().args(&["--paused=change 4711"]).start();
    assert_mentions(
        &remediation.wait_for_hold("Paused"),
        &["--paused: change 4711"],
    );
    pass(Duration::from_secs(15));
    assert_eq!(site.a.power_record()["pauses"][0]["reason"], "change 4711");
    let (passed, printed) = site.tnr().run(&["resume"]);
    assert!(!passed && printed.contains("paused=false"), "{printed}");
    assert_eq!(site.b.resets(), [""; 0]);

    paused.kill();
    let _tnr = site.tnr().start();
    site.b.wait_for_resets(&["On"]);
    wait_until("the history", || {
        site.ledger()["pauses"][0]["endedAt"].is_string()
    });
    wait_until("the Node's record", || {
        site.a.power_record()["pauses"].is_null()
    });
}

#[test]
fn bad_input_changes_nothing_and_names_the_cause() {
    let (site, _replicas) = covered_site();
    for (arguments, words) in [
        (&["pause", "node-c"][..], "there is no Node node-c"),
        (&["pause", "--for", "4"], "such as 90m, 1h30m or 2d"),
        (&["pause", "--for", "-4h"], "between 1s and 365d"),
        (&["pause", "-n", "default"], "default"),
        (
            &["resume", "--cluster", "sites/nowhere"],
            "there is no site sites/nowhere",
        ),
    ] {
        let (passed, printed) = site.tnr().admin().run(arguments);
        assert!(!passed && printed.contains(words), "{printed}");
    }
    assert!(annotations(&site, &site.ledger_path())[PAUSED].is_null());
}
