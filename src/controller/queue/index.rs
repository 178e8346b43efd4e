//! The remediations by site and node, so that the work for one change does not grow with the number of
//! remediations that it does not concern.

use std::collections::{BTreeSet, HashMap};

use futures::channel::mpsc::UnboundedSender;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::ObjectRef;

use crate::api::{NamespacedName, SiteId, TwoNodeRemediation};
use crate::plan::Reason;
use crate::plan::facts::duplicate::{self, RemediationSummary, is_finished_drill};
use crate::plan::remediation::wake::{Change, MAX_UNCROWDED};

/// A remediation, or only its metadata if the rest is unreadable. One such object must not stop the
/// watch; its reconcile says what is wrong with it.
pub type CachedRemediation = DeserializeGuard<TwoNodeRemediation>;
/// Asks one namespace's scheduler for a reconcile.
pub type Queue = UnboundedSender<ObjectRef<CachedRemediation>>;

/// An object's key in a store or a queue.
pub fn object_ref<K: kube::Resource<DynamicType = ()>>(name: &NamespacedName) -> ObjectRef<K> {
    ObjectRef::new(&name.name).within(&name.namespace)
}

/// Every remediation that the watches show.
#[derive(Default)]
pub struct Index {
    entries: HashMap<NamespacedName, Entry>,
    /// The names of the entries, sorted by site and then by node.
    places: BTreeSet<Place>,
}

type Place = (SiteId, Option<String>, NamespacedName);

fn place(entry: &Entry) -> Place {
    let it = &entry.summary;
    (it.site.clone(), it.node.clone(), it.name.clone())
}

#[derive(Clone)]
struct Entry {
    summary: RemediationSummary,
    /// A read of the Machine has confirmed the site, which was guessed from a label at first.
    is_located: bool,
    hold: Option<Reason>,
    queue: Queue,
}

impl Index {
    /// Adds or updates a remediation. A drill that is no longer finished is woken, because no timer
    /// is set for a finished one.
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

    /// Records the site that a read has found, and the node too if the watch has not shown one.
    pub fn locate(&mut self, name: &NamespacedName, site: &SiteId, node: &str) {
        if let Some(mut entry) = self.entries.get(name).cloned() {
            entry.summary.site = site.clone();
            entry.summary.node.get_or_insert_with(|| node.into());
            entry.is_located = true;
            self.replace(name, Some(entry));
        }
    }

    pub fn summary(&self, name: &NamespacedName) -> Option<RemediationSummary> {
        self.entries.get(name).map(|entry| entry.summary.clone())
    }

    pub fn all(&self) -> Vec<RemediationSummary> {
        self.entries.values().map(|it| it.summary.clone()).collect()
    }

    /// The remediations of one node.
    pub fn related(&self, site: &SiteId, node: &str) -> Vec<RemediationSummary> {
        let entries = self.entries_of(site, Some(node));
        entries.map(|entry| entry.summary.clone()).collect()
    }

    /// The remediation that is acted on for this node.
    pub fn active(&self, site: &SiteId, node: &str) -> Option<NamespacedName> {
        let related = self.related(site, node);
        duplicate::active(&related, site, node).map(|it| it.name.clone())
    }

    pub fn is_crowded(&self, site: &SiteId) -> bool {
        self.entries_of(site, None).nth(MAX_UNCROWDED).is_some()
    }

    pub fn wake(&self, name: &NamespacedName) {
        if let Some(entry) = self.entries.get(name) {
            let _ = entry.queue.unbounded_send(object_ref(name));
        }
    }

    /// Wakes the remediations that a change concerns: those of one node, or else of the whole site.
    pub fn wake_for(&self, site: &SiteId, node: Option<&str>, change: Change) {
        for entry in self.entries_of(site, node) {
            if change.concerns(&entry.summary, entry.hold) {
                self.wake(&entry.summary.name);
            }
        }
    }

    /// The entries of one node, or else of the whole site.
    fn entries_of(&self, site: &SiteId, node: Option<&str>) -> impl Iterator<Item = &Entry> {
        let first: Place = (site.clone(), node.map(String::from), Default::default());
        self.places
            .range(first..)
            .take_while(move |it| it.0 == *site && (node.is_none() || it.1.as_deref() == node))
            .filter_map(|(_, _, name)| self.entries.get(name))
    }

    /// Sets or removes an entry, and wakes any duplicate that was waiting for it to step aside.
    fn replace(&mut self, name: &NamespacedName, entry: Option<Entry>) {
        let old_place = self.entries.remove(name).as_ref().map(place);
        if let Some(old_place) = &old_place {
            self.places.remove(old_place);
        }
        if let Some(entry) = entry {
            self.places.insert(place(&entry));
            self.entries.insert(name.clone(), entry);
        }
        if let Some((site, Some(node), _)) = &old_place
            && let Some(active) = self.active(site, node)
            && active != *name
            && self.entries[&active].hold == Some(Reason::Duplicate)
        {
            self.wake(&active);
        }
    }
}
