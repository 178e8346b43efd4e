//! A fence device of the CIB, and whom Pacemaker's fencer lets it fence.

use super::Attributes;

/// The fence agents' parameters that have an older name, which the agents still accept.
const OLDER_NAMES: [(&str, &str); 4] = [
    ("ip", "ipaddr"),
    ("username", "login"),
    ("password", "passwd"),
    ("password_script", "passwd_script"),
];

/// What `cibsecret` leaves in the CIB in place of a value that it keeps in a file.
const CIB_SECRET: &str = "lrm://";

/// A resource of class `stonith`. `Debug` shows no value of a parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FenceDevice {
    pub id: String,
    /// The fence agent, such as `fence_redfish`.
    pub agent: String,
    /// Its instance attributes, with those of its template, group and clone.
    pub parameters: Attributes,
    /// Its meta attributes, with those of its template, group and clone, and the defaults.
    pub meta: Attributes,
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
    /// A parameter of the agent by its current name, such as `ip` or `systems_uri`, as the agent
    /// reads it: also under its older name or with hyphens, and without enclosing quotes. A value
    /// that `cibsecret` keeps outside the CIB counts as absent.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let older = OLDER_NAMES.iter().find(|(current, _)| *current == name);
        let value = (self.parameters.get(name))
            .or_else(|| self.parameters.get(&name.replace('_', "-")))
            .or_else(|| self.parameters.get(older?.1))?;
        if value == CIB_SECRET {
            return None;
        }
        let value = value.trim_end();
        let unquoted = value.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        Some(unquoted.unwrap_or(value))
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

    /// Whether the CIB says that it fences `node`, disabled or not. Letter case does not matter.
    pub fn fences(&self, node: &str) -> bool {
        match self.targets() {
            Targets::Listed(names) => names.iter().any(|name| name.eq_ignore_ascii_case(node)),
            Targets::Any => true,
            Targets::Unknown => false,
        }
    }

    /// Whether it is the power switch of `node`. Pacemaker may try a device that names no nodes on any,
    /// but a BMC switches only one, so its ID then decides, as in OpenShift: `<node>_<method>`.
    pub fn is_switch_of(&self, node: &str) -> bool {
        match self.targets() {
            Targets::Listed(_) => self.fences(node),
            Targets::Any | Targets::Unknown => is_named_after(&self.id, node),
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
                let mapped = host_map(map.unwrap_or_default());
                Targets::Listed([listed, mapped].concat())
            }
            Some("none") => Targets::Any,
            Some("dynamic-list" | "status") => Targets::Unknown,
            Some(_) => Targets::Listed(Vec::new()),
        }
    }
}

/// Whether a fence device's ID is `<node>_<method>`.
pub fn is_named_after(id: &str, node: &str) -> bool {
    id.rsplit_once('_').is_some_and(|(name, _)| name == node)
}

/// Splits `pcmk_host_list`. The fencer uses its parser of an agent's `list` output for that, and so
/// skips what looks like a complaint or a power state, and cuts a name at an unusual character.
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

/// The names in `pcmk_host_map`, as in `a:1;b:2,3`. The fencer takes each port for a name too.
fn host_map(text: &str) -> Vec<String> {
    text.split([';', ' ', '\t'])
        .filter_map(|mapping| mapping.split_once([':', '=']))
        .filter(|(node, port)| !node.is_empty() && !port.is_empty())
        .flat_map(|(node, port)| [node.into(), port.into()])
        .collect()
}
