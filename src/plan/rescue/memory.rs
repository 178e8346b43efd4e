//! What a host remembers for the time when it can no longer find it out: pauses, and how the peer
//! left. This file also decides what takes the place of a record that was lost.

use std::time::Duration;

use jiff::Timestamp;

use super::{Cluster, PeerState, RescueSnapshot, Situation};
use crate::api::{GoDuration, NamespacedName, RescueRecord};
use crate::plan::facts::{ActivePause, LedgerFacts, NodeFacts, PausePlace, Uptime, after};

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
    /// What is paused or cordoned, and when that ends if it ends by itself.
    Paused(String, Option<Timestamp>),
}

impl ApiAnswer {
    /// Judges the peer's Node and the ledger with this name. Each is `None` if it cannot be read.
    pub fn new(
        node: Option<&NodeFacts>,
        ledger: Option<&LedgerFacts>,
        ledger_name: &NamespacedName,
        now: Timestamp,
    ) -> Self {
        if let Some(node) = node.filter(|it| it.is_cordoned_for_work()) {
            return Self::Paused(format!("Node {} was cordoned", node.name), None);
        }
        let mut pauses = Vec::from_iter(ledger.and_then(|it| it.active_pause(ledger_name, now)));
        if let Some(node) = node {
            let own = ledger.cloned().unwrap_or_default().reference(ledger_name);
            pauses.extend(node.active_pause(now));
            pauses.extend(node.recorded_pauses(&own, now));
        }
        let is_complete = node.is_some() && ledger.is_some();
        let Some(ActivePause { place, pause }) = ActivePause::longest(pauses) else {
            return if is_complete {
                Self::Clear
            } else {
                Self::Unknown
            };
        };
        let what = match place {
            PausePlace::Node(name) => format!("Node {name} was paused"),
            PausePlace::OtherLedger(name) => format!("PowerLedger {name} of a hub was paused"),
            _ => "the PowerLedger was paused".into(),
        };
        // The part that could not be read may have a longer pause.
        Self::Paused(what, pause.until.filter(|_| is_complete))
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

/// Takes in the API's answer. A pause that has an end is over then, with or without the API.
pub(super) fn remember_pause(record: &mut RescueRecord, answer: &ApiAnswer, now: Timestamp) {
    let has_ended = record.pause_until.is_some_and(|until| until <= now);
    (record.pause, record.pause_until) = match answer {
        ApiAnswer::Unknown if !has_ended => return,
        ApiAnswer::Unknown | ApiAnswer::NotUsed | ApiAnswer::Clear => (None, None),
        ApiAnswer::Paused(what, until) => (Some(what.as_str().into()), *until),
    };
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
