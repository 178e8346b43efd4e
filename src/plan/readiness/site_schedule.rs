//! When each replica probes which remote site.
//!
//! A site's name gives it a place in the interval, by the wall clock, and one replica as its owner. So
//! the probes are spread and shared without any messages between replicas. The next replica looks half
//! an interval later, and probes only if the owner has not. A replica that is alone takes that second
//! look itself, since the site's turn may have come while a replica that has died still counted as its
//! owner.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use jiff::Timestamp;

use super::coverage::NO_REPLICA;
use crate::api::{Ledger, SiteId};
use crate::plan::facts::Uptime;

/// One replica's part in the probes.
#[derive(Clone, Copy, Debug)]
pub struct SiteSchedule {
    interval: Duration,
    rank: u64,
    replicas: u64,
}

/// What a replica is to a site.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Duty {
    Owner,
    Backup,
}

impl SiteSchedule {
    /// The part of the replica `own`, which need not be among `running` yet.
    pub fn new(interval: Duration, own: &str, running: &BTreeSet<String>) -> Self {
        let others = running.iter().filter(|it| *it != own);
        Self {
            interval,
            rank: others.clone().filter(|it| it.as_str() < own).count() as u64,
            replicas: others.count() as u64 + 1,
        }
    }

    /// Whether this replica has that duty for the site.
    pub fn has_duty(&self, site: &SiteId, duty: Duty) -> bool {
        let owner = hash(site) >> 48;
        let rank = match duty {
            Duty::Owner => owner,
            Duty::Backup => owner + 1,
        };
        rank % self.replicas == self.rank
    }

    /// The duty whose moment has come after `since`, and by `now`.
    pub fn turn(&self, site: &SiteId, since: Timestamp, now: Timestamp) -> Option<Duty> {
        let period = self.interval.as_millis().cast_signed().max(1);
        let has_come = |duty: &Duty| {
            let delay = if *duty == Duty::Backup { period / 2 } else { 0 };
            let place = i128::from(hash(site)) + delay;
            let round =
                |time: Timestamp| (i128::from(time.as_millisecond()) - place).div_euclid(period);
            self.has_duty(site, *duty) && round(since) < round(now)
        };
        [Duty::Owner, Duty::Backup].into_iter().find(has_come)
    }

    /// Whether a site whose turn has come is probed, given when it last was. The owner of one that
    /// never was gets a whole interval from when the backup has `known_for` of it.
    pub fn is_needed(
        &self,
        duty: Duty,
        probed_at: Option<Timestamp>,
        known_for: Uptime,
        now: Timestamp,
    ) -> bool {
        let age = probed_at.map(|at| now.duration_since(at).unsigned_abs());
        match duty {
            Duty::Owner => age.is_none_or(|age| age > self.interval / 4),
            Duty::Backup => {
                known_for > self.interval && age.is_none_or(|age| age > self.interval * 3 / 4)
            }
        }
    }
}

/// Brings a probe forward when a site's readiness does not show the pause that its ledger has, or the
/// other way round, or says that no replica runs. It goes by the ledger, so it does not matter whether any
/// replica saw the change.
#[derive(Debug, Default)]
pub struct ReadinessFollower {
    /// The state for which a probe has been asked. It is asked for only once, because the probe may fail,
    /// or find that something else pauses the site.
    asked_for: Option<bool>,
    /// The readiness said that no replica runs, as the last one writes when it stops.
    showed_no_replica: bool,
}

impl ReadinessFollower {
    pub fn asks_for_probe(&mut self, ledger: &Ledger, is_paused: bool) -> bool {
        let nodes = ledger.readiness.as_ref().map(|it| &it.nodes);
        let shows_pause = nodes.is_some_and(|it| !it.is_empty() && it.values().all(|it| it.paused));
        let wanted = (shows_pause != is_paused).then_some(is_paused);
        let asked_before = std::mem::replace(&mut self.asked_for, wanted);
        let shows_no_replica = ledger.readiness.iter().any(|it| it.reason == NO_REPLICA);
        let showed_no_replica = std::mem::replace(&mut self.showed_no_replica, shows_no_replica);
        (wanted.is_some() && wanted != asked_before) || (shows_no_replica && !showed_no_replica)
    }
}

/// The same in every process of one version.
fn hash(site: &SiteId) -> u64 {
    let mut hasher = DefaultHasher::new();
    site.hash(&mut hasher);
    hasher.finish()
}
