//! Which replicas are running. Each leaves a sign of life in the controller's own ledger about once
//! a probe interval, and at once when `tnr check` calls the roll. No promise rests on this.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use crate::api::ledger::Ledger;
use crate::api::readiness::ReplicaRecord;
use crate::plan::facts::whole_seconds;

/// The name of a replica that runs on no Node. No Node can have it.
pub const ON_NO_NODE: &str = "(no node)";
/// Added to the age at which a replica counts as gone, so that a short interval allows for delays.
const MARGIN: Duration = Duration::from_secs(30);

/// Whether this replica must write its sign of life now. Usually that has gone with a probe's result.
pub fn is_due(ledger: &Ledger, replica: &str, interval: Duration, now: Timestamp) -> bool {
    ledger.replicas.get(replica).is_none_or(|record| {
        !record.has_answered(ledger) || record.age(now) > interval.mul_f64(1.5)
    })
}

/// Enters this replica's sign of life, and drops those of replicas that are gone.
pub fn answer(ledger: &mut Ledger, replica: &str, interval: Duration, now: Timestamp) {
    ledger.replicas.retain(|_, it| it.is_recent(interval, now));
    let record = ledger.replicas.entry(replica.into()).or_default();
    record.seen_at = whole_seconds(now);
    record.answered = ledger.roll_call.unwrap_or(0);
}

/// The replicas that have lately given a sign of life.
pub fn recent(ledger: &Ledger, interval: Duration, now: Timestamp) -> BTreeSet<String> {
    let all = ledger.replicas.iter();
    let recent = all.filter(|(_, it)| it.is_recent(interval, now));
    recent.map(|(name, _)| name.clone()).collect()
}

/// Asks every replica for a sign of life, and returns the number that they will answer with.
pub fn call_roll(ledger: &mut Ledger) -> u64 {
    // It stays within what the CRD's integer can hold.
    let number = ledger.roll_call.unwrap_or(0) % u64::from(u32::MAX) + 1;
    ledger.roll_call = Some(number);
    number
}

/// The replicas that have answered this roll call, or a later one.
pub fn answered(ledger: &Ledger, roll_call: u64) -> BTreeSet<String> {
    let all = ledger.replicas.iter();
    let answered = all.filter(|(_, it)| it.answered == roll_call || it.has_answered(ledger));
    answered.map(|(name, _)| name.clone()).collect()
}

/// Strikes off the replicas that have not answered, and returns the others. One that was only slow
/// enters itself again. With none left, nobody else would correct the readiness.
pub fn end_roll_call(ledger: &mut Ledger, roll_call: u64) -> BTreeSet<String> {
    let answered = answered(ledger, roll_call);
    ledger.replicas.retain(|name, _| answered.contains(name));
    if let Some(readiness) = ledger.readiness.as_mut().filter(|_| answered.is_empty()) {
        readiness.ready = false;
        readiness.reason = "NoReplica".into();
        readiness.message = "No replica has answered `tnr check`.".into();
        readiness.nodes.clear();
    }
    answered
}

impl ReplicaRecord {
    fn has_answered(&self, ledger: &Ledger) -> bool {
        self.answered == ledger.roll_call.unwrap_or(0)
    }

    fn age(&self, now: Timestamp) -> Duration {
        now.duration_since(self.seen_at).unsigned_abs()
    }

    fn is_recent(&self, interval: Duration, now: Timestamp) -> bool {
        self.age(now) <= 2 * interval + MARGIN
    }
}
