//! `tnr collect`

use std::env;
use std::path::PathBuf;

use super::connection::Connection;
use super::logging;
use super::node_name::NodeName;
use crate::api::GoDuration;
use crate::host::collect::{
    Collector, EtcdEndpoint, ResourceNames, SampleSource, collect_voters, needs_certificates,
};
use crate::host::presence::tell_systemd;

const EXAMPLES: &str = "\
`tnr host install` sets it up as a service.

Examples:
  # On a Pacemaker node, as root or a member of haclient
  tnr collect --once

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
    #[arg(
        long,
        env = "TNR_KUBELET_RESOURCE",
        value_name = "ID",
        default_value = "kubelet"
    )]
    kubelet_resource: String,

    /// The Pacemaker primitive that runs etcd
    #[arg(
        long,
        env = "TNR_ETCD_RESOURCE",
        value_name = "ID",
        default_value = "etcd"
    )]
    etcd_resource: String,

    /// Also publish the voters of the etcd at this client URL. Not for OpenShift, which does that itself
    #[arg(long, env = "TNR_ETCD_ENDPOINT", value_name = "URL")]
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

    #[command(flatten)]
    node: NodeName,
}

/// Publishes one sample with `--once`, and otherwise samples until the process ends.
pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<()> {
    logging::start(logging::Format::Text);
    let api = connection.site_api(&args.node).await?;
    let client = &api.client;
    let source = match args.input {
        None => SampleSource::CrmMon,
        Some(path) if args.once => SampleSource::File(path),
        Some(path) => SampleSource::RewrittenFile(path),
    };
    let names = ResourceNames {
        kubelet: args.kubelet_resource,
        etcd: args.etcd_resource,
    };
    let etcd = args.etcd_endpoint.map(|url| {
        // `tnr host install` names these for an endpoint that an administrator's flag may have replaced.
        let installed = |name| {
            env::var_os(name)
                .filter(|_| needs_certificates(&url))
                .map(PathBuf::from)
        };
        let installed_pair = installed("TNR_ETCD_CERT").zip(installed("TNR_ETCD_KEY"));
        EtcdEndpoint {
            ca: args.etcd_ca.or(installed("TNR_ETCD_CA")),
            cert_and_key: args.etcd_cert.zip(args.etcd_key).or(installed_pair),
            url,
        }
    });
    let collector = Collector {
        client: client.clone(),
        source,
        names,
    };
    if args.once {
        println!("{}", collector.collect_once().await?);
        if let Some(etcd) = etcd {
            println!("{}", collect_voters(client, &etcd).await?);
        }
        return Ok(());
    }
    tell_systemd()?;
    collector.run(&api, etcd, args.interval.0).await;
    Ok(())
}
