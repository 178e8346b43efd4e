//! Makes remediations from a template, for a cluster that has no health checker.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Controller;
use crate::api::GoDuration;
use crate::api::ledger::ObjectRef;
use crate::api::names::NHC_NODE_NAME;
use crate::api::spec;
use crate::kubernetes::{Error, Remediation, Template, resources};
use crate::observe::node::Node;
use crate::plan::trigger::due_at;

const TICK: Duration = Duration::from_secs(1);
const TICKS_PER_READ: usize = 10;

pub struct Trigger {
    pub template: String,
    pub after: GoDuration,
}

pub async fn run(controller: Arc<Controller>) {
    let Some(trigger) = &controller.trigger else {
        return;
    };
    let mut first_seen = HashMap::new();
    while !controller.is_stopping() {
        let template = read_template(&controller, trigger).await;
        for _ in 0..TICKS_PER_READ {
            // Until each remediation's Node is known, a Node may wrongly seem to have none.
            let informed = controller.is_ready()
                && !controller
                    .cache
                    .has_remediation_of_unknown_node(&controller.local_site());
            if let Some(template) = template.as_ref().filter(|_| informed)
                && let Err(error) = look(&controller, trigger, template, &mut first_seen).await
            {
                controller.api_failed("create a remediation", &error);
            }
            tokio::time::sleep(TICK).await;
        }
    }
}

async fn read_template(controller: &Controller, trigger: &Trigger) -> Option<spec::Template> {
    let name = ObjectRef::new(&controller.observer.namespace, &trigger.template);
    match controller
        .home()
        .get::<Template>(&resources::TEMPLATES, &name.namespace, &name.name)
        .await
    {
        Ok(Some(template)) => return Some(template.spec.template),
        Ok(None) => controller.api_failed(
            "run the trigger",
            &format!("TwoNodeRemediationTemplate {name} does not exist; create it"),
        ),
        Err(error) => controller.api_failed("read the trigger's template", &error),
    }
    None
}

async fn look(
    controller: &Controller,
    trigger: &Trigger,
    template: &spec::Template,
    first_seen: &mut HashMap<String, Timestamp>,
) -> Result<(), Error> {
    let now = Timestamp::now();
    let mut nodes = controller.cache.nodes();
    nodes.retain(|node| due_at(node, &template.spec, trigger.after, now).is_some());
    first_seen.retain(|name, _| nodes.iter().any(|node| node.name == *name));
    for node in nodes {
        let since = *first_seen.entry(node.name.clone()).or_insert(now);
        let is_due =
            |node| due_at(node, &template.spec, trigger.after, since).is_some_and(|due| due <= now);
        if !is_due(&node)
            || controller
                .cache
                .has_remediation(&controller.local_site(), &node.name)
        {
            continue;
        }
        let fresh = controller
            .home()
            .get::<Node>(&resources::NODES, "", &node.name)
            .await?
            .map(|node| node.facts());
        if fresh.as_ref().is_some_and(is_due) {
            create(controller, trigger, &node.name).await?;
        }
    }
    Ok(())
}

/// Both replicas choose the same name, so only one of them succeeds.
async fn create(controller: &Controller, trigger: &Trigger, node: &str) -> Result<(), Error> {
    let Some(template) = read_template(controller, trigger).await else {
        return Ok(());
    };
    let namespace = &controller.observer.namespace;
    let mut remediation = Remediation::from_template(&template, node);
    // A finished drill may have the Node's name.
    if controller
        .cache
        .is_name_taken(&ObjectRef::new(namespace, node))
        && !controller
            .cache
            .has_remediation(&controller.local_site(), node)
    {
        remediation["metadata"]["name"] = json!(format!("{node}-failed"));
        remediation["metadata"]["annotations"][NHC_NODE_NAME] = json!(node);
    }
    match controller
        .home()
        .create(&resources::REMEDIATIONS, namespace, &remediation)
        .await
    {
        Ok(IgnoredAny) => tracing::info!(
            node,
            "created a remediation: the Node has been unhealthy for {}",
            trigger.after
        ),
        Err(error) if error.is_conflict() => {}
        Err(error) => return Err(error),
    }
    Ok(())
}
