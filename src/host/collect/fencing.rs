//! Judges a node's fencing by how it is configured and by the state of its devices.

use crate::pacemaker::cib::{Effect, FenceDevice, Fencing, Step};
use crate::pacemaker::crm_mon::{CrmResource, CrmStatus};

/// The fencing of one node in one sample.
pub struct NodeFencing<'a> {
    pub node: &'a str,
    pub configured: Fencing,
    pub report: &'a CrmStatus,
}

impl NodeFencing<'_> {
    /// Why the other node could not fence this one, if it could not.
    pub fn problem(&self) -> Option<String> {
        let node = self.node;
        if self.configured.levels.is_empty() {
            return Some(format!(
                "no fence device is called {node}_<method> or known to have {node} in pcmk_host_list"
            ));
        }
        let problem = self.configured.check(|device| self.fault(device)).err()?;
        Some(format!("{node} cannot be fenced: {problem}"))
    }

    /// Whether every device that Pacemaker may try works, and every device in a level can be tried.
    pub fn is_complete(&self) -> bool {
        let levels = self.configured.levels.iter();
        let mut in_levels = levels
            .filter(|it| it.index.is_some())
            .flat_map(|it| &it.steps);
        let works = |step: &Step| self.fault(&step.device).is_none();
        in_levels.all(|step| step.obstacle.is_none()) && self.configured.usable().all(works)
    }

    /// The devices to list for the node, each once and with its state. The schema has no method
    /// for a device that switches nothing.
    pub fn agents(&self) -> Vec<(&FenceDevice, &CrmResource)> {
        let mut agents = Vec::<(&FenceDevice, _)>::new();
        for Step { device, effect, .. } in self.configured.steps() {
            if matches!(effect, Effect::Power | Effect::Isolation)
                && !agents.iter().any(|(listed, _)| listed.id == device.id)
                && let Some(state) = self.state(device)
            {
                agents.push((device, state));
            }
        }
        agents
    }

    /// The state of a device. For a clone, this is the instance on the other node.
    fn state(&self, device: &FenceDevice) -> Option<&CrmResource> {
        let instances = self.report.resources.iter().filter(|it| it.id == device.id);
        instances.min_by_key(|it| (!self.runs_on_peer(it), !it.started, it.failed))
    }

    fn runs_on_peer(&self, resource: &CrmResource) -> bool {
        resource.running_on.iter().any(|it| it != self.node)
    }

    /// What `crm_mon` shows to be wrong with a device. Completes "device ID ...".
    fn fault(&self, device: &FenceDevice) -> Option<String> {
        let fault = match self.state(device) {
            Some(state) if state.disabled => "is disabled",
            Some(state) if state.failed => "has failed",
            Some(state) if state.active && state.started => return self.failed_start(state),
            _ => "is not started",
        };
        Some(fault.into())
    }

    /// A device that cannot reach its BMC from the other node moves to its own target and looks
    /// healthy there, where it is of no use.
    fn failed_start(&self, device: &CrmResource) -> Option<String> {
        if self.runs_on_peer(device) {
            return None;
        }
        let mut failures = self.report.failed_starts.iter();
        let failure = failures.find(|it| it.resource == device.id && it.node != self.node)?;
        Some(format!(
            "failed to start on {} (once that is mended, run `crm_resource --cleanup`)",
            failure.node
        ))
    }
}
