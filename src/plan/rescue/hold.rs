//! The reasons for which `tnr rescue` leaves an outage alone.

use jiff::Timestamp;

use super::budget::{self, MAX_WAKES};
use super::memory::LONG_ABSENCE;
use super::{Cluster, RescueSnapshot, Situation, systems};
use crate::api::RescueRecord;
use crate::plan::facts::format_time;
use crate::text::{Message, Name};

const BY_HAND: &str = "power it on by hand if it should run";

/// One reason to do nothing. The last three forbid only a power-on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RescueHold {
    /// What the CIB has in maintenance.
    #[error("Maintenance: {0} is in maintenance")]
    Maintenance(Name),
    /// The node that the CIB has in standby.
    #[error("Standby: {0} is in standby")]
    Standby(Name),
    /// Who says that this host is shutting down.
    #[error("ShuttingDown: {0}")]
    ShuttingDown(String),
    /// The path of the file.
    #[error("HoldFile: {0} exists; remove it to go on")]
    HoldFile(String),
    /// What was paused or cordoned.
    #[error("Paused: {0} when the API last answered")]
    Paused(Message),
    /// Why a fence device of the peer may lead to another machine.
    #[error("WrongSystem: {0}")]
    WrongSystem(String),
    #[error("NeverSeen: this host has never seen the peer as a member; {BY_HAND}")]
    NeverSeen,
    #[error(
        "StayedAway: the peer left cleanly and stayed away for {} minutes, so somebody wanted it \
         off; {BY_HAND}",
        LONG_ABSENCE.as_secs() / 60
    )]
    StayedAway,
    /// When the next power-on is allowed.
    #[error(
        "BudgetSpent: the peer was powered on {MAX_WAKES} times in 24 hours, and the next time must wait \
         until {}; find out why it goes off",
        format_time(*.0)
    )]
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
