//! Checks one node: its BMC, each guard's verdict, and what `tnr` would do to it.

use anyhow::Context;
use serde::Serialize;

use super::hardware::HardwareReport;
use super::inventory::{Inventory, Supposed};
use super::{Finding, Severity, bmc};
use crate::api::{NodeCoverage, PROCESSING, Phase, TwoNodeRemediation};
use crate::bmc::LoginSteps;
use crate::kubernetes::MetadataExt;
use crate::observe::Observed;
use crate::observe::survey::{SiteVisit, Subject};
use crate::plan::readiness::verdict;
use crate::plan::{self, Hold, Pause, Reason, Verdict};

/// The result of `tnr check` for one node.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub name: String,
    /// False if a fault that will not clear by itself would stop a remediation.
    pub ok: bool,
    pub healthy: bool,
    /// Whether each kind of failure would be remediated. `tnr remediate` leaves this empty.
    pub coverage: Option<NodeCoverage>,
    /// What the rescue does about the host, while it is off and its site is unreachable.
    pub rescue: Option<String>,
    /// The remediation or template whose spec was used for the check.
    pub policy: String,
    pub remediation: Option<OpenRemediation>,
    #[serde(flatten)]
    pub bmc: LoginSteps,
    /// `None` unless the BMC was read, and controls this node's host.
    pub hardware: Option<HardwareReport>,
    pub guards: Vec<GuardReport>,
    /// What this installation would do once no guard holds, if that is known.
    pub action: Option<&'static str>,
}

impl NodeReport {
    /// Replaces the coverage that the check has found by the one that the controller has had its say in.
    /// Returns a warning if only the check could not use the BMC.
    pub(super) fn accept_verdict(&mut self, verdict: NodeCoverage) -> Option<Finding> {
        let found = self.coverage.replace(verdict.clone())?;
        let pairs = Vec::from_iter(
            found
                .by_failure()
                .zip(verdict.by_failure())
                .map(|(it, new)| (it.1, new.1)),
        );
        if pairs
            .iter()
            .any(|(before, after)| before != after && verdict::is_fault(after))
        {
            self.ok = false;
            return None;
        }
        pairs.iter().find(|(before, after)| {
            verdict::is_bmc_unavailable(before) && after.has_no_obstacle()
        })?;
        self.guards.retain(|it| it.name != Reason::BmcUnavailable);
        let has_fault = self.holds().any(|it| it.reason.is_fault());
        self.ok = !has_fault;
        Some(Severity::Warning.of(format!(
            "This machine cannot use the BMC of {}. The controller has just tried, and can.",
            self.name
        )))
    }

    /// The hold of one guard, if it has one.
    pub fn hold(&self, reason: Reason) -> Option<&Hold> {
        self.holds().find(|hold| hold.reason == reason)
    }
    /// The holds of all guards, in the order in which the controller checks them.
    pub fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.guards.iter().filter_map(|it| it.verdict.hold())
    }
}

/// The remediation that the node has already.
#[derive(Serialize)]
pub struct OpenRemediation {
    pub name: String,
    pub phase: Option<Phase>,
    pub message: Option<String>,
}

/// One guard's verdict.
#[derive(Serialize)]
pub struct GuardReport {
    pub name: Reason,
    pub verdict: Verdict,
    /// Only for a guard that holds.
    pub message: Option<String>,
}

/// Observes and judges a node as the controller would, but evaluates every guard instead of
/// stopping at the first hold.
pub async fn check_node(
    visit: &SiteVisit<'_>,
    inventory: &Inventory,
    subject: &Subject,
    supposed: Supposed,
) -> anyhow::Result<(NodeReport, Observed)> {
    let open = inventory.remediation_of(&subject.name);
    let open_name = open.map(|it| it.namespaced_name().to_string());
    let policy = match (&open_name, inventory.template()) {
        _ if visit.secret.is_some() => "the site's own tnr".into(),
        (Some(name), _) => format!("remediation {name}"),
        (None, Some(template)) => format!("template {}", template.namespaced_name()),
        (None, None) => "the defaults".into(),
    };
    let hypothetical = || inventory.new_remediation("hypothetical", supposed);
    let remediation = open.cloned().unwrap_or_else(hypothetical);
    let mut observed = observe(visit, subject, remediation).await?;
    let (mut bmc, mut hardware) = (LoginSteps::default(), None);
    if let Some(node) = observed.node_or_stand_in() {
        (bmc, hardware) = bmc::read(visit.observer, &mut observed, &node).await?;
    }
    observed.snapshot.replica.dry_run = inventory.flags.dry_run;
    observed.snapshot.replica.pause = inventory.flags.paused.as_ref().map(Pause::because);

    let spec = &observed.remediation.spec;
    let evaluation = plan::evaluate_all(&observed.snapshot, spec);
    observed.snapshot.related.clone_from(&inventory.summaries);
    let record = observed.store.node_record(&subject.name);
    let report = |(name, verdict): (Reason, Verdict)| GuardReport {
        name,
        message: verdict.hold().map(|hold| hold.message.clone()),
        verdict,
    };
    let mut guards = Vec::from_iter(evaluation.verdicts.into_iter().map(report));
    let mut action = evaluation.action;
    if visit.secret.is_some() {
        // The site's own installation has its own template and ledger, so of the hub's guards only those
        // say anything that concern its way to the site and the BMC.
        let of_hub = [
            Reason::NodeUnknown,
            Reason::BmcUnavailable,
            Reason::WrongMachine,
        ];
        guards.retain(|it| of_hub.contains(&it.name));
        action = None;
    }
    let is_fault = |guard: &GuardReport| guard.message.is_some() && guard.name.is_fault();
    let status = &observed.snapshot.remediation.status;
    let report = NodeReport {
        name: subject.name.clone(),
        ok: !guards.iter().any(is_fault) && hardware.iter().all(|it| it.may_reset != Some(false)),
        healthy: plan::looks_recovered(&observed.snapshot, spec),
        coverage: None,
        rescue: record.and_then(|it| it.rescue.clone()),
        policy,
        remediation: open_name.map(|name| OpenRemediation {
            name,
            phase: status.phase,
            message: status.condition(PROCESSING).map(|it| it.message.clone()),
        }),
        bmc,
        hardware,
        guards,
        action,
    };
    Ok((report, observed))
}

/// Observes a node as if it had this remediation.
pub(super) async fn observe(
    visit: &SiteVisit<'_>,
    subject: &Subject,
    remediation: TwoNodeRemediation,
) -> anyhow::Result<Observed> {
    let name = &subject.name;
    let observed = visit.observe(subject, remediation).await;
    let observed =
        observed.with_context(|| format!("cannot read the ledger or the Machine of {name}"))?;
    observed.with_context(|| format!("the Machine of {name} has just changed; try again"))
}
