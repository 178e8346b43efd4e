//! Keeps the cache current. Each watch backs off by itself, so one that fails delays no other.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Controller, worker};
use crate::api::ledger::{Ledger, ObjectRef};
use crate::api::names::MACHINE_API_NAMESPACE;
use crate::api::status::Status;
use crate::kubernetes::{Error, Meta, Resource, kinds, resources};
use crate::observe::node::Node;
use crate::observe::site::SiteId;
use crate::pacemaker;
use crate::sync::Locked;
use crate::telemetry::ErrorSource;

/// A watch that has gone silent is noticed five seconds after this.
const WATCH_SECONDS: u32 = 20;
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

enum Change {
    Applied(Value),
    Deleted(ObjectRef),
    /// The namespace has been listed, or may not be.
    Settled(String),
}

#[derive(Deserialize)]
struct Watched<S> {
    metadata: Meta,
    status: Option<S>,
}

type Handler = fn(&Arc<Controller>, Change);

pub fn start(controller: &Arc<Controller>) {
    let namespaces = controller.unlisted.locked().clone();
    let spawn = |resource: &'static Resource, namespace: &str, handler: Handler| {
        let (controller, namespace) = (controller.clone(), namespace.to_owned());
        tokio::spawn(
            async move { follow(&controller, resource, &namespace, handler, false).await },
        );
    };
    for namespace in &namespaces {
        spawn(&resources::REMEDIATIONS, namespace, on_remediation);
        spawn(&resources::LEDGERS, namespace, on_ledger);
    }
    let own = controller.observer.namespace.as_str();
    if !namespaces.contains(own) && !namespaces.contains("") {
        spawn(&resources::LEDGERS, own, on_ledger);
    }
    spawn(&resources::NODES, "", on_node);
    tokio::spawn(follow_pacemaker(controller.clone()));
}

/// The CRD may appear later, or change its version.
async fn follow_pacemaker(controller: Arc<Controller>) {
    loop {
        match controller.home().discover(kinds::PACEMAKER_CLUSTER).await {
            Ok(resource) => follow(&controller, &resource, "", on_sample, true).await,
            Err(Error::NotServed) => controller.cache.put_sample(None),
            Err(error) => tracing::debug!(%error, "cannot discover PacemakerCluster"),
        }
        tokio::time::sleep(LONGEST_BACKOFF).await;
    }
}

async fn follow(
    controller: &Arc<Controller>,
    resource: &Resource,
    namespace: &str,
    handler: Handler,
    stop_on_error: bool,
) {
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_delay(LONGEST_BACKOFF)
        .with_jitter()
        .without_max_times();
    let mut pauses = None;
    let (mut known, mut relisted) = (BTreeSet::new(), BTreeSet::new());
    let config = watcher::Config::default()
        .timeout(WATCH_SECONDS)
        .page_size(100);
    let mut events = watcher::watcher(dynamic_api(controller, resource, namespace), config).boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => relisted.clear(),
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                pauses = None;
                known.insert(reference(&object));
                relisted.insert(reference(&object));
                handler(
                    controller,
                    Change::Applied(serde_json::to_value(object).unwrap_or_default()),
                );
            }
            Ok(Event::Delete(object)) => {
                known.remove(&reference(&object));
                relisted.remove(&reference(&object));
                handler(controller, Change::Deleted(reference(&object)));
            }
            Ok(Event::InitDone) => {
                pauses = None;
                for gone in known.extract_if(.., |name| !relisted.contains(name)) {
                    handler(controller, Change::Deleted(gone));
                }
                handler(controller, Change::Settled(namespace.into()));
            }
            Err(error) => {
                controller.metrics.error(ErrorSource::Watch);
                if pauses.is_none() {
                    tracing::warn!(%error, namespace, "the watch on {} failed, and is being retried", resource.plural);
                }
                if is_forbidden(&error) && namespace == MACHINE_API_NAMESPACE {
                    handler(controller, Change::Settled(namespace.into()));
                }
                if stop_on_error {
                    return;
                }
                tokio::time::sleep(
                    pauses
                        .get_or_insert_with(|| backoff.build())
                        .next()
                        .unwrap_or(LONGEST_BACKOFF),
                )
                .await;
            }
        }
    }
}

fn on_remediation(controller: &Arc<Controller>, change: Change) {
    match change {
        Change::Applied(object) => {
            // Only the metadata must be readable here. The pass says what is wrong with the rest.
            let Some(Watched::<Value> { metadata, status }) = parse(object) else {
                return;
            };
            let (name, status) = (
                metadata.reference(),
                status.and_then(parse::<Status>).unwrap_or_default(),
            );
            if let Some(wake) =
                controller
                    .cache
                    .put_remediation(metadata, status, &controller.observer.namespace)
            {
                tokio::spawn(worker::run(controller.clone(), name, wake));
            }
        }
        Change::Deleted(name) => controller.cache.remove_remediation(&name),
        Change::Settled(namespace) => {
            controller.unlisted.locked().remove(&namespace);
        }
    }
}

fn on_ledger(controller: &Arc<Controller>, change: Change) {
    match change {
        Change::Applied(object) => {
            let Some(Watched::<Ledger> { metadata, status }) = parse(object) else {
                return;
            };
            let site = SiteId {
                ledger: metadata.reference(),
                remote: metadata.owner(kinds::CAPI_CLUSTER).is_some(),
            };
            // Any other belongs to another installation.
            if site.remote || site == controller.local_site() {
                controller
                    .cache
                    .put_ledger(site, status.unwrap_or_default());
            }
        }
        Change::Deleted(name) => controller.cache.remove_ledger(&name),
        Change::Settled(_) => {}
    }
}

fn on_node(controller: &Arc<Controller>, change: Change) {
    match change {
        Change::Applied(object) => parse::<Node>(object)
            .into_iter()
            .for_each(|node| controller.cache.put_node(node.facts())),
        Change::Deleted(node) => controller.cache.remove_node(&node.name),
        Change::Settled(_) => {}
    }
}

fn on_sample(controller: &Arc<Controller>, change: Change) {
    match change {
        Change::Applied(object) => controller.cache.put_sample(pacemaker::read(&object).ok()),
        Change::Deleted(_) => controller.cache.put_sample(None),
        Change::Settled(_) => {}
    }
}

fn parse<T: DeserializeOwned>(object: Value) -> Option<T> {
    serde_json::from_value(object)
        .inspect_err(|error| tracing::warn!(%error, "a watched object is unreadable"))
        .ok()
}

fn reference(object: &DynamicObject) -> ObjectRef {
    ObjectRef::new(
        object.metadata.namespace.clone().unwrap_or_default(),
        object.metadata.name.clone().unwrap_or_default(),
    )
}

fn dynamic_api(
    controller: &Controller,
    resource: &Resource,
    namespace: &str,
) -> Api<DynamicObject> {
    let (group, version) = resource
        .api_version
        .split_once('/')
        .unwrap_or(("", &resource.api_version));
    let resource = ApiResource {
        group: group.into(),
        version: version.into(),
        api_version: resource.api_version.to_string(),
        kind: String::new(),
        plural: resource.plural.to_string(),
    };
    let client = controller.home().client();
    if namespace.is_empty() {
        Api::all_with(client, &resource)
    } else {
        Api::namespaced_with(client, namespace, &resource)
    }
}

/// A default namespace that this installation has no rights in must not keep it from being ready.
fn is_forbidden(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 403)
}
