//! One reconcile of a remediation: observe, plan, record, apply.

use std::sync::Arc;
use std::time::Duration;

use super::apply::{self, Recorded};
use super::driver::Drivers;
use crate::api::{NamespacedName, NodeId};
use crate::bmc::{self, BmcSession, credentials, sharing};
use crate::clock;
use crate::controller::context::Context;
use crate::controller::events;
use crate::controller::queue::Requeue;
use crate::kubernetes::{Error, KubeClient};
use crate::observe::{Observed, Site, pacemaker};
use crate::plan::ledger::incident;
use crate::plan::{self, BmcObservation, BmcReading, Decision, Preflight, SAMPLE_POLL};
use crate::telemetry::ErrorSource;

/// The requeue after an attempt that could not be started.
const RETRY_START: Duration = Duration::from_secs(1);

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

/// Reconciles a remediation, and hands any attempt that it starts to these drivers.
pub async fn reconcile(
    drivers: &Arc<Drivers>,
    name: &NamespacedName,
    state: &mut ReconcileState,
) -> Requeue {
    if drivers.context.is_stopping() {
        return Ok(None);
    }
    let result = plan_and_apply(drivers, name, state).await;
    if !state.bmc.as_ref().is_some_and(|bmc| bmc.has_session) {
        state.session = None;
    }
    result
}

async fn plan_and_apply(
    drivers: &Arc<Drivers>,
    name: &NamespacedName,
    state: &mut ReconcileState,
) -> Requeue {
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
                let samples = SampleReader::of(&observed);
                state.session = samples
                    .during(read_bmc(context, &mut observed, node))
                    .await?;
                state.bmc = observed.snapshot.bmc.clone();
            }
            Decision::Preflight {
                looks_for_work,
                powers_off,
            } => {
                let session = state.session.as_mut();
                let look = preflight(drivers, &observed, session, looks_for_work, powers_off);
                let result = SampleReader::of(&observed).during(look).await;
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
        && SampleReader::of(&observed)
            .during(session.connect())
            .await
            .is_err()
    {
        state.forget_bmc();
    }
    let waited = clock::since(applied_at);
    Ok(plan.requeue.map(|it| it.saturating_sub(waited)))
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
    let (store, bmcs) = (&mut observed.store, &context.observer.bmc);
    let opened = bmc::open_found(store, node.clone(), found, bmcs, None).await?;
    let now = clock::now();
    observed.refresh_ledger();
    observed.snapshot.now = now;
    observed.snapshot.bmc = Some(BmcObservation {
        took: now.uptime.saturating_sub(began),
        ..BmcObservation::new(node, opened.reading, now.uptime, fastrand::f64())
    });
    Ok(opened.session)
}

/// Goes on reading the sample while the BMC of a Pacemaker node is slow to answer. Only then can the next
/// observation tell that a sample is new.
struct SampleReader(Option<(Result<KubeClient, String>, Arc<Site>)>);

impl SampleReader {
    fn of(observed: &Observed) -> Self {
        let is_listed = !observed.snapshot.unlisted;
        Self(is_listed.then(|| (observed.workload.clone(), observed.site.clone())))
    }

    async fn during<T>(self, work: impl Future<Output = T>) -> T {
        let samples = async {
            while let Some((workload, site)) = &self.0 {
                tokio::time::sleep(SAMPLE_POLL).await;
                pacemaker::sample(workload, site).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            result = Box::pin(work) => result,
            never = Box::pin(samples) => never,
        }
    }
}

/// The last look before an attempt: at work on the host, at where the other nodes' BMC addresses lead, and
/// at anything that would keep the driver from sending its power-off. Nothing that it writes lasts.
///
/// If a power-off would follow, it also opens the connection for it, so that no handshake comes between
/// the record and the request. If that fails, the error is the new reading.
async fn preflight(
    drivers: &Drivers,
    observed: &Observed,
    session: Option<&mut BmcSession>,
    looks_for_work: bool,
    powers_off: bool,
) -> Result<Preflight, BmcReading> {
    let session = session.ok_or(BmcReading::unavailable("The BMC has not been read yet."))?;
    if looks_for_work {
        let record = observed.store.node_record(&session.node.name);
        session.look_for_work(record).await;
    }
    let management = drivers.context.management();
    let others = sharing::preflight(management, &observed.workload, &observed.snapshot, session);
    if !powers_off {
        return Ok(others.await);
    }
    let (mut preflight, obstacle) = tokio::join!(others, obstacle(drivers, observed, session));
    session.connect().await?;
    preflight.obstacle = obstacle;
    Ok(preflight)
}

/// Why the driver could not save the attempt or pause the BareMetalHost, if it could not.
async fn obstacle(drivers: &Drivers, observed: &Observed, session: &BmcSession) -> Option<String> {
    let context = &drivers.context;
    if let Some(state_dir) = &drivers.state_dir
        && let Err(error) = state_dir.check_room(&session.secret)
    {
        context.metrics.error(ErrorSource::StateDir);
        return Some(format!(
            "The power-on that would follow a power-off cannot be saved under --state-dir: {error}. Free some space there, or delete the pod."
        ));
    }
    let host = observed.host.iter().flatten().next()?;
    host.pause_obstacle(context.management()).await
}
