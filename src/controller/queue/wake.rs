//! From what a watch has shown to the reconciles that it concerns, as `plan::wake` tells them.

use std::sync::atomic::Ordering;

use k8s_openapi::api::core::v1::Node;
use kube::{Resource, ResourceExt};

use super::cache::{self, Cache, CachedLedger};
use super::index::{CachedRemediation, Queue};
use crate::api::SiteId;
use crate::api::names::PROBE_REQUEST;
use crate::clock;
use crate::kubernetes::MetadataExt;
use crate::observe::remediation;
use crate::pacemaker::View;
use crate::plan::remediation::wake::{self, Change};
use crate::platform::{ledger, node};
use crate::text::Message;

/// A change of the status or the finalizers wakes nobody, or replicas would wake each other for ever.
pub fn remediation_changed(
    cache: &Cache,
    queue: &Queue,
    before: Option<&CachedRemediation>,
    after: Option<&CachedRemediation>,
) {
    let Some(after) = after else {
        if let Some(gone) = before {
            cache.index.lock().remove(&gone.namespaced_name());
            // Its incident may be open still.
            cache.local_changes.send_replace(());
        }
        return;
    };
    let status = cache::status(after);
    let summary = remediation::summary(after, status, &cache.namespaces);
    let hold = status.and_then(|status| status.hold()?.reason.parse().ok());
    let mut index = cache.index.lock();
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

pub fn ledger_changed(cache: &Cache, before: Option<&CachedLedger>, after: Option<&CachedLedger>) {
    let Some(site) = after.or(before).and_then(|it| cache.site_of(it)) else {
        return;
    };
    let request = |it: &CachedLedger| it.annotation(PROBE_REQUEST).map(String::from);
    if let Some(Ok(ledger)) = after.map(|it| &it.0)
        && before.and_then(request) != after.and_then(request)
        && let Some(request) = ledger.unanswered_probe_request()
        && site.remote
    {
        cache.probe_requests.lock().insert(site.clone(), request);
    }
    let outline = |it: &CachedLedger| {
        (
            it.uid(),
            it.0.as_ref().ok().map(|it| ledger::facts(Some(it))),
        )
    };
    if before.map(outline) != after.map(outline) {
        if let Some(Err(error)) = after.map(|it| &it.0) {
            let error = Message::new(error.to_string());
            tracing::warn!(%error, ledger = %site.ledger, "a ledger is unreadable");
        }
        if !site.remote {
            // The Nodes' records must learn of a pause, and a new ledger must get its pause back.
            cache.local_changes.send_replace(());
            cache.pair_changed.notify_one();
        }
        let index = cache.index.lock();
        return index.wake_for(&site, None, Change::Ledger);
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
    let records = after.nodes.iter().filter(|(_, it)| it.is_pacemaker_node());
    let pair: Vec<&str> = records.map(|(name, _)| name.as_str()).collect();
    if wake::has_lock_changed(before, after) {
        wake_for(cache, &site, &pair, Change::Site);
    } else if changes.iter().any(|(node, _)| pair.contains(node)) {
        wake_for(cache, &site, &pair, Change::Pair);
    }
    for (node, change) in changes {
        wake_for(cache, &site, &[node], change);
    }
}

/// Heartbeats wake nobody.
pub fn node_changed(cache: &Cache, name: &str, after: Option<&Node>) {
    let after = after.map(node::facts);
    let before = match &after {
        Some(facts) => cache.node_facts.lock().insert(name.into(), facts.clone()),
        None => cache.node_facts.lock().remove(name),
    };
    if before == after {
        return;
    }
    cache.local_changes.send_replace(());
    let site = cache.local_site();
    wake_for(cache, &site, &[name], Change::Node);
    let sample = cache.sample.lock().clone();
    if let Some(view) = sample.as_ref().filter(|view| view.node(name).is_some()) {
        if wake::has_state_changed(before, after) {
            cache.pair_changed.notify_one();
        }
        wake_for(cache, &site, &names(view), Change::Pair);
    }
}

/// Caches the sample, which is `None` if there is no readable one.
pub fn sample_arrived(cache: &Cache, sample: Option<View>) {
    cache.is_sample_listed.store(true, Ordering::Relaxed);
    let before = std::mem::replace(&mut *cache.sample.lock(), sample.clone());
    if let (Some(before), Some(sample)) = (&before, &sample)
        && sample.sampled_at > before.sampled_at
    {
        *cache.sample_delivery.lock() = Some((sample.sampled_at, clock::uptime()));
    }
    let Some(change) = wake::sample_change(before.as_ref(), sample.as_ref()) else {
        return;
    };
    cache.local_changes.send_replace(());
    if change != Change::SampleDate {
        cache.pair_changed.notify_one();
    }
    let pair = sample.as_ref().or(before.as_ref()).map(names);
    let site = cache.local_site();
    wake_for(cache, &site, &pair.unwrap_or_default(), change);
}

/// Wakes the remediations of these nodes. A change of the site wakes the others too, unless they
/// are a crowd.
fn wake_for(cache: &Cache, site: &SiteId, nodes: &[&str], change: Change) {
    let index = cache.index.lock();
    if change == Change::Site && !index.is_crowded(site) {
        return index.wake_for(site, None, change);
    }
    for node in nodes {
        index.wake_for(site, Some(node), change);
    }
}

fn names(view: &View) -> Vec<&str> {
    view.nodes.iter().map(|node| node.name.as_str()).collect()
}
