//! Guards that make sure that the site survives on the other node.

use jiff::Timestamp;

use super::{GuardContext, Objection};
use crate::pacemaker::{NodeView, Voters};
use crate::plan::facts::{TOLERATED_SKEW, TaintState, after, format_time, is_future};

/// Holds unless both Kubernetes and Pacemaker call the peer healthy.
pub(super) fn unhealthy(context: &GuardContext) -> Option<Objection> {
    let peer = context.pair.as_ref()?.peer;
    let evidence = match &context.snapshot.peer {
        Err(why) => {
            return Some(
                format!("The peer's health is unknown, so nothing is powered off. {why}").into(),
            );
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
    Some(format!("The peer {peer} {evidence}. Nothing is powered off until it is healthy.").into())
}

/// Holds the power-off of a member unless the peer is known to be an etcd voter. For a target that the
/// sample shows as offline, it holds only if the list of voters contradicts that.
pub(super) fn not_voter(context: &GuardContext) -> Option<Objection> {
    let pair = context.pair.as_ref()?;
    let peer = pair.peer;
    let is_only_voter = context.snapshot.voters.as_ref().is_ok_and(|voters| {
        check_date(context, voters).is_ok()
            && is_listed(pair.target, voters)
            && !is_listed(peer, voters)
    });
    if !context.is_member() && !is_only_voter {
        return None;
    }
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
        "{} may be the last etcd voter, so it is not powered off: {}.",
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
    if !is_listed(peer, voters) {
        return Err(format!("etcd-endpoints does not list the peer {name} yet"));
    }
    let unknown = || format!("it is not known since when the peer {name} is Ready");
    let ready_since = context.peer_ready_since().ok_or_else(unknown)?;
    if let Some(record) = snapshot.node_record(name) {
        let restarted_at = record.seen.changed_at.max(record.seen.rebooted_at);
        latest = latest.max(restarted_at).max(record.last_power_request);
    }
    Ok(latest.map_or(ready_since, |time| time.max(ready_since)))
}

fn is_listed(node: &NodeView, voters: &Voters) -> bool {
    let mut addresses = node.addresses.iter();
    addresses.any(|it| voters.addresses.contains(it))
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
