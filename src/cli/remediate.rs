//! `tnr remediate`

use std::io::{self, BufRead, Read, Write};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::connection::{self, Connection};
use super::table;
use crate::api::ledger::ObjectRef;
use crate::api::names::{DRILL, NHC_NODE_NAME};
use crate::api::status::{PROCESSING, Phase};
use crate::check::{self as inspect, Scope};
use crate::kubernetes::{Kube, Remediation, resources};
use crate::observe::site::SiteId;
use crate::observe::{Observer, node};
use crate::plan::{Reason, clock};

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
    let observer = connection.observer(None, false).await?;
    connection::require_crds(&observer.home)
        .await?
        .context("cannot ask the cluster")?;
    let mut scope = Scope::read(&observer, SiteId::local(&observer.namespace)).await?;
    let remediation = match scope.remediation_of(&args.node) {
        Some(open) if args.drill => bail!(
            "{} is being remediated by {}, so it cannot be drilled",
            args.node,
            open.metadata.reference()
        ),
        Some(open) => {
            say(&format!(
                "{} already has remediation {}. Following it.",
                args.node,
                open.metadata.reference()
            ))?;
            open.clone()
        }
        None => create(&observer, &mut scope, &args).await?,
    };
    follow(&observer.home, remediation, &args.node).await
}

async fn create(
    observer: &Observer,
    scope: &mut Scope,
    args: &Args,
) -> anyhow::Result<Remediation> {
    let (namespace, node) = (&observer.namespace, &args.node);
    match scope.watches(namespace) {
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
            scope.prefer_template(Some(ObjectRef::new(namespace, name))),
            "there is no TwoNodeRemediationTemplate {namespace}/{name}"
        );
    }
    let subject = scope
        .subjects(observer, Some(node))
        .await?
        .pop()
        .context("no node to remediate")?;
    let report = inspect::inspect_node(observer, scope, subject, args.drill).await?;
    if let Some(why) = report
        .guards
        .iter()
        .find(|guard| guard.name == Reason::NodeUnknown.to_string())
        .and_then(|guard| guard.message.as_ref())
    {
        bail!("{why}");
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
    let template = scope
        .template()
        .map(|template| template.spec.template.clone())
        .unwrap_or_default();
    let taken = scope.has_remediation_named(&ObjectRef::new(namespace, node));
    let mut remediation =
        Remediation::from_template(&template, if args.drill || taken { &name } else { node });
    remediation["metadata"]["annotations"][NHC_NODE_NAME] = json!(node);
    if args.drill {
        remediation["metadata"]["annotations"][DRILL] = json!("true");
    }
    let created: Remediation = observer
        .home
        .create(&resources::REMEDIATIONS, namespace, &remediation)
        .await
        .context("cannot create the remediation")?;
    say(&format!(
        "Created remediation {}.",
        created.metadata.reference()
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

/// Polls, because the API goes away in the middle of some attempts.
async fn follow(home: &Kube, remediation: Remediation, node: &str) -> anyhow::Result<()> {
    let (meta, mut said) = (remediation.metadata, String::new());
    loop {
        let (line, phase) = match home
            .get::<Remediation>(&resources::REMEDIATIONS, &meta.namespace, &meta.name)
            .await
        {
            Ok(Some(Remediation {
                metadata, status, ..
            })) if metadata.uid == meta.uid => match (status.phase, status.condition(PROCESSING)) {
                (Some(phase @ Phase::Holding), Some(now)) => (
                    format!("{phase:<12}  {}: {}", now.reason, now.message),
                    Some(phase),
                ),
                (Some(phase), Some(now)) => (format!("{phase:<12}  {}", now.message), Some(phase)),
                _ => ("Waiting for the controller.".into(), None),
            },
            Ok(_) => break,
            Err(error)
                if error.is_forbidden() || error.has_code(http::StatusCode::UNAUTHORIZED) =>
            {
                return Err(error).context("cannot follow the remediation");
            }
            Err(_) => (
                "The API server does not answer, as is usual while Pacemaker fences. Waiting."
                    .into(),
                None,
            ),
        };
        if line != said {
            say(&format!("{}  {line}", clock(Timestamp::now())))?;
            said = line;
        }
        match phase {
            Some(Phase::Recovered) => return Ok(()),
            Some(Phase::Exhausted) => bail!("{node} has not recovered"),
            _ => tokio::time::sleep(POLL).await,
        }
    }
    ensure!(
        !meta.has(DRILL),
        "the drill was deleted before it ended; a host that was told to go off is still powered on"
    );
    let ready = node::read(home, node)
        .await
        .map_err(anyhow::Error::msg)?
        .is_some_and(|node| node.facts().is_ready());
    ensure!(
        ready,
        "the remediation was deleted before {node} recovered; a host that was told to go off is still powered on"
    );
    say(&format!(
        "{}  {:<12}  The Node is Ready, and the remediation is deleted.",
        clock(Timestamp::now()),
        Phase::Recovered
    ))
}

/// Unlike a listing that is cut short, this must not count as a success.
fn say(line: &str) -> anyhow::Result<()> {
    writeln!(io::stdout(), "{line}").map_err(|error| anyhow!("cannot write the output: {error}"))
}
