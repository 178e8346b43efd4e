//! When workloads are released, and when our taint and finalizer go.

use super::{NodeFacts, Policy, Snapshot, Taint, health};
use crate::api::ledger::Ledger;

/// `off_boot_id` is the boot during which the BMC read `Off`. After a new boot the pods on the
/// Node are running again, and taking their volumes away would corrupt data.
pub fn may_taint(node: &NodeFacts, off_boot_id: Option<&str>) -> bool {
    node.taint == Taint::Absent && off_boot_id == Some(&node.boot_id)
}

/// The driver did not wait for the API before powering on, and its taint is still missing.
pub fn taint_is_overdue(snapshot: &Snapshot, policy: &Policy) -> bool {
    let off_boot_id = snapshot
        .progress()
        .and_then(|progress| progress.off_boot_id.as_deref());
    snapshot.target.as_ref().is_ok_and(|node| {
        may_taint(node, off_boot_id) && health::symptoms(node, policy).next().is_some()
    })
}

pub fn has_our_marks(node: &NodeFacts) -> bool {
    matches!(node.taint, Taint::Ours | Taint::Overruled)
}

/// Whether a remediation that is being deleted may go. The debt outlives it in any case.
pub fn may_let_go(ledger: &Ledger, remediation_uid: &str, target_is_gone: bool) -> bool {
    target_is_gone
        || !ledger
            .debts()
            .any(|(_, debt)| debt.holds_lock() && debt.remediation.uid == remediation_uid)
}

/// Our taint on a healthy Node that nothing is remediating, as after a finalizer was removed by hand.
/// A ledger that never acted on the Node leaves it alone: the taint is another installation's.
pub fn taint_is_orphaned(node: &NodeFacts, has_remediation: bool, ledger: &Ledger) -> bool {
    let has_finished_with_it = ledger.nodes.get(&node.name).is_some_and(|record| {
        let attempted = record
            .remediation
            .as_ref()
            .is_some_and(|progress| progress.attempts > 0);
        record.owed.is_none() && (attempted || record.last_power_request.is_some())
    });
    has_our_marks(node) && node.is_ready() && !has_remediation && has_finished_with_it
}

/// A health checker deletes a remediation as soon as this holds, without waiting for `stable`.
pub fn looks_recovered(snapshot: &Snapshot, policy: &Policy) -> bool {
    snapshot
        .target
        .as_ref()
        .is_ok_and(|node| node.is_ready() && health::symptoms(node, policy).next().is_none())
}
