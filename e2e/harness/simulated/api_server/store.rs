//! The objects, their recent changes and the watches of them: the part that etcd plays.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::answer::Refusal;
use super::kinds::Kind;
use super::selector::Selector;

/// How many changes are kept for the watches that start in the past.
const KEPT_CHANGES: usize = 2000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

/// One revision of an object.
#[derive(Debug)]
pub struct Object {
    pub value: Value,
    json: OnceLock<String>,
}

impl Object {
    pub fn new(value: Value) -> Arc<Self> {
        let json = OnceLock::new();
        Arc::new(Self { value, json })
    }

    pub fn json(&self) -> &str {
        let serialise = || serde_json::to_string(&self.value).expect("JSON");
        self.json.get_or_init(serialise)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ChangeType {
    Added,
    Modified,
    Deleted,
}

struct Change {
    revision: u64,
    resource: String,
    before: Option<Arc<Object>>,
    /// For a deletion, the object as it was last.
    after: Arc<Object>,
    kind: ChangeType,
}

/// The lines of a watch's body.
pub type Watch = UnboundedReceiver<String>;

struct Watcher {
    kind: Arc<Kind>,
    selector: Selector,
    /// Changes up to this revision are left out, even if it has yet to be reached.
    after: u64,
    lines: UnboundedSender<String>,
}

impl Watcher {
    fn report(&self, change: &Change) {
        if change.revision <= self.after || change.resource != self.kind.stored_as {
            return;
        }
        let matches = |object: &Arc<Object>| self.selector.matches(&object.value);
        let matched = change.before.as_ref().is_some_and(matches);
        let kind = match (
            matched,
            change.kind != ChangeType::Deleted && matches(&change.after),
        ) {
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
            (false, false) => return,
        };
        self.send(kind, self.kind.present(change.after.clone()).json());
    }

    fn send(&self, kind: &str, object: &str) {
        // Fails only when the client has left.
        let _ = self
            .lines
            .send(format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n"));
    }
}

#[derive(Default)]
pub struct Store {
    pub objects: BTreeMap<Key, Arc<Object>>,
    pub revision: u64,
    changes: VecDeque<Change>,
    watchers: Vec<Watcher>,
}

impl Store {
    pub fn holding(objects: BTreeMap<Key, Arc<Object>>, revision: u64) -> Self {
        Self {
            objects,
            revision,
            ..Self::default()
        }
    }

    /// The objects of a resource in one namespace or, if that is empty, in all.
    pub fn all_of<'a>(
        &'a self,
        resource: &'a str,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Object>> {
        let first = Key {
            resource: resource.into(),
            namespace: namespace.into(),
            name: String::new(),
        };
        let is_wanted = move |key: &Key| {
            key.resource == resource && (namespace.is_empty() || key.namespace == namespace)
        };
        let entries = self.objects.range(first..);
        entries
            .take_while(move |(key, _)| is_wanted(key))
            .map(|(_, object)| object)
    }

    pub fn written_at(&self, revision: u64) -> Option<Arc<Object>> {
        let change = self.changes.iter().rfind(|it| it.revision == revision)?;
        Some(change.after.clone())
    }

    /// Makes a change under the next revision, and tells the watches.
    pub fn commit(&mut self, key: Key, mut value: Value, kind: ChangeType) -> Arc<Object> {
        self.revision += 1;
        value["metadata"]["resourceVersion"] = self.revision.to_string().into();
        let object = Object::new(value);
        let change = Change {
            revision: self.revision,
            resource: key.resource.clone(),
            before: match kind {
                ChangeType::Deleted => self.objects.remove(&key),
                _ => self.objects.insert(key, object.clone()),
            },
            after: object.clone(),
            kind,
        };
        self.watchers.retain(|it| !it.lines.is_closed());
        self.watchers.iter().for_each(|it| it.report(&change));
        if self.changes.len() == KEPT_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back(change);
        object
    }

    pub fn watch(&mut self, kind: Arc<Kind>, selector: Selector, after: u64) -> Watch {
        let (lines, watch) = unbounded_channel();
        let watcher = Watcher {
            kind,
            selector,
            after,
            lines,
        };
        if after + (self.changes.len() as u64) < self.revision {
            let expired = Refusal::new(410, "Expired", "", "too old resource version");
            watcher.send("ERROR", &expired.to_json());
        } else {
            let first = self.changes.partition_point(|it| it.revision <= after);
            self.changes
                .range(first..)
                .for_each(|it| watcher.report(it));
            self.watchers.push(watcher);
        }
        watch
    }

    pub fn end_watches_of(&mut self, resource: &str) {
        self.watchers.retain(|it| it.kind.stored_as != resource);
    }

    pub fn remove_all_of(&mut self, resource: &str) {
        self.objects.retain(|key, _| key.resource != resource);
    }
}
