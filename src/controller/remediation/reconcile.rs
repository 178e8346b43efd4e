//! One reconcile of a remediation: observe, plan, record, apply.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use super::apply::{self, Recorded};
use super::driver::Drivers;
use super::preflight;
use crate::api::NodeId;
use crate::api::ledger::NamespacedName;
use crate::bmc::{self, BmcSession, credentials};
use crate::clock;
use crate::controller::context::Context;
use crate::controller::events;
use crate::controller::queue::Reconciler;
use crate::kubernetes::Error;
use crate::observe::{Observed, Site, pacemaker};
use crate::plan::ledger::incident;
use crate::plan::{self, BmcObservation, Decision, Preflight, SAMPLE_POLL};

/// The requeue after an attempt that could not be started.
const RETRY_START: Duration = Duration::from_secs(1);

/// Reconciles remediations, and hands the attempts that it starts to these drivers.
pub struct Remediator(pub Arc<Drivers>);

/// What one reconcile of a remediation leaves for the next.
#[derive(Default)]
pub struct ReconcileState {
    /// Its site, whose samples are remembered for as long as somebody holds this.
    site: Option<Arc<Site>>,
    bmc: Option<BmcObservation>,
    /// The session behind that reading. It outlasts a reconcile only if the plan has kept it.
    session: Option<BmcSession>,
}

impl ReconcileState {
    fn forget_bmc(&mut self) {
        self.bmc = None;
        self.session = None;
    }
}

impl Reconciler for Remediator {
    type State = ReconcileState;

    async fn reconcile(
        &self,
        name: &NamespacedName,
        state: &mut ReconcileState,
    ) -> Result<Option<Duration>, Error> {
        if self.0.context.is_stopping() {
            return Ok(None);
        }
        let result = reconcile(&self.0, name, state).await;
        if !state.bmc.as_ref().is_some_and(|bmc| bmc.has_session) {
            state.session = None;
        }
        result
    }
}

async fn reconcile(
    drivers: &Arc<Drivers>,
    name: &NamespacedName,
    state: &mut ReconcileState,
) -> Result<Option<Duration>, Error> {
    let context = &drivers.context;
    let Some(mut observed) = context.observe(name).await? else {
        return Ok(None);
    };
    state.site = Some(observed.site.clone());
    observed.snapshot.earlier_bmc = state.bmc.clone();
    // The planner asks for one fact after another, until it has enough for a plan.
    let plan = loop {
        match plan::reconcile(&observed.snapshot, &observed.remediation.spec) {
            Decision::ReadBmc(node) => {
                state.forget_bmc();
                let samples = follow_samples(&observed);
                state.session = beside(samples, read_bmc(context, &mut observed, node)).await?;
                state.bmc = observed.snapshot.bmc.clone();
            }
            Decision::Preflight { cuts } => {
                let look = preflight::run(drivers, &observed, state.session.as_mut(), cuts);
                let result = beside(follow_samples(&observed), look).await;
                observed.snapshot.now = clock::now();
                if let Some(bmc) = &mut observed.snapshot.bmc {
                    let preflight = result.unwrap_or_else(|reading| {
                        bmc.reading = reading;
                        Preflight::default()
                    });
                    bmc.add_preflight(preflight, observed.snapshot.now.uptime);
                }
                state.bmc = observed.snapshot.bmc.clone();
            }
            Decision::Observe => {
                let Some(mut again) = context.observe(name).await? else {
                    return Ok(None);
                };
                again.snapshot.bmc = observed.snapshot.bmc;
                observed = again;
            }
            Decision::Apply(plan) => {
                if let Some(bmc) = &mut state.bmc {
                    bmc.keep(plan.kept_session);
                }
                let session = &mut state.session;
                match Box::pin(apply::record(drivers, &mut observed, &plan, session)).await? {
                    Recorded::Done => break plan,
                    Recorded::NotNow => return Ok(Some(RETRY_START)),
                    // Planning again with this obstacle puts it into the status, as a hold.
                    Recorded::Unclaimed(why) => {
                        let bmc = state.bmc.as_mut();
                        let Some(preflight) = bmc.and_then(|it| it.preflight.as_mut()) else {
                            return Ok(Some(RETRY_START));
                        };
                        preflight.obstacle = Some(why);
                        observed.snapshot.bmc = state.bmc.clone();
                    }
                }
            }
        }
    };
    if plan.start.is_some() {
        state.forget_bmc();
    }
    let events = incident::events(&observed.snapshot.ledger.incidents, &plan.ledger);
    events::publish_on_nodes(context, &observed.workload, events);
    apply::write_the_rest(context, &mut observed, &plan).await?;

    let applied_at = clock::instant();
    if plan.kept_session.is_some_and(|it| it.renews_connection)
        && let Some(session) = &mut state.session
        && beside(follow_samples(&observed), session.connect())
            .await
            .is_err()
    {
        state.forget_bmc();
    }
    Ok(plan
        .requeue
        .map(|it| it.saturating_sub(clock::since(applied_at))))
}

/// Reads the target's BMC into the snapshot. A login takes time and is counted in the ledger, so
/// the snapshot's clock and ledger are brought up to date too.
async fn read_bmc(
    context: &Context,
    observed: &mut Observed,
    node: NodeId,
) -> Result<Option<BmcSession>, Error> {
    let began = clock::uptime();
    // Hundreds of reconciles may be waiting for silent BMCs, and must not each keep a large ledger.
    observed.snapshot.ledger = Default::default();
    let host = observed.host.as_ref();
    let client = context.management();
    let found = credentials::find(client, &node.site, observed.node.as_ref(), host).await;
    let opened = bmc::open_found(&mut observed.store, node.clone(), found, &context.bmc).await?;
    let now = clock::now();
    observed.refresh_ledger();
    observed.snapshot.now = now;
    observed.snapshot.bmc = Some(BmcObservation {
        took: now.uptime.saturating_sub(began),
        ..BmcObservation::new(node, opened.reading, now.uptime, fastrand::f64())
    });
    Ok(opened.session)
}

/// Does `work`, and keeps `background` going meanwhile.
async fn beside<T>(
    background: impl Future<Output = Infallible>,
    work: impl Future<Output = T>,
) -> T {
    tokio::select! {
        biased;
        result = Box::pin(work) => result,
        never = background => match never {},
    }
}

/// Goes on reading the sample while the BMC of a Pacemaker node is slow to answer. Only then can the next
/// observation tell that a sample is new.
fn follow_samples(observed: &Observed) -> impl Future<Output = Infallible> + use<> {
    let is_listed = !observed.snapshot.unlisted;
    let workload = observed.workload.clone();
    let site = observed.site.clone();
    Box::pin(async move {
        loop {
            tokio::time::sleep(SAMPLE_POLL).await;
            if is_listed {
                pacemaker::sample(&workload, &site).await;
            }
        }
    })
}
