//! Carrying a write over one that came first, where the two have nothing to do with each other.
//!
//! A BMC can take seconds between the read of the ledger and the write that starts an attempt. With
//! hundreds of workers being observed and probed, that write would otherwise never succeed.

use std::collections::BTreeSet;

use crate::api::ledger::{Ledger, NodeRecord};

/// `ours` with the changes from `base` to `theirs`. It is `None` unless those are only observations
/// of workers whose records `ours` leaves alone: the lock, the budgets and Pacemaker's nodes must be
/// as they were read.
pub(super) fn rebase(base: &Ledger, ours: &Ledger, theirs: &Ledger) -> Option<Ledger> {
    let mut merged = ours.clone();
    let names: BTreeSet<&String> = base.nodes.keys().chain(theirs.nodes.keys()).collect();
    for name in names {
        let before = base.nodes.get(name);
        let after = theirs.nodes.get(name);
        if before == after {
            continue;
        }
        if ours.nodes.get(name) != before || !is_observation_of_worker(before, after) {
            return None;
        }
        // The guards must get to see a worker that turns out to lead to another node's system.
        let system = after.and_then(|it| it.bmc_system.as_ref());
        let mut others = ours.nodes.iter().filter(|(other, _)| *other != name);
        if system.is_some() && others.any(|(_, it)| it.bmc_system.as_ref() == system) {
            return None;
        }
        match after {
            Some(record) => merged.nodes.insert(name.clone(), record.clone()),
            None => merged.nodes.remove(name),
        };
    }
    if ours.history == base.history {
        merged.history = theirs.history.clone();
    } else {
        let added = theirs
            .history
            .iter()
            .filter(|it| !base.history.contains(it));
        merged.history.extend(added.cloned());
    }
    if ours.bmcs_ready == base.bmcs_ready {
        merged.bmcs_ready = theirs.bmcs_ready.clone();
    }

    let mut rest = theirs.clone();
    rest.nodes = base.nodes.clone();
    rest.history = base.history.clone();
    rest.bmcs_ready = base.bmcs_ready.clone();
    (rest == *base && theirs.nodes != base.nodes).then_some(merged)
}

fn is_observation_of_worker(before: Option<&NodeRecord>, after: Option<&NodeRecord>) -> bool {
    let [before, after] = [before, after].map(|record| record.cloned().unwrap_or_default());
    let is_idle_worker =
        |record: &NodeRecord| record.seen.online.is_none() && record.owed.is_none();
    is_idle_worker(&before)
        && is_idle_worker(&after)
        && before.cuts == after.cuts
        && before.last_attempt == after.last_attempt
        && before.set_aside == after.set_aside
        && before.last_power_request == after.last_power_request
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn changed(base: &Ledger, node: &str, change: fn(&mut NodeRecord)) -> Ledger {
        let mut ledger = base.clone();
        change(ledger.nodes.entry(node.into()).or_default());
        ledger
    }

    fn cut(record: &mut NodeRecord) {
        record.cuts.push(Timestamp::UNIX_EPOCH);
    }

    fn observe(record: &mut NodeRecord) {
        record.seen.powered = Some(true);
    }

    #[test]
    fn only_observations_of_other_workers_are_carried_over() {
        let base = changed(&Ledger::default(), "node-a", |it| {
            it.seen.online = Some(true)
        });
        let base = changed(&base, "target", |it| it.bmc_system = Some("one".into()));
        let ours = changed(&base, "target", cut);
        let theirs = changed(&base, "worker", observe);
        let both = changed(&theirs, "target", cut);
        assert_eq!(rebase(&base, &ours, &theirs), Some(both));

        let mut with_flag = theirs.clone();
        with_flag.dry_run = true;
        for theirs in [
            changed(&base, "target", observe),
            changed(&base, "node-a", observe),
            changed(&base, "worker", cut),
            changed(&base, "worker", |it| it.bmc_system = Some("one".into())),
            Ledger::default(),
            base.clone(),
            with_flag,
        ] {
            assert_eq!(rebase(&base, &ours, &theirs), None, "{theirs:?}");
        }
    }
}
