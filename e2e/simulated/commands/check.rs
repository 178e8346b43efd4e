//! `tnr check`, with the chart's rights unless a test says otherwise.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use crate::harness::api::{cluster_scoped_path, path, path_of};
use crate::harness::bmc::Bmc;
use crate::harness::check::{Verdict, installed, report, wait_for_probes};
use crate::harness::examples::{
    add_checker, as_run, control_plane_machine, example, example_template,
};
use crate::harness::json::{items, merged, text};
use crate::harness::remediation::{by_hand, node_health_check};
use crate::harness::{
    API_VERSION, Host, Launcher, Link, MACHINE_NAMESPACE, Moment, NAMESPACE, NODE_A, NODE_B,
    Remediation, SamplePart, Shape, Site, block_on, pass, time, wait_until,
};
use crate::scenarios::case::site_with_optional_rights;

#[track_caller]
fn node_b(site: &Site, verdict: Verdict) -> Value {
    let mut report = report(&site.tnr(), &[NODE_B], verdict);
    assert_eq!(items(&report["nodes"]).len(), 1);
    report["nodes"][0].take()
}

fn holds(node: &Value) -> Vec<&str> {
    let guards = items(&node["guards"]).iter();
    let holding = guards.filter(|guard| guard["verdict"] == "Holds");
    holding.map(|guard| text(&guard["name"])).collect()
}

/// The lines of the table, with single spaces.
pub fn table(site: &Site) -> Vec<String> {
    let output = site.tnr().output(&["check"]);
    let table = String::from_utf8_lossy(&output.stdout);
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    table.lines().map(squeeze).collect()
}

fn assert_untouched(site: &Site) {
    assert_eq!([site.a.resets(), site.b.resets()].concat(), [""; 0]);
}

#[test]
fn it_shows_each_step_each_guard_and_the_action() {
    let (site, _tnr) = installed();
    let healthy = report(&site.tnr(), &[], Verdict::Pass);
    for (node, host) in items(&healthy["nodes"]).iter().zip([&site.a, &site.b]) {
        assert_eq!(node["name"], host.name);
        for step in [
            "credentials",
            "connection",
            "tls",
            "login",
            "identity",
            "powerState",
        ] {
            assert_eq!(node[step]["ok"], true, "{step}");
        }
        assert_eq!(node["fingerprint"], host.bmc.fingerprint());
        assert_eq!(items(&node["guards"]).len(), 27);
        assert_eq!(holds(node), [""; 0]);
        assert!(text(&node["action"]).contains("gracefully"));
    }
    let (_, printed) = site.tnr().run(&["check", "-v"]);
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let lines = Vec::from_iter(printed.lines().map(words));
    let count = |start: &str| lines.iter().filter(|it| it.starts_with(start)).count();
    for row in ["Power state ok On", "PeerNotVoter ok", "If it failed now"] {
        assert_eq!(count(row), 2, "{row} in {lines:#?}");
    }
    assert_eq!(lines.last().unwrap(), "No failure would be remediated.");
    let password = &site.b.bmc.secret()["password"];
    assert!(!format!("{lines:?}{healthy}").contains(password));

    // A hold that passes by itself is shown, and is no failure.
    site.b.stay_off();
    site.set_condition(SamplePart::Node(NODE_A), "InService", false);
    let held = node_b(&site, Verdict::Pass);
    assert_eq!(holds(&held), ["InMaintenance"]);
    assert_eq!(held["powerState"]["message"], "Off");
    assert_eq!(held["action"], "power the host on");

    let remediation = site.remediate(&site.b, json!({}));
    let why = remediation.wait_for_hold("InMaintenance");
    assert!(table(&site).contains(&format!("Remediation Holding: {why}")));
    assert_untouched(&site);
}

#[test]
fn a_plain_check_of_a_healthy_site_writes_nothing() {
    let (site, _tnr) = installed();
    add_checker(&site);
    let _second = site.tnr().on_node(NODE_B).start();
    pass(Duration::from_mins(1));
    let ledger = site.api.get(&site.ledger_path());
    let link = Link::default();
    let mut write = link.set_breakpoint(Moment::Before, |it| {
        it.bmc.is_none() && it.method != Method::GET
    });
    let launcher = site.tnr().through(&link);
    let check = launcher.spawn_command(&["check"]);
    wait_until("the check to end", || {
        assert!(write.try_take().is_none(), "the check wrote to the API");
        check.exit_status().is_some()
    });
    assert!(check.wait_for_exit().success());
    assert_eq!(site.api.get(&site.ledger_path()), ledger);
}

fn edit_secret(site: &Site, host: &Host, changes: Value) {
    let secret = merged(host.secret(), &json!({"stringData": changes}));
    site.api.delete(&path_of(&secret));
    site.api.create(&secret);
}

#[test]
fn it_names_the_step_at_which_a_bmc_fails() {
    let (site, _tnr) = installed();
    let failure = |step: &str| {
        let node = node_b(&site, Verdict::Fail);
        assert_eq!(node[step]["ok"], false, "{node:#}");
        (text(&node[step]["message"]).to_owned(), node)
    };

    site.api.delete(&path_of(&site.b.secret()));
    let (message, _) = failure("credentials");
    assert!(message.contains("fencing-credentials-node-b"), "{message}");

    // Nothing listens there once this BMC has been dropped.
    let address = block_on(Bmc::start()).address();
    edit_secret(&site, &site.b, json!({"address": address}));
    let (message, refused) = failure("connection");
    assert!(
        message.contains("refused") && refused["tls"].is_null(),
        "{message}"
    );

    edit_secret(&site, &site.b, json!({"ca.crt": null}));
    let (_, untrusted) = failure("tls");
    assert!(untrusted["login"].is_null());
    let pinned = json!({"ca.crt": null, "fingerprint": untrusted["fingerprint"]});
    edit_secret(&site, &site.b, pinned);
    node_b(&site, Verdict::Pass);

    edit_secret(&site, &site.b, json!(site.a.bmc.secret()));
    let (message, wrong_host) = failure("identity");
    assert!(message.contains(&site.a.bmc.host().uuid()), "{message}");
    assert_eq!(holds(&wrong_host), ["WrongMachine"]);

    edit_secret(&site, &site.b, json!({"password": "last-year's"}));
    for _ in 0..3 {
        failure("login");
    }
    let failed_logins = site.b.bmc.failed_logins().len();
    assert!(failed_logins <= 2, "repeating it would lock the account");
    assert!(table(&site).iter().any(|it| it.starts_with("Login FAILS")));
    assert_untouched(&site);
}

#[test]
fn it_fails_where_nothing_could_ever_be_remediated() {
    let site = Site::start();
    let never_ran = report(&site.tnr(), &[], Verdict::Fail);
    assert!(never_ran["findings"].to_string().contains("never run"));

    let _tnr = site.tnr().start();
    wait_for_probes(&site, "2/2");
    let misspelt = report(&site.tnr(), &["node-c"], Verdict::Fail);
    assert_eq!(holds(&misspelt["nodes"][0]), ["NodeUnknown"]);

    site.publish_as(None);
    let sample = cluster_scoped_path(Shape::V1.api_version(), "PacemakerCluster", "cluster");
    site.api.delete(&sample);
    assert!(holds(&node_b(&site, Verdict::Fail)).contains(&"PacemakerUnknown"));
}

#[track_caller]
pub fn assert_finding(launcher: &Launcher, verdict: Verdict, words: &str) {
    let findings = report(launcher, &[NODE_B], verdict)["findings"].to_string();
    assert!(findings.contains(words), "{words} in {findings}");
}

#[test]
fn it_finds_checkers_that_would_not_ask_or_not_be_heard() {
    let (site, _tnr) = installed();
    let pod = site.tnr();
    let admin = site.tnr().admin();
    assert_finding(&pod, Verdict::Pass, "No health checker");

    control_plane_machine(&site, &site.b);
    let checker = example("openshift-machinehealthcheck");
    let checker = path_of(&site.api.create(&as_run(checker)));
    assert_finding(&pod, Verdict::Fail, "power-cycle does not exist");
    site.api.create(&example_template(MACHINE_NAMESPACE));
    assert_eq!(
        report(&admin, &[NODE_B], Verdict::Pass)["findings"],
        json!([])
    );

    for (spec, verdict, words) in [
        (
            json!({"maxUnhealthy": "40%"}),
            Verdict::Fail,
            "never remediate",
        ),
        (json!({"maxUnhealthy": "100%"}), Verdict::Pass, "both nodes"),
        (
            json!({"remediationTemplate": null}),
            Verdict::Fail,
            "deletes Machines",
        ),
    ] {
        site.api.patch(&checker, &json!({"spec": spec}));
        assert_finding(&pod, verdict, words);
    }
    site.api.delete(&checker);

    let usual = merged(node_health_check(), &json!({"spec": {"minHealthy": "51%"}}));
    site.api.create(&as_run(usual.clone()));
    assert_finding(&pod, Verdict::Fail, "minHealthy: 51%");
    site.api.delete(&path_of(&usual));

    let elsewhere = json!({"metadata": {"namespace": "default"}});
    site.api
        .create(&merged(by_hand(NODE_B, &json!({})), &elsewhere));
    assert_finding(
        &admin,
        Verdict::Fail,
        "default/node-b is in a namespace that nobody",
    );
    assert_finding(&pod, Verdict::Pass, "may not list them");
}

#[test]
fn it_judges_by_the_triggers_template_and_fails_without_it() {
    let site = site_with_optional_rights();
    let pod = site.tnr();
    let triggering = pod.clone().args(&["--trigger-template=gentle"]).start();
    wait_until("the probes and the flags", || {
        let ledger = site.ledger();
        ledger["bmcsReady"] == "2/2" && ledger["triggerTemplate"] == "gentle"
    });
    let usual = &example("template");
    site.api.create(usual);
    assert_finding(&pod, Verdict::Fail, "The trigger points at no template");

    let never = json!({"template": {"spec": {"liveMember": "Never"}}});
    let gentle = json!({"metadata": {"name": "gentle"}, "spec": never});
    site.api.create(&merged(usual.clone(), &gentle));
    let checked = report(&site.tnr().admin(), &[NODE_B], Verdict::Pass);
    assert_eq!(checked["findings"], json!([]));
    assert_eq!(holds(&checked["nodes"][0]), ["LiveMember"]);

    drop(triggering);
    let _without_trigger = pod.start();
    wait_until("the new flags", || {
        site.ledger()["triggerTemplate"].is_null()
    });
    assert_finding(&pod, Verdict::Pass, "No health checker or trigger");
}

#[test]
fn text_in_an_annotation_or_the_ledger_stays_text() {
    let (site, tnr) = installed();
    let forged = "\u{1b}[2J\nforged\u{202e}".repeat(10_000);
    let annotations = json!({"remediation.medik8s.io/node-name": forged});
    let metadata = json!({"metadata": {"annotations": annotations}});
    let remediation =
        Remediation::create(&site.api, &merged(by_hand(NODE_B, &json!({})), &metadata));
    let message = remediation.wait_for_hold("NodeUnknown");
    assert!(message.contains("is not the name of a Node"), "{message}");
    let now = time::now();
    let incident =
        json!({"node": NODE_B, "failedAt": now, "requestedAt": now, "requestedBy": forged});
    let ledger = path(API_VERSION, "PowerLedger", NAMESPACE, "cluster");
    site.api
        .patch_status(&ledger, &json!({"incidents": [incident]}));
    wait_until("the metric", || {
        tnr.metric("tnr_remediation_held", &[]).is_some()
    });

    let mut outputs = vec![message, tnr.log(), tnr.metrics_text()];
    for command in ["check", "history"] {
        for form in ["table", "json"] {
            let output = site.tnr().output(&[command, "-o", form]).stdout;
            let output = String::from_utf8(output).unwrap();
            assert!(output.contains("forged"), "{output}");
            outputs.push(output);
        }
    }
    for output in outputs {
        assert!(output.lines().all(|line| line.len() < 2200));
        assert!(!output.contains(['\u{1b}', '\u{202e}']) && !output.contains("\nforged"));
    }
}

#[test]
fn a_secret_that_the_chart_gave_no_right_to_names_the_value() {
    let (site, _tnr) = installed();
    let worker = site.add_worker("node-c");
    site.api.delete(&path_of(&worker.secret()));
    let checked = report(&site.tnr(), &["node-c"], Verdict::Fail);
    let message = text(&checked["nodes"][0]["credentials"]["message"]);
    assert!(message.contains("openshift.nodeNames"), "{message}");
}
