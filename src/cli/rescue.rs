//! `tnr rescue`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::bail;
use clap::builder::BoolishValueParser;
use tokio::signal::unix::{SignalKind, signal};

use super::connection::Connection;
use super::logging;
use super::node_name::NodeName;
use crate::api::GoDuration;
use crate::host::presence::tell_systemd;
use crate::host::rescue::{Report, Rescue, Settings};
use crate::plan::rescue::RescuePolicy;

const EXAMPLES: &str = "\
`tnr host install` sets it up as a service. It uses an API server only if --kubeconfig is given, and then only
to see pauses and to report.

Examples:
  # What does it see, and would it work? On a Pacemaker node, as root
  tnr rescue --once --dry-run

  # Keep it from acting
  touch /var/lib/tnr/hold";

/// On a host: retry a stalled fence, or power on a peer that stayed off, while the API is down
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where the record is kept across reboots. A file named hold in it stops every action
    #[arg(long, value_name = "DIR", default_value = "/var/lib/tnr")]
    state_dir: PathBuf,

    /// How long the peer must read Off, while this host has no quorum, before it is powered on
    #[arg(
        long,
        env = "TNR_RESCUE_AFTER",
        value_name = "DURATION",
        default_value = "5m"
    )]
    after: GoDuration,

    /// Pause between looks at Pacemaker
    #[arg(long, value_name = "DURATION", default_value = "10s")]
    interval: GoDuration,

    /// Say what would be done, and write and switch nothing
    #[arg(long, env = "TNR_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,

    /// Look once, print the findings and exit, with an error if a rescue could not work
    #[arg(long)]
    once: bool,

    /// The keys of the peer's BMC Secret as files [default: the peer's fence device in the CIB]
    #[arg(long, value_name = "DIR")]
    credentials: Option<PathBuf>,

    #[command(flatten)]
    node: NodeName,
}

/// Runs one round with `--once`, and otherwise until SIGTERM.
pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<()> {
    let open_api = async || connection.site_api(&args.node).await;
    let open_api = connection.names_kubeconfig().then_some(open_api);
    let mut rescue = Rescue::new(Settings {
        state_dir: args.state_dir,
        credentials: args.credentials,
        policy: RescuePolicy {
            after: args.after.0,
            interval: args.interval.0,
        },
        dry_run: args.dry_run,
    })?;
    if args.once {
        let report = rescue.run_once(open_api).await;
        rescue.close().await;
        if args.dry_run {
            writeln!(io::stdout(), "{}", rescue.service_status())?;
        }
        return print(&report);
    }
    logging::start(logging::Format::Text);
    let mut terminate = signal(SignalKind::terminate())?;
    let is_the_service = tell_systemd()?;
    tokio::select! {
        biased;
        _ = terminate.recv() => {}
        () = rescue.run(open_api, is_the_service) => {}
    }
    rescue.close().await;
    Ok(())
}

fn print(report: &Report) -> anyhow::Result<()> {
    if let Some(fault) = &report.fault {
        bail!(fault.clone());
    }
    let mut out = io::stdout();
    writeln!(out, "{}", report.status)?;
    for warning in report.api_problem.iter().chain(&report.warnings) {
        writeln!(out, "warning: {warning}")?;
    }
    let failure = report.failure();
    for (line, is_warning) in report.bmc_lines() {
        if Some(&line) != failure.as_ref() {
            let prefix = if is_warning { "warning: " } else { "" };
            writeln!(out, "{prefix}{line}")?;
        }
    }
    if let Some(action) = &report.action {
        writeln!(out, "{action}")?;
    }
    match failure {
        Some(failure) => bail!(failure),
        None => Ok(()),
    }
}
