//! Finding the remote sites that are probed, and their objects.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;

use super::checkers::Checkers;
use super::survey::Subject;
use crate::api::SiteId;
use crate::api::names::RESCUE;
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::platform::cluster_api::{self, Cluster};
use crate::platform::health_check::HealthCheck;
use crate::platform::machine::Machine;

/// The names of a probed site's objects. A probe reads each afresh, since a list for each site would
/// make the API server's work grow with the square of the fleet.
#[derive(Debug, Default)]
pub struct SiteObjects {
    checkers: Vec<String>,
    /// The Machines that have a Node.
    pub machines: Vec<Subject>,
}

/// Each Cluster in a namespace, or in all, that has a MachineHealthCheck with our template or the
/// rescue annotation. `None` without Cluster API, or where we may list no MachineHealthCheck, as in
/// the controller's own namespace.
pub async fn discover(
    client: &KubeClient,
    namespace: Option<&str>,
) -> Result<Option<BTreeMap<SiteId, SiteObjects>>, Error> {
    let site_of = |namespace: Option<String>, cluster: &str| {
        SiteId::remote(&namespace.unwrap_or_default(), cluster)
    };
    let summarise = |it: HealthCheck| {
        let site = site_of(it.namespace(), it.spec.cluster_name.as_ref()?);
        Some((site, it.name_any(), it.has_our_template()))
    };
    let checkers = client.list_foreign(cluster_api::HEALTH_CHECK, namespace, summarise);
    let checkers = match checkers.await {
        Err(Error::NotServed) => return Ok(None),
        Err(error) if error.is_forbidden() => return Ok(None),
        checkers => checkers?,
    };
    let asking = BTreeSet::from_iter(checkers.iter().filter(|it| it.2).map(|it| it.0.clone()));

    let probed = |it: Cluster| {
        let site = site_of(it.namespace(), &it.name_any());
        let is_probed = asking.contains(&site) || it.has_annotation(RESCUE);
        is_probed.then(|| (site, SiteObjects::default()))
    };
    let clusters = client.list_foreign(cluster_api::CLUSTER, namespace, probed);
    let mut sites = BTreeMap::from_iter(clusters.await?);
    if sites.is_empty() {
        return Ok(Some(sites));
    }
    // The pause of any checker holds a rescue, whatever its template.
    for (site, name, _) in checkers {
        sites.entry(site).and_modify(|it| it.checkers.push(name));
    }

    let with_node = |it: Machine| {
        let site = site_of(it.namespace(), it.spec.cluster_name.as_ref()?);
        let is_wanted = it.node_name().is_some() && sites.contains_key(&site);
        is_wanted.then(|| (site, Subject::of_machine(&it)))
    };
    let machines = client.list_foreign(cluster_api::MACHINE, namespace, with_node);
    for (site, machine) in machines.await? {
        sites.entry(site).or_default().machines.push(machine);
    }
    Ok(Some(sites))
}

/// Reads a site's Cluster and its checkers. `None` if the Cluster is gone or being deleted.
pub async fn read_settings(
    client: &KubeClient,
    site: &SiteId,
    objects: &SiteObjects,
) -> Result<Option<(Cluster, Checkers)>, Error> {
    let cluster = Cluster::read(client, &site.ledger).await?;
    let Some(cluster) = cluster.filter(|it| !it.is_deleting()) else {
        return Ok(None);
    };
    let mut checkers = Checkers::default();
    for name in &objects.checkers {
        let namespace = Some(&*site.ledger.namespace);
        let found = client.get_foreign(cluster_api::HEALTH_CHECK, namespace, name);
        if let Some(found) = found.await? {
            // Its namespace is watched, or it would not have been found.
            checkers.include(client, found, &[]).await;
        }
    }
    Ok(Some((cluster, checkers)))
}
