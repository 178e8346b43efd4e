//! One node: its BMC, each guard's verdict, and what would follow.

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;

use super::bmc::BmcReport;
use super::{Scope, Subject};
use crate::api::names::DRILL;
use crate::api::status::{PROCESSING, Phase, Status};
use crate::kubernetes::{Meta, Remediation};
use crate::observe::Observer;
use crate::plan::{self, Reason, Verdict, cleanup};

/// The holds that say that the installation is broken, and not that the cluster is busy.
const FAULTS: [Reason; 5] = [
    Reason::NodeUnknown,
    Reason::PacemakerUnknown,
    Reason::PacemakerStale,
    Reason::BmcUnavailable,
    Reason::WrongMachine,
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub name: String,
    /// False if a fault that does not pass by itself would stop a remediation.
    pub ok: bool,
    pub healthy: bool,
    /// Where the spec that was used comes from.
    pub policy: String,
    pub remediation: Option<Open>,
    #[serde(flatten)]
    pub bmc: BmcReport,
    pub guards: Vec<Guard>,
    /// What would be done once no guard holds, if that is known.
    pub action: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Open {
    pub name: String,
    pub phase: Option<Phase>,
    pub message: Option<String>,
}

#[derive(Serialize)]
pub struct Guard {
    pub name: String,
    pub verdict: &'static str,
    /// Only for a guard that holds.
    pub message: Option<String>,
}

pub async fn inspect_node(
    observer: &Observer,
    scope: &Scope,
    subject: Subject,
    drill: bool,
) -> anyhow::Result<NodeReport> {
    let open = scope.remediation_of(&subject.name);
    let (remediation, policy) = open.map_or_else(
        || imagined(scope, drill),
        |open| {
            (
                open.clone(),
                format!("remediation {}", open.metadata.reference()),
            )
        },
    );
    let mut observed = observer
        .observe_target(&remediation, subject.target)
        .await
        .context("cannot read the ledger")?;
    let mut bmc = BmcReport::default();
    observed.snapshot.bmc = bmc.inspect(observer, &mut observed).await?;

    observed.snapshot.dry_run = scope.dry_run;

    let snapshot = &observed.snapshot;
    let (verdicts, action) = plan::rehearse(snapshot, &remediation.spec);
    let ok = !verdicts
        .iter()
        .any(|(reason, verdict)| matches!(verdict, Verdict::Holds(_)) && FAULTS.contains(reason));
    let guards = verdicts.into_iter().map(|(reason, verdict)| {
        let (verdict, message) = match verdict {
            Verdict::Passes => ("Passes", None),
            Verdict::DoesNotApply => ("DoesNotApply", None),
            Verdict::Holds(hold) => ("Holds", Some(hold.message)),
        };
        Guard {
            name: reason.to_string(),
            verdict,
            message,
        }
    });
    Ok(NodeReport {
        name: subject.name,
        ok,
        healthy: cleanup::looks_recovered(snapshot, &remediation.spec),
        policy,
        remediation: open.map(|open| Open {
            name: open.metadata.reference().to_string(),
            phase: open.status.phase,
            message: open
                .status
                .condition(PROCESSING)
                .map(|condition| condition.message.clone()),
        }),
        bmc,
        guards: guards.collect(),
        action: if remediation.spec.max_attempts == 0 {
            Some("only observe, since maxAttempts is 0")
        } else {
            action
        },
    })
}

/// The remediation that would be made now, and where its spec comes from.
fn imagined(scope: &Scope, drill: bool) -> (Remediation, String) {
    let template = scope
        .template()
        .map(|template| template.spec.template.clone())
        .unwrap_or_default();
    let mut annotations = template.metadata.unwrap_or_default().annotations;
    annotations.extend(drill.then(|| (DRILL.into(), String::new())));
    let metadata = Meta {
        creation_timestamp: Timestamp::now(),
        annotations,
        ..Meta::default()
    };
    let source = scope.template().map_or("the defaults".into(), |template| {
        format!("template {}", template.metadata.reference())
    });
    (
        Remediation {
            metadata,
            spec: template.spec,
            status: Status::default(),
        },
        source,
    )
}
