//! Which nodes of a site are checked.

use anyhow::{Context, ensure};
use kube::ResourceExt;

use super::inventory::Inventory;
use crate::observe::Observer;
use crate::observe::checkers::Checkers;
use crate::observe::survey::{SiteVisit, Subject};
use crate::platform::cluster_api;
use crate::platform::machine::Machine;

impl Inventory {
    /// Starts a visit to the site, and chooses the nodes to check.
    ///
    /// If `only` names a node, we check just that one. Otherwise we check the Machines of a remote
    /// Cluster, or in our own cluster Pacemaker's nodes and every node that is being remediated. The
    /// list is `None` in a management cluster that has no Pacemaker of its own.
    pub async fn visit<'a>(
        &self,
        observer: &'a Observer,
        only: Option<&str>,
    ) -> anyhow::Result<(SiteVisit<'a>, Option<Vec<Subject>>)> {
        let checkers = Checkers::read(&observer.management, &self.site, &self.flags).await;
        let mut visit = SiteVisit::new(observer, &self.site, checkers);
        if self.site.remote {
            let machines = self.machines(observer, only).await?;
            visit.ask_api(&machines).await;
            return Ok((visit, Some(machines)));
        }
        if let Some(name) = only {
            return Ok((visit, Some(vec![Subject::of_node(name.into())])));
        }
        let mut names = visit.own_pair().await.context("cannot list the Nodes")?;
        for node in self.summaries.iter().filter_map(|it| it.node.clone()) {
            if self.remediation_of(&node).is_some() {
                names.get_or_insert_default().insert(node);
            }
        }
        let subjects = names.map(|names| names.into_iter().map(Subject::of_node).collect());
        Ok((visit, subjects))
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
        let wanted = |machine: Machine| {
            let subject = Subject::of_machine(&machine);
            let is_named = only.is_none_or(|it| it == subject.name || it == machine.name_any());
            (is_named && machine.spec.cluster_name.as_deref() == Some(&cluster.name))
                .then_some(subject)
        };
        let api = client.foreign(&resource, Some(&cluster.namespace));
        let subjects = api.list_map(Default::default(), wanted).await;
        let subjects = subjects.context("cannot list the Machines")?;
        let node = only.map_or(String::new(), |node| format!(" for node {node}"));
        ensure!(
            !subjects.is_empty(),
            "Cluster {cluster} has no Machine{node}"
        );
        Ok(subjects)
    }
}
