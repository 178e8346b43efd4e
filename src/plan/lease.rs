//! Which replica drives a debt.

use std::time::Duration;

use super::books::entry;
use super::{Drive, Moment};
use crate::api::ledger::{Lease, Ledger};

/// A driver that has not renewed for this long, on the observer's monotonic clock, is replaced.
pub const LAPSE: Duration = Duration::from_secs(10);
/// An Off must leave within this long of the start of the write that recorded it. It is well short
/// of [`LAPSE`], so a driver that has been replaced cannot send one.
pub const OFF_WINDOW: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Replica<'a> {
    pub id: &'a str,
    pub on_target: bool,
}

/// Whether a replica that is not driving this debt should, having seen the lease unchanged for so long.
pub fn is_up_for_taking(lease: &Lease, unchanged_for: Duration, me: Replica) -> bool {
    // Our own name means a predecessor, or a write whose reply was lost.
    let abandoned = lease.driver.is_empty() || lease.driver == me.id;
    // A driver on the target would go down with an Off that lands late.
    let precarious = lease.on_target && !me.on_target;
    abandoned || precarious || unchanged_for >= LAPSE
}

/// Takes the debt, unless its lease is no longer the one that was `judged` up for taking.
pub fn take_over(
    ledger: &mut Ledger,
    node: &str,
    judged: &Lease,
    me: Replica,
    now: Moment,
) -> Option<Drive> {
    let debt = ledger
        .nodes
        .get_mut(node)?
        .owed
        .as_mut()
        .filter(|debt| debt.lease == *judged)?;
    debt.lease.driver = me.id.into();
    debt.lease.on_target = me.on_target;
    debt.lease.renewals += 1;
    let drive = Drive::resume(node, debt.clone(), now);
    ledger.log(entry(
        now.wall,
        node,
        "TakenOver",
        format!("{} took over the power-on that is owed.", me.id),
    ));
    ledger.summarise();
    Some(drive)
}

/// Renews the lease and enters the drive's progress. False means that the debt is no longer ours.
/// A ledger that was `recreated` has lost the debt without settling it, so it gets it back.
pub fn renew(ledger: &mut Ledger, drive: &Drive, recreated: bool) -> bool {
    let ours = match ledger
        .nodes
        .get(drive.node())
        .and_then(|record| record.owed.as_ref())
    {
        Some(debt) => {
            debt.is_same_attempt(drive.debt()) && debt.lease.driver == drive.debt().lease.driver
        }
        None => recreated,
    };
    if ours {
        drive.enter(ledger);
    }
    ours
}

/// After [`renew`]: lets any other replica take the debt at once.
pub fn hand_over(ledger: &mut Ledger, node: &str) {
    if let Some(debt) = &mut ledger.node(node).owed {
        debt.lease.driver.clear();
    }
    ledger.summarise();
}
