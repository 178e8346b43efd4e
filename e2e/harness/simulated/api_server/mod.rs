//! A Kubernetes API server in memory. `harness/contract.rs` holds it to the real one's behaviour.
//!
//! It has no admission control, garbage collector or conversion webhook, and of a CRD's schema it
//! applies only the defaults, the pruning and the types.

mod answer;
mod kinds;
mod patch;
mod rbac;
mod request;
mod schema;
mod selector;
mod store;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

pub use self::answer::{Answer, Refusal};
use self::kinds::{Kind, Kinds};
use self::rbac::Rbac;
pub use self::rbac::{ADMIN_TOKEN, token_of};
pub use self::request::{Request, Target, Verb};
use self::selector::Selector;
use self::store::{Key, Store};
pub use self::store::{Object, Watch};
use crate::harness::json::text;
use crate::harness::time::Instant;

/// A request for a resource that the server has answered.
#[derive(Clone, Debug)]
pub struct Served {
    pub at: Instant,
    pub method: http::Method,
    pub verb: Verb,
    pub target: Target,
    pub code: u16,
}

/// What a backup of etcd holds.
#[derive(Clone)]
pub struct Backup {
    kinds: Kinds,
    objects: BTreeMap<Key, Arc<Object>>,
    revision: u64,
}

/// The state of one server.
#[derive(Default)]
pub struct ApiServer {
    kinds: Kinds,
    store: Store,
    rbac: Rbac,
    /// The rest of each list that is being read in pages, and its revision.
    pages: Vec<(Vec<Arc<Object>>, u64)>,
    /// What the last server-side apply set on each object.
    applied: BTreeMap<Key, Value>,
    pub log: Vec<Served>,
}

impl ApiServer {
    pub fn backup(&self) -> Backup {
        Backup {
            kinds: self.kinds.clone(),
            objects: self.store.objects.clone(),
            revision: self.store.revision,
        }
    }

    /// Goes back to a backup, so that later revisions are handed out again. Every watch ends.
    pub fn restore(&mut self, backup: &Backup) {
        self.kinds = backup.kinds.clone();
        self.store = Store::holding(backup.objects.clone(), backup.revision);
        self.rbac = Rbac::default();
    }

    /// The object that a write of that revision left, if the server still knows.
    pub fn written_at(&self, revision: u64) -> Option<Arc<Object>> {
        self.store.written_at(revision)
    }

    /// Like [`answer`](Self::answer), and adds the request to the log.
    pub fn answer_and_log(&mut self, request: &Request) -> Result<Answer, Refusal> {
        let answer = self.answer(request);
        if let Some(target) = &request.target {
            self.log.push(Served {
                at: Instant::now(),
                method: request.method.clone(),
                verb: request.verb(target),
                target: target.clone(),
                code: answer.as_ref().map_or_else(|it| it.code, |_| 200),
            });
        }
        answer
    }

    pub fn answer(&mut self, request: &Request) -> Result<Answer, Refusal> {
        let user = rbac::authenticate(&request.token)?;
        let Some(target) = &request.target else {
            return match request.path.as_str() {
                "/metrics" => Ok(self.metrics().into()),
                path => Ok(self.kinds.discover(path)?.into()),
            };
        };
        if let Some(review) = self.rbac.review(&self.store, &user, target, &request.body) {
            return Ok(review.into());
        }
        let verb = request.verb(target);
        self.rbac.authorize(&self.store, &user, verb, target)?;
        let kind = self.kinds.find(target)?;
        let key = kind.key(&target.namespace, &target.name);
        let object = match (verb, target.subresource.as_str()) {
            (Verb::List, _) => return Ok(self.list(kind, target, request)),
            (Verb::Watch, _) => return self.watch(kind, target, request),
            (Verb::DeleteCollection, _) => return self.delete_all(&kind, target, request),
            (Verb::Get, _) => self.get(&kind, &key)?,
            (Verb::Create, "token") => {
                self.get(&kind, &key)?;
                let token = token_of(&target.namespace, &target.name);
                return Ok(json!({"status": {"token": token}}).into());
            }
            (Verb::Create, _) => self.create(&kind, target, request, request.body.clone())?,
            (Verb::Update, _) => self.replace(&kind, target, request)?,
            (Verb::Patch, _) => self.patch(&kind, target, request)?,
            (Verb::Delete, _) => self.delete(&kind, &key, request)?,
        };
        Ok(Answer::Object(kind.present(object)))
    }

    fn get(&self, kind: &Kind, key: &Key) -> Result<Arc<Object>, Refusal> {
        let found = self.store.objects.get(key).cloned();
        found.ok_or_else(|| Refusal::not_found(&kind.resource, &key.name))
    }

    fn select(&self, kind: &Kind, target: &Target, request: &Request) -> Vec<Arc<Object>> {
        let selector = Selector::of(target, request);
        let all = self.store.all_of(&kind.stored_as, &target.namespace);
        all.filter(|it| selector.matches(&it.value))
            .map(|it| kind.present(it.clone()))
            .collect()
    }

    fn list(&mut self, kind: Arc<Kind>, target: &Target, request: &Request) -> Answer {
        let (mut items, revision) = match request.number("continue") {
            Some(page) => self.pages[page as usize].clone(),
            None => (self.select(&kind, target, request), self.store.revision),
        };
        let mut metadata = json!({"resourceVersion": revision.to_string()});
        let limit = request.number("limit").unwrap_or(0) as usize;
        if 0 < limit && limit < items.len() {
            metadata["continue"] = self.pages.len().to_string().into();
            self.pages.push((items.split_off(limit), revision));
        }
        let head = json!({
            "apiVersion": kind.api_version,
            "kind": format!("{}List", kind.name),
            "metadata": metadata,
        });
        Answer::List { head, items }
    }

    fn watch(
        &mut self,
        kind: Arc<Kind>,
        target: &Target,
        request: &Request,
    ) -> Result<Answer, Refusal> {
        let after = request.number("resourceVersion").filter(|it| *it > 0);
        let after = after.ok_or_else(|| Refusal::unsupported("a watch with no revision"))?;
        let selector = Selector::of(target, request);
        Ok(Answer::Watch(self.store.watch(kind, selector, after)))
    }

    fn delete_all(
        &mut self,
        kind: &Kind,
        target: &Target,
        request: &Request,
    ) -> Result<Answer, Refusal> {
        for object in self.select(kind, target, request) {
            self.delete(kind, &kind.key_of(&object.value), request)?;
        }
        Ok(json!({"kind": "Status", "status": "Success"}).into())
    }

    /// Stores or removes an object, and updates what is derived from it.
    fn commit(&mut self, kind: &Kind, object: Value, change: store::ChangeType) -> Arc<Object> {
        let object = self.store.commit(kind.key_of(&object), object, change);
        if kind.resource.ends_with(rbac::GROUP) {
            self.rbac = Rbac::default();
        }
        if kind.name == "CustomResourceDefinition" {
            let resource = text(&object.value["metadata"]["name"]);
            self.kinds.remove(resource);
            self.store.end_watches_of(resource);
            match change {
                store::ChangeType::Deleted => self.store.remove_all_of(resource),
                _ => self.kinds.define(&object.value["spec"]),
            }
        }
        object
    }

    /// The log as the counter that the real server has of it.
    fn metrics(&self) -> Value {
        let mut counts = BTreeMap::<_, u64>::new();
        for served in &self.log {
            let verb = match served.verb {
                Verb::List => "LIST",
                Verb::Watch => "WATCH",
                _ => served.method.as_str(),
            };
            *counts.entry((&served.target.plural, verb)).or_default() += 1;
        }
        let line = |((resource, verb), count)| {
            format!("apiserver_request_total{{resource={resource:?},verb={verb:?}}} {count}\n")
        };
        counts.into_iter().map(line).collect::<String>().into()
    }
}
