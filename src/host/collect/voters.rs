//! Publishes etcd's voters in ConfigMap `etcd-endpoints`, where OpenShift does not.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use super::addresses::Addresses;
use super::etcd::{EtcdEndpoint, Voter};
use super::publish::read_cluster;
use super::rounds::Outcome;
use crate::clock;
use crate::host::presence::GET_RIGHTS;
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::pacemaker::{self, LISTED_AT, NAMESPACE, VOTERS_NAME, kubernetes_name};

/// Asks etcd for its voters once, and publishes its answer.
///
/// The ConfigMap is read before etcd is asked and replaced only if unchanged. So a list never
/// replaces a later one, whatever the two nodes' clocks say.
pub async fn collect_voters(client: &KubeClient, etcd: &EtcdEndpoint) -> Result<Outcome> {
    let round = async {
        if is_openshift(client).await? {
            let line =
                "standing down: OpenShift lists the voters, so --etcd-endpoint is not needed";
            return Ok(Outcome::Info(line.into()));
        }
        let stored = read_list(client).await?;
        let at = Timestamp::from_second(clock::wall().as_second())?;
        let voters = etcd.voters().await?;
        publish(client, stored.unwrap_or_default(), &voters, at).await
    };
    round.await.context("published no voters")
}

/// Whether OpenShift's etcd operator is installed. OpenShift's API servers find etcd by this
/// ConfigMap, so `tnr collect` must not create it there even if it is missing.
async fn is_openshift(client: &KubeClient) -> Result<bool> {
    match client.resources("operator.openshift.io/v1").await {
        Ok(list) => Ok(list.resources.iter().any(|it| it.name == "etcds")),
        Err(Error::NotServed) => Ok(false),
        Err(error) => Err(error).context("cannot look for OpenShift's etcd operator"),
    }
}

/// Reads the ConfigMap. Fails if `tnr collect` did not write it.
async fn read_list(client: &KubeClient) -> Result<Option<ConfigMap>> {
    let config_maps = client.namespaced::<ConfigMap>(NAMESPACE);
    match config_maps.get(VOTERS_NAME).await.map_err(explain)? {
        Some(stored) if !stored.has_annotation(LISTED_AT) => bail!(
            "something other than tnr collect wrote ConfigMap {VOTERS_NAME}; drop \
             --etcd-endpoint, or run `kubectl -n {NAMESPACE} delete configmap {VOTERS_NAME}`"
        ),
        stored => Ok(stored),
    }
}

/// Puts the voters into `list`, which is the ConfigMap as it was read or an empty one, and writes it.
async fn publish(
    client: &KubeClient,
    mut list: ConfigMap,
    voters: &[Voter],
    at: Timestamp,
) -> Result<Outcome> {
    // The controller knows a node by the addresses in the PacemakerCluster.
    let Ok(view) = pacemaker::read(&read_cluster(client).await?.data) else {
        let line = "published no voters: there is no PacemakerCluster yet";
        return Ok(Outcome::Waiting(line.into()));
    };
    let addresses = Addresses::from_iter(view.nodes.into_iter().map(|it| (it.name, it.addresses)));
    let mut data = BTreeMap::new();
    let mut nodes = Vec::new();
    let mut warnings = Vec::new();
    for voter in voters {
        if let Some((node, address)) = node_of(voter, &addresses) {
            data.insert(format!("{:016x}", voter.id), address.to_string());
            nodes.push(node);
        } else {
            warnings.push(format!(
                "left out member {}, which has neither the address nor the name of a Pacemaker \
                 node: set etcd's --name to the node's name",
                voter.name
            ));
        }
    }
    nodes.sort_unstable();
    list.metadata.name = Some(VOTERS_NAME.into());
    list.annotations_mut()
        .insert(LISTED_AT.into(), at.to_string());
    list.data = Some(data);
    // Either call conflicts if the other node's collector has written since `list` was read.
    let config_maps = client.namespaced(NAMESPACE);
    let written = match list.resource_version() {
        Some(_) => config_maps.replace(&list).await,
        None => config_maps.create(&list).await,
    };
    match written {
        Ok(_) => {
            let what = format!("etcd's voters: [{}]", nodes.join(", "));
            Ok(Outcome::published(&what, &warnings))
        }
        Err(error) if error.is_conflict() => {
            let line = "published no voters: another collector has a newer list";
            Ok(Outcome::Routine(line.into()))
        }
        Err(error) => Err(explain(error)),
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

fn explain(error: Error) -> anyhow::Error {
    if error.is_forbidden() {
        return anyhow!("{error}; {GET_RIGHTS}");
    }
    anyhow!("cannot use ConfigMap {VOTERS_NAME}: {error}")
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
