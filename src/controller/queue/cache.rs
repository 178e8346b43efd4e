//! What the watches last showed. It feeds the metrics, and tells the tasks that something may need
//! doing. They then read all but the list of remediations again. Only the time at which a sample
//! arrived has a part in a promise, and it counts only where the sample's date bears it out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::Store;
use kube::runtime::reflector::store::Writer;
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::index::{CachedRemediation, Index, object_ref};
use crate::api::names::{ALL_NAMESPACES, SITE};
use crate::api::{Ledger, NodeRecord, PowerLedger, SiteId, Status};
use crate::clock;
use crate::kubernetes::MetadataExt;
use crate::observe::remediation;
use crate::pacemaker::View;
use crate::plan::facts::belonging::Namespaces;
use crate::plan::facts::duplicate::RemediationSummary;
use crate::plan::readiness::ledger_sync::Flags;
use crate::plan::{NodeFacts, Uptime};
use crate::platform::cluster_api;
use crate::telemetry::ScrapeGauges;

const STARTUP: Duration = Duration::from_secs(3);
const STARTUP_POLL: Duration = Duration::from_millis(20);

/// A ledger, or only its metadata if the rest is unreadable.
pub type CachedLedger = DeserializeGuard<PowerLedger>;

/// The store of one watch.
pub struct WatchStore<K: Resource<DynamicType = ()> + Clone + 'static> {
    /// `None` for all namespaces, or a kind that has none.
    pub namespace: Option<String>,
    pub store: Store<K>,
    pub writer: Mutex<Writer<K>>,
    /// The first list is complete, or is not going to be.
    pub is_listed: AtomicBool,
}

/// The stores of all the watches.
#[derive(Default)]
pub struct Cache {
    /// The remediations by site and node.
    pub index: Mutex<Index>,
    pub namespaces: Namespaces,
    pub remediations: Vec<Arc<WatchStore<CachedRemediation>>>,
    pub ledgers: Vec<Arc<WatchStore<CachedLedger>>>,
    /// The facts of our own cluster's Nodes by name, which are worked out once for each change.
    pub node_facts: Mutex<BTreeMap<String, NodeFacts>>,
    pub sample: Mutex<Option<View>>,
    /// The date of the latest sample that replaced an older one, and when it did.
    pub sample_delivery: Mutex<Option<(Timestamp, Uptime)>>,
    pub are_nodes_listed: AtomicBool,
    /// The PacemakerCluster has been looked for.
    pub is_sample_listed: AtomicBool,
    /// A Node or the PacemakerCluster of our own cluster has changed, or a remediation has gone.
    pub local_changes: watch::Sender<()>,
    /// That change was to the state of one of Pacemaker's nodes.
    pub pair_changed: Notify,
    /// The requests for a probe of a remote site that have just been made.
    pub probe_requests: Mutex<BTreeMap<SiteId, String>>,
}

impl<K: Resource<DynamicType = ()> + Clone> WatchStore<K> {
    fn new(namespace: Option<&str>) -> Arc<Self> {
        let writer = Writer::default();
        Arc::new(Self {
            namespace: namespace.map(String::from),
            store: writer.as_reader(),
            writer: Mutex::new(writer),
            is_listed: AtomicBool::new(false),
        })
    }

    fn is_listed(&self) -> bool {
        self.is_listed.load(Ordering::Relaxed)
    }
}

impl Cache {
    pub fn new(purposes: &Namespaces, flags: &Flags) -> Self {
        let mut namespaces =
            BTreeSet::from_iter(flags.watch_namespaces.iter().map(|it| Some(&**it)));
        let watches_all = namespaces.contains(&Some(ALL_NAMESPACES));
        if watches_all {
            namespaces = [None].into();
        }
        let remediations = namespaces.iter().copied().map(WatchStore::new).collect();
        if !watches_all {
            namespaces.insert(Some(&purposes.own));
        }
        Self {
            namespaces: purposes.clone(),
            remediations,
            ledgers: namespaces.into_iter().map(WatchStore::new).collect(),
            ..Self::default()
        }
    }

    /// The cluster that this replica runs in, as a site.
    pub fn local_site(&self) -> SiteId {
        SiteId::local(&self.namespaces.own)
    }

    pub fn knows_all_remediations(&self) -> bool {
        self.remediations.iter().all(|watch| watch.is_listed())
    }

    /// Waits for the first lists that tell which nodes are control-plane, but only while the process
    /// is starting.
    pub async fn nodes_are_known(&self) {
        let are_known = || {
            self.ledgers.iter().all(|watch| watch.is_listed())
                && self.are_nodes_listed.load(Ordering::Relaxed)
                && self.is_sample_listed.load(Ordering::Relaxed)
        };
        while clock::uptime() < STARTUP && !are_known() {
            tokio::time::sleep(STARTUP_POLL).await;
        }
    }

    /// Whether Pacemaker is known to have the node, or it is a control-plane Node of our own cluster.
    pub fn is_control_plane(&self, site: &SiteId, name: &str) -> bool {
        let has_label = |it: &NodeFacts| it.control_plane && !site.remote;
        let is_labelled = self.node_facts.lock().get(name).is_some_and(has_label);
        is_labelled || self.is_pacemaker_node(site, name)
    }

    pub fn is_pacemaker_node(&self, site: &SiteId, name: &str) -> bool {
        let sample = self.sample.lock();
        let is_sampled = !site.remote && sample.as_ref().is_some_and(|it| it.node(name).is_some());
        let is_recorded = |it: &PowerLedger| it.status.is_pacemaker_node(name);
        is_sampled || self.with_ledger(site, is_recorded) == Some(true)
    }

    pub fn node_record(&self, site: &SiteId, name: &str) -> Option<NodeRecord> {
        self.with_ledger(site, |it| it.status.nodes.get(name).cloned())?
    }

    /// What `read` makes of a site's ledger, if there is a readable one.
    pub fn with_ledger<T>(&self, site: &SiteId, read: impl FnOnce(&PowerLedger) -> T) -> Option<T> {
        let name = object_ref(&site.ledger);
        let cached = self.ledgers.iter().find_map(|it| it.store.get(&name))?;
        cached.0.as_ref().ok().map(read)
    }

    /// Every remediation that the watches show; `None` until they have all been listed.
    pub fn all_remediations(&self) -> Option<Vec<RemediationSummary>> {
        self.knows_all_remediations()
            .then(|| self.index.lock().all())
    }

    /// The remediations that the watches show for one node.
    pub fn remediations_of(&self, site: &SiteId, node: &str) -> Vec<RemediationSummary> {
        self.index.lock().related(site, node)
    }

    /// The site of a ledger; `None` for one that belongs to another installation.
    pub fn site_of(&self, ledger: &CachedLedger) -> Option<SiteId> {
        let site = SiteId {
            ledger: ledger.namespaced_name(),
            remote: ledger.owner(cluster_api::CLUSTER).is_some()
                || ledger.labels().contains_key(SITE),
        };
        (site.remote || site == self.local_site()).then_some(site)
    }

    /// Calls `visit` for each readable ledger of this installation.
    pub fn for_each_ledger(&self, mut visit: impl FnMut(SiteId, &Ledger)) {
        for cached in self.ledgers.iter().flat_map(|watch| watch.store.state()) {
            if let (Some(site), Ok(object)) = (self.site_of(&cached), &cached.0) {
                visit(site, &object.status);
            }
        }
    }

    pub fn node(&self, name: &str) -> Option<NodeFacts> {
        self.node_facts.lock().get(name).cloned()
    }

    pub fn node_names(&self) -> Vec<String> {
        self.node_facts.lock().keys().cloned().collect()
    }

    /// Our own cluster's Nodes, by name.
    pub fn all_nodes(&self) -> Vec<NodeFacts> {
        self.node_facts.lock().values().cloned().collect()
    }

    /// Sets the gauges for one scrape.
    pub fn measure(&self, gauges: &mut ScrapeGauges) {
        for cached in self.remediations.iter().flat_map(|it| it.store.state()) {
            if let Some(status) = status(&cached) {
                let summary = remediation::summary(&*cached, Some(status), &self.namespaces);
                gauges.remediation(&summary, status);
            }
        }
        let interval = self.with_ledger(&self.local_site(), |it| it.status.probe_interval);
        self.for_each_ledger(|site, ledger| {
            gauges.ledger(&site.ledger, ledger, interval.flatten())
        });
        if let Some(sample) = &*self.sample.lock() {
            gauges.sample(sample.sampled_at);
        }
    }
}

pub fn status(cached: &CachedRemediation) -> Option<&Status> {
    cached.0.as_ref().ok()?.status.as_ref()
}
