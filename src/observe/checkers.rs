//! A site's health checkers and its trigger, with their templates.

use std::collections::BTreeMap;

use kube::ResourceExt;

use crate::api::names::{ALL_NAMESPACES, MACHINE_API_NAMESPACE};
use crate::api::{Ledger, NamespacedName, SiteId, TwoNodeRemediationTemplate};
use crate::kubernetes::{Error, GroupKind, KubeClient, Listing};
use crate::plan::facts::Checker;
use crate::plan::facts::belonging::Namespaces;
use crate::platform::health_check::HealthCheck;
use crate::platform::{cluster_api, node_health_check, openshift};

/// The labels of a Node and of its Machine, where each was found.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    pub node: Option<&'a BTreeMap<String, String>>,
    pub machine: Option<&'a BTreeMap<String, String>>,
}

/// All that could ask for a remediation at one site.
#[derive(Default)]
pub struct Checkers {
    pub all: Vec<SiteChecker>,
    /// The kinds that could not be listed, each with the cause.
    pub unlisted: Vec<String>,
}

/// A checker's facts, and the object that says what it selects.
pub struct SiteChecker {
    pub facts: Checker,
    /// `None` for the trigger.
    pub object: Option<HealthCheck>,
}

impl SiteChecker {
    /// Whether it selects a node. `None` if that goes by a Node or Machine which was not found.
    pub fn selects(&self, labels: Labels) -> Option<bool> {
        Some(match &self.object {
            None => true,
            Some(object) if object.selects_nodes() => object.selects(labels.node?),
            Some(object) => object.selects(labels.machine?),
        })
    }
}

impl Checkers {
    /// Lists a site's checkers. `flags` is the ledger in the controller's own namespace.
    pub async fn read(client: &KubeClient, site: &SiteId, flags: &Ledger) -> Self {
        let (cluster, watched) = (&site.ledger, &flags.watch_namespaces);
        let kinds = if site.remote {
            vec![(cluster_api::HEALTH_CHECK, Some(&*cluster.namespace))]
        } else {
            let namespace = Some(MACHINE_API_NAMESPACE);
            vec![
                (openshift::HEALTH_CHECK, namespace),
                (node_health_check::KIND, None),
            ]
        };
        let is_of_site = |it: &HealthCheck| {
            let is_of_cluster = it.metadata.namespace.as_ref() == Some(&cluster.namespace)
                && it.spec.cluster_name.as_deref() == Some(&cluster.name);
            (is_of_cluster || !site.remote) && it.name_any() != openshift::TERMINATION_HANDLER
        };
        let mut checkers = Self::default();
        for (kind, namespace) in kinds {
            match list(client, kind, namespace).await {
                Ok(found) => {
                    for object in found.into_iter().filter(is_of_site) {
                        checkers.include(client, object, watched).await;
                    }
                }
                Err(why) => checkers.unlisted.push(format!("{}s: {why}.", kind.kind)),
            }
        }
        if !site.remote {
            let namespaces = Namespaces::new(&cluster.namespace, &flags.fleet_namespaces);
            for checker in &mut checkers.all {
                namespaces.restrict_local_checker(&mut checker.facts);
            }
        }
        if let (Some(template), false) = (&flags.trigger_template, site.remote) {
            let template = NamespacedName::new(&cluster.namespace, template);
            let facts = Checker {
                delay: flags.trigger_after,
                exclusion_label: Some(node_health_check::EXCLUDE),
                ..Checker::new("The trigger".into(), Ok(template))
            };
            let (facts, object) = (with_template(client, facts, watched).await, None);
            checkers.all.push(SiteChecker { facts, object });
        }
        checkers
    }

    /// Takes in a health checker, and reads its template.
    pub async fn include(&mut self, client: &KubeClient, object: HealthCheck, watched: &[String]) {
        self.all.push(SiteChecker {
            facts: with_template(client, object.facts(), watched).await,
            object: Some(object),
        });
    }

    /// Those that are known to select the node with these labels.
    pub fn selecting(&self, labels: Labels) -> Vec<Checker> {
        let selects = |it: &&SiteChecker| it.selects(labels) == Some(true);
        let selecting = self.all.iter().filter(selects);
        selecting.map(|it| it.facts.clone()).collect()
    }
}

/// Whether these values of `--watch-namespace` cover a namespace; `None` if none is known.
pub fn is_watched(watched: &[String], namespace: &str) -> Option<bool> {
    let covers = |it: &String| it == namespace || it == ALL_NAMESPACES;
    (!watched.is_empty()).then(|| watched.iter().any(covers))
}

async fn with_template(client: &KubeClient, mut checker: Checker, watched: &[String]) -> Checker {
    if let Ok(NamespacedName { namespace, name }) = &checker.template {
        let templates = client.namespaced::<TwoNodeRemediationTemplate>(namespace);
        checker.policy = match templates.get(name).await {
            Ok(found) => Ok(found.map(|it| it.spec.template.spec)),
            Err(error) => Err(error.to_string()),
        };
        checker.is_unwatched = is_watched(watched, namespace) == Some(false);
    }
    checker
}

/// The checkers of a kind in all namespaces, or else in this one.
async fn list(
    client: &KubeClient,
    kind: GroupKind<'_>,
    namespace: Option<&str>,
) -> Result<Vec<HealthCheck>, String> {
    let resource = match client.discover(kind).await {
        Err(Error::NotServed) => return Ok(Vec::new()),
        resource => resource.map_err(|error| error.to_string())?,
    };
    let namespaces = namespace.map(String::from).into_iter().collect();
    let listing = Listing::read(|it| client.foreign(&resource, it), &namespaces).await;
    let listing = listing.map_err(|error| error.to_string())?;
    if !listing.all_namespaces && listing.unlisted.len() == namespaces.len() {
        return Err("this account may not list them".into());
    }
    Ok(listing.items)
}
