//! Keeps our own cluster's ledger current between remediations, and sweeps up stray taints.
//! The cache says when something may need doing; what is written rests on uncached reads.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::ledger::Handle;
use super::{Controller, taint};
use crate::api::ledger::Ledger;
use crate::kubernetes::{Error, resources};
use crate::observe::node::Node;
use crate::observe::pacemaker;
use crate::pacemaker::View;
use crate::plan::{NodeFacts, cleanup};

const LOOK_AGAIN: Duration = Duration::from_secs(10);

pub async fn run(controller: Arc<Controller>) {
    let mut changes = controller.cache.local_changes();
    let mut announced = false;
    while !controller.is_stopping() {
        if !announced || is_needed(&controller) {
            match keep_house(&controller, announced).await {
                Ok(()) => announced = true,
                Err(error) if error.is_conflict() => {}
                Err(error) => controller.api_failed("update the ledger", &error),
            }
        }
        let _ = tokio::time::timeout(LOOK_AGAIN, changes.changed()).await;
    }
}

fn is_needed(controller: &Controller) -> bool {
    let Some(ledger) = controller.cache.ledger(&controller.local_site()) else {
        return true;
    };
    let (nodes, mut noted) = (controller.cache.nodes(), ledger.clone());
    note(&mut noted, &nodes, controller.cache.sample().as_ref());
    noted != ledger
        || needs_announcing(controller, &ledger)
        || nodes
            .iter()
            .any(|node| has_stray_taint(controller, node, &ledger))
}

/// `tnr check` learns the controller's flags from the ledger. A replica that can act has the last word.
fn needs_announcing(controller: &Controller, ledger: &Ledger) -> bool {
    ledger.watch_namespaces.is_empty() || (ledger.dry_run && !controller.observer.dry_run)
}

async fn keep_house(controller: &Controller, announced: bool) -> Result<(), Error> {
    let (home, site) = (
        controller.home(),
        controller.observer.sites.get(&controller.local_site()),
    );
    // The ledger comes first, so that its precondition covers the other reads.
    let mut handle = Handle::new(home, site.id.clone());
    handle.read().await?;
    let (nodes, sample) = tokio::join!(
        home.list::<Node>(&resources::NODES, "", ""),
        pacemaker::sample(home, &site)
    );
    let nodes = nodes?;
    let facts: Vec<NodeFacts> = nodes.iter().map(Node::facts).collect();

    let mut ledger = handle.status();
    note(&mut ledger, &facts, sample.view.as_ref().ok());
    // Only once, or two replicas with different flags would take turns for ever.
    if !announced || needs_announcing(controller, &ledger) {
        ledger.dry_run = controller.observer.dry_run;
        ledger
            .watch_namespaces
            .clone_from(&controller.watch_namespaces);
        let trigger = controller.trigger.as_ref();
        ledger.trigger_template = trigger.map(|trigger| trigger.template.clone());
    }
    handle.write(ledger.clone()).await?;
    for (node, _) in nodes
        .iter()
        .zip(&facts)
        .filter(|(_, facts)| has_stray_taint(controller, facts, &ledger))
    {
        taint::remove(home, node).await?;
    }
    Ok(())
}

fn note(ledger: &mut Ledger, nodes: &[NodeFacts], sample: Option<&View>) {
    let now = Timestamp::now();
    if let Some(view) = sample {
        ledger.note_sample(view, now);
    }
    for node in nodes {
        if ledger.nodes.contains_key(&node.name) {
            ledger.note_node(node, now);
        }
    }
    ledger.forget(now, |name| {
        nodes.iter().any(|node| node.name == name)
            || sample.is_some_and(|view| view.node(name).is_some())
    });
}

fn has_stray_taint(controller: &Controller, node: &NodeFacts, ledger: &Ledger) -> bool {
    controller.is_ready()
        && cleanup::taint_is_orphaned(
            node,
            controller
                .cache
                .has_remediation(&controller.local_site(), &node.name),
            ledger,
        )
}
