//! Which nodes of a site are checked.

use std::collections::BTreeSet;

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::Inventory;
use crate::observe::checkers::{Checkers, Labels, SiteChecker};
use crate::observe::{Observer, Target};
use crate::plan::facts::Checker;
use crate::platform::machine::Machine;
use crate::platform::{cluster_api, node};

/// A node to check.
pub struct Subject {
    pub name: String,
    pub(super) target: Target,
    /// `None` at a remote site, and where it cannot be read.
    pub(super) node: Option<Node>,
}

impl Subject {
    pub(super) fn is_selected_by(&self, checker: &SiteChecker) -> Option<bool> {
        let (node, machine) = self.labels();
        checker.selects(node, machine)
    }

    /// The checkers that are known to select it.
    pub(super) fn checkers(&self, all: &Checkers) -> Vec<Checker> {
        let (node, machine) = self.labels();
        all.selecting(node, machine)
    }

    fn labels(&self) -> (Option<&Labels>, Option<&Labels>) {
        let machine = self.target.machine.as_ref();
        (
            self.node.as_ref().map(Node::labels),
            machine.map(Machine::labels),
        )
    }
}

impl Inventory {
    /// The named node. Or else a Cluster's Machines, or `pair` and every node that is being remediated.
    pub async fn subjects(
        &self,
        observer: &Observer,
        only: Option<&str>,
        mut pair: BTreeSet<String>,
    ) -> anyhow::Result<Vec<Subject>> {
        if self.site.remote {
            return self.machines(observer, only).await;
        }
        let names = match only {
            Some(name) => [name.into()].into(),
            None => {
                let named = self.summaries.iter().filter_map(|it| it.node.clone());
                pair.extend(named.filter(|node| self.remediation_of(node).is_some()));
                pair
            }
        };
        let mut subjects = Vec::new();
        for name in names {
            // What cannot be read here is read again, and reported, with the node.
            let client = &observer.management;
            let node = node::read(client, &name).await.unwrap_or_default();
            let mut target = Target::new(self.site.clone(), Ok(name.clone()));
            let _ = target.find_machine(client, node.as_ref()).await;
            subjects.push(Subject { name, target, node });
        }
        Ok(subjects)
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
            if machine.spec.cluster_name.as_deref() == Some(&cluster.name)
                && only.is_none_or(|only| only == name || only == machine_name)
            {
                subjects.push(Subject {
                    name,
                    target: Target::of_machine(observer, self.site.clone(), machine).await,
                    node: None,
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
