//! Times that lie in the future, because some clock is or was wrong. Each counts as the moment at
//! which it was noticed, so that no wait lasts longer than its timeout from there.

use jiff::Timestamp;

use super::login;
use crate::api::{FutureTime, Ledger, NodeRecord, UnknownFields};
use crate::plan::facts::{NodeFacts, Snapshot, correct_future, is_future};

/// More than one remediation can meet: its creation, and both nodes' conditions and fences.
const MAX_FUTURE_TIMES: usize = 16;

impl Ledger {
    /// Corrects every time of our own, except in an owed power-on, which only its driver may change.
    pub(crate) fn correct_future_times(&mut self, now: Timestamp) {
        let mut times = Vec::from_iter(&mut self.probed_at);
        times.extend(self.history.iter_mut().map(|entry| &mut entry.at));
        if let Some(readiness) = &mut self.readiness {
            times.extend(&mut readiness.unreachable_since);
        }
        for pause in &mut self.pauses {
            times.push(&mut pause.since);
            times.extend(&mut pause.ended_at);
        }
        for incident in &mut self.incidents {
            times.extend([&mut incident.failed_at, &mut incident.requested_at]);
            times.push(&mut incident.fences_until);
            times.extend(incident.outcome.iter_mut().map(|it| &mut it.at));
            for entry in &mut incident.entries {
                times.push(&mut entry.at);
                times.extend(&mut entry.ended_at);
            }
        }
        correct_future(times, now);
        for record in self.nodes.values_mut() {
            record.correct_future_times(now);
        }
    }
}

impl NodeRecord {
    fn correct_future_times(&mut self, now: Timestamp) {
        let seen = &mut self.seen;
        let optional = [
            &mut self.last_power_request,
            &mut self.last_attempt,
            &mut self.fences_until,
            &mut self.rescues_until,
            &mut seen.online_sample,
            &mut seen.changed_at,
            &mut seen.rebooted_at,
            &mut seen.shut_down_at,
            &mut seen.updating_since,
            &mut seen.live_member_sample,
        ];
        let mut times = Vec::from_iter(optional.into_iter().flatten());
        if let Some(progress) = &mut self.remediation {
            times.extend(&mut progress.ended_at);
            times.extend(&mut progress.changing_since);
            if let Some(period) = &mut progress.busy {
                times.extend([&mut period.since, &mut period.seen_at]);
                times.extend(&mut period.ended_at);
            }
            if let Some(signs) = &mut progress.boot_signs {
                times.extend(signs.first_at.iter_mut().chain(&mut signs.latest_at));
            }
            times.extend(progress.boot_waiver.iter_mut().map(|it| &mut it.noticed_at));
        }
        if let Some(hardware) = &mut self.hardware {
            times.push(&mut hardware.links.found_at);
            times.extend(hardware.links.refused.iter_mut().map(|it| &mut it.at));
            times.extend(hardware.forbidden_reset.iter_mut().map(|it| &mut it.at));
            for baseline in &mut hardware.baselines {
                times.extend([&mut baseline.since, &mut baseline.until]);
            }
        }
        times.extend(self.cuts.iter_mut().chain(&mut self.wakes));
        times.extend(self.probe.iter_mut().map(|probe| &mut probe.at));
        times.extend(self.future_times.iter_mut().map(|it| &mut it.noticed_at));
        correct_future(times, now);
        self.cuts.sort();
        if let Some(record) = &mut self.login {
            login::correct_backoff(record, login::Caller::Reader, now);
        }
    }
}

impl Snapshot {
    /// Enters, in the target's record, when each future time in somebody else's object was noticed.
    /// Those cannot be corrected where they stand.
    pub(crate) fn notice_future_times(&mut self, now: Timestamp) {
        let Ok(target) = &self.target else { return };
        let conditions =
            |node: &NodeFacts| Vec::from_iter(node.conditions.iter().filter_map(|it| it.since));
        let mut stated = vec![self.remediation.created_at];
        stated.extend(conditions(target));
        stated.extend(self.peer.iter().flat_map(conditions));
        stated.extend(self.fences.iter().flatten().map(|fence| fence.at));
        let nodes = self.pacemaker.iter().flat_map(|view| &view.nodes);
        stated.extend(nodes.filter_map(|node| node.last_fence));
        stated.retain(|time| is_future(*time, now));
        if stated.is_empty() {
            return;
        }
        let known = &mut self.ledger.node_mut(&target.name).future_times;
        known.retain(|it| stated.contains(&it.stated) || !is_future(it.stated, now));
        for stated in stated.into_iter().take(MAX_FUTURE_TIMES) {
            if known.iter().all(|it| it.stated != stated) {
                known.push(FutureTime {
                    stated,
                    noticed_at: now,
                    unknown: UnknownFields::new(),
                });
            }
        }
        known.drain(..known.len().saturating_sub(MAX_FUTURE_TIMES));
    }
}
