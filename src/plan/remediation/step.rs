//! Where a remediation stands. The rest of its plan follows from that.

use jiff::Timestamp;

use crate::api::{GoDuration, PROCESSING, Phase, WhenExhausted};
use crate::plan::facts::health::{self, Recovery};
use crate::plan::facts::{MachineFacts, Policy, Snapshot, after, duplicate};
use crate::plan::guards::{self, Hold, Outcome, Permit, Reason};
use crate::plan::ledger::waiver::{self, REQUEST_LIFETIME};

/// How long the replica on the target leaves a new remediation to the other one.
const HEAD_START: GoDuration = GoDuration::seconds(3);
/// The reasons in the status of a drill that has ended without starting.
pub(crate) const DRILL_IN_DRY_RUN: &str = "DryRun";
pub(crate) const DRILL_EXPIRED: &str = "DrillExpired";

/// What a remediation does next.
#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// The verdict depends on the power state: read it, and decide again.
    ReadBmc,
    /// Only the last guards are left, which need the preflight.
    Preflight,
    /// Say nothing yet: another replica or a probe is logging in to the BMC, or a driver may be
    /// about to write its attempt back to a ledger that lost it.
    Wait,
    Hold(Hold),
    Start(Permit),
    /// An attempt is in flight, and its driver decides.
    Follow,
    /// The host is on after an attempt, and gets its time to recover.
    Boot {
        until: Timestamp,
        /// What is still awaited, once the Node is healthy.
        awaited: Option<String>,
    },
    Recovered {
        /// Why the remediation is not deleted yet.
        kept: Option<&'static str>,
    },
    Exhausted(Exhaustion),
}

impl Step {
    /// When the verdict changes by the passing of time alone.
    pub(crate) fn due_at(&self) -> Option<Timestamp> {
        match self {
            Self::Hold(hold) | Self::Exhausted(Exhaustion::ReplacementHeld(hold)) => hold.until,
            Self::Boot { until, .. } => Some(*until),
            _ => None,
        }
    }
}

/// Why no further attempt follows, and what happens instead.
#[derive(Debug, PartialEq)]
pub(crate) enum Exhaustion {
    /// The attempts are used up, and the host stays on.
    Stop,
    /// `maxAttempts` is 0.
    ObserveOnly,
    /// The health checker has timed the remediation out.
    ToldToStop,
    /// `ReplaceMachine` where there is no Cluster API Machine.
    NothingToReplace,
    /// `ReplaceMachine`, while a guard holds that.
    ReplacementHeld(Hold),
    /// The Machine's owner is asked to replace it.
    ReplaceMachine,
    /// A drill has met a dry run, which got as far as this hold.
    DrillInDryRun(Hold),
    /// A drill has not started in time.
    DrillExpired,
    /// One of those two has happened, or the drill has failed and another remediation has had the node
    /// since. The status stands for good.
    DrillIsOver,
}

/// Works out the step from a snapshot whose observations have been recorded.
pub(crate) fn next_step(snapshot: &Snapshot, policy: &Policy) -> Step {
    let remediation = &snapshot.remediation;
    // A finished drill's power-off request can take effect late. Once another remediation has the node,
    // the drill must stay finished, or it would make that one a duplicate. Its driver powers the host
    // on anyway.
    let is_superseded = duplicate::is_finished_drill(remediation.drill, remediation.status.phase)
        && snapshot.progress().is_none();
    // The lock holds this remediation too: while its own attempt has it, the guards are not asked at all.
    if snapshot.is_in_flight() && !is_superseded {
        return Step::Follow;
    }
    if snapshot.awaits_write_back() || (is_superseded && snapshot.is_in_flight()) {
        return Step::Wait;
    }
    if remediation.drill && remediation.status.phase == Some(Phase::Recovered) {
        return recovered(snapshot);
    }
    // Whatever brings the node back after another remediation has had it, the drill did not.
    if is_superseded {
        return Step::Exhausted(Exhaustion::DrillIsOver);
    }
    let is_unstarted_drill = remediation.drill && snapshot.counted_attempts() == 0;
    let reason = remediation.status.condition(PROCESSING);
    if remediation.status.phase == Some(Phase::Exhausted)
        && reason.is_some_and(|it| [DRILL_IN_DRY_RUN, DRILL_EXPIRED].contains(&&*it.reason))
    {
        return Step::Exhausted(Exhaustion::DrillIsOver);
    }
    let recovery = health::recovery(snapshot, policy);
    // A checker that sees a fault which we cannot see would only make the remediation again.
    let seen_unhealthy = snapshot.attempts() > 0 || snapshot.has_seen_unhealthy();
    if matches!(recovery, Recovery::Done) && (seen_unhealthy || !remediation.from_checker) {
        return recovered(snapshot);
    }
    if remediation.told_to_stop {
        return Step::Exhausted(Exhaustion::ToldToStop);
    }
    if let Some(booting) = booting(snapshot, policy, recovery) {
        return booting;
    }
    if let Some(exhaustion) = exhaustion(snapshot, policy) {
        return Step::Exhausted(exhaustion);
    }
    if is_unstarted_drill && snapshot.now.wall >= after(snapshot.requested_at(), REQUEST_LIFETIME) {
        return Step::Exhausted(Exhaustion::DrillExpired);
    }
    match guards::evaluate(snapshot, policy) {
        Outcome::Held(hold)
            if is_unstarted_drill && snapshot.replica.dry_run && !defers(&hold, snapshot) =>
        {
            Step::Exhausted(Exhaustion::DrillInDryRun(hold))
        }
        Outcome::Held(hold) => Step::Hold(hold),
        Outcome::Permitted(permit) => Step::Start(permit),
        Outcome::NeedsBmc => Step::ReadBmc,
        Outcome::BmcBusy => Step::Wait,
        Outcome::NeedsPreflight => Step::Preflight,
    }
}

/// The step for a node that has recovered, with any reason to keep its remediation.
fn recovered(snapshot: &Snapshot) -> Step {
    let machine = snapshot.cluster_api_machine();
    // One that a person made may have no checker to wait for.
    let awaits_checker = |machine: &MachineFacts| {
        !machine.health_check_succeeded
            && (snapshot.remediation.from_checker
                || machine.conditions.failed_health_check.is_some())
    };
    let kept = if snapshot.remediation.drill {
        Some("it is a drill")
    } else if guards::pause_message(snapshot).is_some() {
        Some("it is paused")
    } else if snapshot.remediation.healthy_delay {
        Some("NodeHealthCheck deletes it after its healthy delay")
    } else if machine.is_some_and(awaits_checker) {
        Some("the Machine's HealthCheckSucceeded condition is not True yet")
    } else {
        None
    };
    Step::Recovered { kept }
}

/// The step while the last attempt's host still has time to recover.
fn booting(snapshot: &Snapshot, policy: &Policy, recovery: Recovery) -> Option<Step> {
    let progress = snapshot.progress()?;
    let ended_at = progress.ended_at?;
    let is_last = !snapshot.has_attempt_left(policy);
    let restarted_at = progress
        .last_boot_start(&policy.timeouts)
        .filter(|_| is_last);
    let started_at = restarted_at.max(progress.failure.is_none().then_some(ended_at))?;
    let deadline = after(started_at, policy.timeouts.boot);
    let exhausted = snapshot.remediation.status.phase == Some(Phase::Exhausted);
    match recovery {
        Recovery::Stabilising { awaited, until }
            if !exhausted && (until.is_some() || snapshot.now.wall < deadline) =>
        {
            Some(Step::Boot {
                until: until.unwrap_or(deadline),
                awaited: Some(awaited),
            })
        }
        _ if waiver::covers(snapshot, policy, ended_at) => None,
        _ => (snapshot.now.wall < deadline).then_some(Step::Boot {
            until: deadline,
            awaited: None,
        }),
    }
}

/// Why no attempt is left, if none is.
fn exhaustion(snapshot: &Snapshot, policy: &Policy) -> Option<Exhaustion> {
    if snapshot.has_attempt_left(policy) {
        return None;
    }
    let drill = snapshot.remediation.drill;
    let observes_only = policy.max_attempts == 0;
    // Giving up needs evidence too: a checker escalates on it.
    let failed = health::failed_at(snapshot, policy).is_some();
    // With a clock that is ahead, the host would not have had its time to boot.
    let is_timely = observes_only || guards::is_clock_confirmed(snapshot, policy);
    if !(failed && is_timely) && snapshot.remediation.status.phase != Some(Phase::Exhausted) {
        return None;
    }
    Some(if observes_only {
        Exhaustion::ObserveOnly
    } else if policy.when_exhausted != WhenExhausted::ReplaceMachine || drill {
        Exhaustion::Stop
    } else if snapshot.cluster_api_machine().is_none() {
        Exhaustion::NothingToReplace
    } else {
        guards::against_replacement(snapshot, policy)
            .map_or(Exhaustion::ReplaceMachine, Exhaustion::ReplacementHeld)
    })
}

/// Whether a hold stays out of the status because it may be true of this replica alone, which must
/// not talk over the one that can act.
pub(crate) fn defers(hold: &Hold, snapshot: &Snapshot) -> bool {
    let now = snapshot.now.wall;
    let remediation = &snapshot.remediation;
    let present = &remediation.status;
    match hold.reason {
        Reason::OwnNode => {
            present.phase.is_some() || now < after(snapshot.requested_at(), HEAD_START)
        }
        // The other replica has read the BMC, and found a hold that has not ended yet.
        Reason::BmcUnavailable => {
            let held_by = present.hold().and_then(|it| it.reason.parse().ok());
            present.phase == Some(Phase::Holding)
                && present.observed_generation == remediation.generation
                && present.next_action_time.is_some_and(|next| now < next)
                && held_by.is_some_and(Reason::comes_after_bmc)
        }
        _ => false,
    }
}
