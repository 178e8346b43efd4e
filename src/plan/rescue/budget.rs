//! The budget of wakes. It must outlive a reboot, so it runs on the wall clock, which is often wrong
//! on a host that has just booted.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{RescueSnapshot, Situation};
use crate::api::GoDuration;
use crate::api::rescue::RescueRecord;
use crate::plan::facts::{Moment, TOLERATED_SKEW, Uptime, after, is_future};
use crate::plan::ledger::future_times::correct;
use crate::plan::ledger::login::{self, Caller};

pub(super) const MAX_WAKES: usize = 3;
const WINDOW: Duration = Duration::from_hours(24);

/// When the next wake is allowed, if that is not now. A wake dated in the future counts.
pub(super) fn spent_until(wakes: &[Timestamp], now: Timestamp) -> Option<Timestamp> {
    let expiries = wakes.iter().map(|at| after(*at, GoDuration(WINDOW)));
    let counting = Vec::from_iter(expiries.filter(|expiry| now < *expiry));
    if counting.len() < MAX_WAKES {
        return None;
    }
    counting.into_iter().min()
}

/// Records a wake. Old ones go only to make room, since the clock that calls them old may be wrong.
pub(super) fn spend(wakes: &mut Vec<Timestamp>, now: Timestamp) {
    wakes.push(now);
    wakes.drain(..wakes.len().saturating_sub(MAX_WAKES));
}

/// Compares the two clocks from step to step, to notice when the wall clock is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Clock {
    previous: Option<Moment>,
    /// When the wall clock was last set back, or zero.
    set_back_at: Uptime,
}

impl Clock {
    /// Changes the record's times so that setting the clock ends no wait early, and so that a time
    /// in the future does not hold for ever.
    pub fn correct(&mut self, record: &mut RescueRecord, snapshot: &RescueSnapshot) {
        let now = snapshot.now;
        if let Some(previous) = self.previous.replace(now) {
            let passed = now.uptime.saturating_sub(previous.uptime);
            let expected = after(previous.wall, GoDuration(passed));
            let jump = now.wall.duration_since(expected);
            if jump.unsigned_abs() > TOLERATED_SKEW.0 {
                if jump.is_positive() {
                    keep_ages(record, expected, jump);
                } else {
                    self.set_back_at = now.uptime;
                }
            }
        }
        // A lone host's clock may be the one that is behind, so its wakes stay as they are dated.
        let cluster = snapshot.cluster.as_ref();
        if cluster.is_ok_and(|it| it.situation() == Situation::BothOnline) {
            correct(&mut record.wakes, now.wall);
        } else if now.uptime >= self.set_back_at + WINDOW {
            record.wakes.retain(|at| !is_future(*at, now.wall));
        }
        correct(&mut record.left_at, now.wall);
        for login in record.login.iter_mut().chain(&mut record.other_logins) {
            login::correct_backoff(login, Caller::Reader, now.wall);
        }
    }
}

/// Moves times along with a clock that was set forward from `before`. One that was in the future
/// then came from a better clock, and stays.
fn keep_ages(record: &mut RescueRecord, before: Timestamp, jump: SignedDuration) {
    let past = record.wakes.iter_mut().chain(&mut record.left_at);
    let past = past.filter(|time| !is_future(**time, before));
    let logins = record.login.iter_mut().chain(&mut record.other_logins);
    let backoff = logins.flat_map(|it| &mut it.backoff_until);
    for time in past.chain(backoff) {
        *time = after(*time, GoDuration(jump.unsigned_abs()));
    }
}
