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

use crate::pacemaker::crm_mon;
use publish::Publisher;
pub use source::Source;
pub use status::ResourceNames;

/// Our field manager, and the source of our Events.
const COLLECTOR: &str = "tnr-collect";

/// For each of a round's three steps: look, sample, write.
const STEP_DEADLINE: Duration = Duration::from_secs(10);

/// After a failure, which is often an API outage, the controller is waiting for a sample.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// OpenShift, too, gives up on a sample after this long.
const OTHER_WRITER_GONE_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// The controller does not trust a sample from further in the future either.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(30);

pub struct Collector {
    publisher: Publisher,
    source: Source,
    names: ResourceNames,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With what in Pacemaker's configuration will make the controller hold.
    Published { warnings: Vec<String> },
    /// The other node's collector has published a sample that may be the later one.
    Overtaken,
    /// With who writes instead.
    StoodDown(&'static str),
}

impl Collector {
    pub fn new(client: kube::Client, source: Source, names: ResourceNames) -> Self {
        Self {
            publisher: Publisher(client),
            source,
            names,
        }
    }

    /// Never returns. It logs only when the result of a round changes.
    pub async fn every(&self, interval: Duration) {
        let mut logged = String::new();
        loop {
            let result = self.once().await;
            let (line, is_fine) = match &result {
                Ok(Outcome::Overtaken) => (logged.clone(), true),
                Ok(outcome) => (outcome.to_string(), outcome.is_fine()),
                Err(error) => (format!("published nothing: {error:#}"), false),
            };
            match (line != logged, is_fine) {
                (true, true) => info!("{line}"),
                (true, false) => warn!("{line}"),
                (false, _) => {}
            }
            logged = line;
            let pause = if result.is_ok() {
                interval
            } else {
                interval.min(RETRY_AFTER)
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// The object is read before the sample is taken and replaced only if unchanged. So a sample
    /// never replaces one that was taken after it, whatever the two nodes' clocks say. A sample
    /// that cannot be written is dropped, never kept for later.
    pub async fn once(&self) -> Result<Outcome> {
        let publisher = &self.publisher;
        let look = async {
            Ok((
                publisher.openshift_collects().await?,
                publisher.published().await?,
            ))
        };
        let (openshift_collects, before) = within_deadline("the API server", look).await?;
        let age = before
            .last_updated()
            .map(|at| Timestamp::now().duration_since(at));
        if openshift_collects {
            return Ok(Outcome::StoodDown(
                "OpenShift's CronJob pacemaker-status-collector",
            ));
        }
        if !before.is_ours() && age.is_some_and(|age| age < OTHER_WRITER_GONE_AFTER) {
            return Ok(Outcome::StoodDown("something other than tnr collect"));
        }

        let (report, at) = within_deadline("Pacemaker", self.source.read()).await?;
        if let Some(last) = before.last_updated().filter(|&last| last > at) {
            ensure!(
                age.is_some_and(|age| age > -CLOCK_TOLERANCE),
                "the published sample is dated {last}, in this node's future; correct the clocks, \
                 then run `kubectl delete pacemakercluster cluster`"
            );
            return Ok(Outcome::Overtaken);
        }
        within_deadline("the API server", self.write(before, &report, at)).await
    }

    async fn write(
        &self,
        before: publish::Published,
        report: &crm_mon::Report,
        at: Timestamp,
    ) -> Result<Outcome> {
        let mut addresses = self.source.corosync_addresses().await;
        for node in &report.nodes {
            if !addresses.contains_key(&node.name) {
                let found = self.publisher.internal_ips(&node.name).await?;
                addresses.insert(node.name.clone(), found);
            }
        }
        // Events go first: a node seen fenced without its Event would not get its time to boot.
        for event in events::events(report, Timestamp::now()) {
            self.publisher.announce(&event).await?;
        }
        let sample = status::Sample {
            report,
            at,
            names: &self.names,
            addresses: &addresses,
        };
        Ok(
            match self.publisher.replace(before, sample.status()).await? {
                true => Outcome::Published {
                    warnings: sample.warnings(),
                },
                false => Outcome::Overtaken,
            },
        )
    }
}

async fn within_deadline<T>(whom: &str, step: impl Future<Output = Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(STEP_DEADLINE, step).await.ok();
    result.with_context(|| format!("{whom} did not answer within {STEP_DEADLINE:?}"))?
}

impl Outcome {
    fn is_fine(&self) -> bool {
        !matches!(self, Self::Published { warnings } if !warnings.is_empty())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Published { warnings } => {
                write!(f, "published PacemakerCluster cluster")?;
                warnings
                    .iter()
                    .try_for_each(|warning| write!(f, "; {warning}"))
            }
            Self::Overtaken => write!(f, "published nothing: another collector has a newer sample"),
            Self::StoodDown(writer) => {
                write!(f, "standing down: {writer} writes the PacemakerCluster")
            }
        }
    }
}

#[cfg(test)]
mod tests;
