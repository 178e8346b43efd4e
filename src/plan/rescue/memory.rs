//! What is entered in the record while it can still be seen: pauses, and how the peer left.

use std::time::Duration;

use super::{Cluster, PeerState, RescueSnapshot};
use crate::api::GoDuration;
use crate::api::rescue::RescueRecord;
use crate::plan::time::after;
use crate::plan::{NodeFacts, Uptime};

/// A peer that leaves this long before this host was not shut down with it, as by a UPS.
pub(super) const LONG_ABSENCE: Duration = Duration::from_mins(10);

/// What the API server said in this round.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApiAnswer {
    /// There is no `--kubeconfig`.
    NotUsed,
    /// It was not asked, or did not answer in full.
    Unknown,
    /// Nothing is paused or cordoned.
    Clear,
    /// What is paused or cordoned.
    Paused(String),
}

impl ApiAnswer {
    /// Judges the peer's Node and whether the ledger is paused. Each is `None` if it cannot be read.
    pub fn new(node: Option<&NodeFacts>, is_ledger_paused: Option<bool>) -> Self {
        if is_ledger_paused == Some(true) {
            return Self::Paused("the PowerLedger was paused".into());
        }
        let Some(node) = node else {
            return Self::Unknown;
        };
        if node.paused {
            Self::Paused(format!("Node {} was paused", node.name))
        } else if node.is_cordoned_for_work() {
            Self::Paused(format!("Node {} was cordoned", node.name))
        } else if is_ledger_paused.is_none() {
            Self::Unknown
        } else {
            Self::Clear
        }
    }
}

pub(super) fn remember_pause(record: &mut RescueRecord, answer: &ApiAnswer) {
    match answer {
        ApiAnswer::Unknown => {}
        ApiAnswer::NotUsed | ApiAnswer::Clear => record.pause = None,
        ApiAnswer::Paused(what) => record.pause = Some(what.clone()),
    }
}

/// Records that the peer is a member, or times its absence if it left cleanly.
pub(super) fn remember_peer(
    record: &mut RescueRecord,
    away_since: &mut Option<Uptime>,
    cluster: &Cluster,
    snapshot: &RescueSnapshot,
) {
    // Without a DC, Pacemaker shows what it knew before, or nothing.
    if !cluster.has_dc {
        return;
    }
    if cluster.has_quorum && cluster.peer_state != PeerState::Unclean {
        record.fence_retries = 0;
    }
    if cluster.peer_state == PeerState::Online {
        record.peer = Some(cluster.peer.clone());
        record.known_fence = cluster.fenced_at;
        record.stayed_away = false;
    }
    let was_fenced = cluster.fenced_at.is_some() && cluster.fenced_at != record.known_fence;
    let has_left = cluster.peer_state == PeerState::Offline && !was_fenced;
    let is_stopping = cluster.is_stopping || snapshot.stopping.is_some();
    if !has_left || !cluster.has_quorum {
        *away_since = None;
        record.left_at = None;
    } else if !is_stopping {
        // The stored time carries the wait across a restart, and the other across a clock set back.
        let now = snapshot.now;
        let since = *away_since.get_or_insert(now.uptime);
        let left_at = *record.left_at.get_or_insert(now.wall);
        record.stayed_away |= now.uptime >= since + LONG_ABSENCE
            || now.wall >= after(left_at, GoDuration(LONG_ABSENCE));
    }
}
