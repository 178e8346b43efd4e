//! Gets Pacemaker's XML, and the time at which it was true.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::addresses::{Addresses, from_corosync};
use crate::clock;
use crate::host::tools::{self, MAX_XML_BYTES};
use crate::pacemaker::cib::Cib;
use crate::pacemaker::crm_mon::{CrmStatus, parse};

/// This is half of a step's deadline, so that the sample is still published when `cibadmin` hangs.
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
    /// A file that counts as current, however old it is.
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
                let (report, cib) = tokio::join!(tools::crm_mon(parse), read_cib());
                (report?, cib)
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
        from_corosync(&file.unwrap_or_default().0)
    }
}

async fn read_cib() -> Result<Cib> {
    let cib = tokio::time::timeout(CIB_DEADLINE, tools::cib()).await;
    cib.ok().context("cibadmin did not answer")?
}

/// Reads a file that is smaller than `MAX_XML_BYTES`, and the time of its last write.
async fn read_file(path: &Path) -> Result<(String, Timestamp)> {
    let path = path.to_owned();
    let read = move || {
        let file = File::open(path)?;
        let written_at = file.metadata()?.modified()?.try_into()?;
        let mut bytes = Vec::new();
        let length = file.take(MAX_XML_BYTES).read_to_end(&mut bytes)?;
        ensure!((length as u64) < MAX_XML_BYTES, "it has 4 MiB or more");
        Ok((String::from_utf8_lossy(&bytes).into(), written_at))
    };
    tokio::task::spawn_blocking(read).await?
}
