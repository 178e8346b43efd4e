//! What the probes of one replica share, and the Lease through which the replicas know of each other.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::sleep;

use crate::api::{GoDuration, SiteId};
use crate::clock;
use crate::controller::context::Context;
use crate::kubernetes::{BoundedApi, Error};
use crate::observe::survey::{SiteVisit, Subject};
use crate::observe::{Observed, supposed};
use crate::plan::facts::HostService;
use crate::plan::readiness::coverage::Installation;
use crate::plan::readiness::replicas::{ON_NO_NODE, RENEW_INTERVAL, Replicas};
use crate::plan::readiness::services::HostServices;
use crate::plan::readiness::site_schedule::SiteSchedule;
use crate::platform::lease::{replica, service};
use crate::store::LedgerStore;

pub struct Prober {
    pub context: Arc<Context>,

    /// A checker of our own cluster has a template that allows workers.
    pub allows_workers: Cell<bool>,
    /// The `stale` of each of those checkers' templates.
    pub stale_limits: RefCell<Vec<GoDuration>>,
    pub replicas: RefCell<Replicas>,
    /// The services on our own cluster's hosts, as of the latest list of the Leases.
    pub services: RefCell<Vec<HostService>>,
}

impl Prober {
    pub fn interval(&self) -> Duration {
        self.context.flags.probe_interval.0
    }

    /// Observes a node as if it had a remediation with the default spec.
    pub async fn observe(
        &self,
        visit: &SiteVisit<'_>,
        subject: &Subject,
    ) -> Result<Option<Observed>, Error> {
        let mut observed = visit.observe(subject, supposed()).await?;
        if let Some(observed) = &mut observed {
            let cache = &self.context.cache;
            observed.snapshot.related = cache.remediations_of(&visit.site.id, &subject.name);
        }
        Ok(observed)
    }

    /// The name of this replica among the [running ones](Self::running_replicas).
    fn own_name(&self) -> &str {
        let node = self.context.observer.own_node.as_deref();
        node.unwrap_or(ON_NO_NODE)
    }

    /// The nodes that had a running replica when the Leases were last listed. Ours always has.
    pub fn running_replicas(&self) -> BTreeSet<String> {
        let mut running = self.replicas.borrow().running(clock::uptime());
        running.insert(self.own_name().into());
        running
    }

    /// This replica's part in the probes.
    pub fn schedule(&self) -> SiteSchedule {
        SiteSchedule::new(self.interval(), self.own_name(), &self.running_replicas())
    }

    /// What the coverage of a site's nodes depends on, apart from those nodes.
    pub async fn installation(&self, visit: &SiteVisit<'_>, dry_run: bool) -> Installation {
        let services = match visit.site.id.remote {
            true => visit.list_services().await,
            false => HostServices {
                all: self.services.borrow().clone(),
                unlisted: None,
            },
        };
        let flags = &self.context.flags;
        let wakes_after = flags.probe_interval.0 + flags.rescue_after.0;
        let replicas = Some(self.running_replicas());
        visit
            .installation(replicas, services, dry_run, wakes_after)
            .await
    }

    /// Tells whoever has asked for a probe of the site that its readiness is up to date.
    pub async fn answer(&self, site: &SiteId, request: &str) {
        let mut store = LedgerStore::new(self.context.management(), site);
        let answered = store.update(|ledger, _| {
            if let Some(readiness) = &mut ledger.readiness {
                readiness.probe_request = Some(request.into());
            }
        });
        self.context
            .metrics
            .check("answer a request for a probe", answered.await);
    }

    /// Renews this replica's Lease and looks at the others, until the replica stops.
    pub async fn keep_lease(self: Rc<Self>) {
        let node = self.context.observer.own_node.as_deref();
        let mut unwritten_start = Some(self.context.started_at);
        while !self.context.is_stopping() {
            let renewed = async {
                replica::renew(&self.leases(), node, unwritten_start).await?;
                unwritten_start = None;
                self.list_leases().await
            };
            let (renewed, ()) = tokio::join!(renewed, sleep(RENEW_INTERVAL));
            let metrics = &self.context.metrics;
            metrics.check("renew this replica's Lease", renewed);
        }
    }

    fn leases(&self) -> BoundedApi<Lease> {
        let observer = &self.context.observer;
        observer.management.namespaced(&observer.namespaces.own)
    }

    /// Lists the Leases, and deletes those that replicas have left behind.
    pub async fn list_leases(&self) -> Result<(), Error> {
        let mut leases = self.leases().list().await?;
        replica::record(&leases, &mut self.replicas.borrow_mut());
        (self.services).replace(leases.iter().filter_map(service::facts).collect());
        let is_gone =
            |(node, _): (String, _)| self.replicas.borrow().is_gone(&node, clock::uptime());
        leases.retain(|it| replica::renewal(it).is_some_and(is_gone));
        for left_behind in &leases {
            match self.leases().delete(left_behind).await {
                Err(error) if !error.is_outdated() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
