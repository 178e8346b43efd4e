//! The collector's calls to the API server. The caller sets their deadlines.

use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::CronJob;
use k8s_openapi::api::core::v1::{Event, Node};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::COLLECTOR;
use super::addresses::usable;
use super::status::is_signed;
use crate::pacemaker::NAMESPACE;

const NAME: &str = "cluster";

/// Events expire an hour after their last write.
const RENEW_EVENTS_AFTER: SignedDuration = SignedDuration::from_mins(10);

pub struct Publisher(pub Client);

/// The object as it was before the sample was taken.
pub struct Published(Option<DynamicObject>);

impl Published {
    pub fn last_updated(&self) -> Option<Timestamp> {
        self.0.as_ref()?.data["status"]["lastUpdated"]
            .as_str()?
            .parse()
            .ok()
    }

    pub fn is_ours(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|object| is_signed(&object.data["status"]))
    }
}

impl Publisher {
    pub async fn openshift_collects(&self) -> Result<bool> {
        let jobs = Api::<CronJob>::namespaced(self.0.clone(), NAMESPACE);
        let job = found(jobs.get_metadata("pacemaker-status-collector").await);
        Ok(job
            .context("cannot look for OpenShift's collector")?
            .is_some())
    }

    pub async fn published(&self) -> Result<Published> {
        let object = found(self.clusters().get(NAME).await);
        Ok(Published(
            object.context("cannot read the PacemakerCluster")?,
        ))
    }

    pub async fn internal_ips(&self, name: &str) -> Result<Vec<IpAddr>> {
        let node = found(Api::<Node>::all(self.0.clone()).get(name).await);
        let node = node.with_context(|| format!("cannot read Node {name}"))?;
        let addresses: Vec<_> = node
            .and_then(|node| node.status?.addresses)
            .into_iter()
            .flatten()
            .filter(|entry| entry.type_ == "InternalIP")
            .filter_map(|entry| usable(&entry.address))
            .collect();
        ensure!(
            !addresses.is_empty(),
            "{name} has no address: neither a ring0_addr in corosync.conf nor the InternalIP \
             of a Node of that name is a global unicast IP address"
        );
        Ok(addresses)
    }

    pub async fn announce(&self, event: &Event) -> Result<()> {
        let events = Api::<Event>::namespaced(self.0.clone(), NAMESPACE);
        let name = event.name_any();
        let existing = found(events.get(&name).await).context("cannot read a fence Event")?;
        let is_recent = |at: Timestamp| Timestamp::now().duration_since(at) < RENEW_EVENTS_AFTER;
        if existing
            .and_then(|e| e.last_timestamp)
            .is_some_and(|at| is_recent(at.0))
        {
            return Ok(());
        }
        let parameters = PatchParams::apply(COLLECTOR).force();
        let written = events.patch(&name, &parameters, &Patch::Apply(event)).await;
        match found(written).context("cannot write a fence Event")? {
            Some(_) => Ok(()),
            None => {
                bail!("fence Events need a namespace: run `kubectl create namespace {NAMESPACE}`")
            }
        }
    }

    /// False if somebody else wrote since `before` was read: their sample may be the later one.
    pub async fn replace(&self, before: Published, status: Value) -> Result<bool> {
        let parameters = PostParams {
            field_manager: Some(COLLECTOR.into()),
            ..PostParams::default()
        };
        let clusters = self.clusters();
        let write = async {
            let mut object = match before.0 {
                Some(object) => object,
                None => {
                    clusters
                        .create(&parameters, &DynamicObject::new(NAME, &kind()))
                        .await?
                }
            };
            object.data["status"] = status;
            clusters.replace_status(NAME, &parameters, &object).await
        };
        match write.await {
            Ok(_) => Ok(true),
            Err(kube::Error::Api(error)) if error.code == 409 => Ok(false),
            Err(kube::Error::Api(error)) if error.code == 404 => {
                bail!(
                    "PacemakerCluster v1 is not served: run `tnr crds --pacemaker | kubectl apply -f -`"
                )
            }
            Err(error) => Err(error).context("cannot write the PacemakerCluster"),
        }
    }

    fn clusters(&self) -> Api<DynamicObject> {
        Api::all_with(self.0.clone(), &kind())
    }
}

fn kind() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(
        "etcd.openshift.io",
        "v1",
        "PacemakerCluster",
    ))
}

/// Goes by the code, since the 404 of a kind that is not served has no reason.
fn found<T>(result: kube::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(object) => Ok(Some(object)),
        Err(kube::Error::Api(error)) if error.code == 404 => Ok(None),
        Err(kube::Error::Api(error)) if error.code == 403 => {
            bail!("{}; apply deploy/collect/rbac.yaml", error.message)
        }
        Err(error) => Err(error.into()),
    }
}
