//! What a remediation does next.

use jiff::Timestamp;

use super::guards::{self, Outcome};
use super::health::{self, Recovery};
use super::time::after;
use super::{Hold, Permit, Policy, Snapshot};
use crate::api::spec::WhenExhausted;
use crate::api::status::Phase;

#[derive(Debug, PartialEq)]
pub enum Step {
    /// The verdict depends on the power state: read it, and decide again.
    ReadBmc,
    /// Somebody else is about to learn what the verdict depends on. Say nothing yet.
    Wait,
    Hold(Hold),
    Start(Permit),
    /// An attempt is in flight, and its driver decides.
    Follow,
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
    pub fn due_at(&self) -> Option<Timestamp> {
        match self {
            Self::Hold(hold) | Self::Exhausted(Exhaustion::ReplacementHeld(hold)) => hold.until,
            Self::Boot { until, .. } => Some(*until),
            _ => None,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Exhaustion {
    Stop,
    ObserveOnly,
    ToldToStop,
    /// `ReplaceMachine` where there is no Cluster API Machine.
    NothingToReplace,
    ReplacementHeld(Hold),
    ReplaceMachine,
}

pub fn decide(snapshot: &Snapshot, policy: &Policy) -> Step {
    if snapshot.debt().is_some_and(|debt| debt.holds_lock()) {
        return Step::Follow;
    }
    let request = &snapshot.request;
    if request.drill && request.phase == Some(Phase::Recovered) {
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
    if matches!(recovery, Recovery::Done) && (seen_unhealthy || !request.from_checker) {
        return recovered(snapshot);
    }
    if request.told_to_stop {
        return Step::Exhausted(Exhaustion::ToldToStop);
    }
    if let Some(booting) = booting(snapshot, policy, recovery) {
        return booting;
    }
    if let Some(exhaustion) = exhaustion(snapshot, policy) {
        return Step::Exhausted(exhaustion);
    }
    match guards::evaluate(snapshot, policy) {
        Outcome::NeedsPowerState => Step::ReadBmc,
        Outcome::Busy => Step::Wait,
        Outcome::Held(hold) => Step::Hold(hold),
        Outcome::Permitted(permit) => Step::Start(permit),
    }
}

fn recovered(snapshot: &Snapshot) -> Step {
    let kept = if snapshot.request.drill {
        Some("a drill is kept, so that nothing repeats it")
    } else if guards::pause(snapshot).is_some() {
        Some("it is paused")
    } else if snapshot.request.healthy_delay {
        Some("NodeHealthCheck deletes it after its healthy delay")
    } else if snapshot
        .machine
        .as_ref()
        .is_some_and(|machine| machine.cluster_api && !machine.health_check_succeeded)
    {
        Some("the Machine's HealthCheckSucceeded condition is not True yet")
    } else {
        None
    };
    Step::Recovered { kept }
}

fn booting(snapshot: &Snapshot, policy: &Policy, recovery: Recovery) -> Option<Step> {
    let progress = snapshot
        .progress()
        .filter(|progress| progress.failure.is_none())?;
    let deadline = after(progress.ended_at?, policy.timeouts.boot);
    let exhausted = snapshot.request.phase == Some(Phase::Exhausted);
    match recovery {
        Recovery::Settling { awaited, until }
            if !exhausted && (until.is_some() || snapshot.now < deadline) =>
        {
            Some(Step::Boot {
                until: until.unwrap_or(deadline),
                settling: Some(awaited),
            })
        }
        _ => (snapshot.now < deadline).then_some(Step::Boot {
            until: deadline,
            settling: None,
        }),
    }
}

fn exhaustion(snapshot: &Snapshot, policy: &Policy) -> Option<Exhaustion> {
    let limit = if snapshot.request.drill {
        policy.max_attempts.min(1)
    } else {
        policy.max_attempts
    };
    let unlimited =
        policy.when_exhausted == WhenExhausted::KeepTrying && limit > 0 && !snapshot.request.drill;
    if unlimited || snapshot.attempts() < limit {
        return None;
    }
    // Giving up needs evidence too: a checker escalates on it.
    let failed = snapshot
        .target
        .as_ref()
        .is_ok_and(|target| health::failed_at(snapshot, policy, target).is_some());
    if !failed && snapshot.request.phase != Some(Phase::Exhausted) {
        return None;
    }
    Some(if limit == 0 {
        Exhaustion::ObserveOnly
    } else if policy.when_exhausted != WhenExhausted::ReplaceMachine || snapshot.request.drill {
        Exhaustion::Stop
    } else if !snapshot
        .machine
        .as_ref()
        .is_some_and(|machine| machine.cluster_api)
    {
        Exhaustion::NothingToReplace
    } else {
        guards::against_replacement(snapshot, policy)
            .map_or(Exhaustion::ReplaceMachine, Exhaustion::ReplacementHeld)
    })
}
