//! Finding a node's BMC credentials. A remediation has no say in this.

use aws_lc_rs::digest::{SHA256, digest};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::ResourceExt;

use crate::api::SiteId;
use crate::api::ledger::{BmcAccess, NamespacedName};
use crate::api::saved::BmcSecret;
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::pacemaker;
use crate::plan::sentence;
use crate::platform::metal3::BareMetalHost;
use crate::platform::{node, openshift};
use crate::redfish::Credentials;

const PREFIX: &str = "fencing-credentials";
const MAX_MAC_ADDRESSES: usize = 16;

/// Why no credentials were found.
#[derive(Debug, thiserror::Error)]
pub enum Missing {
    #[error("{0}")]
    NoneExist(String),
    #[error("{0}")]
    Unreadable(String),
}

/// The Secret's keys as settings, or what is wrong with them.
pub fn parse(secret: &BmcSecret) -> Result<Credentials, String> {
    Credentials::from_secret(&secret.data)
        .map_err(|error| sentence(&format!("{}: {error}", secret.source())))
}

/// Looks for a Secret named after the Node, and then for that of its BareMetalHost. Why that host
/// cannot be read matters only if there is no such Secret.
pub async fn find(
    client: &KubeClient,
    site: &SiteId,
    node: Option<&Node>,
    host: Result<&Option<BareMetalHost>, &String>,
) -> Result<BmcSecret, Missing> {
    let node = node.ok_or_else(|| Missing::Unreadable("The Node cannot be read.".into()))?;
    let access = |secret, host| BmcAccess {
        secret,
        host,
        system_uuid: node::facts(node).system_uuid,
        ..BmcAccess::default()
    };
    let candidates = candidates(site, node);
    let mut forbidden = None;
    // Two at a time, since the usual look-up is a miss in our namespace and a hit in OpenShift's.
    let reads: Vec<_> = candidates
        .iter()
        .map(|secret| read(client, access(secret.clone(), None)))
        .collect();
    let mut results = stream::iter(reads).buffered(2);
    for secret in &candidates {
        match results.next().await.unwrap_or(Ok(None)) {
            Ok(Some(found)) => return Ok(found),
            // Rights are granted by name, so most candidates are forbidden and not missing.
            Err(error) if error.is_forbidden() => forbidden = forbidden.or(Some(secret)),
            Ok(None) | Err(Error::BadName(_)) => {}
            Err(error) => {
                let why = format!("Cannot read Secret {secret}: {error}.");
                return Err(Missing::Unreadable(why));
            }
        }
    }
    let host = host
        .map_err(|why| Missing::Unreadable(why.clone()))?
        .as_ref();
    if let Some(host) = host.filter(|host| !host.spec.bmc.credentials_name.is_empty()) {
        let host_name = host.namespaced_name();
        let secret = NamespacedName::new(&host_name.namespace, &host.spec.bmc.credentials_name);
        let found = reread(client, site, access(secret, Some(host_name))).await;
        return found.map_err(Missing::Unreadable);
    }
    let hint = forbidden.map(|secret| format!(", or let tnr read {secret}{}", grant(secret)));
    Err(Missing::NoneExist(format!(
        "{} has no BMC credentials. Create Secret {} with the keys address, username and password{}.",
        node.name_any(),
        candidates.first().cloned().unwrap_or_default(),
        hint.unwrap_or_default()
    )))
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
        let cure = if error.is_forbidden() {
            grant(&name)
        } else {
            ""
        };
        format!("Cannot read Secret {name}: {error}{cure}.")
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
        pacemaker::NAMESPACE => " (on OpenShift, add the node to the chart's openshift.nodeNames)",
        openshift::MACHINE_API_NAMESPACE => {
            " (add the Secret to the chart's openshift.bmcSecretNames, or the node to openshift.nodeNames)"
        }
        _ => "",
    }
}

/// The Secrets that may hold a Node's credentials, in order. They are in the namespace of the
/// site's ledger, which for our own cluster is the controller's, or where OpenShift keeps them.
fn candidates(site: &SiteId, node: &Node) -> Vec<NamespacedName> {
    let NamespacedName { namespace, name } = &site.ledger;
    if site.remote {
        let name = format!("{name}-{PREFIX}-{}", node.name_any());
        return vec![NamespacedName::new(namespace, name)];
    }
    let mut suffixes = vec![node.name_any()];
    let macs = openshift::mac_addresses(node).take(MAX_MAC_ADDRESSES);
    suffixes.extend(macs.map(mac_hash));
    let mut candidates = Vec::new();
    for namespace in [namespace, pacemaker::NAMESPACE] {
        for suffix in &suffixes {
            candidates.push(NamespacedName::new(namespace, format!("{PREFIX}-{suffix}")));
        }
    }
    candidates
}

/// The suffix that OpenShift's installer makes of a MAC address.
fn mac_hash(mac: &str) -> String {
    let digits: String = mac.chars().filter(char::is_ascii_hexdigit).collect();
    let hash = digest(&SHA256, digits.to_ascii_lowercase().as_bytes());
    hash.as_ref().iter().map(|it| format!("{it:02x}")).collect()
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

#[cfg(test)]
mod tests {
    #[test]
    fn the_mac_hash_is_openshifts_however_the_address_is_written() {
        for mac in ["aa:bb:cc:dd:ee:ff", " AA-BB-CC-DD-EE-FF", "aabb.ccdd.eeff"] {
            assert_eq!(
                super::mac_hash(mac),
                "c1799564f2eefcaf63dd2e5cc08573e63856222a232dab2d91a17b232830d430"
            );
        }
    }
}
