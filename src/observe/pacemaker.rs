//! What a site says about Pacemaker and etcd.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Instant;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::node;
use super::site::Site;
use crate::kubernetes::{Error, Kube, kinds, resources};
use crate::pacemaker::{self, FENCE_REASON, NAMESPACE, View};
use crate::plan::NodeFacts;

pub const OBJECT_NAME: &str = "cluster";
const NO_COLLECTOR: &str =
    "OpenShift publishes it from 4.22; elsewhere run `tnr collect` on both nodes.";

pub struct Sample {
    pub view: Result<View, String>,
    /// The nodes that the object names, even if it is otherwise unreadable; `None` if unknown.
    pub listed: Option<Vec<String>>,
}

impl Sample {
    pub(super) fn unreadable(why: String) -> Self {
        Self {
            view: Err(why),
            listed: None,
        }
    }

    fn absent(what: &str) -> Self {
        Self {
            view: Err(format!(
                "There is no PacemakerCluster {what}. {NO_COLLECTOR}"
            )),
            listed: Some(Vec::new()),
        }
    }
}

pub async fn sample(kube: &Kube, site: &Site) -> Sample {
    let read_at = Instant::now();
    let status = match kube
        .get_served(kinds::PACEMAKER_CLUSTER, "", OBJECT_NAME)
        .await
    {
        Ok(Some(served)) => served.object.status,
        Ok(None) => return Sample::absent("named `cluster`"),
        Err(Error::NotServed) => return Sample::absent("CRD"),
        Err(error) => return Sample::unreadable(format!("Cannot read PacemakerCluster: {error}.")),
    };
    let nodes = status["nodes"].as_array().into_iter().flatten();
    let listed = nodes
        .filter_map(|node| {
            Some(
                node["nodeName"]
                    .as_str()
                    .or(node["name"].as_str())?
                    .to_owned(),
            )
        })
        .collect();
    let view =
        pacemaker::read(&json!({"status": status})).map_err(|why| sentence(&why.to_string()));
    if let Ok(view) = &view {
        site.sample_was_read(view.sampled_at, read_at);
    }
    Sample {
        view,
        listed: Some(listed),
    }
}

/// What matters only for a node that Pacemaker lists.
pub(super) struct Pair {
    pub peer: Result<NodeFacts, String>,
    pub fences: Result<BTreeMap<String, Timestamp>, String>,
    pub voters: Result<Vec<IpAddr>, String>,
}

pub(super) async fn pair(kube: &Result<Kube, String>, sample: &Sample, target: &str) -> Pair {
    let view = sample
        .view
        .as_ref()
        .ok()
        .filter(|view| view.node(target).is_some());
    let (Ok(kube), Some(peer)) = (
        kube,
        view.and_then(|view| view.nodes.iter().find(|node| node.name != target)),
    ) else {
        let why = || format!("Pacemaker does not list {target}.");
        return Pair {
            peer: Err(why()),
            fences: Err(why()),
            voters: Err(why()),
        };
    };
    let read_peer = async {
        let node = node::read(kube, &peer.name).await?;
        node.map(|node| node.facts())
            .ok_or_else(|| format!("There is no Node {}.", peer.name))
    };
    let (peer, fences, voters) =
        tokio::join!(read_peer, fences(kube), voters(kube, [target, &peer.name]));
    Pair {
        peer,
        fences,
        voters,
    }
}

async fn fences(kube: &Kube) -> Result<BTreeMap<String, Timestamp>, String> {
    #[derive(Deserialize)]
    struct Event {
        #[serde(default)]
        message: String,
    }
    let events = kube
        .list::<Event>(
            &resources::CORE_EVENTS,
            NAMESPACE,
            &format!("reason={FENCE_REASON}"),
        )
        .await;
    let events =
        events.map_err(|error| format!("Cannot list the fence Events in {NAMESPACE}: {error}."))?;
    // A fence that failed may still have cycled the host, so it counts too.
    let mut fences: Vec<_> = events
        .iter()
        .filter_map(|event| pacemaker::fence(&event.message))
        .collect();
    fences.sort_by_key(|fence| fence.at);
    let mut latest = BTreeMap::new();
    latest.extend(fences.into_iter().map(|fence| (fence.target, fence.at)));
    Ok(latest)
}

async fn voters(kube: &Kube, nodes: [&str; 2]) -> Result<Vec<IpAddr>, String> {
    #[derive(Deserialize)]
    struct ConfigMap {
        #[serde(default)]
        data: BTreeMap<String, String>,
    }
    match kube
        .get::<ConfigMap>(&resources::CONFIG_MAPS, NAMESPACE, "etcd-endpoints")
        .await
    {
        Err(error) => Err(format!(
            "cannot read ConfigMap {NAMESPACE}/etcd-endpoints: {error}"
        )),
        Ok(None) => Err(format!(
            "ConfigMap {NAMESPACE}/etcd-endpoints, which lists the voters, is missing"
        )),
        Ok(Some(map)) if nodes.iter().any(|node| map.data.contains_key(*node)) => {
            Err("etcd-endpoints is keyed by node name, which says nothing about voters".into())
        }
        Ok(Some(map)) => pacemaker::voters(&map.data).map_err(|why| why.to_string()),
    }
}

/// Another module's error, as the start of a message.
pub fn sentence(text: &str) -> String {
    let mut chars = text.trim_end_matches('.').chars();
    chars
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(chars)
        .chain(['.'])
        .collect()
}
