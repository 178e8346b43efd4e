//! How old a Pacemaker sample is, judged without trusting the date on it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;

use super::{Moment, TOLERATED_SKEW, Uptime};

/// The time between samples until two have been seen. OpenShift publishes one a minute.
const USUAL_INTERVAL: Duration = Duration::from_mins(1);

/// When this replica saw a site's samples, and its list of voters, change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub struct SampleHistory {
    /// The date of the latest sample.
    sampled_at: Option<Timestamp>,
    /// When the latest read that returned it began.
    read_at: Uptime,
    /// The date of the sample before it, and when the last read began that still returned that.
    previous: Option<(Timestamp, Uptime)>,
    /// The date of the latest new sample that the watch delivered, and when it did.
    delivered: Option<(Timestamp, Uptime)>,
    /// A hash of the voters that were read last.
    voters: Option<u64>,
    /// The date of the latest sample that may be older than a change of the voters.
    before_new_voters: Option<Timestamp>,
}

impl SampleHistory {
    /// Records that a read which began at `read_at` returned this sample.
    pub fn record(&mut self, sampled_at: Timestamp, read_at: Uptime) {
        self.previous = match self.sampled_at {
            // A slow reply to an earlier read.
            Some(latest) if read_at < self.read_at && sampled_at <= latest => return,
            Some(latest) if sampled_at == latest => self.previous,
            Some(latest) if sampled_at > latest => Some((latest, self.read_at)),
            _ => None,
        };
        self.sampled_at = Some(sampled_at);
        self.read_at = read_at;
    }

    /// Records that the watch replaced an older sample with this one.
    pub fn record_delivery(&mut self, sampled_at: Timestamp, delivered_at: Uptime) {
        self.delivered = Some((sampled_at, delivered_at));
    }

    /// Records the voters that have just been read.
    pub fn record_voters(&mut self, voters: &[IpAddr]) {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(voters);
        if self.voters.replace(hash).is_some_and(|it| it != hash) {
            self.before_new_voters = self.sampled_at;
        }
    }

    /// The longest that this sample can have been published for; `None` if that is unknown.
    ///
    /// Our own reads bound that whatever the clocks say, and the date only shows a sample that was
    /// published long after it was taken. A watch can lag unnoticed, so the date must bear it out.
    pub(crate) fn max_age(&self, sampled_at: Timestamp, now: Moment) -> Option<Duration> {
        let by_date = Duration::try_from(now.wall.duration_since(sampled_at)).unwrap_or_default();
        let since = |moment| now.uptime.saturating_sub(moment);
        let by_reads = self
            .previous
            .filter(|_| self.sampled_at == Some(sampled_at))
            .map(|(_, read_at)| since(read_at).max(by_date.saturating_sub(TOLERATED_SKEW.0)));
        let by_watch = self
            .delivered
            .filter(|(date, _)| *date <= sampled_at)
            .map(|(_, delivered_at)| since(delivered_at).max(by_date));
        by_reads.into_iter().chain(by_watch).min()
    }

    /// Whether the voters may have changed since this sample was taken.
    pub(crate) fn have_voters_changed_since(&self, sampled_at: Timestamp) -> bool {
        self.before_new_voters == Some(sampled_at)
    }

    /// How long the next sample is likely to take; `None` if it is overdue, or there is none yet.
    pub(crate) fn time_to_next(&self, now: Timestamp) -> Option<Duration> {
        let latest = self.sampled_at?;
        let interval = self.previous.map_or(USUAL_INTERVAL, |(date, _)| {
            latest.duration_since(date).unsigned_abs()
        });
        interval.checked_sub(now.duration_since(latest).try_into().unwrap_or_default())
    }
}
