//! From XML to what the controller reads, without an API server.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::addresses::Addresses;
use super::events::events;
use super::status::{ResourceNames, StatusBuilder};
use crate::pacemaker::cib::{self, Cib};
use crate::pacemaker::crm_mon::{CrmStatus, parse, parse_membership};
use crate::pacemaker::{NodeView, fence, read};

/// A sample with the last occurrence of each text replaced, which for a node is node-b's.
fn xml(name: &str, edits: &[(&str, &str)]) -> String {
    let path = format!(
        "{}/e2e/pacemaker/samples/{name}.xml",
        env!("CARGO_MANIFEST_DIR")
    );
    let mut xml = std::fs::read_to_string(path).unwrap();
    for (old, new) in edits {
        let start = xml.rfind(old).expect(old);
        xml.replace_range(start..start + old.len(), new);
    }
    xml
}

/// The status for this report, and the warnings.
fn status(report: &CrmStatus, cib: Option<&Cib>) -> (Value, String) {
    let address = vec!["192.0.2.2".parse().unwrap()];
    let sample = StatusBuilder {
        report,
        at: Timestamp::UNIX_EPOCH,
        cib,
        names: &ResourceNames {
            kubelet: "kubelet".into(),
            etcd: "etcd".into(),
        },
        addresses: &Addresses::from([("node-b".into(), address)]),
    };
    (sample.build(), sample.warnings().join("; "))
}

fn node_b_of_healthy(edits: &[(&str, &str)]) -> (NodeView, String) {
    let report = parse(&xml("healthy", edits)).unwrap();
    let (status, warnings) = status(&report, Some(&Cib::shown_by(&report)));
    let mut view = read(&json!({"status": status})).unwrap();
    (view.nodes.remove(1), warnings)
}

/// Which of node-b's `FencingAvailable` and `FencingHealthy` are True.
fn fencing_conditions(status: &Value) -> String {
    let conditions = status["nodes"][1]["conditions"].as_array().unwrap().iter();
    let holding = conditions.filter(|it| it["status"] == "True");
    let types = holding.filter_map(|it| it["type"].as_str()?.strip_prefix("Fencing"));
    Vec::from_iter(types).join(" ")
}

#[test]
fn fencing_follows_the_levels_the_constraints_and_the_state_of_each_device() {
    let kdump = r#"<primitive id="kdump" class="stonith" type="fence_kdump"><instance_attributes>
        <nvpair name="pcmk_host_list" value="node-a node-b"/></instance_attributes></primitive></resources>"#;
    let kdump_runs = r#"<resource id="kdump" resource_agent="stonith:fence_kdump" role="Started"
        active="true" blocked="false" managed="true" failed="false"><node name="node-a"/></resource></resources>"#;
    let levels = |devices: &[&str]| {
        let level =
            |(n, id)| format!(r#"<fencing-level target="node-b" index="{n}" devices="{id}"/>"#);
        let levels = String::from_iter((1..).zip(devices).map(level));
        format!("<fencing-topology>{levels}</fencing-topology>")
    };
    let ban = |node| {
        format!(
            r#"<constraints><rsc_location id="cli-ban" rsc="node-b_redfish" node="{node}" score="-INFINITY"/></constraints>"#
        )
    };
    let (bmc, failed) = ("node-b_redfish", "failed-fence-device");
    for (sample, section, conditions, warning) in [
        ("healthy", levels(&["kdump", bmc]), "Available Healthy", ""),
        ("healthy", levels(&["gone", bmc]), "Available", ""),
        (
            failed,
            levels(&["kdump", bmc]),
            "",
            "at level 2 node-b_redfish is not started",
        ),
        (failed, String::new(), "", "node-b_redfish is not started"),
        (
            "healthy",
            levels(&["kdump"]),
            "",
            "node-b_redfish is in none of its levels",
        ),
        (
            "healthy",
            ban("node-a"),
            "",
            "kept off node-a by constraint cli-ban",
        ),
        ("healthy", ban("node-b"), "Available Healthy", ""),
    ] {
        let report = parse(&xml(sample, &[("</resources>", kdump_runs)])).unwrap();
        let end = format!("{section}</configuration>");
        let edits = [("</resources>", kdump), ("</configuration>", &end)];
        let cib = cib::parse(&xml("power-loss.cib", &edits)).unwrap();
        let (status, warnings) = status(&report, Some(&cib));
        assert_eq!(fencing_conditions(&status), conditions, "{section}");
        assert!(warnings.contains(warning), "{warnings}");
        assert_eq!(warnings.is_empty(), warning.is_empty(), "{warnings}");
    }
}

#[test]
fn fencing_is_unavailable_while_the_cib_cannot_be_read() {
    let report = parse(&xml("healthy", &[])).unwrap();
    assert_eq!(fencing_conditions(&status(&report, None).0), "");
}

#[test]
fn a_ban_or_a_failed_start_counts_only_on_the_other_node() {
    for (section, warning) in [
        (
            r#"<bans><ban id="moved" resource="node-b_redfish" node="HERE"/></bans><status "#,
            "kept off node-a by constraint moved",
        ),
        (
            r#"<failures><failure op_key="node-b_redfish_start_0" node="HERE"/></failures><status "#,
            "failed to start on node-a",
        ),
    ] {
        let on = |node| node_b_of_healthy(&[("<status ", &section.replace("HERE", node))]);
        let (node, warnings) = on("node-a");
        assert_eq!(node.fencing_available, Some(false));
        assert!(warnings.contains(warning), "{warnings}");
        assert_eq!(on("node-b").0.fencing_available, Some(true));
    }
}

#[test]
fn the_other_names_of_the_ipmi_agent_are_published_as_ipmi() {
    for (agent, method) in [
        ("fence_ilo5", "IPMI"),
        ("fence_idrac", "IPMI"),
        ("fence_imm", "IPMI"),
        ("fence_ipmilanplus", "IPMI"),
        ("fence_redfish", "Redfish"),
    ] {
        let report = parse(&xml("healthy", &[("fence_redfish", agent)])).unwrap();
        let (status, _) = status(&report, Some(&Cib::shown_by(&report)));
        assert_eq!(status["nodes"][1]["fencingAgents"][0]["method"], method);
    }
}

#[test]
fn a_node_is_published_under_the_name_that_the_kubelet_registers() {
    let xml = xml("fenced", &[]).replace(r#"name="node-b""#, r#"name="NODE-B""#);
    let report = parse(&xml).unwrap();
    let (status, _) = status(&report, Some(&Cib::shown_by(&report)));
    assert_eq!(status["nodes"][1]["nodeName"], "node-b");
    assert_eq!(status["nodes"][1]["addresses"][0]["address"], "192.0.2.2");
    assert_eq!(fencing_conditions(&status), "Available Healthy");
    let message = events(&report, Timestamp::MAX).remove(0).message.unwrap();
    assert_eq!(fence(&message).unwrap().target, "node-b");
    assert_eq!(parse_membership(&xml).unwrap().fences[0].target, "NODE-B");
}

#[test]
fn names_and_reasons_from_pacemaker_are_published_clean_and_bounded() {
    let odd = format!("&#10;&#x202e;&#x9b;{}", "x".repeat(200_000));
    let reason = format!(r#"exit-reason="{odd}" completed="#);
    let xml = xml("fenced", &[("completed=", &reason)]).replace("node-b", &format!("node-b{odd}"));
    let report = parse(&xml).unwrap();
    let (status, warnings) = status(&report, Some(&Cib::shown_by(&report)));
    let message = events(&report, Timestamp::MAX).remove(0).message.unwrap();
    for text in [
        status["nodes"][1]["nodeName"].as_str().unwrap(),
        &warnings,
        &message,
    ] {
        assert!(text.contains("node-b xxx") && text.len() < 1000, "{text}");
        assert!(!text.contains(['\n', '\u{202e}', '\u{9b}']));
    }
}

#[test]
fn a_pending_fence_makes_even_an_online_node_unclean() {
    let pending = r#"<fence_history><fence_event action="reboot" target="NODE-B" status="pending"/></fence_history><status "#;
    let (node, _) = node_b_of_healthy(&[("<status ", pending)]);
    assert!(node.online && !node.clean);
}

#[test]
fn fencing_is_unavailable_unless_enabled_with_a_working_device_for_the_node() {
    assert_eq!(node_b_of_healthy(&[]).0.fencing_available, Some(true));
    for (old, new, warning) in [
        (
            r#"stonith-enabled="true""#,
            r#"stonith-enabled="false""#,
            "stonith-enabled is false, so no node can be fenced",
        ),
        (
            "node-b_redfish",
            "node-b2_redfish",
            "no fence device is called node-b_<method> or known to have node-b in pcmk_host_list",
        ),
        (
            "stonith:fence_redfish",
            "ocf:pacemaker:Dummy",
            "no fence device is called node-b_<method> or known to have node-b in pcmk_host_list",
        ),
        (
            r#"id="node-b_redfish""#,
            r#"id="node-b_redfish" target_role="stopped""#,
            "node-b cannot be fenced: node-b_redfish is disabled",
        ),
    ] {
        let (node, warnings) = node_b_of_healthy(&[(old, new)]);
        assert_eq!(
            (node.fencing_available, warnings.as_str()),
            (Some(false), warning)
        );
    }
}

#[test]
fn each_node_gets_its_own_instance_of_a_clone() {
    let (node, _) = node_b_of_healthy(&[
        (r#"failed="false""#, r#"failed="true""#),
        (r#"id="etcd""#, r#"id="etcd:1""#),
    ]);
    assert!(node.kubelet.is_running() && node.etcd.started && !node.etcd.operational);

    let renamed = (r#"id="etcd""#, r#"id="etcd-backup""#);
    let (node, warnings) = node_b_of_healthy(&[renamed]);
    assert!(!node.etcd.started && warnings.is_empty());
    let (_, warnings) = node_b_of_healthy(&[renamed, renamed]);
    assert_eq!(
        warnings,
        "Pacemaker has no primitive etcd: set --etcd-resource"
    );
}

#[test]
fn remote_nodes_are_not_counted() {
    let (node, _) =
        node_b_of_healthy(&[("</nodes>", r#"<node name="guest" type="remote"/></nodes>"#)]);
    assert_eq!(node.name, "node-b");
}

#[test]
fn output_that_is_no_evidence_is_refused_with_its_cause() {
    for (old, new, expected) in [
        ("</pacemaker-result>", "", "not XML"),
        (
            r#"present="true""#,
            r#"present="false""#,
            "no designated controller",
        ),
        (
            r#"with_quorum="true""#,
            r#"with_quorum="false""#,
            "no quorum",
        ),
        (
            r#"code="0" message="OK""#,
            r#"code="102" message="Not connected""#,
            "Not connected",
        ),
        (
            "<fence_history>",
            r#"<fence_history status="Timeout">"#,
            "pending fences: Timeout",
        ),
        (r#" unclean="false""#, "", "has no unclean"),
        (
            r#"online="false""#,
            r#"online="maybe""#,
            "online of a <node>",
        ),
        (
            "2026-12-25 02:39:19Z",
            "Fri Dec 25 02:39:19 2026",
            "unreadable time",
        ),
    ] {
        let error = parse(&xml("fenced", &[(old, new)]))
            .err()
            .expect(old)
            .to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_fence_outside_utc_is_published_in_utc() {
    let local = [(
        "2026-12-25 02:39:19Z\"",
        "2026-12-25 03:39:19.25 +01:00\" exit-reason=\"done at last\"",
    )];
    let report = parse(&xml("fenced", &local)).unwrap();
    let message = events(&report, Timestamp::MAX).remove(0).message.unwrap();
    assert_eq!(
        message,
        "Fencing event: off of node-b completed with status success (done at last) at 2026-12-25 02:39:19.250000Z"
    );
    assert_eq!(fence(&message).unwrap().at, report.fences[0].at);
}

#[test]
fn old_fences_are_dropped_and_failures_never_crowd_out_a_success() {
    let old = parse(&xml(
        "fenced",
        &[("2026-12-25 02:39:19Z", "2026-12-24 02:00:00Z")],
    ))
    .unwrap();
    assert_eq!(events(&old, Timestamp::MAX), []);

    let failure = |n| {
        format!(
            r#"<fence_event action="off" target="node-b" status="failed" completed="2026-12-25 02:40:{n:02}Z"/>"#
        )
    };
    let history = (0..50).map(failure).collect::<String>() + "</fence_history>";
    let report = parse(&xml("fenced", &[("</fence_history>", &history)])).unwrap();
    let published = events(&report, Timestamp::MAX);
    assert_eq!(published.len(), 11);
    assert_eq!(published[10].type_.as_deref(), Some("Normal"));
}

#[test]
fn a_fence_that_a_lost_node_asked_for_is_no_longer_in_progress() {
    let xml = include_str!("../../../e2e/pacemaker/samples/unclean-pending-fence.xml");
    assert_eq!(parse_membership(xml).unwrap().being_fenced, ["node-b"]);
    let of_lost_node = xml.replace(r#"origin="node-a""#, r#"origin="node-b""#);
    assert!(
        parse_membership(&of_lost_node)
            .unwrap()
            .being_fenced
            .is_empty()
    );
}
