//! The remediations by site and node, so that an event costs no more than those that it concerns.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::scheduler::{Queue, object_ref};
use crate::api::SiteId;
use crate::api::ledger::NamespacedName;
use crate::controller::remediation::crowd::Crowd;
use crate::plan::Reason;
use crate::plan::facts::duplicate::{self, RemediationSummary, is_finished_drill};
use crate::plan::remediation::wake::{Change, MAX_UNCROWDED};

/// Every remediation that the watches show.
#[derive(Default)]
pub struct Index {
    entries: HashMap<NamespacedName, Entry>,
    sites: HashMap<SiteId, SiteEntries>,
}

struct Entry {
    summary: RemediationSummary,
    /// A read of the Machine has confirmed the site, which was guessed from a label at first.
    is_located: bool,
    hold: Option<Reason>,
    queue: Queue,
}

#[derive(Default)]
struct SiteEntries {
    by_node: HashMap<Option<String>, BTreeSet<NamespacedName>>,
    count: usize,
    crowd: Option<Arc<Crowd>>,
}

impl Index {
    /// Adds or updates a remediation. It is woken if it is a drill that is no longer finished,
    /// since that had no requeue.
    pub fn insert(&mut self, mut summary: RemediationSummary, hold: Option<Reason>, queue: &Queue) {
        let name = summary.name.clone();
        let before = self.entries.get(&name);
        let located = before.filter(|entry| entry.is_located);
        if let Some(located) = located {
            summary.site = located.summary.site.clone();
            summary.node = summary.node.or(located.summary.node.clone());
        }
        let is_finished = |it: &RemediationSummary| is_finished_drill(it.drill, it.phase);
        let is_reopened =
            before.is_some_and(|it| is_finished(&it.summary)) && !is_finished(&summary);
        let entry = Entry {
            summary,
            is_located: located.is_some(),
            hold,
            queue: queue.clone(),
        };
        self.replace(&name, Some(entry));
        if is_reopened {
            self.wake(&name);
        }
    }

    pub fn remove(&mut self, name: &NamespacedName) {
        self.replace(name, None);
    }

    /// Records the site, and the node if the watch has not shown one, as a read has found them.
    pub fn locate(&mut self, name: &NamespacedName, site: &SiteId, node: &str) {
        let Some(entry) = self.entries.get(name) else {
            return;
        };
        let mut summary = entry.summary.clone();
        summary.site = site.clone();
        summary.node = summary.node.or(Some(node.into()));
        let entry = Entry {
            summary,
            is_located: true,
            hold: entry.hold,
            queue: entry.queue.clone(),
        };
        self.replace(name, Some(entry));
    }

    pub fn summary(&self, name: &NamespacedName) -> Option<&RemediationSummary> {
        self.entries.get(name).map(|entry| &entry.summary)
    }

    /// The remediations of one node.
    pub fn related(&self, site: &SiteId, node: &str) -> Vec<RemediationSummary> {
        let entries = self.of_node(site, node);
        entries.map(|entry| entry.summary.clone()).collect()
    }

    /// The remediation that is acted on for this node.
    pub fn active(&self, site: &SiteId, node: &str) -> Option<NamespacedName> {
        let related = self.related(site, node);
        duplicate::active(&related, site, node).map(|it| it.name.clone())
    }

    pub fn has_site(&self, site: &SiteId) -> bool {
        self.sites.contains_key(site)
    }

    pub fn is_crowded(&self, site: &SiteId) -> bool {
        let entries = self.sites.get(site);
        entries.is_some_and(|entries| entries.count > MAX_UNCROWDED)
    }

    /// The crowd that a remediation is in, if its site has one.
    pub fn crowd(&mut self, name: &NamespacedName) -> Option<Arc<Crowd>> {
        let site = self.summary(name)?.site.clone();
        if !self.is_crowded(&site) {
            return None;
        }
        let crowd = &mut self.sites.get_mut(&site)?.crowd;
        Some(crowd.get_or_insert_with(|| Crowd::new(site)).clone())
    }

    pub fn wake(&self, name: &NamespacedName) {
        if let Some(entry) = self.entries.get(name) {
            let _ = entry.queue.unbounded_send(object_ref(name));
        }
    }

    /// Wakes those of a node's remediations that the change concerns.
    pub fn wake_node(&self, site: &SiteId, node: &str, change: Change) {
        self.wake_concerned(self.of_node(site, node), change);
    }

    /// The same for all of a site's.
    pub fn wake_site(&self, site: &SiteId, change: Change) {
        let nodes = self.sites.get(site).map(|it| it.by_node.values());
        let names = nodes.into_iter().flatten().flatten();
        self.wake_concerned(names.filter_map(|name| self.entries.get(name)), change);
    }

    fn wake_concerned<'a>(&self, entries: impl Iterator<Item = &'a Entry>, change: Change) {
        for entry in entries.filter(|it| change.concerns(&it.summary, it.hold)) {
            self.wake(&entry.summary.name);
        }
    }

    fn of_node(&self, site: &SiteId, node: &str) -> impl Iterator<Item = &Entry> {
        let entries = self.sites.get(site);
        let names = entries.and_then(|it| it.by_node.get(&Some(node.to_owned())));
        let names = names.into_iter().flatten();
        names.filter_map(|name| self.entries.get(name))
    }

    /// Sets or removes an entry, and wakes the duplicate that was waiting for it to step aside.
    fn replace(&mut self, name: &NamespacedName, entry: Option<Entry>) {
        let place = |it: &Entry| (it.summary.site.clone(), it.summary.node.clone());
        let old_place = self.entries.get(name).map(place);
        let new_place = entry.as_ref().map(place);
        match entry {
            Some(entry) => self.entries.insert(name.clone(), entry),
            None => self.entries.remove(name),
        };
        if old_place != new_place {
            if let Some((site, node)) = new_place {
                let entries = self.sites.entry(site).or_default();
                entries
                    .by_node
                    .entry(node)
                    .or_default()
                    .insert(name.clone());
                entries.count += 1;
            }
            if let Some((site, node)) = &old_place {
                self.unlist(name, site, node);
            }
        }
        if let Some((site, Some(node))) = &old_place
            && let Some(active) = self.active(site, node).filter(|active| active != name)
            && self.entries[&active].hold == Some(Reason::Duplicate)
        {
            self.wake(&active);
        }
    }

    fn unlist(&mut self, name: &NamespacedName, site: &SiteId, node: &Option<String>) {
        let Some(entries) = self.sites.get_mut(site) else {
            return;
        };
        if let Some(names) = entries.by_node.get_mut(node) {
            names.remove(name);
            if names.is_empty() {
                entries.by_node.remove(node);
            }
        }
        entries.count -= 1;
        if entries.count == 0 {
            self.sites.remove(site);
        }
    }
}
