//! How a service shows that it runs: to systemd when it has started, and to the cluster in its Lease.

use std::env;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;

use crate::api::{RescueEvent, Service, ServiceReport};
use crate::clock;
use crate::kubernetes::{Error, KubeClient};
use crate::plan::rescue::outages;
use crate::platform::lease::service::ServiceLease;

/// The cure for a service whose account lacks a right.
pub const GET_RIGHTS: &str = "the chart's hosts.enabled=true gives the service its rights";

/// The API server of the site, and this host's place in it.
#[derive(Clone)]
pub struct SiteApi {
    pub client: KubeClient,
    /// The controller's namespace, which has the ledger and the Leases.
    pub namespace: String,
    pub node: String,
}

impl SiteApi {
    pub fn lease(&self, service: Service) -> ServiceLease {
        ServiceLease {
            api: self.client.namespaced::<Lease>(&self.namespace),
            service,
            node: self.node.clone(),
        }
    }

    /// Renews a service's Lease, and enters any outage since the last renewal with the actions in it.
    pub async fn renew_lease(
        &self,
        service: Service,
        mut report: ServiceReport,
        unreported: &[RescueEvent],
    ) -> Result<(), Error> {
        let lease = self.lease(service);
        let stored = lease.read().await?;
        let now = clock::wall();
        report.version = env!("CARGO_PKG_VERSION").into();
        report.outages = outages::at_renewal(stored.as_ref(), unreported, now);
        lease.renew(&report, now).await
    }
}

/// Says which call to the API failed, with the cure if it was forbidden.
pub fn explain_failed_call(action: &str, error: &Error) -> String {
    if error.is_forbidden() {
        return format!("cannot {action}: {error}; {GET_RIGHTS}");
    }
    format!("cannot {action}: {error}")
}

/// Tells systemd that the service has started, if its unit waits for that. Returns whether it does.
pub fn tell_systemd() -> Result<bool> {
    let Some(name) = env::var_os("NOTIFY_SOCKET") else {
        return Ok(false);
    };
    let send = || {
        let address = match name.as_bytes().strip_prefix(b"@") {
            Some(name) => SocketAddr::from_abstract_name(name)?,
            None => SocketAddr::from_pathname(&name)?,
        };
        UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address)
    };
    send().context("cannot tell systemd that the service has started")?;
    Ok(true)
}
