//! Guards on the record of an attempt: can the ledger be read, and can the attempt be put on record?

use super::{GuardContext, MAX_EVIDENCE_AGE, Objection};
use crate::api::Ledger;
use crate::plan::ledger::unreadable::Unreadable;

/// Holds while the ledger cannot tell whether the target is owed a power-on. A power-off also needs the
/// target's budget and restarts and whether the peer is owed a power-on, and a member's power-off needs
/// the peer's restarts.
pub(super) fn unreadable(context: &GuardContext) -> Option<Objection> {
    let ledger = &context.snapshot.ledger;
    let node = &context.target.name;
    let peer = context.pair.as_ref().map(|pair| &pair.peer.name);
    let owed = |node: &String| {
        let unknown = format!("whether {node} was told to go off");
        Some((ledger.unreadable_debt(node)?, unknown))
    };
    let started = |node: &String| {
        let unknown = format!("when {node} last started");
        Some((ledger.unreadable_restarts(node)?, unknown))
    };
    let mut needed = vec![owed(node)];
    if context.powers_off() {
        let budget = ledger.unreadable_budget(node);
        needed.push(budget.map(|it| (it, format!("how often {node} has been powered off"))));
        needed.push(started(node));
        needed.push(peer.and_then(owed));
    }
    if context.powers_off() && context.is_member() {
        needed.push(peer.and_then(started));
    }
    let (Unreadable { path, pointer }, unknown) = needed.into_iter().flatten().next()?;
    let ledger = &context.snapshot.site.ledger;
    let message = format!(
        "PowerLedger {ledger} is unreadable at {path}, so it is unknown {unknown}. Correct the value, or remove it: kubectl -n {} patch powerledger {} --subresource=status --type=json -p '[{{\"op\":\"remove\",\"path\":\"{pointer}\"}}]'",
        ledger.namespace, ledger.name
    );
    Some(message.into())
}

/// Holds while an attempt could not be recorded in time, or its Off would have to be withheld. It
/// would send nothing then, and must not look like a try.
pub(super) fn cannot_record(context: &GuardContext) -> Option<Objection> {
    let snapshot = context.snapshot;
    if snapshot.now.uptime > snapshot.observed_at + MAX_EVIDENCE_AGE {
        let seconds = MAX_EVIDENCE_AGE.as_secs();
        let message = format!(
            "The API server takes over {seconds}s to give the evidence for an attempt, which is out of date by then. It starts once the server answers faster."
        );
        return Some(message.into());
    }
    if !snapshot.ledger.has_room_for(&context.target.name) {
        let message = format!(
            "PowerLedger {} has records of {} nodes, and takes no further worker. A record goes when its Node is deleted.",
            snapshot.site.ledger,
            Ledger::MAX_NODES
        );
        return Some(message.into());
    }
    let obstacle = snapshot.preflight()?.obstacle.as_ref()?;
    context.powers_off().then(|| obstacle.clone().into())
}
