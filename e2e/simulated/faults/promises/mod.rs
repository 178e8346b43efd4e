//! The controller's promises, as rules about a history. It shares no code with `tnr`.

mod tests;

use std::collections::BTreeSet;

use crate::harness::time::Instant;

use crate::faults::history::{History, HostHistory, Reset};
use crate::harness::bmc::Power;

/// The broken promises: the number of each, and how it was broken.
pub type Violations = Vec<(u8, String)>;

/// Checks a history against all those promises.
pub fn check(history: &History) -> Violations {
    let mut violations = Violations::new();
    for host in &history.hosts {
        let mut rules = host_rules(history, host);
        for (index, reset) in host.resets.iter().enumerate() {
            rules.extend(match reset.kind.as_str() {
                "On" => power_on_rules(history, host, reset),
                _ => cut_rules(history, host, reset, &host.resets[..index]),
            });
        }
        for (at, boot_id) in &host.taints {
            rules.extend(taint_rules(host, *at, boot_id));
        }
        let broken = rules.into_iter().filter(|(_, broken, _)| *broken);
        violations
            .extend(broken.map(|(promise, _, how)| (promise, format!("{} {how}", host.node))));
    }
    violations
}

/// The promise, whether it is broken, and how.
type Rule = (u8, bool, &'static str);

fn host_rules(history: &History, host: &HostHistory) -> Vec<Rule> {
    let owed_records = host.cuts().filter_map(|cut| cut.api_state.owed.as_ref());
    let attempts = owed_records
        .map(|owed| &owed.since)
        .collect::<BTreeSet<_>>()
        .len();
    let ends_off = matches!(host.transitions.last(), Some((_, Power::Off)));
    let forgotten = host.cuts_counted < attempts && !history.ledger_was_lost;
    vec![
        (4, ends_off && host.cuts().count() > 0, "was left off"),
        (5, attempts > history.limits.attempts, "was cut too often"),
        (5, forgotten, "has cuts that the ledger forgot"),
    ]
}

fn cut_rules(history: &History, host: &HostHistory, cut: &Reset, earlier: &[Reset]) -> Vec<Rule> {
    let api_state = &cut.api_state;
    let sender = &cut.sender;
    let mut others = history.hosts.iter().filter(|it| it.node != host.node);
    let both = api_state.peer_is_under_attempt || others.any(|it| it.off_since(cut.at).is_some());
    let last_voter = api_state.is_member && !api_state.peer_is_healthy_voter;
    let busy = api_state.is_unclean || api_state.pacemaker_blocks_cut;

    let record = api_state.owed.as_ref().filter(|owed| owed.cut == cut.kind);
    let unrecorded = !record.is_some_and(|record| record.counted);
    // A record names its driver, so it no longer matches once the driver has been replaced.
    let mut records = history.records.iter();
    let own = records.any(|(written, by)| Some(written) == record && by.id == sender.id);
    let repeated =
        (earlier.iter()).any(|it| it.kind == cut.kind && it.api_state.owed == api_state.owed);
    let booting = host.transitions.iter().any(|(at, power)| {
        *power == Power::On && (*at..*at + history.limits.boot).contains(&cut.at)
    });
    vec![
        (1, sender.node == host.node, "was cut by its own replica"),
        (
            1,
            both,
            "was cut while its peer was down or under an attempt",
        ),
        (2, last_voter, "was cut as the last voter"),
        (3, busy, "was cut during fencing or maintenance"),
        (5, unrecorded, "was cut with no record in the ledger"),
        (5, !unrecorded && !own, "was cut on another's record"),
        (5, !unrecorded && repeated, "was cut twice on one record"),
        (5, booting, "was cut while it booted"),
    ]
}

fn power_on_rules(history: &History, host: &HostHistory, on: &Reset) -> Vec<Rule> {
    let is_pacemaker_node = on.api_state.is_member || on.api_state.is_unclean;
    let off_for = (host.off_since(on.at)).map(|since| on.at - since.max(history.began));
    let early = off_for.is_some_and(|span| span < history.limits.handoff);
    // A replica that must exit prefers a clash with Pacemaker to a host left off.
    let clash = is_pacemaker_node && early && !on.sender.stopping;
    let unowed = on.api_state.owed.is_none() && !history.ledger_was_lost;
    let unread = !has_read_off(host, on.at);
    vec![
        (3, clash, "was powered on during the hand-off"),
        (6, unowed, "was powered on with nothing owed"),
        (6, unread, "was powered on without having read Off"),
    ]
}

fn taint_rules(host: &HostHistory, at: Instant, boot_id: &str) -> Vec<Rule> {
    let latest = host.resets.iter().rfind(|reset| reset.at < at);
    let rebooted = latest.is_some_and(|reset| reset.api_state.boot_id != boot_id);
    vec![
        (6, !has_read_off(host, at), "was tainted before it read Off"),
        (6, rebooted, "was tainted after a new boot"),
    ]
}

/// Whether the BMC was read during the latest period off that began before this time.
fn has_read_off(host: &HostHistory, before: Instant) -> bool {
    let mut transitions = host.transitions.iter();
    let last_off = transitions.rfind(|(at, power)| *at < before && *power == Power::Off);
    let mut reads = host.reads.iter().filter(|at| **at < before);
    last_off.is_some_and(|(since, _)| reads.any(|at| host.off_since(*at) == Some(*since)))
}
