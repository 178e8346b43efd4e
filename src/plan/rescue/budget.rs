//! How often a rescue may power a host on. The records list those times as `wakes`. They must outlive
//! a reboot, so they are on the wall clock, which is often wrong on a host that has just booted.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{RescueSnapshot, Situation};
use crate::api::{GoDuration, RescueRecord};
use crate::plan::facts::{Moment, TOLERATED_SKEW, Uptime, after, correct_future, is_future};
use crate::plan::ledger::keep_last;
use crate::plan::ledger::login::{self, Caller};

pub(super) const MAX_WAKES: usize = 3;
const WINDOW: Duration = Duration::from_hours(24);

/// When the next power-on is allowed, if that is not now. One that is dated in the future counts.
pub(super) fn spent_until(wakes: &[Timestamp], now: Timestamp) -> Option<Timestamp> {
    let expiries = wakes.iter().map(|at| after(*at, GoDuration(WINDOW)));
    let counting = Vec::from_iter(expiries.filter(|expiry| now < *expiry));
    if counting.len() < MAX_WAKES {
        return None;
    }
    counting.into_iter().min()
}

/// Records a power-on. Old ones are dropped only to make room, because the clock may be wrong.
pub(super) fn spend(wakes: &mut Vec<Timestamp>, now: Timestamp) {
    wakes.push(now);
    keep_last(wakes, MAX_WAKES);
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
        // A host that is alone cannot tell whether its clock is behind, so it corrects no power-on.
        let cluster = snapshot.cluster.as_ref();
        if cluster.is_ok_and(|it| it.situation() == Situation::BothOnline) {
            correct_future(&mut record.wakes, now.wall);
        } else if now.uptime >= self.set_back_at + WINDOW {
            record.wakes.retain(|at| !is_future(*at, now.wall));
        }
        correct_future(&mut record.left_at, now.wall);
        for login in record.login.iter_mut().chain(&mut record.other_logins) {
            login::correct_backoff(login, Caller::Reader, now.wall);
        }
    }
}

/// Moves the record's times forward by as much as the clock was set forward from `before`. A time that
/// lay in the future came from a better clock, and stays as it is.
fn keep_ages(record: &mut RescueRecord, before: Timestamp, jump: SignedDuration) {
    let past = record.wakes.iter_mut().chain(&mut record.left_at);
    let past = past.filter(|time| !is_future(**time, before));
    let logins = record.login.iter_mut().chain(&mut record.other_logins);
    let backoff = logins.flat_map(|it| &mut it.backoff_until);
    for time in past.chain(backoff) {
        *time = after(*time, GoDuration(jump.unsigned_abs()));
    }
}
