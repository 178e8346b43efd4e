//! The watches, which keep the cache current and schedule reconciles. Each is a task with its own
//! back-off, so one that fails delays no other.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Node;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use super::cache::{CachedLedger, CachedRemediation, WatchStore};
use super::{Controller, scheduler};
use crate::api::ledger::{Lease, Ledger};
use crate::kubernetes::{Error, MetadataExt};
use crate::observe::pacemaker::{self, PacemakerCluster};
use crate::pacemaker::View;
use crate::platform::node;
use crate::platform::openshift::MACHINE_API_NAMESPACE;
use crate::telemetry::ErrorSource;

/// A watch that has gone silent is noticed five seconds after this.
const WATCH_SECONDS: u32 = 20;
const MIN_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// A kind that is kept in a store.
trait Watched:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
    /// Drops what no reader of the store needs.
    fn trim(&mut self) {}

    /// Whether the difference could change a decision.
    fn differs_from(&self, before: &Self) -> bool;
}

/// Ignores a remediation's status and finalizers: replicas must not wake each other for ever.
impl Watched for CachedRemediation {
    fn differs_from(&self, before: &Self) -> bool {
        let [mut now, before] = [self, before].map(|it| it.meta().clone());
        now.resource_version = before.resource_version.clone();
        now.finalizers = before.finalizers.clone();
        now != before
    }
}

/// Ignores the renewals of leases.
impl Watched for CachedLedger {
    fn trim(&mut self) {
        if let Ok(object) = &mut self.0 {
            object.status.history = Vec::new();
        }
    }

    fn differs_from(&self, before: &Self) -> bool {
        let without_leases = |cached: &Self| -> Option<Ledger> {
            let mut ledger = cached.0.as_ref().ok()?.status.clone();
            for owed in ledger.nodes.values_mut().flat_map(|it| &mut it.owed) {
                owed.lease = Lease::default();
            }
            Some(ledger)
        };
        without_leases(self) != without_leases(before)
    }
}

/// Ignores heartbeats.
impl Watched for Node {
    fn trim(&mut self) {
        if let Some(status) = &mut self.status {
            status.images = None;
        }
    }

    fn differs_from(&self, before: &Self) -> bool {
        node::facts(self) != node::facts(before)
    }
}

/// Starts every watch, and the reconciles of each watched namespace.
pub fn start(controller: &Arc<Controller>) {
    let client = controller.management();
    for watch in &controller.cache.remediations {
        let api = client.scoped(watch.namespace.as_deref()).into_inner();
        let store = watch.store.clone();
        let queue = scheduler::start(controller, store.clone());
        spawn(controller, watch, api, move |controller, remediation| {
            let reference = ObjectRef::from_obj(remediation);
            if store.get(&reference).is_some() {
                let _ = queue.unbounded_send(reference);
            } else {
                controller.scheduler.forget(&remediation.namespaced_name());
            }
        });
    }
    for watch in &controller.cache.ledgers {
        let api = client.scoped(watch.namespace.as_deref()).into_inner();
        spawn(controller, watch, api, |controller, ledger| {
            if let Some(site) = controller.cache.site_of(ledger) {
                if let Err(error) = &ledger.0 {
                    tracing::warn!(%error, ledger = %site.ledger, "a ledger is unreadable");
                }
                controller.scheduler.enqueue(&site);
            }
        });
    }
    let nodes = &controller.cache.nodes;
    spawn(
        controller,
        nodes,
        client.all().into_inner(),
        |controller, _| local_change(controller),
    );
    tokio::spawn(follow_pacemaker(controller.clone()));
}

/// Keeps a store current, and calls `on_change` for each object that has come, gone or changed.
///
/// It feeds the store itself, where `reflector` would, because it needs the object as it was.
fn spawn<K: Watched>(
    controller: &Arc<Controller>,
    watch: &Arc<WatchStore<K>>,
    api: Api<K>,
    on_change: impl Fn(&Controller, &K) + Send + 'static,
) {
    let controller = controller.clone();
    let watch = watch.clone();
    let mut events = watcher(api, config())
        .modify(|object| {
            object.meta_mut().managed_fields = None;
            object.trim();
        })
        .boxed();
    // kube's `backoff` starts afresh with each list, so a list that is always refused never slows.
    let mut backoff = None;
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => watch.writer.lock().apply_watcher_event(&Event::Init),
                Ok(event) => {
                    backoff = None;
                    apply(&watch, &event, |object| on_change(&controller, object));
                }
                Err(error) => {
                    controller.metrics.error(ErrorSource::Watch);
                    let namespace = watch.namespace.as_deref();
                    if backoff.is_none() {
                        tracing::warn!(%error, namespace, "the watch on {} failed, and is being retried", K::plural(&()));
                    }
                    // A default namespace that we have no rights in must not keep us from being ready.
                    if is_forbidden(&error) && namespace == Some(MACHINE_API_NAMESPACE) {
                        watch.is_listed.store(true, Ordering::Relaxed);
                    }
                    let delay = backoff.get_or_insert_with(delays).next();
                    sleep(delay.unwrap_or(MAX_BACKOFF)).await;
                }
            }
        }
    });
}

/// Applies an event to the store, and then reports what it changed.
fn apply<K: Watched>(watch: &WatchStore<K>, event: &Event<K>, on_change: impl Fn(&K)) {
    let stored = |object: &K| watch.store.get(&ObjectRef::from_obj(object));
    let before = match event {
        Event::Apply(object) => Vec::from_iter(stored(object)),
        // A list reaches the store only when it is complete.
        Event::InitDone => watch.store.state(),
        Event::Init | Event::InitApply(_) | Event::Delete(_) => Vec::new(),
    };
    watch.writer.lock().apply_watcher_event(event);
    match event {
        Event::Apply(object) if before.iter().any(|it| !object.differs_from(it)) => {}
        Event::Apply(object) | Event::Delete(object) => on_change(object),
        Event::InitDone => {
            watch.is_listed.store(true, Ordering::Relaxed);
            let gone = before.into_iter().filter(|it| stored(it).is_none());
            gone.chain(watch.store.state())
                .for_each(|it| on_change(&it));
        }
        Event::Init | Event::InitApply(_) => {}
    }
}

/// Follows the PacemakerCluster, whose CRD may appear later or change its version.
async fn follow_pacemaker(controller: Arc<Controller>) {
    let client = controller.management();
    loop {
        match client.discover(pacemaker::KIND).await {
            Ok(resource) => {
                let api = client.foreign(&resource, None).into_inner();
                if let Err(error) = watch_pacemaker(&controller, api).await {
                    controller.metrics.error(ErrorSource::Watch);
                    tracing::warn!(%error, "the watch on pacemakerclusters failed, and is being retried");
                }
            }
            Err(Error::NotServed) => set_sample(&controller, None),
            Err(error) => tracing::debug!(%error, "cannot discover PacemakerCluster"),
        }
        sleep(MAX_BACKOFF).await;
    }
}

/// Keeps the cached sample current until the watch fails. The last one then stays, and ages.
async fn watch_pacemaker(
    controller: &Controller,
    api: Api<PacemakerCluster>,
) -> watcher::Result<()> {
    let mut events = watcher(api, config()).boxed();
    let mut listed = None;
    while let Some(event) = events.try_next().await? {
        match event {
            Event::Init => listed = None,
            Event::InitApply(object) => listed = object.view().ok(),
            Event::InitDone => set_sample(controller, listed.take()),
            Event::Apply(object) => set_sample(controller, object.view().ok()),
            Event::Delete(_) => set_sample(controller, None),
        }
    }
    Ok(())
}

fn set_sample(controller: &Controller, sample: Option<View>) {
    *controller.cache.sample.lock() = sample;
    local_change(controller);
}

fn local_change(controller: &Controller) {
    controller.cache.local_changes.send_replace(());
    controller.scheduler.enqueue(&controller.local_site());
}

fn config() -> watcher::Config {
    let config = watcher::Config::default();
    config.timeout(WATCH_SECONDS).page_size(100)
}

fn delays() -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_min_delay(MIN_BACKOFF)
        .with_max_delay(MAX_BACKOFF)
        .with_jitter()
        .without_max_times()
        .build()
}

fn is_forbidden(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 403)
}
