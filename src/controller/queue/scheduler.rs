//! When each remediation is reconciled. kube's `applier` keeps the queue and the timers; this adds
//! what one reconcile leaves for the next, and the limits on reconciles of remote sites and crowds.
//!
//! kube's `Controller` is not used because its watches share one back-off, so that one which fails
//! would delay all, and because its concurrency limit would let silent sites take every place.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::{self, UnboundedSender};
use futures::{FutureExt, StreamExt};
use kube::runtime::controller::{Action, Config, applier};
use kube::runtime::reflector::{ObjectRef, Store};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::cache::CachedRemediation;
use super::index::Index;
use crate::api::SiteId;
use crate::api::ledger::NamespacedName;
use crate::bmc::BmcSession;
use crate::clock::{self};
use crate::controller::Controller;
use crate::controller::remediation::reconcile::reconcile;
use crate::kubernetes::{Error, MetadataExt};
use crate::observe::{Site, remediation};
use crate::plan::BmcObservation;

/// When a whole fleet fails at once, this many sites are reconciled together, so that drivers can
/// still renew their leases.
const MAX_REMOTE_RECONCILES: usize = 8;
/// A slower reconcile is waiting for its own site or BMC, and gives its slot to the next.
const SLOT_DURATION: Duration = Duration::from_millis(250);
/// It keeps its slot until it has also run this many times as long as fetching a kubeconfig lately
/// takes. If our own API server is what is slow, more reconciles would only make it slower.
const SLOT_READS: u32 = 30;
/// Replicas that queue in different orders share the sites instead of racing for each.
const QUEUE_JITTER: Duration = Duration::from_secs(1);
/// The delay before the first reconcile on the replica that runs on the target. It cannot cut, and
/// its writes would only make the other replica start over.
const ON_TARGET_DELAY: Duration = Duration::from_millis(500);
/// It grows with each conflict in a row. The first is usually the other replica's one write.
const CONFLICT_BACKOFF: Duration = Duration::from_millis(4);
const ERROR_BACKOFF: Duration = Duration::from_secs(2);

/// Asks one namespace's `applier` for a reconcile.
pub type Queue = UnboundedSender<ObjectRef<CachedRemediation>>;

/// What one reconcile of a remediation leaves for the next.
pub struct ReconcileState {
    /// Its site, which is remembered for as long as somebody holds this.
    pub site: Arc<Site>,
    pub bmc: Option<BmcObservation>,
    /// The session behind that reading. It outlasts a reconcile only if the plan has kept it.
    pub session: Option<BmcSession>,
    conflict_backoff: Duration,
}

impl ReconcileState {
    pub fn forget_bmc(&mut self) {
        self.bmc = None;
        self.session = None;
    }
}

/// The state of every remediation that has been reconciled and still exists.
pub struct Scheduler {
    pub index: Mutex<Index>,
    states: Mutex<HashMap<NamespacedName, ReconcileState>>,
    remote_slots: Semaphore,
}

impl Scheduler {
    pub fn new() -> Self {
        Self {
            index: Mutex::default(),
            states: Mutex::default(),
            remote_slots: Semaphore::new(MAX_REMOTE_RECONCILES),
        }
    }

    /// Drops what is kept of a remediation that is gone.
    pub fn forget(&self, name: &NamespacedName) {
        self.states.lock().remove(name);
        self.index.lock().remove(name);
    }
}

/// An object's key in a store or a queue.
pub fn object_ref<K: kube::Resource<DynamicType = ()>>(name: &NamespacedName) -> ObjectRef<K> {
    ObjectRef::new(&name.name).within(&name.namespace)
}

/// Starts reconciling the remediations in a store, each when the returned queue asks for it.
pub fn start(controller: &Arc<Controller>, store: Store<CachedRemediation>) -> Queue {
    let (queue, requests) = mpsc::unbounded();
    let reconciler = move |cached: Arc<CachedRemediation>, controller: Arc<Controller>| {
        // A panic ends the process, so the task always has a result.
        let task = spawn(controller, cached);
        task.map(|joined| joined.unwrap_or(Ok(Action::await_change())))
    };
    let error_policy =
        |cached: Arc<CachedRemediation>, error: &Error, controller: Arc<Controller>| {
            let name = cached.namespaced_name();
            span(&name).in_scope(|| controller.api_failed("reconcile", error));
            Action::requeue(ERROR_BACKOFF)
        };
    let requests = requests.map(Ok::<_, Infallible>);
    let config = Config::default();
    let results = applier(
        reconciler,
        error_policy,
        controller.clone(),
        store,
        requests,
        config,
    );
    // What is left to report is only that a remediation was gone before its turn.
    tokio::task::spawn_local(results.for_each(|_| async {}));
    queue
}

/// Runs one reconcile as a task, with the remediation's state.
fn spawn(
    controller: Arc<Controller>,
    cached: Arc<CachedRemediation>,
) -> tokio::task::JoinHandle<Result<Action, Error>> {
    let name = cached.namespaced_name();
    let observer = &controller.observer;
    let mut delay = Duration::ZERO;
    let mut states = controller.scheduler.states.lock();
    let state = states.entry(name.clone()).or_insert_with(|| {
        let summary = remediation::summary(&*cached, None, observer.namespaces());
        if summary
            .node
            .is_some_and(|it| observer.is_own_node_name(&it))
        {
            delay = ON_TARGET_DELAY;
        }
        ReconcileState {
            site: observer.sites.get(&summary.site),
            bmc: None,
            session: None,
            conflict_backoff: CONFLICT_BACKOFF,
        }
    });
    let mut state = ReconcileState {
        site: state.site.clone(),
        bmc: state.bmc.clone(),
        session: state.session.take(),
        conflict_backoff: state.conflict_backoff,
    };
    drop(states);
    let span = span(&name);
    let task = async move {
        let result = run(&controller, &cached, &mut state, delay).await;
        let is_kept = state.bmc.as_ref().is_some_and(|bmc| bmc.has_session);
        state.session.take_if(|_| !is_kept);
        if let Some(kept) = controller.scheduler.states.lock().get_mut(&name) {
            *kept = state;
        }
        result
    };
    tokio::task::spawn_local(task.instrument(span))
}

/// Reconciles after `delay`, and turns the result into a requeue.
async fn run(
    controller: &Arc<Controller>,
    cached: &CachedRemediation,
    state: &mut ReconcileState,
    delay: Duration,
) -> Result<Action, Error> {
    let name = &cached.namespaced_name();
    let mut crowd = controller.scheduler.index.lock().crowd(name);
    // This comes before the delay, so that our crowd also makes way for the other replica's work.
    if let Some(others) = &crowd
        && others.gives_way_to(controller, cached).await
    {
        crowd = None;
    }
    if !delay.is_zero() {
        sleep(delay).await;
    }
    if controller.is_stopping() {
        return Ok(Action::await_change());
    }
    let backoff = std::mem::replace(&mut state.conflict_backoff, CONFLICT_BACKOFF);
    let result = match crowd {
        Some(crowd) => Box::pin(crowd.reconcile(controller, name, state)).await,
        None => {
            let site = state.site.id.clone();
            with_remote_slot(
                controller,
                &site,
                Box::pin(reconcile(controller, name, state)),
            )
            .await
        }
    };
    match result {
        Ok(requeue) => Ok(requeue.map_or(Action::await_change(), Action::requeue)),
        // The jitter keeps two replicas from colliding again.
        Err(error) if error.is_outdated() => {
            state.conflict_backoff = ERROR_BACKOFF.min(4 * backoff);
            Ok(Action::requeue(backoff.mul_f64(fastrand::f64())))
        }
        Err(error) => Err(error),
    }
}

/// Runs a remote site's reconcile once there is a slot, and gives that back early if the reconcile is
/// slow. One of our own cluster needs none.
pub async fn with_remote_slot<T>(
    controller: &Controller,
    site: &SiteId,
    reconcile: impl Future<Output = T>,
) -> T {
    if !site.remote {
        return reconcile.await;
    }
    let slots = &controller.scheduler.remote_slots;
    if slots.available_permits() == 0 {
        sleep(QUEUE_JITTER.mul_f64(fastrand::f64())).await;
    }
    let slot = slots.acquire().await;
    let began = clock::instant();
    let mut reconcile = pin!(reconcile);
    loop {
        if let Ok(result) = timeout(SLOT_DURATION, &mut reconcile).await {
            return result;
        }
        if clock::since(began) >= SLOT_READS * controller.observer.sites.connect_time() {
            drop(slot);
            return reconcile.await;
        }
    }
}

fn span(name: &NamespacedName) -> tracing::Span {
    tracing::info_span!(parent: None, "remediation", %name)
}
