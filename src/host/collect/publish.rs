//! The collector's calls to the API server. The caller sets their deadlines.

use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::CronJob;
use k8s_openapi::api::core::v1::{Event, Node};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::addresses::{Addresses, parse_global_unicast};
use super::status::has_writer_mark;
use crate::clock;
use crate::pacemaker::{self, NAMESPACE};
use crate::text::Message;

/// The collector's name as a field manager and as the source of Events.
pub const COMPONENT: &str = "tnr-collect";

/// The name of the only PacemakerCluster.
const NAME: &str = "cluster";

/// The age at which an Event is written again, since Events expire an hour after their last write.
const RENEW_EVENTS_AFTER: SignedDuration = SignedDuration::from_mins(10);

/// Reads and writes the collector's objects.
pub struct Publisher(pub Client);

/// The PacemakerCluster as it was before the sample was taken, if there was one.
pub struct StoredCluster(Option<DynamicObject>);

/// The result of writing the status.
pub enum StatusWrite {
    Written,
    /// Somebody else wrote since the object was read, and their sample may be newer than ours.
    Conflict,
}

impl StoredCluster {
    pub fn last_updated(&self) -> Option<Timestamp> {
        self.status()?["lastUpdated"].as_str()?.parse().ok()
    }

    /// Whether `tnr collect`, on either node, wrote the status.
    pub fn is_ours(&self) -> bool {
        self.status().is_some_and(has_writer_mark)
    }

    /// The nodes' addresses, as the controller reads them. Empty if the status is unreadable.
    pub fn addresses(&self) -> Addresses {
        let view = pacemaker::read(&json!({"status": self.status()}));
        let nodes = view.into_iter().flat_map(|view| view.nodes);
        nodes.map(|node| (node.name, node.addresses)).collect()
    }

    fn status(&self) -> Option<&Value> {
        self.0.as_ref()?.data.get("status")
    }
}

impl Publisher {
    /// Whether OpenShift's collector CronJob exists.
    pub async fn has_openshift_collector(&self) -> Result<bool> {
        let jobs = Api::<CronJob>::namespaced(self.0.clone(), NAMESPACE);
        let job = optional(jobs.get_metadata("pacemaker-status-collector").await);
        let job = job.context("cannot look for OpenShift's collector")?;
        Ok(job.is_some())
    }

    /// Reads the PacemakerCluster.
    pub async fn read(&self) -> Result<StoredCluster> {
        let object = optional(self.clusters().get(NAME).await);
        let object = object.context("cannot read the PacemakerCluster")?;
        Ok(StoredCluster(object))
    }

    /// Reads the InternalIPs of Node `name`. Fails if none of them is global unicast.
    pub async fn internal_ips(&self, name: &str) -> Result<Vec<IpAddr>> {
        let node = optional(Api::<Node>::all(self.0.clone()).get(name).await);
        let node = node.with_context(|| format!("cannot read Node {name}"))?;
        let addresses: Vec<_> = node
            .and_then(|node| node.status?.addresses)
            .into_iter()
            .flatten()
            .filter(|entry| entry.type_ == "InternalIP")
            .filter_map(|entry| parse_global_unicast(&entry.address))
            .collect();
        ensure!(
            !addresses.is_empty(),
            "{name} has no address: neither a ring0_addr in corosync.conf nor the InternalIP \
             of a Node of that name is a global unicast IP address"
        );
        Ok(addresses)
    }

    /// Creates or renews an Event, unless it was written recently.
    pub async fn publish_event(&self, event: &Event) -> Result<()> {
        let events = Api::<Event>::namespaced(self.0.clone(), NAMESPACE);
        let name = event.name_any();
        let existing = optional(events.get(&name).await).context("cannot read a fence Event")?;
        if let Some(written_at) = existing.and_then(|event| event.last_timestamp)
            && clock::wall().duration_since(written_at.0) < RENEW_EVENTS_AFTER
        {
            return Ok(());
        }
        let parameters = PatchParams::apply(COMPONENT).force();
        let written = events.patch(&name, &parameters, &Patch::Apply(event)).await;
        let written = optional(written).context("cannot write a fence Event")?;
        ensure!(
            written.is_some(),
            "fence Events need a namespace: run `kubectl create namespace {NAMESPACE}`"
        );
        Ok(())
    }

    /// Replaces the status if the object is unchanged since `stored` was read. Creates the object
    /// first if there was none.
    pub async fn replace(&self, stored: StoredCluster, status: Value) -> Result<StatusWrite> {
        let parameters = write_parameters();
        let clusters = self.clusters();
        let write = async {
            let mut object = match stored.0 {
                Some(object) => object,
                None => {
                    let empty = DynamicObject::new(NAME, &api_resource());
                    clusters.create(&parameters, &empty).await?
                }
            };
            object.data["status"] = status;
            clusters.replace_status(NAME, &parameters, &object).await
        };
        match write.await {
            Ok(_) => Ok(StatusWrite::Written),
            Err(kube::Error::Api(error)) if error.code == 409 => Ok(StatusWrite::Conflict),
            Err(kube::Error::Api(error)) if error.code == 404 => {
                bail!(
                    "PacemakerCluster v1 is not served: run `tnr crds --pacemaker | kubectl apply -f -`"
                )
            }
            Err(error) => Err(error).context("cannot write the PacemakerCluster"),
        }
    }

    fn clusters(&self) -> Api<DynamicObject> {
        Api::all_with(self.0.clone(), &api_resource())
    }
}

/// The parameters that name the collector as the writer of an object.
pub fn write_parameters() -> PostParams {
    PostParams {
        field_manager: Some(COMPONENT.into()),
        ..PostParams::default()
    }
}

fn api_resource() -> ApiResource {
    let gvk = GroupVersionKind::gvk("etcd.openshift.io", "v1", "PacemakerCluster");
    ApiResource::from_gvk(&gvk)
}

/// Turns a 404 into `None`, and adds advice to a 403. It looks at the code rather than the reason,
/// because the 404 for a kind that is not served has no reason.
fn optional<T>(result: kube::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(object) => Ok(Some(object)),
        Err(kube::Error::Api(error)) if error.code == 404 => Ok(None),
        Err(kube::Error::Api(error)) if error.code == 403 => {
            bail!(
                "{}; apply deploy/collect/rbac.yaml",
                Message::new(&error.message)
            )
        }
        Err(error) => Err(error.into()),
    }
}
