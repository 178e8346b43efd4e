//! One reconcile of a remediation: observe, plan, record, apply.

use std::sync::Arc;
use std::time::Duration;

use super::scheduler::ReconcileState;
use super::{Controller, apply};
use crate::api::NodeId;
use crate::api::ledger::NamespacedName;
use crate::bmc::{self, BmcSession, credentials};
use crate::clock;
use crate::kubernetes::Error;
use crate::observe::Observed;
use crate::plan::{self, BmcObservation, BmcReading, Decision};

/// The requeue after an attempt that could not be started.
const RETRY_START: Duration = Duration::from_secs(1);

/// Returns how long the next reconcile can wait; `None` if only a watch need bring one about.
pub async fn reconcile(
    controller: &Arc<Controller>,
    name: &NamespacedName,
    state: &mut ReconcileState,
) -> Result<Option<Duration>, Error> {
    let Some(mut observed) = controller.observe(name).await? else {
        return Ok(None);
    };
    state.site = observed.site.clone();
    observed.snapshot.earlier_bmc = state.bmc.clone();

    let mut session = None;
    let plan = loop {
        match plan::reconcile(&observed.snapshot, &observed.remediation.spec) {
            Decision::Apply(plan) => break plan,
            Decision::ReadBmc(node) => {
                session = read_bmc(controller, &mut observed, node).await?;
                state.bmc = observed.snapshot.bmc.clone();
            }
            Decision::Observe => {
                let Some(mut again) = controller.observe(name).await? else {
                    return Ok(None);
                };
                again.snapshot.bmc = observed.snapshot.bmc;
                observed = again;
            }
        }
    };

    if plan.start.is_some() {
        state.bmc = None;
    }
    if !apply::record(controller, &mut observed, &plan, session).await? {
        return Ok(Some(RETRY_START));
    }
    apply::apply(controller, &mut observed, &plan).await?;
    Ok(plan.requeue)
}

/// Reads the target's BMC into the snapshot. A login takes time and is counted in the ledger, so
/// the snapshot's clock and ledger are brought up to date too.
pub(super) async fn read_bmc(
    controller: &Controller,
    observed: &mut Observed,
    node: NodeId,
) -> Result<Option<BmcSession>, Error> {
    let management = controller.management();
    let host = observed.host.as_ref();
    let opened = match credentials::find(management, &node.site, observed.node.as_ref(), host).await
    {
        Ok(secret) => {
            let open = bmc::open(
                &mut observed.store,
                node.clone(),
                secret,
                &controller.metrics,
            );
            Box::pin(open).await?
        }
        Err(missing) => BmcReading::NoCredentials(missing.to_string()).into(),
    };
    let now = clock::now();
    let snapshot = &mut observed.snapshot;
    snapshot.now = now;
    snapshot.ledger = observed.store.ledger();
    snapshot
        .ledger_history
        .record(observed.store.uid(), now.uptime);
    snapshot.bmc = Some(BmcObservation::new(
        node,
        opened.reading,
        now.uptime,
        fastrand::f64(),
    ));
    Ok(opened.session)
}
