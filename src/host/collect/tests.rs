//! From XML to what the controller reads, without an API server.

use jiff::Timestamp;
use serde_json::json;

use super::addresses::Addresses;
use super::events::events;
use super::status::{ResourceNames, StatusBuilder};
use crate::pacemaker::cib::Cib;
use crate::pacemaker::crm_mon::parse;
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

fn node_b_of_healthy(edits: &[(&str, &str)]) -> (NodeView, String) {
    let report = parse(&xml("healthy", edits)).unwrap();
    let sample = StatusBuilder {
        report: &report,
        at: Timestamp::UNIX_EPOCH,
        cib: Some(&Cib::shown_by(&report)),
        names: &ResourceNames {
            kubelet: "kubelet".into(),
            etcd: "etcd".into(),
        },
        addresses: &Addresses::new(),
    };
    let mut view = read(&json!({"status": sample.build()})).unwrap();
    (view.nodes.remove(1), sample.warnings().join("; "))
}

#[test]
fn a_pending_fence_makes_even_an_online_node_unclean() {
    let pending = r#"<fence_history><fence_event action="reboot" target="node-b" status="pending"/></fence_history><status "#;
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
        (r#"online="false""#, r#"online="no""#, "online of a <node>"),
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
