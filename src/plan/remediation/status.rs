//! What a step says in the remediation's status and Events.

use jiff::Timestamp;

use super::step::{DRILL_EXPIRED, DRILL_IN_DRY_RUN, Exhaustion, Step, defers};
use crate::api::ConditionStatus::{self, False, True, Unknown};
use crate::api::{AttemptRecord, Condition, PERMITTED, PROCESSING, Phase, SUCCEEDED, Status};
use crate::plan::facts::{EventNote, Policy, Snapshot, format_time, whole_seconds};
use crate::plan::guards::Hold;
use crate::plan::ledger::waiver::REQUEST_LIFETIME;

const NOT_RECOVERED: &str = "The node has not recovered yet.";
const POWER_ON_FAILING: &str = "PowerOnFailing";

/// A status that differs from the present one, with what follows once it is written.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct StatusUpdate {
    pub status: Status,
    /// The Event for the transition. Only the replica whose write succeeds emits it.
    pub event: Option<EventNote>,
    /// This is the first status to say that the node recovered after an attempt.
    pub counts_recovery: bool,
}

/// The parts of a status that depend on the step.
pub(crate) struct Summary<'a> {
    pub phase: Phase,
    pub reason: String,
    pub message: String,
    next: Option<Timestamp>,
    hold: Option<&'a Hold>,
}

/// The update after this step, or `None` where the present status should stand. Replicas that see
/// the same facts come to the same status, whatever their clocks say.
pub(crate) fn update(step: &Step, snapshot: &Snapshot, policy: &Policy) -> Option<StatusUpdate> {
    let present = &snapshot.remediation.status;
    let mut summary = to_report(step, snapshot, policy)?;
    if summary.phase == Phase::Exhausted {
        let uid = &snapshot.remediation.id.uid;
        let incident = snapshot.ledger.incidents.iter().rfind(|it| it.is_of(uid));
        summary
            .message
            .extend(incident.map(|it| it.cause_in_words()));
    }
    let status = status(&summary, snapshot);
    if status == *present {
        return None;
    }
    let reason_before = present.condition(PROCESSING).map(|it| &it.reason);
    let is_transition =
        reason_before != Some(&summary.reason) || present.attempts != status.attempts;
    let event = EventNote {
        is_warning: matches!(summary.phase, Phase::Holding | Phase::Exhausted)
            || summary.reason == POWER_ON_FAILING,
        reason: summary.reason,
        message: summary.message,
    };
    let just_recovered = summary.phase == Phase::Recovered && present.phase != status.phase;
    Some(StatusUpdate {
        status,
        event: is_transition.then_some(event),
        counts_recovery: just_recovered && snapshot.attempts() > 0,
    })
}

/// What this replica has to say of a step, if anything.
pub(crate) fn to_report<'a>(
    step: &'a Step,
    snapshot: &Snapshot,
    policy: &Policy,
) -> Option<Summary<'a>> {
    let summary = summarise(step, snapshot, policy)?;
    let is_deferred = summary.hold.is_some_and(|hold| defers(hold, snapshot));
    (!is_deferred).then_some(summary)
}

/// The whole status. A condition keeps its transition time for as long as its status stays.
fn status(summary: &Summary, snapshot: &Snapshot) -> Status {
    let present = &snapshot.remediation.status;
    let generation = snapshot.remediation.generation;
    let condition = |type_: &str, status: ConditionStatus, reason: &str, message: &str| {
        let unchanged = present.condition(type_).filter(|it| it.status == status);
        let since = unchanged.map(|it| it.last_transition_time);
        Condition {
            type_: type_.into(),
            status,
            reason: reason.into(),
            message: message.into(),
            last_transition_time: since.unwrap_or(whole_seconds(snapshot.now.wall)),
            observed_generation: generation,
        }
    };
    let phase = summary.phase;
    let reason = &summary.reason;
    let message = &summary.message;
    let permitted = match summary.hold {
        Some(hold) => condition(PERMITTED, False, &hold.reason.to_string(), &hold.message),
        None => condition(PERMITTED, True, "NoHold", "No guard is in the way."),
    };
    let is_open = if phase.is_final() { False } else { True };
    let processing = condition(PROCESSING, is_open, reason, message);
    let succeeded = match (phase, last_failure(snapshot)) {
        (Phase::Recovered, _) => condition(SUCCEEDED, True, reason, message),
        (Phase::Exhausted, _) => condition(SUCCEEDED, False, reason, message),
        (_, Some(failure)) => condition(SUCCEEDED, Unknown, "AttemptFailed", &failure),
        (_, None) => condition(SUCCEEDED, Unknown, "InProgress", NOT_RECOVERED),
    };
    let node_name = snapshot.node().map(|it| it.name.clone());
    Status {
        node_name: node_name.or(present.node_name.clone()),
        phase: Some(phase),
        attempts: Some(snapshot.attempts()),
        next_action_time: summary.next.map(whole_seconds),
        failed_boot_id: snapshot.failed_boot_id(),
        observed_generation: generation,
        conditions: vec![permitted, processing, succeeded],
    }
}

/// What a step says; `None` for one that says nothing.
fn summarise<'a>(step: &'a Step, snapshot: &Snapshot, policy: &Policy) -> Option<Summary<'a>> {
    let plain = |phase: Phase, message: String, next| Summary {
        phase,
        reason: phase.to_string(),
        message,
        next,
        hold: None,
    };
    Some(match step {
        Step::ReadBmc | Step::Preflight | Step::Wait | Step::Start(_) => return None,
        Step::Hold(hold) => Summary {
            reason: hold.reason.to_string(),
            hold: Some(hold),
            ..plain(Phase::Holding, hold.message.clone(), hold.until)
        },
        Step::Follow => {
            let owed = snapshot.owed()?;
            let mut summary = plain(owed.phase(), in_flight(owed), None);
            if owed.overdue {
                summary.reason = POWER_ON_FAILING.into();
            }
            summary
        }
        Step::Boot { until, awaited } => {
            let message = match awaited {
                Some(awaited) => format!("The Node is healthy again, and {awaited}."),
                None => format!(
                    "The host is on after attempt {}, and has until {} to recover.",
                    snapshot.attempts(),
                    format_time(*until)
                ),
            };
            plain(Phase::Booting, message, Some(*until))
        }
        Step::Recovered { .. } if snapshot.remediation.drill => {
            let message = "The drill passed. Its record stays until you delete it.";
            plain(Phase::Recovered, message.into(), None)
        }
        Step::Recovered { kept } => {
            let stays = kept.map_or(String::new(), |why| {
                format!(" The remediation stays: {why}.")
            });
            let message = format!("The node has recovered.{stays}");
            plain(Phase::Recovered, message, None)
        }
        Step::Exhausted(exhaustion) => exhausted(exhaustion, snapshot, policy)?,
    })
}

/// The message while an attempt is in flight.
fn in_flight(owed: &AttemptRecord) -> String {
    let timeouts = &owed.timeouts;
    let doing = match owed.phase() {
        Phase::ShuttingDown => format!(
            "the host has {} to obey a graceful shutdown",
            timeouts.graceful_shutdown
        ),
        Phase::PoweringOff => "waiting for the host to read Off after ForceOff".into(),
        Phase::HandedOff => format!(
            "the host is off. tnr powers it on once Pacemaker reports it gone, or after {}, unless Pacemaker does so first",
            timeouts.handoff
        ),
        _ if owed.overdue => format!(
            "the host is not on after {} of trying, and tnr goes on at a slower pace",
            timeouts.power_on
        ),
        _ => "waiting for the host to read On".into(),
    };
    format!("Attempt {}: {doing}.{}", owed.attempt, owed.problem_note())
}

/// What a remediation with no attempt left says; `None` if its status stands.
fn exhausted<'a>(
    exhaustion: &'a Exhaustion,
    snapshot: &Snapshot,
    policy: &Policy,
) -> Option<Summary<'a>> {
    const RETRY: &str = "To try again, raise maxAttempts or delete this remediation.";
    let spent = format!(
        "The node has not recovered after {} of {} attempts.",
        snapshot.counted_attempts(),
        policy.max_attempts
    );
    let mut reason = "RetriesExhausted";
    let mut hold = None;
    let mut message = match exhaustion {
        Exhaustion::Stop if snapshot.remediation.drill => {
            "The node has not come back from the drill.".into()
        }
        Exhaustion::Stop => format!("{spent} {RETRY}"),
        Exhaustion::ObserveOnly => {
            reason = "ObserveOnly";
            "maxAttempts is 0, so tnr only observes.".into()
        }
        Exhaustion::ToldToStop => {
            reason = "TimedOut";
            "NodeHealthCheck has told this remediation to stop, because its time was up or its attempts were spent. To go on, raise maxAttempts if they are, and then remove annotation remediation.medik8s.io/nhc-timed-out.".into()
        }
        Exhaustion::NothingToReplace => format!(
            "{spent} ReplaceMachine needs a Cluster API Machine, so it acts as Stop here. {RETRY}"
        ),
        Exhaustion::ReplacementHeld(held) => {
            hold = Some(held);
            let guard = held.reason;
            format!("{spent} Handing the Machine to its owner is held by {guard}.")
        }
        Exhaustion::ReplaceMachine => {
            reason = "ReplacingMachine";
            format!("{spent} The Machine is handed to its owner for replacement.")
        }
        Exhaustion::DrillInDryRun(held) => {
            reason = DRILL_IN_DRY_RUN;
            hold = Some(held);
            format!(
                "The drill met a dry run, so it has ended and nothing was switched. Create another after the dry run. {}",
                held.message
            )
        }
        Exhaustion::DrillExpired => {
            reason = DRILL_EXPIRED;
            let last_hold = snapshot.remediation.status.hold();
            let cause = last_hold.map(|it| format!(" It was held by {}.", it.reason));
            format!(
                "The drill has not started within {REQUEST_LIFETIME}, so it has expired and nothing was switched.{} Create another at a quiet time.",
                cause.unwrap_or_default()
            )
        }
        Exhaustion::DrillIsOver => return None,
    };
    if let Some(failure) = last_failure(snapshot) {
        message = format!("{message} {failure}");
    }
    Some(Summary {
        phase: Phase::Exhausted,
        reason: reason.into(),
        message,
        next: None,
        hold,
    })
}

/// The sentence on why the latest attempt failed, if it did.
fn last_failure(snapshot: &Snapshot) -> Option<String> {
    let progress = snapshot.progress()?;
    let failure = progress.failure.as_ref()?;
    Some(format!("Attempt {} failed: {failure}", progress.attempts))
}
