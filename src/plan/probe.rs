//! When a BMC is probed, and what the ledger keeps of it.

use std::time::Duration;

use jiff::Timestamp;

use super::books::entry;
use super::{Bmc, NodeFacts};
use crate::api::ledger::{Ledger, NodeRecord, Probe};

pub const INTERVAL: Duration = Duration::from_mins(5);
/// So that an alert ends soon after its cause.
const WHILE_NOT_READY: Duration = Duration::from_mins(1);
const WHILE_BUSY: Duration = Duration::from_secs(5);

/// How long to wait instead of probing now, because a driver has the BMC or a replica has just been.
pub fn put_off(
    record: Option<&NodeRecord>,
    secret_version: Option<&str>,
    now: Timestamp,
) -> Option<Duration> {
    let record = record?;
    if record.owed.is_some() {
        return Some(WHILE_BUSY);
    }
    let same_secret = record
        .login
        .as_ref()
        .map(|login| login.secret_version.as_str())
        == secret_version;
    let probe = record
        .probe
        .as_ref()
        .filter(|probe| probe.ready && same_secret)?;
    INTERVAL.checked_sub(now.duration_since(probe.at).unsigned_abs())
}

/// A node that Pacemaker lists must have credentials. Any other may well have no BMC.
pub fn expects_credentials(record: Option<&NodeRecord>) -> bool {
    record.is_some_and(|record| record.seen.online.is_some() || record.probe.is_some())
}

/// Returns how long the next probe can wait.
pub fn record(ledger: &mut Ledger, node: &NodeFacts, reading: &Bmc, now: Timestamp) -> Duration {
    let (ready, message) = match reading {
        // A reading from before an attempt must not be taken for one after it.
        _ if ledger.node(&node.name).owed.is_some() => return WHILE_BUSY,
        Bmc::NotRead | Bmc::Busy => return WHILE_BUSY,
        Bmc::Unavailable(why) => (false, why.clone()),
        Bmc::Read {
            other_uuid: Some(uuid),
            ..
        } => (false, node.mismatch(uuid)),
        Bmc::Read { power, .. } => {
            ledger.note_power(&node.name, *power, now);
            (
                true,
                format!("The BMC answers, and the host reads {power:?}."),
            )
        }
    };
    let before = ledger.node(&node.name).probe.take();
    if before.as_ref().is_none_or(|probe| probe.ready) != ready {
        ledger.log(entry(
            now,
            &node.name,
            if ready { "BmcReady" } else { "BmcNotReady" },
            message.clone(),
        ));
    }
    let unknown = before.map(|probe| probe.unknown).unwrap_or_default();
    ledger.node(&node.name).probe = Some(Probe {
        at: now,
        ready,
        message,
        unknown,
    });
    ledger.summarise();
    if ready { INTERVAL } else { WHILE_NOT_READY }
}
