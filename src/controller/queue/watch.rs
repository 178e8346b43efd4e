//! The watches, which keep the cache current and schedule reconciles. Each is a task with its own
//! back-off, so one that fails delays no other.

use std::collections::HashMap;
use std::fmt::Debug;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use k8s_openapi::api::core::v1::Node;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::cache::{Cache, CachedLedger, WatchStore};
use super::index::CachedRemediation;
use super::scheduler::{Reconciler, Scheduler};
use super::turns::Turns;
use super::wake;
use crate::clock::{self, Instant};
use crate::kubernetes::{BoundedApi, Error, KubeClient, MetadataExt};
use crate::observe::Observer;
use crate::observe::pacemaker::{self, PacemakerCluster};
use crate::platform::openshift::MACHINE_API_NAMESPACE;
use crate::telemetry::{ErrorSource, Metrics};

const MIN_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// A failure after a watch has run for this long is a new one, and not the last one again.
const RECOVERED_AFTER: Duration = Duration::from_secs(15);

/// A kind that is kept in a store.
trait Watched:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
    /// Drops what no reader of the store needs.
    fn trim(&mut self) {}
}

impl Watched for CachedRemediation {}

impl Watched for CachedLedger {
    fn trim(&mut self) {
        if let Ok(object) = &mut self.0 {
            let ledger = &mut object.status;
            ledger.history = Vec::new();
            ledger.incidents.retain(|it| it.is_open());
            ledger.incidents.shrink_to_fit();
            for incident in &mut ledger.incidents {
                incident.entries = Vec::new();
            }
        }
    }
}

impl Watched for Node {
    fn trim(&mut self) {
        if let Some(status) = &mut self.status {
            status.images = None;
        }
    }
}

/// Starts every watch, and has `reconciler` called for the remediations that they show.
pub fn start(
    observer: &Arc<Observer>,
    cache: &Arc<Cache>,
    metrics: &Metrics,
    reconciler: impl Reconciler,
) {
    let client = &observer.management;
    let scheduler = Rc::new(Scheduler {
        reconciler,
        turns: Turns::new(observer.clone(), cache.clone()),
        observer: observer.clone(),
        metrics: metrics.clone(),
        states: Default::default(),
    });
    for watch in &cache.remediations {
        let api = client.scoped(watch.namespace.as_deref());
        let scheduler = scheduler.clone();
        let queue = scheduler.clone().start(watch.store.clone());
        spawn(cache, metrics, watch, api, move |cache, before, after| {
            if let (Some(gone), None) = (before, after) {
                scheduler
                    .states
                    .borrow_mut()
                    .remove(&gone.namespaced_name());
            }
            wake::remediation_changed(cache, &queue, before, after);
        });
    }
    for watch in &cache.ledgers {
        let api = client.scoped(watch.namespace.as_deref());
        spawn(cache, metrics, watch, api, wake::ledger_changed);
    }
    spawn(
        cache,
        metrics,
        &cache.nodes,
        client.all(),
        wake::node_changed,
    );
    spawn_local(follow_pacemaker(
        client.clone(),
        cache.clone(),
        metrics.clone(),
    ));
}

/// Keeps a store current, and calls `on_change` with each object that has come, gone or changed, as
/// it was and as it is.
fn spawn<K: Watched>(
    cache: &Arc<Cache>,
    metrics: &Metrics,
    watch: &Arc<WatchStore<K>>,
    api: BoundedApi<K>,
    on_change: impl Fn(&Cache, Option<&K>, Option<&K>) + 'static,
) {
    let (cache, metrics, watch) = (cache.clone(), metrics.clone(), watch.clone());
    spawn_local(async move {
        let namespace = watch.namespace.as_deref();
        let mut backoff = Backoff::new(&K::plural(&()), namespace);
        loop {
            let report = |event| {
                apply(&watch, event, |before, after| {
                    on_change(&cache, before, after);
                });
            };
            let Err(error) = api.follow(report).await;
            // A default namespace that we have no rights in must not keep us from being ready.
            if error.is_forbidden() && namespace == Some(MACHINE_API_NAMESPACE) {
                watch.is_listed.store(true, Ordering::Relaxed);
            }
            backoff.wait_after(&metrics, &error).await;
        }
    });
}

/// Applies an event to the store, and then reports what it changed.
fn apply<K: Watched>(
    watch: &WatchStore<K>,
    mut event: Event<K>,
    on_change: impl Fn(Option<&K>, Option<&K>),
) {
    if let Event::Apply(object) | Event::InitApply(object) = &mut event {
        object.meta_mut().managed_fields = None;
        object.trim();
    }
    let stored = |object: &K| watch.store.get(&ObjectRef::from_obj(object));
    let write = || watch.writer.lock().apply_watcher_event(&event);
    match &event {
        Event::Apply(object) => {
            let before = stored(object);
            write();
            on_change(before.as_deref(), Some(object));
        }
        Event::Delete(object) => {
            write();
            on_change(Some(object), None);
        }
        // A list reaches the store only when it is complete.
        Event::Init | Event::InitApply(_) => write(),
        Event::InitDone => {
            let earlier = watch.store.state();
            write();
            watch.is_listed.store(true, Ordering::Relaxed);
            report_differences(earlier, watch.store.state(), on_change);
        }
    }
}

/// Compares two lists. Versions are not compared, since a restored etcd hands them out again.
fn report_differences<K: Watched>(
    earlier: Vec<Arc<K>>,
    listed: Vec<Arc<K>>,
    on_change: impl Fn(Option<&K>, Option<&K>),
) {
    let key = |object: &K| (object.namespace(), object.name_any());
    let mut earlier: HashMap<_, _> = earlier.into_iter().map(|it| (key(&it), it)).collect();
    for object in listed {
        on_change(earlier.remove(&key(&object)).as_deref(), Some(&object));
    }
    for gone in earlier.values() {
        on_change(Some(gone), None);
    }
}

/// Follows the PacemakerCluster, whose CRD may appear later or change its version. While the watch
/// fails the last sample stays, and ages.
async fn follow_pacemaker(client: KubeClient, cache: Arc<Cache>, metrics: Metrics) {
    let mut backoff = Backoff::new("pacemakerclusters", None);
    loop {
        let error = match client.discover(pacemaker::KIND).await {
            Ok(resource) => {
                let mut listed = None;
                let set_sample = |sample| wake::sample_arrived(&cache, sample);
                let report = |event: Event<PacemakerCluster>| match event {
                    Event::Init => listed = None,
                    Event::InitApply(object) => listed = object.view().ok(),
                    Event::InitDone => set_sample(listed.take()),
                    Event::Apply(object) => set_sample(object.view().ok()),
                    Event::Delete(_) => set_sample(None),
                };
                let Err(error) = client.foreign(&resource, None).follow(report).await;
                error
            }
            Err(Error::NotServed) => {
                wake::sample_arrived(&cache, None);
                sleep(MAX_BACKOFF).await;
                continue;
            }
            Err(error) => error,
        };
        backoff.wait_after(&metrics, &error).await;
    }
}

/// The waits between one watch's failures.
struct Backoff {
    plural: String,
    namespace: Option<String>,
    tried_at: Instant,
    /// `None` until a failure.
    delays: Option<ExponentialBackoff>,
}

impl Backoff {
    fn new(plural: &str, namespace: Option<&str>) -> Self {
        Self {
            plural: plural.into(),
            namespace: namespace.map(String::from),
            tried_at: clock::instant(),
            delays: None,
        }
    }

    /// Counts the failure, logs it if it is the first in a row, and waits. A list that succeeds does
    /// not end the row, or a watch that always fails after it would never slow.
    async fn wait_after(&mut self, metrics: &Metrics, error: &Error) {
        metrics.error(ErrorSource::Watch);
        if clock::since(self.tried_at) >= RECOVERED_AFTER {
            self.delays = None;
        }
        let delays = self.delays.get_or_insert_with(|| {
            let namespace = self.namespace.as_deref();
            tracing::warn!(%error, namespace, "the watch on {} failed, and is being retried", self.plural);
            ExponentialBuilder::new()
                .with_min_delay(MIN_BACKOFF)
                .with_max_delay(MAX_BACKOFF)
                .with_jitter()
                .without_max_times()
                .build()
        });
        sleep(delays.next().unwrap_or(MAX_BACKOFF)).await;
        self.tried_at = clock::instant();
    }
}
