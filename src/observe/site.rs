//! What this process remembers of a site while something is working on it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::api::{Ledger, NamespacedName, SiteId};
use crate::clock;
use crate::kubernetes::{Error, KubeClient};
use crate::plan::{LedgerHistory, SampleHistory, Uptime};
use crate::platform::cluster_api;
use crate::platform::kubeconfig::{self, KnownClient};
use crate::store::LedgerStore;

/// The sites that are in use. One is forgotten with its last user.
#[derive(Default)]
pub struct Sites {
    in_use: Mutex<HashMap<SiteId, Weak<Site>>>,
}

/// One site, shared by the reconciles and drivers that work on it.
#[derive(Default)]
pub struct Site {
    pub id: SiteId,
    pub(super) samples: Mutex<SampleHistory>,
    ledger_history: Mutex<LedgerHistory>,
    client: KnownClient,
}

impl Sites {
    pub fn get(&self, id: &SiteId) -> Arc<Site> {
        let mut sites = self.in_use.lock();
        if let Some(site) = sites.get(id).and_then(Weak::upgrade) {
            return site;
        }
        if sites.len() == sites.capacity() {
            sites.retain(|_, site| site.strong_count() > 0);
        }
        let site = Arc::new(Site {
            id: id.clone(),
            ..Site::default()
        });
        sites.insert(id.clone(), Arc::downgrade(&site));
        site
    }
}

impl Site {
    /// Reads the site's ledger, and notices if it has lost what an earlier read showed.
    pub(super) async fn read_ledger(&self, management: &KubeClient) -> Result<LedgerStore, Error> {
        let began = clock::uptime();
        let store = LedgerStore::open(management, &self.id).await?;
        self.record_ledger(&store, began);
        Ok(store)
    }

    /// Remembers the ledger as a read or write that began at `began` has just left it.
    pub fn record_ledger(&self, store: &LedgerStore, began: Uptime) {
        let none = Ledger::default();
        let ledger = store.object.as_ref().map_or(&none, |object| &object.status);
        let mut history = self.ledger_history.lock();
        history.record(store.uid(), ledger, began, clock::uptime());
    }

    pub fn ledger_history(&self) -> LedgerHistory {
        self.ledger_history.lock().clone()
    }

    /// A client of the API server of our own cluster, or of a Cluster API site.
    pub async fn connect(&self, management: &KubeClient) -> Result<KubeClient, String> {
        if !self.id.remote {
            return Ok(management.clone());
        }
        let secret = cluster_api::kubeconfig_secret(&self.id.ledger.name);
        self.connect_through(management, &secret).await
    }

    /// A client of a remote site, from the kubeconfig in this Secret of its namespace.
    pub async fn connect_through(
        &self,
        management: &KubeClient,
        secret: &str,
    ) -> Result<KubeClient, String> {
        let secret = NamespacedName::new(&self.id.ledger.namespace, secret);
        kubeconfig::connect(management, &secret, &self.client).await
    }
}
