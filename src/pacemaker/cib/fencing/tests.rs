#[path = "../../../../e2e/pacemaker/samples/fencing.rs"]
mod samples;

use samples::*;

use super::Fencing;
use crate::pacemaker::cib::parse;

fn fencing_of_b(parts: &[String]) -> Fencing {
    let cib = parse(&format!("<cib>{}</cib>", configuration(parts, "id-"))).unwrap();
    cib.fencing_of("node-b", "2026-03-01T12:00:00Z".parse().unwrap())
}

fn order(fencing: &Fencing) -> String {
    Vec::from_iter(fencing.usable().map(|step| step.device.id.as_str())).join(" ")
}

fn bmc() -> String {
    redfish("bmc", "pcmk_host_list=node-b")
}

#[test]
fn each_configuration_gets_the_verdict_of_a_live_fencer() {
    for case in cases() {
        let fencing = fencing_of_b(&case.parts);
        assert_eq!(order(&fencing), case.order, "{}", case.name);
        let verdict = fencing.check(|device| (device.id == BROKEN).then(|| "fails".into()));
        match (&verdict, case.verdict) {
            (Ok(()), Ok(())) => {}
            (Err(reason), Err(part)) if reason.contains(part) => {}
            _ => panic!("{}: {verdict:?}", case.name),
        }
    }
}

#[test]
fn a_device_under_a_rule_that_cannot_be_evaluated_is_tried_but_not_relied_on() {
    let nights =
        r#"<date_expression operation="date_spec"><date_spec hours="0-5"/></date_expression>"#;
    let local_time = r#"<date_expression operation="lt" end="2026-03-01 11:00:00"/>"#;
    let endless = r#"<rule id="loop"><rule id-ref="loop"/><rule id-ref="loop"/></rule>"#;
    let stopped = pairs("target-role=Stopped");
    let stopped = format!("<meta_attributes><rule>{nights}</rule>{stopped}</meta_attributes>");
    for parts in [
        vec![bmc(), ban_by_rule("and", &[nights])],
        vec![bmc(), ban_by_rule("and", &[local_time])],
        vec![bmc(), ban_by_rule("and", &[endless])],
        vec![with(&bmc(), &stopped)],
    ] {
        let fencing = fencing_of_b(&parts);
        assert_eq!(order(&fencing), "bmc");
        let reason = fencing.check(|_| None).unwrap_err();
        assert!(reason.contains("cannot evaluate"), "{reason}");
    }
    let on_b = r##"<expression attribute="#uname" operation="eq" value="node-b"/>"##;
    let elsewhere = fencing_of_b(&[bmc(), ban_by_rule("and", &[nights, on_b])]);
    assert_eq!(elsewhere.check(|_| None), Ok(()));
}

#[test]
fn where_several_targets_match_the_levels_of_each_must_work() {
    let by_pattern = level(r#"target-pattern="node""#, 1, "bmc");
    let by_rack = |devices| level(r#"target-attribute="rack" target-value="10""#, 2, devices);
    let verdict =
        |devices| fencing_of_b(&[bmc(), by_pattern.clone(), by_rack(devices)]).check(|_| None);
    assert_eq!(verdict("bmc"), Ok(()));
    assert!(verdict("gone").is_err());
}

#[test]
fn the_other_nodes_bmc_is_never_taken_for_this_ones() {
    let both = "pcmk_host_list=node-a,node-b";
    let named = [redfish("node-a_bmc", both), redfish("NODE-B_bmc", both)];
    assert_eq!(order(&fencing_of_b(&named)), "NODE-B_bmc");
    let shared_level = level(r#"target-pattern="node""#, 1, "bmc");
    assert_eq!(
        order(&fencing_of_b(&[redfish("bmc", ""), shared_level])),
        ""
    );
}

#[test]
fn a_node_cannot_be_fenced_while_pacemaker_may_pick_the_other_nodes_bmc() {
    let both = "ip=192.0.2.1 pcmk_host_list=node-a,node-b";
    for (of_a, of_b, parameters) in [
        ("node-a_bmc", "node-b_bmc", both),
        ("node-a_bmc", "node-b_bmc", "ip=192.0.2.1"),
        ("first", "second", both),
    ] {
        let devices = [redfish(of_a, parameters), redfish(of_b, parameters)];
        let reason = fencing_of_b(&devices).check(|_| None).unwrap_err();
        assert!(
            reason.starts_with(&format!("{of_a} may switch")),
            "{reason}"
        );
        let bans = [
            location(of_a, "node-a", "-INFINITY"),
            location(of_b, "node-b", "-INFINITY"),
        ];
        let levels = [
            level(r#"target="node-a""#, 1, of_a),
            level(r#"target="node-b""#, 1, of_b),
        ];
        for cure in [bans, levels] {
            let fencing = fencing_of_b(&[devices.clone(), cure].concat());
            assert_eq!(fencing.check(|_| None), Ok(()), "{of_a} {parameters}");
        }
    }
}

#[test]
fn the_host_map_can_steer_the_agent() {
    let parameter = |parameters, name| {
        let fencing = fencing_of_b(&[redfish("node-a_bmc", parameters)]);
        let device = fencing.power_switches().next().expect(parameters);
        device.parameter(name).unwrap().to_owned()
    };
    let by_address = r"port_as_ip=1 pcmk_host_map=node-a:192.0.2.1;NODE-B:2001\:db8\:\:2";
    assert_eq!(parameter(by_address, "ip"), "2001:db8::2");
    let by_system = "pcmk_host_argument=systems_uri pcmk_host_map=node-a:/s/1;node-b:/s/2";
    assert_eq!(parameter(by_system, "systems_uri"), "/s/2");
}

#[test]
fn storage_fencing_counts_but_is_no_power_switch() {
    let fencing = fencing_of_b(&[device("disk", "fence_scsi", "pcmk_host_list=node-b")]);
    assert_eq!(fencing.check(|_| None), Ok(()));
    assert_eq!(fencing.power_switches().count(), 0);
}

#[test]
fn a_heuristic_alone_fences_nothing() {
    let ping = device("ping", "fence_heuristics_ping", "pcmk_host_list=node-b");
    let verdict = fencing_of_b(&[ping]).check(|_| None);
    assert_eq!(verdict, Err("ping switches nothing".into()));
}

#[test]
fn a_reason_is_one_bounded_line_whatever_the_ids_are() {
    let id = format!("bmc&#10;&#x202e;{}", "x".repeat(100_000));
    let ban = location(&id, "node-a", "-INFINITY").replace('?', &id);
    let fencing = fencing_of_b(&[redfish(&id, "pcmk_host_list=node-b"), ban]);
    let reason = fencing.check(|_| None).unwrap_err();
    assert!(
        reason.starts_with("bmc xxx") && reason.len() < 600,
        "{reason}"
    );
    assert!(!reason.contains(['\n', '\u{202e}']));
}
