//! `tnr collect`: publishes what `crm_mon` reports, in the form that OpenShift's collector uses.

mod addresses;
mod events;
mod publish;
mod source;
mod status;

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use tracing::{info, warn};

use crate::pacemaker::crm_mon::CrmStatus;
use publish::{Publisher, StatusWrite, StoredCluster};
pub use source::SampleSource;
pub use status::ResourceNames;
use status::StatusBuilder;

/// The collector's name as a field manager and as the source of Events.
const COMPONENT: &str = "tnr-collect";

/// The deadline for each of a round's three steps: read the object, take a sample, write it.
const STEP_DEADLINE: Duration = Duration::from_secs(10);

/// The delay after a failed round. It is short because the failure is often an API outage, after
/// which the controller is waiting for a sample.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// The age at which another writer's sample may be replaced. OpenShift, too, gives up on a sample
/// after this long.
const OTHER_WRITER_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

/// How far in the future the stored sample may be dated. The controller has the same limit.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(30);

/// Samples Pacemaker and publishes the PacemakerCluster and the fence Events.
pub struct Collector {
    publisher: Publisher,
    source: SampleSource,
    names: ResourceNames,
}

/// How a round of collection ended, if it did not fail.
#[derive(Debug, PartialEq, Eq)]
pub enum CollectOutcome {
    /// The sample was written. `warnings` names what in Pacemaker's configuration will make the
    /// controller hold.
    Published { warnings: Vec<String> },
    /// The other node's collector has published a sample that may be the later one.
    Superseded,
    /// Nothing was written, because the named writer maintains the object.
    OtherWriter(&'static str),
}

impl Collector {
    pub fn new(client: kube::Client, source: SampleSource, names: ResourceNames) -> Self {
        Self {
            publisher: Publisher(client),
            source,
            names,
        }
    }

    /// Collects every `interval`, and never returns. Logs only when the result of a round changes.
    pub async fn run(&self, interval: Duration) {
        let mut last_logged = String::new();
        loop {
            let result = self.collect_once().await;
            let line = match &result {
                // Both nodes collect, so this is routine and not a change.
                Ok(CollectOutcome::Superseded) => last_logged.clone(),
                Ok(outcome) => outcome.to_string(),
                Err(error) => format!("published nothing: {error:#}"),
            };
            if line != last_logged {
                match &result {
                    Ok(outcome) if !outcome.has_warnings() => info!("{line}"),
                    _ => warn!("{line}"),
                }
                last_logged = line;
            }
            let delay = match result {
                Ok(_) => interval,
                Err(_) => interval.min(RETRY_DELAY),
            };
            tokio::time::sleep(delay).await;
        }
    }

    /// Takes one sample and publishes it.
    ///
    /// The object is read before the sample is taken and replaced only if unchanged. So a sample
    /// never replaces one that was taken after it, whatever the two nodes' clocks say. A sample
    /// that cannot be written is dropped, never kept for later.
    pub async fn collect_once(&self) -> Result<CollectOutcome> {
        let read = async {
            let has_openshift_collector = self.publisher.has_openshift_collector().await?;
            Ok((has_openshift_collector, self.publisher.read().await?))
        };
        let (has_openshift_collector, stored) = within_deadline("the API server", read).await?;
        let last_updated = stored.last_updated();
        let age = last_updated.map(|at| Timestamp::now().duration_since(at));
        if has_openshift_collector {
            return Ok(CollectOutcome::OtherWriter(
                "OpenShift's CronJob pacemaker-status-collector",
            ));
        }
        if !stored.is_ours() && age.is_some_and(|age| age < OTHER_WRITER_TIMEOUT) {
            return Ok(CollectOutcome::OtherWriter(
                "something other than tnr collect",
            ));
        }

        let (report, at) = within_deadline("Pacemaker", self.source.read()).await?;
        if let Some(last) = last_updated
            && last > at
        {
            ensure!(
                age.is_some_and(|age| age > -CLOCK_TOLERANCE),
                "the published sample is dated {last}, in this node's future; correct the clocks, \
                 then run `kubectl delete pacemakercluster cluster`"
            );
            return Ok(CollectOutcome::Superseded);
        }
        within_deadline("the API server", self.write(stored, &report, at)).await
    }

    /// Looks up the nodes' addresses, then writes the fence Events and the status.
    async fn write(
        &self,
        stored: StoredCluster,
        report: &CrmStatus,
        at: Timestamp,
    ) -> Result<CollectOutcome> {
        let mut addresses = self.source.corosync_addresses().await;
        for node in &report.nodes {
            if !addresses.contains_key(&node.name) {
                let found = self.publisher.internal_ips(&node.name).await?;
                addresses.insert(node.name.clone(), found);
            }
        }
        // Events go first: a node seen fenced without its Event would not get its time to boot.
        for event in events::events(report, Timestamp::now()) {
            self.publisher.publish_event(&event).await?;
        }
        let builder = StatusBuilder {
            report,
            at,
            names: &self.names,
            addresses: &addresses,
        };
        let warnings = builder.warnings();
        match self.publisher.replace(stored, builder.build()).await? {
            StatusWrite::Written => Ok(CollectOutcome::Published { warnings }),
            StatusWrite::Conflict => Ok(CollectOutcome::Superseded),
        }
    }
}

/// Runs a step under `STEP_DEADLINE`. The error for a timeout names `callee`.
async fn within_deadline<T>(callee: &str, step: impl Future<Output = Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(STEP_DEADLINE, step).await.ok();
    result.with_context(|| format!("{callee} did not answer within {STEP_DEADLINE:?}"))?
}

impl CollectOutcome {
    fn has_warnings(&self) -> bool {
        matches!(self, Self::Published { warnings } if !warnings.is_empty())
    }
}

impl fmt::Display for CollectOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Published { warnings } => {
                write!(f, "published PacemakerCluster cluster")?;
                warnings.iter().try_for_each(|text| write!(f, "; {text}"))
            }
            Self::Superseded => {
                write!(f, "published nothing: another collector has a newer sample")
            }
            Self::OtherWriter(writer) => {
                write!(f, "standing down: {writer} writes the PacemakerCluster")
            }
        }
    }
}

#[cfg(test)]
mod tests;
