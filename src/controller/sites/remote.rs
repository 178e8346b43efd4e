//! One probe of a remote site. It keeps no connection.

use std::rc::Rc;

use futures::future::join_all;
use tracing::Instrument;

use super::checkup::DueCheckup;
use super::hub_notes;
use super::prober::Prober;
use super::rescue::{Rescuers, rescue};
use crate::api::{Ledger, SiteId};
use crate::bmc::{self, BmcSession, Opened, credentials};
use crate::clock;
use crate::controller::{events, node_records};
use crate::kubernetes::Error;
use crate::observe::Observed;
use crate::observe::checkers::Checkers;
use crate::observe::fleet::SiteObjects;
use crate::observe::rehearsal;
use crate::observe::survey::{SiteVisit, Subject};
use crate::plan::facts::{BmcReading, NodeSurvey};
use crate::plan::ledger::incident;
use crate::plan::readiness::ledger_sync::drop_departed;
use crate::plan::readiness::probe::is_bmc_reserved;
use crate::plan::readiness::{self, Survey};
use crate::plan::rescue::remote_site;
use crate::platform::{pause, taint};
use crate::store::LedgerStore;

/// One node as a probe has read it.
struct ProbedNode<'a> {
    subject: &'a Subject,
    survey: NodeSurvey,
    session: Option<BmcSession>,
    store: LedgerStore,
}

/// A probe that is due, with what the earlier ones have left for it.
pub struct DueProbe {
    pub site: SiteId,
    pub objects: Rc<SiteObjects>,
    pub rescuers: Rescuers,
    /// The request that it answers.
    pub request: Option<String>,
}

/// Surveys the site and reads its BMCs, records the result, and then rescues any host that needs it.
pub async fn probe(prober: &Prober, due: &mut DueProbe) {
    let span = tracing::info_span!(parent: None, "site", name = %due.site.ledger);
    let probe = Box::pin(try_probe(prober, due));
    if let Err(error) = probe.instrument(span.clone()).await {
        span.in_scope(|| prober.context.metrics.api_failed("probe a site", &error));
    } else if let Some(request) = &due.request {
        prober.answer(&due.site, request).await;
    }
}

async fn try_probe(prober: &Prober, due: &mut DueProbe) -> Result<(), Error> {
    let DueProbe {
        site,
        objects,
        rescuers,
        ..
    } = due;
    let context = &prober.context;
    let began_at = clock::wall();
    let mut visit = SiteVisit::new(&context.observer, site, Checkers::default());
    if !visit.read_settings(objects).await? {
        rescuers.clear();
        return Ok(());
    }
    let tried = rehearsal::try_checkers(context.management(), site, &mut visit.checkers);
    Box::pin(tried).await;
    visit.ask_api(&objects.machines).await;
    let pair;
    let (known, subjects) = if visit.secret.is_some() {
        pair = visit
            .remote_pair(&visit.open_ledger().await?.ledger())
            .await;
        (&pair, pair.iter().collect())
    } else {
        let is_pacemaker_node = |node: &str| context.cache.is_pacemaker_node(site, node);
        let machines = &objects.machines;
        (
            machines,
            visit.choose_machines(machines, is_pacemaker_node).await,
        )
    };
    let installation = prober.installation(&visit, context.flags.dry_run).await;
    let asked_at = clock::uptime();
    // All are read together, so that a silent BMC delays no other.
    let mut nodes = Vec::new();
    for read in join_all(subjects.into_iter().map(|it| read_node(prober, &visit, it))).await {
        nodes.extend(read?);
    }
    let is_off = |node: &ProbedNode| remote_site::is_off(&node.survey, &visit.api);
    rescuers.retain(|name, _| nodes.iter().any(|it| it.survey.name == *name && is_off(it)));

    let mut store = match nodes.last() {
        Some(node) => node.store.clone(),
        None => visit.open_ledger().await?,
    };
    let mut survey = Survey {
        began_at,
        api: visit.api.clone(),
        installation,
        nodes: nodes.iter().map(|it| it.survey.clone()).collect(),
    };
    Box::pin(hub_notes::introduce(
        prober,
        &visit,
        &mut survey,
        &mut store,
    ))
    .await?;
    let recorded = store.update(|ledger, _| {
        let before = ledger.incidents.clone();
        let is_known = |node: &str| known.iter().any(|it| it.name == node);
        drop_departed(ledger, is_known, clock::wall());
        readiness::record_probe(ledger, &survey, clock::wall());
        for node in &nodes {
            remote_site::remember_system(ledger, &node.survey);
        }
        incident::events(&before, ledger)
    });
    events::publish_on_nodes(context, &visit.workload, recorded.await?);
    let confirmed = Box::pin(hub_notes::update(prober, &visit, &survey, &store)).await;
    context
        .metrics
        .check("tell a site what the hub has seen", confirmed);
    let removed = Box::pin(remove_ended_pause(&survey, &mut store)).await;
    context
        .metrics
        .check("remove a pause that has ended", removed);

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
            visit.ask_api(known).await;
        }
        let name = node.survey.name.clone();
        if remote_site::is_off(&node.survey, &visit.api)
            && let Some(session) = node.session
            && visit.read_settings(objects).await?
        {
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

async fn remove_ended_pause(survey: &Survey, store: &mut LedgerStore) -> Result<(), Error> {
    let pause = store.object.as_deref().and_then(pause::of);
    let sampled_at = survey.nodes.iter().find_map(|it| it.snapshot.sampled_at());
    if pause.is_some_and(|it| it.may_be_removed(clock::wall(), sampled_at)) {
        node_records::write_ledger_pause(store, None).await?;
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
    if let Err(error) = Box::pin(tend_node(visit, &mut observed)).await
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
    let mut survey = visit.node_survey(subject, &observed, Some(opened.reading));
    // Only a health checker at the hub leads to a power-off from here.
    if let (Ok(client), Some(node), false) =
        (&visit.workload, &observed.node, survey.checkers.is_empty())
    {
        let host = observed.host.iter().flatten().next();
        let obstacle = rehearsal::write_obstacle(context.management(), client, node, host);
        survey.write_obstacle = Box::pin(obstacle).await;
    }
    Ok(Some(ProbedNode {
        subject,
        survey,
        session: opened.session,
        store: observed.store,
    }))
}

/// Keeps the Node's record current, and removes a pause or a taint that was left behind, as `ledger_sync`
/// does in our own cluster.
async fn tend_node(visit: &SiteVisit<'_>, observed: &mut Observed) -> Result<(), Error> {
    // The peer has a turn of its own, so only this Node is handed over.
    let writes = observed.snapshot.node_writes();
    let (node, store) = (&mut observed.node, &mut observed.store);
    node_records::write(&observed.workload, node, store, &writes).await?;
    let (Ok(client), Some(node)) = (&observed.workload, &mut observed.node) else {
        return Ok(());
    };
    let snapshot = &observed.snapshot;
    if pause::of(node).is_some_and(|it| it.may_be_removed(clock::wall(), snapshot.sampled_at())) {
        *node = pause::write(&client.all(), node, None).await?;
    }
    // The remediations of a site that is known from a Secret are out of the hub's sight.
    if visit.secret.is_none() && snapshot.has_left_over_taint() {
        taint::remove(client, node).await?;
    }
    Ok(())
}
