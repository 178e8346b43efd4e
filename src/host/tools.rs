//! Runs Pacemaker's tools and `systemctl`, for both `tnr collect` and `tnr rescue`.
//!
//! Only [`reschedule`] changes anything.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::timeout;

use crate::clock;
use crate::pacemaker::cib::{self, Cib};
use crate::plan::Reply;
use crate::text::Name;

/// The limit on Pacemaker's XML, whether a tool prints it or a file holds it.
pub const MAX_XML_BYTES: u64 = 4 << 20;

const DEADLINE: Duration = Duration::from_secs(10);
/// This is short so that there is still time to act when D-Bus hangs.
const SYSTEMD_DEADLINE: Duration = Duration::from_secs(3);
/// The cluster property that [`reschedule`] writes. It means nothing to Pacemaker.
const RETRY_PROPERTY: &str = "tnr-rescue-retry";
/// The exit status of Pacemaker's tools when the user lacks privileges.
const NOT_PERMITTED: i32 = 4;
const ADVICE: &str = "Pacemaker must be running, and this user must be root or in group haclient";

/// Why a tool gave no usable output. No message quotes the output, because the CIB holds passwords.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("is not on the PATH; run this on a node with Pacemaker's tools")]
    NotInstalled,
    #[error("is not permitted; run this as root or in group haclient, with rights in any ACL")]
    NotPermitted,
    #[error("failed ({0}); {ADVICE}")]
    Exit(ExitStatus),
    #[error("failed: no answer within {DEADLINE:?}; {ADVICE}")]
    NoAnswer,
    #[error("failed: it printed 4 MiB or more")]
    TooMuchOutput,
    #[error("failed: {0}")]
    Io(#[from] io::Error),
}

/// Asks for this node's name in the cluster.
pub async fn own_name() -> Result<Name> {
    query("crm_node", &["--name"], |name| Ok(name.into())).await
}

/// Runs `crm_mon`, and hands its XML to one of the parsers in [`crate::pacemaker::crm_mon`].
pub async fn crm_mon<T>(parse: fn(&str) -> Result<T>) -> Result<T> {
    let args = ["--output-as=xml", "--inactive", "--fence-history=3"];
    query("crm_mon", &args, parse).await
}

/// Reads Pacemaker's configuration.
pub async fn cib() -> Result<Cib> {
    query("cibadmin", &["--query"], cib::parse).await
}

/// Makes Pacemaker run its scheduler again, which any change to its configuration does.
pub async fn reschedule() -> Reply {
    let now = clock::wall().to_string();
    let property = ["--type", "crm_config", "--name", RETRY_PROPERTY];
    let args = [&property[..], &["--update", &now]].concat();
    match pacemaker_tool("crm_attribute", &args).await {
        Ok(_) => Reply::Accepted,
        Err(failure @ Failure::NoAnswer) => Reply::Unknown(format!("crm_attribute {failure}")),
        Err(failure) => Reply::NotSent(format!("crm_attribute {failure}")),
    }
}

/// Whether systemd says that it is shutting this host down.
///
/// If systemd does not answer, the host counts as running, because dbus-daemon never lets the
/// unit's dynamic user connect. The unit does not need the answer: systemd stops it in the first
/// step of a shutdown.
pub async fn is_host_stopping() -> bool {
    let answer = timeout(SYSTEMD_DEADLINE, run("systemctl", &["is-system-running"])).await;
    matches!(answer, Ok(Ok((_, state))) if state.trim() == "stopping")
}

/// Reads this host's SMBIOS UUID, if it has one and this user may read it.
pub fn own_uuid() -> Option<String> {
    let uuid = std::fs::read_to_string("/sys/class/dmi/id/product_uuid");
    uuid.ok().map(|it| Name::new(it).into())
}

/// Runs one of Pacemaker's tools and parses what it prints. An error is a single line.
async fn query<T>(program: &str, args: &[&str], parse: fn(&str) -> Result<T>) -> Result<T> {
    let output = pacemaker_tool(program, args).await;
    let output = output.map_err(|failure| anyhow!("{program} {failure}"))?;
    parse(&output).map_err(|error| anyhow!("cannot use the output of {program}: {error:#}"))
}

async fn pacemaker_tool(program: &str, args: &[&str]) -> Result<String, Failure> {
    let finished = timeout(DEADLINE, run(program, args)).await;
    let (status, output) = finished.map_err(|_| Failure::NoAnswer)??;
    match status.code() {
        Some(0) => Ok(output),
        Some(NOT_PERMITTED) => Err(Failure::NotPermitted),
        _ => Err(Failure::Exit(status)),
    }
}

/// Runs a program to its end. Dropping the future kills the program.
async fn run(program: &str, args: &[&str]) -> Result<(ExitStatus, String), Failure> {
    let mut child = Command::new(program)
        .args(args)
        .envs([("TZ", "UTC"), ("LC_ALL", "C")])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Failure::NotInstalled,
            _ => Failure::Io(error),
        })?;
    let mut bytes = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        stdout.take(MAX_XML_BYTES).read_to_end(&mut bytes).await?;
    }
    if bytes.len() as u64 == MAX_XML_BYTES {
        return Err(Failure::TooMuchOutput);
    }
    // An agent's exit reason may be in any encoding.
    Ok((child.wait().await?, String::from_utf8_lossy(&bytes).into()))
}
