//! A fence device of the CIB, and whom Pacemaker's fencer lets it fence.

use std::mem::take;

use super::attributes::Attributes;
use super::evaluate::Context;
use super::location::Placement;

/// The fence agents' parameters that have an older name, which the agents still accept.
const OLDER_NAMES: [(&str, &str); 5] = [
    ("ip", "ipaddr"),
    ("plug", "port"),
    ("username", "login"),
    ("password", "passwd"),
    ("password_script", "passwd_script"),
];

/// The agents that are `fence_ipmilan` under another name.
const IPMI_ALIASES: [&str; 5] = [
    "fence_idrac",
    "fence_ilo3",
    "fence_ilo4",
    "fence_ilo5",
    "fence_imm",
];

/// The agents that take a host's storage or network away, and leave its power alone.
const FABRIC_AGENTS: [&str; 6] = [
    "fence_brocade",
    "fence_cisco_mds",
    "fence_ifmib",
    "fence_mpath",
    "fence_sanbox2",
    "fence_scsi",
];

/// What `cibsecret` leaves in the CIB in place of a value that it keeps in a file.
const CIB_SECRET: &str = "lrm://";

/// A resource of class `stonith`. `Debug` shows no value of a parameter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FenceDevice {
    pub id: String,
    /// The fence agent, such as `fence_redfish`.
    pub agent: String,
    /// Its instance attributes, with those of its template, group and clone.
    pub parameters: Attributes,
    /// Its meta attributes, with those of its template, group and clone, and the defaults.
    pub meta: Attributes,
    pub(super) placement: Placement,
}

/// What a device does to the node that it fences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Power,
    /// It disconnects the node from its storage or its network.
    Isolation,
    /// It can succeed without touching the node, as the test of `fence_heuristics_ping` does.
    Nothing,
    /// `fence_kdump` waits to hear from a kernel that has crashed, and fails for any other host.
    CrashDump,
}

impl Effect {
    pub(super) fn fences(self) -> bool {
        matches!(self, Self::Power | Self::Isolation)
    }
}

/// Whom a device fences.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Targets {
    /// The names in `pcmk_host_list` and `pcmk_host_map`.
    Listed(Vec<String>),
    /// Any node: `pcmk_host_check` is `none`.
    Any,
    /// The CIB does not say. Pacemaker asks the agent, or a rule decides.
    Unknown,
}

impl FenceDevice {
    /// A device of which only the ID and the agent are known.
    pub(super) fn named(id: &str, agent: &str) -> Self {
        Self {
            id: id.into(),
            agent: agent.into(),
            ..Self::default()
        }
    }

    /// The device with the parameters that its agent gets when the node of `context` fences `node`. The
    /// fencer evaluates the rules, and passes the node's name or what `pcmk_host_map` has for it.
    pub(super) fn aimed_at(&self, node: &str, context: Context) -> Self {
        let mut device = Self {
            parameters: self.parameters.evaluated(|rule| rule.holds(context)),
            meta: self.meta.evaluated(|rule| rule.holds(context)),
            ..self.clone()
        };
        let argument = device.host_argument().to_owned();
        if argument != "none" && !device.has_parameter(&argument) {
            let map = host_map(device.parameters.get("pcmk_host_map").unwrap_or_default());
            let mapped = map
                .iter()
                .rfind(|(name, _)| name.eq_ignore_ascii_case(node));
            let port = mapped.map_or(node, |(_, port)| port);
            device.parameters.set_default(&argument, port);
        }
        device
    }

    /// The parameter by which the fencer tells the agent whom to fence.
    fn host_argument(&self) -> &str {
        self.parameters.get("pcmk_host_argument").unwrap_or("plug")
    }

    /// A parameter of the agent by its current name, such as `ip` or `systems_uri`, as the agent
    /// reads it: also under its older name or with hyphens, and without enclosing quotes. A value
    /// that `cibsecret` keeps outside the CIB counts as absent.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let takes_plug = name == "ip" && self.is_on("port_as_ip") && self.has_parameter("plug");
        let value = self.raw_parameter(if takes_plug { "plug" } else { name })?;
        if value == CIB_SECRET {
            return None;
        }
        let value = value.trim_end();
        let unquoted = value.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        Some(unquoted.unwrap_or(value))
    }

    /// Whether the agent is given a parameter, even one whose value `cibsecret` keeps.
    pub fn has_parameter(&self, name: &str) -> bool {
        self.raw_parameter(name).is_some()
    }

    fn raw_parameter(&self, name: &str) -> Option<&str> {
        let older = OLDER_NAMES.iter().find(|(current, _)| *current == name);
        (self.parameters.get(name))
            .or_else(|| self.parameters.get(&name.replace('_', "-")))
            .or_else(|| self.parameters.get(older?.1))
    }

    /// Whether a switch of the agent, such as `ssl_insecure`, is on. Unlike Pacemaker, the agents
    /// do not take `y` for yes.
    pub fn is_on(&self, name: &str) -> bool {
        let value = self.parameter(name).unwrap_or_default();
        ["1", "yes", "on", "true"].contains(&value.to_ascii_lowercase().as_str())
    }

    /// Whether its `target-role` is `Stopped`. The fencer does not use such a device.
    pub fn is_disabled(&self) -> bool {
        let role = self.meta.get("target-role");
        role.is_some_and(|role| role.eq_ignore_ascii_case("stopped"))
    }

    /// Whether a rule could disable it.
    pub(super) fn may_be_disabled(&self) -> bool {
        let mut roles = self.meta.candidates("target-role");
        roles.any(|role| role.eq_ignore_ascii_case("stopped"))
    }

    /// What its agent does when it is told to fence.
    pub fn effect(&self) -> Effect {
        match self.agent.as_str() {
            "fence_kdump" => Effect::CrashDump,
            agent if agent.starts_with("fence_heuristics") => Effect::Nothing,
            agent if FABRIC_AGENTS.contains(&agent) => Effect::Isolation,
            _ => Effect::Power,
        }
    }

    /// What it does for the fencer's `reboot` or `off`, which a parameter can turn into any other
    /// action of the agent.
    pub(super) fn effect_of(&self, action: &str) -> Effect {
        let replacement = self.parameters.get(&format!("pcmk_{action}_action"));
        match replacement.unwrap_or(action).to_ascii_lowercase().as_str() {
            "on" | "list" | "metadata" | "monitor" | "status" | "validate-all" => Effect::Nothing,
            _ => self.effect(),
        }
    }

    pub fn uses_ipmi(&self) -> bool {
        self.agent.contains("ipmi") || IPMI_ALIASES.contains(&self.agent.as_str())
    }

    /// Whether it switches the same machine whichever node it is told to fence.
    pub(super) fn is_one_bmc(&self) -> bool {
        let is_steered =
            self.is_on("port_as_ip") || !["plug", "port", "none"].contains(&self.host_argument());
        (self.agent == "fence_redfish" || self.uses_ipmi()) && !is_steered
    }

    /// Whether the CIB says that it fences `node`, disabled or not. Letter case does not matter.
    pub fn fences(&self, node: &str) -> bool {
        match self.targets() {
            Targets::Listed(names) => names.iter().any(|name| name.eq_ignore_ascii_case(node)),
            Targets::Any => true,
            Targets::Unknown => false,
        }
    }

    /// Whom it fences.
    pub fn targets(&self) -> Targets {
        let names = ["pcmk_host_check", "pcmk_host_list", "pcmk_host_map"];
        if names.iter().any(|it| self.parameters.is_conditional(it)) {
            return Targets::Unknown;
        }
        let [check, list, map] = names.map(|name| self.parameters.get(name));
        match check.map(str::to_ascii_lowercase).as_deref() {
            None if list.is_none() && map.is_none() => Targets::Unknown,
            None | Some("static-list") => {
                let listed = host_list(list.unwrap_or_default());
                // The fencer takes each port for a name too.
                let mapped = host_map(map.unwrap_or_default()).into_iter();
                let mapped = mapped.flat_map(|(node, port)| [node, port]);
                Targets::Listed(listed.into_iter().chain(mapped).collect())
            }
            Some("none") => Targets::Any,
            Some("dynamic-list" | "status") => Targets::Unknown,
            Some(_) => Targets::Listed(Vec::new()),
        }
    }
}

/// Whether a fence device's ID is `<node>_<method>`.
pub fn is_named_after(id: &str, node: &str) -> bool {
    let parts = id.rsplit_once('_');
    parts.is_some_and(|(name, _)| name.eq_ignore_ascii_case(node))
}

/// Splits `pcmk_host_list`. The fencer uses its parser of an agent's `list` output for that, and so
/// skips what looks like a complaint or a power state, and ends a name at an unusual character.
fn host_list(text: &str) -> Vec<String> {
    let is_separator = |c: char| c.is_ascii_whitespace() || c == ',' || c == ';';
    let ends_name = |c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c);
    let is_name = |name: &&str| !["", "on", "off"].contains(&name.to_ascii_lowercase().as_str());
    text.replace("\\n", "\n")
        .lines()
        .filter(|line| !line.contains("invalid") && !line.contains("variable"))
        .flat_map(|line| line.split(is_separator))
        .filter_map(|entry| entry.split(ends_name).next())
        .filter(is_name)
        .map(String::from)
        .collect()
}

/// The nodes and their ports in `pcmk_host_map`, as in `a:1;b:2,3`. A backslash escapes the next
/// character. Of several names before a port, as in the mistaken `a:1,b:2`, only the last counts.
fn host_map(text: &str) -> Vec<(String, String)> {
    let mut mappings = Vec::new();
    let (mut node, mut word) = (None, String::new());
    let mut characters = text.chars().chain([';']);
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            ':' | '=' if word.is_empty() => {}
            ':' | '=' => node = Some(take(&mut word)),
            ';' | ' ' | '\t' => mappings.extend(node.take().zip(Some(take(&mut word)))),
            _ => word.push(character),
        }
    }
    mappings
}
