//! The records on the Nodes, through which installations share a lock and a budget, and from which a
//! new ledger learns what a lost one knew.
//!
//! A ledger takes from them only what can add a hold, and copies to them what it must not forget. An
//! attempt first claims both of Pacemaker's Nodes, in the order of their names and each with a
//! precondition, so that of two installations at most one gets as far as its ledger.

use jiff::Timestamp;

use super::keep_last;
use crate::api::{
    AttemptRecord, Budget, GoDuration, Ledger, LedgerRef, NodeRecord, PausedLedger, PowerRecord,
    SiteId, SiteLock, Timeouts,
};
use crate::identity::{self, IdentityMatch};
use crate::plan::facts::{
    LedgerFacts, NodeFacts, Pause, PausePlace, Present, Snapshot, after, correct_future, is_future,
};

/// How long a claim may wait for the write to the ledger that follows it, with any skew of the clocks.
const CLAIM_LIFETIME: GoDuration = GoDuration::seconds(60);
const MAX_PAUSES: usize = 8;

/// The writes that bring the Nodes' records and the ledger's pause into agreement.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct NodeWrites {
    /// The new records, in the order of their Nodes' names. Each has its Node's version as precondition.
    pub records: Vec<(String, PowerRecord)>,
    /// The pause to put on the ledger, because its predecessor had that when it was deleted.
    pub restored_pause: Option<Pause>,
}

impl NodeWrites {
    /// Puts the UID of a ledger that has just been created into the locks that were planned without.
    pub fn sign(&mut self, ledger_uid: &str) {
        let locks = self.records.iter_mut().flat_map(|(_, it)| &mut it.lock);
        for lock in locks.filter(|lock| lock.ledger.uid.is_empty()) {
            lock.ledger.uid = ledger_uid.into();
        }
    }
}

/// One installation, as it reads and keeps the records.
pub(crate) struct RecordKeeper<'a> {
    pub site: &'a SiteId,
    pub facts: &'a LedgerFacts,
    pub ledger: &'a Ledger,
    pub present: Present,
    /// The date of Pacemaker's sample, which shows a clock of ours that is ahead.
    pub sampled_at: Option<Timestamp>,
}

impl RecordKeeper<'_> {
    fn own_ledger(&self) -> LedgerRef {
        self.facts.reference(&self.site.ledger)
    }

    pub fn has_our_name(&self, ledger: &LedgerRef) -> bool {
        let own = &self.site.ledger;
        ledger.name.split_once('/') == Some((&own.namespace, &own.name))
    }

    fn is_our_ledger(&self, ledger: &LedgerRef) -> bool {
        self.has_our_name(ledger) && *ledger.uid == *self.facts.uid.as_deref().unwrap_or_default()
    }

    /// The pause that the ledger has now.
    fn own_pause(&self) -> Option<Pause> {
        let active = self
            .facts
            .active_pause(&self.site.ledger, self.present.time);
        active.map(|it| it.pause)
    }

    /// The lock on this Node, unless it is ours or has lapsed.
    pub fn foreign_lock<'n>(&self, node: &'n NodeFacts) -> Option<&'n SiteLock> {
        let lock = node.record.lock.as_ref();
        lock.filter(|lock| !self.is_ours(lock) && self.present.time < lock.until)
    }

    /// The lock of a ledger that was deleted is ours too, once its attempt has been written back.
    fn is_ours(&self, lock: &SiteLock) -> bool {
        self.is_our_ledger(&lock.ledger)
            || (self.has_our_name(&lock.ledger) && self.last_attempt(lock) == Some(lock.since))
    }

    fn last_attempt(&self, lock: &SiteLock) -> Option<Timestamp> {
        self.ledger.nodes.get(lock.node.as_str())?.last_attempt
    }

    /// Whether this lock of ours was taken for an attempt that may be about to reach the ledger.
    fn is_pending(&self, lock: &SiteLock) -> bool {
        let now = self.present.time;
        let now = self.sampled_at.map_or(now, |at| at.min(now));
        self.last_attempt(lock) < Some(lock.since)
            && now < after(lock.since, CLAIM_LIFETIME)
            && self.latest_attempt() < Some(lock.since)
    }

    /// Whether no current sample shows our clock to be right. A time from a wrong one would make a lock
    /// outlast its installation by hours, or a start look like a forgery. Workers go without.
    fn doubts_clock(&self, entry: &NodeRecord) -> bool {
        let stale = Timeouts::default().stale;
        let current_until = self.sampled_at.map(|at| after(at, stale));
        entry.is_pacemaker_node()
            && (!self.present.is_confirmed || current_until < Some(self.present.time))
    }

    fn latest_attempt(&self) -> Option<Timestamp> {
        self.ledger.owed().map(|(_, owed)| owed.since).max()
    }

    /// What must be written for these Nodes. A dry run records only its pause, which must hold every
    /// installation that is not one.
    pub fn writes<'n>(
        &self,
        nodes: impl Iterator<Item = &'n NodeFacts>,
        is_dry_run: bool,
    ) -> NodeWrites {
        let mut writes = NodeWrites::default();
        let attempts = Vec::from_iter(self.ledger.owed());
        for node in nodes {
            for recorded in node.recorded_pauses(&self.own_ledger(), self.present.time) {
                if let (PausePlace::DeletedLedger(_), None) = (recorded.place, self.own_pause()) {
                    writes.restored_pause = Some(recorded.pause);
                }
            }
            let mut record = self.record_for(node, &attempts);
            if is_dry_run {
                record = PowerRecord {
                    pauses: record.pauses,
                    ..node.record.clone()
                };
            }
            if record != node.record {
                writes.records.push((node.name.clone(), record));
            }
        }
        writes.records.sort_by(|one, other| one.0.cmp(&other.0));
        writes
    }

    fn record_for(&self, node: &NodeFacts, attempts: &[(&str, &AttemptRecord)]) -> PowerRecord {
        let (known, now) = (self.ledger.nodes.get(&node.name), self.present.time);
        // A worker gets a place in the ledger only with a remediation, but its shutdown comes first.
        let mut entry = known.cloned().unwrap_or_default();
        entry.record_shutdown(node, now);
        let mut record = node.record.clone();
        record.shutdown = entry.shutdown_for(node);
        self.keep_lock(&mut record, node, &entry, attempts);
        if known.is_some() || node.control_plane || !record.pauses.is_empty() {
            self.keep_pause(&mut record.pauses);
        }
        if is_other_host(record.system_uuid.as_deref(), node) {
            record.cuts.clear();
            record.wakes.clear();
            record.system_uuid = None;
        }
        // A ledger corrects a cut that a wrong clock has dated, and it must not count a second time.
        if self.sampled_at.is_some() {
            record.cuts.retain(|at| !is_future(*at, now));
        }
        if !is_other_host(entry.system_uuid.as_deref(), node) {
            add_times(&mut record.cuts, &entry.cuts);
            add_times(&mut record.wakes, &entry.wakes);
        }
        if record.cuts.is_empty() && record.wakes.is_empty() {
            record.system_uuid = None;
        } else if record.system_uuid.is_none() {
            record.system_uuid = entry.system_uuid.as_deref().map(Into::into);
        }
        // During an attempt the lock stands in for this, and a request may yet prove to be unsent.
        if entry.owed.is_none() && !self.doubts_clock(&entry) {
            record.started_at.take_if(|at| is_future(*at, now));
            let mut known = entry.started_at();
            correct_future(&mut known, now);
            record.started_at = record.started_at.max(known);
        }
        record
    }

    /// Takes, renews or releases our lock.
    fn keep_lock(
        &self,
        record: &mut PowerRecord,
        node: &NodeFacts,
        entry: &NodeRecord,
        attempts: &[(&str, &AttemptRecord)],
    ) {
        let concerning = attempts.iter().copied().filter(|(target, _)| {
            *target == node.name
                || (entry.is_pacemaker_node() && self.ledger.is_pacemaker_node(target))
        });
        let attempt = concerning.max_by_key(|(_, owed)| owed.since);
        let own = node.record.lock.as_ref().filter(|it| self.is_ours(it));
        let is_unknown = |lock: &SiteLock| self.ledger.unreadable_debt(&lock.node).is_some();
        if self.foreign_lock(node).is_some()
            || own.is_some_and(|lock| self.is_pending(lock) || is_unknown(lock))
            || (attempt.is_none() && self.doubts_clock(entry))
        {
            return;
        }
        if let Some(own) = own {
            // The cut went on the Node with the lock. It is added again unless it has been given back.
            if self.ledger.unreadable_budget(&node.name).is_none() {
                record.cuts.retain(|at| *at != own.since);
            }
            record.lock = None;
        }
        if let Some((target, owed)) = attempt {
            record.lock = Some(SiteLock {
                ledger: self.own_ledger(),
                node: target.into(),
                since: owed.since,
                until: self.lapse_of(own, owed, entry),
            });
        }
    }

    /// When our lock lapses. It is good for twice as long as a power-off request may need to take
    /// effect, and is renewed at half time.
    fn lapse_of(
        &self,
        own: Option<&SiteLock>,
        owed: &AttemptRecord,
        entry: &NodeRecord,
    ) -> Timestamp {
        let landing = longest_landing(owed);
        let lapse_from = |time| after(after(time, landing), landing);
        let until = own.map_or(Timestamp::MIN, |lock| lock.until);
        if self.doubts_clock(entry) {
            until.max(lapse_from(owed.since))
        } else if until < after(self.present.time, landing) {
            lapse_from(self.present.time)
        } else {
            until
        }
    }

    fn keep_pause(&self, pauses: &mut Vec<PausedLedger>) {
        let Some(Pause { reason, until, .. }) = self.own_pause() else {
            // A pause whose time is up stays until its annotations go, since our clock may be ahead.
            let is_lifted = self.facts.pause.is_none();
            return pauses.retain(|it| !(is_lifted && self.is_our_ledger(&it.ledger)));
        };
        let ledger = self.own_ledger();
        let own = PausedLedger {
            ledger,
            reason,
            until,
        };
        if !pauses.contains(&own) {
            pauses.retain(|it| !self.has_our_name(&it.ledger));
            pauses.truncate(MAX_PAUSES - 1);
            pauses.push(own);
        }
    }
}

/// How long after a power-off request of this attempt the host may still go off.
fn longest_landing(owed: &AttemptRecord) -> GoDuration {
    let timeouts = &owed.timeouts;
    let sum = timeouts.graceful_shutdown.0 + timeouts.boot.0 + timeouts.power_off.0;
    GoDuration(sum.max(CLAIM_LIFETIME.0))
}

impl NodeRecord {
    /// The latest sign that `tnr` itself has of the host starting.
    fn started_at(&self) -> Option<Timestamp> {
        let seen_at = self.seen.changed_at.max(self.seen.rebooted_at);
        seen_at.max(self.last_power_request)
    }
}

impl Ledger {
    /// Takes over what the Node's record has and this ledger lacks. A part of the ledger that cannot be
    /// read is left for a person to repair.
    pub(crate) fn adopt_record(&mut self, node: &NodeFacts, now: Timestamp) {
        let name = &node.name;
        let record = &node.record;
        let is_same_host = !is_other_host(record.system_uuid.as_deref(), node);
        let takes_cuts = is_same_host && self.unreadable_budget(name).is_none();
        let takes_wakes = is_same_host && self.unreadable_wakes(name).is_none();
        let takes_start = self.unreadable_restarts(name).is_none();
        // The cut of an attempt that is not settled may still be given back.
        let lock = record.lock.as_ref().filter(|lock| now < lock.until);
        let counts =
            |at: &&Timestamp| !is_future(**at, now) && lock.is_none_or(|it| it.since != **at);
        let entry = self.node_mut(name);
        if takes_cuts {
            add_times(&mut entry.cuts, record.cuts.iter().filter(counts));
        }
        if takes_wakes {
            add_times(&mut entry.wakes, record.wakes.iter().filter(counts));
        }
        let started_at = record.started_at.filter(|at| !is_future(*at, now));
        if takes_start && started_at > entry.started_at() {
            entry.seen.changed_at = started_at;
        }
    }
}

/// Whether the Node is known to run on another host than the one with this UUID.
pub(crate) fn is_other_host(uuid: Option<&str>, node: &NodeFacts) -> bool {
    identity::compare(uuid.unwrap_or_default(), &node.system_uuid) == IdentityMatch::Mismatch
}

/// Adds the times that are missing, and keeps as many of the latest as any budget can count.
fn add_times<'a>(times: &mut Vec<Timestamp>, more: impl IntoIterator<Item = &'a Timestamp>) {
    let missing = Vec::from_iter(more.into_iter().filter(|it| !times.contains(it)).copied());
    if !missing.is_empty() {
        times.extend(missing);
        times.sort();
        keep_last(times, Budget::MAX_CYCLES);
    }
}

impl Snapshot {
    /// The target's Node and its peer's, as far as they could be read.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &NodeFacts> {
        self.target.iter().chain(&self.peer)
    }

    pub(crate) fn record_keeper(&self) -> RecordKeeper<'_> {
        RecordKeeper {
            site: &self.site,
            facts: &self.ledger_facts,
            ledger: &self.ledger,
            present: self.present(),
            sampled_at: self.sample().map(|view| view.sampled_at),
        }
    }

    /// What this snapshot's ledger means for its Nodes. A ledger from which an attempt may be missing
    /// records nothing.
    pub fn node_writes(&self) -> NodeWrites {
        if self.awaits_write_back() {
            return NodeWrites::default();
        }
        self.record_keeper()
            .writes(self.nodes(), self.replica.dry_run)
    }
}
