//! Finding the remote sites that are probed, and their objects.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use kube::ResourceExt;

use super::Observer;
use super::checkers::Checkers;
use super::site_secrets::{self, SecretSite};
use super::survey::{SiteVisit, Subject};
use crate::api::SiteId;
use crate::api::names::{RESCUE, SITE};
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::plan::facts::belonging::Namespaces;
use crate::platform::cluster_api::{self, Cluster};
use crate::platform::health_check::HealthCheck;
use crate::platform::machine::Machine;
use crate::store::LedgerStore;

/// The names of a probed site's objects. A probe reads each afresh, since a list for each site would
/// make the API server's work grow with the square of the fleet.
#[derive(Debug, Default)]
pub struct SiteObjects {
    checkers: Vec<String>,
    /// The Machines that have a Node.
    pub machines: Vec<Subject>,
    /// Set for a site that is known from a Secret, which has neither.
    pub secret: Option<SecretSite>,
}

/// The sites of a namespace, or of all.
#[derive(Default)]
pub struct Discovery {
    pub sites: BTreeMap<SiteId, SiteObjects>,
    /// A sentence for each labelled Secret that is no site.
    pub problems: Vec<String>,
    /// The namespaces whose Secrets or hosts could not be listed.
    pub unlisted: BTreeMap<String, Error>,
}

/// Finds the sites that are probed. If a Cluster and a Secret have one name, the Cluster is the site.
pub async fn discover(
    client: &KubeClient,
    namespace: Option<&str>,
    purposes: &Namespaces,
) -> Result<Discovery, Error> {
    let secrets = site_secrets::discover(client, namespace, purposes).await?;
    let is_labelled = |site: &SiteId| secrets.sites.contains_key(site);
    let mut found = Discovery {
        sites: discover_clusters(client, namespace, is_labelled).await?,
        problems: secrets.problems,
        unlisted: secrets.unlisted,
    };
    for (site, secret) in secrets.sites {
        if found.sites.contains_key(&site) {
            found
                .problems
                .push(site_secrets::shadowed_by_cluster(&site, &secret));
        } else {
            found.sites.entry(site).or_default().secret = Some(secret);
        }
    }
    // Such a site would share the hub's own ledger.
    let own_ledger = SiteId::local(&purposes.own).ledger;
    found.sites.retain(|site, _| site.ledger != own_ledger);
    Ok(found)
}

/// Each Cluster that has a MachineHealthCheck with our template, the rescue annotation or a labelled
/// Secret. There is none without Cluster API, or where we may list no MachineHealthCheck, as in the
/// controller's own namespace.
async fn discover_clusters(
    client: &KubeClient,
    namespace: Option<&str>,
    is_labelled: impl Fn(&SiteId) -> bool,
) -> Result<BTreeMap<SiteId, SiteObjects>, Error> {
    let site_of = |namespace: Option<String>, cluster: &str| {
        SiteId::remote(&namespace.unwrap_or_default(), cluster)
    };
    let summarise = |it: HealthCheck| {
        let site = site_of(it.namespace(), it.spec.cluster_name.as_ref()?);
        Some((site, it.name_any(), it.has_our_template()))
    };
    let checkers = client.list_foreign(cluster_api::HEALTH_CHECK, namespace, summarise);
    let checkers = match checkers.await {
        Err(Error::NotServed) => return Ok(BTreeMap::new()),
        Err(error) if error.is_forbidden() => return Ok(BTreeMap::new()),
        checkers => checkers?,
    };
    let asking = BTreeSet::from_iter(checkers.iter().filter(|it| it.2).map(|it| it.0.clone()));

    let probed = |it: Cluster| {
        let site = site_of(it.namespace(), &it.name_any());
        let is_probed = asking.contains(&site) || it.has_annotation(RESCUE) || is_labelled(&site);
        is_probed.then(|| (site, SiteObjects::default()))
    };
    let clusters = client.list_foreign(cluster_api::CLUSTER, namespace, probed);
    let mut sites = BTreeMap::from_iter(clusters.await?);
    if sites.is_empty() {
        return Ok(sites);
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
    Ok(sites)
}

impl<'a> SiteVisit<'a> {
    /// Reads the site's Secret, or its Cluster and its checkers. Returns false if it is gone or going.
    pub async fn read_settings(&mut self, objects: &SiteObjects) -> Result<bool, Error> {
        let (client, site) = (&self.observer.management, &self.site.id);
        if let Some(secret) = &objects.secret {
            self.secret = secret.reread(client, site).await?;
            return Ok(self.secret.is_some());
        }
        let cluster = Cluster::read(client, &site.ledger).await?;
        let Some(cluster) = cluster.filter(|it| !it.is_deleting()) else {
            return Ok(false);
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
        (self.cluster, self.checkers) = (Some(cluster), checkers);
        Ok(true)
    }

    /// Begins a command's visit to the remote site that it names, and gives that site's nodes. If `only`
    /// names a Node or a Machine, it is just that one. The checkers are left for the caller to read.
    pub async fn by_name(
        observer: &'a Observer,
        site: &SiteId,
        only: Option<&str>,
    ) -> anyhow::Result<(Self, Vec<Subject>)> {
        let (client, name) = (&observer.management, &site.ledger);
        let mut visit = Self::new(observer, site, Checkers::default());
        let cluster = Cluster::read(client, name).await;
        if let Ok(Some(cluster)) = cluster {
            visit.cluster = Some(cluster);
            let machines = machines(client, site, only).await?;
            visit.ask_api(&machines).await;
            return Ok((visit, machines));
        }
        let is_absent = |it: &Error| matches!(it, Error::NotServed) || it.is_forbidden();
        let refusal = match cluster {
            Err(error) if !is_absent(&error) => {
                return Err(error).context(format!("cannot read Cluster {name}"));
            }
            Err(error) if error.is_forbidden() => format!(" ({error})"),
            _ => String::new(),
        };
        let secret = site_secrets::find(client, site).await;
        let secret = secret.with_context(|| format!("cannot look for the Secret of {name}"))?;
        visit.secret = Some(secret.with_context(|| {
            format!(
                "there is no site {name}: this account sees no Cluster of that name{refusal}, and no Secret with the label {SITE}={} in {}",
                name.name, name.namespace
            )
        })?);
        visit.ask_api(&[]).await;
        let store = visit.open_ledger().await;
        let store = store.with_context(|| format!("cannot read PowerLedger {name}"))?;
        let mut nodes = visit.remote_pair(&store.ledger()).await;
        if let Some(only) = only {
            nodes.retain(|it| it.name == only);
            ensure!(
                !nodes.is_empty(),
                "site {name} has no control-plane node {only}"
            );
        }
        Ok((visit, nodes))
    }

    /// The site's ledger, which need not exist.
    pub async fn open_ledger(&self) -> Result<LedgerStore, Error> {
        let mut store = LedgerStore::new(&self.observer.management, &self.site.id);
        store.owners = self.cluster.iter().map(Cluster::as_owner).collect();
        store.read().await?;
        Ok(store)
    }
}

/// The Machines of a Cluster, or the one that has this name or Node.
async fn machines(
    client: &KubeClient,
    site: &SiteId,
    only: Option<&str>,
) -> anyhow::Result<Vec<Subject>> {
    let cluster = &site.ledger;
    let wanted = |machine: Machine| {
        let subject = Subject::of_machine(&machine);
        let is_named = only.is_none_or(|it| it == subject.name || it == machine.name_any());
        (is_named && machine.spec.cluster_name.as_deref() == Some(&cluster.name)).then_some(subject)
    };
    let subjects = client.list_foreign(cluster_api::MACHINE, Some(&cluster.namespace), wanted);
    let subjects = subjects
        .await
        .context("cannot list Cluster API's Machines")?;
    let node = only.map_or(String::new(), |node| format!(" for node {node}"));
    ensure!(
        !subjects.is_empty(),
        "Cluster {cluster} has no Machine{node}"
    );
    Ok(subjects)
}
