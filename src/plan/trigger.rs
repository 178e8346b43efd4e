//! When `tnr` makes a remediation itself, on a cluster with no health checker.

use jiff::Timestamp;

use super::time::after;
use super::{NodeFacts, Policy, health};
use crate::api::GoDuration;

/// When the Node will have been unhealthy for long enough; `None` while it is healthy.
/// `first_seen` is when this replica first saw it so, for a condition with no usable time.
pub fn due_at(
    node: &NodeFacts,
    policy: &Policy,
    delay: GoDuration,
    first_seen: Timestamp,
) -> Option<Timestamp> {
    let since = health::symptoms(node, policy).map(|condition| {
        condition
            .since
            .map_or(first_seen, |since| since.min(first_seen))
    });
    since.min().map(|since| after(since, delay))
}
