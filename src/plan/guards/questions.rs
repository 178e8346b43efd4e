//! What the guards are asked apart from whether a power request may be sent: for replacing a Machine,
//! for releasing workloads, for the coverage, and for `tnr check`.

use derive_more::Display;
use serde_with::SerializeDisplay;

use super::context::GuardContext;
use super::table::Property::BlocksRelease;
use super::table::{GUARDS, Hold, Reason};
use super::{Permit, Purpose, context_for, pacemaker, pause_hold, target};
use crate::plan::facts::{Policy, Snapshot};
use crate::plan::ledger::observations::record_observations;

/// Whether a current sample shows that our clock is right, where Pacemaker has a say.
pub(crate) fn is_clock_confirmed(snapshot: &Snapshot, policy: &Policy) -> bool {
    let context = context_for(snapshot, policy, Purpose::Start);
    context
        .is_ok_and(|it| it.exempt || (it.pair.is_some() && pacemaker::out_of_date(&it).is_none()))
}

/// The first hold on handing the Machine to its owner for replacement.
pub(crate) fn against_replacement(snapshot: &Snapshot, policy: &Policy) -> Option<Hold> {
    let holds = all_holds(snapshot, policy, |context| context.replaces = true);
    holds.into_iter().next()
}

/// Whether no guard holds the release of workloads after a fence by Pacemaker.
pub(crate) fn allow_release(snapshot: &Snapshot, policy: &Policy) -> bool {
    let holds = all_holds(snapshot, policy, |_| ());
    !holds.iter().any(|hold| hold.reason.has(BlocksRelease))
}

/// Every hold on a failure that is only supposed, in a snapshot whose observations are recorded.
pub(crate) fn supposed_holds(snapshot: &Snapshot, policy: &Policy) -> Vec<Hold> {
    all_holds(snapshot, policy, |context| context.hypothetical = true)
}

fn all_holds(snapshot: &Snapshot, policy: &Policy, adjust: fn(&mut GuardContext)) -> Vec<Hold> {
    match context_for(snapshot, policy, Purpose::Start) {
        Ok(mut context) => {
            adjust(&mut context);
            GUARDS.iter().filter_map(|it| it.hold(&context)).collect()
        }
        Err(hold) => vec![hold],
    }
}

/// Why the site may not survive the loss of the target's host, in a snapshot that has that host
/// offline. No guard need ask: if this is so, there is no API for a remediation.
pub(crate) fn against_survival(snapshot: &Snapshot, policy: &Policy) -> Option<Hold> {
    let context = context_for(snapshot, policy, Purpose::Start).ok()?;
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

/// One guard's answer.
#[derive(Debug, PartialEq, Display, SerializeDisplay)]
pub enum Verdict {
    Passes,
    #[display("Holds")]
    Holds(Hold),
    DoesNotApply,
}

impl Verdict {
    pub fn hold(&self) -> Option<&Hold> {
        match self {
            Self::Holds(hold) => Some(hold),
            Self::Passes | Self::DoesNotApply => None,
        }
    }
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
    let target = match target(snapshot) {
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
    let mut context = GuardContext::new(target, snapshot, policy, Purpose::Start);
    // Without a remediation nobody has been counting samples.
    context.hypothetical = context.failed_at.is_none() || observed.progress().is_none();
    let verdicts = GUARDS.iter().map(|it| match it.hold(&context) {
        Some(hold) => (it.reason, Verdict::Holds(hold)),
        None if it.applies(&context) => (it.reason, Verdict::Passes),
        None => (it.reason, Verdict::DoesNotApply),
    });
    let is_known = snapshot.power().is_some() && (context.exempt || context.pair.is_some());
    Evaluation {
        verdicts: verdicts.collect(),
        action: observes_only.or(is_known.then(|| Permit::new(&context).describe())),
    }
}
