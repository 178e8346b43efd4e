//! From the `Off` reading until the host reads `On` again: the taint that releases its workloads,
//! the hand-off to Pacemaker, and the power-on.

use std::time::Duration;

use jiff::Timestamp;

use super::{AttemptMachine, Command, FAST_POLL, FAST_POLL_DURATION, State, read_after};
use crate::api::{NamespacedName, Stage};
use crate::pacemaker::View;
use crate::plan::facts::{LEASE_DURATION, Moment, NodeFacts, Present, Reply, Uptime, doubled};
use crate::plan::power_on::PowerOnRequests;

const RETRY_WHEN_OVERDUE: Duration = Duration::from_secs(30);
const MAX_WINDOW: Duration = Duration::from_mins(5);
/// The taint is best in place before the host starts, but the power-on does not depend on it.
const TAINT_TIMEOUT: Duration = Duration::from_millis(500);
const FAST_SITE_READS: Duration = Duration::from_secs(2);
const SLOW_SITE_READS: Duration = Duration::from_secs(9);

/// The power-on requests since the host last went off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct PowerOns {
    pub requests: PowerOnRequests,
    /// How many of the latest requests did not leave.
    unsent: u32,
    latest_is_blind: bool,
    pub was_accepted_blindly: bool,
}

/// What a power-on request goes by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    ReadsOff,
    /// The BMC gives no power state, and the host may be off.
    Blind,
}

/// What the site's API last showed. That may be long ago, since it is often down during an attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct SiteFacts {
    pub has_rebooted: bool,
    pub is_ready: bool,
    pub is_node_deleted: bool,
    is_worker: bool,
    sampled_at: Option<Timestamp>,
    /// The time of the sample, if it shows the host in the cluster or unclean. Either way Pacemaker
    /// fences the host when it goes off.
    pub member_at: Option<Timestamp>,
    /// The time of the sample, if it shows the host offline and clean. Pacemaker is then done with it.
    gone_at: Option<Timestamp>,
    taint: TaintProgress,
}

/// How far the driver has come with releasing the workloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum TaintProgress {
    #[default]
    Awaited,
    /// The power-on no longer waits for the taint.
    NotAwaited,
    /// Our taint has been on the Node. It is added only once, because the finalizer of a deleted
    /// remediation may have removed it, and nobody would do so again.
    Done,
}

impl SiteFacts {
    /// Our clock, checked against the sample's. A worker with no sample has only our clock to go by.
    pub fn present(&self, wall: Timestamp) -> Present {
        Present::new(wall, self.sampled_at.or(self.is_worker.then_some(wall)))
    }

    pub fn advance_taint(&mut self, progress: TaintProgress) {
        self.taint = self.taint.max(progress);
    }
}

/// The part of an attempt that needs the API and can wait for it.
pub struct SiteWork {
    /// The time before the driver's first read of the site. It is zero unless the guards have just
    /// read it.
    pub first_delay: Duration,
    /// The time between later reads.
    pub interval: Duration,
    /// Read the Secret again, since somebody may have corrected it.
    pub rereads_secret: bool,
    /// The BareMetalHost whose pause has served its purpose.
    pub host_to_unpause: Option<NamespacedName>,
}

impl AttemptMachine {
    /// Handles an `Off` reading: leaves the host to Pacemaker for a while, or powers it on.
    pub(super) fn reads_off(&mut self, now: Moment) -> Command {
        match self.state {
            State::HandedOff { is_later_boot, .. } | State::PoweringOn { is_later_boot } => {
                // If the host came on, joined the cluster and went off again while we could not read
                // it, Pacemaker fences it anew. This counts only once, or a fence that keeps failing
                // would put the power-on off for ever.
                let is_next_boot = self.site.has_rebooted && !is_later_boot;
                if self.site.member_at > self.record.member_at
                    && (self.record.member_at.is_none() || is_next_boot)
                {
                    self.hand_off_or_power_on(now);
                }
            }
            _ => self.went_off(now),
        }
        self.progress.has_read_off = true;
        if let State::HandedOff {
            off_since,
            is_later_boot,
        } = self.state
        {
            // An On in the midst of Pacemaker's fence would hang its agent, with the API down.
            if !self.is_hand_off_over(off_since, now) {
                return self.poll(now);
            }
            self.enter(State::PoweringOn { is_later_boot }, now);
        }
        if !self.power_ons.requests.is_due(now.uptime) {
            return self.poll(now);
        }
        self.send_on(Evidence::ReadsOff, now)
    }

    /// Moves on from `GoingDown` or `Watching`, now that the host reads `Off`.
    pub(super) fn went_off(&mut self, now: Moment) {
        // The reading accounts for one request. After an escalation, the `ForceOff` may still follow.
        if self.record.pending_shutdown {
            self.record.pending_shutdown = false;
        } else {
            self.record.pending_force_offs = self.record.pending_force_offs.saturating_sub(1);
        }
        if self.record.cut.is_some() {
            self.log(now, "HostOff", "The host reads Off.".into());
        }
        self.record.release_workloads &= self.record.holds_lock();
        self.progress.has_read_off = true;
        self.power_ons = PowerOns::default();
        self.readings.fast_poll_until = now.uptime;
        self.hand_off_or_power_on(now);
    }

    /// Pacemaker fences a member that goes off, and that ends with a power-on of its own.
    fn hand_off_or_power_on(&mut self, now: Moment) {
        // The node may have joined the cluster since the attempt began.
        self.record.member_at = self.record.member_at.max(self.site.member_at);
        let is_later_boot = self.site.has_rebooted;
        let state = match self.record.member_at {
            Some(_) => State::HandedOff {
                off_since: now.uptime,
                is_later_boot,
            },
            None => State::PoweringOn { is_later_boot },
        };
        self.enter(state, now);
    }

    fn is_hand_off_over(&self, off_since: Uptime, now: Moment) -> bool {
        // Only a sample that is newer than the one which showed a member says that it has left.
        let has_left_since = self.site.gone_at > self.record.member_at;
        self.is_last_chance()
            || has_left_since
            || now.uptime >= off_since + self.record.timeouts.handoff.0
    }

    /// The command for a power-on that is due.
    pub(super) fn send_on(&mut self, evidence: Evidence, now: Moment) -> Command {
        // After a freeze or a restart, another replica may long have settled the attempt, and somebody
        // may have turned the host off since. So ask the ledger first, and then read the host again.
        if self.lease.may_have_lapsed(now.uptime) {
            return Command::RenewLease;
        }
        let ons = &mut self.power_ons;
        ons.latest_is_blind = evidence == Evidence::Blind;
        // A BMC that cannot be read cannot list `ForceOn` either.
        let may_force = self.readings.offers_force_on
            || (ons.latest_is_blind && ons.requests.latest_was_refused);
        // The deadline only guards against a freeze, so it must never be what keeps a slow BMC from
        // being asked. A login and a redirect may each need a handshake before the request does.
        let window = doubled(LEASE_DURATION, ons.unsent.saturating_sub(2), MAX_WINDOW);
        let timeout = self.record.timeouts.power_on.0;
        Command::SendOn {
            request: ons.requests.choose(now.uptime, timeout, may_force),
            taint_by: now.uptime + TAINT_TIMEOUT,
            send_by: now.uptime + window + 3 * self.readings.latency,
        }
    }

    /// Records what came of a power-on request. Only the first one goes into the history.
    pub(super) fn power_on_replied(&mut self, reply: &Reply, now: Moment) -> Command {
        self.progress.last_request = Some(now.wall);
        self.site.advance_taint(TaintProgress::NotAwaited);
        self.logins.has_failed |= *reply != Reply::Accepted;
        let ons = &mut self.power_ons;
        let is_first = !ons.requests.has_begun();
        let timeout = self.record.timeouts.power_on.0;
        ons.requests.replied(reply, now.uptime, timeout);
        if self.record.overdue {
            let pause = RETRY_WHEN_OVERDUE.min(timeout * 2);
            ons.requests.due_at = ons.requests.due_at.max(now.uptime + pause);
        }
        ons.unsent = match reply {
            Reply::NotSent(_) => ons.unsent.saturating_add(1),
            _ => 0,
        };
        match reply.problem() {
            Some(why) => self.record.problem = Some(why.into()),
            // The problem stays the reason why the BMC gives no power state.
            None if ons.latest_is_blind => ons.was_accepted_blindly = true,
            None if is_first => self.record.problem = None,
            None => {
                let problem = "the BMC accepts On, but the host still reads Off";
                self.record.problem = Some(problem.into());
            }
        }
        if is_first {
            let (reason, message) = match &self.record.problem {
                None => ("PowerOnSent", "Sent On.".into()),
                Some(why) if *reply == Reply::Accepted => {
                    let message = format!("Sent On although the host has not read Off: {why}");
                    ("PowerOnSent", message)
                }
                Some(why) => {
                    let message = format!("On failed, and is repeated until the host is on: {why}");
                    ("PowerRequestFailed", message)
                }
            };
            self.log(now, reason, message);
            self.readings.fast_poll_until = now.uptime + FAST_POLL_DURATION;
        }
        read_after(FAST_POLL.max(reply.retry_after()))
    }

    /// Handles an `On` reading after an `Off`. That settles the attempt, unless a second power-off
    /// request may still take effect.
    pub(super) fn reads_on_after_off(&mut self, taken_after: Uptime, now: Moment) -> Command {
        self.end(None, now);
        if self.record.pending_force_offs > 0 && taken_after < self.force_off_lapses_at() {
            self.readings.fast_poll_until = now.uptime;
            return self.poll(now);
        }
        self.settle()
    }

    pub fn site_work(&self) -> SiteWork {
        let record = &self.record;
        let is_troubled = record.problem.is_some() && !record.overdue;
        SiteWork {
            first_delay: match self.permitted_off() {
                Some(_) => FAST_SITE_READS,
                None => Duration::ZERO,
            },
            interval: if record.stage == Stage::HandedOff || is_troubled {
                FAST_SITE_READS
            } else {
                SLOW_SITE_READS
            },
            rereads_secret: record.problem.is_some() && !self.is_settled(),
            host_to_unpause: if record.holds_lock() {
                None
            } else {
                record.paused_host.clone()
            },
        }
    }

    pub(super) fn site_was_read(&mut self, node: Option<&NodeFacts>, view: Option<&View>) {
        let boot_id = &self.record.boot_id;
        let is_new_boot = |node: &NodeFacts| {
            !boot_id.is_empty() && !node.boot_id.is_empty() && node.boot_id != *boot_id
        };
        let site = &mut self.site;
        site.has_rebooted = node.is_some_and(is_new_boot);
        site.is_ready = node.is_some_and(NodeFacts::is_ready);
        site.is_node_deleted = node.is_none();
        site.is_worker = node.is_some_and(|it| !it.control_plane);
        site.sampled_at = view.map(|view| view.sampled_at);
        // A sample that has gone missing does not say that the host has left the cluster.
        (site.member_at, site.gone_at) = match view.map(|view| view.node(&self.node)) {
            None => (site.member_at, None),
            Some(None) => (None, None),
            Some(Some(target)) if target.is_member() || !target.clean => (site.sampled_at, None),
            Some(Some(_)) => (None, site.sampled_at),
        };
        if self.off_boot_id().is_some() && self.record.holds_lock() {
            if node.is_some_and(NodeFacts::has_our_marks) {
                self.site.advance_taint(TaintProgress::Done);
            } else if !node.is_some_and(|node| node.may_be_tainted(self.off_boot_id())) {
                self.site.advance_taint(TaintProgress::NotAwaited);
            }
        }
    }

    /// Whether the driver adds the taint now. Once the lock is free, or may be, the remediation may
    /// be gone and nobody would remove the taint. A missing one is then left to the reconcile.
    pub fn should_taint(&self, node: &NodeFacts, now: Uptime) -> bool {
        self.record.holds_lock()
            && self.lease.is_held(now)
            && self.site.taint != TaintProgress::Done
            && node.may_be_tainted(self.off_boot_id())
    }

    pub(super) fn awaits_taint(&self) -> bool {
        self.site.taint == TaintProgress::Awaited && self.off_boot_id().is_some()
    }

    /// The boot whose workloads may be released.
    pub(super) fn off_boot_id(&self) -> Option<&str> {
        (self.progress.has_read_off && self.record.release_workloads)
            .then_some(&self.record.boot_id)
    }
}
