//! `tnr collect`: publishes what Pacemaker and etcd report, in the forms that OpenShift uses.

mod addresses;
mod etcd;
mod events;
mod fencing;
mod publish;
mod rounds;
mod source;
mod status;
mod voters;

use std::collections::btree_map::Entry;
use std::fmt;

use anyhow::{Result, ensure};
use jiff::SignedDuration;

use crate::clock;
use crate::pacemaker::kubernetes_name;
pub use etcd::EtcdEndpoint;
use publish::{Publisher, StatusWrite, StoredCluster};
pub use rounds::repeat;
use rounds::{LogLevel, Outcome, within_deadline};
use source::Sample;
pub use source::SampleSource;
pub use status::ResourceNames;
use status::StatusBuilder;
pub use voters::VoterCollector;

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
    /// The sample was written. `warnings` lists the settings of Pacemaker that will make the
    /// controller hold an attempt.
    Published { warnings: Vec<String> },
    /// The other node's collector has published a sample that may be newer than ours.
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
        let age = last_updated.map(|at| clock::wall().duration_since(at));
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

        let sample = within_deadline("Pacemaker", self.source.read()).await?;
        if let Some(last) = last_updated
            && last > sample.at
        {
            ensure!(
                age.is_some_and(|age| age > -CLOCK_TOLERANCE),
                "the published sample is dated {last}, in this node's future; correct the clocks, \
                 then run `kubectl delete pacemakercluster cluster`"
            );
            return Ok(CollectOutcome::Superseded);
        }
        within_deadline("the API server", self.write(stored, &sample)).await
    }

    /// Looks up the nodes' addresses, then writes the fence Events and the status.
    async fn write(&self, stored: StoredCluster, sample: &Sample) -> Result<CollectOutcome> {
        let report = &sample.report;
        let mut addresses = self.source.corosync_addresses().await;
        for node in &report.nodes {
            if let Entry::Vacant(entry) = addresses.entry(kubernetes_name(&node.name)) {
                let found = self.publisher.internal_ips(entry.key()).await?;
                entry.insert(found);
            }
        }
        // The Events go first. If the controller saw a fenced node without its Event, it would not give
        // that node time to boot.
        for event in events::events(report, clock::wall()) {
            self.publisher.publish_event(&event).await?;
        }
        let builder = StatusBuilder {
            report,
            at: sample.at,
            cib: sample.cib.as_ref().ok(),
            names: &self.names,
            addresses: &addresses,
        };
        let mut warnings = builder.warnings();
        if let Err(error) = &sample.cib {
            warnings.push(format!(
                "no node counts as one that can be fenced, because the CIB cannot be read \
                 ({error:#}): check that this user can run `cibadmin --query`"
            ));
        }
        match self.publisher.replace(stored, builder.build()).await? {
            StatusWrite::Written => Ok(CollectOutcome::Published { warnings }),
            StatusWrite::Conflict => Ok(CollectOutcome::Superseded),
        }
    }
}

impl Outcome for CollectOutcome {
    fn log_level(&self) -> LogLevel {
        match self {
            Self::Published { warnings } if !warnings.is_empty() => LogLevel::Warning,
            Self::Published { .. } | Self::OtherWriter(_) => LogLevel::Info,
            Self::Superseded => LogLevel::Routine,
        }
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
