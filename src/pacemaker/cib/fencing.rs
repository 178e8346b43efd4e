//! Says which devices Pacemaker would use to fence a node, in which order, and whether they can
//! work. Like the fencer it reads only the configuration, so both hosts get the same answer even
//! when the network between them is down.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::configuration::Cib;
use super::device::{Effect, FenceDevice, Targets, is_named_after};
use super::evaluate::Context;
use super::location::Assume;
use super::node::CibNode;

/// The most reasons that are given for a node that cannot be fenced.
const MAX_PROBLEMS: usize = 4;

/// How the other node would fence one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fencing {
    /// Pacemaker tries these in order until one succeeds.
    pub levels: Vec<Level>,
    /// The node's devices that are in none of its levels, and so are never used.
    pub left_out: Vec<FenceDevice>,
    /// The ID of a device that Pacemaker may run for this node, and that may switch the other one.
    pub wrong_switch: Option<String>,
}

/// Devices that must all succeed. For a node without fencing levels, each device stands alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Level {
    /// The level's index in the CIB, if it is there.
    pub index: Option<u8>,
    pub steps: Vec<Step>,
    /// Which of the topology's targets this level belongs to. If several targets match the node,
    /// Pacemaker follows the levels of any one of them.
    target: usize,
}

/// One device of a level.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The device, with the parameters that its agent would be given for this fence.
    pub device: FenceDevice,
    pub effect: Effect,
    pub obstacle: Option<Obstacle>,
}

/// Why the configuration keeps a device from fencing a node. Completes "device ID ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("is not a fence device")]
    Missing,
    #[error("is disabled")]
    Disabled,
    #[error("is not known to fence this node (see its pcmk_host_list)")]
    OtherTarget,
    #[error("is kept off {node} by {cause}")]
    Banned { node: String, cause: String },
    /// It may work, but nothing should rely on that.
    #[error("depends on {0}, which tnr cannot evaluate")]
    Uncertain(String),
}

impl Cib {
    /// How the other node would fence `node`. `now` decides the rules that have dates, such as a
    /// ban with a lifetime.
    pub fn fencing_of(&self, node: &str, now: Timestamp) -> Fencing {
        let is_target = |it: &&CibNode| it.name.eq_ignore_ascii_case(node);
        let (unlisted, nobody) = (CibNode::named(node), CibNode::named(""));
        let fence = Fence {
            cib: self,
            target: self.nodes.iter().find(is_target).unwrap_or(&unlisted),
            peer: (self.nodes.iter().find(|it| !is_target(it))).unwrap_or(&nobody),
            now,
        };
        let devices = Vec::from_iter(self.devices.iter().map(|it| fence.resolve(it)));
        let mut own = Vec::from_iter(devices.iter().filter(|it| fence.is_for_target(it)));
        let mut levels = Vec::new();
        for (target, choice) in self.topology.choices(fence.target).into_iter().enumerate() {
            for (index, ids) in choice {
                let step = |id: &String| match devices.iter().find(|it| it.id == *id) {
                    Some(device) => fence.step(device, ids.len()),
                    None => Step {
                        device: FenceDevice::named(id, ""),
                        effect: Effect::Nothing,
                        obstacle: Some(Obstacle::Missing),
                    },
                };
                levels.push(Level {
                    index: Some(*index),
                    steps: ids.iter().map(step).collect(),
                    target,
                });
                own.retain(|it| !ids.contains(&it.id));
            }
        }
        let may_be_tried = |device: &&FenceDevice| {
            levels.is_empty() || self.topology.has_device(fence.target, &device.id)
        };
        let mut tried = devices.iter().filter(may_be_tried);
        let wrong_switch = tried
            .find(|it| fence.may_switch_peer(it))
            .map(|it| it.id.clone());
        if levels.is_empty() {
            // Without levels Pacemaker defines no order, so choose one that is the same on both hosts.
            own.sort_by_key(|it| !is_named_after(&it.id, node));
            levels.extend(own.drain(..).map(|device| Level {
                index: None,
                steps: vec![fence.step(device, 1)],
                target: 0,
            }));
        }
        let left_out = own.into_iter().cloned().collect();
        Fencing {
            levels,
            left_out,
            wrong_switch,
        }
    }
}

/// A fence of `target` that `peer` carries out. A node that has failed cannot fence itself.
struct Fence<'a> {
    cib: &'a Cib,
    target: &'a CibNode,
    peer: &'a CibNode,
    now: Timestamp,
}

impl Fence<'_> {
    fn context<'a>(&'a self, device: &'a FenceDevice) -> Context<'a> {
        Context {
            node: self.peer,
            agent: &device.agent,
            now: self.now,
        }
    }

    /// Says what keeps the peer from running the device, if anything does.
    fn ban(&self, device: &FenceDevice, assume: Assume) -> Option<String> {
        let properties = &self.cib.properties;
        device
            .placement
            .ban(properties, self.context(device), assume)
    }

    fn resolve(&self, device: &FenceDevice) -> FenceDevice {
        device.aimed_at(&self.target.name, self.context(device))
    }

    /// Whether the device really fences the target.
    ///
    /// The host list usually says so. But a device may have no list, or a BMC may list both nodes
    /// although it switches only one. Then the fencing levels say which node the device belongs to.
    /// If they do not, its ID does, since OpenShift names each device `<node>_<method>`.
    fn is_for_target(&self, device: &FenceDevice) -> bool {
        let (target, peer) = (&self.target.name, &self.peer.name);
        let is_listed = matches!(device.targets(), Targets::Listed(_));
        if is_listed && !(device.fences(target) && device.fences(peer) && device.is_one_bmc()) {
            return device.fences(target);
        }
        let in_levels_of = |node| self.cib.topology.has_device(node, &device.id);
        if in_levels_of(self.target) && (!in_levels_of(self.peer) || !device.effect().fences()) {
            return true;
        }
        if in_levels_of(self.peer) && !in_levels_of(self.target) {
            return false;
        }
        is_named_after(&device.id, target) || (is_listed && !is_named_after(&device.id, peer))
    }

    /// Whether the peer may run this device and switch itself off. Pacemaker does not go by IDs, so
    /// only host lists, levels and bans keep it from taking one node's BMC for the other's.
    fn may_switch_peer(&self, device: &FenceDevice) -> bool {
        let reverse = Self {
            target: self.peer,
            peer: self.target,
            ..*self
        };
        let may_be_chosen =
            device.fences(&self.target.name) || device.targets() == Targets::Unknown;
        // `crm_mon` alone shows no parameters, and so no host list either.
        let is_known_bmc = device.is_one_bmc() && device.has_parameter("ip");
        is_known_bmc
            && may_be_chosen
            && !device.is_disabled()
            && self.ban(device, Assume::Best).is_none()
            && reverse.is_for_target(device)
            && (!self.is_for_target(device) || reverse.obstacle(device).is_none())
    }

    fn step(&self, device: &FenceDevice, devices_in_level: usize) -> Step {
        // To reboot with several devices, the fencer turns them all off and then all on.
        let action = self.cib.property("fencing-action").unwrap_or("reboot");
        let is_reboot = action == "reboot" && devices_in_level == 1;
        Step {
            device: device.clone(),
            effect: device.effect_of(if is_reboot { "reboot" } else { "off" }),
            obstacle: self.obstacle(device),
        }
    }

    fn obstacle(&self, device: &FenceDevice) -> Option<Obstacle> {
        let watchdog_timeout = self.cib.property("fencing-watchdog-timeout");
        let has_watchdog =
            watchdog_timeout.is_some_and(|it| it.contains(|c| matches!(c, '1'..='9')));
        if device.is_disabled() || (device.id == "watchdog" && !has_watchdog) {
            return Some(Obstacle::Disabled);
        }
        if !self.is_for_target(device) {
            return Some(Obstacle::OtherTarget);
        }
        if let Some(cause) = self.ban(device, Assume::Best) {
            let node = self.peer.name.clone();
            return Some(Obstacle::Banned { node, cause });
        }
        if device.may_be_disabled() {
            return Some(Obstacle::Uncertain("a rule for its target-role".into()));
        }
        let possible_ban = self.ban(device, Assume::Worst);
        possible_ban.map(Obstacle::Uncertain)
    }
}

impl Fencing {
    /// Every device of every level, in order.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.levels.iter().flat_map(|level| &level.steps)
    }

    /// The devices that Pacemaker may run, in order, and each once.
    pub fn usable(&self) -> impl Iterator<Item = &Step> {
        let mut seen = BTreeSet::new();
        let may_run = |step: &&Step| matches!(step.obstacle, None | Some(Obstacle::Uncertain(_)));
        (self.steps().filter(may_run)).filter(move |step| seen.insert(&step.device.id))
    }

    /// The usable devices that switch the node's power.
    pub fn power_switches(&self) -> impl Iterator<Item = &FenceDevice> {
        let switches = self.usable().filter(|step| step.effect == Effect::Power);
        switches.map(|step| &step.device)
    }

    /// Succeeds if Pacemaker could fence the node once it has lost its power, and otherwise says
    /// why not. `fault` tells what else is wrong with a device, and completes "device ID ...".
    pub fn check(&self, fault: impl Fn(&FenceDevice) -> Option<String>) -> Result<(), String> {
        if self.levels.is_empty() {
            return Err("it has no fence device".into());
        }
        if let Some(id) = &self.wrong_switch {
            return Err(format!(
                "{id} may switch the other node instead (give each device only its own node in pcmk_host_list)"
            ));
        }
        for levels in self.levels.chunk_by(|a, b| a.target == b.target) {
            let problems = levels.iter().map(|level| level.problem(&fault));
            if let Some(mut problems) = problems.collect::<Option<Vec<_>>>() {
                let unused = |it: &FenceDevice| format!("{} is in none of its levels", it.id);
                problems.extend(self.left_out.iter().map(unused));
                problems.truncate(MAX_PROBLEMS);
                return Err(problems.join(", and "));
            }
        }
        Ok(())
    }
}

impl Level {
    /// Why the level cannot fence a host that has lost its power.
    fn problem(&self, fault: impl Fn(&FenceDevice) -> Option<String>) -> Option<String> {
        let has_effect = self.steps.iter().any(|step| step.effect.fences());
        let problem = self.steps.iter().find_map(|step| {
            let problem = match (&step.obstacle, step.effect) {
                (Some(obstacle), _) => obstacle.to_string(),
                (None, Effect::CrashDump) => "succeeds only after a kernel crash".into(),
                (None, Effect::Nothing) if !has_effect => "switches nothing".into(),
                (None, _) => fault(&step.device)?,
            };
            Some(format!("{} {problem}", step.device.id))
        })?;
        Some(match self.index {
            Some(index) => format!("at level {index} {problem}"),
            None => problem,
        })
    }
}

#[cfg(test)]
mod tests;
