//! `tnr collect`

use std::path::PathBuf;
use std::time::Duration;

use jiff::SignedDuration;

use crate::host::collect::{Collector, ResourceNames, SampleSource};

const EXAMPLES: &str = "\
Examples:
  # On each Pacemaker node, as root or a member of haclient
  tnr collect --kubeconfig /etc/tnr/collect.kubeconfig

  # One sample, from a cluster whose resources have other names
  tnr collect --once --kubelet-resource k8s-node --etcd-resource k8s-etcd

  # From another machine
  ssh node-a crm_mon --output-as=xml --inactive --fence-history=3 | tnr collect --once --input /dev/stdin";

/// Publish PacemakerCluster and fence Events from crm_mon, where OpenShift does not
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Pause between samples; keep it well under the remediation's timeouts.stale
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_interval)]
    interval: Duration,

    /// Take one sample and exit, with an error if it cannot be read or written
    #[arg(long)]
    once: bool,

    /// Read crm_mon's XML from this file. With --once it counts as current; without, it is as old as its last write
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// The Pacemaker primitive that runs the kubelet
    #[arg(long, value_name = "ID", default_value = "kubelet")]
    kubelet_resource: String,

    /// The Pacemaker primitive that runs etcd
    #[arg(long, value_name = "ID", default_value = "etcd")]
    etcd_resource: String,
}

/// Publishes one sample with `--once`, and otherwise samples until the process ends.
pub async fn run(args: Args, client: kube::Client) -> anyhow::Result<()> {
    let source = match args.input {
        None => SampleSource::CrmMon,
        Some(path) if args.once => SampleSource::File(path),
        Some(path) => SampleSource::RewrittenFile(path),
    };
    let names = ResourceNames {
        kubelet: args.kubelet_resource,
        etcd: args.etcd_resource,
    };
    let collector = Collector::new(client, source, names);
    if args.once {
        println!("{}", collector.collect_once().await?);
    } else {
        collector.run(args.interval).await;
    }
    Ok(())
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    match text.parse::<SignedDuration>() {
        Ok(duration) if duration.as_secs() >= 1 => Ok(duration.unsigned_abs()),
        _ => Err("give 1s or more, such as 30s or 1m"),
    }
}
