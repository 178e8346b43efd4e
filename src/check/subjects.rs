//! Which nodes of a site are checked.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail};
use kube::ResourceExt;

use super::Inventory;
use crate::observe::{Observer, Target, pacemaker};
use crate::platform::machine::Machine;
use crate::platform::{cluster_api, node};

/// A node to check.
pub struct Subject {
    pub name: String,
    pub(super) target: Target,
    /// What a checker's selector is matched against, where it is known.
    pub(super) node_labels: Option<BTreeMap<String, String>>,
}

impl Inventory {
    /// The named node, or else the pair and every node that is being remediated.
    pub async fn subjects(
        &self,
        observer: &Observer,
        only: Option<&str>,
    ) -> anyhow::Result<Vec<Subject>> {
        if self.site.remote {
            return self.machines(observer, only).await;
        }
        let names = match only {
            Some(name) => [name.into()].into(),
            None => self.local_nodes(observer).await?,
        };
        let mut subjects = Vec::new();
        for name in names {
            // What cannot be read here is read again, and reported, with the node.
            let client = &observer.management;
            let node = node::read(client, &name).await.unwrap_or_default();
            let mut target = Target::new(self.site.clone(), Ok(name.clone()));
            let _ = target.find_machine(client, node.as_ref()).await;
            subjects.push(Subject {
                name,
                target,
                node_labels: node.map(|node| node.labels().clone()),
            });
        }
        Ok(subjects)
    }

    /// The nodes that Pacemaker lists, or else the control plane, and those with a remediation.
    async fn local_nodes(&self, observer: &Observer) -> anyhow::Result<BTreeSet<String>> {
        let client = &observer.management;
        let site = observer.sites.get(&self.site);
        let sample = pacemaker::sample(&site.connect(client).await, &site).await;
        let mut names: BTreeSet<String> = sample.listed.into_iter().flatten().collect();
        if names.is_empty() {
            let nodes = client.all().list().await.context("cannot list the Nodes")?;
            let nodes = nodes.iter().map(node::facts);
            names.extend(nodes.filter(|it| it.control_plane).map(|it| it.name));
        }
        let named = self.summaries.iter().filter_map(|it| it.node.clone());
        names.extend(named.filter(|node| self.remediation_of(node).is_some()));
        Ok(names)
    }

    /// The Machines of a Cluster, or the one that has this name or Node.
    async fn machines(
        &self,
        observer: &Observer,
        only: Option<&str>,
    ) -> anyhow::Result<Vec<Subject>> {
        let client = &observer.management;
        let cluster = &self.site.ledger;
        let resource = client.discover(cluster_api::MACHINE).await;
        let resource = resource.context("cannot find Cluster API's Machines")?;
        let api = client.foreign(&resource, Some(&cluster.namespace));
        let machines: Vec<Machine> = api.list().await.context("cannot list the Machines")?;
        let mut subjects = Vec::new();
        for machine in machines {
            let machine_name = machine.name_any();
            let name = machine.node_name().unwrap_or(&machine_name).to_owned();
            if machine.spec.cluster_name.as_ref() == Some(&cluster.name)
                && only.is_none_or(|only| only == name || only == machine_name)
            {
                subjects.push(Subject {
                    name,
                    target: Target::of_machine(observer, self.site.clone(), machine).await,
                    node_labels: None,
                });
            }
        }
        if subjects.is_empty() {
            let node = only.map(|node| format!(" for node {node}"));
            bail!(
                "Cluster {cluster} has no Machine{}",
                node.unwrap_or_default()
            );
        }
        Ok(subjects)
    }
}
