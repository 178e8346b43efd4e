//! When our own cluster's readiness is worked out again before the probe interval is over.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::api::ledger::Ledger;
use crate::api::spec::Timeouts;
use crate::api::status::Phase;
use crate::pacemaker::View;
use crate::plan::facts::duplicate::RemediationSummary;
use crate::plan::facts::{NodeFacts, after};

/// What the watches show of all that readiness depends on, without what changes all the time.
#[derive(Debug, PartialEq)]
pub struct Outline {
    is_paused: bool,
    dry_run: bool,
    trigger: Option<String>,
    has_readiness: bool,
    replicas: BTreeSet<String>,
    /// The sample without its date, and whether it is stale.
    sample: Option<(View, bool)>,
    /// The message of each probe that has failed, and nothing for one that has not.
    probes: Vec<(String, Option<String>)>,
    /// Each Node, and whether it has an exhausted remediation, or a paused one.
    nodes: Vec<(Option<NodeFacts>, bool, bool)>,
}

impl Outline {
    /// `None` while an attempt is in flight and on time. It is soon over, and its writes come first.
    pub fn new(
        ledger: &Ledger,
        is_paused: bool,
        sample: Option<View>,
        replicas: BTreeSet<String>,
        now: Timestamp,
    ) -> Option<Self> {
        if ledger.owed().any(|(_, it)| it.holds_lock() && !it.overdue) {
            return None;
        }
        let is_reported = |name: &str| {
            ledger
                .readiness
                .iter()
                .any(|it| it.nodes.contains_key(name))
        };
        let records = ledger.nodes.iter();
        let probes = records.filter(|(name, it)| it.is_pacemaker_node() || is_reported(name));
        let probes = probes.map(|(name, record)| {
            let failure = record
                .probe
                .as_ref()
                .map_or(Some(""), |it| (!it.ready).then_some(&it.message));
            (name.clone(), failure.map(String::from))
        });
        let undated = |mut view: View| {
            let is_stale = after(view.sampled_at, Timeouts::default().stale) < now;
            view.sampled_at = Timestamp::UNIX_EPOCH;
            (view, is_stale)
        };
        Some(Self {
            is_paused,
            dry_run: ledger.dry_run,
            trigger: ledger.trigger_template.clone(),
            has_readiness: ledger.readiness.is_some(),
            replicas,
            sample: sample.map(undated),
            probes: probes.collect(),
            nodes: Vec::new(),
        })
    }

    /// The nodes to [add](Self::add_node).
    pub fn names(&self) -> Vec<String> {
        self.probes.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn add_node(&mut self, node: Option<NodeFacts>, remediations: &[RemediationSummary]) {
        let is_exhausted = remediations
            .iter()
            .any(|it| it.phase == Some(Phase::Exhausted));
        let steady = node.map(|node| NodeFacts {
            last_heartbeat: None,
            ..node
        });
        let is_paused = remediations.iter().any(|it| it.paused);
        self.nodes.push((steady, is_exhausted, is_paused));
    }
}
