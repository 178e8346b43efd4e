//! One probe of a remote site, and the rescue that may follow from it. It keeps no connection.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;

use crate::api::names::{PAUSED, RESCUE};
use crate::api::{SiteId, TwoNodeRemediation};
use crate::bmc::{self, BmcSession, Opened, credentials};
use crate::clock;
use crate::controller::{Controller, events, node_records};
use crate::kubernetes::{Error, MetadataExt};
use crate::observe::Observed;
use crate::observe::fleet::{MachineSummary, SiteObjects, SiteVisit};
use crate::plan::facts::NodeSurvey;
use crate::plan::ledger::incident;
use crate::plan::readiness::coverage::Installation;
use crate::plan::readiness::probe::is_bmc_reserved;
use crate::plan::readiness::{self, Survey};
use crate::plan::rescue::dark_site::{self, DarkSite, FoundSystem, HostRescuer};
use crate::plan::{BmcReading, Reply};
use crate::platform::taint;
use crate::redfish::canonical_path;
use crate::store::{LedgerStore, WritePacer};
use crate::text::Name;

/// The hosts of one site that are off while it is dark, by node.
pub type Rescuers = BTreeMap<String, HostRescuer>;

/// One node as a probe has read it.
struct ProbedNode<'a> {
    machine: &'a MachineSummary,
    survey: NodeSurvey,
    session: Option<BmcSession>,
    store: LedgerStore,
}

pub async fn probe(
    controller: &Arc<Controller>,
    site: &SiteId,
    objects: &SiteObjects,
    rescuers: &mut Rescuers,
) -> Result<(), Error> {
    let began_at = clock::wall();
    let Some(mut visit) = SiteVisit::begin(&controller.observer, site, objects).await? else {
        rescuers.clear();
        return Ok(());
    };
    let is_pacemakers = |node: &str| controller.cache.is_pacemakers(site, node);
    let machines = visit.machines(objects, is_pacemakers).await;
    let asked_at = clock::uptime();
    // All are read together, so that a silent BMC delays no other. Only their writes take turns.
    let pacer = Arc::new(WritePacer::default());
    let reads = machines
        .into_iter()
        .map(|it| read_node(controller, &visit, it, &pacer));
    let results = join_all(reads)
        .await
        .into_iter()
        .flat_map(Result::transpose);
    let mut nodes = results.collect::<Result<Vec<_>, _>>()?;

    let is_off = |node: &ProbedNode| dark_site::is_off(&node.survey, &visit.api);
    rescuers.retain(|name, _| nodes.iter().any(|it| it.survey.name == *name && is_off(it)));
    let survey = Survey {
        began_at,
        api: visit.api.clone(),
        installation: Installation {
            replicas: Some(BTreeSet::from([controller.replica_name().into()])),
            dry_run: controller.observer.dry_run,
            unlisted_checkers: Vec::new(),
        },
        nodes: nodes.iter().map(|it| it.survey.clone()).collect(),
    };
    let mut store = match nodes.last() {
        Some(node) => node.store.clone(),
        None => LedgerStore::new(controller.management(), site),
    };
    store.pacer = None;
    store.owners = vec![visit.cluster.as_owner()];
    let recorded = store.update(|ledger, _| {
        let before = ledger.incidents.clone();
        readiness::record_probe(ledger, &survey, clock::wall());
        for node in &nodes {
            if let Some(system) = node.session.as_ref().and_then(found_system) {
                system.remember(ledger, &node.survey);
            }
        }
        incident::events(&before, ledger)
    });
    events::publish_on_nodes(controller, &visit.workload, recorded.await?);

    nodes.retain(is_off);
    let client = controller.management();
    for mut node in nodes {
        if dark_site::is_outdated(asked_at, clock::uptime()) {
            let Some(again) = read_node(controller, &visit, node.machine, &pacer).await? else {
                continue;
            };
            node = again;
            visit.ask_api(client, objects).await;
        }
        let name = node.survey.name.clone();
        if dark_site::is_off(&node.survey, &visit.api) && visit.refresh(client, objects).await? {
            Box::pin(rescue(
                controller,
                &visit,
                node,
                rescuers.entry(name).or_default(),
            ))
            .await?;
        } else {
            rescuers.remove(&name);
        }
    }
    Ok(())
}

/// Observes a node and reads its BMC. `None` if its Machine is gone.
async fn read_node<'a>(
    controller: &Controller,
    visit: &SiteVisit,
    machine: &'a MachineSummary,
    pacer: &Arc<WritePacer>,
) -> Result<Option<ProbedNode<'a>>, Error> {
    let Some(mut observed) = visit.observe(&controller.observer, machine).await? else {
        return Ok(None);
    };
    let site = observed.site.id.clone();
    observed.snapshot.related = controller.remediations_of(&site, &machine.node);
    if let Err(error) = Box::pin(tend_node(&mut observed)).await
        && !error.is_outdated()
    {
        controller.api_failed(
            &format!("update Node {} of {}", machine.node, site.ledger),
            &error,
        );
    }
    observed.store.pacer = Some(pacer.clone());
    let snapshot = &observed.snapshot;
    let opened = if is_bmc_reserved(&snapshot.ledger, &machine.node, snapshot.now.wall) {
        Opened::from(BmcReading::Busy)
    } else {
        let node = observed.node_or_stand_in();
        let host = observed.host.as_ref();
        let found = credentials::find(controller.management(), &site, node.as_ref(), host).await;
        let node = site.node(&machine.node);
        bmc::open_found(&mut observed.store, node, found, &controller.bmc).await?
    };
    let (survey, store) = node_survey(controller, visit, machine, observed, opened.reading);
    Ok(Some(ProbedNode {
        machine,
        survey,
        session: opened.session,
        store,
    }))
}

/// Keeps the Node's record current and removes a taint that was left behind, as `ledger_sync` does in
/// our own cluster.
async fn tend_node(observed: &mut Observed) -> Result<(), Error> {
    // The peer has a turn of its own.
    observed.peer = None;
    let writes = observed.snapshot.node_writes();
    node_records::write_observed(observed, &writes).await?;
    match (&observed.workload, &observed.node) {
        (Ok(client), Some(node)) if observed.snapshot.has_left_over_taint() => {
            taint::remove(client, node).await
        }
        _ => Ok(()),
    }
}

fn node_survey(
    controller: &Controller,
    visit: &SiteVisit,
    machine: &MachineSummary,
    observed: Observed,
    reading: BmcReading,
) -> (NodeSurvey, LedgerStore) {
    let mut snapshot = observed.snapshot;
    snapshot.related = controller.remediations_of(&snapshot.site, &machine.node);
    let survey = NodeSurvey {
        name: machine.node.clone(),
        snapshot,
        checkers: visit.checkers.selecting(None, Some(&machine.labels)),
        reading: Some(reading),
    };
    (survey, observed.store)
}

/// Reads every hold again, since the BMCs may have been slow. Then it records what `plan` decides,
/// and only after that sends any `On`.
async fn rescue(
    controller: &Controller,
    visit: &SiteVisit,
    probed: ProbedNode<'_>,
    rescuer: &mut HostRescuer,
) -> Result<(), Error> {
    let observed = visit.observe(&controller.observer, probed.machine).await?;
    let (Some(observed), Some(mut session)) = (observed, probed.session) else {
        return Ok(());
    };
    let (node, mut store) = node_survey(
        controller,
        visit,
        probed.machine,
        observed,
        session.reading(),
    );
    let Some(system) = found_system(&session) else {
        return Ok(());
    };
    let site = DarkSite {
        system,
        is_wanted: visit.cluster.has_annotation(RESCUE),
        dry_run: controller.observer.dry_run,
        after: controller.rescue_after,
        remediation_pause: remediation_pause(controller, &node).await?,
    };
    let plan = rescuer.step(&node, &site);
    if controller.is_stopping() {
        return Ok(());
    }
    store.write(plan.ledger).await?;
    *rescuer = plan.next;
    let Some(request) = plan.power_on else {
        return Ok(());
    };
    tracing::warn!(
        node = node.name,
        "the site is dark and the host is off, so it is powered on"
    );
    let send_by = clock::deadline(request.send_by);
    let sent = session.power_on(request.is_force, send_by);
    let unread = Reply::NotSent("the BMC has not been read".into());
    let reply = sent.await.map_or(unread, |(reply, _)| reply);
    let result = rescuer.replied(&node, request, &reply, clock::now());
    store.update(|ledger, _| result.record(ledger)).await
}

/// The system that a session has read, if it has.
fn found_system(session: &BmcSession) -> Option<FoundSystem> {
    let BmcReading::Read { access, .. } = session.reading() else {
        return None;
    };
    let (system, links) = (session.system.as_ref()?, access.system?);
    Some(FoundSystem {
        address: format!("{}{}", links.origin, canonical_path(&links.path)).into(),
        uuid: system.uuid.as_deref().map(Name::new),
        offers_force_on: system.offers_force_on,
    })
}

/// Where a pause is set on one of the node's remediations, if anywhere.
async fn remediation_pause(
    controller: &Controller,
    node: &NodeSurvey,
) -> Result<Option<String>, Error> {
    for summary in &node.snapshot.related {
        let name = &summary.name;
        let api = controller
            .management()
            .namespaced::<TwoNodeRemediation>(&name.namespace);
        if api
            .get(&name.name)
            .await?
            .is_some_and(|it| it.has_annotation(PAUSED))
        {
            return Ok(Some(format!("annotation {PAUSED} on remediation {name}")));
        }
    }
    Ok(None)
}
