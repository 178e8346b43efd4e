//! Finding the remote sites that are probed, and reading what a probe needs of one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::ListParams;

use super::checkers::{Checkers, Labels};
use super::{Observed, Observer, Site, Target, pacemaker, supposed};
use crate::api::SiteId;
use crate::api::names::RESCUE;
use crate::api::spec::Template;
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::plan::facts::SiteApi;
use crate::plan::readiness;
use crate::platform::cluster_api::{self, Cluster};
use crate::platform::health_check::HealthCheck;
use crate::platform::machine::Machine;

/// The names of a probed site's objects. A probe reads each afresh, since a list for each site would
/// make the API server's work grow with the square of the fleet.
#[derive(Debug, Default)]
pub struct SiteObjects {
    checkers: Vec<String>,
    machines: Vec<MachineSummary>,
}

/// A Machine that has a Node.
#[derive(Debug)]
pub struct MachineSummary {
    name: String,
    pub node: String,
    pub labels: Labels,
}

/// A remote site, as far as it is read before any one node.
pub struct SiteVisit {
    site: Arc<Site>,
    pub cluster: Cluster,
    pub checkers: Checkers,
    pub api: SiteApi,
    /// An error unless the API answers, so that no further read waits for it.
    pub workload: Result<KubeClient, String>,
}

/// Each Cluster in a namespace, or in all, that has a MachineHealthCheck with our template or the
/// rescue annotation. `None` without Cluster API, or where we may list no MachineHealthCheck, as in
/// the controller's own namespace.
pub async fn discover(
    client: &KubeClient,
    namespace: Option<&str>,
) -> Result<Option<BTreeMap<SiteId, SiteObjects>>, Error> {
    let all = ListParams::default;
    let site_of = |namespace: Option<String>, cluster: &str| {
        SiteId::remote(&namespace.unwrap_or_default(), cluster)
    };
    let mut sites = BTreeMap::new();

    let resource = match client.discover(cluster_api::HEALTH_CHECK).await {
        Err(Error::NotServed) => return Ok(None),
        resource => resource?,
    };
    let summarise = |it: HealthCheck| {
        let site = site_of(it.namespace(), it.spec.cluster_name.as_ref()?);
        Some((site, it.name_any(), it.has_our_template()))
    };
    let checkers = match client
        .foreign(&resource, namespace)
        .list_map(all(), summarise)
        .await
    {
        Err(error) if error.is_forbidden() => return Ok(None),
        checkers => checkers?,
    };
    let asking = BTreeSet::from_iter(checkers.iter().filter(|it| it.2).map(|it| it.0.clone()));

    let resource = client.discover(cluster_api::CLUSTER).await?;
    let probed = |it: Cluster| {
        let site = site_of(it.namespace(), &it.name_any());
        (asking.contains(&site) || it.has_annotation(RESCUE)).then_some(site)
    };
    for site in client
        .foreign(&resource, namespace)
        .list_map(all(), probed)
        .await?
    {
        sites.insert(site, SiteObjects::default());
    }
    if sites.is_empty() {
        return Ok(Some(sites));
    }
    // The pause of any checker holds a rescue, whatever its template.
    for (site, name, _) in checkers {
        sites.entry(site).and_modify(|it| it.checkers.push(name));
    }

    let resource = client.discover(cluster_api::MACHINE).await?;
    let with_node = |it: Machine| {
        let site = site_of(it.namespace(), it.spec.cluster_name.as_ref()?);
        let summary = MachineSummary {
            name: it.name_any(),
            node: it.node_name()?.into(),
            labels: it.labels().clone(),
        };
        sites.contains_key(&site).then_some((site, summary))
    };
    for (site, machine) in client
        .foreign(&resource, namespace)
        .list_map(all(), with_node)
        .await?
    {
        sites.entry(site).or_default().machines.push(machine);
    }
    Ok(Some(sites))
}

impl SiteVisit {
    /// Reads the Cluster and its checkers, and asks its API. `None` if the Cluster is gone or going.
    pub async fn begin(
        observer: &Observer,
        id: &SiteId,
        objects: &SiteObjects,
    ) -> Result<Option<Self>, Error> {
        let client = &observer.management;
        let Some((cluster, checkers)) = read_settings(client, id, objects).await? else {
            return Ok(None);
        };
        let mut visit = Self {
            site: observer.sites.get(id),
            cluster,
            checkers,
            api: SiteApi::Answers,
            workload: Err("The site has no Node.".into()),
        };
        visit.ask_api(client, objects).await;
        Ok(Some(visit))
    }

    /// Finds out whether the site's API answers.
    pub async fn ask_api(&mut self, client: &KubeClient, objects: &SiteObjects) {
        let Some(machine) = objects.machines.first() else {
            return;
        };
        self.workload = self.site.connect(client).await;
        self.api = match &self.workload {
            Ok(site) => ask(site, &machine.node).await,
            Err(why) => SiteApi::Unusable(why.clone()),
        };
        if let SiteApi::Down(why) | SiteApi::Unusable(why) = &self.api {
            self.workload = Err(why.clone());
        }
    }

    /// Reads the Cluster and its checkers again. False if the Cluster is gone or going.
    pub async fn refresh(
        &mut self,
        client: &KubeClient,
        objects: &SiteObjects,
    ) -> Result<bool, Error> {
        let Some(settings) = read_settings(client, &self.site.id, objects).await? else {
            return Ok(false);
        };
        (self.cluster, self.checkers) = settings;
        Ok(true)
    }

    /// The Machines that `tnr` could act on: the control plane, and then the workers that a template
    /// allows. `is_pacemakers` says what the ledger knows of a node.
    pub async fn machines<'a>(
        &self,
        objects: &'a SiteObjects,
        is_pacemakers: impl Fn(&str) -> bool,
    ) -> Vec<&'a MachineSummary> {
        let (mut chosen, mut others): (Vec<_>, Vec<_>) = objects.machines.iter().partition(|it| {
            it.labels.contains_key(cluster_api::CONTROL_PLANE) || is_pacemakers(&it.node)
        });
        let is_allowed = |machine: &&MachineSummary| {
            readiness::allows_workers(&self.checkers.selecting(None, Some(&machine.labels)))
        };
        if chosen.len() < 2 && !others.iter().all(is_allowed) {
            let listed = pacemaker::sample(&self.workload, &self.site).await.listed;
            let listed = listed.unwrap_or_default();
            chosen.extend(others.extract_if(.., |it| listed.contains(&it.node)));
        }
        chosen.extend(others.into_iter().filter(is_allowed));
        chosen.truncate(readiness::MAX_NODES);
        chosen
    }

    /// Observes one Machine's node. `None` if the Machine is gone, or has another Node by now.
    pub async fn observe(
        &self,
        observer: &Observer,
        summary: &MachineSummary,
    ) -> Result<Option<Observed>, Error> {
        let namespace = Some(&*self.site.id.ledger.namespace);
        let read = observer
            .management
            .get_foreign(cluster_api::MACHINE, namespace, &summary.name);
        let machine: Option<Machine> = read.await?;
        let Some(machine) = machine.filter(|it| it.node_name() == Some(&summary.node)) else {
            return Ok(None);
        };
        let target = Target {
            machine: Some(machine),
            cluster: Some(self.cluster.clone()),
            ..Target::new(self.site.id.clone(), Ok(summary.node.clone()))
        };
        let remediation = supposed(&Template::default());
        let observed = observer.observe_target(remediation, target, &self.workload);
        observed.await.map(Some)
    }
}

async fn read_settings(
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
        if let Some(found) = client
            .get_foreign(cluster_api::HEALTH_CHECK, namespace, name)
            .await?
        {
            // Its namespace is watched, or it would not have been found.
            checkers.include(client, found, &[]).await;
        }
    }
    Ok(Some((cluster, checkers)))
}

/// Asks for a Node, which an API server cannot give without its etcd.
async fn ask(site: &KubeClient, node: &str) -> SiteApi {
    let Err(error) = site.all::<Node>().get(node).await else {
        return SiteApi::Answers;
    };
    let why = format!("Cannot read the site's Nodes: {error}.");
    if error.is_outage() {
        SiteApi::Down(why)
    } else {
        SiteApi::Unusable(why)
    }
}
