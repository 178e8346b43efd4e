//! `tnr host install` and `uninstall`. Both make one [`Change`] to the host's files, bring systemd in line
//! with it, and undo it if that fails.

mod accounts;
mod change;
mod layout;
mod machine_config;
mod system;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};

pub use self::accounts::Accounts;
use self::change::Change;
use self::layout::{BINARY, Installation, Setup};
pub use self::layout::{EtcdSettings, Settings};
use self::machine_config::MachineConfig;
use self::system::System;
use crate::api::Service;

/// Which host is changed, and how.
pub struct Target {
    pub root: PathBuf,
    /// Change the files, and leave systemd alone.
    pub no_start: bool,
    /// The way to the cluster, or `None` with `--offline`. An error is reported only once the host is known
    /// to be fit, since a fault of the host matters more.
    pub accounts: Option<Result<Accounts>>,
}

/// Installs or upgrades the services. Returns the lines to print.
pub async fn install(target: Target, settings: &Settings) -> Result<Vec<String>> {
    let binary = fs::read("/proc/self/exe").context("cannot read this program's own file")?;
    let system = System::enter(&target.root, !target.no_start).await?;
    system::require_pacemaker().await?;
    let mut installation = Installation {
        binary,
        group: system::haclient().await?,
        machine_config: MachineConfig::read()?,
        settings,
        services: Vec::new(),
    };
    if let Some(service) = Service::ALL.into_iter().find(|it| layout::is_masked(*it)) {
        bail!(
            "tnr-{service} is masked on this host; if it may run: systemctl unmask tnr-{service}"
        );
    }
    layout::require_open_settings(installation.group)?;
    let mut lines = Vec::new();
    let accounts = target.accounts.transpose()?;
    let mut unwanted = Vec::new();
    for service in Service::ALL {
        let kubeconfig = match &accounts {
            None if service == Service::Rescue || layout::has_unit(service) => None,
            None => continue,
            Some(accounts) => match accounts.other_publisher(service).await? {
                None => Some(accounts.prepare(service).await?),
                Some(publisher) => {
                    lines.push(format!(
                        "tnr-{service} is left out: {publisher} publishes Pacemaker's state."
                    ));
                    unwanted.push(service);
                    continue;
                }
            },
        };
        installation.services.push((service, kubeconfig));
    }
    // A unit that a MachineConfig has put there is not ours to remove. Its collector stands down by itself.
    unwanted.retain(|it| !installation.machine_config.names(&layout::unit_path(*it)));
    let (change, setups) = installation.change(&unwanted)?;
    apply(&system, &change, &setups, &unwanted).await?;
    if let Some(accounts) = &accounts {
        for service in unwanted {
            accounts.forget(service).await?;
        }
    }
    let version = env!("CARGO_PKG_VERSION");
    let state = if target.no_start {
        "is installed, and starts at the next boot"
    } else {
        "is running"
    };
    lines.extend(
        setups
            .iter()
            .map(|it| format!("tnr-{} {version} {state}.", it.service)),
    );
    lines.extend(installation.warnings());
    Ok(lines)
}

/// Removes what [`install`] has put on the host. Returns the lines to print.
pub async fn uninstall(target: Target) -> Result<Vec<String>> {
    let system = System::enter(&target.root, !target.no_start).await?;
    let change = layout::removal();
    MachineConfig::read()?.refuse_drift(&change)?;
    let accounts = target.accounts.transpose()?;
    apply(&system, &change, &[], &Service::ALL).await?;
    if let Some(accounts) = accounts {
        for service in Service::ALL {
            let forgotten = accounts.forget(service).await;
            forgotten.context("the services are gone from the host")?;
        }
    }
    let mut lines =
        vec!["The services are removed. Their record stays in /var/lib/tnr.".to_owned()];
    let kept = layout::own_directories().filter(|it| it.exists());
    lines.extend(kept.map(|it| {
        format!(
            "{} stays, since somebody has put settings there.",
            it.display()
        )
    }));
    Ok(lines)
}

/// Makes the change, and undoes it unless every service then runs as it should.
async fn apply(
    system: &System,
    change: &Change,
    wanted: &[Setup],
    unwanted: &[Service],
) -> Result<()> {
    system::finish_despite_signals()?;
    // The services that were stopped or restarted, each with whether it had been running.
    let mut disturbed = Vec::new();
    let outcome = async {
        change.prepare()?;
        if let Some(draft) = change.draft_of(BINARY) {
            system::try_binary(&draft).await?;
        }
        change.switch()?;
        system::restore_labels(change.files()).await?;
        if system.is_live {
            bring_in_line(wanted, unwanted, &mut disturbed).await?;
        }
        anyhow::Ok(())
    };
    let outcome = match outcome.await {
        Ok(()) => change.keep(),
        Err(error) => Err(match roll_back(system, change, &disturbed).await {
            Ok(()) => anyhow!("{error:#}. The host is as it was before"),
            Err(second) => {
                anyhow!("{error:#}. Going back failed too, so run this again: {second:#}")
            }
        }),
    };
    for directory in layout::own_directories() {
        // This fails, as it should, for one that is not empty.
        let _ = fs::remove_dir(directory);
    }
    outcome
}

async fn bring_in_line(
    wanted: &[Setup],
    unwanted: &[Service],
    disturbed: &mut Vec<(Service, bool)>,
) -> Result<()> {
    let mut outdated = Vec::new();
    for setup in wanted {
        let process = system::main_process(setup.service).await?;
        if !process.is_some_and(|it| system::was_started_with(it, &setup.mark)) {
            outdated.push((setup.service, process.is_some()));
        }
    }
    for service in unwanted {
        disturbed.push((*service, system::main_process(*service).await?.is_some()));
        system::stop(*service).await?;
    }
    system::reload().await?;
    for (service, was_running) in outdated {
        disturbed.push((service, was_running));
        system::restart(service).await?;
    }
    Ok(())
}

async fn roll_back(system: &System, change: &Change, disturbed: &[(Service, bool)]) -> Result<()> {
    let is_restored = change.undo()?;
    if !system.is_live || (!is_restored && disturbed.is_empty()) {
        return Ok(());
    }
    system::reload().await?;
    let mut outcome = Ok(());
    for (service, was_running) in disturbed {
        // An install that was killed may have left an enabled service down.
        let should_run =
            layout::has_unit(*service) && (*was_running || layout::is_enabled(*service));
        outcome = outcome.and(match should_run {
            true => system::restart(*service).await,
            false => system::stop(*service).await,
        });
    }
    outcome
}
