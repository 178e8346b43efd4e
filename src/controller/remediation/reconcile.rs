//! One reconcile of a remediation: observe, plan, record, apply.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use super::apply::{self, Recorded};
use super::preflight;
use crate::api::NodeId;
use crate::api::ledger::NamespacedName;
use crate::bmc::{self, BmcSession, credentials};
use crate::clock;
use crate::controller::queue::scheduler::ReconcileState;
use crate::controller::{Controller, events};
use crate::kubernetes::Error;
use crate::observe::{Observed, pacemaker};
use crate::plan::ledger::incident;
use crate::plan::{self, BmcObservation, BmcReading, Decision, Plan, Preflight, SAMPLE_POLL};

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

    let plan = loop {
        match plan::reconcile(&observed.snapshot, &observed.remediation.spec) {
            Decision::ReadBmc(node) => {
                state.forget_bmc();
                let samples = follow_samples(&observed);
                state.session = tokio::select! {
                    biased;
                    read = read_bmc(controller, &mut observed, node) => read?,
                    never = samples => match never {},
                };
                state.bmc = observed.snapshot.bmc.clone();
            }
            Decision::Preflight { cuts } => {
                let samples = follow_samples(&observed);
                let session = state.session.as_mut();
                tokio::select! {
                    biased;
                    () = Box::pin(add_preflight(controller, &mut observed, session, cuts)) => {}
                    never = samples => match never {},
                }
                state.bmc = observed.snapshot.bmc.clone();
            }
            Decision::Observe => {
                let Some(mut again) = controller.observe(name).await? else {
                    return Ok(None);
                };
                again.snapshot.bmc = observed.snapshot.bmc;
                observed = again;
            }
            Decision::Apply(plan) => {
                if let (Some(bmc), None) = (&mut state.bmc, &plan.start) {
                    bmc.keep(plan.kept_session);
                }
                let session = &mut state.session;
                match Box::pin(apply::record(controller, &mut observed, &plan, session)).await? {
                    Recorded::Done => break plan,
                    Recorded::NotNow => return Ok(Some(RETRY_START)),
                    Recorded::Unclaimed(why) => {
                        let mut readings = state.bmc.iter_mut().flat_map(|it| &mut it.preflight);
                        let Some(preflight) = readings.next() else {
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
    events::publish_on_nodes(controller, &observed.workload, events);
    apply::apply(controller, &mut observed, &plan).await?;
    let spent = renew_connection(&observed, &plan, state).await;
    Ok(plan.requeue.map(|it| it.saturating_sub(spent)))
}

/// Keeps the connection for the Off open, if the plan asks for that. Returns how long it took.
async fn renew_connection(
    observed: &Observed,
    plan: &Plan,
    state: &mut ReconcileState,
) -> Duration {
    let is_wanted = plan.kept_session.is_some_and(|it| it.renews_connection);
    let Some(session) = state.session.as_mut().filter(|_| is_wanted) else {
        return Duration::ZERO;
    };
    let began = clock::uptime();
    let connected = tokio::select! {
        biased;
        connected = Box::pin(session.connect()) => connected,
        never = follow_samples(observed) => match never {},
    };
    if connected.is_err() {
        state.forget_bmc();
    }
    clock::uptime().saturating_sub(began)
}

/// Reads the target's BMC into the snapshot. A login takes time and is counted in the ledger, so
/// the snapshot's clock and ledger are brought up to date too.
pub(super) async fn read_bmc(
    controller: &Controller,
    observed: &mut Observed,
    node: NodeId,
) -> Result<Option<BmcSession>, Error> {
    let began = clock::uptime();
    let host = observed.host.as_ref();
    let client = controller.management();
    let found = credentials::find(client, &node.site, observed.node.as_ref(), host).await;
    let opened = bmc::open_found(&mut observed.store, node.clone(), found, &controller.bmc).await?;
    let now = clock::now();
    let snapshot = &mut observed.snapshot;
    snapshot.now = now;
    snapshot.ledger = observed.store.ledger();
    // When the ledger was read is unknown here, so it counts as an old read.
    observed.site.record_ledger(&observed.store, Duration::ZERO);
    snapshot.ledger_history = observed.site.ledger_history();
    snapshot.bmc = Some(BmcObservation {
        report: opened
            .session
            .as_ref()
            .map(BmcSession::report)
            .unwrap_or_default(),
        took: now.uptime.saturating_sub(began),
        ..BmcObservation::new(node, opened.reading, now.uptime, fastrand::f64())
    });
    Ok(opened.session)
}

/// Adds the preflight to the snapshot's reading. Before a cut it also opens the connection on which
/// the Off leaves, so that no handshake comes between the record and the Off.
pub(super) async fn add_preflight(
    controller: &Controller,
    observed: &mut Observed,
    session: Option<&mut BmcSession>,
    cuts: bool,
) {
    let result = match session {
        Some(session) => {
            let preflight = preflight::run(controller, observed, session, cuts).await;
            let connected = if cuts {
                session.connect().await
            } else {
                Ok(())
            };
            connected
                .map(|()| preflight)
                .map_err(|it| bmc::unavailable(&it))
        }
        None => Err(BmcReading::unavailable("The BMC has not been read yet.")),
    };
    let snapshot = &mut observed.snapshot;
    snapshot.now = clock::now();
    if let Some(bmc) = &mut snapshot.bmc {
        let preflight = result.unwrap_or_else(|reading| {
            bmc.reading = reading;
            Preflight::default()
        });
        bmc.add_preflight(preflight, snapshot.now.uptime);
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
