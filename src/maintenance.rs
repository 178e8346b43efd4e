//! What `tnr pause` and `tnr resume` do at one site.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use k8s_openapi::api::core::v1::Node;
use tokio::time::sleep;

use crate::api::{PauseReason, Service, SiteId};
use crate::clock;
use crate::kubernetes::{Error, KubeClient};
use crate::observe::Observer;
use crate::observe::checkers::Checkers;
use crate::observe::survey::SiteVisit;
use crate::plan::readiness::pause_receipts::{self, Outstanding, PauseReceipts};
use crate::plan::rescue::remote_site;
use crate::plan::{ActivePause, NodeFacts, Pause, PausePlace};
use crate::platform::{ledger, node, pause};
use crate::store::LedgerStore;

const POLL: Duration = Duration::from_secs(2);
/// A driver writes the ledger every two seconds, so a write can lose a race.
const MAX_CONFLICTS: usize = 8;

/// A site, or one node of it.
pub struct PauseTarget<'a> {
    visit: SiteVisit<'a>,
    store: LedgerStore,
    node: Option<&'a str>,
}

impl<'a> PauseTarget<'a> {
    pub async fn open(
        observer: &'a Observer,
        site: &SiteId,
        node: Option<&'a str>,
    ) -> anyhow::Result<Self> {
        let visit = match site.remote {
            true => SiteVisit::by_name(observer, site, None).await?.0,
            false => SiteVisit::new(observer, site, Checkers::default()),
        };
        let name = &site.ledger;
        let store = match visit.open_ledger().await {
            Err(Error::NotServed) => None,
            opened => Some(opened.with_context(|| format!("cannot read PowerLedger {name}"))?),
        };
        let store = store.filter(|it| site.remote || it.object.is_some());
        let store = store.with_context(|| {
            format!("the controller has never run in namespace {}; install it, or pass its namespace with -n", name.namespace)
        })?;
        Ok(Self { visit, store, node })
    }

    /// Whether this is a hub's own cluster, whose pause holds none of the hub's sites.
    pub fn is_hub(&self) -> bool {
        !self.visit.site.id.remote && !self.store.ledger().fleet_namespaces.is_empty()
    }

    /// Whether the site's Leases show no `tnr rescue` at all. One that has no Lease cannot see a pause.
    pub async fn knows_no_rescue(&self) -> bool {
        let services = self.visit.list_services().await;
        services.all.iter().all(|it| it.service != Service::Rescue)
    }

    /// Sets a pause, or adds to the one that is there. Returns the pause that stands.
    pub async fn pause(&mut self, wanted: &Pause) -> anyhow::Result<Pause> {
        let now = clock::wall();
        let before = self
            .change(|present| Some(wanted.added_to(present, now)))
            .await?;
        if !before.as_ref().is_some_and(|it| it.holds_at(now)) {
            self.forget_hub_receipts().await;
        }
        Ok(wanted.added_to(before.as_ref(), now))
    }

    /// Removes the pause, or only the part that has this reason. Returns the reason that it has removed.
    pub async fn resume(&mut self, reason: Option<&str>) -> anyhow::Result<Option<PauseReason>> {
        let left = |present: Option<&Pause>| present?.without(reason?);
        let before = self.change(left).await?;
        let changed = before.filter(|it| left(Some(it)).as_ref() != Some(it));
        Ok(changed.map(|it| reason.map_or(it.reason, PauseReason::new)))
    }

    /// Replaces the target's pause by what `choose` makes of it, and returns the earlier one.
    async fn change(
        &mut self,
        choose: impl Fn(Option<&Pause>) -> Option<Pause>,
    ) -> anyhow::Result<Option<Pause>> {
        let mut conflicts = 0;
        let before = loop {
            match self.try_change(&choose).await {
                Err(error)
                    if conflicts < MAX_CONFLICTS
                        && error.downcast_ref().is_some_and(Error::is_conflict) =>
                {
                    conflicts += 1
                }
                changed => break changed?,
            }
        };
        if self.visit.site.id.remote {
            // Without this, the hub notices at its next probe.
            let _ = self.store.request_probe().await;
        }
        Ok(before)
    }

    async fn try_change(
        &mut self,
        choose: impl Fn(Option<&Pause>) -> Option<Pause>,
    ) -> anyhow::Result<Option<Pause>> {
        let Some(name) = self.node else {
            let context = || format!("cannot annotate PowerLedger {}", self.visit.site.id.ledger);
            self.store.read().await.with_context(context)?;
            self.store.create_if_missing().await.with_context(context)?;
            let ledger = self.store.object.as_deref().with_context(context)?;
            return pause::change(&self.store.api(), ledger, choose)
                .await
                .with_context(context);
        };
        let nodes = self.site_client()?.all::<Node>();
        let found = nodes
            .get(name)
            .await
            .with_context(|| format!("cannot read Node {name}"))?;
        let found = found.with_context(|| format!("there is no Node {name}"))?;
        let changed = pause::change(&nodes, &found, choose).await;
        changed.with_context(|| format!("cannot annotate Node {name}"))
    }

    fn site_client(&self) -> anyhow::Result<&KubeClient> {
        self.visit.workload.as_ref().map_err(|why| anyhow!("{why}"))
    }

    /// A hub's note may still speak of an earlier pause, which the hub is just about to find lifted. So it
    /// has to confirm this one afresh. An account that may not change the notes has to trust them.
    async fn forget_hub_receipts(&self) {
        let (Ok(client), Ok(nodes)) = (&self.visit.workload, self.nodes().await) else {
            return;
        };
        for facts in nodes
            .iter()
            .filter(|it| self.node.is_none_or(|name| name == it.name))
        {
            let notes = pause_receipts::withdrawn_receipts(facts);
            let _ = node::write_hub_notes(client, &facts.name, &notes).await;
        }
    }

    async fn nodes(&self) -> Result<Vec<NodeFacts>, String> {
        let nodes = self.visit.workload.as_ref()?.all::<Node>();
        let listed = nodes.list_map(Default::default(), |it| Some(node::facts(&it)));
        listed
            .await
            .map_err(|error| format!("Cannot list the Nodes: {error}."))
    }

    /// Waits for up to `limit` until nothing can switch the target's hosts any more, and returns what still
    /// can. `report` hears of each thing that it waits for, once.
    pub async fn wait(
        &mut self,
        pause: &Pause,
        limit: Duration,
        mut report: impl FnMut(&str),
    ) -> Vec<String> {
        let (began, mut reported) = (clock::uptime(), BTreeSet::new());
        loop {
            let outstanding = self.outstanding(pause).await;
            let waited = clock::uptime() - began;
            if !pause_receipts::is_worth_waiting(&outstanding, waited, limit) {
                return outstanding.into_iter().map(|it| it.message).collect();
            }
            for it in outstanding.iter().filter(|it| it.is_worth_telling(waited)) {
                if reported.insert(it.message.clone()) {
                    report(&it.message);
                }
            }
            sleep(POLL).await;
        }
    }

    async fn outstanding(&mut self, pause: &Pause) -> Vec<Outstanding> {
        // An attempt claims the Nodes before it writes the ledger, so they are read in that order.
        let nodes = self.nodes().await;
        if let Err(error) = self.store.read().await {
            return vec![Outstanding::prompt(format!(
                "Cannot read the ledger: {error}."
            ))];
        }
        let site = &self.visit.site.id;
        let receipts = PauseReceipts {
            node: self.node,
            pause,
            ledger: &self.store.ledger(),
            ledger_facts: &ledger::facts(self.store.object.as_deref()),
            site,
            nodes: nodes.as_ref(),
            services: &self.visit.list_services().await,
            now: clock::wall(),
        };
        receipts.outstanding()
    }

    /// A sentence for each pause that holds the target or, for a site, any of its nodes.
    pub async fn remaining(&mut self) -> anyhow::Result<Vec<String>> {
        let name = &self.visit.site.id.ledger;
        self.store
            .read()
            .await
            .with_context(|| format!("cannot read PowerLedger {name}"))?;
        let (facts, now) = (ledger::facts(self.store.object.as_deref()), clock::wall());
        let mut pauses = Vec::from_iter(facts.active_pause(name, now));
        if self.visit.site.id.remote {
            let hub = SiteId::local(&self.visit.observer.namespaces.own);
            let hub = LedgerStore::open(&self.visit.observer.management, &hub).await;
            let flag = hub
                .ok()
                .and_then(|it| ledger::facts(it.object.as_deref()).pause_by_flag);
            pauses.extend(ActivePause::at(PausePlace::Flag, flag.as_ref(), now));
        }
        let mut remembered = Vec::new();
        let nodes = match self.nodes().await {
            Ok(nodes) => nodes,
            // A site that does not answer can be resumed at its hub, which lets the hub power it on.
            Err(_) if self.visit.site.id.remote => {
                remembered = remote_site::remembered_holds(&self.store.ledger(), now);
                Vec::new()
            }
            Err(why) => bail!("{why}"),
        };
        for node in nodes
            .iter()
            .filter(|it| self.node.is_none_or(|name| name == it.name))
        {
            let recorded = node.recorded_pauses(&facts.reference(name), now);
            for found in node.active_pause(now).into_iter().chain(recorded) {
                if !pauses.contains(&found) {
                    pauses.push(found);
                }
            }
        }
        Ok(pauses
            .iter()
            .map(ToString::to_string)
            .chain(remembered)
            .collect())
    }
}
