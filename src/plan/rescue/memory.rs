//! What a host remembers for the time when it can no longer find it out: pauses, and how the peer
//! left. This file also decides what takes the place of a record that was lost.

use std::time::Duration;

use jiff::Timestamp;

use super::{Cluster, PeerState, RescueSnapshot, Situation};
use crate::api::{GoDuration, RescueRecord};
use crate::plan::facts::{NodeFacts, Uptime, after};

/// A peer that leaves this long before this host was not shut down with it, as by a UPS.
pub(super) const LONG_ABSENCE: Duration = Duration::from_mins(10);

/// What the API server has said since the previous step.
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

/// What the state directory holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stored {
    Record(Box<RescueRecord>),
    Missing,
    /// The path of a file that is no record. Saving a record sets that file aside.
    Damaged(String),
    /// Why the record cannot be read or written.
    Unusable(String),
}

/// The record that a step begins with, or why there is none. `latest` is this process's copy, so
/// that losing the file lifts no hold and renews no budget.
pub(super) fn recall(
    latest: Option<&RescueRecord>,
    snapshot: &RescueSnapshot,
) -> Result<RescueRecord, String> {
    let cluster = snapshot.cluster.as_ref();
    match &snapshot.record {
        Stored::Record(record) => Ok(RescueRecord::clone(record)),
        Stored::Missing => Ok(latest.cloned().unwrap_or_default()),
        Stored::Damaged(_) if cluster.is_ok_and(|it| it.situation() == Situation::BothOnline) => {
            Ok(latest.cloned().unwrap_or_else(|| RescueRecord {
                pause: Some("the record that is now damaged may have noted a pause".into()),
                ..RescueRecord::default()
            }))
        }
        Stored::Damaged(path) => Err(format!(
            "the record {path} is damaged; remove it, or wait for the peer to join, and a new one \
             is begun"
        )),
        Stored::Unusable(why) => Err(why.clone()),
    }
}

pub(super) fn remember_pause(record: &mut RescueRecord, answer: &ApiAnswer) {
    match answer {
        ApiAnswer::Unknown => {}
        ApiAnswer::NotUsed | ApiAnswer::Clear => record.pause = None,
        ApiAnswer::Paused(what) => record.pause = Some(what.as_str().into()),
    }
}

/// Since when this host has had quorum and an unclean peer, given the `earlier` answer.
pub(super) fn unclean_since(
    earlier: Option<Timestamp>,
    cluster: &Cluster,
    now: Timestamp,
) -> Option<Timestamp> {
    if !cluster.has_dc {
        return earlier;
    }
    let is_unclean = cluster.has_quorum && cluster.peer_state == PeerState::Unclean;
    is_unclean.then(|| earlier.unwrap_or(now))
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
        record.was_fenced = false;
        record.stayed_away = false;
    }
    record.was_fenced |= cluster.fenced_at.is_some() && cluster.fenced_at != record.known_fence;
    let has_left = cluster.peer_state == PeerState::Offline && !record.was_fenced;
    let is_stopping = cluster.is_stopping || snapshot.stopping.is_some();
    if !has_left || !cluster.has_quorum {
        *away_since = None;
        record.left_at = None;
    } else if !is_stopping {
        // The stored time survives a restart, and the uptime survives a clock that is set back.
        let now = snapshot.now;
        let since = *away_since.get_or_insert(now.uptime);
        let left_at = *record.left_at.get_or_insert(now.wall);
        record.stayed_away |= now.uptime >= since + LONG_ABSENCE
            || now.wall >= after(left_at, GoDuration(LONG_ABSENCE));
    }
}
