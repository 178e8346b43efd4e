//! Finding the sites that a hub knows from labelled Secrets, and their BareMetalHosts.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::ResourceExt;
use kube::api::ListParams;

use crate::api::names::{RESCUE, SITE};
use crate::api::{NamespacedName, SiteId};
use crate::kubernetes::{Error, KubeClient, MetadataExt, is_object_name};
use crate::plan::facts::belonging::Namespaces;
use crate::platform::metal3::{self, HostSummary};

/// A site that is known from a Secret.
#[derive(Clone, Debug, Default)]
pub struct SecretSite {
    /// The names of the Secrets that have its label. More than one is a mistake.
    pub secrets: Vec<String>,
    /// The Secret has the rescue annotation.
    pub wants_rescue: bool,
    hosts: Vec<HostSummary>,
}

/// What a search for labelled Secrets has found.
#[derive(Default)]
pub struct SecretSites {
    pub sites: BTreeMap<SiteId, SecretSite>,
    /// A sentence for each Secret whose label cannot be the name of a site.
    pub problems: Vec<String>,
    /// The namespaces whose Secrets or hosts could not be listed. They must not hide the others' sites.
    pub unlisted: BTreeMap<String, Error>,
}

impl SecretSite {
    /// The name of the Secret with its kubeconfig, or why none can be chosen.
    pub fn kubeconfig_secret(&self, site: &SiteId) -> Result<&str, String> {
        let NamespacedName { namespace, name } = &site.ledger;
        match self.secrets.as_slice() {
            [only] => Ok(only),
            several => Err(format!(
                "The Secrets {} in {namespace} each have the label {SITE}={name}. Leave it on one of them.",
                several.join(" and ")
            )),
        }
    }

    /// The name of a node's BareMetalHost, if it has one.
    pub fn host_of(&self, node: &str) -> Result<Option<&str>, String> {
        let mut hosts = self.hosts.iter().filter(|it| it.node == node);
        match (hosts.next(), hosts.next()) {
            (Some(one), Some(other)) => Err(format!(
                "The BareMetalHosts {} and {} both seem to be {node}. Label the one of another site with {SITE}.",
                one.name, other.name
            )),
            (only, _) => Ok(only.map(|it| it.name.as_str())),
        }
    }

    /// The site as its Secret has it now. `None` if that is gone, or has lost the label.
    pub async fn reread(&self, client: &KubeClient, site: &SiteId) -> Result<Option<Self>, Error> {
        let Ok(name) = self.kubeconfig_secret(site) else {
            return Ok(Some(self.clone()));
        };
        let secrets = client.namespaced::<Secret>(&site.ledger.namespace);
        let secret = secrets.get(name).await?;
        let is_labelled = |it: &Secret| it.labels().get(SITE) == Some(&site.ledger.name);
        Ok(secret.filter(is_labelled).map(|secret| Self {
            wants_rescue: secret.has_annotation(RESCUE),
            ..self.clone()
        }))
    }
}

/// Finds the sites of one of the fleet's namespaces, or of all. A namespace whose Secrets we may not list
/// has none, so the hub needs that right only where its sites are.
pub async fn discover(
    client: &KubeClient,
    namespace: Option<&str>,
    purposes: &Namespaces,
) -> Result<SecretSites, Error> {
    let namespaces = match namespace {
        Some(only) => vec![only.to_owned()],
        None if purposes.fleet.is_empty() => Vec::new(),
        None => {
            let all = client.all::<Namespace>();
            match all
                .list_map(ListParams::default(), |it| it.metadata.name)
                .await
            {
                Err(error) if error.is_forbidden() => purposes.fleet.clone(),
                listed => listed?,
            }
        }
    };
    let mut found = SecretSites::default();
    for namespace in namespaces
        .iter()
        .filter(|it| is_object_name(it) && purposes.is_fleet(it))
    {
        if let Err(error) = found.add_namespace(client, namespace).await {
            found
                .sites
                .retain(|site, _| site.ledger.namespace != *namespace);
            found.unlisted.insert(namespace.clone(), error);
        }
    }
    Ok(found)
}

/// Finds one site, with its hosts.
pub async fn find(client: &KubeClient, site: &SiteId) -> Result<Option<SecretSite>, Error> {
    let mut found = SecretSites::default();
    found.add_namespace(client, &site.ledger.namespace).await?;
    Ok(found.sites.get(site).cloned())
}

/// Finds one site without its hosts, which is enough to connect to it, and cheap in a namespace that has
/// thousands.
pub async fn find_secrets(client: &KubeClient, site: &SiteId) -> Result<Option<SecretSite>, Error> {
    let NamespacedName { namespace, name } = &site.ledger;
    let (mut found, selector) = (SecretSites::default(), format!("{SITE}={name}"));
    found.add_secrets(client, namespace, &selector).await?;
    Ok(found.sites.get(site).cloned())
}

impl SecretSites {
    /// Adds the sites of the Secrets that match a selector, and returns their names.
    async fn add_secrets(
        &mut self,
        client: &KubeClient,
        namespace: &str,
        selector: &str,
    ) -> Result<BTreeSet<String>, Error> {
        let summarise = |it: Secret| {
            let site = it.labels().get(SITE)?.clone();
            Some((site, it.name_any(), it.has_annotation(RESCUE)))
        };
        let secrets = client.namespaced(namespace);
        let labelled = match secrets
            .list_map(ListParams::default().labels(selector), summarise)
            .await
        {
            Err(error) if error.is_forbidden() => Vec::new(),
            listed => listed?,
        };
        let mut names = BTreeSet::new();
        for (name, secret, wants_rescue) in labelled {
            if !is_object_name(&name) || name != name.to_lowercase() {
                self.problems.push(format!(
                    "Secret {namespace}/{secret} is no site, because the value \"{name}\" of its label {SITE} is not a name of lower-case letters, digits and hyphens."
                ));
                continue;
            }
            let site = self
                .sites
                .entry(SiteId::remote(namespace, &name))
                .or_default();
            site.secrets.push(secret);
            site.wants_rescue = wants_rescue;
            names.insert(name);
        }
        Ok(names)
    }

    async fn add_namespace(&mut self, client: &KubeClient, namespace: &str) -> Result<(), Error> {
        let names = self.add_secrets(client, namespace, SITE).await?;
        if names.is_empty() {
            return Ok(());
        }
        // Sites reuse the names of nodes. So where they share a namespace, a host must say whose it is.
        let only_site = names.first().filter(|_| names.len() == 1);
        for host in metal3::list(client, namespace).await? {
            let unlabelled = only_site.filter(|_| !host.has_machine);
            let site = host.site.as_ref().or(unlabelled);
            let site = site.map(|name| SiteId::remote(namespace, name));
            if let Some(site) = site.and_then(|it| self.sites.get_mut(&it)) {
                site.hosts.push(host);
            }
        }
        Ok(())
    }
}

/// What to say of a Secret whose label names a Cluster.
pub fn shadowed_by_cluster(site: &SiteId, secret_site: &SecretSite) -> String {
    format!(
        "Site {} is a Cluster API Cluster, so the label {SITE} and any rescue annotation on Secret {} are ignored. Remove the label, and annotate the Cluster instead.",
        site.ledger,
        secret_site.secrets.join(" and ")
    )
}
