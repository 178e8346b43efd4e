//! Writing the records on the Nodes, as `plan/power_record.rs` asks for.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::kubernetes::{Error, KubeClient};
use crate::observe::Observed;
use crate::plan::NodeWrites;
use crate::platform::node;
use crate::store::LedgerStore;

/// Makes the writes in their order, and stops at the first that fails. `nodes` are the Nodes as they
/// were read, and afterwards as they were written.
pub async fn write(
    client: &KubeClient,
    mut nodes: Vec<&mut Node>,
    store: &mut LedgerStore,
    writes: &NodeWrites,
) -> Result<(), Error> {
    for (name, record) in &writes.records {
        if let Some(node) = nodes.iter_mut().find(|it| it.name_any() == *name) {
            node::write_record(client, node, record).await?;
        }
    }
    if writes.restores_pause {
        store.pause().await?;
        tracing::info!("paused the ledger, because its predecessor was deleted during a pause");
    }
    Ok(())
}

/// The same for the target and the peer of an observation.
pub async fn write_observed(observed: &mut Observed, writes: &NodeWrites) -> Result<(), Error> {
    let Ok(client) = &observed.workload else {
        return Ok(());
    };
    let nodes = observed.node.iter_mut().chain(&mut observed.peer);
    write(client, nodes.collect(), &mut observed.store, writes).await
}
