//! The reasons for which `tnr rescue` leaves an outage alone.

use std::fmt;

use jiff::Timestamp;

use super::budget::{self, MAX_WAKES};
use super::memory::LONG_ABSENCE;
use super::{Cluster, RescueSnapshot, Situation, systems};
use crate::api::rescue::RescueRecord;
use crate::plan::facts::format_time;
use crate::text::{Message, Name};

/// One reason to do nothing. The last three forbid only a power-on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RescueHold {
    /// What the CIB has in maintenance.
    Maintenance(Name),
    /// The node that the CIB has in standby.
    Standby(Name),
    /// Who says that this host is shutting down.
    ShuttingDown(String),
    /// The path of the file.
    HoldFile(String),
    /// What was paused or cordoned.
    Paused(Message),
    /// Why a fence device of the peer may lead to another machine.
    WrongSystem(String),
    NeverSeen,
    StayedAway,
    /// When the next power-on is allowed.
    BudgetSpent(Timestamp),
}

/// Every hold that applies. A spent budget does not hold a power-on that it counts already.
pub(super) fn holds(
    record: &RescueRecord,
    cluster: &Cluster,
    snapshot: &RescueSnapshot,
    is_power_on_counted: bool,
) -> Vec<RescueHold> {
    let mut holds = Vec::new();
    holds.extend(cluster.maintenance.clone().map(RescueHold::Maintenance));
    holds.extend(cluster.standby.clone().map(RescueHold::Standby));
    holds.extend(snapshot.stopping.clone().map(RescueHold::ShuttingDown));
    if cluster.is_stopping {
        holds.push(RescueHold::ShuttingDown("Pacemaker is stopping".into()));
    }
    holds.extend(snapshot.hold_file.clone().map(RescueHold::HoldFile));
    holds.extend(record.pause.clone().map(RescueHold::Paused));
    let devices = snapshot.devices.as_deref().unwrap_or_default();
    holds.extend(systems::objection(record, cluster, devices).map(RescueHold::WrongSystem));
    if matches!(
        cluster.situation(),
        Situation::StalledFence | Situation::Fencing
    ) {
        return holds;
    }
    if record.peer.as_ref() != Some(&cluster.peer) {
        holds.push(RescueHold::NeverSeen);
    }
    if record.stayed_away {
        holds.push(RescueHold::StayedAway);
    }
    if !is_power_on_counted {
        let spent_until = budget::spent_until(&record.wakes, snapshot.now.wall);
        holds.extend(spent_until.map(RescueHold::BudgetSpent));
    }
    holds
}

impl fmt::Display for RescueHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const BY_HAND: &str = "power it on by hand if it should run";
        match self {
            Self::Maintenance(what) => write!(f, "Maintenance: {what} is in maintenance"),
            Self::Standby(node) => write!(f, "Standby: {node} is in standby"),
            Self::ShuttingDown(why) => write!(f, "ShuttingDown: {why}"),
            Self::HoldFile(path) => write!(f, "HoldFile: {path} exists; remove it to go on"),
            Self::Paused(what) => write!(f, "Paused: {what} when the API last answered"),
            Self::WrongSystem(why) => write!(f, "WrongSystem: {why}"),
            Self::NeverSeen => write!(
                f,
                "NeverSeen: this host has never seen the peer as a member; {BY_HAND}"
            ),
            Self::StayedAway => write!(
                f,
                "StayedAway: the peer left cleanly and stayed away for {} minutes, so somebody \
                 wanted it off; {BY_HAND}",
                LONG_ABSENCE.as_secs() / 60
            ),
            Self::BudgetSpent(until) => write!(
                f,
                "BudgetSpent: the peer was woken {MAX_WAKES} times in 24 hours, and the next wake \
                 waits until {}; find out why it goes off",
                format_time(*until)
            ),
        }
    }
}
