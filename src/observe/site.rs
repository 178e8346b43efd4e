//! What this process remembers of a site while something is working on it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::shared::SharedReads;
use crate::api::SiteId;
use crate::api::ledger::Ledger;
use crate::clock::{self};
use crate::kubernetes::{KubeClient, ServedKinds};
use crate::plan::{LedgerHistory, SampleHistory, Uptime};
use crate::platform::cluster_api;
use crate::store::LedgerStore;

/// The sites that are in use. One is forgotten with its last user.
#[derive(Default)]
pub struct Sites {
    in_use: Mutex<HashMap<SiteId, Weak<Site>>>,
    connect_time: Arc<Mutex<Duration>>,
}

/// One site, shared by the reconciles and drivers that work on it.
pub struct Site {
    pub id: SiteId,
    pub(super) samples: Mutex<SampleHistory>,
    ledger_history: Mutex<LedgerHistory>,
    pub shared: SharedReads,
    served: ServedKinds,
    connect_time: Arc<Mutex<Duration>>,
}

impl Sites {
    /// How long the management cluster has lately taken to hand out a kubeconfig.
    pub fn connect_time(&self) -> Duration {
        *self.connect_time.lock()
    }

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
            samples: Mutex::default(),
            ledger_history: Mutex::default(),
            shared: SharedReads::default(),
            served: ServedKinds::default(),
            connect_time: self.connect_time.clone(),
        });
        sites.insert(id.clone(), Arc::downgrade(&site));
        site
    }
}

impl Site {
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

    /// A client of the site's API server. A remote site gets a new one each time, so a rotated
    /// kubeconfig is picked up, and a thousand waiting sites hold no connection.
    pub async fn connect(&self, management: &KubeClient) -> Result<KubeClient, String> {
        if !self.id.remote {
            return Ok(management.clone());
        }
        let began = clock::instant();
        let client = cluster_api::connect(management, &self.id.ledger, self.served.clone()).await;
        let mut average = self.connect_time.lock();
        *average = (*average * 3 + clock::since(began)) / 4;
        client
    }
}
