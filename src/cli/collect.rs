//! `tnr collect`

use std::path::PathBuf;

use anyhow::Context;

use crate::api::GoDuration;
use crate::host::collect::{
    Collector, EtcdEndpoint, ResourceNames, SampleSource, collect_voters, repeat,
};
use crate::kubernetes::KubeClient;

const EXAMPLES: &str = "\
Examples:
  # On each Pacemaker node, as root or a member of haclient
  tnr collect --kubeconfig /etc/tnr/collect.kubeconfig

  # Off OpenShift, with etcd's voters
  tnr collect --etcd-endpoint https://127.0.0.1:2379 --etcd-ca ca.crt --etcd-cert client.crt --etcd-key client.key

  # One sample, from a cluster whose resources have other names
  tnr collect --once --kubelet-resource k8s-node --etcd-resource k8s-etcd

  # From another machine
  ssh node-a crm_mon --output-as=xml --inactive --fence-history=3 | tnr collect --once --input /dev/stdin";

/// Publish Pacemaker's state, its fences and etcd's voters, where OpenShift does not
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Pause between samples; keep it well under the remediation's timeouts.stale
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    interval: GoDuration,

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

    /// Also publish the voters of the etcd at this client URL. Not for OpenShift, which does that itself
    #[arg(long, value_name = "URL")]
    etcd_endpoint: Option<String>,

    /// The authority that signed etcd's certificate, as PEM. An https endpoint needs it
    #[arg(long, value_name = "FILE", requires = "etcd_endpoint")]
    etcd_ca: Option<PathBuf>,

    /// The client certificate to show to etcd, as PEM
    #[arg(long, value_name = "FILE", requires_all = ["etcd_endpoint", "etcd_key"])]
    etcd_cert: Option<PathBuf>,

    /// The key of that certificate, as PEM
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
}

/// Publishes one sample with `--once`, and otherwise samples until the process ends.
pub async fn run(args: Args, client: KubeClient) -> anyhow::Result<()> {
    let source = match args.input {
        None => SampleSource::CrmMon,
        Some(path) if args.once => SampleSource::File(path),
        Some(path) => SampleSource::RewrittenFile(path),
    };
    let names = ResourceNames {
        kubelet: args.kubelet_resource,
        etcd: args.etcd_resource,
    };
    let etcd = args.etcd_endpoint.map(|url| EtcdEndpoint {
        url,
        ca: args.etcd_ca,
        cert_and_key: args.etcd_cert.zip(args.etcd_key),
    });
    let collector = Collector {
        client: client.clone(),
        source,
        names,
    };
    if args.once {
        println!("{}", collector.collect_once().await?);
        if let Some(etcd) = etcd {
            println!("{}", collect_voters(&client, &etcd).await?);
        }
        return Ok(());
    }
    // Two loops, so that trouble with etcd never delays a sample.
    let samples = repeat(args.interval.0, async || {
        collector.collect_once().await.context("published nothing")
    });
    let lists = async {
        if let Some(etcd) = etcd {
            repeat(args.interval.0, async || {
                collect_voters(&client, &etcd).await
            })
            .await;
        }
    };
    tokio::join!(samples, lists);
    Ok(())
}
