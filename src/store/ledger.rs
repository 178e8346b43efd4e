//! Reading and writing one PowerLedger. Every write has a `resourceVersion` precondition.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::Resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use tokio::time::{sleep, timeout};

use crate::api::names::{CLUSTER_NAME, PROBE_REQUEST, SITE};
use crate::api::{Ledger, NodeRecord, PowerLedger, SiteId};
use crate::kubernetes::{BoundedApi, Error, KubeClient};

const MAX_CONFLICTS: u32 = 8;
const CONFLICT_BACKOFF: Duration = Duration::from_millis(20);
/// How long the copy of the ledger is kept during a wait for something else.
const KEPT_WHILE_WAITING: Duration = Duration::from_secs(1);

/// One site's ledger, as it was last read or written.
#[derive(Clone)]
pub struct LedgerStore {
    client: KubeClient,
    site: SiteId,
    /// The owners that the ledger is created with. A remote site's goes with its Cluster.
    pub owners: Vec<OwnerReference>,
    /// `None` if it did not exist, or has not been read.
    pub object: Option<Arc<PowerLedger>>,
}

impl LedgerStore {
    /// Reads nothing yet.
    pub fn new(client: &KubeClient, site: &SiteId) -> Self {
        Self {
            client: client.clone(),
            site: site.clone(),
            owners: Vec::new(),
            object: None,
        }
    }

    /// Reads the site's ledger, which need not exist.
    pub async fn open(client: &KubeClient, site: &SiteId) -> Result<Self, Error> {
        let mut store = Self::new(client, site);
        store.read().await?;
        Ok(store)
    }

    pub fn uid(&self) -> Option<String> {
        self.object.as_ref()?.uid()
    }

    /// A copy of the ledger, which is empty if it does not exist.
    pub fn ledger(&self) -> Ledger {
        let object = self.object.as_ref();
        object.map(|it| it.status.clone()).unwrap_or_default()
    }

    pub fn node_record(&self, node: &str) -> Option<&NodeRecord> {
        self.object.as_ref()?.status.nodes.get(node)
    }

    pub async fn read(&mut self) -> Result<(), Error> {
        self.object = self.api().get(&self.site.ledger.name).await?.map(Arc::new);
        if let Some(object) = &self.object
            && !object.owner_references().is_empty()
        {
            self.owners = object.owner_references().to_vec();
        }
        Ok(())
    }

    /// Waits for something that may be slow, such as a BMC. If it is, the copy of the ledger is dropped,
    /// and read again afterwards: hundreds of tasks may wait like this, each with a large ledger.
    pub async fn wait_for<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Error> {
        let mut work = std::pin::pin!(work);
        if let Ok(result) = timeout(KEPT_WHILE_WAITING, &mut work).await {
            return Ok(result);
        }
        self.object = None;
        let result = work.await;
        self.read().await?;
        Ok(result)
    }

    /// Creates the ledger if it does not exist, and returns its UID.
    pub async fn create_if_missing(&mut self) -> Result<String, Error> {
        if self.object.is_none() {
            self.object = Some(Arc::new(self.create().await?));
        }
        Ok(self.uid().unwrap_or_default())
    }

    /// Asks the controller to probe the site now, and returns the name of that request.
    pub async fn request_probe(&mut self) -> Result<String, Error> {
        self.create_if_missing().await?;
        let request = format!("{:016x}", fastrand::u64(..));
        let patch = serde_json::json!({"metadata": {"annotations": {PROBE_REQUEST: request}}});
        let patched = self.api().patch_named(&self.site.ledger.name, patch).await;
        self.object = Some(Arc::new(patched?));
        Ok(request)
    }

    /// Writes nothing if nothing changed, and conflicts if anybody wrote since the last read.
    pub async fn write(&mut self, ledger: Ledger) -> Result<(), Error> {
        let absent = Ledger::default();
        if ledger == *self.object.as_ref().map_or(&absent, |it| &it.status) {
            return Ok(());
        }
        let mut object = match &self.object {
            Some(object) => PowerLedger::clone(object),
            None => self.create().await?,
        };
        object.status = ledger;
        self.object = Some(Arc::new(self.api().replace_status(&object).await?));
        Ok(())
    }

    /// Applies `change` to the ledger, and after a conflict to the latest one, up to eight times.
    /// It is given the ledger's UID.
    pub async fn update<T>(
        &mut self,
        mut change: impl FnMut(&mut Ledger, Option<&str>) -> T,
    ) -> Result<T, Error> {
        if self.object.is_none() {
            self.read().await?;
        }
        let mut conflicts = 0;
        loop {
            let mut ledger = self.ledger();
            let result = change(&mut ledger, self.uid().as_deref());
            match self.write(ledger).await {
                Err(error) if error.is_outdated() && conflicts < MAX_CONFLICTS => conflicts += 1,
                written => return written.map(|()| result),
            }
            // Writers that keep colliding fall out of step. After one collision there is no need to.
            if conflicts > 1 {
                sleep((CONFLICT_BACKOFF * conflicts).mul_f64(fastrand::f64())).await;
            }
            self.read().await?;
        }
    }

    async fn create(&self) -> Result<PowerLedger, Error> {
        let name = &self.site.ledger.name;
        let mut object = PowerLedger {
            api_version: PowerLedger::API_VERSION.into(),
            kind: PowerLedger::KIND.into(),
            ..PowerLedger::default()
        };
        object.metadata.name = Some(name.clone());
        object.metadata.owner_references = Some(self.owners.clone());
        if self.site.remote {
            let labels = object.labels_mut();
            labels.insert(SITE.into(), name.clone());
            if !self.owners.is_empty() {
                labels.insert(CLUSTER_NAME.into(), name.clone());
            }
        }
        self.api().create(&object).await
    }

    pub fn api(&self) -> BoundedApi<PowerLedger> {
        self.client.namespaced(&self.site.ledger.namespace)
    }
}
