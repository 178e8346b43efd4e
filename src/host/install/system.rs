//! The host's own programs: systemd, `getent` and `restorecon`.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::chroot;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use crate::api::Service;
use crate::text::Message;

/// Where an administrator's units are.
pub const UNITS: &str = "/etc/systemd/system";

/// By default systemd gives a service 90 s to stop, and as long to start.
const DEADLINE: Duration = Duration::from_secs(200);
/// A service counts as started if it still runs this long after it has said that it is ready.
const TRIAL: Duration = Duration::from_secs(3);
/// systemd's own. The image's `PATH` has only `/usr/bin`.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// `ENOEXEC`, for which the standard library has no `ErrorKind`.
const WRONG_FORMAT: i32 = 8;

/// The host, which only one `tnr host` at a time may work on.
pub struct System {
    /// The services are to be started and stopped.
    pub is_live: bool,
    _lock: File,
}

impl System {
    /// Makes `root` the root directory of this whole process. Links, groups and programs are then the host's.
    pub async fn enter(root: &Path, is_live: bool) -> Result<Self> {
        let entered = chroot(root).and_then(|()| std::env::set_current_dir("/"));
        entered.map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => {
                anyhow!("only root may change the host; run this with sudo")
            }
            _ => anyhow!(
                "cannot use {} as the host: {error}; correct --root",
                root.display()
            ),
        })?;
        let no_systemd = "the host has no systemd; start `tnr rescue` with its own service manager";
        require("systemctl", &["--version"], no_systemd).await?;
        ensure!(
            !is_live || Path::new("/run/systemd/system").is_dir(),
            "systemd is not running on the host; to change only its files, pass --no-start"
        );
        let lock = File::open(UNITS).with_context(|| format!("{no_systemd}: {UNITS}"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another tnr host is changing this host; try again when it has finished")
            }
            locked => locked.context("cannot lock the host")?,
        }
        Ok(Self {
            is_live,
            _lock: lock,
        })
    }
}

pub async fn require_pacemaker() -> Result<()> {
    let cure = "the host has no Pacemaker; install it and its command-line tools, or choose the nodes that have it";
    require("crm_mon", &["--version"], cure).await
}

/// The number of the group `haclient`. On RHCOS it need not be in `/etc/group`.
pub async fn haclient() -> Result<u32> {
    let entry = run("getent", &["group", "haclient"]).await.ok();
    let number = entry.and_then(|it| it.split(':').nth(2)?.parse().ok());
    number.context("the host has no group haclient, whose members Pacemaker answers; install Pacemaker from its distribution's packages")
}

/// Runs a new binary before it replaces one that works.
pub async fn try_binary(path: &Path) -> Result<()> {
    let architecture = std::env::consts::ARCH;
    let ran = run(&path.to_string_lossy(), &["--version"]).await;
    ran.map(drop).map_err(|error| {
        anyhow!("this tnr, which is built for {architecture}, does not run on the host: {error:#}; use a release for the host's architecture, which needs glibc 2.34")
    })
}

/// Gives the files their SELinux labels, if the host has SELinux.
pub async fn restore_labels(files: impl Iterator<Item = &Path>) -> Result<()> {
    let files = Vec::from_iter(files.filter_map(Path::to_str));
    if !files.is_empty() && Path::new("/sys/fs/selinux/enforce").exists() {
        let labelled = run("restorecon", &files).await;
        labelled.context("cannot set the SELinux labels; see that policycoreutils is installed")?;
    }
    Ok(())
}

/// From here on, a pod's eviction or a lost terminal no longer ends the process half way.
pub fn finish_despite_signals() -> Result<()> {
    for kind in [
        SignalKind::terminate(),
        SignalKind::hangup(),
        SignalKind::interrupt(),
    ] {
        // The handler stays when its stream is dropped.
        drop(signal(kind)?);
    }
    Ok(())
}

pub async fn reload() -> Result<()> {
    run("systemctl", &["daemon-reload"]).await.map(drop)
}

async fn property(service: Service, name: &str) -> Result<String> {
    let arguments = ["show", "--value", "--property", name, &unit(service)];
    run("systemctl", &arguments).await
}

/// The service's process, if it has one.
pub async fn main_process(service: Service) -> Result<Option<u32>> {
    let number = property(service, "MainPID").await?.parse().ok();
    Ok(number.filter(|it| *it != 0))
}

/// Whether a process has this `NAME=VALUE` in its environment.
pub fn was_started_with(process: u32, variable: &str) -> bool {
    let environment = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
    let mut variables = environment.split(|byte| *byte == 0);
    variables.any(|it| it == variable.as_bytes())
}

pub async fn stop(service: Service) -> Result<()> {
    // systemd refuses to stop a unit that it does not know.
    if property(service, "ActiveState").await? != "inactive" {
        run("systemctl", &["stop", &unit(service)]).await?;
    }
    Ok(())
}

/// Fails unless the service starts and keeps running.
pub async fn restart(service: Service) -> Result<()> {
    let unit = unit(service);
    if run("systemctl", &["restart", &unit]).await.is_ok() {
        let started = main_process(service).await?;
        sleep(TRIAL).await;
        if started.is_some() && main_process(service).await? == started {
            return Ok(());
        }
    }
    // Whoever reads the pod's log may have no way to the host.
    let own_lines = format!("_SYSTEMD_UNIT={unit}");
    let log = run(
        "journalctl",
        &["--boot", "--lines=3", "--output=cat", &own_lines],
    )
    .await;
    let log = Message::new(log.unwrap_or_default());
    bail!(
        "tnr-{service} did not start, and its log ends with \"{log}\"; see more with `journalctl -u tnr-{service}`"
    )
}

fn unit(service: Service) -> String {
    format!("tnr-{service}.service")
}

/// Runs a program that the host must have.
async fn require(program: &str, arguments: &[&str], if_missing: &str) -> Result<()> {
    let Err(error) = run(program, arguments).await else {
        return Ok(());
    };
    match error.downcast_ref::<std::io::Error>() {
        Some(it) if it.kind() == ErrorKind::NotFound => bail!("{if_missing}"),
        Some(it) if it.raw_os_error() == Some(WRONG_FORMAT) => bail!(
            "the host is of another architecture than this tnr, which is built for {}; use the release for the host's",
            std::env::consts::ARCH
        ),
        _ => Err(error),
    }
}

/// Runs a program to its end, and returns what it printed.
async fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .stdin(Stdio::null())
        .kill_on_drop(true);
    // Otherwise `systemctl` ignores a command in a chroot, and still reports success.
    command.envs([("PATH", PATH), ("SYSTEMD_OFFLINE", "0")]);
    let output = timeout(DEADLINE, command.output()).await;
    let output = output.map_err(|_| anyhow!("{program} gave no answer within {DEADLINE:?}"))?;
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let complaint = Message::new(String::from_utf8_lossy(&output.stderr));
    ensure!(
        output.status.success(),
        "{program} failed ({}): {complaint}",
        output.status
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}
