//! Prints the progress of a remediation until it ends, for `tnr remediate`.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kube::ResourceExt;

use super::Console;
use super::console::Line;
use crate::api::names::DRILL;
use crate::api::{NodeId, PROCESSING, Phase, Status, TwoNodeRemediation};
use crate::clock;
use crate::kubernetes::MetadataExt;
use crate::observe::Observer;
use crate::plan::format_time;
use crate::platform::node;

const POLL: Duration = Duration::from_millis(200);

/// Prints each change until the remediation ends. It polls rather than watches, because the API
/// server goes down in the middle of some attempts.
pub async fn follow(
    observer: &Observer,
    remediation: TwoNodeRemediation,
    target: &NodeId,
    console: &mut Console,
) -> anyhow::Result<()> {
    let client = &observer.management;
    let node = &target.name;
    let name = remediation.namespaced_name();
    let remediations = client.namespaced::<TwoNodeRemediation>(&name.namespace);
    let is_drill = remediation.has_annotation(DRILL);
    let mut said = String::new();
    loop {
        let mut status = Status::default();
        let line = match remediations.get(&name.name).await {
            Ok(Some(found)) if found.uid() == remediation.uid() => {
                status = found.status.unwrap_or_default();
                progress(&status)
            }
            Ok(_) => break,
            Err(error)
                if error.is_forbidden() || error.has_code(http::StatusCode::UNAUTHORIZED) =>
            {
                return Err(error).context("cannot follow the remediation");
            }
            Err(_) => {
                "The API server does not answer, as is usual while Pacemaker fences. Waiting."
                    .into()
            }
        };
        if line != said {
            console.say(&format!("{}  {line}", format_time(clock::wall())))?;
            said = line;
        }
        match status.phase {
            Some(Phase::Recovered) => return Ok(()),
            Some(Phase::Exhausted) if is_drill && status.attempts.unwrap_or(0) == 0 => {
                bail!("the drill has ended without starting, so {node} was not switched")
            }
            Some(Phase::Exhausted) => bail!("{node} has not recovered"),
            _ => tokio::time::sleep(POLL).await,
        }
    }
    ensure!(
        !is_drill,
        "the drill was deleted before it ended; a host that was told to go off is still powered on"
    );
    let site = observer.sites.get(&target.site).connect(client).await;
    let found = async { node::read(&site?, node).await }.await;
    let found = found.map_err(anyhow::Error::msg)?;
    ensure!(
        found.is_some_and(|node| node::facts(&node).is_ready()),
        "the remediation was deleted before {node} recovered; a host that was told to go off is still powered on"
    );
    let line = row(
        Phase::Recovered,
        "The Node is Ready, and the remediation is deleted.",
    );
    console.say(&format!("{}  {line}", format_time(clock::wall())))
}

fn row(phase: Phase, message: &str) -> String {
    format!("{:<12}  {}", phase.to_string(), Line::new(message))
}

/// A status as one line.
fn progress(status: &Status) -> String {
    match (status.phase, status.condition(PROCESSING)) {
        (Some(Phase::Holding), Some(now)) => {
            row(Phase::Holding, &format!("{}: {}", now.reason, now.message))
        }
        (Some(phase), Some(now)) => row(phase, &now.message),
        _ => "Waiting for the controller.".into(),
    }
}
