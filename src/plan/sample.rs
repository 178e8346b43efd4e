//! Whether a Pacemaker sample is new, judged without trusting the date on it.

use std::time::Duration;

use jiff::Timestamp;

use super::Uptime;

/// When this replica saw a site's samples change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub struct SampleHistory {
    /// The date of the latest sample.
    sampled_at: Option<Timestamp>,
    /// When the latest read that returned it began.
    read_at: Uptime,
    /// When the last read began that still returned an older one.
    appeared_after: Option<Uptime>,
}

impl SampleHistory {
    /// Records that a read which began at `read_at` returned this sample.
    pub fn record(&mut self, sampled_at: Timestamp, read_at: Uptime) {
        self.appeared_after = match self.sampled_at {
            // A slow reply to an earlier read.
            Some(latest) if read_at < self.read_at && sampled_at <= latest => return,
            Some(latest) if sampled_at == latest => self.appeared_after,
            Some(latest) if sampled_at > latest => Some(self.read_at),
            _ => None,
        };
        self.sampled_at = Some(sampled_at);
        self.read_at = read_at;
    }

    /// The longest that this sample can have been published for; `None` if that is unknown.
    pub(super) fn max_age(&self, sampled_at: Timestamp, now: Uptime) -> Option<Duration> {
        if self.sampled_at != Some(sampled_at) {
            return None;
        }
        Some(now.saturating_sub(self.appeared_after?))
    }
}
