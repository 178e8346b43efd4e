//! Which replicas are running. Each renews a Lease that is named after its node. No promise rests on
//! this: it only decides what counts as covered, and who probes which site.
//!
//! The times in the Leases come from other clocks than the reader's. So a Lease counts at first sight
//! only if its time is close to ours, and otherwise as soon as it is seen to change.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::plan::facts::{Moment, TOLERATED_SKEW, Uptime};

/// The name of a replica that runs on no Node. No Node can have it.
pub const ON_NO_NODE: &str = "(no node)";
pub const RENEW_INTERVAL: Duration = Duration::from_secs(10);
/// By now a running replica has renewed its Lease, with time to spare for a slow API server.
pub const RENEWED_WITHIN: Duration = Duration::from_secs(12);
/// A replica that has missed three renewals is gone.
pub const GONE_AFTER: Duration = Duration::from_secs(35);

/// The nodes whose replicas count as running for a reader that cannot wait for a renewal.
pub fn renewed_lately(
    leases: impl Iterator<Item = (String, Timestamp)>,
    now: Timestamp,
) -> BTreeSet<String> {
    let is_recent = |at| now.duration_since(at).unsigned_abs() <= GONE_AFTER + TOLERATED_SKEW.0;
    let recent = leases.filter(|(_, renewed_at)| is_recent(*renewed_at));
    recent.map(|(node, _)| node).collect()
}

/// What successive lists of the Leases have shown, by node.
#[derive(Debug, Default)]
pub struct Replicas(BTreeMap<String, Sighting>);

#[derive(Clone, Copy, Debug)]
struct Sighting {
    renewed_at: Timestamp,
    /// When a list first showed that time.
    since: Uptime,
    /// It is known that the renewal was recent then.
    is_confirmed: bool,
}

impl Replicas {
    /// Takes in a list of the Leases: the node of each, and when it says that it was renewed.
    pub fn record(&mut self, leases: impl Iterator<Item = (String, Timestamp)>, now: Moment) {
        let sighting = |(node, renewed_at): (String, Timestamp)| {
            let is_recent = now.wall.duration_since(renewed_at).unsigned_abs() <= RENEWED_WITHIN;
            let sighting = match self.0.get(&node) {
                Some(known) if known.renewed_at == renewed_at => *known,
                known => Sighting {
                    renewed_at,
                    since: now.uptime,
                    is_confirmed: known.is_some() || is_recent,
                },
            };
            (node, sighting)
        };
        self.0 = leases.map(sighting).collect();
    }

    /// The nodes that are known to have a running replica.
    pub fn running(&self, now: Uptime) -> BTreeSet<String> {
        let is_running = |node: &&String| self.0[*node].is_confirmed && !self.is_gone(node, now);
        self.0.keys().filter(is_running).cloned().collect()
    }

    /// Whether a later list could show a replica that these have not.
    pub fn is_in_doubt(&self) -> bool {
        self.0.is_empty() || self.0.values().any(|it| !it.is_confirmed)
    }

    /// Whether this node's Lease has been left behind, and may be deleted.
    pub fn is_gone(&self, node: &str, now: Uptime) -> bool {
        self.0
            .get(node)
            .is_some_and(|it| now >= it.since + GONE_AFTER)
    }
}
