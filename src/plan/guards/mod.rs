//! The guards, in order, and the only place where a [`Permit`] is made.

mod case;
mod host;
mod pacemaker;
mod peer;
mod request;

use jiff::Timestamp;

use self::case::Case;
pub(super) use self::request::pause;
use super::{Bmc, Hold, Policy, Reason, Snapshot};
use crate::api::ledger::Cut;

/// Leave to start an attempt, or to send one more Off within it.
#[derive(Debug, PartialEq)]
pub struct Permit {
    cut: Option<Cut>,
    member_at: Option<Timestamp>,
}

impl Permit {
    /// `None` when the host is off already.
    pub fn cut(&self) -> Option<Cut> {
        self.cut
    }

    /// The sample that shows the target in the cluster, if it is.
    pub(super) fn member_at(&self) -> Option<Timestamp> {
        self.member_at
    }

    pub fn describe(&self) -> &'static str {
        match (self.cut, self.member_at.is_some()) {
            (None, false) => "power the host on",
            (None, true) => "leave the host to Pacemaker, and power it on if Pacemaker does not",
            (Some(Cut::GracefulShutdown), _) => "shut the host down gracefully, then power it on",
            (Some(Cut::ForceOff), false) => "force the host off, then power it on",
            (Some(Cut::ForceOff), true) => {
                "force the host off, then leave the power-on to Pacemaker"
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Start,
    /// A graceful shutdown was ignored.
    Escalate,
    /// The BMC refused this Off, so nothing happened.
    Refused(Cut),
    /// The BMC accepted a `ForceOff` for an offline target, and nothing happened.
    Ignored,
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    All,
    Cut,
    CutOfMember,
}

/// Why a guard holds, and until when.
struct Objection(String, Option<Timestamp>);

impl From<String> for Objection {
    fn from(message: String) -> Self {
        Self(message, None)
    }
}

type Guard = (Reason, Scope, fn(&Case) -> Option<Objection>);

/// `Paused` and `NodeUnknown` come before these, in [`Case::open`].
const GUARDS: [Guard; 20] = [
    (Reason::Duplicate, Scope::All, request::duplicate),
    (Reason::NodeLooksHealthy, Scope::All, request::looks_healthy),
    (Reason::OwnNode, Scope::All, request::own_node),
    (Reason::OtherNodeInProgress, Scope::All, request::other_node),
    (Reason::PacemakerUnknown, Scope::All, pacemaker::unknown),
    (Reason::PacemakerStale, Scope::All, pacemaker::stale),
    (Reason::InMaintenance, Scope::All, pacemaker::maintenance),
    (Reason::InStandby, Scope::All, pacemaker::standby),
    (Reason::PacemakerFencing, Scope::All, pacemaker::fencing),
    (Reason::NodeUpdating, Scope::All, host::updating),
    (Reason::NodeCordoned, Scope::All, host::cordoned),
    (Reason::PeerUnhealthy, Scope::Cut, peer::unhealthy),
    (Reason::PeerNotVoter, Scope::CutOfMember, peer::not_voter),
    (
        Reason::FencingUnavailable,
        Scope::CutOfMember,
        pacemaker::cannot_fence,
    ),
    (
        Reason::LiveMember,
        Scope::CutOfMember,
        pacemaker::live_member,
    ),
    (Reason::StillBooting, Scope::All, host::still_booting),
    (Reason::BudgetSpent, Scope::Cut, host::budget_spent),
    (Reason::BmcUnavailable, Scope::All, host::bmc_unavailable),
    (Reason::WrongMachine, Scope::All, host::wrong_machine),
    (Reason::DryRun, Scope::All, request::dry_run),
];

pub(super) enum Outcome {
    NeedsPowerState,
    Busy,
    Held(Hold),
    Permitted(Permit),
}

pub(super) fn evaluate(snapshot: &Snapshot, policy: &Policy) -> Outcome {
    Case::open(snapshot, policy, Purpose::Start).map_or_else(Outcome::Held, |case| judge(&case))
}

/// The guards once more, before a second Off in one attempt. The host must have read `On` just now.
pub fn permit_again(
    snapshot: &Snapshot,
    policy: &Policy,
    purpose: Purpose,
) -> Result<Permit, Hold> {
    if snapshot.request.told_to_stop {
        return Err(Hold::new(
            Reason::Paused,
            "NodeHealthCheck has told the remediation to stop.",
        ));
    }
    if snapshot.request.drill && purpose == Purpose::Escalate {
        return Err(Hold::new(Reason::LiveMember, "A drill is never forced."));
    }
    match judge(&Case::open(snapshot, policy, purpose)?) {
        Outcome::Permitted(permit) if permit.cut.is_some() => Ok(permit),
        Outcome::Held(hold) => Err(hold),
        _ => Err(Hold::new(
            Reason::BmcUnavailable,
            "The host does not read On.",
        )),
    }
}

/// Replacing a Machine takes its host down, so all but the guards on the power switch apply.
pub(super) fn against_replacement(snapshot: &Snapshot, policy: &Policy) -> Option<Hold> {
    use Reason::{
        BmcUnavailable, BudgetSpent, FencingUnavailable, LiveMember, StillBooting, WrongMachine,
    };
    let case = match Case::open(snapshot, policy, Purpose::Start) {
        Ok(case) => Case {
            replaces: true,
            ..case
        },
        Err(hold) => return Some(hold),
    };
    GUARDS
        .iter()
        .filter(|(reason, ..)| {
            !matches!(
                reason,
                FencingUnavailable
                    | LiveMember
                    | StillBooting
                    | BudgetSpent
                    | BmcUnavailable
                    | WrongMachine
            )
        })
        .filter(|(_, scope, _)| *scope != Scope::CutOfMember || case.is_member())
        .find_map(|guard| check(guard, &case))
}

fn judge(case: &Case) -> Outcome {
    for guard @ (_, scope, _) in &GUARDS {
        match (scope, &case.snapshot.bmc) {
            (Scope::Cut, Bmc::NotRead) => return Outcome::NeedsPowerState,
            (Scope::Cut, Bmc::Busy) => return Outcome::Busy,
            _ => {}
        }
        if let Some(hold) = applies(*scope, case).then(|| check(guard, case)).flatten() {
            return Outcome::Held(hold);
        }
    }
    // Last, so that the status shows any lasting obstacle instead of this passing one.
    if let Some(hold) = applies(Scope::CutOfMember, case)
        .then(|| peer::sample_not_new(case))
        .flatten()
    {
        return Outcome::Held(hold);
    }
    Outcome::Permitted(permit(case))
}

fn permit(case: &Case) -> Permit {
    let member_at = case
        .pair
        .as_ref()
        .filter(|_| case.is_member())
        .map(|pair| pair.view.sampled_at);
    Permit {
        cut: case.cuts().then(|| case.cut()),
        member_at,
    }
}

fn applies(scope: Scope, case: &Case) -> bool {
    match scope {
        Scope::All => true,
        Scope::Cut => case.cuts(),
        Scope::CutOfMember => case.cuts() && case.is_member(),
    }
}

fn check((reason, _, guard): &Guard, case: &Case) -> Option<Hold> {
    guard(case).map(|Objection(message, until)| Hold {
        until,
        ..Hold::new(*reason, message)
    })
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Passes,
    Holds(Hold),
    DoesNotApply,
}

/// Every guard's verdict, and the action that would follow if all passed. A healthy target is
/// taken to have failed while staying as it is in Pacemaker.
pub fn rehearse(
    snapshot: &Snapshot,
    policy: &Policy,
) -> (Vec<(Reason, Verdict)>, Option<&'static str>) {
    let verdict = |hold: Option<Hold>| hold.map_or(Verdict::Passes, Verdict::Holds);
    let mut verdicts = vec![(Reason::Paused, verdict(pause(snapshot)))];
    let case = match Case::imagine(snapshot, policy) {
        Ok(case) => case,
        Err(hold) => {
            verdicts.push((Reason::NodeUnknown, Verdict::Holds(hold)));
            return (verdicts, None);
        }
    };
    verdicts.push((Reason::NodeUnknown, Verdict::Passes));
    verdicts.extend(GUARDS.iter().map(|guard @ (reason, scope, _)| {
        let needs_sample = matches!(
            reason,
            Reason::PacemakerStale
                | Reason::InStandby
                | Reason::PacemakerFencing
                | Reason::PeerUnhealthy
        );
        let relevant = applies(*scope, &case) && (case.pair.is_some() || !needs_sample);
        (
            *reason,
            if relevant {
                verdict(check(guard, &case))
            } else {
                Verdict::DoesNotApply
            },
        )
    }));
    let known = snapshot.power().is_some() && (case.exempt || case.pair.is_some());
    (verdicts, known.then(|| permit(&case).describe()))
}
