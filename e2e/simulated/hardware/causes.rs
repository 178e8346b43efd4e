//! The cause of an incident, from the BMC to the history, the Events and the metrics.

use std::time::Duration;

use serde_json::json;

use super::case::*;
use crate::fleet::management::Management;
use crate::harness::json::{condition, text};
use crate::harness::{NAMESPACE, NODE_B, stays, wait_for, wait_until};

#[track_caller]
fn assert_second_failure_has_no_cause(probed: &ProbedSite) {
    probed.site.b.stay_off();
    let remediation = probed.site.remediate(&probed.site.b, json!({}));
    remediation.wait_until_gone();
    assert_cause(&probed.concluded(1)["cause"], "unknown", "nothing new");
}

#[test]
fn the_cause_is_told_wherever_the_incident_is() {
    let probed = ProbedSite::start(|bmc| bmc.write_log("Critical", FAN));
    let cause = probed.cause_after(|bmc| {
        bmc.write_log("Critical", "Machine check exception in processor 2");
        bmc.write_log("Critical", DIMM);
        bmc.write_log("Critical", "All links are down in adapter 1");
    });
    assert_cause(&cause, "memory", DIMM);

    let history = probed.history(&[]);
    assert_eq!(
        Vec::from_iter(history.lines().skip(1).take(3)),
        [
            "  Likely cause: memory. Uncorrectable memory error in DIMM 4",
            "  Host: Simulated 100, serial number SIM0001",
            "  Also logged: Machine check exception in processor 2",
        ]
    );
    assert!(
        !history.contains(FAN) && !history.contains("links"),
        "{history}"
    );
    let incident = probed.incidents().remove(0);
    assert_eq!(incident["host"]["serialNumber"], "SIM0001");
    for reason in ["IncidentCause", "IncidentEnded"] {
        assert_mentions(
            &probed.node_event(reason),
            &["Likely cause: memory", DIMM, "SIM0001"],
        );
    }
    let counted = |cause| {
        probed
            .tnr
            .metric("tnr_incidents_total", &[("cause", cause)])
    };
    assert_eq!(
        [counted("memory"), counted("unknown")],
        [Some(1.0), Some(0.0)]
    );

    // The same entries explain nothing the next time.
    pass(Duration::from_mins(2));
    assert_second_failure_has_no_cause(&probed);
}

#[test]
fn a_fault_that_only_the_next_boot_logs_is_found_for_a_host_that_was_only_powered_on() {
    let probed = ProbedSite::start(|_| ());
    probed.site.b.stay_off();
    let remediation = probed.site.remediate(&probed.site.b, json!({}));
    wait_until("the first reading", || {
        probed.site.ledger()["incidents"][0]["cause"].is_object()
    });
    probed.bmc().write_log("Critical", DIMM);
    remediation.wait_until_gone();
    assert_cause(&probed.concluded(0)["cause"], "memory", DIMM);
    assert_eq!(probed.site.b.resets(), ["On"]);
}

#[test]
fn an_exhausted_remediation_names_the_cause() {
    let probed = ProbedSite::start(|_| ());
    probed.bmc().write_log("Critical", FAN);
    probed.site.b.hang();
    probed.site.b.hang_on_boot(u32::MAX);
    let spec = json!({"maxAttempts": 1, "timeouts": {"boot": "2m"}});
    let exhausted = probed
        .site
        .remediate(&probed.site.b, spec)
        .wait_for_phase("Exhausted");
    let message = text(&condition(&exhausted, "Succeeded")["message"]);
    assert_mentions(
        message,
        &["1 of 1 attempts", "Likely cause: thermal", FAN, "SIM0001"],
    );
    assert_eq!(probed.history(&[]).matches(FAN).count(), 1);
}

#[test]
fn a_part_that_has_got_worse_is_the_cause_if_the_log_names_none() {
    let set_supply = |bmc: &Bmc, health: &str| {
        let supplies = json!([
            {"Name": "PSU1", "Status": {"Health": "Warning", "State": "Absent"}},
            {"Name": "PSU2", "Status": {"Health": health, "State": "Enabled"}},
        ]);
        bmc.serve(
            &format!("{CHASSIS}/Power"),
            json!({"PowerSupplies": supplies}),
        );
        set_in_system(bmc, "Status", json!({"Health": health}));
    };
    let probed = ProbedSite::start(|bmc| set_supply(bmc, "OK"));
    let labels = [
        ("ledger", &*format!("{NAMESPACE}/cluster")),
        ("node", NODE_B),
    ];
    let health = || probed.tnr.metric("tnr_hardware_health", &labels);
    wait_until("the metric", || health() == Some(0.0));
    assert_cause(
        &probed.cause_after(|bmc| set_supply(bmc, "Critical")),
        "power",
        "PSU2",
    );

    // The node is healthy with that part, so it shows in the check and is not blamed again.
    pass(PROBE);
    assert_eq!(health(), Some(2.0));
    let table = probed.site.tnr().output(&["check", NODE_B]).stdout;
    let table = String::from_utf8(table).unwrap();
    let shown = [
        "Simulated 100, serial number SIM0001",
        "PSU2 (power supply): Critical",
        "OSRunning",
    ];
    assert_mentions(&table, &shown);
    assert!(!table.contains("PSU1"), "{table}");
    assert_second_failure_has_no_cause(&probed);
}

#[test]
fn a_host_that_comes_back_after_each_fence_has_an_incident_for_each() {
    let probed = ProbedSite::start(|_| ());
    probed.site.let_pacemaker_fence(true);
    for (night, (kind, message)) in [("memory", DIMM), ("thermal", FAN), ("memory", DIMM)]
        .into_iter()
        .enumerate()
    {
        pass(PROBE);
        probed.bmc().write_log("Critical", message);
        probed.site.b.crash();
        let incident = probed.concluded(night);
        assert_cause(&incident["cause"], kind, message);
        assert_eq!(incident["recoveredByItself"], true);
        assert_eq!(incident["outcome"]["reason"], "Recovered");
    }
    let labels = [
        ("ledger", &*format!("{NAMESPACE}/cluster")),
        ("node", NODE_B),
    ];
    assert_eq!(probed.tnr.metric("tnr_recent_failures", &labels), Some(3.0));
    assert_mentions(
        &probed.history(&[]),
        &["Pacemaker fenced the node", "with no remediation"],
    );
    assert_mentions(&probed.node_event("IncidentCause"), &["Likely cause"]);
    assert!(
        probed
            .site
            .b
            .resets()
            .iter()
            .all(|it| it.starts_with("pacemaker"))
    );

    // Pacemaker goes on publishing those fences for a day.
    probed.tnr.kill();
    let _successor = probed.site.tnr().start();
    stays(PROBE, "no further incident", || {
        probed.site.ledger()["incidents"][3].is_null()
    });
}

#[test]
fn a_fence_that_a_remediation_followed_makes_no_second_incident() {
    let probed = ProbedSite::start(|_| ());
    probed.cause_after(|_| ());
    stays(PROBE, "no further incident", || {
        probed.site.ledger()["incidents"][1].is_null()
    });
}

#[test]
fn two_replicas_read_the_log_and_count_the_incident_once() {
    let probed = ProbedSite::start(|_| ());
    let other = probed.site.tnr().on_node(NODE_B).start();
    assert_cause(
        &probed.cause_after(|bmc| bmc.write_log("Critical", DIMM)),
        "memory",
        DIMM,
    );
    pass(Duration::from_secs(10));
    let counted =
        [&probed.tnr, &other].map(|it| it.metric("tnr_incidents_total", &[("cause", "memory")]));
    assert_eq!(counted.into_iter().flatten().sum::<f64>(), 1.0);
}

#[test]
fn a_management_cluster_finds_the_cause_at_a_remote_site() {
    let management = Management::start();
    let [member, _] = management.members();
    let site = &management.site;
    site.b.bmc.equip();
    site.b.bmc.write_log("Critical", FAN);
    site.b.set_boot_time(Duration::from_secs(20));
    site.let_pacemaker_fence(true);
    management.add_checker("edge", &json!({}));
    let _tnr = management.tnr().start();
    let status = || member.ledger()["status"].take();
    wait_until("a checkup", || {
        status()["nodes"][NODE_B]["hardware"]["baselines"].is_array()
    });

    site.b.bmc.write_log("Critical", DIMM);
    site.b.crash();
    let cause = wait_for("the cause", || {
        status().pointer("/incidents/0/cause").cloned()
    });
    assert_cause(&cause, "memory", DIMM);
    assert_eq!(cause["entries"].as_array().unwrap().len(), 1);
}
