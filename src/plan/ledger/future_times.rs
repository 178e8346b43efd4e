//! Times that lie in the future, because some clock is or was wrong. Each counts as the moment at
//! which it was noticed, so that no wait lasts longer than its timeout from there.

use jiff::Timestamp;

use super::login;
use crate::api::incident::Incident;
use crate::api::ledger::{FutureTime, Ledger, NodeRecord, UnknownFields};
use crate::plan::facts::{NodeFacts, Snapshot, correct_future, is_future};

/// More than one remediation can meet: its creation, and both nodes' conditions and fences.
const MAX_FUTURE_TIMES: usize = 16;

impl Ledger {
    /// Corrects every time of our own, except in a debt, which only its driver may change.
    pub(crate) fn correct_future_times(&mut self, now: Timestamp) {
        correct_future(self.history.iter_mut().map(|entry| &mut entry.at), now);
        correct_future(&mut self.probed_at, now);
        correct_future(
            self.readiness
                .iter_mut()
                .flat_map(|it| &mut it.unreachable_since),
            now,
        );
        for incident in &mut self.incidents {
            incident.correct_future_times(now);
        }
        for record in self.nodes.values_mut() {
            record.correct_future_times(now);
        }
    }
}

impl Incident {
    fn correct_future_times(&mut self, now: Timestamp) {
        correct_future(
            [
                &mut self.failed_at,
                &mut self.requested_at,
                &mut self.fences_until,
            ],
            now,
        );
        correct_future(self.outcome.iter_mut().map(|it| &mut it.at), now);
        for entry in &mut self.entries {
            correct_future(entry.ended_at.iter_mut().chain([&mut entry.at]), now);
        }
    }
}

impl NodeRecord {
    fn correct_future_times(&mut self, now: Timestamp) {
        let seen = &mut self.seen;
        let progress = self.remediation.iter_mut();
        let times = [
            &mut self.last_power_request,
            &mut self.last_attempt,
            &mut seen.online_sample,
            &mut seen.changed_at,
            &mut seen.rebooted_at,
            &mut seen.shut_down_at,
            &mut seen.updating_since,
            &mut seen.live_member_sample,
        ];
        correct_future(times.into_iter().flatten(), now);
        correct_future(
            progress
                .flat_map(|it| [&mut it.ended_at, &mut it.changing_since])
                .flatten(),
            now,
        );
        let waivers = self
            .remediation
            .iter_mut()
            .flat_map(|it| &mut it.boot_waiver);
        correct_future(waivers.map(|it| &mut it.noticed_at), now);
        correct_future(&mut self.wakes, now);
        correct_future(self.probe.iter_mut().map(|probe| &mut probe.at), now);
        correct_future(
            self.future_times.iter_mut().map(|it| &mut it.noticed_at),
            now,
        );
        correct_future(&mut self.cuts, now);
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
