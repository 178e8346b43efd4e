//! `tnr history`, the Events on a Node, and `tnr remediate --now`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::commands::remediate::{assert_fails, spawn, wait_for_line};
use crate::harness::api::collection_path;
use crate::harness::check::installed;
use crate::harness::examples::create_template;
use crate::harness::json::{items, text};
use crate::harness::{NAMESPACE, NODE_A, NODE_B, Remediation, Site, wait_until, wait_within};
use crate::scenarios::case::{cordon, hang_lately};

fn history(site: &Site, arguments: &[&str]) -> String {
    let output = site.tnr().output(&[&["history"], arguments].concat());
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn incidents(site: &Site) -> Vec<Value> {
    let printed: Value = serde_json::from_str(&history(site, &["-o", "json"])).unwrap();
    items(&printed["incidents"]).to_vec()
}

fn wait_for_events_on_node_b(site: &Site) {
    wait_until("the Node's Events", || {
        let mut events = site.api.list("/api/v1/events");
        events.retain(|it| {
            it["involvedObject"]["kind"] == "Node" && it["involvedObject"]["name"] == NODE_B
        });
        ["IncidentStarted", "IncidentEnded"]
            .iter()
            .all(|reason| events.iter().filter(|it| it["reason"] == *reason).count() == 1)
    });
}

#[test]
fn an_incident_is_told_after_its_remediation_and_its_events_are_gone() {
    let (site, _tnr) = installed();
    assert_eq!(history(&site, &[]), "No incident is on record.\n");
    cordon(&site, true);
    site.b.hang();
    let remediation = site.remediate(&site.b, json!({}));
    remediation.wait_for_hold("NodeCordoned");
    let open = history(&site, &[NODE_B]);
    assert!(
        open.contains("open for 30m") && open.contains("so far"),
        "{open}"
    );
    site.b.hang_on_boot(1);
    remediation.annotate("remediation.twonode.io/waive-boot", Some("1"));
    cordon(&site, false);
    remediation.wait_for_phase("Booting");
    site.b.recover();
    remediation.wait_until_gone();
    wait_for_events_on_node_b(&site);
    site.api
        .delete(&collection_path("v1", "Event", Some(NAMESPACE)));

    let timeline = history(&site, &[]);
    let mut rest = &timeline[..];
    for words in [
        "Recovered after 32m",
        "Pacemaker fenced the node",
        "The Node became unhealthy",
        "A remediation, by somebody",
        "NodeCordoned",
        "Status.Health is Warning, and BootProgress is MemoryInitializationStarted",
        "Sent ForceOff",
        "Sent On",
        "Booting",
        "The node has recovered",
    ] {
        let (_, after) = rest
            .split_once(words)
            .unwrap_or_else(|| panic!("{words} in\n{timeline}"));
        rest = after;
    }
    let [incident] = &incidents(&site)[..] else {
        panic!("{timeline}")
    };
    let mut waits = items(&incident["entries"])
        .iter()
        .filter(|it| it["wait"] == true);
    assert!(waits.all(|it| it["endedAt"].is_string()), "{incident}");

    assert_eq!(history(&site, &[NODE_A]), "No incident is on record.\n");
    for (arguments, cause) in [
        (["history", "node-x"], "knows no node node-x"),
        (
            ["history", "--cluster=edge"],
            "no PowerLedger two-node-remediation/edge",
        ),
    ] {
        let output = site.tnr().output(&arguments);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(cause), "{error}");
    }
}

#[test]
fn a_held_remediation_that_is_deleted_ends_its_incident() {
    let (site, _tnr) = installed();
    cordon(&site, true);
    site.b.hang();
    let remediation = site.remediate(&site.b, json!({}));
    remediation.wait_for_hold("NodeCordoned");
    remediation.delete();
    wait_for_events_on_node_b(&site);
    assert_eq!(incidents(&site)[0]["outcome"]["reason"], "Withdrawn");
}

#[test]
fn now_waives_the_wait_for_boot_for_one_attempt_and_no_other_guard() {
    let (site, _tnr) = installed();
    create_template(&site, "power-cycle", &json!({"maxAttempts": 2}));
    hang_lately(&site.b);
    site.b.hang_on_boot(2);
    let waiting = spawn(&site, &[NODE_B, "--yes"]);
    wait_for_line(&waiting, "StillBooting: node-b may");
    let remediation = Remediation::named(&site.api, NAMESPACE, NODE_B);

    cordon(&site, true);
    let _first = spawn(&site, &[NODE_B, "--now", "--yes"]);
    wait_until("the waiver", || history(&site, &[]).contains("BootWaived"));
    remediation.wait_for_hold("NodeCordoned");
    assert_eq!(site.b.resets(), [""; 0]);
    cordon(&site, false);
    wait_within(Duration::from_mins(2), "the first attempt", || {
        site.b.resets().pop()
    });
    remediation.wait_for_phase("Booting");
    site.wait_for_samples(3);
    assert_eq!(site.b.resets(), ["ForceOff", "On"]);

    let _second = spawn(&site, &[NODE_B, "--now", "--yes"]);
    wait_within(Duration::from_mins(2), "the second attempt", || {
        site.b.resets().get(3).cloned()
    });
    assert_eq!(site.b.resets(), ["ForceOff", "On", "ForceOff", "On"]);
    remediation.wait_for_phase("Booting");
    assert_fails(&site, &[NODE_B, "--now", "--yes"], &["no attempt is left"]);

    let incident = incidents(&site).remove(0);
    let (user, _) = text(&incident["requestedBy"])
        .split_once(", with tnr remediate")
        .unwrap();
    assert_ne!(user, "somebody unknown");
    let timeline = history(&site, &[]);
    for attempt in [1, 2] {
        assert!(
            timeline.contains(&format!("waived for attempt {attempt}: {user} at")),
            "{timeline}"
        );
    }
}
