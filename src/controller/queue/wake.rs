//! From what a watch has shown to the reconciles that it concerns, as `plan::wake` tells them.

use std::sync::atomic::Ordering;

use k8s_openapi::api::core::v1::Node;
use kube::{Resource, ResourceExt};

use super::cache::{self, CachedLedger, CachedRemediation};
use super::scheduler::Queue;
use crate::api::SiteId;
use crate::api::names::PAUSED;
use crate::clock;
use crate::controller::Controller;
use crate::kubernetes::MetadataExt;
use crate::observe::remediation;
use crate::pacemaker::View;
use crate::plan::Reason;
use crate::plan::remediation::wake::{self, Change};
use crate::platform::node;
use crate::text::Message;

/// A change of the status or the finalizers wakes nobody, or replicas would wake each other for ever.
pub fn remediation_changed(
    controller: &Controller,
    queue: &Queue,
    before: Option<&CachedRemediation>,
    after: Option<&CachedRemediation>,
) {
    let scheduler = &controller.scheduler;
    let Some(after) = after else {
        if let Some(gone) = before {
            scheduler.forget(&gone.namespaced_name());
            // Its incident may be open still.
            controller.cache.local_changes.send_replace(());
        }
        return;
    };
    let status = cache::status(after);
    let summary = remediation::summary(after, status, controller.observer.namespaces());
    let hold = status.and_then(|status| Reason::from_name(&status.hold()?.reason));
    let mut index = scheduler.index.lock();
    index.insert(summary, hold, queue);
    if before.is_none_or(|before| has_metadata_changed(before, after)) {
        index.wake(&after.namespaced_name());
    }
}

/// A change of the spec counts, by its generation.
fn has_metadata_changed(before: &CachedRemediation, after: &CachedRemediation) -> bool {
    let mut metadata = after.meta().clone();
    metadata.resource_version = before.resource_version();
    metadata.finalizers = before.meta().finalizers.clone();
    metadata != *before.meta()
}

pub fn ledger_changed(
    controller: &Controller,
    before: Option<&CachedLedger>,
    after: Option<&CachedLedger>,
) {
    let Some(site) = after.or(before).and_then(|it| controller.cache.site_of(it)) else {
        return;
    };
    let outline = |it: &CachedLedger| (it.uid(), it.has_annotation(PAUSED), it.0.is_ok());
    if before.map(outline) != after.map(outline) {
        if let Some(Err(error)) = after.map(|it| &it.0) {
            let error = Message::new(error.to_string());
            tracing::warn!(%error, ledger = %site.ledger, "a ledger is unreadable");
        }
        let is_paused = |it: Option<&CachedLedger>| it.is_some_and(|it| it.has_annotation(PAUSED));
        if site.remote && is_paused(before) != is_paused(after) {
            controller.cache.pause_changes.lock().insert(site.clone());
        }
        if !site.remote {
            // The Nodes' records must learn of a pause, and a new ledger must get its pause back.
            controller.cache.local_changes.send_replace(());
            controller.cache.pair_changed.notify_one();
        }
        expire_shared_reads(controller, &site);
        let index = controller.scheduler.index.lock();
        return index.wake_site(&site, Change::Ledger);
    }
    let (Some(Ok(before)), Some(Ok(after))) = (before.map(|it| &it.0), after.map(|it| &it.0))
    else {
        return;
    };
    let [before, after] = [&before.status, &after.status];
    let changes = wake::record_changes(before, after);
    if changes.is_empty() {
        return;
    }
    expire_shared_reads(controller, &site);
    let records = after.nodes.iter().filter(|(_, it)| it.is_pacemakers());
    let pair: Vec<&str> = records.map(|(name, _)| name.as_str()).collect();
    if wake::has_lock_changed(before, after) {
        wake_for(controller, &site, &pair, Change::Site);
    } else if changes.iter().any(|(node, _)| pair.contains(node)) {
        wake_for(controller, &site, &pair, Change::Pair);
    }
    for (node, change) in changes {
        wake_for(controller, &site, &[node], change);
    }
}

/// Heartbeats wake nobody.
pub fn node_changed(controller: &Controller, before: Option<&Node>, after: Option<&Node>) {
    let name = after.or(before).map(Node::name_any).unwrap_or_default();
    let [before, after] = [before, after].map(|it| it.map(node::facts));
    if before == after {
        return;
    }
    controller.cache.local_changes.send_replace(());
    let site = controller.local_site();
    wake_for(controller, &site, &[&name], Change::Node);
    let sample = controller.cache.sample.lock().clone();
    if let Some(view) = sample.as_ref().filter(|view| view.node(&name).is_some()) {
        if wake::has_state_changed(before, after) {
            controller.cache.pair_changed.notify_one();
        }
        wake_for(controller, &site, &names(view), Change::Pair);
    }
}

/// Caches the sample, which is `None` if there is no readable one.
pub fn sample_arrived(controller: &Controller, sample: Option<View>) {
    controller
        .cache
        .is_sample_listed
        .store(true, Ordering::Relaxed);
    let before = std::mem::replace(&mut *controller.cache.sample.lock(), sample.clone());
    if let (Some(before), Some(sample)) = (&before, &sample)
        && sample.sampled_at > before.sampled_at
    {
        *controller.cache.sample_delivery.lock() = Some((sample.sampled_at, clock::uptime()));
    }
    let Some(change) = wake::sample_change(before.as_ref(), sample.as_ref()) else {
        return;
    };
    controller.cache.local_changes.send_replace(());
    if change != Change::SampleDate {
        controller.cache.pair_changed.notify_one();
    }
    let pair = sample.as_ref().or(before.as_ref()).map(names);
    let site = controller.local_site();
    wake_for(controller, &site, &pair.unwrap_or_default(), change);
}

/// Wakes the remediations of these nodes. A change of the site wakes the others too, unless they
/// are a crowd.
fn wake_for(controller: &Controller, site: &SiteId, nodes: &[&str], change: Change) {
    let index = controller.scheduler.index.lock();
    if change == Change::Site && !index.is_crowded(site) {
        return index.wake_site(site, change);
    }
    for node in nodes {
        index.wake_node(site, node, change);
    }
}

fn expire_shared_reads(controller: &Controller, site: &SiteId) {
    controller.observer.sites.get(site).shared.expire();
}

fn names(view: &View) -> Vec<&str> {
    view.nodes.iter().map(|node| node.name.as_str()).collect()
}
