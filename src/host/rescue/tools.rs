//! The programs that `tnr rescue` runs. Only [`reschedule`] changes anything.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use crate::clock;
use crate::pacemaker::cib::{self, Cib};
use crate::pacemaker::crm_mon::{Membership, parse_membership};
use crate::plan::Reply;
use crate::text::Name;

const DEADLINE: Duration = Duration::from_secs(10);
/// Short, so that a bus that hangs leaves time to act.
const SYSTEMD_DEADLINE: Duration = Duration::from_secs(3);
const MAX_BYTES: u64 = 4 << 20;
/// The cluster property that is written. Pacemaker gives it no meaning.
const PROPERTY: &str = "tnr-rescue-retry";
/// Pacemaker's exit status for a lack of privileges.
const NOT_PERMITTED: i32 = 4;
const CURE: &str = "Pacemaker must be running, and this user must be root or in group haclient";

/// This node's name in the cluster.
pub async fn own_name() -> Result<Name> {
    let name = pacemaker_tool("crm_node", &["--name"]).await?;
    Ok(name.into())
}

/// This host's SMBIOS UUID, if it has one and this user may read it.
pub fn own_uuid() -> Option<String> {
    let uuid = std::fs::read_to_string("/sys/class/dmi/id/product_uuid");
    uuid.ok().map(|it| Name::new(it).into())
}

pub async fn membership() -> Result<Membership> {
    let args = ["--output-as=xml", "--inactive", "--fence-history=3"];
    let xml = pacemaker_tool("crm_mon", &args).await?;
    parse_membership(&xml).map_err(|error| anyhow!("cannot use the output of crm_mon: {error:#}"))
}

pub async fn cib() -> Result<Cib> {
    let xml = pacemaker_tool("cibadmin", &["--query"]).await?;
    cib::parse(&xml).map_err(|error| anyhow!("cannot use the output of cibadmin: {error:#}"))
}

/// Makes Pacemaker schedule again, as any change to its configuration does.
pub async fn reschedule() -> Reply {
    let now = clock::wall().to_string();
    let args = ["--type", "crm_config", "--name", PROPERTY, "--update", &now];
    match pacemaker_tool("crm_attribute", &args).await {
        Ok(_) => Reply::Accepted,
        Err(error) if error.is::<Elapsed>() => Reply::Unknown(error.to_string()),
        Err(error) => Reply::NotSent(error.to_string()),
    }
}

/// Whether systemd says that it is stopping this host.
///
/// No answer is not a yes, because dbus-daemon never admits the unit's dynamic user. The unit needs
/// no answer: systemd stops it in the first step of a shutdown.
pub async fn is_host_stopping() -> bool {
    let answer = timeout(SYSTEMD_DEADLINE, run("systemctl", &["is-system-running"])).await;
    matches!(answer, Ok(Ok((_, state))) if state.trim() == "stopping")
}

/// Returns a tool's output. No error quotes it, since the CIB holds passwords.
async fn pacemaker_tool(program: &str, args: &[&str]) -> Result<String> {
    let (status, output) = match run(program, args).await {
        Err(error) if is_not_installed(&error) => {
            bail!("{program} is not on the PATH; run this on a node with Pacemaker's tools")
        }
        Err(error) => {
            let message = format!("{program} failed: {error}; {CURE}");
            return Err(error.context(message));
        }
        Ok(result) => result,
    };
    ensure!(
        status.code() != Some(NOT_PERMITTED),
        "{program} is not permitted; run this as root or in group haclient, with rights in any ACL"
    );
    ensure!(status.success(), "{program} failed ({status}); {CURE}");
    Ok(output)
}

fn is_not_installed(error: &anyhow::Error) -> bool {
    let error = error.downcast_ref::<io::Error>();
    error.is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
}

async fn run(program: &str, args: &[&str]) -> Result<(ExitStatus, String)> {
    let mut child = Command::new(program)
        .args(args)
        .envs([("TZ", "UTC"), ("LC_ALL", "C")])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let stdout = child.stdout.take().context("it has no output")?;
    let finish = async {
        let mut bytes = Vec::new();
        let length = stdout.take(MAX_BYTES).read_to_end(&mut bytes).await?;
        ensure!((length as u64) < MAX_BYTES, "it printed 4 MiB or more");
        // An agent's exit reason may be in any encoding.
        Ok((child.wait().await?, String::from_utf8_lossy(&bytes).into()))
    };
    let result = timeout(DEADLINE, finish).await;
    result.with_context(|| format!("no answer within {DEADLINE:?}"))?
}
