//! One node: its BMC, each guard's verdict, and what would follow.

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::{Serialize, Serializer};

use super::bmc::BmcReport;
use super::{Inventory, Subject};
use crate::api::TwoNodeRemediation;
use crate::api::names::DRILL;
use crate::api::status::{PROCESSING, Phase};
use crate::clock;
use crate::kubernetes::MetadataExt;
use crate::observe::Observer;
use crate::plan::{self, BmcObservation, Reason, Verdict};

/// All that `tnr check` says about one node.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub name: String,
    /// False if a fault that does not pass by itself would stop a remediation.
    pub ok: bool,
    pub healthy: bool,
    /// Where the spec that was used comes from.
    pub policy: String,
    pub remediation: Option<OpenRemediation>,
    #[serde(flatten)]
    pub bmc: BmcReport,
    pub guards: Vec<GuardReport>,
    /// What would be done once no guard holds, if that is known.
    pub action: Option<&'static str>,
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
    #[serde(serialize_with = "verdict_name")]
    pub verdict: Verdict,
    /// Only for a guard that holds.
    pub message: Option<String>,
}

/// The kind of remediation to suppose for a node that has none.
#[derive(Clone, Copy, PartialEq)]
pub enum Supposed {
    Failure,
    Drill,
}

/// Observes and judges a node as the controller would, but goes on past the first hold.
pub async fn check_node(
    observer: &Observer,
    inventory: &Inventory,
    subject: Subject,
    supposed: Supposed,
) -> anyhow::Result<NodeReport> {
    let open = inventory.remediation_of(&subject.name);
    let (remediation, policy) = match open {
        Some(open) => (
            open.clone(),
            format!("remediation {}", open.namespaced_name()),
        ),
        None => hypothetical(inventory, supposed),
    };
    let observed = observer.observe_target(remediation, subject.target, clock::uptime());
    let mut observed = observed.await.context("cannot read the ledger")?;
    let mut bmc = BmcReport::default();
    if let Some(node) = &observed.node {
        let node = observed.site.id.node(&node.name_any());
        let (reading, preflight) = bmc.read(observer, &mut observed, node.clone()).await?;
        observed.snapshot.bmc = Some(BmcObservation {
            preflight,
            ..BmcObservation::new(node, reading, clock::uptime(), 0.0)
        });
    }
    observed.snapshot.replica.dry_run = inventory.dry_run;

    let spec = &observed.remediation.spec;
    let evaluation = plan::evaluate_all(&observed.snapshot, spec);
    let guards =
        Vec::from_iter(
            evaluation
                .verdicts
                .into_iter()
                .map(|(name, verdict)| GuardReport {
                    name,
                    message: verdict.hold().map(|hold| hold.message.clone()),
                    verdict,
                }),
        );
    let status = &observed.snapshot.remediation.status;
    Ok(NodeReport {
        name: subject.name,
        ok: !guards
            .iter()
            .any(|it| it.message.is_some() && it.name.is_fault()),
        healthy: plan::looks_recovered(&observed.snapshot, spec),
        policy,
        remediation: open.map(|open| OpenRemediation {
            name: open.namespaced_name().to_string(),
            phase: status.phase,
            message: status.condition(PROCESSING).map(|it| it.message.clone()),
        }),
        bmc,
        guards,
        action: evaluation.action,
    })
}

/// The remediation that would be made now, and where its spec comes from.
fn hypothetical(inventory: &Inventory, supposed: Supposed) -> (TwoNodeRemediation, String) {
    let (template, source) = match inventory.template() {
        Some(found) => (
            found.spec.template.clone(),
            format!("template {}", found.namespaced_name()),
        ),
        None => (Default::default(), "the defaults".into()),
    };
    let mut remediation = template.remediation("hypothetical");
    remediation.metadata.creation_timestamp = Some(Time(Timestamp::now()));
    if supposed == Supposed::Drill {
        remediation
            .annotations_mut()
            .insert(DRILL.into(), "true".into());
    }
    (remediation, source)
}

fn verdict_name<S: Serializer>(verdict: &Verdict, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(match verdict {
        Verdict::Passes => "Passes",
        Verdict::Holds(_) => "Holds",
        Verdict::DoesNotApply => "DoesNotApply",
    })
}
