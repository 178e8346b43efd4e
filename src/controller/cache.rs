//! What the watches last showed. It wakes tasks, feeds the metrics, and knows which remediations
//! exist. No promise rests on it: were it to miss a duplicate, the ledger would still hold that.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use tokio::sync::{Notify, watch};

use crate::api::ledger::{Lease, Ledger, ObjectRef};
use crate::api::names::DRILL;
use crate::api::status::{Phase, Status};
use crate::kubernetes::Meta;
use crate::observe::site::SiteId;
use crate::observe::target;
use crate::pacemaker::View;
use crate::plan::NodeFacts;
use crate::sync::Locked;
use crate::telemetry::ScrapeGauges;

#[derive(Default)]
pub struct Cache {
    remediations: Mutex<BTreeMap<ObjectRef, Listed>>,
    ledgers: Mutex<BTreeMap<SiteId, Ledger>>,
    nodes: Mutex<BTreeMap<String, NodeFacts>>,
    sample: Mutex<Option<View>>,
    /// A Node or the PacemakerCluster of our own cluster changed.
    local_change: watch::Sender<()>,
}

struct Listed {
    /// Without what a write of the status changes: replicas must not wake each other for ever.
    meta: Meta,
    site: SiteId,
    node: Option<String>,
    phase: Option<Phase>,
    hold: Option<String>,
    wake: Arc<Notify>,
}

impl Listed {
    fn covers(&self, site: &SiteId, node: &str) -> bool {
        let finished_drill = self.meta.has(DRILL) && self.phase.is_some_and(Phase::is_final);
        self.site == *site && self.node.as_deref() == Some(node) && !finished_drill
    }
}

impl Cache {
    /// Returns the wake-up call of a remediation that is new, and so needs a task.
    pub fn put_remediation(
        &self,
        meta: Meta,
        status: Status,
        own_namespace: &str,
    ) -> Option<Arc<Notify>> {
        let (guessed_site, guessed_node) = target::guess(&meta, own_namespace);
        let meta = Meta {
            resource_version: String::new(),
            finalizers: Vec::new(),
            ..meta
        };
        let mut all = self.remediations.locked();
        let before = all.remove(&meta.reference());
        let is_new = before.is_none();
        if let Some(before) = before.as_ref().filter(|before| before.meta != meta) {
            before.wake.notify_one();
        }
        let (site, wake) = before.map_or((guessed_site, Arc::default()), |before| {
            (before.site, before.wake)
        });
        let hold = status.hold().map(|hold| hold.reason.clone());
        let listed = Listed {
            meta,
            site,
            node: guessed_node.or(status.node_name),
            phase: status.phase,
            hold,
            wake: wake.clone(),
        };
        all.insert(listed.meta.reference(), listed);
        is_new.then_some(wake)
    }

    pub fn remove_remediation(&self, name: &ObjectRef) {
        let removed = self.remediations.locked().remove(name);
        if let Some(removed) = removed {
            removed.wake.notify_one();
            self.wake_site(&removed.site);
        }
    }

    /// False once the remediation that this wake-up call belongs to is gone.
    pub fn lists(&self, name: &ObjectRef, wake: &Arc<Notify>) -> bool {
        self.remediations
            .locked()
            .get(name)
            .is_some_and(|listed| Arc::ptr_eq(&listed.wake, wake))
    }

    pub fn is_remote(&self, name: &ObjectRef) -> bool {
        self.remediations
            .locked()
            .get(name)
            .is_some_and(|listed| listed.site.remote)
    }

    pub fn is_about(&self, name: &ObjectRef, site: &SiteId, node: &str) -> bool {
        self.remediations
            .locked()
            .get(name)
            .is_some_and(|listed| listed.covers(site, node))
    }

    /// A pass knows the site better than the labels do.
    pub fn correct_site(&self, name: &ObjectRef, site: &SiteId) {
        if let Some(listed) = self.remediations.locked().get_mut(name) {
            listed.site.clone_from(site);
        }
    }

    pub fn has_remediation(&self, site: &SiteId, node: &str) -> bool {
        self.remediations
            .locked()
            .values()
            .any(|listed| listed.covers(site, node))
    }

    /// One that is named after its Machine shows its Node only after the first pass.
    pub fn has_remediation_of_unknown_node(&self, site: &SiteId) -> bool {
        let is_new =
            |listed: &Listed| listed.phase.is_none() && listed.meta.deletion_timestamp.is_none();
        self.remediations
            .locked()
            .values()
            .any(|listed| listed.site == *site && listed.node.is_none() && is_new(listed))
    }

    pub fn is_name_taken(&self, name: &ObjectRef) -> bool {
        self.remediations.locked().contains_key(name)
    }

    pub fn older_remediation(&self, than: &Meta, site: &SiteId, node: &str) -> Option<ObjectRef> {
        let age =
            |meta: &Meta| -> (Timestamp, ObjectRef) { (meta.creation_timestamp, meta.reference()) };
        let all = self.remediations.locked();
        let open = all
            .values()
            .filter(|listed| listed.covers(site, node) && listed.meta.deletion_timestamp.is_none());
        let others = open
            .map(|listed| age(&listed.meta))
            .filter(|(_, name)| *name != than.reference());
        others
            .min()
            .filter(|oldest| *oldest < age(than))
            .map(|(_, name)| name)
    }

    pub fn put_ledger(&self, site: SiteId, ledger: Ledger) {
        let ledger = Ledger {
            history: Vec::new(),
            ..ledger
        };
        let before = self.ledgers.locked().insert(site.clone(), ledger.clone());
        if before.map(without_leases) != Some(without_leases(ledger)) {
            self.wake_site(&site);
        }
    }

    pub fn remove_ledger(&self, name: &ObjectRef) {
        self.ledgers.locked().retain(|site, _| site.ledger != *name);
    }

    pub fn ledger(&self, site: &SiteId) -> Option<Ledger> {
        self.ledgers.locked().get(site).cloned()
    }

    /// By site and node.
    pub fn leases(&self) -> BTreeMap<(SiteId, String), Lease> {
        let ledgers = self.ledgers.locked();
        let debts = ledgers
            .iter()
            .flat_map(|(site, ledger)| ledger.debts().map(move |debt| (site, debt)));
        debts
            .map(|(site, (node, debt))| ((site.clone(), node.into()), debt.lease.clone()))
            .collect()
    }

    /// Heartbeats change no fact, so they wake nobody.
    pub fn put_node(&self, node: NodeFacts) {
        if self.nodes.locked().insert(node.name.clone(), node.clone()) != Some(node) {
            self.local_change.send_replace(());
        }
    }

    pub fn remove_node(&self, name: &str) {
        self.nodes.locked().remove(name);
        self.local_change.send_replace(());
    }

    pub fn nodes(&self) -> Vec<NodeFacts> {
        self.nodes.locked().values().cloned().collect()
    }

    pub fn put_sample(&self, sample: Option<View>) {
        *self.sample.locked() = sample;
        self.local_change.send_replace(());
    }

    pub fn sample(&self) -> Option<View> {
        self.sample.locked().clone()
    }

    pub fn local_changes(&self) -> watch::Receiver<()> {
        self.local_change.subscribe()
    }

    pub fn count(&self, gauges: &ScrapeGauges) -> prometheus::Result<()> {
        for listed in self.remediations.locked().values() {
            if let Some(phase) = listed.phase {
                gauges.remediation(phase, listed.hold.as_deref());
            }
        }
        for (site, ledger) in self.ledgers.locked().iter() {
            gauges.ledger(&site.ledger, ledger);
        }
        self.sample()
            .map_or(Ok(()), |view| gauges.sample(view.sampled_at))
    }

    fn wake_site(&self, site: &SiteId) {
        for listed in self
            .remediations
            .locked()
            .values()
            .filter(|listed| listed.site == *site)
        {
            listed.wake.notify_one();
        }
    }
}

fn without_leases(mut ledger: Ledger) -> Ledger {
    for debt in ledger
        .nodes
        .values_mut()
        .filter_map(|record| record.owed.as_mut())
    {
        debt.lease = Lease::default();
    }
    ledger
}
