use super::device::Targets;
use super::*;

/// From Pacemaker 2.1.5 on a host that booted alone. The password is `secret`.
const PEER_STANDBY: &str = include_str!("../../../e2e/pacemaker/samples/peer-standby.cib.xml");

fn set(tag: &str, pairs: &[(&str, &str)]) -> String {
    let pair = |(name, value): &(&str, &str)| format!(r#"<nvpair name="{name}" value="{value}"/>"#);
    let pairs = String::from_iter(pairs.iter().map(pair));
    format!("<{tag}>{pairs}</{tag}>")
}

fn configured(configuration: &str) -> Cib {
    let xml = format!("<cib><configuration>{configuration}</configuration></cib>");
    parse(&xml).unwrap()
}

fn primitive(id: &str, content: &str) -> String {
    format!(r#"<primitive id="{id}" class="stonith" type="fence_redfish">{content}</primitive>"#)
}

fn device(parameters: &[(&str, &str)]) -> FenceDevice {
    let primitive = primitive("bmc", &set("instance_attributes", parameters));
    let mut cib = configured(&format!("<resources>{primitive}</resources>"));
    cib.devices.remove(0)
}

#[test]
fn real_output_gives_properties_nodes_and_devices() {
    let cib = parse(PEER_STANDBY).unwrap();
    assert_eq!(cib.property("dc-deadtime"), Some("10s"));
    assert!(cib.is_fencing_enabled() && !cib.is_in_maintenance());
    let nodes = cib.nodes.iter();
    let nodes = Vec::from_iter(nodes.map(|it| (it.name.as_str(), it.standby, it.maintenance)));
    assert_eq!(nodes, [("node-a", false, false), ("node-b", true, false)]);
    let [a, b] = &cib.devices[..] else {
        panic!("{cib:?}");
    };
    assert_eq!((&*b.id, &*b.agent), ("node-b_redfish", "fence_redfish"));
    assert!(a.fences("node-a") && b.fences("node-b") && !b.fences("node-a"));
    assert_eq!(b.parameter("systems_uri"), Some("/redfish/v1/Systems/b"));
    assert_eq!(b.parameter("password"), Some("secret"));
    assert!(b.is_on("ssl_insecure") && !b.is_disabled());
}

#[test]
fn no_debug_output_or_error_shows_a_value() {
    let shown = format!("{:?}", parse(PEER_STANDBY).unwrap());
    assert!(shown.contains("password") && !shown.contains("secret"));
    for damage in [
        "&secret;",
        "\" secret=\"\" secret=\"",
        "\"/></secret><a a=\"",
    ] {
        let error = parse(&PEER_STANDBY.replace("secret", damage)).unwrap_err();
        let shown = format!("{error:#} {error:?}");
        assert!(shown.contains("not XML") && !shown.contains("secret"));
    }
    for other in ["", "<cib/>", "<pacemaker-result/>"] {
        assert!(parse(other).is_err());
    }
}

#[test]
fn a_node_attribute_counts_in_every_spelling_and_when_transient() {
    let transient = r##"name="#feature-set" value="3.16.1""##;
    let on = ["true", "ON", "Yes", "y", "1"].map(|it| (it, true));
    let off = ["false", "off", "no", "N", "0", "maybe"].map(|it| (it, false));
    for (value, expected) in on.into_iter().chain(off) {
        let xml = PEER_STANDBY
            .replace(r#"value="on""#, &format!(r#"value="{value}""#))
            .replace(transient, &format!(r#"name="maintenance" value="{value}""#));
        let nodes = parse(&xml).unwrap().nodes;
        assert_eq!(
            (nodes[0].maintenance, nodes[1].standby),
            (expected, expected)
        );
        assert!(!nodes[0].standby && !nodes[1].maintenance);
    }
}

#[test]
fn a_renamed_property_may_be_set_under_either_name() {
    let pairs = [
        ("stonith-enabled", "true"),
        ("fencing-enabled", "no"),
        ("stonith-max-attempts", "3"),
    ];
    let properties = set("cluster_property_set", &pairs);
    let cib = configured(&format!("<crm_config>{properties}</crm_config>"));
    assert_eq!(cib.property("fencing-enabled"), Some("no"));
    assert_eq!(cib.property("fencing-max-attempts"), Some("3"));
    assert!(!cib.is_fencing_enabled());
    assert!(configured("").is_fencing_enabled());
}

#[test]
fn sets_apply_by_priority_and_maintenance_under_a_rule_counts() {
    let cib = configured(
        r#"<crm_config>
          <cluster_property_set id="low"><nvpair name="b" value="low"/></cluster_property_set>
          <cluster_property_set id="high" score="INFINITY">
            <nvpair name="a" value="high"/><nvpair name="b" value="high"/>
          </cluster_property_set>
          <cluster_property_set id="cib-bootstrap-options"><nvpair name="a" value="first"/></cluster_property_set>
          <cluster_property_set id="nights"><rule/><nvpair name="maintenance-mode" value="true"/></cluster_property_set>
        </crm_config>"#,
    );
    assert_eq!(cib.property("a"), Some("first"));
    assert_eq!(cib.property("b"), Some("high"));
    assert!(cib.is_in_maintenance());
}

#[test]
fn a_device_inherits_from_its_template_group_and_clone() {
    let stopped = set("meta_attributes", &[("target-role", "Stopped")]);
    let started = set("meta_attributes", &[("target-role", "Started")]);
    let (grouped, own) = (primitive("grouped", ""), primitive("own", &started));
    let cib = configured(&format!(
        r#"<resources>
          <template id="t" class="stonith" type="fence_ipmilan">
            <instance_attributes id="shared"><nvpair id="user" name="username" value="admin"/></instance_attributes>
          </template>
          <primitive id="templated" template="t"/>
          <clone id="c">{stopped}<group id="g"><instance_attributes id-ref="shared"/>{grouped}{own}</group></clone>
        </resources>"#
    ));
    let devices = cib.devices.iter();
    let found = Vec::from_iter(devices.map(|it| (&*it.id, &*it.agent, it.is_disabled())));
    let expected = [
        ("templated", "fence_ipmilan", false),
        ("grouped", "fence_redfish", true),
        ("own", "fence_redfish", false),
    ];
    assert_eq!(found, expected);
    for device in &cib.devices {
        assert_eq!(device.parameter("username"), Some("admin"));
    }
}

#[test]
fn parameters_are_read_as_the_agent_reads_them() {
    let older = device(&[
        ("ipaddr", "bmc"),
        ("login", "&quot;admin&quot;"),
        ("passwd", "a&amp;b"),
        ("systems-uri", "/s"),
        ("ssl_insecure", "y"),
    ]);
    let found = ["ip", "username", "password", "systems_uri"].map(|it| older.parameter(it));
    assert_eq!(found, ["bmc", "admin", "a&b", "/s"].map(Some));
    assert!(!older.is_on("ssl_insecure"));
    assert_eq!(
        device(&[("password", "lrm://")]).parameter("password"),
        None
    );
}

#[test]
fn targets_are_read_as_the_fencer_reads_them() {
    let (list, map, check) = ("pcmk_host_list", "pcmk_host_map", "pcmk_host_check");
    let cases: [(&[(&str, &str)], &str); 11] = [
        (&[(list, "A, b;c")], "abc"),
        (&[(list, "a.example b:1")], "b"),
        (&[(list, "a b.invalid")], ""),
        (&[(map, "a:1,2;b=3 c")], "ab"),
        (&[(map, "a:1,b:2")], ""),
        (&[(list, "a"), (map, "b:c")], "abc"),
        (&[(list, "a"), (check, "static-list")], "a"),
        (&[(list, "a"), (check, "none")], "abc"),
        (&[(list, "a"), (check, "status")], ""),
        (&[(list, "a"), (check, "static")], ""),
        (&[], ""),
    ];
    for (parameters, expected) in cases {
        let device = device(parameters);
        let fenced = ["a", "b", "c"].into_iter().filter(|it| device.fences(it));
        assert_eq!(String::from_iter(fenced), expected, "{parameters:?}");
    }
    assert_eq!(device(&[]).targets(), Targets::Unknown);
}
