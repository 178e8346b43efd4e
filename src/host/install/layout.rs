//! Which files a host gets, and what is in them.
//!
//! The settings reach the services as environment variables, in a drop-in that sorts first. So a flag in
//! `/etc/tnr/*.env` and a drop-in of the administrator's both win, even one that replaces `ExecStart`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use aws_lc_rs::digest::{Context, SHA256};

use super::change::{Change, Content};
use super::machine_config::MachineConfig;
use super::system::UNITS;
use crate::api::{GoDuration, Service};
use crate::host::collect::needs_certificates;
use crate::host::file::read_bounded;

/// On RHCOS `/usr` is read-only, but `/usr/local` leads to `/var/usrlocal`. SELinux lets systemd start a
/// program only from a directory named `bin`.
pub const BINARY: &str = "/usr/local/bin/tnr";

const SETTINGS: &str = "/etc/tnr";

/// The flags of `tnr host install` that the services get. Every text is fit for a unit file as it is.
pub struct Settings {
    pub namespace: String,
    pub node: String,
    pub rescue_after: Option<GoDuration>,
    pub rescue_dry_run: bool,
    pub kubelet_resource: Option<String>,
    pub etcd_resource: Option<String>,
    pub etcd: Option<EtcdSettings>,
}

/// How the collector reaches etcd.
pub struct EtcdSettings {
    pub endpoint: String,
    /// The paths on the host, each with what it is: `ca`, `cert` or `key`.
    pub files: Vec<(&'static str, String)>,
}

/// All that the files are made from.
pub struct Installation<'a> {
    pub binary: Vec<u8>,
    /// The number of the group `haclient`.
    pub group: u32,
    pub machine_config: MachineConfig,
    pub settings: &'a Settings,
    /// Each with its kubeconfig, or `None` to keep whatever the host has.
    pub services: Vec<(Service, Option<Vec<u8>>)>,
}

/// One service as it should run.
pub struct Setup {
    pub service: Service,
    /// An environment variable with a digest of all its files. A process that has it is up to date.
    pub mark: String,
}

impl Installation<'_> {
    /// The change that installs the services, and removes the `unwanted` ones.
    pub fn change(&self, unwanted: &[Service]) -> Result<(Change, Vec<Setup>)> {
        let mut binary_digest = Context::new(&SHA256);
        binary_digest.update(&self.binary);
        let mut files = vec![(BINARY.into(), root_file(self.binary.clone(), 0o755))];
        let mut setups = Vec::new();
        for (service, kubeconfig) in &self.services {
            let (service, unit) = (*service, unit_text(*service));
            let mut drop_in = "# Written by `tnr host install`, which replaces it. Put settings of your own in another file.\n".to_owned();
            if let Some(bytes) = kubeconfig.clone() {
                // `tnr rescue` opens the file itself, so that it starts even if the file is gone.
                let (mode, group) = match service {
                    Service::Rescue => (0o640, self.group),
                    Service::Collect => (0o600, 0),
                };
                files.push((
                    kubeconfig_path(service),
                    Content::File { bytes, mode, group },
                ));
            }
            // To change a file that a MachineConfig names would degrade the node. A drop-in does not.
            let is_in_machine_config = self.machine_config.names(&unit_path(service));
            if is_in_machine_config {
                drop_in += &format!("[Service]\nExecStart=\n\n{unit}\n");
            } else {
                files.push((unit_path(service), root_file(unit.into(), 0o644)));
            }
            drop_in += &self.settings_of(service, kubeconfig.is_some());

            let mut digest = binary_digest.clone();
            digest.update(unit.as_bytes());
            digest.update(drop_in.as_bytes());
            digest.update(kubeconfig.as_deref().unwrap_or_default());
            for (_, path) in self.etcd_files(service) {
                digest.update(&read_bounded(Path::new(path)).unwrap_or_default());
            }
            let mark = format!("TNR_INSTALLATION={}", hex::encode(digest.finish()));
            drop_in += &format!("Environment={mark}\n");
            files.push((drop_in_path(service), root_file(drop_in.into(), 0o644)));
            if !is_in_machine_config {
                files.push((link_path(service), Content::Link(unit_path(service))));
            }
            setups.push(Setup { service, mark });
        }
        files.extend(unwanted.iter().copied().flat_map(removal_of));
        let change = Change(files);
        self.machine_config.refuse_drift(&change)?;
        Ok((change, setups))
    }

    /// The files that systemd copies for a service when it starts that.
    fn etcd_files(&self, service: Service) -> impl Iterator<Item = &(&'static str, String)> {
        let etcd = self.settings.etcd.iter();
        let used =
            etcd.filter(move |it| service == Service::Collect && needs_certificates(&it.endpoint));
        used.flat_map(|it| &it.files)
    }

    /// The part of a service's drop-in that has its settings.
    fn settings_of(&self, service: Service, gets_kubeconfig: bool) -> String {
        let settings = self.settings;
        let mut text = "[Service]\nType=notify\n".to_owned();
        let mut variables = vec![
            ("POD_NAMESPACE".to_owned(), Some(settings.namespace.clone())),
            ("NODE_NAME".into(), Some(settings.node.clone())),
        ];
        let mut set = |name: &str, value| variables.push((format!("TNR_{name}"), value));
        match service {
            Service::Rescue => {
                let path =
                    Some(kubeconfig_path(service)).filter(|it| gets_kubeconfig || it.exists());
                set("KUBECONFIG", path.map(|it| it.display().to_string()));
                set(
                    "RESCUE_AFTER",
                    settings.rescue_after.map(|it| it.to_string()),
                );
                set("DRY_RUN", settings.rescue_dry_run.then(|| "true".into()));
            }
            Service::Collect => {
                set("KUBELET_RESOURCE", settings.kubelet_resource.clone());
                set("ETCD_RESOURCE", settings.etcd_resource.clone());
                set(
                    "ETCD_ENDPOINT",
                    settings.etcd.as_ref().map(|it| it.endpoint.clone()),
                );
                if self.etcd_files(service).next().is_some() {
                    text += "# Only a restart brings renewed certificates.\nRuntimeMaxSec=1d\n";
                }
                for (what, path) in self.etcd_files(service) {
                    // With the default, a missing file costs only the voters, and the unit still starts.
                    text += &format!(
                        "LoadCredential=etcd-{what}:{path}\nSetCredential=etcd-{what}:missing\n"
                    );
                    let copy = format!("/run/credentials/tnr-collect.service/etcd-{what}");
                    set(&format!("ETCD_{}", what.to_uppercase()), Some(copy));
                }
            }
        }
        for (name, value) in variables {
            text.extend(value.map(|value| format!("Environment={name}={value}\n")));
        }
        text
    }

    /// What the installed services will lack.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if !kubeconfig_path(Service::Rescue).exists() {
            warnings.push("Warning: tnr-rescue has no account, so it sees no pause and reports nothing. Run this again without --offline.".into());
        }
        for (what, path) in self
            .services
            .iter()
            .flat_map(|(it, _)| self.etcd_files(*it))
        {
            if !Path::new(path).exists() {
                warnings.push(format!("Warning: there is no {path}, so etcd's voters are not published. Correct --etcd-{what}, which is the chart's hosts.etcd.{what}."));
            }
        }
        warnings
    }
}

/// The change that removes both services and the binary.
pub fn removal() -> Change {
    let files = Service::ALL.into_iter().flat_map(removal_of);
    Change(files.chain([(BINARY.into(), Content::Nothing)]).collect())
}

fn removal_of(service: Service) -> [(PathBuf, Content); 4] {
    [link_path, drop_in_path, unit_path, kubeconfig_path]
        .map(|path| (path(service), Content::Nothing))
}

/// The directories that go when they are empty.
pub fn own_directories() -> impl Iterator<Item = PathBuf> {
    let drop_ins = Service::ALL.into_iter().map(drop_in_directory);
    drop_ins.chain([SETTINGS.into()])
}

/// Fails if `tnr rescue` could not reach its kubeconfig. To open the directory here might expose
/// passwords that somebody keeps in it.
pub fn require_open_settings(haclient: u32) -> Result<()> {
    let is_open =
        |it: fs::Metadata| it.mode() & if it.gid() == haclient { 0o010 } else { 0o001 } != 0;
    ensure!(
        fs::metadata(SETTINGS).ok().is_none_or(is_open),
        "tnr-rescue may not enter {SETTINGS}, where its kubeconfig is to be; see that no password there is readable by all, and run `chmod a+x {SETTINGS}`"
    );
    Ok(())
}

pub fn has_unit(service: Service) -> bool {
    unit_path(service).exists()
}

pub fn is_enabled(service: Service) -> bool {
    link_path(service).exists()
}

pub fn is_masked(service: Service) -> bool {
    fs::read_link(unit_path(service)).is_ok_and(|it| it == Path::new("/dev/null"))
}

pub fn unit_path(service: Service) -> PathBuf {
    format!("{UNITS}/tnr-{service}.service").into()
}

fn drop_in_directory(service: Service) -> PathBuf {
    unit_path(service).with_added_extension("d")
}

fn drop_in_path(service: Service) -> PathBuf {
    drop_in_directory(service).join("00-tnr-host-install.conf")
}

/// The link that `systemctl enable` would make.
fn link_path(service: Service) -> PathBuf {
    format!("{UNITS}/multi-user.target.wants/tnr-{service}.service").into()
}

fn kubeconfig_path(service: Service) -> PathBuf {
    format!("{SETTINGS}/{service}.kubeconfig").into()
}

fn unit_text(service: Service) -> &'static str {
    match service {
        Service::Rescue => include_str!("../../../deploy/rescue/tnr-rescue.service"),
        Service::Collect => include_str!("../../../deploy/collect/tnr-collect.service"),
    }
}

fn root_file(bytes: Vec<u8>, mode: u32) -> Content {
    let group = 0;
    Content::File { bytes, mode, group }
}
