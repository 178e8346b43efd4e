//! Tries the calls that lie between a failure and its power request, and that a probe would not make
//! anyway. Writes are dry runs, so the API server's admission control has its say too.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use super::checkers::{Checkers, SiteChecker};
use super::pacemaker::{self, PacemakerCluster};
use super::supposed;
use crate::api::{SiteId, TwoNodeRemediation};
use crate::kubernetes::{BoundedApi, Error, KubeClient};
use crate::platform::metal3::BareMetalHost;
use crate::platform::node;

/// Notes in each checker why the controller could not follow it up, if it could not.
pub async fn try_checkers(management: &KubeClient, site: &SiteId, checkers: &mut Checkers) {
    for checker in &mut checkers.all {
        checker.facts.refusal = try_checker(management, site, checker).await.err();
    }
}

async fn try_checker(
    management: &KubeClient,
    site: &SiteId,
    checker: &SiteChecker,
) -> Result<(), String> {
    let (Ok(template), Some(policy)) = (&checker.facts.template, checker.facts.known_policy())
    else {
        return Ok(());
    };
    let api = management.namespaced::<TwoNodeRemediation>(&template.namespace);
    let mut remediation = supposed();
    remediation.spec = policy.clone();
    let name = remediation.name_any();
    unless_refused("list remediations", api.try_list().await)?;
    unless_refused("read a remediation", api.get(&name).await)?;
    let patched = api.dry_run_patch(&name, json!({})).await;
    unless_refused("give a remediation its finalizer", patched)?;
    if checker.object.is_none() {
        let created = api.dry_run_create(&remediation).await;
        unless_refused("create a remediation", created)?;
        let nodes = management.all::<Node>();
        unless_refused("list the Nodes", nodes.try_list().await)?;
    }
    // A remote site's samples are read one by one, and not watched.
    if !site.remote
        && let Ok(resource) = management.discover(pacemaker::KIND).await
    {
        let samples: BoundedApi<PacemakerCluster> = management.foreign(&resource, None);
        unless_refused("list PacemakerClusters", samples.try_list().await)?;
    }
    Ok(())
}

/// Why the controller could not make the writes that come before a power-off of this Node, if it could not.
pub async fn write_obstacle(
    management: &KubeClient,
    site: &KubeClient,
    node: &Node,
    host: Option<&BareMetalHost>,
) -> Option<String> {
    let claimed = node::try_write_record(site, node).await;
    if let Some(error) = claimed.err().filter(is_refusal) {
        return Some(format!(
            "Node {} cannot be patched, so an attempt could not claim it: {error}. Check the rights of tnr.",
            node.name_any()
        ));
    }
    host?.pause_obstacle(management).await
}

fn unless_refused<T>(action: &str, result: Result<T, Error>) -> Result<(), String> {
    match result.err().filter(is_refusal) {
        Some(error) => Err(format!("cannot {action}: {error}")),
        None => Ok(()),
    }
}

/// The server checks the right before it looks for the object, so one that is missing is no refusal.
fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Refused { .. }) && !error.is_outdated()
}
