//! The task that makes remediations from a template, for a cluster that has no health checker.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;

use crate::api::names::REQUESTED_BY;
use crate::api::{Template, TwoNodeRemediationTemplate};
use crate::clock;
use crate::controller::context::Context;
use crate::kubernetes::Error;
use crate::plan::remediation::trigger::{Trigger, TriggerTimer, remediation_name};
use crate::platform::{node, node_health_check};

const TICK: Duration = Duration::from_secs(1);
const TICKS_PER_TEMPLATE_READ: usize = 10;

pub async fn run(context: Arc<Context>, trigger: Trigger) {
    let trigger = &trigger;
    let mut timer = TriggerTimer::new(trigger.after);
    while !context.is_stopping() {
        let template = read_template(&context, trigger).await;
        for _ in 0..TICKS_PER_TEMPLATE_READ {
            if let Some(template) = &template
                && let Err(error) =
                    remediate_due_nodes(&context, trigger, template, &mut timer).await
            {
                context.metrics.api_failed("create a remediation", &error);
            }
            tokio::time::sleep(TICK).await;
        }
    }
}

async fn read_template(context: &Context, trigger: &Trigger) -> Option<Template> {
    let namespace = &context.observer.namespaces.own;
    let name = &trigger.template;
    let templates = context.management().namespaced(namespace);
    let action = "read the trigger's template";
    let found: Option<TwoNodeRemediationTemplate> =
        context.metrics.check(action, templates.get(name).await)?;
    let missing =
        format!("TwoNodeRemediationTemplate {namespace}/{name} does not exist; create it");
    let template = found.map(|it| it.spec.template).ok_or(missing);
    context.metrics.check("run the trigger", template)
}

/// Finds the Nodes that are due in the cache, and reads each and the template again before acting.
async fn remediate_due_nodes(
    context: &Context,
    trigger: &Trigger,
    template: &Template,
    timer: &mut TriggerTimer,
) -> Result<(), Error> {
    let client = context.management();
    let now = clock::wall();
    let mut nodes = context.cache.all_nodes();
    timer.observe(&nodes, &template.spec, now);
    for node in timer.newly_skipped(&nodes, &template.spec) {
        tracing::info!(
            node,
            "the Node is unhealthy, but gets no remediation until its label {}=true is removed",
            node_health_check::EXCLUDE
        );
    }
    nodes.retain(|it| timer.is_due(it, &template.spec, now));
    for cached in &nodes {
        if let Some(all) = context.cache.all_remediations()
            && let Some(name) = remediation_name(&all, &context.cache.local_site(), &cached.name)
            && let Some(fresh) = client.all().get(&cached.name).await?
            && timer.is_due(&node::facts(&fresh), &template.spec, now)
            && let Some(template) = read_template(context, trigger).await
        {
            let node = &cached.name;
            let mut remediation = template.remediation(&name, now);
            let annotations = remediation.annotations_mut();
            annotations.insert(REQUESTED_BY.into(), "the trigger".into());
            if name != *node {
                annotations.insert(node_health_check::NODE_NAME.into(), node.clone());
            }
            let remediations = client.namespaced(&context.observer.namespaces.own);
            match remediations.create(&remediation).await {
                Ok(_) => tracing::info!(
                    node,
                    "created a remediation: the Node has been unhealthy for {}",
                    trigger.after
                ),
                // The other replica was first.
                Err(error) if error.is_conflict() => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}
