//! The last condition of every power-off of a Pacemaker node: a sample that is seconds old, and that
//! nothing contradicts.
//!
//! Within `stale` a host that was offline can rejoin, and its peer can die and be fenced. That leaves
//! the target as etcd's only voter, while the sample still shows it offline or its peer healthy.

use std::time::Duration;

use jiff::Timestamp;

use super::context::Pair;
use super::{GuardContext, Hold, Reason};
use crate::plan::facts::{Uptime, is_future};

/// How old the sample may be when a power-off request leaves. It is less than Pacemaker and etcd
/// need to lose a node and bring the API back without it.
const MAX_SAMPLE_AGE: Duration = Duration::from_secs(15);
/// How much of that must be left for recording the power-off and sending it.
const TIME_TO_ACT: Duration = Duration::from_secs(3);

/// The moment after which no power-off request may leave on this sample, or the hold until there is a
/// better one.
pub(super) fn expiry(context: &GuardContext, pair: &Pair) -> Result<Uptime, Hold> {
    let now = context.snapshot.now;
    let age = context.snapshot.samples.max_age(pair.view.sampled_at, now);
    let time_left = age.map(|age| MAX_SAMPLE_AGE.saturating_sub(age));
    if let Some(time_left) = time_left.filter(|it| *it >= TIME_TO_ACT)
        && !is_contradicted(context, pair)
    {
        return Ok(now.uptime + time_left);
    }
    let node = &context.target.name;
    let (reason, state) = match context.is_member() {
        true => (Reason::LiveMember, "is still a member of"),
        false => (Reason::PacemakerStale, "may have rejoined"),
    };
    let message = format!(
        "{node} {state} the Pacemaker cluster, and is taken down only just after a new sample. Waiting for the next."
    );
    Err(Hold {
        awaits_sample: true,
        ..Hold::new(reason, message)
    })
}

/// Whether something has happened to either node that the sample cannot show.
fn is_contradicted(context: &GuardContext, pair: &Pair) -> bool {
    let snapshot = context.snapshot;
    let sampled_at = pair.view.sampled_at;
    let mut events: Vec<Option<Timestamp>> = Vec::new();
    for node in [pair.target, pair.peer] {
        let record = snapshot.node_record(&node.name);
        events.push(context.last_fence(node).unwrap_or_default());
        events.push(record.and_then(|record| record.seen.rebooted_at));
    }
    events.push(context.peer_ready_since());
    if !context.is_member() {
        // Pacemaker starts the kubelet, so one that reports is on a host that has rejoined.
        let heartbeat = context.target.last_heartbeat;
        events.push(heartbeat.filter(|at| !is_future(*at, snapshot.now.wall)));
    }
    events.into_iter().any(|at| at > Some(sampled_at))
        || snapshot.samples.have_voters_changed_since(sampled_at)
}
