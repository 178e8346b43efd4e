//! Guards that keep `tnr` out of Pacemaker's way.

use super::{Case, Objection, Purpose};
use crate::api::ledger::Cut;
use crate::api::spec::LiveMember;
use crate::plan::clock;
use crate::plan::time::{TOLERATED_SKEW, after};

pub(super) fn unknown(case: &Case) -> Option<Objection> {
    if case.exempt || case.pair.is_some() {
        return None;
    }
    let node = &case.target.name;
    let message = match &case.snapshot.pacemaker {
        Err(why) => why.clone(),
        Ok(view) if view.nodes.len() != 2 => format!(
            "PacemakerCluster lists {} nodes, and tnr needs exactly two.",
            view.nodes.len()
        ),
        Ok(view) => {
            let listed: Vec<&str> = view.nodes.iter().map(|node| node.name.as_str()).collect();
            format!(
                "PacemakerCluster lists {}, and not {node}. The names must match exactly.",
                listed.join(" and ")
            )
        }
    };
    let worker = !case.target.control_plane && case.snapshot.unlisted;
    let hint = if worker {
        " For a worker, set pacemaker: OptionalForWorkers."
    } else {
        ""
    };
    Some(format!("{message}{hint}").into())
}

pub(super) fn stale(case: &Case) -> Option<Objection> {
    let pair = case.pair.as_ref()?;
    let (sampled_at, now, limit) = (
        pair.view.sampled_at,
        case.snapshot.now,
        case.policy.timeouts.stale,
    );
    let requests =
        [pair.target, pair.peer].map(|node| case.snapshot.record(&node.name)?.last_power_request);
    // A refused request changed nothing that a sample could show.
    let last_request = requests
        .into_iter()
        .flatten()
        .max()
        .filter(|_| !matches!(case.purpose, Purpose::Refused(_)));
    let message = if after(sampled_at, limit) < now {
        format!(
            "The Pacemaker sample of {} is older than {limit}. Waiting for a new one; check the collector if none comes.",
            clock(sampled_at)
        )
    } else if sampled_at > after(now, TOLERATED_SKEW) {
        format!(
            "The Pacemaker sample is dated more than {TOLERATED_SKEW} in the future. Set the nodes' clocks right."
        )
    } else if let Some(failure) = case
        .failed_at
        .filter(|failure| sampled_at < *failure && !case.imagined)
    {
        format!(
            "The Pacemaker sample is from before the failure at {}. Waiting for a new one.",
            clock(failure)
        )
    } else {
        let request = last_request.filter(|request| sampled_at < *request)?;
        format!(
            "The Pacemaker sample is from before our last power request at {}. Waiting for a new one.",
            clock(request)
        )
    };
    Some(message.into())
}

pub(super) fn maintenance(case: &Case) -> Option<Objection> {
    if let Some(why) = &case.snapshot.host_maintenance {
        return Some(why.clone().into());
    }
    let pair = case.pair.as_ref()?;
    let subject = if pair.view.in_maintenance {
        "the cluster"
    } else {
        &pair.either(|node| node.in_maintenance)?.name
    };
    Some(
        format!("Pacemaker has {subject} in maintenance. Nothing is powered until that is lifted.")
            .into(),
    )
}

pub(super) fn standby(case: &Case) -> Option<Objection> {
    let node = case.pair.as_ref()?.either(|node| node.standby)?;
    Some(
        format!(
            "Pacemaker has {} in standby. Nothing is powered until that is lifted.",
            node.name
        )
        .into(),
    )
}

pub(super) fn fencing(case: &Case) -> Option<Objection> {
    let node = case.pair.as_ref()?.either(|node| !node.clean)?;
    Some(format!("{} is unclean, so Pacemaker is fencing it. Waiting until that succeeds or is confirmed.", node.name).into())
}

pub(super) fn cannot_fence(case: &Case) -> Option<Objection> {
    let target = case.pair.as_ref()?.target;
    let evidence = match target.fencing_available {
        Some(true) => return None,
        Some(false) => "Pacemaker has no working fence device for",
        None => "This draft of PacemakerCluster does not say whether Pacemaker can fence",
    };
    Some(format!("{evidence} {}, so a cut could leave the API down. It is not cut until fencing is known to work.", target.name).into())
}

pub(super) fn live_member(case: &Case) -> Option<Objection> {
    let pair = case.pair.as_ref()?;
    let confirmed = case
        .record()
        .and_then(|record| record.seen.live_member_sample)
        .is_some_and(|first| first < pair.view.sampled_at);
    let attempt = case.record().and_then(|record| record.owed.as_ref());
    let repeats = matches!(case.purpose, Purpose::Refused(_) | Purpose::Ignored);
    let obstacle = match (case.policy.live_member, case.cut()) {
        (LiveMember::Never, _) => "liveMember is Never",
        (LiveMember::GracefulOnly, Cut::ForceOff) => {
            "liveMember is GracefulOnly, which forbids a ForceOff"
        }
        (_, Cut::GracefulShutdown) if !case.offers_graceful() => {
            "its BMC does not offer GracefulShutdown, and a ForceOff is not allowed here"
        }
        _ if repeats && attempt.is_none_or(|debt| debt.member_at.is_none()) => {
            "it joined after this attempt began"
        }
        _ if !confirmed && !case.imagined => "a second sample must agree before it is taken down",
        _ => return None,
    };
    Some(
        format!(
            "{} is still a member of the Pacemaker cluster, and {obstacle}.",
            pair.target.name
        )
        .into(),
    )
}
