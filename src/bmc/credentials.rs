//! Finding a node's BMC credentials. A remediation has no say in this.

use std::collections::BTreeSet;
use std::iter;

use derive_more::Display;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::ResourceExt;
use kube::api::ListParams;

use super::secret_names;
use crate::api::names::MACHINE_API_NAMESPACE;
use crate::api::{BmcAccess, BmcSecret, NamespacedName, SiteId};
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::pacemaker;
use crate::platform::metal3::BareMetalHost;
use crate::platform::node;
use crate::text::OutsideText;

const MAX_LEFTOVERS: usize = 8;

/// Why no credentials were found.
#[derive(Clone, Display)]
#[display("{_0}")]
pub enum Missing {
    NoneExist(String),
    Unreadable(String),
    /// None is named after the Node, but a login may show that one of these is its own.
    #[display("{_0}")]
    Unmatched(String, Leftovers),
}

/// Looks for a Secret named after the Node or one of its MAC addresses, then for that of its
/// BareMetalHost, and last for those that are left over. Why that host cannot be read matters only if
/// nothing else is found.
pub async fn find(
    client: &KubeClient,
    site: &SiteId,
    node: Option<&Node>,
    host: Result<&Option<BareMetalHost>, &String>,
) -> Result<BmcSecret, Missing> {
    let node = node.ok_or_else(|| Missing::Unreadable("The Node cannot be read.".into()))?;
    let mut search = Search {
        client,
        node,
        forbidden: None,
    };
    let usual = usual_names(site, node);
    if let Some(found) = search.first_of(&usual).await? {
        return Ok(found);
    }

    let mut after_macs = secret_names::after_macs(node);
    let is_control_plane = node::facts(node).control_plane;
    let mut readable = None;
    if !site.remote && (is_control_plane || !after_macs.is_empty()) {
        readable = secret_names::readable(client).await;
        match &readable {
            Some(readable) => after_macs.retain(|name| readable.contains(name)),
            None => after_macs = secret_names::after_likely_macs(node),
        }
        let mut hashed = Vec::new();
        for namespace in [site.ledger.namespace.as_str(), pacemaker::NAMESPACE] {
            let in_namespace = |name| NamespacedName::new(namespace, name);
            hashed.extend(after_macs.iter().map(in_namespace));
        }
        hashed.retain(|name| !usual.contains(name));
        if let Some(found) = search.first_of(&hashed).await? {
            return Ok(found);
        }
    }

    let missing = match of_host(client, site, node, host).await {
        Ok(Some(found)) => return Ok(found),
        Ok(None) => Missing::NoneExist(search.advice(&usual[0])),
        Err(why) => Missing::Unreadable(why),
    };
    let (Some(readable), true) = (readable, is_control_plane) else {
        return Err(missing);
    };
    match Box::pin(Leftovers::read(client, node, readable)).await {
        Ok(Some(leftovers)) => Err(Missing::Unmatched(missing.to_string(), leftovers)),
        Ok(None) => Err(missing),
        Err(error) => Err(Missing::Unreadable(format!(
            "{missing} The Secrets that are named after no Node cannot be read: {error}."
        ))),
    }
}

/// A search for one Node's Secret by name.
struct Search<'a> {
    client: &'a KubeClient,
    node: &'a Node,
    /// The first Secret that we had no right to read.
    forbidden: Option<NamespacedName>,
}

impl Search<'_> {
    async fn first_of(&mut self, names: &[NamespacedName]) -> Result<Option<BmcSecret>, Missing> {
        let read = |name: &NamespacedName| read(self.client, access(self.node, name.clone()));
        // Two at a time, since the usual look-up is a miss in our namespace and a hit in OpenShift's.
        let mut results = stream::iter(Vec::from_iter(names.iter().map(read))).buffered(2);
        for name in names {
            match results.next().await.unwrap_or(Ok(None)) {
                Ok(Some(found)) => return Ok(Some(found)),
                // Rights are granted by name, so most candidates are forbidden and not missing.
                Err(error) if error.is_forbidden() => {
                    self.forbidden.get_or_insert_with(|| name.clone());
                }
                Ok(None) | Err(Error::BadName(_)) => {}
                Err(error) => {
                    let why = format!("Cannot read Secret {name}: {error}.");
                    return Err(Missing::Unreadable(why));
                }
            }
        }
        Ok(None)
    }

    /// Says how to provide the credentials that were not found.
    fn advice(&self, to_create: &NamespacedName) -> String {
        let forbidden = self.forbidden.as_ref();
        let hint = forbidden.map(|secret| format!(", or let tnr read {secret}{}", grant(secret)));
        format!(
            "{} has no BMC credentials. Create Secret {to_create} with the keys address, username and password{}.",
            self.node.name_any(),
            hint.unwrap_or_default()
        )
    }
}

/// Fencing Secrets that are named after no Node. One of them may be this Node's.
#[derive(Clone)]
pub struct Leftovers {
    pub(super) secrets: Vec<BmcSecret>,
    /// The system UUIDs of the other Nodes.
    pub(super) other_uuids: Vec<String>,
}

impl Leftovers {
    /// Reads those of the `readable` Secrets that are named after no Node. `None` if there are none.
    async fn read(
        client: &KubeClient,
        node: &Node,
        mut readable: BTreeSet<String>,
    ) -> Result<Option<Self>, Error> {
        readable.remove(&secret_names::after_name(node));
        if readable.is_empty() {
            return Ok(None);
        }
        let claims = |other: Node| {
            let mut names = secret_names::after_macs(&other);
            names.push(secret_names::after_name(&other));
            names.retain(|name| readable.contains(name));
            let claim = (names, system_uuid(&other));
            (other.name_any() != node.name_any()).then_some(claim)
        };
        let others = client.all().list_map(ListParams::default(), claims).await?;
        let (claimed, other_uuids): (Vec<_>, Vec<_>) = others.into_iter().unzip();
        let claimed = BTreeSet::from_iter(claimed.concat());

        let mut secrets = Vec::new();
        for name in readable.difference(&claimed).take(MAX_LEFTOVERS) {
            let name = NamespacedName::new(pacemaker::NAMESPACE, name);
            secrets.extend(read(client, access(node, name)).await?);
        }
        Ok((!secrets.is_empty()).then_some(Self {
            secrets,
            other_uuids,
        }))
    }
}

/// The credentials of the Node's BareMetalHost, if it has one that names any.
async fn of_host(
    client: &KubeClient,
    site: &SiteId,
    node: &Node,
    host: Result<&Option<BareMetalHost>, &String>,
) -> Result<Option<BmcSecret>, String> {
    let host = host?.as_ref();
    let Some(host) = host.filter(|host| !host.spec.bmc.credentials_name.is_empty()) else {
        return Ok(None);
    };
    let host_name = host.namespaced_name();
    let secret = NamespacedName::new(&host_name.namespace, &*host.spec.bmc.credentials_name);
    let access = BmcAccess {
        host: Some(host_name),
        ..access(node, secret)
    };
    reread(client, site, access).await.map(Some)
}

fn access(node: &Node, secret: NamespacedName) -> BmcAccess {
    BmcAccess {
        secret,
        system_uuid: system_uuid(node),
        ..BmcAccess::default()
    }
}

/// What the Node's kubelet gives as its system's UUID, cut to a length that any UUID fits in.
fn system_uuid(node: &Node) -> String {
    OutsideText::<64>::new(node::facts(node).system_uuid).into()
}

/// Reads again the credentials that an attempt's record names.
pub async fn reread(
    client: &KubeClient,
    site: &SiteId,
    access: BmcAccess,
) -> Result<BmcSecret, String> {
    let name = access.secret.clone();
    let mut objects = access.host.iter().chain(Some(&name));
    if site.remote && objects.any(|object| object.namespace != site.ledger.namespace) {
        return Err(format!(
            "Secret {name} or its BareMetalHost is outside the Cluster's namespace."
        ));
    }
    let found = read(client, access).await;
    let found = found.map_err(|error| {
        let cure = error.is_forbidden().then(|| grant(&name));
        format!("Cannot read Secret {name}: {error}{}.", cure.unwrap_or(""))
    })?;
    let mut found = found.ok_or_else(|| {
        format!("Secret {name} does not exist. Create it with the BMC's credentials.")
    })?;
    if let Some(host_name) = &found.access.host {
        let host = BareMetalHost::read(client, host_name).await?;
        let host = host.ok_or_else(|| format!("BareMetalHost {host_name} no longer exists."))?;
        let data = &mut found.data;
        data.insert("address".into(), host.spec.bmc.address.into());
        if host.spec.bmc.disable_certificate_verification {
            data.insert("certificateVerification".into(), "Disabled".into());
        }
        found.version += &format!("+{}", host.metadata.generation.unwrap_or_default());
    }
    Ok(found)
}

/// The chart's value that gives the right to a Secret, as the end of a sentence.
fn grant(secret: &NamespacedName) -> &'static str {
    match secret.namespace.as_str() {
        pacemaker::NAMESPACE => {
            " (on OpenShift, add the node to the chart's openshift.nodeNames, or a Secret of another name to openshift.fencingSecretNames)"
        }
        MACHINE_API_NAMESPACE => {
            " (add the Secret to the chart's openshift.bmcSecretNames, or the node to openshift.nodeNames)"
        }
        _ => "",
    }
}

/// The Secrets that are tried first, in order. They are in the namespace of the site's ledger, which
/// for our own cluster is the controller's, or where OpenShift keeps them.
fn usual_names(site: &SiteId, node: &Node) -> Vec<NamespacedName> {
    let NamespacedName { namespace, name } = &site.ledger;
    let after_name = secret_names::after_name(node);
    if site.remote {
        let name = format!("{name}-{after_name}");
        return vec![NamespacedName::new(namespace, name)];
    }
    let own = iter::once(after_name.clone()).chain(secret_names::after_likely_macs(node));
    let mut names = Vec::from_iter(own.map(|name| NamespacedName::new(namespace, name)));
    names.push(NamespacedName::new(pacemaker::NAMESPACE, after_name));
    names
}

async fn read(client: &KubeClient, access: BmcAccess) -> Result<Option<BmcSecret>, Error> {
    let secrets = client.namespaced::<Secret>(&access.secret.namespace);
    let Some(secret) = secrets.get(&access.secret.name).await? else {
        return Ok(None);
    };
    let version = secret.resource_version().unwrap_or_default();
    let data = secret.data.into_iter().flatten();
    Ok(Some(BmcSecret {
        version: format!("{}@{version}", access.secret),
        data: data.map(|(key, value)| (key, value.0)).collect(),
        access,
    }))
}
