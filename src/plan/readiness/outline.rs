//! When our own cluster's readiness is worked out again before the probe interval is over.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::coverage::NO_REPLICA;
use crate::api::{GoDuration, Ledger, Phase, ProbeRecord};
use crate::pacemaker::View;
use crate::plan::facts::duplicate::RemediationSummary;
use crate::plan::facts::{HostService, LedgerFacts, NodeFacts, Pause, after};

/// What the watches show of all that readiness depends on, without what changes all the time.
#[derive(Debug, PartialEq)]
pub struct Outline {
    /// The pauses of the ledger that still hold.
    pauses: Vec<Pause>,
    dry_run: bool,
    trigger: Option<String>,
    /// Whether the readiness lacks a replica, which is what one that stops may have written over ours.
    /// `None` if there is no readiness.
    lacks_replica: Option<bool>,
    replicas: BTreeSet<String>,
    /// The Lease of each service on a host without its date, and whether it is up.
    services: Vec<(HostService, bool)>,
    /// The sample without its date, and for how many of the templates it is stale.
    sample: Option<(View, usize)>,
    nodes: Vec<NodeOutline>,
}

#[derive(Debug, PartialEq)]
struct NodeOutline {
    facts: Option<NodeFacts>,
    /// Whether its BMC was ready at the latest probe, or else why not.
    probe: Option<Result<(), String>>,
    write_obstacle: Option<String>,
    reset_obstacle: Option<String>,
    has_exhausted_remediation: bool,
    has_paused_remediation: bool,
}

impl Outline {
    /// `None` while an attempt is in flight and on time. It is soon over, and its writes come first.
    /// `sample` comes with each template's `stale`, and `look_up` gives a node's Node and its remediations.
    pub fn new(
        ledger: &Ledger,
        ledger_facts: LedgerFacts,
        sample: Option<(View, &[GoDuration])>,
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
            if let Some(facts) = &mut facts {
                facts.last_heartbeat = None;
                facts.pause.take_if(|it| !it.holds_at(now));
                facts
                    .record
                    .pauses
                    .retain(|it| Pause::from(it).holds_at(now));
            }
            let result = |it: &ProbeRecord| it.ready.then_some(()).ok_or(it.message.clone());
            let is_exhausted = |it: &RemediationSummary| it.phase == Some(Phase::Exhausted);
            NodeOutline {
                facts,
                probe: record.probe.as_ref().map(result),
                write_obstacle: record.probe.as_ref().and_then(|it| it.obstacle.clone()),
                reset_obstacle: record.reset_obstacle(name),
                has_exhausted_remediation: remediations.iter().any(is_exhausted),
                has_paused_remediation: (remediations.iter().flat_map(|it| &it.pause))
                    .any(|it| it.holds_at(now)),
            }
        });
        let undated = |(mut view, limits): (View, &[GoDuration])| {
            let exceeded = limits
                .iter()
                .filter(|it| after(view.sampled_at, **it) < now)
                .count();
            view.sampled_at = Timestamp::UNIX_EPOCH;
            (view, exceeded)
        };
        let pauses = [ledger_facts.pause, ledger_facts.pause_by_flag]
            .into_iter()
            .flatten();
        let lacks_replica = reported.map(|nodes| {
            let mut reasons = nodes.values().flat_map(|it| &it.host_off.reason);
            reasons.any(|it| it == NO_REPLICA)
        });
        let undated_lease = |mut service: HostService| {
            let is_up = service.is_up(now);
            service.renewed_at = None;
            (service, is_up)
        };
        Some(Self {
            pauses: pauses.filter(|it| it.holds_at(now)).collect(),
            dry_run: ledger.dry_run,
            trigger: ledger.trigger_template.clone(),
            lacks_replica,
            replicas,
            services: services.into_iter().map(undated_lease).collect(),
            sample: sample.map(undated),
            nodes: nodes.collect(),
        })
    }
}
