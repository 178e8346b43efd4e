//! Which nodes of a site are inspected.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail};

use super::Scope;
use crate::kubernetes::{Foreign, Served, kinds, resources};
use crate::observe::machine::Machine;
use crate::observe::node::{self, Node};
use crate::observe::target::Target;
use crate::observe::{Observer, pacemaker};

pub struct Subject {
    pub name: String,
    pub(super) target: Target,
    /// What a checker's selector is matched against, where it is known.
    pub(super) node_labels: Option<BTreeMap<String, String>>,
}

impl Scope {
    /// The named node, or else the pair and every node that is being remediated.
    pub async fn subjects(
        &self,
        observer: &Observer,
        only: Option<&str>,
    ) -> anyhow::Result<Vec<Subject>> {
        if self.site.remote {
            return self.machines(observer, only).await;
        }
        let home = &observer.home;
        let mut names: BTreeSet<String> = only.map(String::from).into_iter().collect();
        if names.is_empty() {
            names.extend(
                pacemaker::sample(home, &observer.sites.get(&self.site))
                    .await
                    .listed
                    .into_iter()
                    .flatten(),
            );
            if names.is_empty() {
                let nodes: Vec<Node> = home
                    .list(&resources::NODES, "", "")
                    .await
                    .context("cannot list the Nodes")?;
                names.extend(
                    nodes
                        .iter()
                        .map(Node::facts)
                        .filter(|node| node.control_plane)
                        .map(|node| node.name),
                );
            }
            names.extend(self.open_remediations().map(|(node, _)| node));
        }
        let mut subjects = Vec::new();
        for name in names {
            // What cannot be read here is read again, and reported, with the node.
            let node = node::read(home, &name).await.unwrap_or_default();
            let mut target = Target::new(self.site.clone(), Ok(name.clone()));
            let _ = target.find_machine(home, node.as_ref()).await;
            subjects.push(Subject {
                name,
                target,
                node_labels: node.map(|node| node.metadata.labels),
            });
        }
        Ok(subjects)
    }

    async fn machines(
        &self,
        observer: &Observer,
        only: Option<&str>,
    ) -> anyhow::Result<Vec<Subject>> {
        let cluster = &self.site.ledger;
        let resource = observer
            .home
            .discover(kinds::CAPI_MACHINE)
            .await
            .context("cannot find Cluster API's Machines")?;
        let objects: Vec<Foreign> = observer
            .home
            .list(&resource, &cluster.namespace, "")
            .await
            .context("cannot list the Machines")?;
        let mut subjects = Vec::new();
        for object in objects {
            let machine = Machine {
                served: Served {
                    resource: resource.clone(),
                    object,
                },
                cluster_api: true,
            };
            let name = machine
                .node_name()
                .unwrap_or(&machine.meta().name)
                .to_owned();
            if machine.cluster_name() == Some(&cluster.name)
                && only.is_none_or(|only| only == name || only == machine.meta().name)
            {
                subjects.push(Subject {
                    name,
                    target: Target::of_machine(observer, self.site.clone(), machine).await,
                    node_labels: None,
                });
            }
        }
        if subjects.is_empty() {
            bail!(
                "Cluster {cluster} has no Machine{}",
                only.map(|node| format!(" for node {node}"))
                    .unwrap_or_default()
            );
        }
        Ok(subjects)
    }
}
