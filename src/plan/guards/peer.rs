//! Guards that make sure that the site survives on the other node.

use std::time::Duration;

use super::{Case, Objection};
use crate::plan::time::after;
use crate::plan::{Hold, Reason, Taint, clock};

/// Less than Pacemaker and etcd need to lose a node and bring the API back without it.
const SHORTEST_OUTAGE: Duration = Duration::from_secs(15);

pub(super) fn unhealthy(case: &Case) -> Option<Objection> {
    let peer = case.pair.as_ref()?.peer;
    let evidence = match &case.snapshot.peer {
        Err(why) => {
            return Some(format!("The peer's health is unknown, so nothing is cut. {why}").into());
        }
        Ok(node) if !node.is_ready() => "is not Ready",
        // Pacemaker taints a node that it fenced well before the Node or a sample shows it.
        Ok(node) if node.taint != Taint::Absent => "has the out-of-service taint",
        _ if !peer.online || peer.pending => "is not online in Pacemaker",
        _ if !peer.kubelet.is_running() => "has no started and operational Kubelet resource",
        _ if !peer.etcd.is_running() => "has no started and operational Etcd resource",
        _ => return None,
    };
    Some(
        format!(
            "The peer {} {evidence}. Nothing is cut until it is healthy.",
            peer.name
        )
        .into(),
    )
}

pub(super) fn not_voter(case: &Case) -> Option<Objection> {
    let peer = case.pair.as_ref()?.peer;
    let doubt = |why: &str| {
        format!(
            "{} may be the last etcd voter, so it is not cut: {}.",
            case.target.name,
            why.trim_end_matches('.')
        )
    };
    let last_fence = match (&case.snapshot.voters, case.last_fence(peer)) {
        (Err(why), _) | (_, Err(why)) => return Some(doubt(why).into()),
        (Ok(voters), _)
            if !peer
                .addresses
                .iter()
                .any(|address| voters.contains(address)) =>
        {
            return Some(
                doubt(&format!(
                    "etcd-endpoints does not list the peer {} yet",
                    peer.name
                ))
                .into(),
            );
        }
        (_, Ok(last_fence)) => last_fence,
    };
    let Some(ready_since) = case
        .snapshot
        .peer
        .as_ref()
        .ok()
        .and_then(|node| node.ready()?.since)
    else {
        return Some(
            doubt(&format!(
                "it is not known since when the peer {} is Ready",
                peer.name
            ))
            .into(),
        );
    };
    let record = case.snapshot.record(&peer.name);
    let seen = record.map(|record| {
        let restarted_at = record.seen.changed_at.max(record.seen.rebooted_at);
        restarted_at.max(record.last_power_request)
    });
    let back_since = last_fence
        .max(seen.flatten())
        .map_or(ready_since, |time| time.max(ready_since));
    // The list can lag, and a learner looks healthy.
    let voter_at = after(back_since, case.policy.timeouts.boot);
    (case.snapshot.now < voter_at).then(|| {
        let why = format!(
            "the peer {} came back at {} and may be a learner until {}",
            peer.name,
            clock(back_since),
            clock(voter_at)
        );
        Objection(doubt(&why), Some(voter_at))
    })
}

/// Within `stale` the peer can die, be fenced, and leave the target as the only voter, while the
/// sample still shows both healthy. That cannot have happened since a sample that has only just appeared.
pub(super) fn sample_not_new(case: &Case) -> Option<Hold> {
    let new = case
        .snapshot
        .sample_appeared_within
        .is_some_and(|age| age <= SHORTEST_OUTAGE);
    (!new).then(|| {
        let message = format!("{} is still a member of the Pacemaker cluster, and is taken down only just after a new sample. Waiting for the next.", case.target.name);
        Hold { awaits_sample: true, ..Hold::new(Reason::LiveMember, message) }
    })
}
