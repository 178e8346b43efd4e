//! The six promises, as rules about a history. It shares no code with `tnr`.

mod tests;

use std::collections::BTreeSet;
use std::time::Instant;

use crate::harness::bmc::Power;
use crate::history::{History, HostHistory, Reset};

/// Each is the number of a promise, and how it was broken.
pub type Violations = Vec<(u8, String)>;

pub fn check(history: &History) -> Violations {
    let mut violations = Violations::new();
    for host in &history.hosts {
        let mut rules = of_host(history, host);
        for (index, reset) in host.resets.iter().enumerate() {
            rules.extend(match reset.kind.as_str() {
                "On" => of_power_on(history, host, reset),
                _ => of_cut(history, host, reset, &host.resets[..index]),
            });
        }
        for (at, boot_id) in &host.taints {
            rules.extend(of_taint(host, *at, boot_id));
        }
        let broken = rules.into_iter().filter(|(_, broken, _)| *broken);
        violations
            .extend(broken.map(|(promise, _, how)| (promise, format!("{} {how}", host.node))));
    }
    violations
}

/// The promise, whether it is broken, and how.
type Rule = (u8, bool, &'static str);

fn of_host(history: &History, host: &HostHistory) -> Vec<Rule> {
    let debts = host.cuts().filter_map(|cut| cut.scene.debt.as_ref());
    let attempts = debts.map(|debt| &debt.since).collect::<BTreeSet<_>>().len();
    let ends_off = matches!(host.edges.last(), Some((_, Power::Off)));
    let forgotten = host.cuts_counted < attempts && !history.ledger_was_lost;
    vec![
        (4, ends_off && host.cuts().count() > 0, "was left off"),
        (5, attempts > history.limits.attempts, "was cut too often"),
        (5, forgotten, "has cuts that the ledger forgot"),
    ]
}

fn of_cut(history: &History, host: &HostHistory, cut: &Reset, earlier: &[Reset]) -> Vec<Rule> {
    let (scene, sender) = (&cut.scene, &cut.sender);
    let mut others = history.hosts.iter().filter(|it| it.node != host.node);
    let both = scene.peer_is_under_attempt || others.any(|it| it.off_since(cut.at).is_some());
    let last_voter = scene.is_member && !scene.peer_is_healthy_voter;
    let busy = scene.is_unclean || scene.pacemaker_objects;

    let record = scene.debt.as_ref().filter(|debt| debt.cut == cut.kind);
    let unrecorded = !record.is_some_and(|record| record.counted);
    // A record names its driver, so it no longer matches once the driver has been replaced.
    let mut records = history.records.iter();
    let own = records.any(|(written, by)| Some(written) == record && by.id == sender.id);
    let repeated = (earlier.iter()).any(|it| it.kind == cut.kind && it.scene.debt == scene.debt);
    let booting = host.edges.iter().any(|(at, power)| {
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

fn of_power_on(history: &History, host: &HostHistory, on: &Reset) -> Vec<Rule> {
    let is_pacemakers = on.scene.is_member || on.scene.is_unclean;
    let off_for = (host.off_since(on.at)).map(|since| on.at - since.max(history.began));
    let early = off_for.is_some_and(|span| span < history.limits.handoff);
    // A replica that must exit prefers a clash with Pacemaker to a host left off.
    let clash = is_pacemakers && early && !on.sender.stopping;
    let unowed = on.scene.debt.is_none() && !history.ledger_was_lost;
    let unread = !has_read_off(host, on.at);
    vec![
        (3, clash, "was powered on during the hand-off"),
        (6, unowed, "was powered on with nothing owed"),
        (6, unread, "was powered on without having read Off"),
    ]
}

fn of_taint(host: &HostHistory, at: Instant, boot_id: &str) -> Vec<Rule> {
    let latest = host.resets.iter().rfind(|reset| reset.at < at);
    let rebooted = latest.is_some_and(|reset| reset.scene.boot_id != boot_id);
    vec![
        (6, !has_read_off(host, at), "was tainted before it read Off"),
        (6, rebooted, "was tainted after a new boot"),
    ]
}

/// Whether the BMC has been read during the latest spell off that began before this time.
fn has_read_off(host: &HostHistory, before: Instant) -> bool {
    let mut edges = host.edges.iter();
    let spell = edges.rfind(|(at, power)| *at < before && *power == Power::Off);
    let mut reads = host.reads.iter().filter(|at| **at < before);
    spell.is_some_and(|(since, _)| reads.any(|at| host.off_since(*at) == Some(*since)))
}
