//! `tnr collect`: publishes what Pacemaker and etcd report, in the forms that OpenShift uses.

mod addresses;
mod etcd;
mod events;
mod fencing;
mod publish;
mod rounds;
mod service;
mod source;
mod status;
mod voters;

use std::collections::btree_map::Entry;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use kube::api::DynamicObject;

use crate::clock;
use crate::kubernetes::{Error, KubeClient};
use crate::pacemaker::kubernetes_name;
pub use etcd::{EtcdEndpoint, needs_certificates};
use rounds::Outcome;

use source::Sample;
pub use source::SampleSource;
pub use status::ResourceNames;
use status::{StatusBuilder, has_writer_mark};
pub use voters::collect_voters;

const OPENSHIFTS_COLLECTOR: &str = "OpenShift's CronJob pacemaker-status-collector";
const OTHER_WRITER: &str = "something other than tnr collect";

/// The age at which another writer's sample may be replaced. OpenShift, too, gives up on a sample
/// after this long.
const OTHER_WRITER_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

/// How far in the future the stored sample may be dated. The controller has the same limit.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(30);

/// The deadline for taking a sample, and for all the calls that publish it.
const STEP_DEADLINE: Duration = Duration::from_secs(10);

/// Samples Pacemaker and publishes the PacemakerCluster and the fence Events.
pub struct Collector {
    pub client: KubeClient,
    pub source: SampleSource,
    pub names: ResourceNames,
}

impl Collector {
    /// Takes one sample and publishes it.
    ///
    /// The object is read before the sample is taken and replaced only if unchanged. So a sample
    /// never replaces one that was taken after it, whatever the two nodes' clocks say. A sample
    /// that cannot be written is dropped, never kept for later.
    pub async fn collect_once(&self) -> Result<Outcome> {
        if publish::has_openshift_collector(&self.client).await? {
            return Ok(stand_down(OPENSHIFTS_COLLECTOR));
        }
        let stored = publish::read_cluster(&self.client).await?;
        if has_other_writer(&stored) {
            return Ok(stand_down(OTHER_WRITER));
        }
        let last_updated = last_updated(&stored);
        let age = last_updated.map(|at| clock::wall().duration_since(at));

        let sample = within_deadline("Pacemaker", self.source.read()).await?;
        if let Some(last) = last_updated
            && last > sample.at
        {
            ensure!(
                age.is_some_and(|age| age > -CLOCK_TOLERANCE),
                "the published sample is dated {last}, in this node's future; correct the clocks, \
                 then run `kubectl delete pacemakercluster cluster`"
            );
            return Ok(superseded());
        }
        within_deadline("the API server", self.write(stored, &sample)).await
    }

    /// Looks up the nodes' addresses, then writes the fence Events and the status.
    async fn write(&self, stored: DynamicObject, sample: &Sample) -> Result<Outcome> {
        let report = &sample.report;
        let mut addresses = self.source.corosync_addresses().await;
        for node in &report.nodes {
            if let Entry::Vacant(entry) = addresses.entry(kubernetes_name(&node.name)) {
                let found = publish::internal_ips(&self.client, entry.key()).await?;
                entry.insert(found);
            }
        }
        // The Events go first. If the controller saw a fenced node without its Event, it would not give
        // that node time to boot.
        for event in events::events(report, clock::wall()) {
            publish::write_event(&self.client, &event).await?;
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
        match publish::write_status(&self.client, stored, builder.build()).await {
            Ok(()) => Ok(Outcome::published("PacemakerCluster cluster", &warnings)),
            Err(error) if error.is_conflict() => Ok(superseded()),
            Err(Error::NotServed) => bail!(
                "PacemakerCluster v1 is not served: run `tnr crds --pacemaker | kubectl apply -f -`"
            ),
            Err(error) => Err(publish::explain("write the PacemakerCluster", error)),
        }
    }
}

/// What publishes Pacemaker's state in this cluster, if something other than `tnr collect` does.
pub async fn other_publisher(client: &KubeClient) -> Result<Option<&'static str>> {
    if publish::has_openshift_collector(client).await? {
        return Ok(Some(OPENSHIFTS_COLLECTOR));
    }
    Ok(has_other_writer(&publish::read_cluster(client).await?).then_some(OTHER_WRITER))
}

fn has_other_writer(stored: &DynamicObject) -> bool {
    let is_recent = |at| clock::wall().duration_since(at) < OTHER_WRITER_TIMEOUT;
    !has_writer_mark(&stored.data["status"]) && last_updated(stored).is_some_and(is_recent)
}

fn last_updated(stored: &DynamicObject) -> Option<Timestamp> {
    stored.data["status"]["lastUpdated"].as_str()?.parse().ok()
}

/// Nothing was written, because `writer` maintains the object.
fn stand_down(writer: &str) -> Outcome {
    Outcome::StandingDown(format!(
        "standing down: {writer} writes the PacemakerCluster"
    ))
}

/// The other node's collector has published a sample that may be newer than ours.
fn superseded() -> Outcome {
    Outcome::Routine("published nothing: another collector has a newer sample".into())
}

/// Runs a step under `STEP_DEADLINE`. The error for a timeout names `callee`.
async fn within_deadline<T>(callee: &str, step: impl Future<Output = Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(STEP_DEADLINE, step).await.ok();
    result.with_context(|| format!("{callee} did not answer within {STEP_DEADLINE:?}"))?
}

#[cfg(test)]
mod tests;
