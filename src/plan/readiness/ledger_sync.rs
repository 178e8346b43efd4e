//! Keeping our own cluster's ledger current between remediations.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::api::{GoDuration, Ledger, SiteId};
use crate::pacemaker::View;
use crate::plan::facts::duplicate::{self, RemediationSummary};
use crate::plan::facts::{LedgerFacts, NodeFacts, Pause, Present};
use crate::plan::ledger::power_record::{NodeWrites, RecordKeeper};
use crate::plan::remediation::taint;
use crate::plan::remediation::trigger::Trigger;

/// What is known of the controller's own cluster, apart from any one remediation.
pub struct ClusterSnapshot {
    pub now: Timestamp,
    pub site: SiteId,
    pub ledger: Ledger,
    pub ledger_facts: LedgerFacts,
    pub nodes: Vec<NodeFacts>,
    pub sample: Option<View>,
    /// `None` until every watched namespace has been listed.
    pub remediations: Option<Vec<RemediationSummary>>,
    /// This replica has written its flags once.
    pub has_published_flags: bool,
}

/// The controller's flags that `tnr check` learns from the ledger.
#[derive(Clone, Debug)]
pub struct Flags {
    pub watch_namespaces: Vec<String>,
    pub fleet_namespaces: Vec<String>,
    pub dry_run: bool,
    pub pause: Option<Pause>,
    pub trigger: Option<Trigger>,
    pub probe_interval: GoDuration,
    pub rescue_after: GoDuration,
}

/// The writes that bring the cluster up to date.
#[derive(Debug)]
pub struct LedgerSync {
    pub ledger: Ledger,
    pub nodes: NodeWrites,
    /// The Nodes on which our taint was left behind, as after a finalizer was removed by hand.
    pub untaint: Vec<String>,
    /// The Nodes whose pause has ended. Its annotations go, or they would defeat the next pause that
    /// somebody sets by hand.
    pub unpause: Vec<String>,
    /// The same for the ledger.
    pub unpause_ledger: bool,
}

/// Records what has changed, drops what is gone, publishes the flags, keeps the Nodes' records and
/// finds left-over taints and pauses.
pub fn sync(snapshot: &ClusterSnapshot, flags: &Flags) -> LedgerSync {
    let mut ledger = snapshot.ledger.clone();
    let sample = snapshot.sample.as_ref();
    let present = Present::new(snapshot.now, sample.map(|view| view.sampled_at));
    let is_listed = |name: &str| sample.is_some_and(|view| view.node(name).is_some());
    let mut recorded = Vec::from_iter(&snapshot.nodes);
    recorded.retain(|node| is_listed(&node.name) || ledger.nodes.contains_key(&node.name));
    ledger.record_site(sample, recorded, present);
    let names: BTreeSet<&str> = snapshot.nodes.iter().map(|node| &*node.name).collect();
    ledger.prune(present.time, |name, _| {
        names.contains(name) || is_listed(name)
    });

    // Flags are written once, or two replicas with different ones would take turns for ever. But a
    // new ledger needs them again, and a replica that can act overrules one that runs dry.
    if !snapshot.has_published_flags
        || ledger.watch_namespaces.is_empty()
        || (ledger.dry_run && !flags.dry_run)
    {
        ledger.dry_run = flags.dry_run;
        ledger.paused = flags.pause.as_ref().map(|it| it.reason.to_string());
        ledger.watch_namespaces = flags.watch_namespaces.clone();
        ledger.fleet_namespaces = flags.fleet_namespaces.clone();
        ledger.trigger_template = flags.trigger.as_ref().map(|it| it.template.clone());
        ledger.trigger_after = flags.trigger.as_ref().map(|it| it.after);
        ledger.probe_interval = Some(flags.probe_interval);
        ledger.rescue_after = Some(flags.rescue_after);
    }

    let has_no_remediation = |node: &NodeFacts| {
        let all = snapshot.remediations.as_ref();
        all.is_some_and(|all| duplicate::active(all, &snapshot.site, &node.name).is_none())
    };
    let keeper = RecordKeeper {
        site: &snapshot.site,
        facts: &snapshot.ledger_facts,
        ledger: &ledger,
        present,
        sampled_at: sample.map(|view| view.sampled_at),
    };
    let untaint = (snapshot.nodes.iter())
        .filter(|node| taint::is_left_over(node, &keeper) && has_no_remediation(node))
        .map(|node| node.name.clone())
        .collect();
    let has_ended = |pause: &Option<Pause>| {
        (pause.iter()).any(|it| it.may_be_removed(snapshot.now, keeper.sampled_at))
    };
    let unpaused = snapshot.nodes.iter().filter(|it| has_ended(&it.pause));
    LedgerSync {
        unpause: unpaused.map(|it| it.name.clone()).collect(),
        unpause_ledger: has_ended(&snapshot.ledger_facts.pause),
        nodes: keeper.writes(snapshot.nodes.iter(), flags.dry_run),
        ledger,
        untaint,
    }
}

/// Makes room in a remote site's ledger if it is full, given the Nodes that its Machines have. Nothing
/// else drops records there.
pub fn drop_departed(ledger: &mut Ledger, has_machine: impl Fn(&str) -> bool, now: Timestamp) {
    if ledger.nodes.len() >= Ledger::MAX_NODES {
        ledger.prune(now, |name, record| {
            has_machine(name) || record.is_pacemaker_node()
        });
    }
}
