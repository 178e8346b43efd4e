//! Guards on the target's own state: is it to be left alone, and is this its power switch?

use jiff::Timestamp;

use super::{Case, Objection, Purpose};
use crate::api::ledger::Cut;
use crate::plan::time::after;
use crate::plan::{Bmc, clock};

pub(super) fn updating(case: &Case) -> Option<Objection> {
    let peer = case.pair.as_ref().and(case.snapshot.peer.as_ref().ok());
    [Some(case.target), peer]
        .into_iter()
        .flatten()
        .filter(|node| node.updating)
        .find_map(|node| {
            let since = case
                .snapshot
                .record(&node.name)
                .and_then(|record| record.seen.updating_since);
            let until = after(
                since.unwrap_or(case.snapshot.now),
                case.policy.timeouts.update,
            );
            let message = format!(
                "{} is in a machine-config update, which reboots it. That excuses it until {}.",
                node.name,
                clock(until)
            );
            (case.snapshot.now < until).then_some(Objection(message, Some(until)))
        })
}

pub(super) fn cordoned(case: &Case) -> Option<Objection> {
    let node = &case.target.name;
    (case.target.cordoned && !case.target.updating)
        .then(|| format!("{node} is cordoned, so somebody may be working on it. To go on: kubectl uncordon {node}").into())
}

pub(super) fn still_booting(case: &Case) -> Option<Objection> {
    let node = &case.target.name;
    let owed = case.record().and_then(|record| record.owed.as_ref());
    if let Some(debt) = owed.filter(|_| case.purpose == Purpose::Start) {
        let message = format!(
            "{node} was told to go off in the attempt of {}, and may still do so. It is powered on again if it does.",
            clock(debt.since)
        );
        return Some(message.into());
    }
    if !case.cuts() {
        return None;
    }
    let (started_at, event) = match last_start(case, owed.map(|debt| debt.since)) {
        Ok(start) => start?,
        Err(why) => {
            return Some(
                format!("Pacemaker may just have restarted {node}, so it is not cut. {why}").into(),
            );
        }
    };
    let until = after(started_at, case.policy.timeouts.boot);
    let message = format!(
        "{node} may still be booting: {event} at {}. It has until {}.",
        clock(started_at),
        clock(until)
    );
    (case.snapshot.now < until).then_some(Objection(message, Some(until)))
}

/// The latest sign that the host started. Within an attempt, only a restart by Pacemaker since it
/// began counts: we may have missed the moment when the host was off.
fn last_start<'a>(
    case: &Case<'a>,
    attempt_since: Option<Timestamp>,
) -> Result<Option<(Timestamp, &'static str)>, &'a String> {
    let in_pacemaker = case.pair.as_ref().map(|pair| pair.target);
    let fence = in_pacemaker
        .map(|node| case.last_fence(node))
        .transpose()?
        .flatten();
    let fenced = fence.map(|at| (at, "Pacemaker fenced it"));
    if let Some(since) = attempt_since {
        return Ok(fenced.filter(|(at, _)| *at > since));
    }
    let down =
        in_pacemaker.is_some_and(|node| !node.online || node.pending || !node.kubelet.started);
    let others = [
        (
            case.record().and_then(|record| record.last_power_request),
            "tnr last sent it a power request",
        ),
        (
            case.record().and_then(|record| record.seen.changed_at),
            "tnr saw it power on, join or leave the cluster",
        ),
        (case.failed_at.filter(|_| down), "its Node failed"),
    ];
    Ok(others
        .into_iter()
        .filter_map(|(at, event)| Some((at?, event)))
        .chain(fenced)
        .max())
}

pub(super) fn budget_spent(case: &Case) -> Option<Objection> {
    if case.purpose != Purpose::Start {
        return None;
    }
    let budget = case.policy.budget;
    let until = case
        .record()?
        .budget_spent_until(budget, case.snapshot.now)?;
    let message = format!(
        "{} has used its budget of {} cuts per {}. The next is allowed at {}, or when budget.cycles is raised.",
        case.target.name,
        budget.cycles,
        budget.per,
        clock(until)
    );
    Some(Objection(message, Some(until)))
}

pub(super) fn bmc_unavailable(case: &Case) -> Option<Objection> {
    let message = match &case.snapshot.bmc {
        Bmc::Unavailable(why) => why.clone(),
        Bmc::NotRead | Bmc::Busy => "The BMC has not been read yet.".into(),
        // For a member `LiveMember` has said this already.
        Bmc::Read { .. }
            if case.cuts()
                && case.cut() == Cut::GracefulShutdown
                && !case.offers_graceful()
                && !case.is_member() =>
        {
            "The BMC does not offer GracefulShutdown, and a drill never cuts the power.".into()
        }
        Bmc::Read { .. } => return None,
    };
    Some(message.into())
}

pub(super) fn wrong_machine(case: &Case) -> Option<Objection> {
    let Bmc::Read {
        other_uuid: Some(uuid),
        ..
    } = &case.snapshot.bmc
    else {
        return None;
    };
    Some(case.target.mismatch(uuid).into())
}
