//! Evaluating the guards. This is the only module that can make a [`Permit`].

mod bmc;
mod context;
mod host;
mod lock;
mod pacemaker;
mod peer;
mod questions;
mod record;
mod remediation;
mod sample;
mod table;

use std::time::Duration;

use jiff::Timestamp;

use self::context::{GuardContext, Objection, Scope};
pub(crate) use self::host::bare_metal_host;
pub use self::questions::{Verdict, evaluate_all};
pub(crate) use self::questions::{
    against_replacement, against_survival, allow_release, is_clock_confirmed, supposed_holds,
};
pub(crate) use self::remediation::pause_message;
pub(crate) use self::table::GUARDS;
use self::table::Property::NeedsPreflight;
pub use self::table::{Hold, Reason};
use super::facts::{BmcReading, NodeFacts, Policy, Snapshot, Uptime};
use super::ledger::observations::record_observations;
use crate::api::Cut;

/// The write that starts an attempt must begin within this long of the first read behind it.
pub(crate) const MAX_EVIDENCE_AGE: Duration = Duration::from_secs(9);

/// Proof that every guard has passed, which an attempt needs for each power-off request.
#[derive(Debug, PartialEq)]
pub struct Permit {
    cut: Option<Cut>,
    member_at: Option<Timestamp>,
    expires_at: Uptime,
}

impl Permit {
    fn new(context: &GuardContext) -> Self {
        let pair = context.pair.as_ref().filter(|it| it.target.is_member());
        Self {
            cut: context.powers_off().then(|| context.cut()),
            member_at: pair.map(|pair| pair.view.sampled_at),
            expires_at: Uptime::MAX,
        }
    }

    /// When the sample behind it is too old for a power-off request to leave.
    pub(crate) fn expires_at(&self) -> Uptime {
        self.expires_at
    }

    /// The power-off request to send; `None` when the host is off already.
    pub(crate) fn cut(&self) -> Option<Cut> {
        self.cut
    }

    /// The sample that shows the target in the cluster, if it is.
    pub(crate) fn member_at(&self) -> Option<Timestamp> {
        self.member_at
    }

    /// What the attempt will do, to follow "tnr would".
    pub(crate) fn describe(&self) -> &'static str {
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

/// What the guards say of a power request.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    Permitted(Permit),
    Held(Hold),
    /// The next guard depends on the power state, and the BMC has not been read.
    NeedsBmc,
    /// Another replica or a probe is logging in to the BMC just now.
    BmcBusy,
    /// Only the last guards are left, and they judge the preflight.
    NeedsPreflight,
}

/// Why the guards are asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Start,
    /// A graceful shutdown was ignored.
    Escalate,
    /// The BMC refused this power-off request, so nothing happened.
    Refused(Cut),
    /// The BMC accepted a `ForceOff` for an offline target, and nothing happened.
    Ignored,
}

/// The guards' answer before a further power-off request in one attempt.
#[derive(Debug, PartialEq)]
pub enum Recheck {
    Permitted(Permit),
    Held(Hold),
    /// The remediation is gone, going, or about another node now, so nobody wants the power-off.
    Withdrawn,
    /// The API could not be read in time.
    Unknown,
}

/// Whether an attempt may start: the first hold, the need for a power state or a preflight, or the permit.
pub(crate) fn evaluate(snapshot: &Snapshot, policy: &Policy) -> Outcome {
    match context_for(snapshot, policy, Purpose::Start) {
        Ok(context) => first_hold(&context),
        Err(hold) => Outcome::Held(hold),
    }
}

/// The guards once more, for the remediation with this UID. The snapshot's BMC reading must be the
/// driver's own, just taken, with its preflight.
pub fn recheck(snapshot: &Snapshot, policy: &Policy, uid: &str, purpose: Purpose) -> Recheck {
    let bmc = snapshot.bmc.as_ref();
    let is_other_node = snapshot.target.is_ok() && !bmc.is_some_and(|it| snapshot.is_of_target(it));
    let mut snapshot = record_observations(snapshot, policy);
    // The driver asks about a host in a passing state only once that has outlasted its timeout.
    if let Some(bmc) = &mut snapshot.bmc {
        bmc.count_as_on();
    }
    let snapshot = &snapshot;
    let remediation = &snapshot.remediation;
    if remediation.id.uid != uid || remediation.deleting || is_other_node {
        return Recheck::Withdrawn;
    }
    if remediation.told_to_stop {
        let message = "NodeHealthCheck has told the remediation to stop.";
        return Recheck::Held(Hold::new(Reason::Paused, message));
    }
    if remediation.drill && purpose == Purpose::Escalate {
        return Recheck::Held(Hold::new(Reason::LiveMember, "A drill is never forced."));
    }
    match context_for(snapshot, policy, purpose).map(|context| first_hold(&context)) {
        Ok(Outcome::Permitted(permit)) if permit.cut.is_some() => Recheck::Permitted(permit),
        Ok(Outcome::Held(hold)) | Err(hold) => Recheck::Held(hold),
        Ok(_) => Recheck::Unknown,
    }
}

/// Goes through the table until a guard holds or something about the BMC is missing. If none does, this is
/// where the permit is made.
fn first_hold(context: &GuardContext) -> Outcome {
    for guard in GUARDS {
        // Whether this is a power-off depends on the power state, so the BMC is read only now.
        match (guard.scope, context.snapshot.reading()) {
            (Scope::Cut | Scope::CutOfMember, None) => return Outcome::NeedsBmc,
            (Scope::Cut | Scope::CutOfMember, Some(BmcReading::Busy)) => return Outcome::BmcBusy,
            _ => {}
        }
        if guard.reason.has(NeedsPreflight) && context.snapshot.preflight().is_none() {
            return Outcome::NeedsPreflight;
        }
        if let Some(hold) = guard.hold(context) {
            return Outcome::Held(hold);
        }
    }
    let mut permit = Permit::new(context);
    // A power-off also needs a Pacemaker sample that is at most 12 s old now, and 15 s when the request
    // leaves. This comes last, so that the status shows any lasting obstacle instead of this passing one.
    if let Some(pair) = context.pair.as_ref().filter(|_| context.powers_off()) {
        match sample::expiry(context, pair) {
            Ok(expires_at) => permit.expires_at = expires_at,
            Err(hold) => return Outcome::Held(hold),
        }
    }
    Outcome::Permitted(permit)
}

/// What the guards share. Without a target it fails, with the first of the two holds that need none.
fn context_for<'a>(
    snapshot: &'a Snapshot,
    policy: &'a Policy,
    purpose: Purpose,
) -> Result<GuardContext<'a>, Hold> {
    let target = target(snapshot).map_err(|hold| pause_hold(snapshot).unwrap_or(hold))?;
    Ok(GuardContext::new(target, snapshot, policy, purpose))
}

/// The target's Node, or the `NodeUnknown` hold.
fn target(snapshot: &Snapshot) -> Result<&NodeFacts, Hold> {
    let message = match &snapshot.target {
        Err(why) => why.clone(),
        Ok(target) if snapshot.machine.as_ref().is_some_and(|it| it.deleting) => format!(
            "The Machine of {} is being deleted, so the node is not coming back.",
            target.name
        ),
        Ok(target) => return Ok(target),
    };
    Err(Hold::new(Reason::NodeUnknown, message))
}

fn pause_hold(snapshot: &Snapshot) -> Option<Hold> {
    pause_message(snapshot).map(|message| Hold::new(Reason::Paused, message))
}
