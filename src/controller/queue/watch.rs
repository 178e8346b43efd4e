//! The watches, which keep the cache current and schedule reconciles. Each is a task with its own
//! back-off, so one that fails delays no other.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Debug;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::cache::{Cache, CachedLedger, WatchStore};
use super::index::CachedRemediation;
use super::scheduler::{Requeue, Scheduler};
use super::turns::Turns;
use super::wake;
use crate::api::NamespacedName;
use crate::api::names::MACHINE_API_NAMESPACE;
use crate::clock;
use crate::kubernetes::{BoundedApi, Error, KubeClient, MetadataExt};
use crate::observe::Observer;
use crate::observe::pacemaker::{self, PacemakerCluster};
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
            (ledger.history, ledger.pauses) = (Vec::new(), Vec::new());
            let now = clock::wall();
            let incidents = &mut ledger.incidents;
            incidents
                .retain(|it| it.is_open() || it.inquiry.is_some() || it.is_recent_failure(now));
            incidents.shrink_to_fit();
            for incident in incidents {
                incident.entries.retain(|it| it.is_current_wait());
                incident.entries.shrink_to_fit();
                (incident.cause, incident.host, incident.baseline) = (None, None, None);
            }
            for (name, record) in &mut ledger.nodes {
                if record.reset_obstacle(name).is_none() {
                    record.hardware = None;
                }
            }
        }
    }
}

/// Starts every watch, and has `reconciler` called for the remediations that they show.
pub fn start<S: Default + 'static>(
    observer: &Arc<Observer>,
    cache: &Arc<Cache>,
    metrics: &Metrics,
    reconciler: impl AsyncFn(&NamespacedName, &mut S) -> Requeue + 'static,
) {
    let client = &observer.management;
    let scheduler = Rc::new(Scheduler {
        reconciler,
        turns: Turns::new(observer.clone(), cache.clone()),
        metrics: metrics.clone(),
        states: Default::default(),
    });
    for watch in &cache.remediations {
        let api = client.scoped(watch.namespace.as_deref());
        let scheduler = scheduler.clone();
        let queue = scheduler.clone().start(watch.store.clone());
        spawn(cache, metrics, watch, api, move |cache, before, after| {
            if let (Some(gone), None) = (before, after) {
                let name = gone.namespaced_name();
                scheduler.states.borrow_mut().remove(&name);
            }
            wake::remediation_changed(cache, &queue, before, after);
        });
    }
    for watch in &cache.ledgers {
        let api = client.scoped(watch.namespace.as_deref());
        spawn(cache, metrics, watch, api, wake::ledger_changed);
    }
    let (client, cache, metrics) = (client.clone(), cache.clone(), metrics.clone());
    spawn_local(async move {
        tokio::join!(
            follow_nodes(&client, &cache, &metrics),
            follow_pacemaker(&client, &cache, &metrics)
        )
    });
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
        let on_change = |before: Option<&K>, after: Option<&K>| on_change(&cache, before, after);
        keep_trying(&metrics, &K::plural(&()), namespace, async || {
            let Err(error) = api.follow(|event| apply(&watch, event, on_change)).await;
            // A default namespace that we have no rights in must not keep us from being ready.
            if error.is_forbidden() && namespace == Some(MACHINE_API_NAMESPACE) {
                watch.is_listed.store(true, Ordering::Relaxed);
            }
            error
        })
        .await;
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
    mut listed: Vec<Arc<K>>,
    on_change: impl Fn(Option<&K>, Option<&K>),
) {
    let key = |object: &K| (object.namespace(), object.name_any());
    // The store's order differs from one process to the next, so no run could be repeated.
    listed.sort_by_cached_key(|it| key(it));
    let mut earlier: HashMap<_, _> = earlier.into_iter().map(|it| (key(&it), it)).collect();
    for object in listed {
        on_change(earlier.remove(&key(&object)).as_deref(), Some(&object));
    }
    for gone in earlier.values() {
        on_change(Some(gone), None);
    }
}

/// Follows the Nodes, of which only the facts are kept.
async fn follow_nodes(client: &KubeClient, cache: &Cache, metrics: &Metrics) {
    keep_trying(metrics, "nodes", None, async || {
        let mut unlisted = BTreeSet::new();
        let report = |event: Event<Node>| match event {
            Event::Init => unlisted = BTreeSet::from_iter(cache.node_names()),
            Event::InitApply(node) | Event::Apply(node) => {
                unlisted.remove(&node.name_any());
                wake::node_changed(cache, &node.name_any(), Some(&node));
            }
            Event::Delete(node) => wake::node_changed(cache, &node.name_any(), None),
            Event::InitDone => {
                unlisted
                    .iter()
                    .for_each(|name| wake::node_changed(cache, name, None));
                cache.are_nodes_listed.store(true, Ordering::Relaxed);
            }
        };
        let Err(error) = client.all().follow(report).await;
        error
    })
    .await;
}

/// Follows the PacemakerCluster, whose CRD may appear later or change its version. While the watch
/// fails the last sample stays, and ages.
async fn follow_pacemaker(client: &KubeClient, cache: &Cache, metrics: &Metrics) {
    let set_sample = |sample| wake::sample_arrived(cache, sample);
    keep_trying(metrics, "pacemakerclusters", None, async || {
        let resource = loop {
            match client.discover(pacemaker::KIND).await {
                Ok(resource) => break resource,
                Err(Error::NotServed) => set_sample(None),
                Err(error) => return error,
            }
            sleep(MAX_BACKOFF).await;
        };
        let mut listed = None;
        let report = |event: Event<PacemakerCluster>| match event {
            Event::Init => listed = None,
            Event::InitApply(object) => listed = object.view().ok(),
            Event::InitDone => set_sample(listed.take()),
            Event::Apply(object) => set_sample(object.view().ok()),
            Event::Delete(_) => set_sample(None),
        };
        let Err(error) = client.foreign(&resource, None).follow(report).await;
        error
    })
    .await;
}

/// Starts a watch again whenever it fails, after a growing pause. Each failure is counted, and the first
/// in a row is logged. A list that succeeds does not end the row, or a watch that always fails after its
/// list would never slow down.
async fn keep_trying(
    metrics: &Metrics,
    plural: &str,
    namespace: Option<&str>,
    watch: impl AsyncFn() -> Error,
) {
    let mut pause = MIN_BACKOFF;
    loop {
        let began = clock::instant();
        let error = watch().await;
        metrics.error(ErrorSource::Watch);
        if pause == MIN_BACKOFF || clock::since(began) >= RECOVERED_AFTER {
            pause = MIN_BACKOFF;
            tracing::warn!(%error, namespace, "the watch on {plural} failed, and is being retried");
        }
        sleep(pause.mul_f64(1.0 + fastrand::f64())).await;
        pause = MAX_BACKOFF.min(pause * 2);
    }
}
