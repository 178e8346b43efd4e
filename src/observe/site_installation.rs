//! Reading, from a hub, the installation that a site has of its own.

use kube::ResourceExt;
use kube::api::ListParams;

use crate::api::PowerLedger;
use crate::api::names::{LOCAL_LEDGER, SITE};
use crate::clock;
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::plan::readiness::coverage::SiteInstallation;
use crate::platform::lease::replica;
use crate::platform::ledger;

/// The installation's ledger, in whichever namespace that is. Of several, it is the one last probed.
pub async fn ledger(site: &KubeClient) -> Result<Option<PowerLedger>, Error> {
    let is_own =
        |it: &PowerLedger| it.name_any() == LOCAL_LEDGER && !it.labels().contains_key(SITE);
    let ledgers = site.all();
    let listed = ledgers.list_map(ListParams::default(), |it| Some(it).filter(is_own));
    match listed.await {
        Err(Error::NotServed) => Ok(None),
        listed => Ok(listed?.into_iter().max_by_key(|it| it.status.probed_at)),
    }
}

pub async fn read(site: &Result<KubeClient, String>) -> SiteInstallation {
    let read = async |site: &KubeClient| {
        let Some(own) = ledger(site).await? else {
            return Ok(SiteInstallation::Absent);
        };
        let name = own.namespaced_name();
        let leases = site.namespaced(&name.namespace).list().await?;
        Ok(SiteInstallation::Found {
            pause: ledger::facts(Some(&own)).active_pause(&name, clock::wall()),
            replicas: replica::renewed_lately(&leases),
            nodes: own.status.readiness.unwrap_or_default().nodes,
        })
    };
    match site {
        Ok(site) => read(site).await.unwrap_or_else(|error: Error| {
            SiteInstallation::Unreadable(format!("Cannot read its ledger or its Leases: {error}."))
        }),
        Err(why) => SiteInstallation::Unreadable(why.clone()),
    }
}
