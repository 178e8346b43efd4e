//! The state directory: the record, the service's status, and the file `hold`.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

use crate::api::RescueRecord;
use crate::clock;
use crate::host::file::read_bounded;
use crate::plan::format_time;
use crate::plan::rescue::Stored;
use crate::text::OutsideText;

const RECORD: &str = "rescue.json";
const DRAFT: &str = "rescue.json.new";
const SET_ASIDE: &str = "rescue.json.damaged";
const STATUS: &str = "status";

/// The directory that `--state-dir` names.
#[derive(Default)]
pub struct State {
    path: PathBuf,
    /// The open directory, on which we hold a lock. A dry run has no lock, and writes nothing.
    lock: Option<File>,
    /// A record that is newer than the one on disk.
    unsaved: Option<RescueRecord>,
    /// The file on disk cannot be parsed, and must be copied aside before a record is saved.
    is_damaged: bool,
}

impl State {
    /// Creates and locks the directory, and checks that it can be written.
    pub fn open(path: PathBuf) -> Result<Self> {
        let cannot_write = |error| anyhow!(unwritable(&path, &error));
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o700);
        builder.create(&path).map_err(cannot_write)?;
        let lock = File::open(&path).map_err(cannot_write)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(cannot_write(error)),
            Err(TryLockError::WouldBlock) => bail!(
                "another tnr rescue is using {}; stop it, or pass --dry-run",
                path.display()
            ),
        }
        let draft = path.join(DRAFT);
        let probe = File::create(&draft).and_then(|_| fs::remove_file(&draft));
        probe.map_err(cannot_write)?;
        Ok(Self {
            lock: Some(lock),
            ..Self::read_only(path)
        })
    }

    /// For a dry run, which keeps its changes in memory.
    pub fn read_only(path: PathBuf) -> Self {
        Self {
            path,
            ..Self::default()
        }
    }

    /// Reads the record from disk, so that a repaired file is used without a restart. If the last save
    /// failed, this tries it again instead.
    pub fn load(&mut self) -> Stored {
        if let Some(record) = self.unsaved.take() {
            return match self.save(record.clone()) {
                Ok(()) => Stored::Record(record.into()),
                Err(why) => Stored::Unusable(why),
            };
        }
        let name = self.path.join(RECORD).display().to_string();
        let stored = match self.read(RECORD) {
            Err(error) if error.kind() == ErrorKind::NotFound => Stored::Missing,
            Err(error) => Stored::Unusable(format!(
                "cannot read {name}: {error}; run as root, or let this user read it"
            )),
            Ok(bytes) => match serde_json::from_slice(&bytes) {
                // serde would take a list for a record too.
                Ok(record) if bytes.trim_ascii_start().starts_with(b"{") => Stored::Record(record),
                _ => Stored::Damaged(name),
            },
        };
        self.is_damaged = matches!(stored, Stored::Damaged(_));
        stored
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        read_bounded(&self.path.join(name))
    }

    /// Replaces the record atomically, and returns once the new one would survive a power loss.
    pub fn save(&mut self, record: RescueRecord) -> Result<(), String> {
        let Some(directory) = &self.lock else {
            self.unsaved = Some(record);
            return Ok(());
        };
        let write = || {
            let draft = self.path.join(DRAFT);
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(&record)?)?;
            file.sync_all()?;
            if self.is_damaged {
                // Copy rather than rename, so that a power loss now does not leave the host with no file.
                let damaged = self.read(RECORD).unwrap_or_default();
                fs::write(self.path.join(SET_ASIDE), damaged)?;
            }
            fs::rename(draft, self.path.join(RECORD))?;
            directory.sync_all()
        };
        if let Err(error) = write() {
            self.unsaved = Some(record);
            return Err(unwritable(&self.path, &error));
        }
        self.is_damaged = false;
        Ok(())
    }

    /// Leaves the service's status for a dry run to show. A dry run has other rights than the service,
    /// and so may see something else.
    pub fn publish_status(&self, status: &str) {
        if self.lock.is_some() {
            let line = format!("{}: {status}\n", format_time(clock::wall()));
            // A directory that cannot be written is reported when the record is saved.
            let _ = fs::write(self.path.join(STATUS), line);
        }
    }

    /// What the service reported last, and whether it still runs.
    pub fn service_status(&self) -> String {
        let directory = self.path.display();
        let Ok(bytes) = self.read(STATUS) else {
            return format!(
                "the service has not reported in {directory}; see `systemctl status tnr-rescue`"
            );
        };
        let status = OutsideText::<4000>::new(String::from_utf8_lossy(&bytes));
        // The service holds the directory's lock for as long as it runs.
        if File::open(&self.path).is_ok_and(|it| it.try_lock_shared().is_ok()) {
            format!("the service is not running; its last report was at {status}")
        } else {
            format!("the service, at {status}")
        }
    }

    /// The path of the file `hold`, unless it is certain that there is none.
    pub fn hold_file(&self) -> Option<String> {
        let path = self.path.join("hold");
        match fs::symlink_metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            _ => Some(path.display().to_string()),
        }
    }
}

fn unwritable(path: &Path, error: &io::Error) -> String {
    format!(
        "cannot write to {}: {error}; give --state-dir a directory that this user can write",
        path.display()
    )
}
