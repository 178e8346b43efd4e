//! The command line: one file for each subcommand.

mod check;
mod collect;
mod connection;
mod console;
mod contexts;
mod crds;
mod follow;
mod history;
mod host;
mod kubeconfig;
mod logging;
mod node_name;
mod overview;
mod pause;
mod remediate;
mod rescue;
mod run;
mod table;

use std::io;
use std::process::ExitCode;

use anyhow::bail;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::task::LocalSet;

use self::connection::Connection;
pub use self::connection::Networks;
pub use self::console::Console;
pub use crate::controller::Replica;

const EXAMPLES: &str = "\
Examples:
  # Would remediation work, and why is a node not being power-cycled?
  tnr check

  # What happened last night?
  tnr history

  # Before work on a host, and afterwards
  tnr pause node-b --for 4h
  tnr resume node-b

  # Rehearse with one graceful power cycle of a healthy node
  tnr remediate node-b --drill";

/// Power-cycles a failed node of a two-node Pacemaker cluster through its BMC
#[derive(Parser)]
#[command(name = "tnr", version, propagate_version = true, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    Run(run::Args),
    Check(check::Args),
    History(history::Args),
    Remediate(remediate::Args),
    Pause(pause::PauseArgs),
    Resume(pause::ResumeArgs),
    Collect(collect::Args),
    Rescue(rescue::Args),
    Host(host::Args),
    Crds(crds::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Examples:\n  source <(tnr completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs the command line, and returns the exit status.
pub fn main() -> ExitCode {
    // Exit on any panic. A controller with a dead task would look healthy and do nothing, whereas a
    // restarted one sends any power-on that is owed.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::exit(101);
    }));
    let command = Cli::command().mut_subcommand("run", run::ignore_empty);
    let cli = Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit());
    // kube's TLS uses the process's default provider. This fails only if there is one already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    // One thread is enough, since we mostly wait. A second one would only use more memory.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let mut console = Console::of_process();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = LocalSet::new().block_on(&runtime, dispatch(cli, &mut console));
        // A name look-up that hangs must not keep the process alive.
        runtime.shutdown_background();
        result
    });
    exit_code(result, &mut console)
}

/// Runs a command line inside the caller's process, as tests do. It must be polled in a `LocalSet`.
pub async fn execute(arguments: &[String], networks: Networks, mut console: Console) -> ExitCode {
    let result = async { dispatch(parse(arguments, networks)?, &mut console).await }.await;
    exit_code(result, &mut console)
}

/// Starts `tnr run` inside the caller's process. The caller sets up logging and stops the replica.
pub async fn start_replica(arguments: &[String], networks: Networks) -> anyhow::Result<Replica> {
    let cli = parse(arguments, networks)?;
    let CliCommand::Run(args) = cli.command else {
        bail!("only `tnr run` starts a replica");
    };
    run::start(args, &cli.connection).await
}

fn parse(arguments: &[String], networks: Networks) -> Result<Cli, clap::Error> {
    let mut cli = Cli::try_parse_from(arguments)?;
    cli.connection.networks = networks;
    Ok(cli)
}

fn exit_code(result: anyhow::Result<ExitCode>, console: &mut Console) -> ExitCode {
    let is_broken_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match result {
        Ok(code) => code,
        // The reader has closed the pipe, as with `tnr crds | head`.
        Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            console.warn(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn dispatch(cli: Cli, console: &mut Console) -> anyhow::Result<ExitCode> {
    let connection = cli.connection;
    match cli.command {
        CliCommand::Run(args) => run::run(args, &connection).await?,
        CliCommand::Check(args) => return check::run(args, &connection, console).await,
        CliCommand::History(args) => history::run(args, &connection, console).await?,
        CliCommand::Remediate(args) => remediate::run(args, &connection, console).await?,
        CliCommand::Pause(args) => return pause::pause(args, &connection, console).await,
        CliCommand::Resume(args) => return pause::resume(args, &connection, console).await,
        CliCommand::Collect(args) => collect::run(args, &connection).await?,
        CliCommand::Rescue(args) => rescue::run(args, &connection).await?,
        CliCommand::Host(args) => host::run(args, &connection, console).await?,
        CliCommand::Crds(args) => crds::run(&args)?,
        CliCommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tnr", &mut script);
            console.out.write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
