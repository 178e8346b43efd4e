//! When a host that has booted alone powers its peer on.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{ACT_WITHIN, Action, ReadingSpan, RescuePlan, Step, Verdict, budget, systems};
use crate::api::Timeouts;
use crate::plan::facts::{Power, Reply, Transition, Uptime};
use crate::plan::power_on::PowerOnRequests;

/// The wait for `--after`, and the power-on requests that follow it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct PeerPowerOn {
    off: Option<ReadingSpan>,
    /// The device that read `Off` last.
    off_device: Option<usize>,
    /// For each device.
    requests: BTreeMap<usize, PowerOnRequests>,
    /// The device that is asked first, or else the next after it.
    first_device: usize,
    /// The device of the latest request, and since when it has been sent them.
    latest: Option<(usize, Uptime)>,
}

fn power_on_timeout() -> Duration {
    Timeouts::default().power_on.0
}

impl PeerPowerOn {
    /// Whether a request may have taken effect, so that the record counts this power-on against the
    /// budget. That lasts until the peer reads on.
    pub fn is_counted(&self) -> bool {
        self.requests.values().any(|it| it.accepted > 0)
    }

    pub fn decide(&mut self, step: &mut Step) -> RescuePlan {
        let now = step.snapshot.now;
        // If both hosts' devices lead to one system, that may be this host, unless it has read `Off`.
        let reading = step.contact.reading.clone().filter(|it| {
            let has_been_off = it.system.power == Power::Off || self.off_device == Some(it.device);
            has_been_off || !systems::is_shared(step.record, &it.system.id)
        });
        let Some(reading) = reading else {
            let mut devices = step.contact.of_peer();
            devices.sort_by_key(|device| *device < self.first_device);
            return step.ask_peer(devices);
        };
        match reading.system.power {
            Power::Off => {}
            Power::On | Power::Passing(Transition::PoweringOn) => {
                *self = Self::default();
                return RescuePlan::wait(Verdict::PeerIsNotOff);
            }
            _ => {
                self.off = None;
                return RescuePlan::wait(Verdict::PeerIsNotOff);
            }
        }
        let off = ReadingSpan::extend(self.off, now, step.policy.interval);
        self.off = Some(off);
        self.off_device = Some(reading.device);
        let (first, after) = (off.first, step.policy.after);
        if now.uptime < first.uptime + after {
            let since = first.wall;
            return RescuePlan::wait(Verdict::TimingOff { since, after });
        }
        if !self.requests.values().all(|it| it.is_due(now.uptime)) {
            return RescuePlan::wait(Verdict::PoweringOn);
        }
        if !self.is_counted() {
            budget::spend(&mut step.record.wakes, now.wall);
        }
        let device = reading.device;
        if self.latest.is_none_or(|(latest, _)| latest != device) {
            self.latest = Some((device, now.uptime));
        }
        let requests = self.requests.entry(device).or_default();
        let may_force = reading.system.offers_force_on;
        let action = Action::PowerOn {
            device,
            request: requests.choose(now.uptime, power_on_timeout(), may_force),
            send_by: now.uptime + ACT_WITHIN,
        };
        RescuePlan::act(action, Verdict::PoweringOn)
    }

    /// Takes the reply to the latest request. As with Pacemaker's levels, the next device has its
    /// turn once this one has refused a request, or has ignored them for the whole timeout.
    pub fn replied(&mut self, reply: &Reply, now: Uptime) {
        let Some((device, since)) = self.latest else {
            return;
        };
        let requests = self.requests.entry(device).or_default();
        requests.replied(reply, now, power_on_timeout());
        if !reply.may_take_effect() || now >= since + power_on_timeout() {
            self.first_device = device + 1;
        }
    }
}
