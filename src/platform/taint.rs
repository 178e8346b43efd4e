//! A Node's out-of-service taint. A patch replaces all taints, so each has a precondition.

use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use crate::api::names::{CONTROLLER, OUT_OF_SERVICE, TAINTED_AT, TAINTED_BY};
use crate::clock;
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::plan::{TaintState, format_time};

/// Whether the Node has the taint, and whose it is.
pub(super) fn state(node: &Node) -> TaintState {
    if taints(node).any(|taint| is_ours(node, taint)) {
        TaintState::Ours
    } else if node.has_annotation(TAINTED_AT) {
        TaintState::Overruled
    } else if taints(node).any(|taint| taint.key == OUT_OF_SERVICE) {
        TaintState::Foreign
    } else {
        TaintState::Absent
    }
}

/// Adds the taint, with the annotations that mark it as ours.
pub async fn add(client: &KubeClient, node: &Node) -> Result<(), Error> {
    let now = clock::wall();
    let ours = Taint {
        key: OUT_OF_SERVICE.into(),
        value: Some("nodeshutdown".into()),
        effect: "NoExecute".into(),
        time_added: Some(Time(now)),
    };
    let all: Vec<&Taint> = taints(node).chain([&ours]).collect();
    let annotations = json!({TAINTED_BY: CONTROLLER, TAINTED_AT: format_time(now)});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"taints": all}});
    client.all().patch(node, patch).await?;
    let node = &node.metadata.name;
    tracing::info!(node, "released the workloads with the out-of-service taint");
    Ok(())
}

/// Removes our taint and annotations, if the Node has them, and nobody else's.
pub async fn remove(client: &KubeClient, node: &Node) -> Result<(), Error> {
    if !node.has_annotation(TAINTED_AT) {
        return Ok(());
    }
    let mut annotations = json!({TAINTED_AT: null});
    if node.annotation(TAINTED_BY) == Some(CONTROLLER) {
        annotations[TAINTED_BY] = Value::Null;
    }
    let others: Vec<&Taint> = taints(node).filter(|it| !is_ours(node, it)).collect();
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"taints": others}});
    client.all().patch(node, patch).await?;
    let node = &node.metadata.name;
    tracing::info!(node, "removed our out-of-service taint");
    Ok(())
}

fn taints(node: &Node) -> impl Iterator<Item = &Taint> {
    node.spec.iter().flat_map(|it| it.taints.iter().flatten())
}

/// Ours is the one whose time we noted, unless Pacemaker has signed for it since.
fn is_ours(node: &Node, taint: &Taint) -> bool {
    let added = taint.time_added.as_ref().map(|time| format_time(time.0));
    taint.key == OUT_OF_SERVICE
        && node.annotation(TAINTED_BY) == Some(CONTROLLER)
        && added.is_some_and(|added| node.annotation(TAINTED_AT) == Some(&added))
}
