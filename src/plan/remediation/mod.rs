//! The whole decision about one remediation.

mod finalize;
pub mod machine;
pub mod status;
pub mod step;
pub mod taint;
mod timeline;
pub mod trigger;
pub mod wake;

use std::time::Duration;

use self::finalize::finalize;
use self::machine::MachineChange;
use self::status::StatusUpdate;
use self::step::{Step, next_step};
use self::taint::TaintChange;
use self::wake::requeue;
use super::attempt::{Start, start_attempt};
use super::facts::{KeptSession, Policy, Power, Snapshot};
use super::ledger::observations::record_observations;
use super::ledger::power_record::NodeWrites;
use crate::api::{Ledger, NodeId};

/// If the BMC took so long that the other evidence is older than this, that is read again.
const MAX_AGE_AFTER_BMC: Duration = Duration::from_secs(3);

/// What the reconciler does with a snapshot.
#[derive(Debug)]
pub enum Decision {
    /// Read this node's BMC into the snapshot, and decide again.
    ReadBmc(NodeId),
    /// Add the [`Preflight`](super::Preflight) to that reading, and decide again.
    Preflight {
        /// Whether the host is on, so that there may be work on it.
        looks_for_work: bool,
        /// Whether a power-off request would follow, which then needs its connection and its records
        /// ready.
        powers_off: bool,
    },
    /// Read everything but the BMC once more, and decide again.
    Observe,
    Apply(Box<Plan>),
}

/// Every write of one reconcile, in the order in which they are made, except that the finalizer is
/// added before the ledger is written. So are the Nodes' records, if an attempt starts.
/// A failure stops the rest, unless [`TaintChange`] says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Plan {
    /// Written with a `resourceVersion` precondition, if it differs from the snapshot's.
    pub ledger: Ledger,
    /// The attempt that `ledger` records. It may be driven only once that write has succeeded.
    pub start: Option<Start>,
    pub nodes: NodeWrites,
    pub taint: Option<TaintChange>,
    pub status: Option<StatusUpdate>,
    pub machine: Option<MachineChange>,
    pub finalizer: Option<FinalizerChange>,
    /// Delete the remediation.
    pub delete: bool,
    /// How long the next reconcile can wait if no watch reports a change; `None` for ever.
    pub requeue: Option<Duration>,
    pub kept_session: Option<KeptSession>,
}

/// A change to our finalizer, which lets `tnr` undo its marks before a remediation goes.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum FinalizerChange {
    Add,
    Remove {
        /// The node recovered after an attempt, and no status has said so yet.
        counts_recovery: bool,
    },
}

/// Decides what a remediation does next.
pub fn reconcile(observed: &Snapshot, policy: &Policy) -> Decision {
    if observed.remediation.deleting {
        return Decision::Apply(Box::new(finalize(observed, policy)));
    }
    if is_outdated_by_slow_bmc(observed) {
        return Decision::Observe;
    }
    let mut snapshot = record_observations(observed, policy);
    let mut step = next_step(&snapshot, policy);
    if step == Step::ReadBmc {
        // In the first reconcile there is no earlier reading, so this returns `ReadBmc`. A later one can go on
        // holding with such a reading, but cannot start an attempt, since the reading's session is closed.
        snapshot.bmc = snapshot.earlier_bmc.take();
        step = next_step(&snapshot, policy);
        // At a slow BMC we log in while we wait, so that the next sample is still fresh when we can act on it.
        let logs_in_early = snapshot.session_to_keep(&step, policy).is_some();
        let needs_new_reading = logs_in_early || matches!(step, Step::ReadBmc | Step::Preflight);
        if needs_new_reading && let Ok(target) = &snapshot.target {
            return Decision::ReadBmc(snapshot.site.node(&target.name));
        }
    }
    if step == Step::Preflight {
        let is_on = snapshot.power() == Some(Power::On);
        return Decision::Preflight {
            looks_for_work: is_on,
            powers_off: is_on && !snapshot.replica.dry_run,
        };
    }
    let kept_session = snapshot.session_to_keep(&step, policy);
    timeline::record_step(&step, &mut snapshot, policy);
    let mut start = None;
    if let Step::Start(permit) = step {
        start = start_attempt(&mut snapshot, policy, permit);
        step = Step::Follow;
    }

    let new_taint =
        taint::releases_workloads(&step, &mut snapshot, policy).then_some(TaintChange::Add);
    let status = status::update(&step, &snapshot, policy);
    // The finalizer is added only when there will be something to undo: an attempt, a taint, or a
    // condition on a Machine. A remediation that was merely held can be deleted with no replica running.
    let needs_finalizer =
        start.is_some() || new_taint.is_some() || snapshot.cluster_api_machine().is_some();
    let lacks_finalizer = needs_finalizer && !snapshot.remediation.has_finalizer;
    Decision::Apply(Box::new(Plan {
        start,
        nodes: snapshot.node_writes(),
        kept_session,
        taint: new_taint.or(taint::change(&step, &snapshot, policy)),
        machine: machine::change(&step, &snapshot, status.as_ref()),
        status,
        finalizer: lacks_finalizer.then_some(FinalizerChange::Add),
        delete: step == Step::Recovered { kept: None },
        requeue: requeue(&step, &snapshot, policy),
        ledger: snapshot.into_ledger_to_store(&observed.ledger),
    }))
}

/// Whether the rest of the snapshot was read before the BMC, and is old by now.
fn is_outdated_by_slow_bmc(snapshot: &Snapshot) -> bool {
    let bmc = snapshot.bmc.as_ref();
    bmc.is_some_and(|bmc| bmc.read_at > snapshot.observed_at)
        && snapshot.now.uptime > snapshot.observed_at + MAX_AGE_AFTER_BMC
}

/// A BMC that takes longer than this is not read again between a new sample and the power-off.
const SLOW_READING: Duration = Duration::from_secs(2);
/// How long an open connection is still good for when it is due to be replaced.
const CONNECTION_GRACE: Duration = Duration::from_secs(10);
/// How long a reading stays good for another try at recording the attempt that it permitted.
const TIME_TO_RECORD: Duration = Duration::from_secs(3);

impl Snapshot {
    /// Whether the BMC's session and reading are kept after this step. If so, the next reconcile finds them
    /// in `earlier_bmc`, and may start an attempt without reading the BMC again.
    pub(crate) fn session_to_keep(&self, step: &Step, policy: &Policy) -> Option<KeptSession> {
        let bmc = self.bmc.as_ref()?;
        match step {
            // The write that starts the attempt fails if somebody wrote to the ledger while the BMC
            // was being read. The next try reads only the API, and so is over much sooner.
            Step::Start(_) => Some(KeptSession {
                until: if bmc.has_session {
                    bmc.expires_at
                } else {
                    bmc.read_at + TIME_TO_RECORD
                },
                renews_connection: false,
            }),
            // Reading a slow BMC after the sample would take longer than the sample stays good.
            Step::Hold(hold) if hold.awaits_sample && bmc.took > SLOW_READING => {
                let time_to_sample = self.samples.time_to_next(self.now.wall);
                Some(KeptSession {
                    until: bmc.read_at + policy.timeouts.stale.0,
                    renews_connection: time_to_sample.is_none_or(|it| it > CONNECTION_GRACE),
                })
            }
            _ => None,
        }
    }
}
