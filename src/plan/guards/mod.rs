//! Evaluating the guards. This is the only module that can make a [`Permit`].

mod bmc;
mod context;
mod hold;
mod host;
mod pacemaker;
mod peer;
mod record;
mod remediation;
mod sample;
mod table;

use std::time::Duration;

use jiff::Timestamp;

use self::context::GuardContext;
use self::hold::Objection;
pub use self::hold::{Hold, Verdict};
pub(crate) use self::host::bare_metal_host;
pub(crate) use self::remediation::pause_hold;
pub(crate) use self::table::GUARDS;
pub use self::table::Reason;
use self::table::Scope;
use super::facts::{BmcObservation, BmcReading, Policy, Snapshot, Uptime};
use super::ledger::observations::record_observations;
use crate::api::ledger::Cut;

/// The write that starts an attempt must begin within this long of the first read behind it.
pub(crate) const MAX_EVIDENCE_AGE: Duration = Duration::from_secs(9);

/// Proof that every guard has passed, which an attempt needs for each Off.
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
            cut: context.cuts().then(|| context.cut()),
            member_at: pair.map(|pair| pair.view.sampled_at),
            expires_at: Uptime::MAX,
        }
    }

    /// When the sample behind it is too old for an Off to leave.
    pub(crate) fn expires_at(&self) -> Uptime {
        self.expires_at
    }

    /// The Off to send; `None` when the host is off already.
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
    /// The BMC refused this Off, so nothing happened.
    Refused(Cut),
    /// The BMC accepted a `ForceOff` for an offline target, and nothing happened.
    Ignored,
}

/// The guards' answer before a further Off in one attempt.
#[derive(Debug, PartialEq)]
pub enum Recheck {
    Permitted(Permit),
    Held(Hold),
    /// The remediation is gone, going, or about another node now, so nobody wants the cut.
    Withdrawn,
    /// The API could not be read in time.
    Unknown,
}

/// Whether a current sample shows that our clock is right, where Pacemaker has a say.
pub(crate) fn is_clock_confirmed(snapshot: &Snapshot, policy: &Policy) -> bool {
    let context = GuardContext::new(snapshot, policy, Purpose::Start);
    context
        .is_ok_and(|it| it.exempt || (it.pair.is_some() && pacemaker::out_of_date(&it).is_none()))
}

/// Whether an attempt may start: the first hold, the need for a power state or a preflight, or the permit.
pub(crate) fn evaluate(snapshot: &Snapshot, policy: &Policy) -> Outcome {
    match GuardContext::new(snapshot, policy, Purpose::Start) {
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
    snapshot
        .bmc
        .iter_mut()
        .for_each(BmcObservation::count_as_on);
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
    match GuardContext::new(snapshot, policy, purpose).map(|context| first_hold(&context)) {
        Ok(Outcome::Permitted(permit)) if permit.cut.is_some() => Recheck::Permitted(permit),
        Ok(Outcome::Held(hold)) | Err(hold) => Recheck::Held(hold),
        Ok(_) => Recheck::Unknown,
    }
}

/// The first hold on handing the Machine to its owner for replacement.
pub(crate) fn against_replacement(snapshot: &Snapshot, policy: &Policy) -> Option<Hold> {
    let mut context = match GuardContext::new(snapshot, policy, Purpose::Start) {
        Ok(context) => context,
        Err(hold) => return Some(hold),
    };
    context.replaces = true;
    let mut verdicts = GUARDS.iter().map(|guard| guard.evaluate(&context));
    verdicts.find_map(|verdict| verdict.hold().cloned())
}

/// Whether no guard holds the release of workloads after a fence by Pacemaker.
pub(crate) fn allow_release(snapshot: &Snapshot, policy: &Policy) -> bool {
    GuardContext::new(snapshot, policy, Purpose::Start).is_ok_and(|context| {
        let mut guards = GUARDS.iter().filter(|guard| guard.blocks_release());
        guards.all(|guard| guard.evaluate(&context).hold().is_none())
    })
}

/// Goes through the table until a guard holds or something about the BMC is missing. If none does, this is
/// where the permit is made.
fn first_hold(context: &GuardContext) -> Outcome {
    for guard in GUARDS {
        // Whether this is a cut depends on the power state, so the BMC is read only now.
        match (guard.scope, context.snapshot.reading()) {
            (Scope::Cut | Scope::CutOfMember, None) => return Outcome::NeedsBmc,
            (Scope::Cut | Scope::CutOfMember, Some(BmcReading::Busy)) => return Outcome::BmcBusy,
            _ => {}
        }
        if guard.needs_preflight() && context.snapshot.preflight().is_none() {
            return Outcome::NeedsPreflight;
        }
        if let Verdict::Holds(hold) = guard.evaluate(context) {
            return Outcome::Held(hold);
        }
    }
    let mut permit = Permit::new(context);
    // Last, so that the status shows any lasting obstacle instead of this passing one.
    if let Some(pair) = context.pair.as_ref().filter(|_| context.cuts()) {
        match sample::expiry(context, pair) {
            Ok(expires_at) => permit.expires_at = expires_at,
            Err(hold) => return Outcome::Held(hold),
        }
    }
    Outcome::Permitted(permit)
}

/// Every hold on a failure that is only supposed, in a snapshot whose observations are recorded.
pub(crate) fn supposed_holds(snapshot: &Snapshot, policy: &Policy) -> Vec<Hold> {
    let mut context = match GuardContext::new(snapshot, policy, Purpose::Start) {
        Ok(context) => context,
        Err(hold) => return vec![hold],
    };
    context.hypothetical = true;
    let verdicts = GUARDS.iter().map(|guard| guard.evaluate(&context));
    verdicts.filter_map(|it| it.hold().cloned()).collect()
}

/// Why the site may not survive the loss of the target's host, in a snapshot that has that host
/// offline. No guard need ask: if this is so, there is no API for a remediation.
pub(crate) fn against_survival(snapshot: &Snapshot, policy: &Policy) -> Option<Hold> {
    let context = GuardContext::new(snapshot, policy, Purpose::Start).ok()?;
    let pair = context.pair.as_ref()?;
    let node = &pair.target.name;
    if pair.target.fencing_available == Some(false) {
        let message = format!(
            "Pacemaker has no working fence device for {node}, so the API would stay down after its failure. Check pcs stonith status, pcs stonith level and pcs constraint."
        );
        return Some(Hold::new(Reason::FencingUnavailable, message));
    }
    (!pair.peer.online || !pair.peer.etcd.is_running()).then(|| {
        let message = format!(
            "The peer {} runs no etcd, so a failure of {node} would take the API down. Bring the peer back first.",
            pair.peer.name
        );
        Hold::new(Reason::PeerUnhealthy, message)
    })
}

/// What `tnr check` shows for one node.
pub struct Evaluation {
    pub verdicts: Vec<(Reason, Verdict)>,
    /// What would be done once no guard holds, if that is known.
    pub action: Option<&'static str>,
}

/// Every guard's verdict, where a reconcile stops at the first hold. A healthy target is taken to
/// have failed while staying as it is in Pacemaker.
pub fn evaluate_all(observed: &Snapshot, policy: &Policy) -> Evaluation {
    let snapshot = &record_observations(observed, policy);
    let observes_only =
        (policy.max_attempts == 0).then_some("only observe, since maxAttempts is 0");
    let target = match context::target(snapshot) {
        Ok(target) => target,
        Err(hold) => {
            let paused = pause_hold(snapshot).map_or(Verdict::Passes, Verdict::Holds);
            let unknown = (Reason::NodeUnknown, Verdict::Holds(hold));
            return Evaluation {
                verdicts: vec![(Reason::Paused, paused), unknown],
                action: observes_only,
            };
        }
    };
    let mut context = GuardContext::with_target(target, snapshot, policy, Purpose::Start);
    // Without a remediation nobody has been counting samples.
    context.hypothetical = context.failed_at.is_none() || observed.progress().is_none();
    let verdicts = GUARDS.iter().map(|it| (it.reason, it.evaluate(&context)));
    let is_known = snapshot.power().is_some() && (context.exempt || context.pair.is_some());
    Evaluation {
        verdicts: verdicts.collect(),
        action: observes_only.or(is_known.then(|| Permit::new(&context).describe())),
    }
}
