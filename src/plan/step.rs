//! Where a remediation stands. The rest of its plan follows from that.

use jiff::Timestamp;

use super::health::{self, Recovery};
use super::time::after;
use super::{Hold, Permit, Policy, Snapshot, guards};
use crate::api::spec::WhenExhausted;
use crate::api::status::Phase;

/// What a remediation does next.
#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// The verdict depends on the power state: read it, and decide again.
    ReadBmc,
    /// Somebody else is about to learn what the verdict depends on. Say nothing yet.
    Wait,
    Hold(Hold),
    Start(Permit),
    /// An attempt is in flight, and its driver decides.
    Follow,
    /// The host is on after an attempt, and gets its time to recover.
    Boot {
        until: Timestamp,
        /// What is still awaited, once the Node is healthy.
        settling: Option<String>,
    },
    Recovered {
        /// Why the remediation is not deleted yet.
        kept: Option<&'static str>,
    },
    Exhausted(Exhaustion),
}

impl Step {
    /// When the verdict changes by the passing of time alone.
    pub(super) fn due_at(&self) -> Option<Timestamp> {
        match self {
            Self::Hold(hold) | Self::Exhausted(Exhaustion::ReplacementHeld(hold)) => hold.until,
            Self::Boot { until, .. } => Some(*until),
            _ => None,
        }
    }
}

/// Why no further attempt follows, and what happens instead.
#[derive(Debug, PartialEq)]
pub(super) enum Exhaustion {
    Stop,
    ObserveOnly,
    ToldToStop,
    /// `ReplaceMachine` where there is no Cluster API Machine.
    NothingToReplace,
    ReplacementHeld(Hold),
    ReplaceMachine,
}

/// Works out the step from a snapshot whose observations have been recorded.
pub(super) fn next_step(snapshot: &Snapshot, policy: &Policy) -> Step {
    if snapshot.owed().is_some_and(|owed| owed.holds_lock()) {
        return Step::Follow;
    }
    let remediation = &snapshot.remediation;
    if remediation.drill && remediation.status.phase == Some(Phase::Recovered) {
        return recovered(snapshot);
    }
    let recovery = snapshot.target.as_ref().map_or(Recovery::NotYet, |target| {
        health::recovery(snapshot, policy, target)
    });
    // A checker that sees a fault which we cannot see would only make the remediation again.
    let seen_unhealthy = snapshot.attempts() > 0
        || snapshot
            .progress()
            .is_some_and(|progress| progress.seen_unhealthy);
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
    guards::evaluate(snapshot, policy)
}

fn recovered(snapshot: &Snapshot) -> Step {
    let machine = snapshot.cluster_api_machine();
    let kept = if snapshot.remediation.drill {
        Some("a drill is kept, so that nothing repeats it")
    } else if guards::pause(snapshot).is_some() {
        Some("it is paused")
    } else if snapshot.remediation.healthy_delay {
        Some("NodeHealthCheck deletes it after its healthy delay")
    } else if machine.is_some_and(|machine| !machine.health_check_succeeded) {
        Some("the Machine's HealthCheckSucceeded condition is not True yet")
    } else {
        None
    };
    Step::Recovered { kept }
}

/// The step while the last attempt's host still has time to recover.
fn booting(snapshot: &Snapshot, policy: &Policy, recovery: Recovery) -> Option<Step> {
    let progress = snapshot
        .progress()
        .filter(|progress| progress.failure.is_none())?;
    let deadline = after(progress.ended_at?, policy.timeouts.boot);
    let exhausted = snapshot.remediation.status.phase == Some(Phase::Exhausted);
    match recovery {
        Recovery::Settling { awaited, until }
            if !exhausted && (until.is_some() || snapshot.now.wall < deadline) =>
        {
            Some(Step::Boot {
                until: until.unwrap_or(deadline),
                settling: Some(awaited),
            })
        }
        _ => (snapshot.now.wall < deadline).then_some(Step::Boot {
            until: deadline,
            settling: None,
        }),
    }
}

/// Why no attempt is left, if none is.
fn exhaustion(snapshot: &Snapshot, policy: &Policy) -> Option<Exhaustion> {
    let limit = if snapshot.remediation.drill {
        policy.max_attempts.min(1)
    } else {
        policy.max_attempts
    };
    let unlimited = policy.when_exhausted == WhenExhausted::KeepTrying
        && limit > 0
        && !snapshot.remediation.drill;
    if unlimited || snapshot.attempts() < limit {
        return None;
    }
    // Giving up needs evidence too: a checker escalates on it.
    let failed = snapshot
        .target
        .as_ref()
        .is_ok_and(|target| health::failed_at(snapshot, policy, target).is_some());
    if !failed && snapshot.remediation.status.phase != Some(Phase::Exhausted) {
        return None;
    }
    Some(if limit == 0 {
        Exhaustion::ObserveOnly
    } else if policy.when_exhausted != WhenExhausted::ReplaceMachine || snapshot.remediation.drill {
        Exhaustion::Stop
    } else if snapshot.cluster_api_machine().is_none() {
        Exhaustion::NothingToReplace
    } else {
        guards::against_replacement(snapshot, policy)
            .map_or(Exhaustion::ReplaceMachine, Exhaustion::ReplacementHeld)
    })
}
