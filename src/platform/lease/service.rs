//! The Lease of each service on a host.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::json;

use crate::api::names::{HOST_SERVICE, SERVICE_REPORT};
use crate::api::{Service, ServiceReport};
use crate::kubernetes::{BoundedApi, Error};
use crate::plan::facts::{HostService, SERVICE_IS_SILENT_AFTER};
use crate::text::Name;

/// The Lease of one service on one node.
pub struct ServiceLease {
    pub api: BoundedApi<Lease>,
    pub service: Service,
    pub node: String,
}

impl ServiceLease {
    fn name(&self) -> String {
        super::name(&self.service.to_string(), &self.node)
    }

    fn object(&self, renewed_at: Option<Timestamp>) -> Lease {
        let mut lease = super::new(self.name(), &self.node, renewed_at, SERVICE_IS_SILENT_AFTER);
        (lease.labels_mut()).insert(HOST_SERVICE.into(), self.service.to_string());
        lease
    }

    pub async fn read(&self) -> Result<Option<HostService>, Error> {
        Ok(self.api.get(&self.name()).await?.as_ref().and_then(facts))
    }

    /// Makes sure that it exists, without renewing it. A service that never gets to renew it then shows
    /// as silent, and not as one that was never installed.
    pub async fn announce(&self) -> Result<(), Error> {
        super::write(&self.api, &self.object(None)).await
    }

    pub async fn renew(&self, report: &ServiceReport, now: Timestamp) -> Result<(), Error> {
        let mut lease = self.object(Some(now));
        (lease.annotations_mut()).insert(SERVICE_REPORT.into(), json!(report).to_string());
        super::write(&self.api, &lease).await
    }

    /// Deletes it, if it exists.
    pub async fn delete(&self) -> Result<(), Error> {
        match self.api.delete(&self.object(None)).await {
            Err(error) if error.is_not_found() => Ok(()),
            deleted => deleted,
        }
    }
}

/// Lists the Leases of all services.
pub async fn list(api: &BoundedApi<Lease>) -> Result<Vec<HostService>, Error> {
    let params = ListParams::default().labels(HOST_SERVICE);
    api.list_map(params, |lease| facts(&lease)).await
}

/// `None` for a Lease that is no service's.
pub fn facts(lease: &Lease) -> Option<HostService> {
    let spec = lease.spec.as_ref()?;
    let report = lease.annotations().get(SERVICE_REPORT);
    Some(HostService {
        service: lease.labels().get(HOST_SERVICE)?.parse().ok()?,
        node: Name::new(spec.holder_identity.as_ref()?).into(),
        renewed_at: spec.renew_time.as_ref().map(|it| it.0),
        report: report.and_then(|it| serde_json::from_str(it).ok()),
    })
}
