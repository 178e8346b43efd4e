//! What there is to check: the namespaces that the controller watches, their remediations and
//! templates, and the nodes of the site.

use std::collections::BTreeSet;

use anyhow::Context;
use kube::ResourceExt;

use super::{Finding, Severity};
use crate::api::names::{ALL_NAMESPACES, DRILL, MACHINE_API_NAMESPACE};
use crate::api::{Ledger, NamespacedName, SiteId, TwoNodeRemediation, TwoNodeRemediationTemplate};
use crate::clock;
use crate::kubernetes::Error;
use crate::kubernetes::{Listing, MetadataExt};
use crate::observe::checkers::Checkers;
use crate::observe::survey::{SiteVisit, Subject};
use crate::observe::{Observer, checkers, fleet, remediation, site_secrets};
use crate::plan::facts::belonging::Namespaces;
use crate::plan::facts::duplicate::{self, RemediationSummary};

use crate::store::LedgerStore;

/// The name of the template that the chart installs.
const DEFAULT_TEMPLATE: &str = "power-cycle";

/// The controller's flags, remediations and templates, as far as this account may read them.
pub struct Inventory {
    pub site: SiteId,
    pub purposes: Namespaces,
    /// The controller's own ledger, which has its flags. It is empty if the controller has never run.
    pub(super) flags: Ledger,
    /// The namespaces to list one by one if we may not list across all namespaces.
    namespaces: BTreeSet<String>,
    remediations: Listing<TwoNodeRemediation>,
    /// The remediations that are in a namespace which the controller watches.
    pub(super) summaries: Vec<RemediationSummary>,
    /// In order of preference. The first is used for a node that has no remediation.
    templates: Listing<TwoNodeRemediationTemplate>,
}

/// The kind of remediation to suppose for a node that has none.
#[derive(Clone, Copy, PartialEq)]
pub enum Supposed {
    Failure,
    Drill,
}

impl Inventory {
    pub async fn read(observer: &Observer, site: SiteId) -> anyhow::Result<Self> {
        let client = &observer.management;
        let own = &observer.namespaces.own;
        let store = LedgerStore::open(client, &SiteId::local(own)).await;
        let store = store.with_context(|| format!("cannot read the ledger in {own}"))?;
        let ledger = store.ledger();
        let mut namespaces = BTreeSet::from([site.ledger.namespace.clone()]);
        let purposes = Namespaces::new(own, &ledger.fleet_namespaces);
        if !site.remote {
            let watched = ledger.watch_namespaces.iter().cloned();
            namespaces.extend(watched.filter(|it| it == ALL_NAMESPACES || !purposes.is_fleet(it)));
            if namespaces.remove(ALL_NAMESPACES) {
                namespaces.insert(MACHINE_API_NAMESPACE.into());
            }
        }
        let remediations = Listing::read(|it| client.scoped(it), &namespaces).await;
        let templates = Listing::read(|it| client.scoped(it), &namespaces).await;
        let remediations: Listing<TwoNodeRemediation> =
            remediations.context("cannot list the remediations")?;
        let mut templates: Listing<TwoNodeRemediationTemplate> =
            templates.context("cannot list the templates")?;
        templates.items.sort_by_key(|template| {
            let NamespacedName { namespace, name } = template.namespaced_name();
            (namespace != site.ledger.namespace, name != DEFAULT_TEMPLATE)
        });
        let summary =
            |it: &TwoNodeRemediation| remediation::summary(it, it.status.as_ref(), &purposes);
        let mut summaries = Vec::from_iter(remediations.items.iter().map(summary));
        summaries.retain(|it| {
            checkers::is_watched(&ledger.watch_namespaces, &it.name.namespace) != Some(false)
        });
        Ok(Self {
            site,
            purposes,
            flags: ledger,
            namespaces,
            remediations,
            summaries,
            templates,
        })
    }

    /// Whether the controller watches a namespace; `None` if that is not known.
    pub fn watches(&self, namespace: &str) -> Option<bool> {
        checkers::is_watched(&self.flags.watch_namespaces, namespace)
    }

    /// The template for a node that has no remediation.
    pub fn template(&self) -> Option<&TwoNodeRemediationTemplate> {
        let mut all = self.templates.items.iter();
        all.find(|it| self.namespaces.contains(&it.namespaced_name().namespace))
    }

    /// A remediation that is made from that template now, or from the defaults.
    pub fn new_remediation(&self, name: &str, kind: Supposed) -> TwoNodeRemediation {
        let template = self.template().map(|it| it.spec.template.clone());
        let mut remediation = template
            .unwrap_or_default()
            .remediation(name, clock::wall());
        if kind == Supposed::Drill {
            let annotations = remediation.annotations_mut();
            annotations.insert(DRILL.into(), "true".into());
        }
        remediation
    }

    /// Makes [`Self::template`] return the named template. Returns false if it does not exist.
    pub fn prefer_template(&mut self, name: &NamespacedName) -> bool {
        let templates = &mut self.templates.items;
        let is_named = |it: &TwoNodeRemediationTemplate| it.namespaced_name() == *name;
        let Some(index) = templates.iter().position(is_named) else {
            return false;
        };
        templates[..=index].rotate_right(1);
        self.namespaces.insert(name.namespace.clone());
        true
    }

    /// The remediation that the controller acts on for a node.
    pub fn remediation_of(&self, node: &str) -> Option<&TwoNodeRemediation> {
        self.remediation_named(&duplicate::active(&self.summaries, &self.site, node)?.name)
    }

    pub fn remediation_named(&self, name: &NamespacedName) -> Option<&TwoNodeRemediation> {
        let mut all = self.remediations.items.iter();
        all.find(|remediation| remediation.namespaced_name() == *name)
    }

    /// Reports namespaces that the controller should watch but does not, and remediations that it ignores.
    pub(super) fn findings(&self) -> Vec<Finding> {
        let own = &self.purposes.own;
        let mut findings = Vec::new();
        let namespace = &self.site.ledger.namespace;
        match (self.watches(namespace), self.site.remote) {
            (None, false) => findings.push(Severity::Error.of(format!("The controller has never run in namespace {own}. Install it, or pass its namespace with -n."))),
            (None, true) => findings.push(Severity::NotChecked.of(format!("Whether {namespace} is watched: no controller has run in {own}. Pass its namespace with -n."))),
            (Some(false), true) => findings.push(Severity::Error.of(format!("Nobody watches namespace {namespace}. Add it to the chart's fleet.namespaces, or for Cluster API to clusterAPI.namespaces."))),
            (Some(true), true) if namespace != own && !self.purposes.is_fleet(namespace) => findings.push(Severity::Warning.of(format!("A remediation in {namespace} that has no trace of Cluster API means a Node of the hub itself. To rule that out, add {namespace} to --fleet-namespace."))),
            _ => {}
        }
        for found in &self.remediations.items {
            let name = found.namespaced_name();
            if self.watches(&name.namespace) == Some(false) {
                findings.push(Severity::Error.of(format!(
                    "Remediation {name} is in a namespace that nobody watches. Add {} to --watch-namespace.",
                    name.namespace
                )));
            } else if let Err(why) = remediation::named_node(found, &self.purposes)
                && (!self.site.remote || name.namespace == *namespace)
            {
                let message = format!("Remediation {name} names no node. {why}");
                findings.push(Severity::Warning.of(message));
            }
        }
        if !self.remediations.all_namespaces {
            findings.push(Severity::NotChecked.of(
                "Remediations in namespaces that nobody watches: this account may not list them.",
            ));
        }
        findings
    }
}

impl Inventory {
    /// Starts a visit to the site, and chooses the nodes to check.
    ///
    /// If `only` names a node, we check just that one. Otherwise we check the nodes of a remote site,
    /// or in our own cluster Pacemaker's nodes and every node that is being remediated. The list is `None`
    /// in a hub that has no Pacemaker of its own.
    pub async fn visit<'a>(
        &self,
        observer: &'a Observer,
        only: Option<&str>,
    ) -> anyhow::Result<(SiteVisit<'a>, Option<Vec<Subject>>)> {
        let checkers = Checkers::read(&observer.management, &self.site, &self.flags).await;
        if self.site.remote {
            let (mut visit, subjects) = SiteVisit::by_name(observer, &self.site, only).await?;
            if visit.secret.is_none() {
                visit.checkers = checkers;
            }
            return Ok((visit, Some(subjects)));
        }
        let visit = SiteVisit::new(observer, &self.site, checkers);
        if let Some(name) = only {
            return Ok((visit, Some(vec![Subject::of_node(name.into())])));
        }
        let mut names = visit
            .own_pair(&self.flags)
            .await
            .context("cannot list the Nodes")?;
        for node in self.summaries.iter().filter_map(|it| it.node.clone()) {
            if self.remediation_of(&node).is_some() {
                names.get_or_insert_default().insert(node);
            }
        }
        let subjects = names.map(|names| names.into_iter().map(Subject::of_node).collect());
        Ok((visit, subjects))
    }

    /// Reports the labelled Secrets that are ignored: that of a remote site, or at a hub all of them.
    pub(super) async fn site_secret_findings(&self, visit: &SiteVisit<'_>) -> Vec<Finding> {
        let client = &visit.observer.management;
        if self.site.remote {
            let secret = match visit.cluster {
                Some(_) => site_secrets::find_secrets(client, &self.site)
                    .await
                    .ok()
                    .flatten(),
                None => None,
            };
            let problem = secret.map(|it| site_secrets::shadowed_by_cluster(&self.site, &it));
            return Vec::from_iter(problem.map(|it| Severity::Error.of(it)));
        }
        let mut findings = Vec::new();
        for namespace in &self.purposes.fleet {
            let only = Some(namespace.as_str()).filter(|it| *it != ALL_NAMESPACES);
            let unlisted = |namespace: &str, error: &Error| {
                Severity::NotChecked.of(format!(
                    "The sites in {namespace} cannot be listed: {error}."
                ))
            };
            match fleet::discover(client, only, &self.purposes).await {
                Ok(found) => {
                    findings.extend(found.problems.iter().map(|it| Severity::Error.of(it)));
                    findings.extend(found.unlisted.iter().map(|(it, error)| unlisted(it, error)));
                }
                Err(error) => findings.push(unlisted(namespace, &error)),
            }
        }
        findings
    }
}
