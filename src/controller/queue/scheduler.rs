//! Calling the reconciler. kube's `applier` keeps the queue and the timers, and runs one reconcile at a
//! time for each remediation. This adds what one reconcile leaves for the next, and the back-off.
//!
//! kube's `Controller` is not used because its watches share one back-off, so that one which fails
//! would delay all, and because its concurrency limit would let silent sites take every place.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::{FutureExt, StreamExt};
use kube::runtime::controller::{Action, Config, applier};
use kube::runtime::reflector::Store;
use tokio::task::spawn_local;
use tokio::time::sleep;
use tracing::Instrument;

use super::index::{CachedRemediation, Queue};
use super::turns::Turns;
use crate::api::NamespacedName;
use crate::kubernetes::{Error, MetadataExt};
use crate::telemetry::Metrics;

/// The delay before the first reconcile on the replica that runs on the failed node. It may not power
/// that node off, and its writes would only make the other replica start over.
const ON_TARGET_DELAY: Duration = Duration::from_millis(500);
/// It grows with each conflict in a row. The first is usually the other replica's one write.
const CONFLICT_BACKOFF: Duration = Duration::from_millis(4);
const ERROR_BACKOFF: Duration = Duration::from_secs(2);

/// How long the next reconcile can wait; `None` if only a change need bring one about.
pub type Requeue = Result<Option<Duration>, Error>;

/// Runs the reconciles of all watched namespaces. `S` is what one reconcile of a remediation leaves for the next.
pub struct Scheduler<R, S> {
    pub reconciler: R,
    pub turns: Turns,
    pub metrics: Metrics,
    /// Each remediation that has been reconciled and still exists, with its state and the number of
    /// its conflicts in a row.
    pub states: RefCell<HashMap<NamespacedName, (S, u32)>>,
}

impl<R: AsyncFn(&NamespacedName, &mut S) -> Requeue + 'static, S: Default + 'static>
    Scheduler<R, S>
{
    /// Starts reconciling the remediations in a store, each when the returned queue asks for it.
    pub fn start(self: Rc<Self>, store: Store<CachedRemediation>) -> Queue {
        let (queue, requests) = mpsc::unbounded();
        let spawn_reconcile = move |cached: Arc<CachedRemediation>, _| {
            let name = cached.namespaced_name();
            let span = tracing::info_span!(parent: None, "remediation", %name);
            let task = spawn_local(self.clone().run(cached).instrument(span));
            // A panic ends the process, so the task always has a result.
            task.map(|joined| Ok::<_, Infallible>(joined.unwrap_or(Action::await_change())))
        };
        let results = applier(
            spawn_reconcile,
            |_, never, _| match *never {},
            Arc::new(()),
            store,
            requests.map(Ok::<_, Infallible>),
            Config::default(),
        );
        // All that is left to report is that a remediation was gone before its turn.
        spawn_local(results.for_each(|_| async {}));
        queue
    }

    /// Reconciles one remediation in its turn, and says when to do so again.
    async fn run(self: Rc<Self>, cached: Arc<CachedRemediation>) -> Action {
        let name = cached.namespaced_name();
        // An empty state stays behind, so that a deletion in the meantime shows by its absence.
        let empty = Default::default();
        let earlier = self.states.borrow_mut().insert(name.clone(), empty);
        // Choosing a control-plane node's lane makes this replica's workers pause. That must not wait for the
        // delay below, or their writes would get in the way of the other replica, which acts at once.
        let lane = self.turns.choose_lane(&cached).await;
        if earlier.is_none() && self.turns.is_for_own_node(&name) {
            sleep(ON_TARGET_DELAY).await;
        }
        let (mut state, conflicts) = earlier.unwrap_or_default();
        let reconcile = async { Box::pin((self.reconciler)(&name, &mut state)).await };
        let (requeue, conflicts) = match self.turns.run(lane, reconcile).await {
            Ok(requeue) => (requeue, 0),
            Err(error) if error.is_outdated() => {
                let backoff = CONFLICT_BACKOFF.saturating_mul(4_u32.saturating_pow(conflicts));
                // The jitter keeps two replicas from colliding again.
                let backoff = backoff.min(ERROR_BACKOFF).mul_f64(fastrand::f64());
                (Some(backoff), conflicts.saturating_add(1))
            }
            Err(error) => {
                self.metrics.api_failed("reconcile", &error);
                (Some(ERROR_BACKOFF), 0)
            }
        };
        if let Some(kept) = self.states.borrow_mut().get_mut(&name) {
            *kept = (state, conflicts);
        }
        requeue.map_or(Action::await_change(), Action::requeue)
    }
}
