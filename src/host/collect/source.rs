//! Gets the XML, and the time by which to date it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::addresses::{Addresses, from_corosync};
use crate::pacemaker::crm_mon::{CrmStatus, parse};

const MAX_BYTES: u64 = 4 << 20;

/// Where `crm_mon`'s XML comes from.
#[derive(Clone, Debug)]
pub enum SampleSource {
    /// Pacemaker on this host.
    CrmMon,
    /// A file that the caller vouches for: it counts as current.
    File(PathBuf),
    /// A file that something keeps rewriting. It is as old as its last write, so that it goes
    /// stale when the writer stops.
    RewrittenFile(PathBuf),
}

impl SampleSource {
    /// Takes a sample and dates it. The time is taken first, so that a slow read never makes a
    /// sample look newer than it is.
    pub(super) async fn read(&self) -> Result<(CrmStatus, Timestamp)> {
        let mut at = Timestamp::now();
        let report = match self {
            Self::CrmMon => parse(&crm_mon().await?).context("cannot use the output of crm_mon")?,
            Self::File(path) | Self::RewrittenFile(path) => {
                let context = || format!("cannot use {}", path.display());
                let (xml, written_at) = read_file(path).await.with_context(context)?;
                if matches!(self, Self::RewrittenFile(_)) {
                    at = at.min(written_at);
                }
                parse(&xml).with_context(context)?
            }
        };
        // Kubernetes times are whole seconds.
        Ok((report, Timestamp::from_second(at.as_second())?))
    }

    /// Reads the nodes' addresses from this host's `corosync.conf`. Empty if the sample is from
    /// elsewhere or the file cannot be read.
    pub(super) async fn corosync_addresses(&self) -> Addresses {
        if !matches!(self, Self::CrmMon) {
            return Addresses::new();
        }
        let file = read_file(Path::new("/etc/corosync/corosync.conf")).await;
        file.map(|(text, _)| from_corosync(&text))
            .unwrap_or_default()
    }
}

/// Runs `crm_mon` and returns its XML, which must be smaller than `MAX_BYTES`.
async fn crm_mon() -> Result<String> {
    let mut child = Command::new("crm_mon")
        .args(["--output-as=xml", "--inactive", "--fence-history=3"])
        .envs([("TZ", "UTC"), ("LC_ALL", "C")])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .context("cannot run crm_mon; run this on a Pacemaker node, or give --input")?;
    let mut xml = Vec::new();
    let stdout = child.stdout.take().context("crm_mon has no output")?;
    let read = stdout.take(MAX_BYTES).read_to_end(&mut xml).await;
    let length = read.context("cannot read the output of crm_mon")?;
    ensure!((length as u64) < MAX_BYTES, "crm_mon printed 4 MiB or more");
    let status = child.wait().await?;
    // A failure is normally explained in the XML.
    ensure!(
        status.success() || !xml.is_empty(),
        "crm_mon printed nothing ({status})"
    );
    // An agent's exit reason may be in any encoding.
    Ok(String::from_utf8_lossy(&xml).into())
}

/// Reads a file that is smaller than `MAX_BYTES`, and the time of its last write.
async fn read_file(path: &Path) -> Result<(String, Timestamp)> {
    let path = path.to_owned();
    let read = move || {
        let file = File::open(path)?;
        let written_at = file.metadata()?.modified()?.try_into()?;
        let mut bytes = Vec::new();
        let length = file.take(MAX_BYTES).read_to_end(&mut bytes)?;
        ensure!((length as u64) < MAX_BYTES, "it has 4 MiB or more");
        Ok((String::from_utf8_lossy(&bytes).into(), written_at))
    };
    tokio::task::spawn_blocking(read).await?
}
