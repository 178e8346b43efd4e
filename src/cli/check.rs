//! `tnr check`

use std::io::{self, Write};
use std::process::ExitCode;

use super::connection::Connection;
use super::table;
use crate::api::SiteId;
use crate::check::{self, Inventory};

const EXAMPLES: &str = "\
Examples:
  # From inside the pod, which shows whether the pod can reach the BMCs
  kubectl -n two-node-remediation exec deploy/two-node-remediation -- tnr check

  # One node, for a script
  tnr check node-b -o json

  # A site that Cluster API manages
  tnr check --cluster sites/edge-17

It exits with 1 when remediation could not work. A hold that passes by itself is no failure.";

/// Show each guard's verdict, and what would happen if a node failed now. Sends no power request
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The Node to check [default: the Pacemaker nodes, and any that is being remediated]
    node: Option<String>,

    /// Check this Cluster API Cluster instead of the cluster itself. Its namespace defaults to -n
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    cluster: Option<String>,

    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Table,
    Json,
}

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<ExitCode> {
    let observer = connection.observer_for_command().await?;
    let site = match args.cluster.as_deref() {
        None => SiteId::local(&observer.namespace),
        Some(cluster) => match cluster.split_once('/') {
            Some((namespace, name)) => SiteId::remote(namespace, name),
            None => SiteId::remote(&observer.namespace, cluster),
        },
    };
    let inventory = Inventory::read(&observer, site).await?;
    let report = check::check(&observer, inventory, args.node.as_deref()).await?;
    let text = match args.output {
        Output::Table => table::report(&report),
        Output::Json => serde_json::to_string_pretty(&report)? + "\n",
    };
    // The verdict stands even if the reader has left.
    let _ = io::stdout().write_all(text.as_bytes());
    Ok(if report.ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
