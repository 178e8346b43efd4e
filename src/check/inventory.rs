//! What one site's controller watches, and the remediations and templates that are there.

use std::collections::BTreeSet;
use std::fmt::Debug;

use anyhow::Context;
use kube::Resource;
use serde::de::DeserializeOwned;

use super::{Finding, Severity};
use crate::api::ledger::NamespacedName;
use crate::api::names::ALL_NAMESPACES;
use crate::api::{SiteId, TwoNodeRemediation, TwoNodeRemediationTemplate};
use crate::kubernetes::{BoundedApi, Error, MetadataExt};
use crate::observe::{Observer, remediation};
use crate::plan::Policy;
use crate::plan::duplicate::{self, RemediationSummary};
use crate::platform::openshift::MACHINE_API_NAMESPACE;
use crate::store::LedgerStore;

/// The name of the template that the chart installs.
const DEFAULT_TEMPLATE: &str = "power-cycle";

/// The controller's flags and our objects, as far as this account may read them.
pub struct Inventory {
    pub site: SiteId,
    pub(super) dry_run: bool,
    /// The trigger's template, if the trigger is on and serves this site.
    pub(super) trigger: Option<NamespacedName>,
    /// Empty if the controller has never run.
    watched: Vec<String>,
    /// The namespaces to look in when we may not list them all.
    namespaces: BTreeSet<String>,
    remediations: Listing<TwoNodeRemediation>,
    /// Those of them that the controller sees.
    pub(super) summaries: Vec<RemediationSummary>,
    /// The first gives the policy for a node that has no remediation.
    templates: Listing<TwoNodeRemediationTemplate>,
}

/// The objects of one kind, and where there may be more.
pub(super) struct Listing<K> {
    pub items: Vec<K>,
    pub all_namespaces: bool,
    /// The namespaces that were tried and forbidden.
    pub unlisted: Vec<String>,
}

impl Inventory {
    pub async fn read(observer: &Observer, site: SiteId) -> anyhow::Result<Self> {
        let client = &observer.management;
        let own = &observer.namespace;
        let store = LedgerStore::open(client, &SiteId::local(own)).await;
        let store = store.with_context(|| format!("cannot read the ledger in {own}"))?;
        let ledger = store.ledger();
        let mut namespaces = BTreeSet::from([site.ledger.namespace.clone()]);
        let mut trigger = None;
        if !site.remote {
            namespaces.extend(ledger.watch_namespaces.iter().cloned());
            if namespaces.remove(ALL_NAMESPACES) {
                namespaces.insert(MACHINE_API_NAMESPACE.into());
            }
            trigger = ledger
                .trigger_template
                .map(|it| NamespacedName::new(own, it));
        }
        let remediations = list(|it| client.scoped(it), &namespaces).await;
        let templates = list(|it| client.scoped(it), &namespaces).await;
        let mut inventory = Self {
            site,
            dry_run: ledger.dry_run,
            trigger,
            watched: ledger.watch_namespaces,
            namespaces,
            remediations: remediations.context("cannot list the remediations")?,
            summaries: Vec::new(),
            templates: templates.context("cannot list the templates")?,
        };
        inventory.templates.items.sort_by_key(|template| {
            let NamespacedName { namespace, name } = template.namespaced_name();
            (
                namespace != inventory.site.ledger.namespace,
                name != DEFAULT_TEMPLATE,
            )
        });
        inventory.summaries = (inventory.remediations.items.iter())
            .map(|it| remediation::summary(it, it.status.as_ref(), own))
            .filter(|it| inventory.watches(&it.name.namespace) != Some(false))
            .collect();
        Ok(inventory)
    }

    /// Whether the controller watches a namespace; `None` if that is not known.
    pub fn watches(&self, namespace: &str) -> Option<bool> {
        let covers = |watched: &String| watched == namespace || watched == ALL_NAMESPACES;
        (!self.watched.is_empty()).then(|| self.watched.iter().any(covers))
    }

    /// The template for a node that has no remediation.
    pub fn template(&self) -> Option<&TwoNodeRemediationTemplate> {
        let mut all = self.templates.items.iter();
        all.find(|it| self.namespaces.contains(&it.namespaced_name().namespace))
    }

    /// The spec that a template gives its remediations, if it exists and may be read.
    pub(super) fn policy(&self, name: &NamespacedName) -> Option<&Policy> {
        let mut all = self.templates.items.iter();
        let template = all.find(|found| found.namespaced_name() == *name)?;
        Some(&template.spec.template.spec)
    }

    /// Whether it is certain that a template does not exist.
    pub(super) fn lacks_template(&self, name: &NamespacedName) -> bool {
        let templates = &self.templates;
        let listed = templates.all_namespaces
            || (self.namespaces.contains(&name.namespace)
                && !templates.unlisted.contains(&name.namespace));
        let mut all = templates.items.iter();
        listed && !all.any(|found| found.namespaced_name() == *name)
    }

    /// Makes this the one that [`Self::template`] returns. False if it does not exist.
    pub fn prefer_template(&mut self, name: &NamespacedName) -> bool {
        let templates = &mut self.templates.items;
        let Some(index) = templates
            .iter()
            .position(|it| it.namespaced_name() == *name)
        else {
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

    /// What is wrong with the namespaces that the controller in `own` watches.
    pub(super) fn findings(&self, own: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        let namespace = &self.site.ledger.namespace;
        match (self.watches(namespace), self.site.remote) {
            (None, false) => findings.push(Severity::Error.of(format!("The controller has never run in namespace {own}. Install it, or pass its namespace with -n."))),
            (None, true) => findings.push(Severity::NotChecked.of(format!("Whether {namespace} is watched: no controller has run in {own}. Pass its namespace with -n."))),
            (Some(false), true) => findings.push(Severity::Error.of(format!("Nobody watches namespace {namespace}. Add it to the chart's clusterAPI.namespaces."))),
            _ => {}
        }
        for name in self
            .remediations
            .items
            .iter()
            .map(|it| it.namespaced_name())
        {
            if self.watches(&name.namespace) == Some(false) {
                findings.push(Severity::Error.of(format!(
                    "Remediation {name} is in a namespace that nobody watches. Add {} to --watch-namespace.",
                    name.namespace
                )));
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

/// Lists a kind in all namespaces if we may, and else in those of the given ones that we may.
pub(super) async fn list<K: Resource + Clone + Debug + DeserializeOwned>(
    api: impl Fn(Option<&str>) -> BoundedApi<K>,
    namespaces: &BTreeSet<String>,
) -> Result<Listing<K>, Error> {
    let mut listing = Listing {
        items: Vec::new(),
        all_namespaces: true,
        unlisted: Vec::new(),
    };
    match api(None).list().await {
        Err(error) if error.is_forbidden() => listing.all_namespaces = false,
        items => listing.items = items?,
    }
    if !listing.all_namespaces {
        for namespace in namespaces {
            match api(Some(namespace)).list().await {
                Err(error) if error.is_forbidden() => listing.unlisted.push(namespace.clone()),
                items => listing.items.extend(items?),
            }
        }
    }
    Ok(listing)
}
