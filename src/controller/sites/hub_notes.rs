//! The notes that a hub leaves on a site's Nodes. They tell `tnr pause` at the site that a hub could power
//! its hosts on, and whether that hub has seen the pause. A dry run leaves them too, since it may end
//! while the site is down.

use super::prober::Prober;
use crate::kubernetes::Error;
use crate::observe::survey::SiteVisit;
use crate::plan::readiness::Survey;
use crate::plan::rescue::remote_site::note_changes;
use crate::platform::{ledger, node};
use crate::store::LedgerStore;

/// Gives each Node that has none a note, before the ledger learns anything that would allow a power-on.
pub async fn introduce(
    prober: &Prober,
    visit: &SiteVisit<'_>,
    survey: &mut Survey,
    store: &mut LedgerStore,
) -> Result<(), Error> {
    let (Ok(client), true) = (&visit.workload, visit.wants_rescue()) else {
        return Ok(());
    };
    if store.object.is_none() {
        store.read().await?;
    }
    let uid = store.create_if_missing().await?;
    let own = ledger::facts(store.object.as_deref()).reference(&visit.site.id.ledger);
    let hub = hub_uid(prober);
    for surveyed in &mut survey.nodes {
        if surveyed
            .snapshot
            .target
            .iter()
            .any(|it| !it.hubs.contains_key(&uid))
        {
            let changes = note_changes(surveyed, &Default::default(), &own, &hub, true);
            let written = node::write_hub_notes(client, &surveyed.name, &changes).await;
            let action = "leave the hub's note on a site's Node";
            surveyed.lacks_hub_note = prober.context.metrics.check(action, written).is_none();
        }
    }
    Ok(())
}

/// Brings the notes up to date with what the ledger has just stored.
pub async fn update(
    prober: &Prober,
    visit: &SiteVisit<'_>,
    survey: &Survey,
    store: &LedgerStore,
) -> Result<(), Error> {
    let (Ok(client), Some(stored)) = (&visit.workload, &store.object) else {
        return Ok(());
    };
    let own = ledger::facts(Some(stored)).reference(&visit.site.id.ledger);
    let hub = hub_uid(prober);
    for surveyed in survey.nodes.iter().filter(|it| !it.lacks_hub_note) {
        let changes = note_changes(surveyed, &stored.status, &own, &hub, visit.wants_rescue());
        node::write_hub_notes(client, &surveyed.name, &changes).await?;
    }
    Ok(())
}

fn hub_uid(prober: &Prober) -> String {
    let cache = &prober.context.cache;
    let uid = cache.with_ledger(&cache.local_site(), |it| it.metadata.uid.clone());
    uid.flatten().unwrap_or_default()
}
