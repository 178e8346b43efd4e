//! Publishes etcd's voters in ConfigMap `etcd-endpoints`, where OpenShift does not.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};

use super::addresses::Addresses;
use super::etcd::{EtcdEndpoint, Voter};
use super::publish::{Publisher, write_parameters};
use super::rounds::{LogLevel, Outcome, within_deadline};
use crate::clock;
use crate::pacemaker::{LISTED_AT, NAMESPACE, VOTERS_NAME, kubernetes_name};
use crate::text::Message;

/// Asks etcd for its voters, and publishes them.
pub struct VoterCollector {
    client: Client,
    etcd: EtcdEndpoint,
}

/// How a round of publishing the voters ended, if it did not fail.
#[derive(Debug, PartialEq, Eq)]
pub enum VotersOutcome {
    /// The list was written. `unmatched` has the names of the voters that belong to no node.
    Published {
        nodes: Vec<String>,
        unmatched: Vec<String>,
    },
    /// The other node's collector has published a list that may be newer than ours.
    Superseded,
    /// There is no PacemakerCluster yet to give the nodes' addresses.
    NoNodes,
    /// OpenShift maintains the list.
    OpenShift,
}

impl VoterCollector {
    pub fn new(client: Client, etcd: EtcdEndpoint) -> Self {
        Self { client, etcd }
    }

    /// Asks etcd once, and publishes its answer.
    ///
    /// The ConfigMap is read before etcd is asked and replaced only if unchanged. So a list never
    /// replaces a later one, whatever the two nodes' clocks say.
    pub async fn collect_once(&self) -> Result<VotersOutcome> {
        self.try_collect().await.context("published no voters")
    }

    async fn try_collect(&self) -> Result<VotersOutcome> {
        if within_deadline("the API server", self.is_openshift()).await? {
            return Ok(VotersOutcome::OpenShift);
        }
        let stored = within_deadline("the API server", self.read()).await?;
        let at = Timestamp::from_second(clock::wall().as_second())?;
        let voters = self.etcd.voters().await?;
        within_deadline("the API server", self.publish(stored, &voters, at)).await
    }

    /// Whether OpenShift's etcd operator is installed. OpenShift's API servers find etcd by this
    /// ConfigMap, so `tnr collect` must not create it there even if it is missing.
    async fn is_openshift(&self) -> Result<bool> {
        let group = "operator.openshift.io/v1";
        match self.client.list_api_group_resources(group).await {
            Ok(list) => Ok(list.resources.iter().any(|it| it.name == "etcds")),
            Err(kube::Error::Api(error)) if error.code == 404 => Ok(false),
            Err(error) => Err(error).context("cannot look for OpenShift's etcd operator"),
        }
    }

    /// Reads the ConfigMap. Fails if `tnr collect` did not write it.
    async fn read(&self) -> Result<Option<ConfigMap>> {
        let stored = self.config_maps().get_opt(VOTERS_NAME).await;
        match stored.map_err(explain)? {
            Some(stored) if !stored.annotations().contains_key(LISTED_AT) => bail!(
                "something other than tnr collect wrote ConfigMap {VOTERS_NAME}; drop \
                 --etcd-endpoint, or run `kubectl -n {NAMESPACE} delete configmap {VOTERS_NAME}`"
            ),
            stored => Ok(stored),
        }
    }

    async fn publish(
        &self,
        stored: Option<ConfigMap>,
        voters: &[Voter],
        at: Timestamp,
    ) -> Result<VotersOutcome> {
        let addresses = Publisher(self.client.clone()).read().await?.addresses();
        if addresses.is_empty() {
            return Ok(VotersOutcome::NoNodes);
        }
        let mut data = BTreeMap::new();
        let mut nodes = Vec::new();
        let mut unmatched = Vec::new();
        for voter in voters {
            if let Some((node, address)) = node_of(voter, &addresses) {
                data.insert(format!("{:016x}", voter.id), address.to_string());
                nodes.push(node.to_owned());
            } else {
                unmatched.push(voter.name.to_string());
            }
        }
        nodes.sort();
        let mut list = stored.unwrap_or_default();
        list.metadata.name = Some(VOTERS_NAME.into());
        list.annotations_mut()
            .insert(LISTED_AT.into(), at.to_string());
        list.data = Some(data);
        // Either call conflicts if the other node's collector has written since `stored` was read.
        let (api, parameters) = (self.config_maps(), write_parameters());
        let written = match list.resource_version() {
            Some(_) => api.replace(VOTERS_NAME, &parameters, &list).await,
            None => api.create(&parameters, &list).await,
        };
        match written {
            Ok(_) => Ok(VotersOutcome::Published { nodes, unmatched }),
            Err(kube::Error::Api(error)) if error.code == 409 => Ok(VotersOutcome::Superseded),
            Err(error) => Err(explain(error)),
        }
    }

    fn config_maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.client.clone(), NAMESPACE)
    }
}

/// Finds the node that a voter runs on, and the address by which the controller knows that node.
/// Names count too, because etcd and corosync may be on different networks.
fn node_of<'a>(voter: &Voter, nodes: &'a Addresses) -> Option<(&'a str, IpAddr)> {
    let has_address = |own: &[IpAddr]| own.iter().any(|it| voter.addresses.contains(it));
    let by_address = nodes.iter().find(|(_, own)| has_address(own));
    let host_names = voter.host_names.iter().map(String::as_str);
    let mut names = host_names.chain([voter.name.as_str()]);
    let by_name = names.find_map(|name| nodes.get_key_value(&kubernetes_name(name)));
    let (node, addresses) = by_address.or(by_name)?;
    Some((node, *addresses.first()?))
}

fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(error) if error.code == 403 => {
            anyhow::anyhow!(
                "{}; apply deploy/collect/voters-rbac.yaml",
                Message::new(&error.message)
            )
        }
        other => anyhow::Error::new(other).context(format!("cannot use ConfigMap {VOTERS_NAME}")),
    }
}

impl Outcome for VotersOutcome {
    fn log_level(&self) -> LogLevel {
        match self {
            Self::Published { unmatched, .. } if !unmatched.is_empty() => LogLevel::Warning,
            Self::Published { .. } | Self::OpenShift => LogLevel::Info,
            Self::Superseded => LogLevel::Routine,
            Self::NoNodes => LogLevel::Waiting,
        }
    }
}

impl fmt::Display for VotersOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Published { nodes, unmatched } => {
                write!(f, "published etcd's voters: [{}]", nodes.join(", "))?;
                unmatched.iter().try_for_each(|name| {
                    write!(
                        f,
                        "; left out member {name}, which has neither the address nor the name of \
                         a Pacemaker node: set etcd's --name to the node's name"
                    )
                })
            }
            Self::Superseded => {
                write!(f, "published no voters: another collector has a newer list")
            }
            Self::NoNodes => write!(f, "published no voters: there is no PacemakerCluster yet"),
            Self::OpenShift => write!(
                f,
                "standing down: OpenShift lists the voters, so --etcd-endpoint is not needed"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_voter_is_placed_by_address_then_by_its_whole_name() {
        let ip = |text: &str| text.parse::<IpAddr>().unwrap();
        let nodes = Addresses::from([
            ("a".into(), vec![ip("192.0.2.1"), ip("2001:db8::1")]),
            ("b".into(), vec![ip("192.0.2.2")]),
        ]);
        let on_a = Some(("a", ip("192.0.2.1")));
        for (name, host_name, address, expected) in [
            ("b", "b", "2001:db8::1", on_a),
            ("b", "a", "127.0.1.1", on_a),
            ("A", "etcd-1", "198.51.100.1", on_a),
            ("a-1f3c", "a.example", "198.51.100.1", None),
        ] {
            let voter = Voter {
                id: 1,
                name: name.into(),
                host_names: vec![host_name.into()],
                addresses: vec![ip(address)],
            };
            assert_eq!(node_of(&voter, &nodes), expected, "{voter:?}");
        }
    }
}
