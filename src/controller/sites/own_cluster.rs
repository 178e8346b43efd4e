//! The probes of the cluster that this replica runs in: of its readiness, and of each of its BMCs.

use std::time::Duration;

use super::checkup::DueCheckup;
use super::prober::Prober;
use crate::api::{BmcSecret, Ledger, Timeouts};
use crate::bmc::Opened;
use crate::bmc::credentials::{self, Missing};
use crate::controller::events;
use crate::kubernetes::Error;
use crate::observe::checkers::Checkers;
use crate::observe::survey::{SiteVisit, Subject};
use crate::observe::{Target, rehearsal};
use crate::plan::ledger::incident;
use crate::plan::readiness::outline::Outline;
use crate::plan::readiness::{self, Survey, probe};
use crate::platform::{ledger, node};
use crate::store::LedgerStore;
use crate::{bmc, clock};

/// What the cache shows of all that readiness depends on; `None` while a survey is put off.
pub fn outline(prober: &Prober) -> Option<Outline> {
    let cache = &prober.context.cache;
    let site = cache.local_site();
    let look_up = |name: &str| (cache.node(name), cache.remediations_of(&site, name));
    let (sample, replicas) = (cache.sample.lock().clone(), prober.running_replicas());
    let services = prober.services.borrow().clone();
    cache.with_ledger(&site, |object| {
        let stale_limits = prober.stale_limits.borrow();
        Outline::new(
            &object.status,
            ledger::facts(Some(object)),
            sample.map(|view| (view, stale_limits.as_slice())),
            replicas,
            services,
            clock::wall(),
            look_up,
        )
    })?
}

/// Works out the cluster's readiness from the latest probes of its BMCs, and records it.
pub async fn survey(prober: &Prober) -> Result<(), Error> {
    let context = &prober.context;
    let site = context.cache.local_site();
    let began_at = clock::wall();
    let mut store = LedgerStore::open(context.management(), &site).await?;
    let flags = store.ledger();
    let mut checkers = Checkers::read(context.management(), &site, &flags).await;
    rehearsal::try_checkers(context.management(), &site, &mut checkers).await;
    let all = Vec::from_iter(checkers.all.iter().map(|it| it.facts.clone()));
    prober.allows_workers.set(readiness::allows_workers(&all));
    let stale_limits = all
        .iter()
        .filter_map(|it| Some(it.known_policy()?.timeouts.stale));
    (prober.stale_limits).replace(stale_limits.chain([Timeouts::default().stale]).collect());
    let visit = SiteVisit::new(&context.observer, &site, checkers);
    let Some(pair) = visit.own_pair(&flags).await? else {
        return store.update(|ledger, _| ledger.readiness = None).await;
    };
    let mut workers = context.cache.node_names();
    workers.retain(|name| prober.allows_workers.get() && !pair.contains(name));
    let mut nodes = Vec::new();
    for name in pair.iter().chain(&workers).take(readiness::MAX_NODES) {
        let subject = Subject::of_node(name.clone());
        let Some(mut observed) = prober.observe(&visit, &subject).await? else {
            continue;
        };
        // Each would hold a copy of every record, and is judged by the latest ledger anyway.
        observed.snapshot.ledger = Default::default();
        let node = visit.node_survey(&subject, &observed, None);
        if pair.contains(name) || readiness::allows_workers(&node.checkers) {
            nodes.push(node);
        }
    }
    // Without this, we could undo the survey of a replica that has only just started.
    prober.list_leases().await?;
    let survey = Survey {
        began_at,
        api: visit.api.clone(),
        installation: prober.installation(&visit, flags.dry_run).await,
        nodes,
    };
    let recorded = store.update(|ledger, uid| {
        let before = ledger.incidents.clone();
        // A replica that is stopping has had its last word.
        if uid.is_some() && !context.is_stopping() {
            readiness::record(ledger, &survey);
        }
        incident::events(&before, ledger)
    });
    events::publish_on_nodes(context, &visit.workload, recorded.await?);
    Ok(())
}

/// Why a BMC is probed.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// It is this replica's turn, unless another has probed it lately.
    Schedule,
    Request,
}

/// Reads one node's BMC, so that a fault is found before the node fails. Returns how long the node's next
/// probe can wait.
pub async fn probe_bmc(prober: &Prober, name: &str, occasion: Occasion) -> Result<Duration, Error> {
    let context = &prober.context;
    let client = context.management();
    let site = context.cache.local_site();
    let (interval, began_at) = (prober.interval(), clock::wall());
    let Some(node) = client.all().get(name).await? else {
        return Ok(interval);
    };
    let mut target = Target::new(site.clone(), Ok(name.into()));
    let facts = node::facts(&node);
    let is_pacemaker_node = context.cache.is_pacemaker_node(&site, name);
    // A worker has a BareMetalHost whether or not anybody wants it remediated.
    let is_wanted = facts.control_plane || is_pacemaker_node || prober.allows_workers.get();
    let mut host = Ok(None);
    if is_wanted {
        let machine_found = target.find_machine(client, Some(&node)).await;
        host = machine_found.and(target.host(client).await);
    }
    let secret = credentials::find(client, &site, Some(&node), host.as_ref()).await;

    // The ledger may be large, so it is not read for a node that may well have no BMC.
    let cached = context.cache.node_record(&site, name);
    let is_expected =
        is_pacemaker_node || (is_wanted && probe::expects_credentials(cached.as_ref()));
    let unprobed = probe::next_in(None, None, interval);
    match (&secret, &host) {
        (Err(Missing::NoneExist(_)), _) if !is_expected => {
            if cached.is_some_and(|it| it.probe.is_some()) {
                let forget = |ledger: &mut Ledger, _: Option<&str>| probe::forget(ledger, name);
                LedgerStore::new(client, &site).update(forget).await?;
            }
            return Ok(unprobed);
        }
        (Err(missing), Err(_)) if !is_expected => {
            let action = format!("probe the BMC of {name}");
            context.metrics.api_failed(&action, missing);
            return Ok(unprobed);
        }
        _ => {}
    }
    let mut store = LedgerStore::open(client, &site).await?;
    let ledger = store.ledger();
    if !facts.control_plane && !ledger.has_room_for(name) {
        return Ok(interval);
    }
    let key_of = |it: &BmcSecret| bmc::login_key(&it.data, bmc::Source::Secret).ok();
    let key = secret.iter().find_map(key_of);
    let now = clock::wall();
    let good_for = match occasion {
        Occasion::Schedule => interval,
        Occasion::Request => Duration::ZERO,
    };
    if let Some(delay) = probe::postponement(&ledger, name, key.as_deref(), good_for, now) {
        return Ok(delay);
    }
    // A slow BMC must not keep a copy of a large ledger in memory.
    drop(ledger);
    let bmcs = &context.observer.bmc;
    let opened = bmc::open_found(&mut store, site.node(name), secret, bmcs, None);
    let Opened { reading, session } = opened.await?;
    let host = host.iter().flatten().next();
    let obstacle = rehearsal::write_obstacle(client, client, &node, host).await;
    let recorded = store.update(|ledger, _| {
        probe::record(ledger, &facts, &reading, obstacle.clone(), clock::wall());
        probe::next_in(ledger.nodes.get(name), Some(&reading), interval)
    });
    let next_in = recorded.await?;

    let checkup = DueCheckup::of(session, &store.ledger(), &facts, began_at);
    if let Some(checkup) = checkup
        && let Some(made) = store.wait_for(checkup.make()).await?
    {
        store.update(|ledger, _| made.record(ledger)).await?;
    }
    Ok(next_in)
}
