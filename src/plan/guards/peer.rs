//! Guards that make sure that the site survives on the other node.

use std::time::Duration;

use jiff::Timestamp;

use super::{GuardContext, Hold, Objection, Reason};
use crate::pacemaker::{NodeView, Voters};
use crate::plan::future_times::is_future;
use crate::plan::time::{TOLERATED_SKEW, after};
use crate::plan::{TaintState, format_time};

/// Less than Pacemaker and etcd need to lose a node and bring the API back without it.
const SHORTEST_OUTAGE: Duration = Duration::from_secs(15);

/// Holds unless both Kubernetes and Pacemaker call the peer healthy.
pub(super) fn unhealthy(context: &GuardContext) -> Option<Objection> {
    let peer = context.pair.as_ref()?.peer;
    let evidence = match &context.snapshot.peer {
        Err(why) => {
            return Some(format!("The peer's health is unknown, so nothing is cut. {why}").into());
        }
        Ok(node) if !node.is_ready() => "is not Ready",
        // Pacemaker taints a node that it fenced well before the Node or a sample shows it.
        Ok(node) if node.taint != TaintState::Absent => "has the out-of-service taint",
        _ if !peer.online || peer.pending => "is not online in Pacemaker",
        _ if !peer.kubelet.is_running() => "has no started and operational Kubelet resource",
        _ if !peer.etcd.is_running() => "has no started and operational Etcd resource",
        _ => return None,
    };
    let peer = &peer.name;
    Some(format!("The peer {peer} {evidence}. Nothing is cut until it is healthy.").into())
}

/// Holds unless the peer is known to be an etcd voter.
pub(super) fn not_voter(context: &GuardContext) -> Option<Objection> {
    let peer = context.pair.as_ref()?.peer;
    let (why, until) = match listed_and_back_since(context, peer) {
        Err(why) => (why, None),
        Ok(back_since) => {
            // The list can lag, and a learner looks healthy.
            let voter_at = after(back_since, context.policy.timeouts.boot);
            if context.snapshot.now.wall >= voter_at {
                return None;
            }
            let why = format!(
                "the peer {} came back at {} and may be a learner until {}",
                peer.name,
                format_time(back_since),
                format_time(voter_at)
            );
            (why, Some(voter_at))
        }
    };
    let message = format!(
        "{} may be the last etcd voter, so it is not cut: {}.",
        context.target.name,
        why.trim_end_matches('.')
    );
    Some(Objection(message, until))
}

/// The latest sign that the peer restarted. Fails unless `etcd-endpoints` lists it.
fn listed_and_back_since(context: &GuardContext, peer: &NodeView) -> Result<Timestamp, String> {
    let snapshot = context.snapshot;
    let name = &peer.name;
    let voters = snapshot.voters.as_ref()?;
    check_date(context, voters)?;
    let mut latest = context.last_fence(peer)?;
    if !peer
        .addresses
        .iter()
        .any(|it| voters.addresses.contains(it))
    {
        return Err(format!("etcd-endpoints does not list the peer {name} yet"));
    }
    let ready_since = snapshot.peer.as_ref().ok().and_then(|it| it.ready()?.since);
    let Some(ready_since) = ready_since else {
        return Err(format!(
            "it is not known since when the peer {name} is Ready"
        ));
    };
    let ready_since = snapshot.believed(ready_since);
    if let Some(record) = snapshot.node_record(name) {
        let restarted_at = record.seen.changed_at.max(record.seen.rebooted_at);
        latest = latest.max(restarted_at).max(record.last_power_request);
    }
    Ok(latest.map_or(ready_since, |time| time.max(ready_since)))
}

/// Fails if the list has a date, and that is older than `stale` or in the future.
fn check_date(context: &GuardContext, voters: &Voters) -> Result<(), String> {
    let Some(listed_at) = voters.listed_at else {
        return Ok(());
    };
    let now = context.snapshot.now.wall;
    let limit = context.policy.timeouts.stale;
    if after(listed_at, limit) < now {
        return Err(format!(
            "the list of voters of {} is older than {limit}. Check that `tnr collect --etcd-endpoint` runs on both nodes; its log says why it cannot renew the list",
            format_time(listed_at)
        ));
    }
    if is_future(listed_at, now) {
        return Err(format!(
            "the list of voters is dated more than {TOLERATED_SKEW} in the future. Set the nodes' clocks right"
        ));
    }
    Ok(())
}

/// Holds the cut of a member unless the sample has only just appeared. Within `stale` the peer can
/// die, be fenced, and leave the target as the only voter, while the sample still shows both healthy.
pub(super) fn sample_not_new(context: &GuardContext) -> Option<Hold> {
    let snapshot = context.snapshot;
    let sampled_at = context.pair.as_ref()?.view.sampled_at;
    let age = snapshot.samples.max_age(sampled_at, snapshot.now.uptime);
    if age.is_some_and(|age| age <= SHORTEST_OUTAGE) {
        return None;
    }
    let message = format!(
        "{} is still a member of the Pacemaker cluster, and is taken down only just after a new sample. Waiting for the next.",
        context.target.name
    );
    Some(Hold {
        awaits_sample: true,
        ..Hold::new(Reason::LiveMember, message)
    })
}
