//! Guards that keep `tnr` out of Pacemaker's way.

use super::{GuardContext, Objection, Purpose, host};
use crate::api::{Cut, LiveMember};
use crate::plan::facts::{TOLERATED_SKEW, after, format_time, is_future};

/// Holds unless a readable sample lists the target as one of two nodes.
pub(super) fn unknown(context: &GuardContext) -> Option<Objection> {
    if context.exempt || context.pair.is_some() {
        return None;
    }
    let node = &context.target.name;
    let mut message = match &context.snapshot.pacemaker {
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
    if context.snapshot.is_unlisted_worker() {
        message += " For a worker, set pacemaker: OptionalForWorkers.";
    }
    Some(message.into())
}

/// Holds while the sample is too old, from the future, or from before something that it should
/// show.
pub(super) fn stale(context: &GuardContext) -> Option<Objection> {
    if let Some(message) = out_of_date(context) {
        return Some(message.into());
    }
    let pair = context.pair.as_ref()?;
    let sampled_at = pair.view.sampled_at;
    let message = if let Some(failure) = context.failed_at
        && sampled_at < failure
        && !context.hypothetical
    {
        let event = match context.snapshot.remediation.drill {
            true => "the drill was requested",
            false => "the failure",
        };
        format!(
            "The Pacemaker sample is from before {event} at {}. Waiting for a new one.",
            format_time(failure)
        )
    } else if let Purpose::Refused(_) = context.purpose {
        // A refused request changed nothing that a sample could show.
        return None;
    } else {
        let last_request = |node: &str| context.snapshot.node_record(node)?.last_power_request;
        let request = last_request(&pair.target.name).max(last_request(&pair.peer.name));
        let request = request.filter(|request| sampled_at < *request)?;
        format!(
            "The Pacemaker sample is from before our last power request at {}. Waiting for a new one.",
            format_time(request)
        )
    };
    Some(message.into())
}

/// What is wrong with the sample's date by our clock, if anything is.
pub(super) fn out_of_date(context: &GuardContext) -> Option<String> {
    let sampled_at = context.pair.as_ref()?.view.sampled_at;
    let now = context.snapshot.now.wall;
    let limit = context.policy.timeouts.stale;
    if after(sampled_at, limit) < now {
        return Some(format!(
            "The Pacemaker sample of {} is older than {limit}. Waiting for a new one; check the collector and the clocks if none comes.",
            format_time(sampled_at)
        ));
    }
    is_future(sampled_at, now).then(|| {
        format!(
            "The Pacemaker sample is dated more than {TOLERATED_SKEW} in the future. Set the nodes' clocks right."
        )
    })
}

/// Holds while Pacemaker or the BareMetalHost says that somebody is working on the site.
pub(super) fn maintenance(context: &GuardContext) -> Option<Objection> {
    if let Some(message) = host::bare_metal_host(context.snapshot) {
        return Some(message.into());
    }
    let pair = context.pair.as_ref()?;
    let subject = if pair.view.in_maintenance {
        "the cluster"
    } else {
        &pair.either(|node| node.in_maintenance)?.name
    };
    Some(until_lifted(subject, "maintenance"))
}

/// Holds while either node is in standby.
pub(super) fn standby(context: &GuardContext) -> Option<Objection> {
    let node = context.pair.as_ref()?.either(|node| node.standby)?;
    Some(until_lifted(&node.name, "standby"))
}

fn until_lifted(subject: &str, mode: &str) -> Objection {
    format!("Pacemaker has {subject} in {mode}. Nothing is powered until that is lifted.").into()
}

/// Holds while either node is unclean.
pub(super) fn fencing(context: &GuardContext) -> Option<Objection> {
    let node = context.pair.as_ref()?.either(|node| !node.clean)?;
    Some(format!("{} is unclean, so Pacemaker is fencing it. Waiting until that succeeds or is confirmed.", node.name).into())
}

/// Holds unless Pacemaker could fence the target, since the API stays down until it has.
pub(super) fn cannot_fence(context: &GuardContext) -> Option<Objection> {
    let target = context.pair.as_ref()?.target;
    let evidence = match target.fencing_available {
        Some(true) => return None,
        Some(false) => "Pacemaker has no working fence device for",
        None => "This draft of PacemakerCluster does not say whether Pacemaker can fence",
    };
    Some(format!("{evidence} {}, so a power-off could leave the API down. It is not powered off until fencing is known to work.", target.name).into())
}

/// Holds unless the policy allows this power-off request for a member, and two samples agree that it is
/// one.
pub(super) fn live_member(context: &GuardContext) -> Option<Objection> {
    let pair = context.pair.as_ref()?;
    let first_sample = context.record().and_then(|it| it.seen.live_member_sample);
    let confirmed = first_sample.is_some_and(|first| first < pair.view.sampled_at);
    let repeats = matches!(context.purpose, Purpose::Refused(_) | Purpose::Ignored);
    let obstacle = match (context.policy.live_member, context.cut()) {
        (LiveMember::Never, _) => "liveMember is Never",
        (LiveMember::GracefulOnly, Cut::ForceOff) => {
            "liveMember is GracefulOnly, which forbids a ForceOff"
        }
        (_, Cut::GracefulShutdown) if !context.offers_graceful() => {
            "its BMC does not offer GracefulShutdown, and a ForceOff is not allowed here"
        }
        _ if repeats && context.owed().is_none_or(|owed| owed.member_at.is_none()) => {
            "it joined after this attempt began"
        }
        _ if !confirmed && !context.hypothetical => {
            "a second sample must agree before it is taken down"
        }
        _ => return None,
    };
    let node = &pair.target.name;
    Some(format!("{node} is still a member of the Pacemaker cluster, and {obstacle}.").into())
}
