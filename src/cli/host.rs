//! `tnr host`

use std::path::PathBuf;

use anyhow::{Context, ensure};
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

use super::Console;
use super::connection::Connection;
use super::node_name::NodeName;
use crate::api::GoDuration;
use crate::host::install::{self, Accounts, EtcdSettings, Settings, Target};
use crate::kubernetes::is_object_name;

const EXAMPLES: &str = "\
The chart's hosts.enabled=true runs this on both hosts for you.

Examples:
  # Without the chart's pod: as root on each host, with an administrator's kubeconfig
  tnr host install

  # Take the services off this host again
  tnr host uninstall";

/// On a host: install, upgrade or remove the services tnr-rescue and tnr-collect
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Copy this binary to the host, write the units and their kubeconfigs, and start them. If one does not start, go back to what was there
    Install(Box<InstallArgs>),
    /// Stop and remove the services and the binary. The state directory and your own settings stay
    Uninstall(HostArgs),
    /// Do nothing until SIGTERM. The chart's pod must keep running, and its image has no other program
    #[command(hide = true)]
    Wait,
}

#[derive(clap::Args)]
struct HostArgs {
    /// Where the host's root directory is mounted
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,

    /// Change only the files, and neither start nor stop anything
    #[arg(long)]
    no_start: bool,

    /// Ask no API server. An install then keeps the host's kubeconfigs, and adds no collector
    #[arg(long)]
    offline: bool,

    #[command(flatten)]
    node: NodeName,
}

#[derive(clap::Args)]
struct InstallArgs {
    #[command(flatten)]
    host: HostArgs,

    /// Where the services reach the API while either node is down [default: where this command does]
    #[arg(long, value_name = "URL", value_parser = https_url)]
    api_server: Option<String>,

    /// The --after of tnr rescue
    #[arg(long, value_name = "DURATION")]
    rescue_after: Option<GoDuration>,

    /// Run tnr rescue with --dry-run
    #[arg(long)]
    rescue_dry_run: bool,

    /// This and the following flags are those of tnr collect. Their paths are the host's
    #[arg(long, value_name = "ID", value_parser = plain_word)]
    kubelet_resource: Option<String>,

    /// The Pacemaker primitive that runs etcd
    #[arg(long, value_name = "ID", value_parser = plain_word)]
    etcd_resource: Option<String>,

    /// Also publish the voters of the etcd at this client URL
    #[arg(long, value_name = "URL", value_parser = plain_word)]
    etcd_endpoint: Option<String>,

    /// The authority that signed etcd's certificate
    #[arg(long, value_name = "FILE", requires = "etcd_endpoint", value_parser = full_path)]
    etcd_ca: Option<String>,

    /// The client certificate to show to etcd
    #[arg(long, value_name = "FILE", requires_all = ["etcd_endpoint", "etcd_key"], value_parser = full_path)]
    etcd_cert: Option<String>,

    /// The key of that certificate
    #[arg(long, value_name = "FILE", requires = "etcd_cert", value_parser = full_path)]
    etcd_key: Option<String>,
}

pub async fn run(args: Args, connection: &Connection, console: &mut Console) -> anyhow::Result<()> {
    let lines = match args.command {
        Command::Install(args) => {
            let target = args.host.target(connection, args.api_server.clone()).await;
            install::install(target, &args.settings(connection)?).await?
        }
        Command::Uninstall(host) => install::uninstall(host.target(connection, None).await).await?,
        Command::Wait => {
            signal(SignalKind::terminate())?.recv().await;
            Vec::new()
        }
    };
    lines.iter().try_for_each(|line| console.say(line))
}

impl HostArgs {
    async fn target(&self, connection: &Connection, server: Option<String>) -> Target {
        let accounts = async {
            let api = connection.site_api(&self.node).await?;
            let own_server = connection.config().await?.cluster_url.to_string();
            let server = server.unwrap_or(own_server);
            anyhow::Ok(Accounts { api, server })
        };
        Target {
            root: self.root.clone(),
            no_start: self.no_start,
            accounts: match self.offline {
                true => None,
                false => Some(
                    accounts
                        .await
                        .context("unless --offline is given, this needs the cluster"),
                ),
            },
        }
    }
}

impl InstallArgs {
    fn settings(self, connection: &Connection) -> anyhow::Result<Settings> {
        let node = self.host.node.get()?;
        ensure!(
            is_object_name(&node),
            "{node:?} cannot be the name of a Node; pass --node-name"
        );
        let files = [
            ("ca", self.etcd_ca),
            ("cert", self.etcd_cert),
            ("key", self.etcd_key),
        ];
        let files = files
            .into_iter()
            .filter_map(|(what, path)| Some((what, path?)));
        Ok(Settings {
            namespace: connection.namespace.clone(),
            node,
            rescue_after: self.rescue_after,
            rescue_dry_run: self.rescue_dry_run,
            kubelet_resource: self.kubelet_resource,
            etcd_resource: self.etcd_resource,
            etcd: self.etcd_endpoint.map(|endpoint| EtcdSettings {
                endpoint,
                files: files.collect(),
            }),
        })
    }
}

/// A value that systemd takes as it is.
fn plain_word(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+:/[]".contains(c);
    let word = Some(text.trim()).filter(|it| !it.is_empty() && it.chars().all(is_plain));
    word.map(String::from)
        .ok_or("it goes into a unit file, so it may have only letters, digits and . _ - + : / [ ]")
}

fn full_path(text: &str) -> Result<String, &'static str> {
    let path = Some(plain_word(text)?).filter(|it| it.starts_with('/'));
    path.ok_or("give the whole path on the host, beginning with /")
}

/// The services' tokens must not travel in the clear.
fn https_url(text: &str) -> Result<String, &'static str> {
    let is_fit =
        |it: &Url| it.scheme() == "https" && it.username().is_empty() && it.password().is_none();
    let url = Url::parse(text).ok().filter(is_fit);
    url.map(String::from)
        .ok_or("give a URL such as https://192.0.2.5:6443")
}
