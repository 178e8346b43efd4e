//! The task that finds the remote sites, and starts each one's probe when its turn has come.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::Instrument;

use super::site_probe::{self, Rescuers};
use crate::api::SiteId;
use crate::clock;
use crate::controller::Controller;
use crate::observe::fleet::{self, SiteObjects};
use crate::plan::Uptime;
use crate::plan::readiness::site_schedule::{Duty, SiteSchedule};
use crate::plan::readiness::{self, replicas};
use crate::plan::rescue::dark_site::FOLLOW_UP;
use crate::store::LedgerStore;

const TICK: Duration = Duration::from_millis(200);
/// It allows for a thousand sites that are all dark, and so take 10 s each.
const MAX_PROBES: usize = 128;
const RETRY_DISCOVERY: Duration = Duration::from_secs(30);

/// The probed sites of each watched namespace. `None` stands for all namespaces.
type Sites = BTreeMap<Option<String>, BTreeMap<SiteId, Arc<SiteObjects>>>;

/// What this replica remembers of a probed site.
struct SiteState {
    objects: Arc<SiteObjects>,
    known_since: Uptime,
    /// `None` while a probe is queued or running.
    rescuers: Option<Rescuers>,
    /// When the next probe is due out of turn.
    due_at: Option<Uptime>,
}

pub async fn run(controller: Arc<Controller>) {
    controller.cache.nodes_are_known().await;
    let (found, mut discovered) = watch::channel(Sites::new());
    tokio::task::spawn_local(discover(controller.clone(), found));
    let mut states = BTreeMap::new();
    let mut queue = VecDeque::new();
    let mut running = JoinSet::new();
    let mut last_tick = clock::wall();
    while !controller.is_stopping() {
        if states.is_empty() && discovered.changed().await.is_ok() {
            discovered.mark_changed();
            last_tick = clock::wall();
        }
        if discovered.has_changed().unwrap_or(false) {
            states = with_sites(states, &discovered.borrow_and_update());
        }
        while let Some(Ok((site, rescuers, began))) = running.try_join_next() {
            if let Some(state) = states.get_mut(&site) {
                state.probe_ended(rescuers, began + FOLLOW_UP.min(controller.probe_interval));
            }
        }
        let now = clock::wall();
        queue.extend(take_due(&controller, &mut states, last_tick, now));
        last_tick = now;
        while running.len() < MAX_PROBES
            && let Some((site, objects, rescuers)) = queue.pop_front()
        {
            let span = tracing::info_span!(parent: None, "site", name = %site.ledger);
            running
                .spawn_local(probe(controller.clone(), site, objects, rescuers).instrument(span));
        }
        sleep(TICK).await;
    }
    // A login that was claimed is still to be counted.
    running.detach_all();
}

impl SiteState {
    fn probe_ended(&mut self, rescuers: Rescuers, follow_up_at: Uptime) {
        if rescuers.values().any(|it| it.is_timing()) {
            self.due_at.get_or_insert(follow_up_at);
        }
        self.rescuers = Some(rescuers);
    }
}

/// The states of the sites that have been found, which are new for those that had none.
fn with_sites(
    mut states: BTreeMap<SiteId, SiteState>,
    sites: &Sites,
) -> BTreeMap<SiteId, SiteState> {
    let state_of = |(site, objects): (&SiteId, &Arc<SiteObjects>)| {
        let objects = objects.clone();
        let state = match states.remove(site) {
            Some(known) => SiteState { objects, ..known },
            None => SiteState {
                objects,
                known_since: clock::uptime(),
                rescuers: Some(Rescuers::new()),
                due_at: None,
            },
        };
        (site.clone(), state)
    };
    sites.values().flatten().map(state_of).collect()
}

/// The sites whose probes are due, each with what its probe takes along.
fn take_due(
    controller: &Controller,
    states: &mut BTreeMap<SiteId, SiteState>,
    since: Timestamp,
    now: Timestamp,
) -> Vec<(SiteId, Arc<SiteObjects>, Rescuers)> {
    let cache = &controller.cache;
    let interval = controller.probe_interval;
    let local = controller.local_site();
    let running = cache.with_ledger(&local, |it| replicas::recent(&it.status, interval, now));
    let schedule = SiteSchedule::new(
        interval,
        controller.replica_name(),
        &running.unwrap_or_default(),
    );
    let pause_changes = std::mem::take(&mut *cache.pause_changes.lock());
    let uptime = clock::uptime();
    let mut due = Vec::new();
    for (site, state) in states {
        if pause_changes.contains(site) && schedule.duty(site) == Some(Duty::Owner) {
            state.due_at = Some(uptime);
        }
        let is_turn = schedule.turn(site, since, now).is_some_and(|duty| {
            let probed_at = cache.with_ledger(site, |it| it.status.probed_at).flatten();
            schedule.is_needed(duty, probed_at, uptime - state.known_since, now)
        });
        if (is_turn || state.due_at.is_some_and(|at| at <= uptime))
            && let Some(rescuers) = state.rescuers.take()
        {
            state.due_at = None;
            due.push((site.clone(), state.objects.clone(), rescuers));
        }
    }
    due
}

async fn probe(
    controller: Arc<Controller>,
    site: SiteId,
    objects: Arc<SiteObjects>,
    mut rescuers: Rescuers,
) -> (SiteId, Rescuers, Uptime) {
    let began = clock::uptime();
    let probe = site_probe::probe(&controller, &site, &objects, &mut rescuers);
    if let Err(error) = Box::pin(probe).await {
        controller.api_failed("probe a site", &error);
    }
    (site, rescuers, began)
}

/// Lists the sites once a probe interval. A namespace that cannot be listed keeps those it had.
async fn discover(controller: Arc<Controller>, found: watch::Sender<Sites>) {
    let local = controller.local_site();
    while !controller.is_stopping() {
        let mut rest = controller.probe_interval;
        for watched in &controller.cache.remediations {
            let namespace = watched.namespace.as_deref();
            let mut sites = match fleet::discover(controller.management(), namespace).await {
                Ok(Some(sites)) => sites,
                Ok(None) => continue,
                Err(error) => {
                    controller.api_failed("list the sites to probe", &error);
                    rest = rest.min(RETRY_DISCOVERY);
                    continue;
                }
            };
            // Such a Cluster would share the management cluster's own ledger.
            sites.retain(|site, _| site.ledger != local.ledger);
            let unprobed = no_longer_probed(&controller, namespace, &sites);
            let sites = sites.into_iter().map(|(site, it)| (site, Arc::new(it)));
            found.send_modify(|all| _ = all.insert(watched.namespace.clone(), sites.collect()));
            for site in unprobed {
                let mut store = LedgerStore::new(controller.management(), &site);
                if let Err(error) = store.update(|ledger, _| readiness::forget(ledger)).await {
                    controller.api_failed("drop the readiness of a site", &error);
                }
            }
        }
        sleep(rest).await;
    }
}

/// The sites of a namespace whose ledgers have a readiness that no probe will renew.
fn no_longer_probed(
    controller: &Controller,
    namespace: Option<&str>,
    probed: &BTreeMap<SiteId, SiteObjects>,
) -> Vec<SiteId> {
    let mut sites = Vec::new();
    controller.cache.for_each_ledger(|site, ledger| {
        let is_here = site.remote && namespace.is_none_or(|it| it == site.ledger.namespace);
        if is_here && ledger.readiness.is_some() && !probed.contains_key(&site) {
            sites.push(site);
        }
    });
    sites
}
