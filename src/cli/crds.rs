//! `tnr crds`

use std::io::{self, Write};

use crate::{api, pacemaker};

const EXAMPLES: &str = "\
Examples:
  tnr crds | kubectl apply --server-side -f -

  # Only where `tnr collect` runs: OpenShift 4.22 and later have their own
  tnr crds --pacemaker | kubectl create -f -";

/// Print the CustomResourceDefinitions
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print the PacemakerCluster CRD that `tnr collect` needs, instead of ours
    #[arg(long)]
    pacemaker: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let text = if args.pacemaker {
        pacemaker::CRD
    } else {
        api::CRDS
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}
