//! Carrying a write over one that came first, where the two have nothing to do with each other.
//!
//! A BMC can take seconds between the read of the ledger and the write that starts an attempt. With
//! hundreds of workers being observed and probed, that write would otherwise never succeed.

use std::collections::BTreeSet;

use crate::api::incident::Incident;
use crate::api::ledger::{Ledger, NodeRecord};

/// `ours` with the changes from `base` to `theirs`. It is `None` unless those are only reports, and
/// observations of workers whose records `ours` leaves alone: the lock, the budgets and Pacemaker's
/// nodes must be as they were read.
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
    merged.incidents = merge_incidents(base, ours, theirs)?;

    // No decision about a host reads these, so ours stands where both have changed one.
    let mut rest = theirs.clone();
    macro_rules! carry_over {
        ($($field:ident),*) => {$(
            if ours.$field == base.$field {
                merged.$field = theirs.$field.clone();
            }
            rest.$field = base.$field.clone();
        )*};
    }
    carry_over!(bmcs_ready, readiness, probed_at, replicas, roll_call);
    rest.nodes = base.nodes.clone();
    rest.history = base.history.clone();
    rest.incidents = base.incidents.clone();
    (rest == *base && theirs != base).then_some(merged)
}

/// Our incidents of the nodes for which we added or changed one, and theirs of all others. `None` if
/// they did the same for one of those nodes, or if a worker's would not have been opened after theirs.
fn merge_incidents(base: &Ledger, ours: &Ledger, theirs: &Ledger) -> Option<Vec<Incident>> {
    let records = &ours.nodes;
    let [base, ours, theirs] = [base, ours, theirs].map(|ledger| &ledger.incidents);
    if theirs == base {
        return Some(ours.clone());
    }
    let changed_nodes = |incidents: &[Incident]| {
        let changed = incidents.iter().filter(|it| !base.contains(it));
        BTreeSet::from_iter(changed.map(|it| it.node.clone()))
    };
    let our_nodes = changed_nodes(ours);
    let open = |incidents: &[Incident]| incidents.iter().filter(|it| it.outcome.is_none()).count();
    let both_opened = open(ours) > open(base) && open(theirs) > open(base);
    let is_pacemakers =
        |node: &String| records.get(node).is_some_and(|it| it.seen.online.is_some());
    if !our_nodes.is_disjoint(&changed_nodes(theirs))
        || (both_opened && !our_nodes.iter().any(is_pacemakers))
    {
        return None;
    }
    let mut merged = theirs.to_vec();
    merged.retain(|it| !our_nodes.contains(&it.node));
    merged.extend(
        ours.iter()
            .filter(|it| our_nodes.contains(&it.node))
            .cloned(),
    );
    merged.sort_by_key(|it| it.requested_at);
    Some(merged)
}

fn is_observation_of_worker(before: Option<&NodeRecord>, after: Option<&NodeRecord>) -> bool {
    let [before, after] = [before, after].map(|record| record.cloned().unwrap_or_default());
    let is_idle_worker =
        |record: &NodeRecord| record.seen.online.is_none() && record.owed.is_none();
    is_idle_worker(&before)
        && is_idle_worker(&after)
        && before.cuts == after.cuts
        && before.wakes == after.wakes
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

    fn with_incident(base: &Ledger, node: &str, by: &str) -> Ledger {
        let at = Timestamp::UNIX_EPOCH;
        let incident =
            serde_json::json!({"node": node, "failedAt": at, "requestedAt": at, "requestedBy": by});
        let mut ledger = base.clone();
        ledger
            .incidents
            .push(serde_json::from_value(incident).unwrap());
        ledger
    }

    #[test]
    fn reports_and_other_nodes_incidents_do_not_stop_an_attempt() {
        let base = changed(&Ledger::default(), "target", |it| {
            it.seen.online = Some(true)
        });
        let start =
            |ledger: &Ledger| with_incident(&changed(ledger, "target", cut), "target", "us");
        let mut theirs = with_incident(&base, "worker", "them");
        theirs.roll_call = Some(1);
        theirs.readiness = Some(Default::default());
        assert_eq!(rebase(&base, &start(&base), &theirs), Some(start(&theirs)));
        let another_worker = with_incident(&base, "another", "us");
        assert_eq!(rebase(&base, &another_worker, &theirs), None);
        let same_node = with_incident(&base, "target", "them");
        assert_eq!(rebase(&base, &start(&base), &same_node), None);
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
