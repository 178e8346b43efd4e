//! What `tnr check --all-contexts` reads of one cluster. It writes nothing, and logs in to no BMC.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use super::replicas;
use crate::api::names::{ALL_NAMESPACES, LOCAL_LEDGER};
use crate::api::{Failure, Ledger, NamespacedName, NodeCoverage, PowerLedger, SiteId};
use crate::clock;
use crate::kubernetes::{Error, KubeClient, Listing, MetadataExt};
use crate::observe::Observer;
use crate::plan::facts::belonging::Namespaces;
use crate::plan::readiness::overview::{InstallationState, Overview, Standing};
use crate::plan::readiness::verdict;
use crate::platform::ledger;

/// The row of one context.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterReport {
    #[serde(flatten)]
    pub overview: Overview,
    pub probed_at: Option<Timestamp>,
    pub nodes: BTreeMap<String, NodeCoverage>,
}

impl From<Overview> for ClusterReport {
    fn from(overview: Overview) -> Self {
        Self {
            overview,
            probed_at: None,
            nodes: BTreeMap::new(),
        }
    }
}

pub async fn read(observer: &Observer) -> anyhow::Result<ClusterReport> {
    let (client, namespace) = (&observer.management, &observer.namespaces.own);
    let own = match client
        .namespaced::<PowerLedger>(namespace)
        .get(LOCAL_LEDGER)
        .await
    {
        Err(Error::NotServed) => None,
        found => found.context("cannot read the ledger")?,
    };
    let Some(mut own) = own.filter(|it| !it.status.watch_namespaces.is_empty()) else {
        let message = format!("The controller has never run in namespace {namespace}.");
        return Ok(Overview::new(Standing::NotReady, "NotInstalled", message).into());
    };
    let replicas = replicas::watch_leases(observer).await;
    let replicas = replicas.context("cannot list the replicas' Leases")?;
    if let Some(readiness) = &mut own.status.readiness {
        verdict::restrict_to_replicas(readiness, &Failure::OF_A_NODE, &replicas, false);
    }
    let sites = remote_sites(client, namespace, &own.status).await?;
    let now = clock::wall();
    let state = InstallationState {
        now,
        ledger: &own.status,
        pause: ledger::facts(Some(&own)).active_pause(&SiteId::local(namespace).ledger, now),
        replicas: &replicas,
        sites: &sites,
    };
    Ok(ClusterReport {
        overview: state.overview(),
        probed_at: own.status.probed_at,
        nodes: own.status.readiness.unwrap_or_default().nodes,
    })
}

/// The ledgers in a hub's fleet. `flags` is the hub's own, which is in the namespace `own`.
async fn remote_sites(
    client: &KubeClient,
    own: &str,
    flags: &Ledger,
) -> anyhow::Result<Vec<(NamespacedName, Ledger)>> {
    if flags.fleet_namespaces.is_empty() {
        return Ok(Vec::new());
    }
    let named = flags
        .fleet_namespaces
        .iter()
        .filter(|it| *it != ALL_NAMESPACES);
    let named = BTreeSet::from_iter(named.cloned());
    let listing = Listing::<PowerLedger>::read(|it| client.scoped(it), &named).await;
    let listing = listing.context("cannot list the ledgers of the hub's sites")?;
    anyhow::ensure!(
        listing.unlisted.is_empty() && (listing.all_namespaces || !named.is_empty()),
        "this account may not list the ledgers of all the hub's sites"
    );
    let purposes = Namespaces::new(own, &flags.fleet_namespaces);
    let own_ledger = SiteId::local(own).ledger;
    let is_site = |it: &PowerLedger| {
        purposes.is_fleet(&it.namespace().unwrap_or_default()) && it.namespaced_name() != own_ledger
    };
    let sites = listing.items.into_iter().filter(is_site);
    Ok(sites.map(|it| (it.namespaced_name(), it.status)).collect())
}
