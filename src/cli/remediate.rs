//! `tnr remediate`

use std::io::{self, BufRead, Read, Write};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use kube::ResourceExt;

use super::connection::Connection;
use super::table;
use crate::api::ledger::NamespacedName;
use crate::api::names::DRILL;
use crate::api::status::{PROCESSING, Phase, Status};
use crate::api::{SiteId, TwoNodeRemediation};
use crate::check::{self, Inventory, Supposed};
use crate::kubernetes::{KubeClient, MetadataExt};
use crate::observe::Observer;
use crate::plan::{Reason, format_time};
use crate::platform::{node, node_health_check};

const POLL: Duration = Duration::from_millis(200);

const EXAMPLES: &str = "\
Examples:
  # Bring back a node that has failed
  tnr remediate node-b

  # Prove the whole path with one graceful power cycle of a healthy node
  tnr remediate node-b --drill

Ctrl-C only stops following: the controller goes on. It exits with 1 unless the node recovers.";

/// Create a remediation for a node, and follow it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The Node's name
    node: String,

    /// Shut a healthy node down gracefully and power it on again, once
    #[arg(long)]
    drill: bool,

    /// The template to use, in the controller's namespace [default: power-cycle, else any, else the defaults]
    #[arg(long, value_name = "NAME")]
    template: Option<String>,

    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<()> {
    let observer = connection.observer_for_command().await?;
    let mut inventory = Inventory::read(&observer, SiteId::local(&observer.namespace)).await?;
    let node = &args.node;
    let remediation = match inventory.remediation_of(node) {
        Some(open) => {
            let name = open.namespaced_name();
            ensure!(
                !args.drill,
                "{node} is being remediated by {name}, so it cannot be drilled"
            );
            say(&format!(
                "{node} already has remediation {name}. Following it."
            ))?;
            open.clone()
        }
        None => create(&observer, &mut inventory, &args).await?,
    };
    follow(&observer.management, remediation, node).await
}

/// Shows what would happen, asks, and creates the remediation.
async fn create(
    observer: &Observer,
    inventory: &mut Inventory,
    args: &Args,
) -> anyhow::Result<TwoNodeRemediation> {
    let namespace = &observer.namespace;
    let node = &args.node;
    match inventory.watches(namespace) {
        None => bail!(
            "the controller has never run in namespace {namespace}; install it, or pass its namespace with -n"
        ),
        Some(watched) => ensure!(
            watched,
            "the controller does not watch its own namespace; add {namespace} to --watch-namespace"
        ),
    }
    if let Some(name) = &args.template {
        ensure!(
            inventory.prefer_template(&NamespacedName::new(namespace, name)),
            "there is no TwoNodeRemediationTemplate {namespace}/{name}"
        );
    }
    let subject = inventory.subjects(observer, Some(node)).await?.pop();
    let subject = subject.context("no node to remediate")?;
    let supposed = if args.drill {
        Supposed::Drill
    } else {
        Supposed::Failure
    };
    let report = check::check_node(observer, inventory, subject, supposed).await?;
    let mut holds = report.guards.iter().filter_map(|it| it.verdict.hold());
    if let Some(hold) = holds.find(|hold| hold.reason == Reason::NodeUnknown) {
        bail!("{}", hold.message);
    }
    ensure!(
        args.drill || !report.healthy,
        "{node} looks healthy, so a remediation would do nothing; to rehearse, add --drill"
    );
    say(&table::plan(&report))?;
    say(&format!(
        "Once no guard holds, tnr will {}.",
        report.action.unwrap_or("power-cycle the host")
    ))?;
    // On another thread, so that a connection which closes meanwhile is noticed.
    ensure!(
        args.yes || tokio::task::spawn_blocking(confirmed).await??,
        "not confirmed, so nothing was created (--yes skips the question)"
    );

    // The Node's own name is left for a health checker, as a drill is kept.
    let name = format!(
        "{}-{}",
        node[..node.floor_char_boundary(200)].trim_end_matches(['.', '-']),
        Timestamp::now().strftime("%Y%m%d-%H%M%S")
    );
    let own_name = NamespacedName::new(namespace, node);
    let is_taken = inventory.remediation_named(&own_name).is_some();
    let template = inventory.template().map(|it| it.spec.template.clone());
    let name = if args.drill || is_taken { &name } else { node };
    let mut remediation = template.unwrap_or_default().remediation(name);
    let annotations = remediation.annotations_mut();
    annotations.insert(node_health_check::NODE_NAME.into(), node.clone());
    if args.drill {
        annotations.insert(DRILL.into(), "true".into());
    }
    let remediations = observer.management.namespaced(namespace);
    let created = remediations.create(&remediation).await;
    let created = created.context("cannot create the remediation")?;
    say(&format!(
        "Created remediation {}.",
        created.namespaced_name()
    ))?;
    Ok(created)
}

fn confirmed() -> io::Result<bool> {
    write!(io::stdout(), "Go ahead? [y/N] ")?;
    io::stdout().flush()?;
    let mut answer = String::new();
    io::stdin().lock().take(100).read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Prints each change until the remediation ends. It polls, because the API goes away in the middle
/// of some attempts.
async fn follow(
    client: &KubeClient,
    remediation: TwoNodeRemediation,
    node: &str,
) -> anyhow::Result<()> {
    let name = remediation.namespaced_name();
    let remediations = client.namespaced::<TwoNodeRemediation>(&name.namespace);
    let mut said = String::new();
    loop {
        let mut phase = None;
        let line = match remediations.get(&name.name).await {
            Ok(Some(found)) if found.uid() == remediation.uid() => {
                let status = found.status.unwrap_or_default();
                phase = status.phase;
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
            say(&format!("{}  {line}", format_time(Timestamp::now())))?;
            said = line;
        }
        match phase {
            Some(Phase::Recovered) => return Ok(()),
            Some(Phase::Exhausted) => bail!("{node} has not recovered"),
            _ => tokio::time::sleep(POLL).await,
        }
    }
    ensure!(
        !remediation.has_annotation(DRILL),
        "the drill was deleted before it ended; a host that was told to go off is still powered on"
    );
    let found = node::read(client, node).await.map_err(anyhow::Error::msg)?;
    ensure!(
        found.is_some_and(|node| node::facts(&node).is_ready()),
        "the remediation was deleted before {node} recovered; a host that was told to go off is still powered on"
    );
    say(&format!(
        "{}  {:<12}  The Node is Ready, and the remediation is deleted.",
        format_time(Timestamp::now()),
        Phase::Recovered
    ))
}

/// A status as one line.
fn progress(status: &Status) -> String {
    match (status.phase, status.condition(PROCESSING)) {
        (Some(phase @ Phase::Holding), Some(now)) => {
            format!("{phase:<12}  {}: {}", now.reason, now.message)
        }
        (Some(phase), Some(now)) => format!("{phase:<12}  {}", now.message),
        _ => "Waiting for the controller.".into(),
    }
}

/// Prints a line. A closed pipe is an error here, since the remediation's outcome would be unknown.
fn say(line: &str) -> anyhow::Result<()> {
    writeln!(io::stdout(), "{line}").map_err(|error| anyhow!("cannot write the output: {error}"))
}
