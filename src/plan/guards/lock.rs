//! Guards that enforce the lock, so that a site has one attempt at a time. The lock is an attempt's record
//! in the ledger. It holds another remediation of the same node, one of another node, and through its copy
//! on the Nodes, one of another installation.

use super::context::{GuardContext, Objection};
use crate::plan::facts::format_time;

/// Holds while another remediation has the Node.
pub(super) fn duplicate(context: &GuardContext) -> Option<Objection> {
    let node = &context.target.name;
    if let Some(older) = context.snapshot.older_duplicate() {
        return Some(format!("The older remediation {older} also covers {node}. This one waits until that is deleted.").into());
    }
    let owed = context.owed()?;
    if !owed.holds_lock() || owed.remediation.uid == context.snapshot.remediation.id.uid {
        return None;
    }
    let earlier = &owed.remediation.object;
    let message =
        format!("An attempt of the earlier remediation {earlier} is still in flight on {node}.");
    Some(message.into())
}

/// Holds while another node has the lock. A power-off request that may still take effect on another
/// node also rules out a power-off or a replacement, but not a power-on.
pub(super) fn other_node(context: &GuardContext) -> Option<Objection> {
    let (node, owed) = context.snapshot.ledger.owed().find(|(node, owed)| {
        *node != context.target.name && (owed.holds_lock() || context.powers_off())
    })?;
    let state = if owed.holds_lock() {
        "is under a power attempt"
    } else {
        "was told to go off and may still do so"
    };
    let message = format!(
        "{node} {state} (remediation {}). This one starts when that is settled.{}",
        owed.remediation.object,
        owed.problem_note()
    );
    Some(message.into())
}

/// Holds while the Nodes show an attempt that our ledger does not know. If its ledger had the name of
/// ours, it was probably lost in a reinstall. Nobody sends its power-on then, so only a power-off waits.
pub(super) fn other_installation(context: &GuardContext) -> Option<Objection> {
    let keeper = context.snapshot.record_keeper();
    let nodes = context.snapshot.nodes();
    let mut locks = nodes.flat_map(|it| keeper.foreign_lock(it));
    let lock = locks.find(|lock| context.powers_off() || !keeper.has_our_name(&lock.ledger))?;
    let holder = if keeper.has_our_name(&lock.ledger) {
        "an earlier or another installation"
    } else {
        "another installation"
    };
    let message = format!(
        "{} is under a power attempt of {holder}, whose PowerLedger is {}. This one starts when that is settled, or at {} if that installation is gone.",
        lock.node,
        lock.ledger.name,
        format_time(lock.until)
    );
    Some(Objection(message, Some(lock.until)))
}
