//! What the probes of one replica share, and the Lease through which the replicas know of each other.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::api::spec::Template;
use crate::clock;
use crate::controller::context::Context;
use crate::kubernetes::Error;
use crate::observe::survey::{SiteVisit, Subject};
use crate::observe::{Observed, supposed};
use crate::plan::facts::{BmcReading, NodeSurvey};
use crate::plan::readiness::replicas::{ON_NO_NODE, RENEW_INTERVAL, Replicas};
use crate::platform::lease;

pub struct Prober {
    pub context: Arc<Context>,
    /// `--probe-interval`.
    pub interval: Duration,
    /// `--rescue-after`.
    pub rescue_after: Duration,
    /// A checker of our own cluster has a template that allows workers.
    pub allows_workers: Cell<bool>,
    replicas: RefCell<Replicas>,
}

impl Prober {
    pub fn new(context: Arc<Context>, interval: Duration, rescue_after: Duration) -> Self {
        Self {
            context,
            interval,
            rescue_after,
            allows_workers: Cell::new(false),
            replicas: RefCell::default(),
        }
    }

    /// Observes a node as if it had a remediation with the default spec.
    pub async fn observe(
        &self,
        visit: &SiteVisit<'_>,
        subject: &Subject,
    ) -> Result<Option<Observed>, Error> {
        let mut observed = visit
            .observe(subject, supposed(&Template::default()))
            .await?;
        if let Some(observed) = &mut observed {
            let cache = &self.context.cache;
            observed.snapshot.related = cache.remediations_of(&visit.site.id, &subject.name);
        }
        Ok(observed)
    }

    /// The name of this replica among the [running ones](Self::running_replicas).
    pub fn own_name(&self) -> &str {
        let node = self.context.observer.own_node.as_deref();
        node.unwrap_or(ON_NO_NODE)
    }

    /// The nodes that had a running replica when the Leases were last listed. Ours always has.
    pub fn running_replicas(&self) -> BTreeSet<String> {
        let mut running = self.replicas.borrow().running(clock::uptime());
        running.insert(self.own_name().into());
        running
    }

    /// Renews this replica's Lease and looks at the others, for as long as the process runs.
    pub async fn keep_lease(self: Rc<Self>) {
        let observer = &self.context.observer;
        let api = observer.management.namespaced(&observer.namespace);
        loop {
            let renewed = async {
                lease::renew(&api, observer.own_node.as_deref()).await?;
                self.list_replicas().await
            };
            if let (Err(error), ()) = tokio::join!(renewed, sleep(RENEW_INTERVAL)) {
                let action = "renew this replica's Lease";
                self.context.metrics.api_failed(action, &error);
            }
        }
    }

    /// Lists the Leases, and deletes those that replicas have left behind.
    pub async fn list_replicas(&self) -> Result<(), Error> {
        let api = self
            .context
            .management()
            .namespaced(&self.context.observer.namespace);
        let leases = lease::list(&api).await?;
        lease::record(&leases, &mut self.replicas.borrow_mut());
        let is_gone =
            |(node, _): (String, _)| self.replicas.borrow().is_gone(&node, clock::uptime());
        for left_behind in leases
            .iter()
            .filter(|it| lease::renewal(it).is_some_and(is_gone))
        {
            match api.delete(left_behind).await {
                Err(error) if !error.is_outdated() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

/// What the readiness needs of a node that has been observed, and whose BMC may have been read.
pub fn node_survey(
    visit: &SiteVisit,
    subject: &Subject,
    observed: &Observed,
    reading: Option<BmcReading>,
) -> NodeSurvey {
    NodeSurvey {
        name: subject.name.clone(),
        snapshot: observed.snapshot.clone(),
        checkers: visit.checkers.selecting(observed.labels()),
        reading,
    }
}
