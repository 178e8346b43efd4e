//! What a step says in the remediation's status.

use jiff::Timestamp;

use super::time::after;
use super::{Exhaustion, Hold, Policy, Reason, Snapshot, Step, clock};
use crate::api::GoDuration;
use crate::api::ledger::Debt;
use crate::api::spec::ConditionStatus::{self, False, True, Unknown};
use crate::api::status::{Condition, PERMITTED, PROCESSING, Phase, SUCCEEDED, Status};

/// How long the replica on the target leaves a new remediation to the other one.
const HEAD_START: GoDuration = GoDuration::seconds(3);

struct Summary<'a> {
    phase: Phase,
    reason: String,
    message: String,
    next: Option<Timestamp>,
    hold: Option<&'a Hold>,
}

/// The status after this step, or `None` where the present one should stand. Replicas that see
/// the same facts return the same status, whatever their clocks say.
pub fn status(
    step: &Step,
    snapshot: &Snapshot,
    policy: &Policy,
    present: &Status,
    generation: Option<i64>,
) -> Option<Status> {
    let summary = summarise(step, snapshot, policy)?;
    if summary
        .hold
        .is_some_and(|hold| defers_to(hold, present, snapshot, generation))
    {
        return None;
    }
    let condition = |type_: &str, status: ConditionStatus, reason: &str, message: &str| {
        let unchanged = present
            .condition(type_)
            .filter(|condition| condition.status == status);
        Condition {
            type_: type_.into(),
            status,
            reason: reason.into(),
            message: message.into(),
            last_transition_time: unchanged.map_or(whole_seconds(snapshot.now), |condition| {
                condition.last_transition_time
            }),
            observed_generation: generation,
        }
    };
    let Summary {
        phase,
        reason,
        message,
        next,
        hold,
    } = &summary;
    let permitted = match hold {
        Some(hold) => condition(PERMITTED, False, &hold.reason.to_string(), &hold.message),
        None => condition(PERMITTED, True, "NoHold", "No guard is in the way."),
    };
    let processing = condition(
        PROCESSING,
        if phase.is_final() { False } else { True },
        reason,
        message,
    );
    let succeeded = match (phase, last_failure(snapshot)) {
        (Phase::Recovered, _) => condition(SUCCEEDED, True, reason, message),
        (Phase::Exhausted, _) => condition(SUCCEEDED, False, reason, message),
        (_, Some(failure)) => condition(SUCCEEDED, Unknown, "AttemptFailed", &failure),
        (_, None) => condition(
            SUCCEEDED,
            Unknown,
            "InProgress",
            "The node has not recovered yet.",
        ),
    };
    Some(Status {
        node_name: snapshot
            .target
            .as_ref()
            .ok()
            .map(|target| target.name.clone())
            .or_else(|| present.node_name.clone()),
        phase: Some(*phase),
        attempts: Some(snapshot.attempts()),
        next_action_time: next.map(whole_seconds),
        observed_generation: generation,
        conditions: vec![permitted, processing, succeeded],
    })
}

/// These holds may be true of one replica alone, which must not talk over the one that can act.
fn defers_to(hold: &Hold, present: &Status, snapshot: &Snapshot, generation: Option<i64>) -> bool {
    let now = snapshot.now;
    let waits_anyway = present.phase == Some(Phase::Holding)
        && present.observed_generation == generation
        && present.next_action_time.is_some_and(|next| now < next);
    let needed_the_bmc = [
        Reason::PeerNotVoter,
        Reason::StillBooting,
        Reason::BudgetSpent,
    ]
    .iter()
    .any(|reason| {
        present
            .hold()
            .is_some_and(|held| held.reason == reason.to_string())
    });
    match hold.reason {
        Reason::OwnNode => {
            present.phase.is_some() || now < after(snapshot.request.created_at, HEAD_START)
        }
        Reason::BmcUnavailable => waits_anyway && needed_the_bmc,
        _ => false,
    }
}

fn summarise<'a>(step: &'a Step, snapshot: &Snapshot, policy: &Policy) -> Option<Summary<'a>> {
    let plain = |phase: Phase, message: String, next| Summary {
        phase,
        reason: phase.to_string(),
        message,
        next,
        hold: None,
    };
    Some(match step {
        Step::ReadBmc | Step::Wait | Step::Start(_) => return None,
        Step::Hold(hold) => Summary {
            reason: hold.reason.to_string(),
            hold: Some(hold),
            ..plain(Phase::Holding, hold.message.clone(), hold.until)
        },
        Step::Follow => {
            let debt = snapshot.debt()?;
            let summary = plain(debt.phase(), in_flight(debt), None);
            Summary {
                reason: if debt.overdue {
                    "PowerOnFailing".into()
                } else {
                    summary.reason
                },
                ..summary
            }
        }
        Step::Boot {
            until,
            settling: None,
        } => plain(
            Phase::Booting,
            format!(
                "The host is on after attempt {}, and has until {} to recover.",
                snapshot.attempts(),
                clock(*until)
            ),
            Some(*until),
        ),
        Step::Boot {
            until,
            settling: Some(awaited),
        } => plain(
            Phase::Booting,
            format!("The Node is healthy again, and {awaited}."),
            Some(*until),
        ),
        Step::Recovered { kept: None } => {
            plain(Phase::Recovered, "The node has recovered.".into(), None)
        }
        Step::Recovered { kept: Some(why) } => plain(
            Phase::Recovered,
            format!("The node has recovered. The remediation stays: {why}."),
            None,
        ),
        Step::Exhausted(exhaustion) => exhausted(exhaustion, snapshot, policy),
    })
}

fn in_flight(debt: &Debt) -> String {
    let timeouts = &debt.timeouts;
    let doing = match debt.phase() {
        Phase::ShuttingDown => format!(
            "the host has {} to obey a graceful shutdown",
            timeouts.graceful_shutdown
        ),
        Phase::PoweringOff => "waiting for the host to read Off after ForceOff".into(),
        Phase::HandedOff => format!(
            "the host is off, and Pacemaker has {} to power it on or to report it gone",
            timeouts.handoff
        ),
        _ if debt.overdue => format!(
            "the host is not on after {} of trying, and tnr goes on at a slower pace",
            timeouts.power_on
        ),
        _ => "waiting for the host to read On".into(),
    };
    let problem = debt
        .problem
        .as_ref()
        .map(|problem| format!(" Last problem: {problem}"))
        .unwrap_or_default();
    format!("Attempt {}: {doing}.{problem}", debt.attempt)
}

fn exhausted<'a>(exhaustion: &'a Exhaustion, snapshot: &Snapshot, policy: &Policy) -> Summary<'a> {
    const RETRY: &str = "To try again, raise maxAttempts or delete this remediation.";
    let spent = format!(
        "The node has not recovered after {} of {} attempts.",
        snapshot.attempts(),
        policy.max_attempts
    );
    let (reason, message) = match exhaustion {
        Exhaustion::Stop if snapshot.request.drill => (
            "RetriesExhausted",
            "The node has not come back from the drill.".into(),
        ),
        Exhaustion::Stop => ("RetriesExhausted", format!("{spent} {RETRY}")),
        Exhaustion::ObserveOnly => (
            "ObserveOnly",
            "maxAttempts is 0, so tnr only observes.".into(),
        ),
        Exhaustion::ToldToStop => (
            "TimedOut",
            "NodeHealthCheck has told this remediation to stop.".into(),
        ),
        Exhaustion::NothingToReplace => (
            "RetriesExhausted",
            format!(
                "{spent} ReplaceMachine needs a Cluster API Machine, so it acts as Stop here. {RETRY}"
            ),
        ),
        Exhaustion::ReplacementHeld(hold) => (
            "RetriesExhausted",
            format!(
                "{spent} Handing the Machine to its owner is held by {}.",
                hold.reason
            ),
        ),
        Exhaustion::ReplaceMachine => (
            "ReplacingMachine",
            format!("{spent} The Machine is handed to its owner for replacement."),
        ),
    };
    let hold = if let Exhaustion::ReplacementHeld(hold) = exhaustion {
        Some(hold)
    } else {
        None
    };
    let message =
        last_failure(snapshot).map_or(message.clone(), |failure| format!("{message} {failure}"));
    Summary {
        phase: Phase::Exhausted,
        reason: reason.into(),
        message,
        next: None,
        hold,
    }
}

fn last_failure(snapshot: &Snapshot) -> Option<String> {
    let progress = snapshot.progress()?;
    progress
        .failure
        .as_ref()
        .map(|failure| format!("Attempt {} failed: {failure}", progress.attempts))
}

fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
