//! Reading and writing one PowerLedger. Every write has a `resourceVersion` precondition.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::ledger::{Ledger, ObjectRef};
use crate::api::names::{API_VERSION, CAPI_CLUSTER_NAME};
use crate::kubernetes::{Error, Kube, LedgerObject, resources};
use crate::observe::Observed;
use crate::observe::site::SiteId;

const MOST_CONFLICTS: usize = 8;

/// Enough to find a ledger, to tell that it was made anew, and to make it anew.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub site: SiteId,
    pub uid: Option<String>,
    owners: Vec<OwnerReference>,
}

pub struct Handle {
    kube: Kube,
    site: SiteId,
    owners: Vec<OwnerReference>,
    /// As last read or written; `None` if it did not exist, or has not been read.
    object: Option<LedgerObject>,
}

impl Handle {
    pub fn new(kube: &Kube, site: SiteId) -> Self {
        Self {
            kube: kube.clone(),
            site,
            owners: Vec::new(),
            object: None,
        }
    }

    pub fn of_observed(kube: &Kube, observed: &mut Observed) -> Self {
        let owners = observed.target.cluster.iter().cloned().collect();
        Self {
            owners,
            object: observed.ledger.take(),
            ..Self::new(kube, observed.site.id.clone())
        }
    }

    pub fn of_identity(kube: &Kube, identity: Identity) -> Self {
        Self {
            owners: identity.owners,
            ..Self::new(kube, identity.site)
        }
    }

    pub fn identity(&self) -> Identity {
        Identity {
            site: self.site.clone(),
            uid: self.uid().map(String::from),
            owners: self.owners.clone(),
        }
    }

    pub fn uid(&self) -> Option<&str> {
        self.object.as_ref()?.metadata.uid.as_deref()
    }

    pub fn status(&self) -> Ledger {
        self.object
            .as_ref()
            .map(|object| object.status.clone())
            .unwrap_or_default()
    }

    pub async fn read(&mut self) -> Result<(), Error> {
        let ObjectRef { namespace, name } = &self.site.ledger;
        self.object = self.kube.get(&resources::LEDGERS, namespace, name).await?;
        if let Some(owners) = self
            .object
            .as_ref()
            .and_then(|object| object.metadata.owner_references.clone())
        {
            self.owners = owners;
        }
        Ok(())
    }

    /// Writes nothing if nothing changed, and conflicts if anybody wrote since the last read.
    pub async fn write(&mut self, status: Ledger) -> Result<(), Error> {
        if status == self.status() {
            return Ok(());
        }
        let object = match &self.object {
            Some(object) => object.clone(),
            None => self.create().await?,
        };
        let ObjectRef { namespace, name } = &self.site.ledger;
        self.object = Some(
            self.kube
                .replace_status(
                    &resources::LEDGERS,
                    namespace,
                    name,
                    &LedgerObject { status, ..object },
                )
                .await?,
        );
        Ok(())
    }

    /// Applies `change` to the latest ledger, as often as it takes. It is given the ledger's UID.
    pub async fn update<T>(
        &mut self,
        mut change: impl FnMut(&mut Ledger, Option<&str>) -> T,
    ) -> Result<T, Error> {
        if self.object.is_none() {
            self.read().await?;
        }
        let mut conflicts = 0;
        loop {
            let mut status = self.status();
            let result = change(&mut status, self.uid());
            match self.write(status).await {
                Err(error)
                    if (error.is_conflict() || error.is_not_found())
                        && conflicts < MOST_CONFLICTS =>
                {
                    conflicts += 1
                }
                written => return written.map(|()| result),
            }
            self.read().await?;
        }
    }

    async fn create(&self) -> Result<LedgerObject, Error> {
        let ObjectRef { namespace, name } = &self.site.ledger;
        let mut metadata = json!({"name": name, "ownerReferences": self.owners});
        if self.site.remote {
            metadata["labels"] = json!({CAPI_CLUSTER_NAME: name});
        }
        self.kube
            .create(
                &resources::LEDGERS,
                namespace,
                &json!({"apiVersion": API_VERSION, "kind": "PowerLedger", "metadata": metadata}),
            )
            .await
    }
}
