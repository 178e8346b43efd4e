//! One probe of a remote site. It keeps no connection.

use futures::future::join_all;
use tracing::Instrument;

use super::checkup::DueCheckup;
use super::prober::Prober;
use super::rescue::{Rescuers, rescue};
use crate::api::{Ledger, SiteId};
use crate::bmc::{self, BmcSession, Opened, credentials};
use crate::clock;
use crate::controller::{events, node_records};
use crate::kubernetes::Error;
use crate::observe::Observed;
use crate::observe::fleet::{self, SiteObjects};
use crate::observe::survey::{SiteVisit, Subject};
use crate::plan::facts::{BmcReading, NodeSurvey};
use crate::plan::ledger::incident;
use crate::plan::readiness::ledger_sync::drop_departed;
use crate::plan::readiness::probe::is_bmc_reserved;
use crate::plan::readiness::{self, Survey};
use crate::plan::rescue::remote_site;
use crate::platform::taint;
use crate::store::LedgerStore;

/// One node as a probe has read it.
struct ProbedNode<'a> {
    subject: &'a Subject,
    survey: NodeSurvey,
    session: Option<BmcSession>,
    store: LedgerStore,
}

/// Surveys the site and reads its BMCs, records the result, and then rescues any host that needs it.
pub async fn probe(prober: &Prober, site: &SiteId, objects: &SiteObjects, rescuers: &mut Rescuers) {
    let span = tracing::info_span!(parent: None, "site", name = %site.ledger);
    let probe = Box::pin(try_probe(prober, site, objects, rescuers));
    if let Err(error) = probe.instrument(span.clone()).await {
        span.in_scope(|| prober.context.metrics.api_failed("probe a site", &error));
    }
}

async fn try_probe(
    prober: &Prober,
    site: &SiteId,
    objects: &SiteObjects,
    rescuers: &mut Rescuers,
) -> Result<(), Error> {
    let context = &prober.context;
    let client = context.management();
    let (began_at, machines) = (clock::wall(), &objects.machines);
    let Some((cluster, checkers)) = fleet::read_settings(client, site, objects).await? else {
        rescuers.clear();
        return Ok(());
    };
    let owner = cluster.as_owner();
    let mut visit = SiteVisit::new(&context.observer, site, checkers);
    visit.cluster = Some(cluster);
    visit.ask_api(machines).await;
    let is_pacemaker_node = |node: &str| context.cache.is_pacemaker_node(site, node);
    let subjects = visit.choose_machines(machines, is_pacemaker_node).await;
    let installation = prober.installation(&visit, context.flags.dry_run).await;
    let asked_at = clock::uptime();
    // All are read together, so that a silent BMC delays no other.
    let mut nodes = Vec::new();
    for read in join_all(subjects.into_iter().map(|it| read_node(prober, &visit, it))).await {
        nodes.extend(read?);
    }
    let is_off = |node: &ProbedNode| remote_site::is_off(&node.survey, &visit.api);
    rescuers.retain(|name, _| nodes.iter().any(|it| it.survey.name == *name && is_off(it)));

    let survey = Survey {
        began_at,
        api: visit.api.clone(),
        installation,
        nodes: nodes.iter().map(|it| it.survey.clone()).collect(),
    };
    let mut store = nodes
        .last()
        .map_or_else(|| LedgerStore::new(client, site), |it| it.store.clone());
    store.owners = vec![owner];
    let recorded = store.update(|ledger, _| {
        let before = ledger.incidents.clone();
        let has_machine = |node: &str| machines.iter().any(|it| it.name == node);
        drop_departed(ledger, has_machine, clock::wall());
        readiness::record_probe(ledger, &survey, clock::wall());
        for node in &nodes {
            remote_site::remember_system(ledger, &node.survey);
        }
        incident::events(&before, ledger)
    });
    events::publish_on_nodes(context, &visit.workload, recorded.await?);

    let (nodes, running): (Vec<_>, _) = nodes.into_iter().partition(is_off);
    if nodes.is_empty() {
        return Box::pin(check_up(running, store, &survey)).await;
    }
    for mut node in nodes {
        if remote_site::is_outdated(asked_at, clock::uptime()) {
            let Some(again) = read_node(prober, &visit, node.subject).await? else {
                continue;
            };
            node = again;
            visit.ask_api(machines).await;
        }
        let name = node.survey.name.clone();
        if remote_site::is_off(&node.survey, &visit.api)
            && let Some(session) = node.session
            && let Some((cluster, checkers)) = fleet::read_settings(client, site, objects).await?
        {
            (visit.cluster, visit.checkers) = (Some(cluster), checkers);
            let rescuer = rescuers.entry(name).or_default();
            Box::pin(rescue(
                prober,
                &visit,
                node.subject,
                session.into(),
                rescuer,
            ))
            .await?;
        } else {
            rescuers.remove(&name);
        }
    }
    Ok(())
}

/// Makes the checkups that are due. A change in an account's rights changes the readiness too.
async fn check_up(
    nodes: Vec<ProbedNode<'_>>,
    mut store: LedgerStore,
    survey: &Survey,
) -> Result<(), Error> {
    let ledger = store.ledger();
    let due = nodes.into_iter().filter_map(|node| {
        let facts = node.survey.snapshot.target.as_ref().ok()?;
        DueCheckup::of(node.session, &ledger, facts, survey.began_at)
    });
    let checkups = join_all(due.map(DueCheckup::make));
    drop(ledger);
    let made = store.wait_for(checkups).await?;
    let recorded = store.update(|ledger, _| {
        let obstacles = |ledger: &Ledger| {
            Vec::from_iter(
                ledger
                    .nodes
                    .iter()
                    .map(|(name, it)| it.reset_obstacle(name)),
            )
        };
        let before = obstacles(ledger);
        made.iter().flatten().for_each(|it| it.record(ledger));
        if obstacles(ledger) != before {
            readiness::record(ledger, survey);
        }
    });
    recorded.await
}

/// Observes a node and reads its BMC. `None` if its Machine is gone.
async fn read_node<'a>(
    prober: &Prober,
    visit: &SiteVisit<'_>,
    subject: &'a Subject,
) -> Result<Option<ProbedNode<'a>>, Error> {
    let (context, site, name) = (&prober.context, &visit.site.id, &subject.name);
    let Some(mut observed) = prober.observe(visit, subject).await? else {
        return Ok(None);
    };
    if let Err(error) = Box::pin(tend_node(&mut observed)).await
        && !error.is_outdated()
    {
        let action = format!("update Node {name} of {}", site.ledger);
        context.metrics.api_failed(&action, &error);
    }
    let snapshot = &observed.snapshot;
    let opened = if is_bmc_reserved(&snapshot.ledger, name, snapshot.now.wall) {
        Opened::from(BmcReading::Busy)
    } else {
        let node = observed.node_or_stand_in();
        let host = observed.host.as_ref();
        let found = credentials::find(context.management(), site, node.as_ref(), host).await;
        let (store, bmcs) = (&mut observed.store, &context.observer.bmc);
        bmc::open_found(store, site.node(name), found, bmcs, None).await?
    };
    Ok(Some(ProbedNode {
        subject,
        survey: visit.node_survey(subject, &observed, Some(opened.reading)),
        session: opened.session,
        store: observed.store,
    }))
}

/// Keeps the Node's record current and removes a taint that was left behind, as `ledger_sync` does in
/// our own cluster.
async fn tend_node(observed: &mut Observed) -> Result<(), Error> {
    // The peer has a turn of its own, so only this Node is handed over.
    let writes = observed.snapshot.node_writes();
    let (node, store) = (&mut observed.node, &mut observed.store);
    node_records::write(&observed.workload, node, store, &writes).await?;
    match (&observed.workload, &observed.node) {
        (Ok(client), Some(node)) if observed.snapshot.has_left_over_taint() => {
            taint::remove(client, node).await
        }
        _ => Ok(()),
    }
}
