//! One command for every context of a kubeconfig. `real/scenarios/kubeconfigs.rs` has the kinds of kubeconfig.

use std::time::Duration;

use serde_json::Value;

use super::host_services::covered_site;
use crate::harness::bmc::USERNAME;
use crate::harness::json::{items, joined_kubeconfig, text};
use crate::harness::{
    Cluster, ControlPlane, Launcher, NAMESPACE, Outage, Site, assert_mentions, pass, time,
};
use crate::scenarios::case::{PAUSED, cordon};

fn launcher(site: &Site, contexts: &[(&str, &ControlPlane)]) -> Launcher {
    let parts = contexts.iter().map(|(name, plane)| {
        (
            *name,
            plane.kubeconfig_for(&plane.api.url, &plane.api.token, NAMESPACE),
        )
    });
    site.tnr().with_kubeconfig(joined_kubeconfig(parts))
}

/// The JSON of a command for all contexts. Its `ok` must agree with the exit status.
#[track_caller]
fn rows(launcher: &Launcher, command: &[&str]) -> Vec<Value> {
    let output = launcher.output(&[command, &["--all-contexts", "-o", "json"]].concat());
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(result["ok"], output.status.success());
    items(&result["contexts"]).to_vec()
}

fn silent() -> ControlPlane {
    let plane = ControlPlane::start();
    plane.set_outage(Some(Outage::Silent));
    plane
}

#[test]
fn each_context_has_a_row_the_worst_first_and_a_silent_one_delays_no_other() {
    let [ready, paused, cordoned, dead, hidden] = [(); 5].map(|()| covered_site());
    for (site, _) in [&paused, &hidden] {
        site.api.annotate(&site.ledger_path(), PAUSED, Some("work"));
    }
    cordon(&cordoned.0, true);
    hidden.0.b.bmc.set_account(USERNAME, "rotated");
    pass(Duration::from_mins(6));
    dead.1.iter().for_each(|it| it.kill());
    pass(Duration::from_secs(15));
    let (empty, silent) = (ControlPlane::start(), [silent(), silent(), silent()]);
    let contexts: [(&str, &ControlPlane); 9] = [
        ("a-ready", &ready.0.cluster),
        ("b-paused", &paused.0.cluster),
        ("c-cordoned", &cordoned.0.cluster),
        ("d-dead", &dead.0.cluster),
        ("e-paused-without-bmc", &hidden.0.cluster),
        ("f-empty", &empty),
        ("g-silent", &silent[0]),
        ("h-silent", &silent[1]),
        ("i-silent", &silent[2]),
    ];
    let all = launcher(&ready.0, &contexts);
    let began = time::Instant::now();
    let rows = rows(&all, &["check"]);
    assert!(began.elapsed() < Duration::from_secs(13));
    let in_short = |row: &Value| {
        ["context", "state", "reason"]
            .map(|it| text(&row[it]))
            .join(" ")
    };
    assert_eq!(
        Vec::from_iter(rows.iter().map(in_short)),
        [
            "g-silent NoAnswer ApiDown",
            "h-silent NoAnswer ApiDown",
            "i-silent NoAnswer ApiDown",
            "c-cordoned NotReady NodeCordoned",
            "d-dead NotReady NoReplica",
            "e-paused-without-bmc NotReady BmcUnavailable",
            "f-empty NotReady NotInstalled",
            "b-paused Paused Paused",
            "a-ready Ready Covered",
        ]
    );
    assert_eq!(rows[4]["nodes"]["node-a"]["hostOff"]["reason"], "NoReplica");
    let (_, printed) = all.run(&["check", "--all-contexts"]);
    println!("{printed}");
    assert_mentions(&printed, &["NO ANSWER", "1 of 9 contexts are ready."]);

    let passes = |contexts: &[(&str, &ControlPlane)], flags: &[&str]| {
        launcher(&ready.0, contexts)
            .run(&[&["check", "--all-contexts"], flags].concat())
            .0
    };
    assert!(passes(&contexts[..1], &["--strict"]) && passes(&contexts[..2], &[]));
    assert!(!passes(&contexts[..2], &["--strict"]) && !passes(&[], &[]));
    for failing in &contexts[2..7] {
        assert!(!passes(&[contexts[0], *failing], &[]), "{}", failing.0);
    }
}

#[test]
fn every_site_that_answers_is_paused_and_resumed() {
    let [(one, _first), (other, _second)] = [(); 2].map(|()| covered_site());
    let silent = silent();
    let plane = |cluster: &Cluster| ControlPlane::clone(cluster);
    let planes = [plane(&one.cluster), plane(&other.cluster)];
    let contexts = [
        ("one", &planes[0]),
        ("other", &planes[1]),
        ("silent", &silent),
    ];
    let pause_of =
        |site: &Site| site.api.get(&site.ledger_path())["metadata"]["annotations"][PAUSED].take();
    let results = |rows: Vec<Value>| {
        Vec::from_iter(
            rows.iter()
                .map(|it| format!("{} {}", text(&it["context"]), it["ok"])),
        )
    };
    other
        .api
        .annotate(&other.ledger_path(), PAUSED, Some("open lid"));

    let paused = rows(
        &launcher(&one, &contexts),
        &["pause", "--for=2d", "--reason=updates"],
    );
    assert!(text(&paused[0]["message"]).starts_with("not paused"));
    assert_eq!(results(paused), ["silent false", "one true", "other true"]);
    assert_eq!(
        [pause_of(&one), pause_of(&other)],
        ["updates", "open lid; updates"]
    );

    let answering = launcher(&one, &contexts[..2]);
    assert_eq!(
        results(rows(&answering, &["resume", "--reason=updates"])),
        ["other false", "one true"]
    );
    let (passed, printed) = answering.run(&["resume", "--all-contexts"]);
    assert!(
        passed && printed.contains("2 of 2 contexts are done."),
        "{printed}"
    );
    assert!(pause_of(&one).is_null() && pause_of(&other).is_null());
}
