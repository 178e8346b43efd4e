//! The task that keeps this replica's sign of life and our own cluster's readiness in the ledger.
//!
//! It surveys the cluster once a probe interval, and when the watches show a change that matters.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kube::ResourceExt;
use tokio::time::sleep;

use crate::api::names::PAUSED;
use crate::api::spec::Template;
use crate::clock;
use crate::controller::Controller;
use crate::kubernetes::{Error, MetadataExt};
use crate::observe::checkers::Checkers;
use crate::observe::{Target, local, supposed};
use crate::plan::Outline;
use crate::plan::facts::{NodeSurvey, SiteApi};
use crate::plan::readiness::coverage::Installation;
use crate::plan::readiness::{self, Survey, replicas};
use crate::store::LedgerStore;

const TICK: Duration = Duration::from_millis(250);
const SURVEY_TICK: Duration = Duration::from_secs(1);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(5);

pub async fn run(controller: Arc<Controller>) {
    controller.cache.nodes_are_known().await;
    tokio::task::spawn_local(give_signs_of_life(controller.clone()));
    let mut surveyed = None;
    let mut due_at = Duration::ZERO;
    while !controller.is_stopping() {
        sleep(SURVEY_TICK).await;
        let outline = outline(&controller);
        if outline.is_none() || (outline == surveyed && clock::uptime() < due_at) {
            continue;
        }
        match Box::pin(survey(&controller)).await {
            Ok(()) => {
                surveyed = outline;
                due_at = clock::uptime() + controller.probe_interval;
            }
            Err(error) => {
                controller.api_failed("record this cluster's readiness", &error);
                sleep(RETRY_AFTER_ERROR).await;
            }
        }
    }
}

async fn give_signs_of_life(controller: Arc<Controller>) {
    let site = controller.local_site();
    let name = controller.replica_name();
    let interval = controller.probe_interval;
    while !controller.is_stopping() {
        let is_due = |ledger: &_| replicas::is_due(ledger, name, interval, clock::wall());
        if controller.cache.with_ledger(&site, |it| is_due(&it.status)) == Some(true) {
            let mut store = LedgerStore::new(controller.management(), &site);
            let answer = store.update(|ledger, uid| {
                if uid.is_some() && is_due(ledger) {
                    replicas::answer(ledger, name, interval, clock::wall());
                }
            });
            if let Err(error) = answer.await {
                controller.api_failed("record that this replica runs", &error);
                sleep(RETRY_AFTER_ERROR).await;
            }
        }
        sleep(TICK).await;
    }
}

/// What the cache shows of all that readiness depends on; `None` while a survey is put off.
fn outline(controller: &Controller) -> Option<Outline> {
    let cache = &controller.cache;
    let site = controller.local_site();
    let outline = cache.with_ledger(&site, |object| {
        let sample = cache.sample.lock().clone();
        let is_paused = object.has_annotation(PAUSED);
        let interval = controller.probe_interval;
        Outline::new(&object.status, is_paused, sample, interval, clock::wall())
    });
    let mut outline = outline.flatten()?;
    for name in outline.names() {
        let remediations = controller.remediations_of(&site, &name);
        outline.add_node(cache.node(&name), &remediations);
    }
    Some(outline)
}

async fn survey(controller: &Controller) -> Result<(), Error> {
    let observer = &controller.observer;
    let client = controller.management();
    let site = controller.local_site();
    let began_at = clock::wall();
    let mut store = LedgerStore::open(client, &site).await?;
    let ledger = store.ledger();
    let checkers = Checkers::read(client, &site, &ledger).await;
    let all = Vec::from_iter(checkers.all.iter().map(|it| it.facts.clone()));
    let allows_workers = readiness::allows_workers(&all);
    controller
        .allows_workers
        .store(allows_workers, Ordering::Relaxed);
    let Some(pair) = local::pair(observer, &checkers).await? else {
        return store.update(|ledger, _| ledger.readiness = None).await;
    };

    let workers = BTreeSet::from_iter(controller.cache.node_names());
    let workers = workers.difference(&pair).filter(|_| allows_workers);
    let mut nodes = Vec::new();
    for name in pair.iter().chain(workers).take(readiness::MAX_NODES) {
        let target = Target::new(site.clone(), Ok(name.clone()));
        let remediation = supposed(&Template::default());
        let workload = Ok(client.clone());
        let mut observed = observer
            .observe_target(remediation, target, &workload)
            .await?;
        observed.snapshot.related = controller.remediations_of(&site, name);
        // Each would hold a copy of every record, and is judged by the latest ledger anyway.
        observed.snapshot.ledger = Default::default();
        let node_labels = observed.node.as_ref().map(|it| it.labels());
        let machine_labels = observed.target.machine.as_ref().map(|it| it.labels());
        let checkers = checkers.selecting(node_labels, machine_labels);
        if !pair.contains(name) && !readiness::allows_workers(&checkers) {
            continue;
        }
        nodes.push(NodeSurvey {
            name: name.clone(),
            checkers,
            snapshot: observed.snapshot,
            reading: None,
        });
    }
    let survey = Survey {
        began_at,
        api: SiteApi::Answers,
        installation: Installation {
            replicas: Some(replicas::recent(
                &ledger,
                controller.probe_interval,
                began_at,
            )),
            dry_run: ledger.dry_run,
            unlisted_checkers: checkers.unlisted,
        },
        nodes,
    };
    store
        .update(|ledger, uid| {
            if uid.is_some() {
                readiness::record(ledger, &survey);
            }
        })
        .await
}
