//! Reads which namespaces the controller watches, and the remediations and templates in them.

use std::collections::BTreeSet;

use anyhow::Context;

use super::{Finding, Severity};
use crate::api::ledger::{Ledger, NamespacedName};
use crate::api::names::ALL_NAMESPACES;
use crate::api::{SiteId, TwoNodeRemediation, TwoNodeRemediationTemplate};
use crate::kubernetes::{Listing, MetadataExt};
use crate::observe::{Observer, checkers, remediation};
use crate::plan::facts::belonging::Namespaces;
use crate::plan::facts::duplicate::{self, RemediationSummary};
use crate::platform::openshift::MACHINE_API_NAMESPACE;
use crate::store::LedgerStore;

/// The name of the template that the chart installs.
const DEFAULT_TEMPLATE: &str = "power-cycle";

/// The controller's flags, remediations and templates, as far as this account may read them.
pub struct Inventory {
    pub site: SiteId,
    /// The controller's namespace.
    own: String,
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

impl Inventory {
    pub async fn read(observer: &Observer, site: SiteId) -> anyhow::Result<Self> {
        let client = &observer.management;
        let own = &observer.namespace;
        let store = LedgerStore::open(client, &SiteId::local(own)).await;
        let store = store.with_context(|| format!("cannot read the ledger in {own}"))?;
        let ledger = store.ledger();
        let mut namespaces = BTreeSet::from([site.ledger.namespace.clone()]);
        if !site.remote {
            let purposes = remediation::namespaces(own, &ledger.fleet_namespaces);
            let watched = ledger.watch_namespaces.iter().cloned();
            namespaces.extend(watched.filter(|it| it == ALL_NAMESPACES || !purposes.is_fleet(it)));
            if namespaces.remove(ALL_NAMESPACES) {
                namespaces.insert(MACHINE_API_NAMESPACE.into());
            }
        }
        let remediations = Listing::read(|it| client.scoped(it), &namespaces).await;
        let templates = Listing::read(|it| client.scoped(it), &namespaces).await;
        let mut inventory = Self {
            site,
            own: own.clone(),
            flags: ledger,
            namespaces,
            remediations: remediations.context("cannot list the remediations")?,
            summaries: Vec::new(),
            templates: templates.context("cannot list the templates")?,
        };
        inventory.templates.items.sort_by_key(|template| {
            let NamespacedName { namespace, name } = template.namespaced_name();
            let is_elsewhere = namespace != inventory.site.ledger.namespace;
            (is_elsewhere, name != DEFAULT_TEMPLATE)
        });
        inventory.summaries = (inventory.remediations.items.iter())
            .map(|it| remediation::summary(it, it.status.as_ref(), inventory.purposes()))
            .filter(|it| inventory.watches(&it.name.namespace) != Some(false))
            .collect();
        Ok(inventory)
    }

    /// Whether the controller watches a namespace; `None` if that is not known.
    pub fn watches(&self, namespace: &str) -> Option<bool> {
        checkers::is_watched(&self.flags.watch_namespaces, namespace)
    }

    fn purposes(&self) -> Namespaces<'_> {
        remediation::namespaces(&self.own, &self.flags.fleet_namespaces)
    }

    /// Whether remediations in this namespace may only be for Cluster API sites.
    pub fn is_fleet(&self, namespace: &str) -> bool {
        self.purposes().is_fleet(namespace)
    }

    /// The template for a node that has no remediation.
    pub fn template(&self) -> Option<&TwoNodeRemediationTemplate> {
        let mut all = self.templates.items.iter();
        all.find(|it| self.namespaces.contains(&it.namespaced_name().namespace))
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
        let own = &self.own;
        let mut findings = Vec::new();
        let namespace = &self.site.ledger.namespace;
        match (self.watches(namespace), self.site.remote) {
            (None, false) => findings.push(Severity::Error.of(format!("The controller has never run in namespace {own}. Install it, or pass its namespace with -n."))),
            (None, true) => findings.push(Severity::NotChecked.of(format!("Whether {namespace} is watched: no controller has run in {own}. Pass its namespace with -n."))),
            (Some(false), true) => findings.push(Severity::Error.of(format!("Nobody watches namespace {namespace}. Add it to the chart's clusterAPI.namespaces."))),
            (Some(true), true) if namespace != own && !self.is_fleet(namespace) => findings.push(Severity::Warning.of(format!("A remediation in {namespace} that has no trace of Cluster API means a Node of the management cluster. To rule that out, add {namespace} to --fleet-namespace."))),
            _ => {}
        }
        for found in &self.remediations.items {
            let name = found.namespaced_name();
            if self.watches(&name.namespace) == Some(false) {
                findings.push(Severity::Error.of(format!(
                    "Remediation {name} is in a namespace that nobody watches. Add {} to --watch-namespace.",
                    name.namespace
                )));
            } else if let Err(why) = remediation::named_node(found, self.purposes())
                && (!self.site.remote || name.namespace == *namespace)
            {
                findings
                    .push(Severity::Warning.of(format!("Remediation {name} names no node. {why}")));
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
