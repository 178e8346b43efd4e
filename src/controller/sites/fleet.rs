//! Which remote sites there are, and whose turn for a probe has come.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::prober::Prober;
use super::remote::DueProbe;
use super::rescue::Rescuers;
use crate::api::{GoDuration, PowerLedger, SiteId};
use crate::clock;
use crate::kubernetes::Error;
use crate::observe::fleet::{self, Discovery, SiteObjects};
use crate::plan::readiness::site_schedule::{Duty, ReadinessFollower};
use crate::plan::rescue::remote_site::FOLLOW_UP;
use crate::plan::{Uptime, readiness};
use crate::platform::pause;
use crate::store::LedgerStore;

const RETRY_DISCOVERY: Duration = Duration::from_secs(30);
/// How often the requests for probes are looked at.
const REQUEST_POLL: Duration = Duration::from_millis(500);

/// The remote sites that are probed.
pub struct Fleet {
    prober: Rc<Prober>,
    sites: Rc<RefCell<BTreeMap<SiteId, SiteState>>>,
    /// The turns up to this time have been taken.
    looked_at: Timestamp,
}

/// What this replica remembers of a probed site.
struct SiteState {
    objects: Rc<SiteObjects>,
    known_since: Uptime,
    /// `None` while a probe is running, which has taken them along.
    rescuers: Option<Rescuers>,
    /// When its next probe is due, once that is known.
    due_at: Option<Uptime>,
    follower: ReadinessFollower,
    /// A request for a probe, which `objects` were listed after.
    request: Option<String>,
}

impl Fleet {
    /// Starts listing the sites, once a probe interval.
    pub fn start(prober: Rc<Prober>) -> Self {
        let sites = Rc::default();
        spawn_local(discover(prober.clone(), Rc::clone(&sites)));
        Self {
            prober,
            sites,
            looked_at: clock::wall(),
        }
    }

    /// Up to so many of the sites whose probes are due, the longest overdue first.
    pub fn take_due(&mut self, limit: usize) -> Vec<DueProbe> {
        let (prober, cache) = (&self.prober, &self.prober.context.cache);
        let now = clock::now();
        let since = std::mem::replace(&mut self.looked_at, now.wall);
        let schedule = prober.schedule();
        let mut sites = self.sites.borrow_mut();
        let mut due = Vec::new();
        for (site, state) in sites.iter_mut() {
            let is_turn = state.rescuers.is_some()
                && schedule.turn(site, since, now.wall).is_some_and(|duty| {
                    let probed_at = cache.with_ledger(site, |it| it.status.probed_at).flatten();
                    schedule.is_needed(duty, probed_at, now.uptime - state.known_since, now.wall)
                });
            let follower = &mut state.follower;
            let asks = |it: &PowerLedger| {
                let is_paused = prober.context.flags.pause.is_some()
                    || pause::of(it).is_some_and(|pause| pause.holds_at(now.wall));
                follower.asks_for_probe(&it.status, is_paused)
            };
            let is_asked = schedule.has_duty(site, Duty::Owner)
                && (cache.with_ledger(site, asks) == Some(true) || state.request.is_some());
            if is_turn || is_asked {
                state.due_at = Some(state.due_at.map_or(now.uptime, |at| at.min(now.uptime)));
            }
            if state.rescuers.is_some() && state.due_at.is_some_and(|at| at <= now.uptime) {
                due.push((site, state));
            }
        }
        due.sort_by_key(|(_, state)| state.due_at);
        let take = |(site, state): (&SiteId, &mut SiteState)| {
            state.due_at = None;
            Some(DueProbe {
                site: site.clone(),
                objects: state.objects.clone(),
                rescuers: state.rescuers.take()?,
                request: state.request.take(),
            })
        };
        due.into_iter().take(limit).filter_map(take).collect()
    }

    /// Takes back what a probe took along. A site with a host that may be powered on is probed again soon.
    pub fn probe_ended(&self, site: &SiteId, rescuers: Rescuers, began: Uptime) {
        if let Some(state) = self.sites.borrow_mut().get_mut(site) {
            if rescuers.values().any(|it| it.is_timing()) {
                let follow_up_at = began + FOLLOW_UP.min(self.prober.interval());
                state.due_at.get_or_insert(follow_up_at);
            }
            state.rescuers = Some(rescuers);
        }
    }
}

/// Keeps the list of sites current. A namespace that cannot be listed keeps the sites that it had.
///
/// Somebody who asks for a probe has often just added the site or its health checker, so its namespace is
/// listed first.
async fn discover(prober: Rc<Prober>, sites: Rc<RefCell<BTreeMap<SiteId, SiteState>>>) {
    let context = &prober.context;
    let mut due_at = clock::uptime();
    // The namespaces that could not be listed, each with the time of the next try. `None` is all of them.
    let mut retries = BTreeMap::<Option<String>, Uptime>::new();
    while !context.is_stopping() {
        let now = clock::uptime();
        let requests = std::mem::take(&mut *context.cache.probe_requests.lock());
        let requested = requests.keys().map(|it| Some(it.ledger.namespace.clone()));
        let mut namespaces = BTreeSet::from_iter(requested);
        namespaces.extend(retries.extract_if(.., |_, at| *at <= now).map(|(it, _)| it));
        if now >= due_at {
            due_at = now + prober.interval();
            namespaces.extend(
                context
                    .cache
                    .remediations
                    .iter()
                    .map(|it| it.namespace.clone()),
            );
        }
        for namespace in namespaces {
            let failures = match discover_in(&prober, namespace.as_deref(), &sites).await {
                Ok(unlisted) => {
                    Vec::from_iter(unlisted.into_iter().map(|(it, error)| (Some(it), error)))
                }
                Err(error) => vec![(namespace, error)],
            };
            for (namespace, error) in failures {
                let _span = tracing::info_span!("discovery", namespace).entered();
                context
                    .metrics
                    .api_failed("update the list of sites to probe", &error);
                retries.insert(namespace, clock::uptime() + RETRY_DISCOVERY);
            }
        }
        for (site, request) in requests {
            if let Some(state) = sites.borrow_mut().get_mut(&site) {
                state.request = Some(request);
            }
        }
        sleep(REQUEST_POLL).await;
    }
}

/// Lists the sites of one namespace or of all, and drops the readiness of those that are no longer probed.
/// Returns the namespaces that it had to leave out.
async fn discover_in(
    prober: &Prober,
    namespace: Option<&str>,
    sites: &RefCell<BTreeMap<SiteId, SiteState>>,
) -> Result<BTreeMap<String, Error>, Error> {
    let context = &prober.context;
    let purposes = &context.observer.namespaces;
    let Discovery {
        sites: found,
        problems,
        unlisted,
    } = fleet::discover(context.management(), namespace, purposes).await?;
    for problem in problems {
        tracing::warn!("{problem}");
    }
    let has_left = |site: &SiteId| {
        let is_here = site.remote && namespace.is_none_or(|it| it == site.ledger.namespace);
        is_here && !found.contains_key(site) && !unlisted.contains_key(&site.ledger.namespace)
    };
    sites.borrow_mut().retain(|site, _| !has_left(site));
    let (interval, now) = (GoDuration(prober.interval()), clock::wall());
    let mut outdated = Vec::new();
    context.cache.for_each_ledger(|site, ledger| {
        if has_left(&site) && readiness::is_to_forget(ledger, interval, now) {
            outdated.push(site);
        }
    });
    for (site, objects) in found {
        let mut sites = sites.borrow_mut();
        let state = sites.entry(site).or_insert_with(|| SiteState {
            objects: Rc::default(),
            known_since: clock::uptime(),
            rescuers: Some(Rescuers::new()),
            due_at: None,
            follower: ReadinessFollower::default(),
            request: None,
        });
        state.objects = Rc::new(objects);
    }
    for site in outdated {
        let mut store = LedgerStore::new(context.management(), &site);
        let forgotten = store.update(|ledger, _| readiness::forget(ledger, interval, now));
        // The right to write there may have gone with the site, which is no reason to list again.
        context.metrics.check(
            "drop the readiness of a site that has left",
            forgotten.await,
        );
    }
    Ok(unlisted)
}
