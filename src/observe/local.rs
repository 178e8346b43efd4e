//! Which nodes of the controller's own cluster are looked after.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;

use super::checkers::Checkers;
use super::{Observer, pacemaker};
use crate::api::SiteId;
use crate::kubernetes::Error;
use crate::platform::{cluster_api, node};

/// The nodes that Pacemaker lists, or else the control plane. `None` in a Cluster API management
/// cluster that has neither Pacemaker nor a checker that asks us, since it is no site itself.
pub async fn pair(
    observer: &Observer,
    checkers: &Checkers,
) -> Result<Option<BTreeSet<String>>, Error> {
    let client = &observer.management;
    let site = observer.sites.get(&SiteId::local(&observer.namespace));
    let sample = pacemaker::sample(&site.connect(client).await, &site).await;
    match sample.listed {
        Some(listed) if !listed.is_empty() => return Ok(Some(listed.into_iter().collect())),
        Some(_) if checkers.all.iter().all(|it| it.facts.template.is_err()) => {
            match client.discover(cluster_api::CLUSTER).await {
                Err(Error::NotServed) => {}
                served => return served.map(|_| None),
            }
        }
        _ => {}
    }
    let control_plane = |it: Node| Some(node::facts(&it)).filter(|it| it.control_plane);
    let nodes = client
        .all()
        .list_map(Default::default(), control_plane)
        .await?;
    Ok(Some(nodes.into_iter().map(|it| it.name).collect()))
}
