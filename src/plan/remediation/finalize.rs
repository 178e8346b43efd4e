//! The plan for a remediation that is being deleted.

use super::step::Step;
use super::wake::REQUEUE;
use super::{FinalizerChange, Plan, machine, status, taint, timeline};
use crate::api::Phase;
use crate::plan::facts::{Policy, Snapshot, health};

/// Keeps the remediation while its attempt holds the lock, then undoes our marks and lets it go.
/// The owed power-on is in the ledger, and outlives the remediation in any case.
pub(crate) fn finalize(snapshot: &Snapshot, policy: &Policy) -> Plan {
    let mut plan = Plan {
        ledger: snapshot.ledger.clone(),
        requeue: Some(REQUEUE),
        ..Plan::default()
    };
    if !snapshot.remediation.has_finalizer {
        return plan;
    }
    plan.nodes = snapshot.node_writes();
    let target_is_gone = snapshot.node_is_gone || snapshot.is_machine_going();
    if (snapshot.is_in_flight() || snapshot.awaits_write_back()) && !target_is_gone {
        plan.status = status::update(&Step::Follow, snapshot, policy);
        return plan;
    }
    let recovered = health::looks_recovered(snapshot, policy);
    let is_counted = snapshot.remediation.status.phase == Some(Phase::Recovered);
    plan.taint = taint::change_on_deletion(snapshot, policy);
    let change = machine::change_on_deletion(snapshot, policy);
    if let (Some(_), Some(wait)) = (&change, machine::wait_for_checker(snapshot)) {
        plan.requeue = Some(wait);
        return plan;
    }
    plan.machine = change;
    timeline::record_deletion(&mut plan.ledger, snapshot, policy);
    plan.finalizer = Some(FinalizerChange::Remove {
        counts_recovery: recovered && !is_counted && snapshot.attempts() > 0,
    });
    plan
}
