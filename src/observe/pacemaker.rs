//! What a site says about Pacemaker and etcd.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{ConfigMap, Event, Node};
use kube::api::ListParams;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Site;
use crate::clock;
use crate::kubernetes::{Error, ForeignObject, GroupKind, KubeClient};
use crate::pacemaker::{
    self, FENCE_REASON, Fence, LISTED_AT, NAMESPACE, VOTERS_NAME, View, Voters,
};
use crate::plan::sentence;
use crate::platform::node;

pub const KIND: GroupKind = GroupKind::new("etcd.openshift.io", "PacemakerCluster");
const NAME: &str = "cluster";

/// Its status has several shapes, which [`pacemaker::read`] tells apart.
pub type PacemakerCluster = ForeignObject<IgnoredAny, Value>;

impl PacemakerCluster {
    pub fn view(&self) -> Result<View, String> {
        pacemaker::read(&json!({"status": self.status})).map_err(|why| sentence(&why.to_string()))
    }
}

/// One read of a site's PacemakerCluster.
#[derive(Clone)]
pub struct SampleRead {
    pub view: Result<View, String>,
    /// The nodes that Pacemaker has; `None` if that is unknown.
    pub listed: Option<Vec<String>>,
}

/// Reads the PacemakerCluster, and remembers when, which tells a new sample from an old one.
pub async fn sample(client: &Result<KubeClient, String>, site: &Site) -> SampleRead {
    let absent = |what| SampleRead {
        view: Err(format!(
            "There is no PacemakerCluster {what}. OpenShift publishes it from 4.22; elsewhere `tnr collect` does, which the chart's hosts.enabled=true installs."
        )),
        listed: Some(Vec::new()),
    };
    let unreadable = |why| SampleRead {
        view: Err(why),
        listed: None,
    };
    let client = match client {
        Ok(client) => client,
        Err(why) => return unreadable(why.clone()),
    };
    let read_at = clock::uptime();
    let object: PacemakerCluster = match client.get_foreign(KIND, None, NAME).await {
        Ok(Some(object)) => object,
        Ok(None) => return absent("named `cluster`"),
        Err(Error::NotServed) => return absent("CRD"),
        Err(error) => return unreadable(format!("Cannot read PacemakerCluster: {error}.")),
    };
    let view = object.view();
    if let Ok(view) = &view {
        site.samples.lock().record(view.sampled_at, read_at);
    }
    let listed = Some(pacemaker::listed_nodes(&object.status));
    SampleRead { view, listed }
}

/// What is read only for a node that Pacemaker lists.
pub(super) struct PeerEvidence {
    pub node: Result<Node, String>,
    pub fences: Result<BTreeSet<Fence>, String>,
    pub voters: Result<Voters, String>,
}

pub(super) async fn peer_evidence(
    client: &Result<KubeClient, String>,
    site: &Site,
    sample: &SampleRead,
    target: &str,
) -> PeerEvidence {
    let view = sample.view.iter().find(|it| it.node(target).is_some());
    let peer = view.and_then(|view| view.nodes.iter().find(|node| node.name != target));
    let (Ok(client), Some(peer)) = (client, peer) else {
        let why = format!("Pacemaker does not list {target}.");
        return PeerEvidence {
            node: Err(why.clone()),
            fences: Err(why.clone()),
            voters: Err(why),
        };
    };
    let read_node = async {
        let found = node::read(client, &peer.name).await?;
        found.ok_or_else(|| format!("There is no Node {}.", peer.name))
    };
    let read_voters = voters(client, [target, &peer.name]);
    let (node, fences, voters) = tokio::join!(read_node, fences(client), read_voters);
    if let Ok(voters) = &voters {
        site.samples.lock().record_voters(&voters.addresses);
    }
    PeerEvidence {
        node,
        fences,
        voters,
    }
}

/// One of Pacemaker's Nodes, if the target is not among them.
pub(super) async fn node_beside_worker(
    client: &Result<KubeClient, String>,
    sample: &SampleRead,
    target: &String,
) -> Result<Option<Node>, String> {
    let listed = sample.listed.as_ref().filter(|it| !it.contains(target));
    match (client, listed.and_then(|it| it.first())) {
        (Ok(client), Some(name)) => node::read(client, name).await,
        _ => Ok(None),
    }
}

/// Pacemaker's fences.
async fn fences(client: &KubeClient) -> Result<BTreeSet<Fence>, String> {
    let params = ListParams::default().fields(&format!("reason={FENCE_REASON}"));
    let parse = |event: Event| pacemaker::fence(&event.message?);
    let fences = client.namespaced(NAMESPACE).list_map(params, parse).await;
    let why = |error| format!("Cannot list the fence Events in {NAMESPACE}: {error}.");
    fences.map(BTreeSet::from_iter).map_err(why)
}

/// etcd's voters.
async fn voters(client: &KubeClient, nodes: [&str; 2]) -> Result<Voters, String> {
    let name = format!("ConfigMap {NAMESPACE}/{VOTERS_NAME}");
    let config_maps = client.namespaced::<ConfigMap>(NAMESPACE);
    let found = config_maps.get(VOTERS_NAME).await;
    let found = found.map_err(|error| format!("cannot read {name}: {error}"))?;
    let found = found.ok_or_else(|| format!("{name}, which lists the voters, is missing; off OpenShift `tnr collect --etcd-endpoint` writes it, which the chart's hosts.enabled=true installs"))?;
    let annotations = found.metadata.annotations.unwrap_or_default();
    let listed_at = annotations.get(LISTED_AT).map(String::as_str);
    let data = found.data.unwrap_or_default();
    if nodes.iter().any(|node| data.contains_key(*node)) {
        return Err("etcd-endpoints is keyed by node name, which says nothing about voters".into());
    }
    pacemaker::voters(&data, listed_at).map_err(|why| why.to_string())
}
