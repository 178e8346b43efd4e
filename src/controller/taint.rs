//! Writing the out-of-service taint. A patch replaces all taints, so each has a precondition.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::api::names::{CONTROLLER, OUT_OF_SERVICE, TAINTED_AT, TAINTED_BY};
use crate::kubernetes::{Error, Kube, resources};
use crate::observe::Observed;
use crate::observe::node::Node;
use crate::plan::{cleanup, clock};

pub async fn add(kube: &Kube, node: &Node) -> Result<(), Error> {
    let now = clock(Timestamp::now());
    let ours = json!({"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute", "timeAdded": now});
    write(
        kube,
        node,
        node.spec.taints.iter().chain([&ours]).collect(),
        json!({TAINTED_BY: CONTROLLER, TAINTED_AT: now}),
    )
    .await?;
    tracing::info!(
        node = node.metadata.name,
        "released the workloads with the out-of-service taint"
    );
    Ok(())
}

/// Removes our taint and marks, and nobody else's.
pub async fn remove(kube: &Kube, node: &Node) -> Result<(), Error> {
    if !cleanup::has_our_marks(&node.facts()) {
        return Ok(());
    }
    let mut annotations = json!({TAINTED_AT: null});
    if node.metadata.annotation(TAINTED_BY) == Some(CONTROLLER) {
        annotations[TAINTED_BY] = Value::Null;
    }
    write(
        kube,
        node,
        node.spec
            .taints
            .iter()
            .filter(|taint| !node.is_our_taint(taint))
            .collect(),
        annotations,
    )
    .await?;
    tracing::info!(
        node = node.metadata.name,
        "removed our out-of-service taint"
    );
    Ok(())
}

pub async fn remove_observed(observed: &Observed) -> Result<(), Error> {
    match (&observed.workload, &observed.node) {
        (Ok(kube), Ok(Some(node))) => remove(kube, node).await,
        _ => Ok(()),
    }
}

async fn write(
    kube: &Kube,
    node: &Node,
    taints: Vec<&Value>,
    annotations: Value,
) -> Result<(), Error> {
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"taints": taints}});
    kube.patch(&resources::NODES, &node.metadata, patch)
        .await
        .map(|IgnoredAny| ())
}
