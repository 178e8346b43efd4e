//! How many reconciles run at once. Without a limit, a fleet or a crowd of workers that fails together
//! would keep the API server too busy for a control-plane node, and for the renewals of the attempts
//! that are under way.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{sleep, sleep_until, timeout};

use super::cache::Cache;
use super::index::CachedRemediation;
use crate::api::NamespacedName;
use crate::clock::{self, Instant};
use crate::kubernetes::MetadataExt;
use crate::observe::{Observer, Target};
use crate::plan::facts::duplicate::RemediationSummary;

const MAX_REMOTE_RECONCILES: usize = 8;
const MAX_WORKER_RECONCILES: usize = 4;
const MAX_MACHINE_READS: usize = 8;
/// A reconcile that takes longer is waiting for its own site or BMC, and gives its turn to the next.
const TURN_DURATION: Duration = Duration::from_millis(250);
/// It keeps its turn until it has also run this many times as long as one read lately takes. If our
/// own API server is what is slow, more reconciles would only make it slower.
const READS_PER_TURN: u32 = 30;
/// Replicas that queue in different orders share the work instead of racing for each remediation.
const QUEUE_JITTER: Duration = Duration::from_secs(1);
/// How long the workers of a crowd wait after a control-plane node's reconcile has begun.
const HEAD_START: Duration = Duration::from_millis(150);

/// Which reconciles another one queues with.
#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    /// None. This is the usual lane for our own cluster.
    Immediate,
    RemoteSites,
    /// The workers at sites that have many remediations, and duplicates there.
    Crowd,
}

/// The queues that all reconciles of one replica share.
pub struct Turns {
    observer: Arc<Observer>,
    cache: Arc<Cache>,
    remote_sites: Semaphore,
    crowd: Semaphore,
    crowd_waits_until: Cell<Instant>,
    machine_reads: Semaphore,
}

impl Turns {
    pub fn new(observer: Arc<Observer>, cache: Arc<Cache>) -> Self {
        Self {
            observer,
            cache,
            remote_sites: Semaphore::new(MAX_REMOTE_RECONCILES),
            crowd: Semaphore::new(MAX_WORKER_RECONCILES),
            crowd_waits_until: Cell::new(clock::instant()),
            machine_reads: Semaphore::new(MAX_MACHINE_READS),
        }
    }

    /// Chooses a remediation's lane. If it is a control-plane node's, a crowd makes way for it.
    pub async fn choose_lane(&self, remediation: &CachedRemediation) -> Lane {
        let index = &self.cache.index;
        let Some(summary) = index.lock().summary(&remediation.namespaced_name()) else {
            return Lane::Immediate;
        };
        let is_crowded = index.lock().is_crowded(&summary.site);
        if is_crowded {
            if !self.is_for_control_plane(remediation).await {
                return Lane::Crowd;
            }
            self.crowd_waits_until.set(clock::instant() + HEAD_START);
        }
        if summary.site.remote {
            Lane::RemoteSites
        } else {
            Lane::Immediate
        }
    }

    /// Whether the remediation is known to be for the node that this replica runs on.
    pub fn is_for_own_node(&self, name: &NamespacedName) -> bool {
        let node = self.cache.index.lock().summary(name).and_then(|it| it.node);
        node.is_some_and(|it| self.observer.is_own_node_name(&it))
    }

    /// Runs a reconcile once it has its turn, and gives the turn back early if the reconcile is slow.
    pub async fn run<T>(&self, lane: Lane, reconcile: impl Future<Output = T>) -> T {
        let mut reconcile = std::pin::pin!(reconcile);
        let turns = match lane {
            Lane::Immediate => return reconcile.await,
            Lane::RemoteSites => &self.remote_sites,
            Lane::Crowd => &self.crowd,
        };
        if turns.available_permits() == 0 {
            sleep(QUEUE_JITTER.mul_f64(fastrand::f64())).await;
        }
        let turn = turns.acquire().await;
        if lane == Lane::Crowd {
            sleep_until(self.crowd_waits_until.get()).await;
        }
        let began = clock::instant();
        loop {
            if let Ok(result) = timeout(TURN_DURATION, &mut reconcile).await {
                return result;
            }
            if clock::since(began) >= READS_PER_TURN * *self.observer.read_time.lock() {
                drop(turn);
                return reconcile.await;
            }
        }
    }

    /// Whether this is the remediation that is acted on for a control-plane node. A new one may name
    /// only its Machine, which then has to be read.
    async fn is_for_control_plane(&self, cached: &CachedRemediation) -> bool {
        self.cache.nodes_are_known().await;
        let name = cached.namespaced_name();
        let index = &self.cache.index;
        let summary = || index.lock().summary(&name);
        if summary().is_some_and(|it| it.node.is_none() && it.phase.is_none())
            && let Ok(remediation) = &cached.0
        {
            let _turn = self.machine_reads.acquire().await;
            let target = Box::pin(Target::of(&self.observer, remediation)).await;
            if let Ok(node) = target.node_name {
                index.lock().locate(&name, &target.site, &node);
            }
        }
        let Some(RemediationSummary {
            site,
            node: Some(node),
            ..
        }) = summary()
        else {
            return false;
        };
        self.cache.is_control_plane(&site, &node) && index.lock().active(&site, &node) == Some(name)
    }
}
