//! Guards on the target's own state: is it to be left alone?

use jiff::Timestamp;

use super::{GuardContext, Objection, Purpose};
use crate::api::{NodeRecord, Seen, Timeouts};
use crate::plan::facts::{HostFacts, Power, Snapshot, after, format_time};
use crate::plan::ledger::waiver;

/// Holds while either node is in a machine-config update, for up to `update`.
pub(super) fn updating(context: &GuardContext) -> Option<Objection> {
    let snapshot = context.snapshot;
    let peer = context.pair.as_ref().and(snapshot.peer.as_ref().ok());
    let nodes = [Some(context.target), peer].into_iter().flatten();
    nodes.filter(|node| node.updating).find_map(|node| {
        let since = snapshot.node_record(&node.name)?.seen.updating_since?;
        let until = after(since, context.policy.timeouts.update);
        let message = format!(
            "{} is in a machine-config update, which reboots it. That excuses it until {}.",
            node.name,
            format_time(until)
        );
        (snapshot.now.wall < until).then_some(Objection(message, Some(until)))
    })
}

/// Holds while the target is cordoned by somebody other than the updater.
pub(super) fn cordoned(context: &GuardContext) -> Option<Objection> {
    let target = context.target;
    let node = &target.name;
    target.is_cordoned_for_work()
        .then(|| format!("{node} is cordoned, so somebody may be working on it. To go on: kubectl uncordon {node}").into())
}

/// The part of `InMaintenance` that is Metal3's. A host that cannot be read may forbid it too.
pub(crate) fn bare_metal_host(snapshot: &Snapshot) -> Option<String> {
    let host = match &snapshot.host {
        Ok(host) => host.as_ref()?,
        Err(why) => return Some(why.clone()),
    };
    let evidence = power_setting(host)
        .or_else(|| operation_under_way(host))
        .or_else(|| operation_to_come(host))?;
    Some(format!("BareMetalHost {} {evidence}", host.name))
}

/// What the host's spec forbids. It says what its owner wants even while the host is detached.
fn power_setting(host: &HostFacts) -> Option<String> {
    let setting = match (host.kept_off, host.disable_power_off) {
        (true, _) => "online: false",
        (_, true) => "disablePowerOff",
        _ => return None,
    };
    Some(format!(
        "has {setting}. Nothing is powered until that is changed."
    ))
}

/// What Metal3 is doing to the host. It has no time limit here: Metal3 times its own steps out, and
/// a power-off in the midst of a firmware update can ruin the board.
fn operation_under_way(host: &HostFacts) -> Option<String> {
    if host.detached && host.detach_is_complete {
        return None;
    }
    if host.servicing {
        return Some("has operationalStatus: servicing, so its firmware may be being updated. Nothing is powered until Metal3 has finished.".into());
    }
    let state = host.busy_state.as_ref()?;
    Some(format!(
        "is in provisioning state \"{state}\". Nothing is powered until Metal3 has finished."
    ))
}

/// What Metal3 has been asked to do, which it never begins on a detached host.
fn operation_to_come(host: &HostFacts) -> Option<String> {
    if host.detached {
        return None;
    }
    if host.deleting {
        return Some(
            "is being deleted, so Metal3 shuts the host down. Nothing is powered until it is gone."
                .into(),
        );
    }
    if host.servicing_failed {
        return Some("has errorType: servicing error, so a firmware update may be half done, and Metal3 tries it again. Nothing is powered until that succeeds or is withdrawn, or the host is detached.".into());
    }
    let key = host.reboot_annotation.as_ref()?;
    Some(format!(
        "has annotation {key}, so somebody is having Metal3 reboot it or keep it off. Nothing is powered until that annotation is gone."
    ))
}

/// Holds a power-off until `boot` after the host last started, and any attempt while an earlier
/// power-off request may still take effect.
pub(super) fn still_booting(context: &GuardContext) -> Option<Objection> {
    let node = &context.target.name;
    let owed = context.owed();
    if let (Some(owed), Purpose::Start) = (owed, context.purpose) {
        let message = format!(
            "{node} was told to go off in the attempt of {}, and may still do so. It is powered on again if it does.{}",
            format_time(owed.since),
            owed.problem_note()
        );
        return Some(message.into());
    }
    if !context.powers_off() {
        return None;
    }
    let (started_at, event) = match last_start(context, owed.map(|owed| owed.since)) {
        Ok(start) => start?,
        Err(why) => {
            let message =
                format!("Pacemaker may just have restarted {node}, so it is not powered off.");
            return Some(format!("{message} {why}").into());
        }
    };
    if waiver::covers(context.snapshot, context.policy, started_at) {
        return None;
    }
    let until = after(started_at, context.policy.timeouts.boot);
    let state = match context.pair.as_ref().map(|pair| pair.target) {
        Some(it) if it.online && !it.pending => "is running, but has not had its time to recover",
        _ => "may still be booting",
    };
    let message = format!(
        "{node} {state}: {event} at {}. It has until {}.",
        format_time(started_at),
        format_time(until)
    );
    (context.snapshot.now.wall < until).then_some(Objection(message, Some(until)))
}

/// The latest sign that the host started. Within an attempt, only a fence or a new boot since it
/// began counts: we may have missed the moment when the host was off.
fn last_start<'a>(
    context: &GuardContext<'a>,
    attempt_since: Option<Timestamp>,
) -> Result<Option<(Timestamp, &'static str)>, &'a String> {
    let in_pacemaker = context.pair.as_ref().map(|pair| pair.target);
    let fence = in_pacemaker.map_or(Ok(None), |node| context.last_fence(node))?;
    let fenced = fence.map(|at| (at, "Pacemaker fenced it"));
    let record = context.record();
    let rebooted_at = record.and_then(|record| record.seen.rebooted_at);
    let rebooted = rebooted_at.map(|at| (at, "tnr saw a new boot ID on its Node"));
    if let Some(since) = attempt_since {
        return Ok(fenced.max(rebooted).filter(|(at, _)| *at > since));
    }
    let requested_at = record.and_then(|record| record.last_power_request);
    let changed_at = record.and_then(|record| record.seen.changed_at);
    let mut signs = vec![
        fenced,
        rebooted,
        requested_at.map(|at| (at, "tnr last sent it a power request")),
        changed_at.map(|at| (at, latest_change(record))),
    ];
    if let Some(progress) = context.snapshot.progress() {
        signs.extend(progress.restarts(&context.policy.timeouts, context.snapshot.now.wall));
    }
    // A host that is out of the cluster may have restarted unseen when its Node failed. One that is online
    // has an operating system, whatever has become of its kubelet.
    if in_pacemaker.is_some_and(|node| !node.online || node.pending) {
        signs.push(context.failed_at.map(|at| (at, "its Node failed")));
    }
    Ok(signs.into_iter().flatten().max())
}

/// What `changed_at` stands for. A change in Pacemaker is recorded with the first sample that shows it.
fn latest_change(record: Option<&NodeRecord>) -> &'static str {
    let is_from_sample = |seen: &&Seen| {
        let latest = seen
            .online_sample
            .map(|at| after(at, Timeouts::default().stale));
        seen.changed_at >= seen.online_sample && seen.changed_at <= latest
    };
    match record.map(|it| &it.seen).filter(is_from_sample) {
        Some(seen) if seen.online == Some(true) => "tnr saw it join the cluster",
        Some(_) => "tnr saw it leave the cluster",
        None => "tnr saw it start",
    }
}

/// Holds a new attempt while the host's budget is spent. A further power-off request within an attempt
/// does not count again.
pub(super) fn budget_spent(context: &GuardContext) -> Option<Objection> {
    if context.purpose != Purpose::Start {
        return None;
    }
    let budget = context.policy.budget;
    let now = context.snapshot.now.wall;
    let until = context.record()?.budget_spent_until(budget, now)?;
    let message = format!(
        "{} has used its budget of {} power-offs per {}. The next is allowed at {}, or when budget.cycles is raised.",
        context.target.name,
        budget.cycles,
        budget.per,
        format_time(until)
    );
    Some(Objection(message, Some(until)))
}

/// Leaves a host off that somebody else has shut down, until they power it on or ask tnr to.
/// If Pacemaker has rebooted it since, the shutdown went wrong, and Pacemaker has had the last say.
pub(super) fn shut_down_on_purpose(context: &GuardContext) -> Option<Objection> {
    let snapshot = context.snapshot;
    let shut_down_at = context.record()?.seen.shut_down_at?;
    let mut fences = snapshot.target_fences().into_iter();
    let was_fenced =
        fences.any(|it| it.succeeded && !it.leaves_off && snapshot.believed(it.at) > shut_down_at);
    let is_off = snapshot.power() == Some(Power::Off);
    if !(is_off || context.replaces)
        || was_fenced
        || waiver::covers(snapshot, context.policy, shut_down_at)
    {
        return None;
    }
    let node = &context.target.name;
    let message = format!(
        "{node} was shut down at {}, and not by tnr, so somebody may be working on it. It stays off until they power it on, or run: tnr remediate {node} --now",
        format_time(shut_down_at)
    );
    Some(message.into())
}
