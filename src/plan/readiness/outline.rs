//! When our own cluster's readiness is worked out again before the probe interval is over.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::api::{Ledger, Phase, ProbeRecord, Timeouts};
use crate::pacemaker::View;
use crate::plan::facts::duplicate::RemediationSummary;
use crate::plan::facts::{HostService, NodeFacts, after};

/// What the watches show of all that readiness depends on, without what changes all the time.
#[derive(Debug, PartialEq)]
pub struct Outline {
    is_paused: bool,
    dry_run: bool,
    trigger: Option<String>,
    has_readiness: bool,
    replicas: BTreeSet<String>,
    /// The Lease of each service on a host without its date, and whether it is up.
    services: Vec<(HostService, bool)>,
    /// The sample without its date, and whether it is stale.
    sample: Option<(View, bool)>,
    nodes: Vec<NodeOutline>,
}

#[derive(Debug, PartialEq)]
struct NodeOutline {
    facts: Option<NodeFacts>,
    /// Whether its BMC was ready at the latest probe, or else why not.
    probe: Option<Result<(), String>>,
    reset_obstacle: Option<String>,
    has_exhausted_remediation: bool,
    has_paused_remediation: bool,
}

impl Outline {
    /// `None` while an attempt is in flight and on time. It is soon over, and its writes come first.
    /// `look_up` gives a node's Node and its remediations.
    pub fn new(
        ledger: &Ledger,
        is_paused: bool,
        sample: Option<View>,
        replicas: BTreeSet<String>,
        services: Vec<HostService>,
        now: Timestamp,
        look_up: impl Fn(&str) -> (Option<NodeFacts>, Vec<RemediationSummary>),
    ) -> Option<Self> {
        if ledger.owed().any(|(_, it)| it.holds_lock() && !it.overdue) {
            return None;
        }
        let reported = ledger.readiness.as_ref().map(|it| &it.nodes);
        let is_reported = |name| reported.is_some_and(|it| it.contains_key(name));
        let records = ledger.nodes.iter();
        let records = records.filter(|(name, it)| it.is_pacemaker_node() || is_reported(*name));
        let nodes = records.map(|(name, record)| {
            let (mut facts, remediations) = look_up(name);
            facts.iter_mut().for_each(|it| it.last_heartbeat = None);
            let result = |it: &ProbeRecord| it.ready.then_some(()).ok_or(it.message.clone());
            let is_exhausted = |it: &RemediationSummary| it.phase == Some(Phase::Exhausted);
            NodeOutline {
                facts,
                probe: record.probe.as_ref().map(result),
                reset_obstacle: record.reset_obstacle(name),
                has_exhausted_remediation: remediations.iter().any(is_exhausted),
                has_paused_remediation: remediations.iter().any(|it| it.paused),
            }
        });
        let undated = |mut view: View| {
            let is_stale = after(view.sampled_at, Timeouts::default().stale) < now;
            view.sampled_at = Timestamp::UNIX_EPOCH;
            (view, is_stale)
        };
        let undated_lease = |mut service: HostService| {
            let is_up = service.is_up(now);
            service.renewed_at = None;
            (service, is_up)
        };
        Some(Self {
            is_paused,
            dry_run: ledger.dry_run,
            trigger: ledger.trigger_template.clone(),
            has_readiness: ledger.readiness.is_some(),
            replicas,
            services: services.into_iter().map(undated_lease).collect(),
            sample: sample.map(undated),
            nodes: nodes.collect(),
        })
    }
}
