//! Checks one node: its BMC, each guard's verdict, and what `tnr` would do to it.

use anyhow::Context;
use serde::Serialize;

use super::bmc;
use super::hardware::HardwareReport;
use super::inventory::{Inventory, Supposed};
use crate::api::{NodeCoverage, PROCESSING, Phase, TwoNodeRemediation};
use crate::bmc::LoginSteps;
use crate::kubernetes::MetadataExt;
use crate::observe::Observed;
use crate::observe::survey::{SiteVisit, Subject};
use crate::plan::{self, Hold, Reason, Verdict};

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
    /// What would be done once no guard holds, if that is known.
    pub action: Option<&'static str>,
}

impl NodeReport {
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

    let spec = &observed.remediation.spec;
    let evaluation = plan::evaluate_all(&observed.snapshot, spec);
    observed.snapshot.related.clone_from(&inventory.summaries);
    let record = observed.store.node_record(&subject.name);
    let report = |(name, verdict): (Reason, Verdict)| GuardReport {
        name,
        message: verdict.hold().map(|hold| hold.message.clone()),
        verdict,
    };
    let guards = Vec::from_iter(evaluation.verdicts.into_iter().map(report));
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
        action: evaluation.action,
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
