//! Ways to configure the fencing of node-b, each with the right verdict. The unit tests of
//! `pacemaker::cib` hold `tnr` to these verdicts, and `site::fencer` holds a live fencer to them.

/// The device whose BMC refuses it. Every other one is let in, under its ID as the user name.
pub const BROKEN: &str = "broken";

/// Stands for the parameters with which a device reaches the BMC, which a live fencer needs.
pub const BMC_PARAMETERS: &str = "<!-- how to reach the BMC -->";

pub struct Case {
    pub name: &'static str,
    /// The IDs of the devices that node-a may run, in order.
    pub order: &'static str,
    /// Whether node-a can fence node-b, or else a part of the reason why not.
    pub verdict: Result<(), &'static str>,
    pub parts: Vec<String>,
}

/// Sorts elements into the sections of a `<configuration>`, and gives each `id="?"` an ID that starts
/// with `prefix`.
pub fn configuration(parts: &[String], prefix: &str) -> String {
    let section = |tags: &[&str]| {
        let has_tag = |part: &&String| tags.iter().any(|tag| part.starts_with(&format!("<{tag} ")));
        String::from_iter(parts.iter().filter(has_tag).map(String::as_str))
    };
    let xml = format!(
        r#"<configuration>
          <crm_config><cluster_property_set id="cib-bootstrap-options">{}</cluster_property_set></crm_config>
          <nodes>
            <node id="1" uname="node-a">{}</node>
            <node id="2" uname="node-b">{}</node>
          </nodes>
          <resources>{}</resources>
          <constraints>{}</constraints>
          <fencing-topology>{}</fencing-topology>
          <tags>{}</tags>
        </configuration>"#,
        section(&["nvpair"]),
        set("instance_attributes", "rack=9"),
        set("instance_attributes", "rack=10"),
        section(&["primitive", "group", "clone", "template"]),
        section(&["rsc_location"]),
        section(&["fencing-level"]),
        section(&["tag"]),
    );
    let mut pieces = xml.split(r#"id="?""#);
    let first = pieces.next().unwrap_or_default().to_owned();
    (pieces.enumerate()).fold(first, |xml, (n, piece)| {
        format!(r#"{xml}id="{prefix}{n}"{piece}"#)
    })
}

/// Turns `a=1 b=2` into `<nvpair>`s.
pub fn pairs(text: &str) -> String {
    let pairs = text.split_whitespace().filter_map(|it| it.split_once('='));
    let pair = |(name, value)| format!(r#"<nvpair id="?" name="{name}" value="{value}"/>"#);
    pairs.map(pair).collect()
}

pub fn set(tag: &str, text: &str) -> String {
    format!(r#"<{tag} id="?">{}</{tag}>"#, pairs(text))
}

pub fn device(id: &str, agent: &str, parameters: &str) -> String {
    let parameters = set("instance_attributes", parameters);
    format!(r#"<primitive id="{id}" class="stonith" type="{agent}">{parameters}</primitive>"#)
}

pub fn redfish(id: &str, parameters: &str) -> String {
    let device = device(id, "fence_redfish", &format!("username={id} {parameters}"));
    with(&device, BMC_PARAMETERS)
}

/// Adds content to a primitive.
pub fn with(primitive: &str, content: &str) -> String {
    primitive.replace("</primitive>", &format!("{content}</primitive>"))
}

pub fn level(target: &str, index: u8, devices: &str) -> String {
    format!(r#"<fencing-level id="?" {target} index="{index}" devices="{devices}"/>"#)
}

pub fn location(resource: &str, node: &str, score: &str) -> String {
    format!(r#"<rsc_location id="?" rsc="{resource}" node="{node}" score="{score}"/>"#)
}

/// A ban of `bmc` from wherever these expressions hold.
pub fn ban_by_rule(operator: &str, expressions: &[&str]) -> String {
    let expressions = expressions.concat();
    format!(
        r#"<rsc_location id="by-rule" rsc="bmc" role="Started">
          <rule id="?" score="-INFINITY" boolean-op="{operator}">{expressions}</rule>
        </rsc_location>"#
    )
}

fn until(end: &str) -> String {
    format!(r#"<date_expression id="?" operation="lt" end="{end}"/>"#)
}

fn expression(attribute: &str, operation: &str, value: &str) -> String {
    format!(
        r#"<expression id="?" attribute="{attribute}" operation="{operation}" value="{value}"/>"#
    )
}

#[rustfmt::skip]
pub fn cases() -> Vec<Case> {
    const B: &str = r#"target="node-b""#;
    const BANNED: Result<(), &str> = Err("bmc is kept off node-a by constraint");
    let of_b = |id| redfish(id, "pcmk_host_list=node-b");
    let of_both = |id| redfish(id, "pcmk_host_list=node-a,node-b");
    let (bmc, spare, broken) = (&of_b("bmc"), &of_b("spare"), &of_b(BROKEN));
    let kdump = &device("kdump", "fence_kdump", "pcmk_host_list=node-a,node-b pcmk_reboot_action=off pcmk_off_retries=1 pcmk_reboot_retries=1 nodename=127.0.0.1 timeout=1");
    let ping = &device("ping", "fence_heuristics_ping", "pcmk_host_list=node-b pcmk_off_action=metadata pcmk_reboot_action=metadata");
    let stopped = set("meta_attributes", "target-role=Stopped");
    let disabled = &with(bmc, &stopped);
    let ban = |resource| location(resource, "node-a", "-INFINITY");
    let on_a = &expression("#uname", "eq", "NODE-A");
    let opt_in = &pairs("symmetric-cluster=false");
    let group = &format!(r#"<group id="group">{}{bmc}</group>"#, redfish("first", "pcmk_host_list=node-a"));
    let clone = &format!(r#"<clone id="clone">{bmc}</clone>"#);
    let by_pattern = |pattern| format!(r#"<rsc_location id="?" rsc-pattern="{pattern}" node="node-a" score="-INFINITY"/>"#);
    let list_on = |node, list| format!(r#"<instance_attributes id="?"><rule id="?" score="0">{}</rule>{}</instance_attributes>"#, expression("#uname", "eq", node), pairs(list));
    let case = |name, order, verdict, parts: &[&str]| Case { name, order, verdict, parts: parts.iter().map(|it| it.to_string()).collect() };
    vec![
        case("one device", "bmc", Ok(()), &[bmc]),
        case("a device that fails", "broken", Err("broken fails"), &[broken]),
        case("a disabled device", "", Err("bmc is disabled"), &[disabled]),
        case("only the other node's device", "", Err("no fence device"), &[&redfish("bmc", "pcmk_host_list=node-a")]),
        case("a list in another case", "bmc", Ok(()), &[&redfish("bmc", "pcmk_host_list=NODE-B")]),
        case("a host map", "bmc", Ok(()), &[&redfish("bmc", "pcmk_host_map=node-c:1;node-b:2")]),
        case("a host map with a comma", "", Err("no fence device"), &[&redfish("bmc", "pcmk_host_map=node-b:1,node-c:2")]),
        case("no list, and the node's name", "node-b_bmc", Ok(()), &[&redfish("node-b_bmc", "")]),
        case("a list for each node", "bmc", Ok(()), &[&with(&redfish("bmc", ""), &[list_on("node-b", "pcmk_host_list=node-a"), list_on("node-a", "pcmk_host_list=node-b")].concat())]),
        case("a reboot that only reads", "bmc", Err("bmc switches nothing"), &[&redfish("bmc", "pcmk_host_list=node-b pcmk_reboot_action=monitor")]),
        case("kdump alone", "kdump", Err("only after a kernel crash"), &[kdump]),

        case("kdump, then the BMC", "kdump bmc", Ok(()), &[kdump, bmc, &level(B, 2, "bmc"), &level(B, 1, "kdump")]),
        case("kdump, then a BMC that fails", "kdump broken", Err("at level 2 broken fails"), &[kdump, broken, &level(B, 1, "kdump"), &level(B, 2, BROKEN)]),
        case("kdump, then a disabled BMC", "kdump", Err("at level 2 bmc is disabled"), &[kdump, disabled, &level(B, 1, "kdump"), &level(B, 2, "bmc")]),
        case("kdump in the BMC's level", "kdump bmc", Err("only after a kernel crash"), &[kdump, bmc, &level(B, 1, "kdump,bmc")]),
        case("a BMC in no level", "kdump", Err("bmc is in none of its levels"), &[kdump, bmc, &level(B, 1, "kdump")]),
        case("a test in the BMC's level", "ping bmc", Ok(()), &[ping, bmc, &level(B, 1, "ping,bmc")]),
        case("a test alone", "ping", Err("ping switches nothing"), &[ping, bmc, &level(B, 1, "ping")]),
        case("a second level that works", "broken spare", Ok(()), &[spare, broken, &level(B, 1, BROKEN), &level(B, 7, "spare")]),
        case("two devices in a level", "spare bmc", Ok(()), &[bmc, spare, &level(B, 1, "spare,bmc")]),
        case("one of a level fails", "bmc broken", Err("at level 1 broken fails"), &[bmc, broken, &level(B, 1, "bmc,broken")]),
        case("one index twice", "broken", Err("at level 1 broken fails"), &[bmc, broken, &level(B, 1, "bmc"), &level(B, 1, BROKEN)]),
        case("a level with a deleted device", "bmc", Err("gone is not a fence device"), &[bmc, &level(B, 1, "bmc,gone")]),
        case("a level with the other node's device", "", Err("not known to fence this node"), &[&redfish("bmc", "pcmk_host_list=node-a"), &level(B, 1, "bmc")]),
        case("levels of the other node only", "bmc", Ok(()), &[bmc, &level(r#"target="node-a""#, 1, "gone")]),
        case("levels choose between two lists of both", "spare", Ok(()), &[&of_both("bmc"), &of_both("spare"), &level(r#"target="node-a""#, 1, "bmc"), &level(B, 1, "spare")]),
        case("a level chooses a device with no list", "bmc", Ok(()), &[&redfish("bmc", ""), &level(B, 1, "bmc")]),
        case("a target in another case", "", Err("gone"), &[bmc, &level(r#"target="NODE-B""#, 1, "gone")]),
        case("a pattern that matches", "spare", Ok(()), &[bmc, spare, &level(r#"target-pattern="de-[[:lower:]]$""#, 1, "spare")]),
        case("a pattern that does not", "bmc", Ok(()), &[bmc, &level(r#"target-pattern="node-\D""#, 1, "gone")]),
        case("an attribute that matches", "", Err("gone"), &[bmc, &level(r#"target-attribute="rack" target-value="10""#, 1, "gone")]),
        case("an attribute that does not", "bmc", Ok(()), &[bmc, &level(r#"target-attribute="rack" target-value="9""#, 1, "gone")]),
        case("a name hides a pattern", "", Err("gone"), &[bmc, &level(B, 1, "gone"), &level(r#"target-pattern="node.*""#, 2, "bmc")]),

        case("banned from the other node", "", BANNED, &[bmc, &ban("bmc")]),
        case("banned from its own target", "bmc", Ok(()), &[bmc, &location("bmc", "node-b", "-INFINITY")]),
        case("preferring its own target", "bmc", Ok(()), &[bmc, &location("bmc", "node-b", "INFINITY")]),
        case("bans choose between two lists of both", "spare", Ok(()), &[&of_both("bmc"), &of_both("spare"), &ban("bmc"), &location("spare", "node-b", "-INFINITY")]),
        case("banned at the first level only", "spare", Ok(()), &[bmc, spare, &ban("bmc"), &level(B, 1, "bmc"), &level(B, 2, "spare")]),
        case("a score just below zero", "", BANNED, &[bmc, &location("bmc", "node-a", "-1")]),
        case("scores that cancel out", "bmc", Ok(()), &[bmc, &location("bmc", "node-a", "-50"), &location("bmc", "node-a", "50")]),
        case("a ban against INFINITY", "", BANNED, &[bmc, &ban("bmc"), &location("bmc", "node-a", "INFINITY")]),
        case("a ban from the promoted role", "bmc", Ok(()), &[bmc, &ban("bmc").replace("/>", r#" role="Promoted"/>"#)]),
        case("a ban with a lifetime", "", BANNED, &[bmc, &ban_by_rule("and", &[on_a, &until("2999-01-01 00:00:00 +01:00")])]),
        case("a ban that has expired", "bmc", Ok(()), &[bmc, &ban_by_rule("and", &[on_a, &until("2020-01-01")])]),
        case("either of two expressions", "", BANNED, &[bmc, &ban_by_rule("or", &[&until("2020-01-01"), on_a])]),
        case("a rule that compares numbers", "", BANNED, &[bmc, &ban_by_rule("and", &[&expression("rack", "lt", "10")])]),
        case("a rule for the other rack", "bmc", Ok(()), &[bmc, &ban_by_rule("and", &[&expression("rack", "ne", "9")])]),
        case("a score from an attribute that is missing", "", BANNED, &[bmc, &ban_by_rule("and", &[on_a]).replace(r#"score="-INFINITY""#, r#"score-attribute="reach""#)]),
        case("a ban by pattern", "", BANNED, &[bmc, &by_pattern("^b")]),
        case("a ban by inverted pattern", "bmc", Ok(()), &[bmc, &by_pattern("!^(b|marker)")]),
        case("a ban by tag", "", BANNED, &[bmc, r#"<tag id="tag"><obj_ref id="bmc"/></tag>"#, &ban("tag")]),
        case("a ban by template", "", BANNED, &[r#"<template id="t" class="stonith" type="fence_redfish"/>"#, &bmc.replace(r#"class="stonith" type="fence_redfish""#, r#"template="t""#), &ban("t")]),
        case("a ban of a set", "", BANNED, &[bmc, r#"<rsc_location id="?" node="node-a" score="-INFINITY"><resource_set id="?"><resource_ref id="bmc"/></resource_set></rsc_location>"#]),
        case("a ban of its group", "", BANNED, &[group, &ban("group")]),
        case("a ban of another in its group", "bmc", Ok(()), &[group, &ban("first")]),
        case("a clone", "bmc", Ok(()), &[clone]),
        case("a ban of its clone", "", BANNED, &[clone, &ban("clone")]),
        case("a ban of the primitive in a clone", "bmc", Ok(()), &[clone, &ban("bmc")]),
        case("discovery never", "bmc", Ok(()), &[bmc, &location("bmc", "node-a", "0").replace("/>", r#" resource-discovery="never"/>"#)]),
        case("discovery only on its target", "", Err("resource-discovery=exclusive"), &[bmc, &location("bmc", "node-b", "0").replace("/>", r#" resource-discovery="exclusive"/>"#)]),
        case("opt-in, on its target only", "", Err("symmetric-cluster=false"), &[opt_in, bmc, &location("bmc", "node-b", "100")]),
        case("opt-in, on the other node", "bmc", Ok(()), &[opt_in, bmc, &location("bmc", "node-a", "0")]),
        case("opt-in, through its group", "bmc", Ok(()), &[opt_in, group, &location("group", "node-a", "100")]),
    ]
}
