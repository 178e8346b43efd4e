//! Ending the incidents of remediations that went without a reconcile.

use std::sync::Arc;

use kube::ResourceExt;

use crate::api::TwoNodeRemediation;
use crate::clock;
use crate::controller::context::Context;
use crate::controller::events;
use crate::kubernetes::Error;
use crate::plan::ledger::incident;
use crate::platform::node;
use crate::store::LedgerStore;

/// Finds them in the cache, and reads each remediation before believing that it is gone.
pub async fn end_unattended(context: &Arc<Context>) -> Result<(), Error> {
    let client = context.management();
    let site = context.local_site();
    let unattended = context.cache.with_ledger(&site, |ledger| {
        let has_open = !ledger.status.incidents.is_empty();
        let all = has_open
            .then(|| context.cache.all_remediations())
            .flatten()?;
        Some(incident::unattended(&ledger.status, &all))
    });
    for (name, remediation) in unattended.flatten().unwrap_or_default() {
        let api = client.namespaced::<TwoNodeRemediation>(&remediation.object.namespace);
        let found = api.get(&remediation.object.name).await?;
        if found.is_some_and(|it| it.uid().as_ref() == Some(&remediation.uid)) {
            continue;
        }
        let node = client.all().get(&name).await?.map(|it| node::facts(&it));
        let mut store = LedgerStore::new(client, &site);
        let ended = store.update(|ledger, _| {
            let before = ledger.incidents.clone();
            incident::end_unattended(ledger, &remediation.uid, node.as_ref(), clock::wall());
            incident::events(&before, ledger)
        });
        events::publish_on_nodes(context, &Ok(client.clone()), ended.await?);
    }
    Ok(())
}
