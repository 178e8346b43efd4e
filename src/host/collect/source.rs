//! Gets Pacemaker's XML, and the time by which to date it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::addresses::{Addresses, from_corosync};
use crate::clock;
use crate::pacemaker::cib::{self, Cib};
use crate::pacemaker::crm_mon::{CrmStatus, parse};

const MAX_BYTES: u64 = 4 << 20;

/// Half of a step's deadline, so that a `cibadmin` that hangs does not cost the sample.
const CIB_DEADLINE: Duration = Duration::from_secs(5);

/// What Pacemaker said at one time.
pub(super) struct Sample {
    pub report: CrmStatus,
    /// For a sample from a file, this has only what `crm_mon` shows.
    pub cib: Result<Cib>,
    pub at: Timestamp,
}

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
    pub(super) async fn read(&self) -> Result<Sample> {
        let mut at = clock::wall();
        let (report, cib) = match self {
            Self::CrmMon => {
                let (xml, cib) = tokio::join!(crm_mon(), read_cib());
                let report = parse(&xml?).context("cannot use the output of crm_mon")?;
                (report, cib)
            }
            Self::File(path) | Self::RewrittenFile(path) => {
                let context = || format!("cannot use {}", path.display());
                let (xml, written_at) = read_file(path).await.with_context(context)?;
                if matches!(self, Self::RewrittenFile(_)) {
                    at = at.min(written_at);
                }
                let report = parse(&xml).with_context(context)?;
                let cib = Cib::shown_by(&report);
                (report, Ok(cib))
            }
        };
        // Kubernetes times are whole seconds.
        let at = Timestamp::from_second(at.as_second())?;
        Ok(Sample { report, cib, at })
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

async fn crm_mon() -> Result<String> {
    let arguments = ["--output-as=xml", "--inactive", "--fence-history=3"];
    output_of("crm_mon", &arguments).await
}

async fn read_cib() -> Result<Cib> {
    let xml = tokio::time::timeout(CIB_DEADLINE, output_of("cibadmin", &["--query"])).await;
    let xml = xml.ok().context("cibadmin did not answer")??;
    cib::parse(&xml)
}

/// Runs a tool of Pacemaker's and returns its XML, which must be smaller than `MAX_BYTES`.
async fn output_of(program: &str, arguments: &[&str]) -> Result<String> {
    let mut child = Command::new(program)
        .args(arguments)
        .envs([("TZ", "UTC"), ("LC_ALL", "C")])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| {
            format!("cannot run {program}; run this on a Pacemaker node, or give --input")
        })?;
    let mut xml = Vec::new();
    let stdout = child.stdout.take().context("there is no output")?;
    let read = stdout.take(MAX_BYTES).read_to_end(&mut xml).await;
    let length = read.with_context(|| format!("cannot read the output of {program}"))?;
    ensure!(
        (length as u64) < MAX_BYTES,
        "{program} printed 4 MiB or more"
    );
    let status = child.wait().await?;
    // crm_mon normally explains a failure in the XML.
    ensure!(
        status.success() || !xml.is_empty(),
        "{program} printed nothing ({status})"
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
