//! Finding a node's BMC credentials. A remediation has no say in this.

use std::collections::BTreeMap;
use std::fmt::Write;

use aws_lc_rs::digest::{SHA256, digest};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};

use super::Observer;
use super::machine::{self, Host};
use super::node::Node;
use super::site::SiteId;
use crate::api::ledger::{Access, ObjectRef};
use crate::kubernetes::{Error, Kube, kinds, resources};
use crate::pacemaker;
use crate::redfish::Credentials;

const PREFIX: &str = "fencing-credentials";
const MAC_ADDRESSES: &str = "tnf.openshift.io/mac-addresses";
const MOST_MAC_ADDRESSES: usize = 16;

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct BmcSecret {
    pub access: Access,
    /// Changes whenever the credentials may have.
    pub version: String,
    data: BTreeMap<String, Vec<u8>>,
}

impl BmcSecret {
    pub fn credentials(&self) -> Result<Credentials, String> {
        Credentials::from_secret(&self.data).map_err(|error| {
            format!(
                "{}: {}.",
                self.source(),
                error.to_string().trim_end_matches('.')
            )
        })
    }

    pub fn source(&self) -> String {
        match &self.access.host {
            Some(host) => format!("BareMetalHost {host} with Secret {}", self.access.secret),
            None => format!("Secret {}", self.access.secret),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Missing {
    #[error("{0}")]
    NoneExist(String),
    #[error("{0}")]
    Unreadable(String),
}

pub async fn find(
    observer: &Observer,
    site: &SiteId,
    node: &Node,
    host: Option<&Host>,
) -> Result<BmcSecret, Missing> {
    let access = |secret, host| Access {
        secret,
        host,
        system_uuid: node.facts().system_uuid,
        ..Access::default()
    };
    let candidates = candidates(observer, site, node);
    let mut forbidden = None;
    // Two at a time, since the usual look-up is a miss in our namespace and a hit in OpenShift's.
    let reads: Vec<_> = candidates
        .iter()
        .map(|secret| read(&observer.home, access(secret.clone(), None)))
        .collect();
    let mut results = stream::iter(reads).buffered(2);
    for secret in &candidates {
        match results.next().await.unwrap_or(Ok(None)) {
            Ok(Some(found)) => return Ok(found),
            // Rights are granted by name, so most candidates are forbidden and not missing.
            Err(error) if error.is_forbidden() => forbidden = forbidden.or(Some(secret)),
            Ok(None) | Err(Error::BadName(_)) => {}
            Err(error) => {
                return Err(Missing::Unreadable(format!(
                    "Cannot read Secret {secret}: {error}."
                )));
            }
        }
    }
    if let Some(Host(host)) = host
        && let Some(name) = host.spec["bmc"]["credentialsName"]
            .as_str()
            .filter(|name| !name.is_empty())
    {
        let access = access(
            ObjectRef::new(&host.metadata.namespace, name),
            Some(host.metadata.reference()),
        );
        return reread(&observer.home, site, access)
            .await
            .map_err(Missing::Unreadable);
    }
    let wanted = candidates
        .first()
        .map(ToString::to_string)
        .unwrap_or_default();
    let hint = forbidden
        .map(|secret| format!(", or let tnr read {secret}"))
        .unwrap_or_default();
    Err(Missing::NoneExist(format!(
        "{} has no BMC credentials. Create Secret {wanted} with the keys address, username and password{hint}.",
        node.metadata.name
    )))
}

/// Reads again the credentials that a debt names.
pub async fn reread(home: &Kube, site: &SiteId, access: Access) -> Result<BmcSecret, String> {
    let name = access.secret.clone();
    if site.remote
        && [Some(&name), access.host.as_ref()]
            .into_iter()
            .flatten()
            .any(|object| object.namespace != site.ledger.namespace)
    {
        return Err(format!(
            "Secret {name} or its BareMetalHost is outside the Cluster's namespace."
        ));
    }
    let found = read(home, access)
        .await
        .map_err(|error| format!("Cannot read Secret {name}: {error}."))?;
    let mut found = found.ok_or_else(|| {
        format!("Secret {name} does not exist. Create it with the BMC's credentials.")
    })?;
    if let Some(reference) = &found.access.host {
        let host = machine::read_if_present(
            home,
            kinds::BARE_METAL_HOST,
            &reference.namespace,
            &reference.name,
        )
        .await?;
        let host = host.ok_or_else(|| format!("BareMetalHost {reference} no longer exists."))?;
        let bmc = &host.spec["bmc"];
        found.data.insert(
            "address".into(),
            bmc["address"].as_str().unwrap_or_default().into(),
        );
        if bmc["disableCertificateVerification"] == true {
            found
                .data
                .insert("certificateVerification".into(), "Disabled".into());
        }
        found.version = format!(
            "{}+{}",
            found.version,
            host.metadata.generation.unwrap_or_default()
        );
    }
    Ok(found)
}

fn candidates(observer: &Observer, site: &SiteId, node: &Node) -> Vec<ObjectRef> {
    let name = &node.metadata.name;
    if site.remote {
        return vec![ObjectRef::new(
            &site.ledger.namespace,
            format!("{}-{PREFIX}-{name}", site.ledger.name),
        )];
    }
    let macs = node
        .metadata
        .annotation(MAC_ADDRESSES)
        .into_iter()
        .flat_map(|list| list.split(','));
    let suffixes: Vec<String> = [name.clone()]
        .into_iter()
        .chain(macs.take(MOST_MAC_ADDRESSES).map(mac_hash))
        .collect();
    [observer.namespace.as_str(), pacemaker::NAMESPACE]
        .into_iter()
        .flat_map(|namespace| {
            suffixes
                .iter()
                .map(move |suffix| ObjectRef::new(namespace, format!("{PREFIX}-{suffix}")))
        })
        .collect()
}

fn mac_hash(mac: &str) -> String {
    let digits: String = mac.chars().filter(char::is_ascii_hexdigit).collect();
    digest(&SHA256, digits.to_ascii_lowercase().as_bytes())
        .as_ref()
        .iter()
        .fold(String::new(), |mut hex, byte| {
            let _ = write!(hex, "{byte:02x}");
            hex
        })
}

async fn read(home: &Kube, access: Access) -> Result<Option<BmcSecret>, Error> {
    let secret: Option<Secret> = home
        .get(
            &resources::SECRETS,
            &access.secret.namespace,
            &access.secret.name,
        )
        .await?;
    Ok(secret.map(|secret| BmcSecret {
        version: format!(
            "{}@{}",
            access.secret,
            secret.metadata.resource_version.unwrap_or_default()
        ),
        data: secret
            .data
            .into_iter()
            .flatten()
            .map(|(key, value)| (key, value.0))
            .collect(),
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
