//! `tnr check`

use std::process::ExitCode;

use super::connection::{Connection, Output, SiteOption};
use super::table::Detail;
use super::{Console, console, overview, table};
use crate::check::{self, Inventory};

const EXAMPLES: &str = "\
Examples:
  # From inside the pod, which shows whether the pod can reach the BMCs
  kubectl -n two-node-remediation exec deploy/two-node-remediation -- tnr check

  # For a script, which must fail unless everything is covered
  tnr check --strict -o json

  # A site of this hub
  tnr check --cluster sites/edge-17

  # Every site of the kubeconfig, the worst first
  tnr check --all-contexts

It exits with 1 when remediation could not work, and with --strict for any NOT COVERED, a pause or a dry run.";

/// Show which failures of each node would be remediated, how soon, and what is in the way. Sends no power request
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The Node to check [default: the Pacemaker nodes, and any that is being remediated]
    node: Option<String>,

    #[command(flatten)]
    cluster: SiteOption,

    /// Have the controller probe afresh, and also fail for any NOT COVERED, a pause or a dry run
    #[arg(long)]
    strict: bool,

    /// Give one row for each context of the kubeconfig, from what its controller reports. Only a pause or a dry run then needs --strict to fail
    #[arg(long, conflicts_with_all = ["node", "cluster", "context", "verbose"])]
    all_contexts: bool,

    /// Also show each step to the BMCs, the guards that pass, and what this account cannot check
    #[arg(short, long)]
    verbose: bool,

    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
}

pub async fn run(
    args: Args,
    connection: &Connection,
    console: &mut Console,
) -> anyhow::Result<ExitCode> {
    if args.all_contexts {
        return overview::run(args.strict, args.output, connection, console).await;
    }
    let observer = connection.observer_for_command().await?;
    let site = args.cluster.site(&observer.namespaces.own);
    let inventory = Inventory::read(&observer, site).await?;
    let report = check::check(&observer, inventory, args.node.as_deref(), args.strict).await?;
    let text = match args.output {
        Output::Table if args.verbose => table::report(&report, Detail::Everything),
        Output::Table => table::report(&report, Detail::WhatMatters),
        Output::Json => console::json(serde_json::to_value(&report)?) + "\n",
    };
    Ok(console.conclude(&text, report.ok && (report.covered || !args.strict)))
}
