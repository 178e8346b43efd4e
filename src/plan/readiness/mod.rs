//! From a look at a whole site to what its ledger says of it.

pub mod checker;
pub mod coverage;
pub mod inquiry;
pub mod ledger_sync;
pub mod outline;
pub mod overview;
pub mod pause_receipts;
pub mod probe;
pub mod replicas;
pub mod services;
pub mod site_schedule;
pub mod verdict;

use std::collections::BTreeMap;

use jiff::Timestamp;

use self::coverage::Installation;
use super::facts::{
    Checker, NodeFacts, NodeSurvey, Present, SiteApi, Snapshot, format_time, whole_seconds,
};
use super::ledger::incident;
use super::rescue;
use crate::api::{
    Coverage, CoverageState, Failure, GoDuration, Ledger, NodeCoverage, PacemakerUse, Readiness,
};

/// The most nodes of one site whose coverage is kept, control-plane nodes first.
pub const MAX_NODES: usize = 18;

/// One look at a site.
#[derive(Clone, Debug)]
pub struct Survey {
    pub began_at: Timestamp,
    pub api: SiteApi,
    pub installation: Installation,
    pub nodes: Vec<NodeSurvey>,
}

/// Whether one of these checkers would have `tnr` act on a worker.
pub fn allows_workers(checkers: &[Checker]) -> bool {
    let mut policies = checkers.iter().filter_map(Checker::known_policy);
    policies.any(|policy| policy.pacemaker == PacemakerUse::OptionalForWorkers)
}

/// Enters the probe of a remote site: what it saw there, the BMCs' readings and the readiness.
pub fn record_probe(ledger: &mut Ledger, survey: &Survey, now: Timestamp) {
    // An attempt or a reconcile may have entered something newer since.
    let is_current = |node: &&NodeSurvey| {
        let seen = |ledger: &Ledger| Some(ledger.nodes.get(&node.name)?.seen.clone());
        seen(ledger).unwrap_or_default() == seen(&node.snapshot.ledger).unwrap_or_default()
    };
    for node in Vec::from_iter(survey.nodes.iter().filter(is_current)) {
        record_sighting(ledger, &node.snapshot, now);
    }
    for node in &survey.nodes {
        rescue::remote_site::remember(
            ledger,
            node,
            &survey.api,
            survey.installation.pause_at_site(),
        );
        if let Some(reading) = &node.reading {
            let obstacle = node.write_obstacle.clone();
            probe::record(ledger, &facts(node, ledger), reading, obstacle, now);
        }
    }
    let mut departed = Vec::from_iter(ledger.nodes.keys().cloned());
    departed.retain(|name| survey.nodes.iter().all(|it| it.name != *name));
    for name in &departed {
        probe::forget(ledger, name);
    }
    ledger.probed_at = Some(whole_seconds(survey.began_at));
    record(ledger, survey);
}

/// Whether [`forget`] has anything to drop.
pub fn is_to_forget(ledger: &Ledger, interval: GoDuration, now: Timestamp) -> bool {
    ledger.readiness.is_some() || verdict::outdated_probe(ledger, Some(interval), now).is_some()
}

/// Drops what probes have entered, for a site that is no longer probed. What a rescue needs stays for a
/// few intervals, since the site's Secret may be back in a moment while the site is down.
pub fn forget(ledger: &mut Ledger, interval: GoDuration, now: Timestamp) {
    ledger.readiness = None;
    if verdict::outdated_probe(ledger, Some(interval), now).is_none() {
        return;
    }
    ledger.probed_at = None;
    for name in Vec::from_iter(ledger.nodes.keys().cloned()) {
        probe::forget(ledger, &name);
        // It would be older than anybody expects if the site were probed again while it is unreachable.
        ledger.node_mut(&name).last_seen = None;
    }
}

/// Enters the readiness, going by the probes that the ledger has, the pauses, and the incidents that no
/// remediation saw.
pub fn record(ledger: &mut Ledger, survey: &Survey) {
    let installation = &survey.installation;
    let mut pauses = Vec::from_iter(installation.pause_at_site());
    for node in &survey.nodes {
        // A site that remediates its nodes itself also keeps their history.
        let has_own_history = installation.at_site.is_some();
        if !has_own_history {
            incident::record_host_rescues(ledger, &node.snapshot, &installation.services.all);
        }
        incident::end_rescue(ledger, &node.snapshot);
        if !has_own_history {
            incident::record_unaided_recovery(ledger, &node.snapshot);
        }
        pauses.extend(node.snapshot.pauses());
    }
    ledger.record_pauses(&pauses, survey.api == SiteApi::Answers, survey.began_at);
    let has_node =
        |name: &str| (survey.nodes.iter()).any(|it| it.name == name && !it.snapshot.node_is_gone);
    incident::abandon_rescues(ledger, has_node, survey.began_at);
    let before = ledger.readiness.take().unwrap_or_default();
    let began_at = whole_seconds(survey.began_at);
    let since = before.unreachable_since.unwrap_or(began_at);
    let outage = match &survey.api {
        SiteApi::Answers => None,
        SiteApi::Down(why) => Some(("ApiDown", why)),
        SiteApi::Unusable(why) => Some(("ApiUnusable", why)),
    };
    let mut nodes = BTreeMap::new();
    for node in &survey.nodes {
        let mut node = node.clone();
        node.snapshot.ledger = ledger.clone();
        node.snapshot.bmc = Some(node.snapshot.probed_bmc(&node.name));
        let mut coverage = coverage::of_node(&node, &survey.installation);
        if let Some((reason, _)) = outage {
            let message = "The site's API cannot be used.";
            let cell = Coverage::with_obstacle(CoverageState::NotCovered, reason, message);
            (coverage.host_off, coverage.host_hung) = (cell.clone(), cell.clone());
            coverage.kubelet_dead = cell;
        }
        nodes.insert(node.name, coverage);
    }
    let mut readiness = summarise(nodes);
    if let Some((reason, why)) = outage {
        readiness.reason = reason.into();
        readiness.message = outage_message(ledger, survey, since, why);
        readiness.unreachable_since = Some(since);
    }
    readiness.probe_request = before.probe_request;
    readiness.unknown = before.unknown;
    ledger.readiness = Some(readiness);
}

/// Whether the reason of an obstacle is a pause of some kind.
fn is_pause(reason: &str) -> bool {
    matches!(reason, "Paused" | "CheckerPaused")
}

/// A site is ready if the controller would remediate something, and no failure has an obstacle.
pub fn summarise(nodes: BTreeMap<String, NodeCoverage>) -> Readiness {
    let mut cells = Vec::new();
    for (node, coverage) in &nodes {
        for (failure, cell) in coverage.by_failure() {
            cells.push((node, failure, cell));
        }
    }
    let first = |state| cells.iter().find(|(_, _, it)| it.state == state);
    let remediates = cells
        .iter()
        .any(|(_, failure, it)| Failure::OF_A_NODE.contains(failure) && it.has_no_obstacle());
    let forbidden = first(CoverageState::NotAllowed).filter(|_| !remediates);
    let not_covered = cells
        .iter()
        .filter(|(_, _, it)| it.state == CoverageState::NotCovered);
    // What somebody has asked for must not hide what is broken.
    let obstacle = not_covered
        .min_by_key(|(_, _, it)| (it.is_dry_run(), it.reason.as_deref().is_some_and(is_pause)))
        .or(forbidden);
    let (reason, message) = match obstacle {
        Some((node, failure, it)) => {
            let why = it.message.as_deref().unwrap_or_default();
            let message = format!("{node} is not covered for \"{}\". {why}", failure.words());
            (it.reason.clone().unwrap_or_default(), message)
        }
        None if cells.is_empty() => {
            let message = "The site has no Node that tnr could act on.";
            ("NoNodes".into(), message.into())
        }
        None => {
            let lacks_rescue = |failure: &Failure| {
                cells
                    .iter()
                    .any(|(_, of, it)| of == failure && it.state.lacks_rescue())
            };
            let left_out = Failure::OF_THE_API.into_iter().filter(lacks_rescue);
            let left_out = Vec::from_iter(left_out.map(Failure::words)).join(", ");
            let mut message =
                "Every failure of a node that the template allows is covered.".to_owned();
            if !left_out.is_empty() {
                message += &format!(" No rescue is known for: {left_out}.");
            }
            ("Covered".into(), message)
        }
    };
    Readiness {
        ready: obstacle.is_none() && !cells.is_empty(),
        reason,
        message,
        nodes,
        ..Readiness::default()
    }
}

/// Enters what a node's snapshot shows of the site, as the watches do for our own cluster.
fn record_sighting(ledger: &mut Ledger, snapshot: &Snapshot, now: Timestamp) {
    let view = snapshot.sample();
    let present = Present::new(now, view.map(|view| view.sampled_at));
    ledger.record_site(view, &snapshot.target, present);
}

/// The node's facts, or while its Node cannot be read, what the ledger has of them.
fn facts(node: &NodeSurvey, ledger: &Ledger) -> NodeFacts {
    let record = ledger.nodes.get(&node.name);
    let known_uuid = record.and_then(|it| it.system_uuid.clone());
    node.snapshot.target.clone().unwrap_or_else(|_| NodeFacts {
        name: node.name.clone(),
        system_uuid: known_uuid.unwrap_or_default(),
        ..NodeFacts::default()
    })
}

fn outage_message(ledger: &Ledger, survey: &Survey, since: Timestamp, why: &str) -> String {
    let mut message = format!("Since {}: {why}", format_time(since));
    for NodeSurvey { name, .. } in &survey.nodes {
        let probe = ledger.nodes.get(name).and_then(|it| it.probe.as_ref());
        message += &match probe.and_then(|it| it.power.as_ref()) {
            Some(power) => format!(" {name} reads {power}."),
            None => format!(" The BMC of {name} gives no power state."),
        };
    }
    message
}
