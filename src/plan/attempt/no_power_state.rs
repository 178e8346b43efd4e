//! A BMC that gives neither `On` nor `Off`, and a host that does not come back.
//!
//! Some BMCs cannot show a system that is off, and `On` does nothing to a host that is on. So after a
//! while the host is sent `On` blindly. That does not count as having read `Off`, so no taint follows.

use std::time::Duration;

use super::going_down::{GoingDown, LastOff};
use super::powering_on::Evidence;
use super::{AttemptMachine, Command, FAST_POLL, SLOW_POLL, State, read_after};
use crate::api::{Cut, GoDuration, Stage};
use crate::plan::facts::{BmcReading, Moment, Power, Transition, Uptime, doubled};

/// How long an attempt whose power-off requests were all refused waits for a power state, without
/// which it cannot send another.
const WAIT_FOR_POWER_STATE: Duration = Duration::from_mins(1);
/// A dead host whose Node has been deleted must not hold the cluster's lock for ever.
const GIVE_UP_AFTER: GoDuration = GoDuration::minutes(60);

/// What the reads of the BMC have shown so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Readings {
    /// When the latest reading came that counted as `On` or `Off`.
    pub last_known_at: Uptime,
    pub fast_poll_until: Uptime,
    /// How long the latest read took.
    pub latency: Duration,
    /// When the latest look for work ended, if it was slow. A failed read or a request clears it.
    pub slow_look_at: Option<Uptime>,
    /// The BMC has listed `ForceOn` at some time.
    pub offers_force_on: bool,
    /// The passing state that the host has been reading, and since when.
    pub transition: Option<(Transition, Uptime)>,
    /// Since when every reading has left it open whether the host is off.
    blind_since: Option<Uptime>,
    /// How many reads in a row have failed.
    failures: u32,
}

impl Readings {
    pub fn new(now: Uptime) -> Self {
        Self {
            last_known_at: now,
            ..Self::default()
        }
    }

    pub fn add(&mut self, reading: &BmcReading, took: Duration, now: Uptime) {
        self.latency = took;
        self.slow_look_at.take_if(|_| reading.system().is_err());
        if let Ok(system) = reading.system() {
            self.offers_force_on |= system.offers_force_on;
            self.failures = 0;
        }
        // Only `On` or `Off` ends the timing, or passing states that take turns would never time out.
        self.transition = match reading.power() {
            Some(Power::On | Power::Off) => None,
            Some(Power::Passing(state)) => Some((state, self.transition.map_or(now, |it| it.1))),
            _ => self.transition,
        };
        self.blind_since = match reading.power() {
            Some(Power::On | Power::Off | Power::Passing(Transition::PoweringOn)) => None,
            _ => self.blind_since.or(Some(now)),
        };
    }
}

impl AttemptMachine {
    /// Handles a read that failed, or that gave another state than `On` or `Off`.
    pub(super) fn reads_neither(&mut self, reading: &BmcReading, now: Moment) -> Command {
        let power = reading.system().map(|it| it.power);
        self.logins.has_failed |= power.is_err();
        match (&mut self.state, power) {
            (State::GoingDown(down), _) if down.last_off == LastOff::NoEffectYet => {
                down.last_off = LastOff::NotToBeRepeated;
            }
            (State::HandedOff { off_since, .. }, Ok(Power::Passing(Transition::PoweringOn))) => {
                *off_since = now.uptime;
            }
            _ => {}
        }
        if let State::GoingDown(down) = self.state
            && !self.is_stuck(now)
            && self.has_nothing_to_wait_for(down, now)
        {
            self.fail(down, "", now);
            return Command::LogOut;
        }
        let read_again = match power {
            Ok(Power::Passing(state)) if self.is_stuck(now) => {
                return self.reads_stuck(state, now);
            }
            Ok(state) => {
                if now.uptime >= self.readings.fast_poll_until {
                    self.record.problem = Some(format!("the power state reads {state}"));
                }
                self.poll(now)
            }
            Err(why) => {
                self.record.problem = Some(why.into());
                self.readings.failures = self.readings.failures.saturating_add(1);
                let backoff = doubled(FAST_POLL, self.readings.failures, SLOW_POLL);
                read_after(backoff.max(reading.retry_after()))
            }
        };
        let command = match power {
            Ok(Power::Passing(_)) => read_again,
            _ => self.power_on_blindly(now).unwrap_or(read_again),
        };
        self.check_absence(reading, now).unwrap_or(command)
    }

    /// Whether no power-off request is pending and none will follow, so that no reading matters.
    fn has_nothing_to_wait_for(&self, down: GoingDown, now: Moment) -> bool {
        let blind_since = self.readings.blind_since;
        let has_waited = blind_since.is_some_and(|at| now.uptime >= at + WAIT_FOR_POWER_STATE);
        !self.record.may_go_off() && (has_waited || now.uptime >= self.gives_up_at(down, now))
    }

    /// The command that sends `On` without an `Off` reading. It waits until the power-off request has
    /// had its time to take effect and, for a member, until Pacemaker has had its time to fence.
    fn power_on_blindly(&mut self, now: Moment) -> Option<Command> {
        // No request of ours can have taken effect. If the host is off, somebody else turned it off.
        if self.record.stage == Stage::GoingDown && !self.record.may_go_off() {
            return None;
        }
        let timeouts = &self.record.timeouts;
        let wait = match self.record.member_at.or(self.site.member_at) {
            Some(_) => timeouts.handoff,
            None => timeouts.power_off,
        };
        let blind_since = self.readings.blind_since?.max(self.offs.latest);
        let has_waited = self.is_last_chance() || now.uptime >= blind_since + wait.0;
        let is_due = has_waited && self.power_ons.requests.is_due(now.uptime);
        is_due.then(|| self.send_on(Evidence::Blind, now))
    }

    /// Whether the passing state has outlasted its timeout.
    fn is_stuck(&self, now: Moment) -> bool {
        self.readings.transition.is_some_and(|(state, since)| {
            let timeout = match (state, self.record.cut) {
                (Transition::PoweringOff | Transition::Paused, Some(cut)) => self.time_to_obey(cut),
                _ => state.timeout(&self.record.timeouts),
            };
            now.uptime >= since + timeout.0
        })
    }

    /// A passing state that does not pass counts as on. But a host that reads `PoweringOff` may well
    /// be off, and a paused one may resume, so they are sent `On` before the attempt can end.
    fn reads_stuck(&mut self, state: Transition, now: Moment) -> Command {
        self.record.problem = Some(format!("the power state stays {state:?}"));
        let is_off_over = self.record.stage != Stage::GoingDown
            || (self.record.pending_force_offs > 0 && now.uptime >= self.force_off_lapses_at());
        let ons = &self.power_ons;
        let awaits_on = if ons.was_accepted_blindly {
            !ons.requests.is_due(now.uptime)
        } else {
            // A BMC may also refuse because the host really is on, so the tries have an end.
            let tries_end = self.force_off_lapses_at() + self.record.timeouts.power_on.0;
            !ons.requests.has_begun() || now.uptime < tries_end
        };
        if state != Transition::PoweringOn && is_off_over && awaits_on {
            return self.power_on_blindly(now).unwrap_or(self.poll(now));
        }
        self.reads_on(now)
    }

    /// Follows any reading but `On`. It settles the attempt if Kubernetes shows that the host is
    /// back or never will be, and otherwise checks whether the power-on is overdue.
    pub(super) fn check_absence(&mut self, reading: &BmcReading, now: Moment) -> Option<Command> {
        let has_passed =
            |span: GoDuration, since: Uptime| now.uptime >= since.max(self.offs.latest) + span.0;
        // Without a power state, a Ready Node on a new boot shows that the host is on. The wait gives
        // a last power-off request time to take effect, and Kubernetes time to notice that.
        let is_back = self.site.has_rebooted
            && self.site.is_ready
            && has_passed(self.record.timeouts.power_off, self.readings.last_known_at);
        let is_given_up = self.site.is_node_deleted && has_passed(GIVE_UP_AFTER, self.state_since);
        if is_back || is_given_up {
            let failure =
                format!("the Node is deleted, and the host has not come on for {GIVE_UP_AFTER}.");
            if self.record.holds_lock() {
                self.end(is_given_up.then_some(failure), now);
            }
            return Some(self.settle());
        }
        // A passing state has a timeout of its own.
        if !matches!(reading.power(), Some(Power::Passing(_))) {
            self.check_overdue(now);
        }
        None
    }

    /// Raises the alarm once the host should have been on for `powerOn`.
    pub(super) fn check_overdue(&mut self, now: Moment) {
        let timeouts = self.record.timeouts;
        let expected = match (self.record.stage, self.record.cut) {
            (Stage::Watching, _) => return,
            (Stage::PoweringOn, _) => Duration::ZERO,
            (Stage::HandedOff, _) => timeouts.handoff.0,
            // With no problem the host reads `On`. With one it may well be off.
            (Stage::GoingDown, _) if self.record.problem.is_none() => return,
            (Stage::GoingDown, Some(Cut::GracefulShutdown)) => {
                timeouts.graceful_shutdown.0 + timeouts.stale.0
            }
            (Stage::GoingDown, _) => timeouts.power_off.0,
        };
        let since = self.state_since.max(self.offs.latest);
        if !self.record.overdue && now.uptime >= since + expected + timeouts.power_on.0 {
            self.record.overdue = true;
            let problem = self.record.problem.as_deref();
            let problem = problem.map_or("it still reads Off", |it| it.trim_end_matches('.'));
            let message = format!("The host may be left off, and tnr goes on trying: {problem}.");
            self.log(now, "PowerOnFailing", message);
        }
    }
}
