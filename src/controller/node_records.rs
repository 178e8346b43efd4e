//! Writing the records on the Nodes, as `plan/ledger/power_record.rs` asks for.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::kubernetes::{Error, KubeClient};
use crate::plan::{NodeWrites, Pause};
use crate::platform::{node, pause};
use crate::store::LedgerStore;

/// Makes the writes in their order, and stops at the first that fails. `nodes` are the Nodes as they
/// were read, and afterwards as they were written.
pub async fn write(
    site: &Result<KubeClient, String>,
    nodes: impl IntoIterator<Item = &mut Node>,
    store: &mut LedgerStore,
    writes: &NodeWrites,
) -> Result<(), Error> {
    let Ok(client) = site else { return Ok(()) };
    let mut nodes = Vec::from_iter(nodes);
    for (name, record) in &writes.records {
        if let Some(node) = nodes.iter_mut().find(|it| it.name_any() == *name) {
            node::write_record(client, node, record).await?;
        }
    }
    if let Some(restored) = &writes.restored_pause {
        store.create_if_missing().await?;
        write_ledger_pause(store, Some(restored)).await?;
        tracing::info!("paused the ledger, because its predecessor was deleted during a pause");
    }
    Ok(())
}

/// Sets or removes the pause of a ledger, if that exists.
pub async fn write_ledger_pause(store: &mut LedgerStore, new: Option<&Pause>) -> Result<(), Error> {
    if let Some(ledger) = &store.object {
        store.object = Some(pause::write(&store.api(), ledger, new).await?.into());
    }
    Ok(())
}
