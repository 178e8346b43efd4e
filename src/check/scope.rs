//! What one site's controller watches, and the remediations and templates that are there.

use std::collections::BTreeSet;

use anyhow::Context;
use serde::de::DeserializeOwned;

use super::{Finding, Severity};
use crate::api::ledger::{Ledger, ObjectRef};
use crate::api::names::{DRILL, MACHINE_API_NAMESPACE};
use crate::api::status::Phase;
use crate::controller::ALL_NAMESPACES;
use crate::controller::ledger::Handle;
use crate::kubernetes::{Error, Kube, Remediation, Resource, Template, resources};
use crate::observe::site::SiteId;
use crate::observe::{Observer, target};

/// The chart's.
const DEFAULT_TEMPLATE: &str = "power-cycle";

pub struct Scope {
    pub site: SiteId,
    pub(super) dry_run: bool,
    /// The trigger's template, if the trigger is on and serves this site.
    pub(super) trigger: Option<ObjectRef>,
    /// Empty if the controller has never run.
    watched: Vec<String>,
    /// The namespaces to look in when we may not list them all.
    namespaces: BTreeSet<String>,
    remediations: Listing<Remediation>,
    /// The first gives the policy for a node that has no remediation.
    templates: Listing<Template>,
    own_namespace: String,
}

pub(super) struct Listing<T> {
    pub items: Vec<T>,
    pub all_namespaces: bool,
    pub unlisted: Vec<String>,
}

impl Scope {
    pub async fn read(observer: &Observer, site: SiteId) -> anyhow::Result<Self> {
        let (home, own) = (&observer.home, &observer.namespace);
        let mut ledger = Handle::new(home, SiteId::local(own));
        ledger
            .read()
            .await
            .with_context(|| format!("cannot read the ledger in {own}"))?;
        let Ledger {
            watch_namespaces: watched,
            dry_run,
            trigger_template,
            ..
        } = ledger.status();
        let trigger = trigger_template
            .filter(|_| !site.remote)
            .map(|name| ObjectRef::new(own, name));
        let mut namespaces = BTreeSet::from([site.ledger.namespace.clone()]);
        if !site.remote {
            let named = watched.iter().map(|namespace| {
                if namespace == ALL_NAMESPACES {
                    MACHINE_API_NAMESPACE
                } else {
                    namespace
                }
            });
            namespaces.extend(named.map(String::from));
        }
        let remediations = list(home, &resources::REMEDIATIONS, &namespaces)
            .await
            .context("cannot list the remediations")?;
        let mut templates: Listing<Template> = list(home, &resources::TEMPLATES, &namespaces)
            .await
            .context("cannot list the templates")?;
        templates.items.sort_by_key(|template| {
            (
                template.metadata.namespace != site.ledger.namespace,
                template.metadata.name != DEFAULT_TEMPLATE,
            )
        });
        Ok(Self {
            site,
            dry_run,
            trigger,
            watched,
            namespaces,
            remediations,
            templates,
            own_namespace: own.clone(),
        })
    }

    /// `None` if that is not known.
    pub fn watches(&self, namespace: &str) -> Option<bool> {
        (!self.watched.is_empty()).then(|| {
            self.watched
                .iter()
                .any(|watched| watched == namespace || watched == ALL_NAMESPACES)
        })
    }

    pub fn template(&self) -> Option<&Template> {
        self.templates
            .items
            .iter()
            .find(|template| self.namespaces.contains(&template.metadata.namespace))
    }

    /// True only if that is certain.
    pub(super) fn lacks_template(&self, name: &ObjectRef) -> bool {
        let templates = &self.templates;
        let listed = templates.all_namespaces
            || (self.namespaces.contains(&name.namespace)
                && !templates.unlisted.contains(&name.namespace));
        let mut all = templates.items.iter();
        listed && !all.any(|found| found.metadata.reference() == *name)
    }

    /// False if there is no such template.
    pub fn prefer_template(&mut self, name: Option<ObjectRef>) -> bool {
        let Some(index) = self
            .templates
            .items
            .iter()
            .position(|template| Some(template.metadata.reference()) == name)
        else {
            return false;
        };
        self.namespaces
            .insert(self.templates.items[index].metadata.namespace.clone());
        self.templates.items[..=index].rotate_right(1);
        true
    }

    /// The one that the controller acts on.
    pub fn remediation_of(&self, node: &str) -> Option<&Remediation> {
        let of_node = self
            .open_remediations()
            .filter(|(name, _)| name == node)
            .map(|(_, remediation)| remediation);
        of_node.min_by_key(|remediation| remediation.metadata.creation_timestamp)
    }

    pub fn has_remediation_named(&self, name: &ObjectRef) -> bool {
        self.remediations
            .items
            .iter()
            .any(|remediation| remediation.metadata.reference() == *name)
    }

    pub(super) fn open_remediations(&self) -> impl Iterator<Item = (String, &Remediation)> {
        self.remediations.items.iter().filter_map(|remediation| {
            let (meta, status) = (&remediation.metadata, &remediation.status);
            let (site, node) = target::guess(meta, &self.own_namespace);
            let finished_drill = meta.has(DRILL) && status.phase.is_some_and(Phase::is_final);
            let open = site == self.site
                && !finished_drill
                && self.watches(&meta.namespace) != Some(false);
            Some((
                node.or(status.node_name.clone()).filter(|_| open)?,
                remediation,
            ))
        })
    }

    pub(super) fn findings(&self, own: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        let namespace = &self.site.ledger.namespace;
        match (self.watches(namespace), self.site.remote) {
            (None, false) => findings.push(Severity::Error.of(format!("The controller has never run in namespace {own}. Install it, or pass its namespace with -n."))),
            (None, true) => findings.push(Severity::NotChecked.of(format!("Whether {namespace} is watched: no controller has run in {own}. Pass its namespace with -n."))),
            (Some(false), true) => findings.push(Severity::Error.of(format!("Nobody watches namespace {namespace}. Add it to the chart's clusterAPI.namespaces."))),
            _ => {}
        }
        for meta in self
            .remediations
            .items
            .iter()
            .map(|remediation| &remediation.metadata)
        {
            if self.watches(&meta.namespace) == Some(false) {
                let message = format!(
                    "Remediation {} is in a namespace that nobody watches. Add {} to --watch-namespace.",
                    meta.reference(),
                    meta.namespace
                );
                findings.push(Severity::Error.of(message));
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

/// From all namespaces if we may, and else from those of the given ones that we may.
pub(super) async fn list<T: DeserializeOwned>(
    home: &Kube,
    resource: &Resource,
    namespaces: &BTreeSet<String>,
) -> Result<Listing<T>, Error> {
    match home.list(resource, "", "").await {
        Err(error) if error.is_forbidden() => {}
        all => {
            return Ok(Listing {
                items: all?,
                all_namespaces: true,
                unlisted: Vec::new(),
            });
        }
    }
    let mut listing = Listing {
        items: Vec::new(),
        all_namespaces: false,
        unlisted: Vec::new(),
    };
    for namespace in namespaces {
        match home.list(resource, namespace, "").await {
            Err(error) if error.is_forbidden() => listing.unlisted.push(namespace.clone()),
            items => listing.items.extend(items?),
        }
    }
    Ok(listing)
}
