//! Entering what was observed into the ledger. A guard often needs to know since when something has
//! been so, which no single read can tell.

use jiff::Timestamp;

use super::power_record::is_other_host;
use super::{incident, waiver};
use crate::api::{Ledger, NodeRecord, RemediationProgress, Timeouts};
use crate::identity::{self, IdentityMatch};
use crate::pacemaker::View;
use crate::plan::facts::{
    BmcObservation, NodeFacts, Policy, Power, Present, RemediationFacts, Snapshot, TOLERATED_SKEW,
    after, health,
};

/// The snapshot as the guards see it: with its facts entered in its ledger, and without a BMC
/// reading that has expired or is another node's.
pub(crate) fn record_observations(observed: &Snapshot, policy: &Policy) -> Snapshot {
    let mut snapshot = observed.clone();
    snapshot.bmc.take_if(|bmc| !observed.is_of_target(bmc));
    let earlier = &mut snapshot.earlier_bmc;
    earlier.take_if(|bmc| !observed.is_of_target(bmc) || observed.now.uptime >= bmc.expires_at);
    if snapshot.bmc.is_none() {
        // A reading whose session was kept counts as if it had just been taken.
        snapshot.bmc = earlier.take_if(|bmc| bmc.has_session && bmc.preflight.is_some());
    }
    let Ok(target) = &observed.target else {
        return snapshot;
    };
    let view = observed.sample();
    let present = observed.present();
    let now = present.time;

    let ledger = &mut snapshot.ledger;
    ledger.record_site(view, &observed.peer, present);
    if !target.control_plane && !ledger.has_room_for(&target.name) {
        return snapshot;
    }
    snapshot.recall_failed_boot(policy);
    snapshot.ledger.record_node(target, now);
    if present.is_confirmed {
        snapshot.notice_future_times(now);
    }
    let failed_at = health::failed_at(&snapshot, policy);
    let record = snapshot.ledger.node_mut(&target.name);
    if observed.is_active(record) {
        restore_lost_progress(record, &observed.remediation, now);
        record_progress(record, &observed.remediation.id.uid, failed_at);
        if let (Some(view), Some(failed_at)) = (view, failed_at) {
            record_live_member(record, &target.name, view, failed_at, now);
        }
    }
    if let Some(request) = waiver::notice(&mut snapshot, policy, now) {
        incident::record_waiver(&mut snapshot, policy, &request);
    }
    snapshot.time_transition(&policy.timeouts, now);
    if let Some(power) = snapshot.power() {
        snapshot.ledger.record_power(&target.name, power, now);
    }
    snapshot.time_work_and_boot(&policy.timeouts, now);
    if let Some(bmc) = &snapshot.bmc
        && let Ok(system) = bmc.reading.system()
    {
        snapshot.ledger.record_system(target, system, now);
        if let Some(activity) = bmc.preflight.iter().find_map(|it| it.activity.as_ref()) {
            (snapshot.ledger).record_links(&target.name, system, &activity.links);
        }
    }
    snapshot
}

/// Restores from the status what the ledger has lost of an unfinished remediation's attempts.
/// When the last one ended is lost, so the host gets its whole time to boot from now.
fn restore_lost_progress(record: &mut NodeRecord, remediation: &RemediationFacts, now: Timestamp) {
    let status = &remediation.status;
    let attempts = status.attempts.unwrap_or(0);
    let was_under_way = attempts > 0 && status.phase.is_some_and(|it| !it.is_final());
    let own = record.progress_of(&remediation.id.uid);
    if was_under_way && own.is_none_or(|progress| progress.attempts < attempts) {
        record.remediation = Some(RemediationProgress {
            attempts,
            ended_at: Some(now),
            ..RemediationProgress::seen_unhealthy(&remediation.id.uid)
        });
    }
}

fn record_progress(record: &mut NodeRecord, uid: &str, failed_at: Option<Timestamp>) {
    let own = record.remediation.as_mut().filter(|it| it.uid == uid);
    match (own, failed_at) {
        (Some(progress), Some(_)) => progress.seen_unhealthy = true,
        // Forgets the boot that read Off once the Node is healthy, so that it is not tainted later.
        (Some(progress), None) if record.owed.is_none() => progress.off_boot_id = None,
        (None, Some(_)) => record.remediation = Some(RemediationProgress::seen_unhealthy(uid)),
        _ => {}
    }
}

/// Keeps the first sample since the failure that shows the node still in the cluster.
fn record_live_member(
    record: &mut NodeRecord,
    node: &str,
    view: &View,
    failed_at: Timestamp,
    now: Timestamp,
) {
    let first = &mut record.seen.live_member_sample;
    if !view.node(node).is_some_and(|node| node.is_member()) {
        *first = None;
    } else if first.is_none_or(|first| first < failed_at) {
        let is_usable = (failed_at..=after(now, TOLERATED_SKEW)).contains(&view.sampled_at);
        *first = is_usable.then_some(view.sampled_at);
    }
}

impl Ledger {
    /// With this many records a ledger takes no further worker. At about 1 KB each, that is a third
    /// of what etcd accepts.
    pub const MAX_NODES: usize = 512;

    /// Whether the node has a record or may be given one. Pacemaker's nodes and control-plane Nodes
    /// get theirs without asking, before any guard runs.
    pub fn has_room_for(&self, node: &str) -> bool {
        self.nodes.len() < Self::MAX_NODES || self.nodes.contains_key(node)
    }

    /// Corrects any stored times that lie in the future, and records the sample and these Nodes.
    pub(crate) fn record_site<'a>(
        &mut self,
        sample: Option<&View>,
        nodes: impl IntoIterator<Item = &'a NodeFacts>,
        present: Present,
    ) {
        if present.is_confirmed {
            self.correct_future_times(present.time);
        }
        if let Some(view) = sample {
            self.record_sample(view, present.time);
        }
        for node in nodes {
            self.record_node(node, present.time);
        }
    }

    /// Records which nodes have joined or left the cluster.
    pub(crate) fn record_sample(&mut self, view: &View, now: Timestamp) {
        for node in &view.nodes {
            let seen = &mut self.node_mut(&node.name).seen;
            let is_outdated = Some(view.sampled_at) < seen.online_sample;
            if seen.online != Some(node.online) && !is_outdated {
                // A first sighting is no change.
                seen.changed_at = seen.online.map(|_| now).max(seen.changed_at);
                seen.online = Some(node.online);
                seen.online_sample = Some(view.sampled_at.min(now));
                seen.live_member_sample = None;
            }
        }
    }

    /// Records the start of an update, a shutdown, a reboot, a replaced host, whose budget starts
    /// afresh, and what other ledgers have left on the Node.
    pub(crate) fn record_node(&mut self, node: &NodeFacts, now: Timestamp) {
        let record = self.node_mut(&node.name);
        record.record_shutdown(node, now);
        let seen = &mut record.seen;
        // Nobody watches a remote site between remediations, so the end of an update can go unseen.
        let earlier_target = seen.update_target.take();
        if !node.updating || earlier_target.is_some_and(|target| target != node.update_target) {
            seen.updating_since = None;
        }
        if node.updating {
            seen.update_target = Some(node.update_target.clone());
            seen.updating_since.get_or_insert(now);
        }
        if !node.boot_id.is_empty() {
            let before = seen.boot_id.replace(node.boot_id.clone());
            if before.is_some_and(|boot_id| boot_id != node.boot_id) {
                seen.rebooted_at = Some(now);
            }
        }
        if is_other_host(record.system_uuid.as_deref(), node) {
            record.cuts.clear();
        }
        // A placeholder says nothing, so it must not hide which host the cuts belong to.
        let is_usable = |uuid: &str| identity::compare(uuid, uuid) == IdentityMatch::Match;
        let is_known = record.system_uuid.as_deref().is_some_and(is_usable);
        if is_usable(&node.system_uuid) || !(is_known || node.system_uuid.is_empty()) {
            record.system_uuid = Some(node.system_uuid.clone());
        }
        self.adopt_record(node, now);
    }

    /// Records a power state, and when the host went from `Off` to `On`.
    pub(crate) fn record_power(&mut self, node: &str, power: Power, now: Timestamp) {
        let seen = &mut self.node_mut(node).seen;
        if power == Power::On && seen.powered == Some(false) {
            seen.changed_at = Some(now);
            if seen.shut_down_at.is_some() {
                seen.excuse_shutdown(&seen.boot_id.clone().unwrap_or_default());
            }
        }
        seen.powered = Some(power == Power::On);
    }
}

impl Snapshot {
    /// Times a passing state in the remediation's progress, and lets it count as on once it has
    /// outlasted its timeout.
    pub(crate) fn time_transition(&mut self, timeouts: &Timeouts, now: Timestamp) {
        let is_usable = |it: &&BmcObservation| it.reading.usable_system().is_ok();
        let transition = self.bmc.iter().find(is_usable).map(|it| it.transition());
        let Some(progress) = self.progress_mut() else {
            return;
        };
        let was_changing = progress.changing_since.is_some();
        if let Some(transition) = transition {
            progress.changing_since = transition.and(progress.changing_since.or(Some(now)));
        }
        let changing_since = progress.changing_since;
        for bmc in self.bmc.iter_mut().chain(&mut self.earlier_bmc) {
            if let (Some(state), Some(since)) = (bmc.transition(), changing_since)
                && now >= after(since, state.timeout(timeouts))
            {
                bmc.count_as_on();
            }
        }
        // A host that was on its way on or off, and is on now, has probably just started.
        let has_arrived = was_changing && changing_since.is_none();
        if let (true, Some(Power::On), Ok(target)) = (has_arrived, self.power(), &self.target) {
            self.ledger.node_mut(&target.name).seen.changed_at = Some(now);
        }
    }
}
