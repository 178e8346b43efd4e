//! Whether `tnr rescue` would act if an outage began now. The answer comes from the holds themselves,
//! asked about a supposed outage, and from the latest answers of the peer's BMCs.

use std::time::Duration;

use super::order::Order;
use super::{
    Cluster, Device, Finding, PeerState, RescuePolicy, RescueSnapshot, Rescuer, Verdict, hold,
};
use crate::api::{Prospect, ServiceReport};

/// The latest finding about each of the peer's devices.
#[derive(Debug, Default)]
pub struct Prospects(Vec<(Device, Finding)>);

impl Prospects {
    /// Takes the findings of a step.
    pub fn note(&mut self, findings: &[(Device, Finding)]) {
        for (device, finding) in findings.iter().filter(|(it, _)| !it.is_own) {
            self.0.retain(|(known, _)| known.name != device.name);
            self.0.push((device.clone(), finding.clone()));
        }
    }

    /// The report after a round, whose last step had this snapshot.
    pub fn report(
        &mut self,
        rescuer: &Rescuer,
        snapshot: &RescueSnapshot,
        policy: &RescuePolicy,
    ) -> ServiceReport {
        let (Ok(real), Ok(devices), Some(record)) =
            (&snapshot.cluster, &snapshot.devices, &rescuer.record)
        else {
            return ServiceReport::default();
        };
        self.0.retain(|(known, _)| devices.contains(known));
        let prospect = |has_quorum, wait: Duration| {
            let supposed = Cluster {
                has_dc: true,
                has_quorum,
                peer_state: PeerState::Unclean,
                is_fence_pending: false,
                ..real.clone()
            };
            let holds = hold::holds(record, &supposed, snapshot, false);
            let held = (!holds.is_empty()).then(|| format!("it is {}", Verdict::Held(holds)));
            match held.or_else(|| self.bmc_obstacle(has_quorum)) {
                Some(why) => Prospect::Obstacle(why.into()),
                None => Prospect::ActsAfter(wait.as_secs()),
            }
        };
        let order = Order::new(real, policy.interval);
        ServiceReport {
            paused: record.pause.is_some(),
            paused_until: record.pause_until,
            stalled_fence: Some(prospect(true, order.wait() + order.period())),
            lone_boot: Some(prospect(false, policy.after)),
            ..ServiceReport::default()
        }
    }

    /// One device that works is enough. But Pacemaker may fence with any, so a retry also needs that none
    /// leads to another machine.
    fn bmc_obstacle(&self, is_retry: bool) -> Option<String> {
        let works = self.0.iter().any(|(_, it)| matches!(it, Finding::Reads(_)));
        let obstacle = |(device, finding): &(Device, Finding)| match finding {
            Finding::WrongSystem(why) if is_retry || !works => Some(why.clone()),
            Finding::Failed(why) if !works => Some(format!(
                "it cannot use the peer's BMC ({}): {why}",
                device.name
            )),
            _ => None,
        };
        let is_unknown = self.0.is_empty();
        let unknown = is_unknown.then(|| "it has not read the peer's BMC yet".into());
        self.0.iter().find_map(obstacle).or(unknown)
    }
}
