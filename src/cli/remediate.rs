//! `tnr remediate`

use std::io::{self, BufRead, Read, Write};

use anyhow::{Context, anyhow, bail, ensure};

use kube::ResourceExt;
use serde_json::json;

use super::connection::{Connection, SiteOption, user_name};
use super::console::Line;
use super::follow::follow;
use super::{Console, table};
use crate::api::names::{CLUSTER_NAME, REQUESTED_BY, WAIVE_BOOT};
use crate::api::{NamespacedName, TwoNodeRemediation};
use crate::check::{self, Inventory, NodeReport, Supposed};
use crate::clock;
use crate::kubernetes::MetadataExt;
use crate::observe::Observed;
use crate::plan::ledger::waiver;
use crate::plan::{Reason, truncate};
use crate::platform::node_health_check;

const EXAMPLES: &str = "\
Examples:
  # Bring back a node that has failed
  tnr remediate node-b

  # Prove the whole path with one graceful power cycle of a healthy node
  tnr remediate node-b --drill

  # The console shows that the host is not booting, so do not wait for that
  tnr remediate node-b --cluster sites/edge-17 --now

  # The work on a host that was shut down is over, so power it on
  tnr remediate node-b --now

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

    /// For the next attempt, do not wait for the host to boot, and power it on even if it was shut down on purpose. Every other guard still applies
    #[arg(long, conflicts_with = "drill")]
    now: bool,

    #[command(flatten)]
    cluster: SiteOption,

    /// The template to use, in the controller's or the Cluster's namespace [default: power-cycle, else any, else the defaults]
    #[arg(long, value_name = "NAME")]
    template: Option<String>,

    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args, connection: &Connection, console: &mut Console) -> anyhow::Result<()> {
    let observer = connection.observer_for_command().await?;
    let site = args.cluster.site(&observer.namespaces.own);
    let mut inventory = Inventory::read(&observer, site.clone()).await?;
    let (visit, subjects) = inventory.visit(&observer, Some(&args.node)).await?;
    ensure!(
        visit.secret.is_none(),
        "site {} is known from a Secret, so only its own tnr remediates there; run this with the site's context",
        site.ledger
    );
    let subject = subjects.and_then(|mut subjects| subjects.pop());
    let subject = subject.context("no node to remediate")?;
    let target = site.node(&subject.name);
    let node = &target.name;
    let open = inventory.remediation_of(node).cloned();
    if let Some(open) = &open {
        let name = open.namespaced_name();
        ensure!(
            !args.drill,
            "{node} is being remediated by {name}, so it cannot be drilled"
        );
        console.say(&format!(
            "{node} already has remediation {name}. Following it."
        ))?;
        if !args.now {
            return follow(&observer, open.clone(), &target, console).await;
        }
    } else {
        choose_template(&mut inventory, &args)?;
    }

    let supposed = if args.drill {
        Supposed::Drill
    } else {
        Supposed::Failure
    };
    let (report, observed) = check::check_node(&visit, &inventory, &subject, supposed).await?;
    refuse_if_pointless(&report, &args)?;
    let next_attempt = || waiver::next_attempt(&observed.snapshot, &observed.remediation.spec);
    let waived = args.now.then(next_attempt).transpose();
    let waived = waived.map_err(|why| anyhow!("--now cannot help {node}: {why}"))?;
    ask(&report, &args, console).await?;

    let client = &observer.management;
    let user = user_name(client).await;
    let waiver = waived.map(|attempt| waiver::request(attempt, &user, clock::wall()));
    let remediation = match open {
        Some(open) => {
            let patch =
                json!({"metadata": {"uid": open.uid(), "annotations": {WAIVE_BOOT: waiver}}});
            let name = open.namespaced_name();
            let api = client.namespaced::<TwoNodeRemediation>(&name.namespace);
            let patched = api.patch_named(&name.name, patch).await;
            patched.with_context(|| format!("cannot annotate remediation {name}"))?
        }
        None => {
            let mut remediation = new_remediation(&inventory, &observed, node, supposed);
            let annotations = remediation.annotations_mut();
            annotations.insert(REQUESTED_BY.into(), format!("{user}, with tnr remediate"));
            annotations.extend(waiver.map(|value| (WAIVE_BOOT.into(), value)));
            let api = client.namespaced(&site.ledger.namespace);
            let created = api.create(&remediation).await;
            let created = created.context("cannot create the remediation")?;
            let name = created.namespaced_name();
            console.say(&format!("Created remediation {name}."))?;
            created
        }
    };
    follow(&observer, remediation, &target, console).await
}

/// Applies `--template`. Fails if the controller would not act on a new remediation for this site.
fn choose_template(inventory: &mut Inventory, args: &Args) -> anyhow::Result<()> {
    let own = &inventory.purposes.own;
    let namespace = &inventory.site.ledger.namespace.clone();
    match inventory.watches(namespace) {
        None => bail!(
            "the controller has never run in namespace {own}; install it, or pass its namespace with -n"
        ),
        Some(watched) => ensure!(
            watched,
            "the controller does not watch namespace {namespace}; add that to --watch-namespace"
        ),
    }
    ensure!(
        inventory.site.remote || !inventory.purposes.is_fleet(namespace),
        "{namespace} is a fleet's namespace, so it reaches no Node of this cluster; name a site with --cluster"
    );
    if let Some(name) = &args.template {
        ensure!(
            inventory.prefer_template(&NamespacedName::new(namespace, name)),
            "there is no TwoNodeRemediationTemplate {namespace}/{name}"
        );
    }
    Ok(())
}

fn refuse_if_pointless(report: &NodeReport, args: &Args) -> anyhow::Result<()> {
    if let Some(hold) = report.hold(Reason::NodeUnknown) {
        bail!("{}", Line::new(&hold.message));
    }
    ensure!(
        args.drill || !report.healthy,
        "{} looks healthy, so a remediation would do nothing; to rehearse, add --drill",
        report.name
    );
    Ok(())
}

/// Shows what would happen, and fails unless the user agrees.
async fn ask(report: &NodeReport, args: &Args, console: &mut Console) -> anyhow::Result<()> {
    console.say(&table::plan(report))?;
    if args.now && report.hold(Reason::ShutDownOnPurpose).is_some() {
        console
            .say("The host was shut down on purpose. Make sure that nobody is working on it.")?;
    } else if args.now {
        console.say(
            "The next attempt will not wait for the host to boot. A power-off in the midst of a firmware update can ruin the board.",
        )?;
    }
    if args.drill && report.hold(Reason::DryRun).is_some() {
        console.say(
            "The controller runs with --dry-run, so this drill will end without switching anything.",
        )?;
    }
    let action = report.action.unwrap_or("power-cycle the host");
    let node = &report.name;
    console.say(&format!(
        "Once no guard holds {node} back, tnr will {action}."
    ))?;
    // Wait for the answer on another thread, so that the runtime still notices a connection that closes.
    ensure!(
        args.yes || tokio::task::spawn_blocking(confirmed).await??,
        "not confirmed, so nothing was changed (--yes skips the question)"
    );
    Ok(())
}

/// The remediation to create. At a remote site the Machine owns it, which is how the site is found.
fn new_remediation(
    inventory: &Inventory,
    observed: &Observed,
    node: &str,
    supposed: Supposed,
) -> TwoNodeRemediation {
    let site = &inventory.site;
    let machine = if site.remote {
        observed.target.machine.as_ref()
    } else {
        None
    };
    let mut name = machine.map_or(node.into(), |it| it.name_any());
    // A health checker needs the plain name for its own remediation. A drill's record stays after it
    // ends, so it gets another name.
    let usual = NamespacedName::new(&site.ledger.namespace, &name);
    if supposed == Supposed::Drill || inventory.remediation_named(&usual).is_some() {
        let stem = truncate(&name, 200).trim_end_matches(['.', '-']);
        name = format!("{stem}-{}", clock::wall().strftime("%Y%m%d-%H%M%S"));
    }
    let mut remediation = inventory.new_remediation(&name, supposed);
    if let Some(machine) = machine {
        remediation.owner_references_mut().push(machine.as_owner());
        let labels = remediation.labels_mut();
        labels.insert(CLUSTER_NAME.into(), site.ledger.name.clone());
    }
    let annotations = remediation.annotations_mut();
    annotations.insert(node_health_check::NODE_NAME.into(), node.into());
    remediation
}

fn confirmed() -> io::Result<bool> {
    write!(io::stdout(), "Go ahead? [y/N] ")?;
    io::stdout().flush()?;
    let mut answer = String::new();
    io::stdin().lock().take(100).read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
