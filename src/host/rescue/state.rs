//! The state directory: the record, and the file `hold`.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

use crate::api::rescue::RescueRecord;

const RECORD: &str = "rescue.json";
const DRAFT: &str = "rescue.json.new";
const MAX_BYTES: u64 = 1 << 20;

/// The directory that `--state-dir` names.
pub struct State {
    path: PathBuf,
    /// The directory, locked. A dry run has none, and writes nothing.
    lock: Option<File>,
    /// A record that is newer than the one on disk.
    unsaved: Option<RescueRecord>,
}

impl State {
    /// Creates and locks the directory, and checks that it can be written.
    pub fn open(path: PathBuf) -> Result<Self> {
        let prepare = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&path)?;
            File::open(&path)
        };
        let lock = prepare().map_err(|error| anyhow!(unwritable(&path, &error)))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => bail!(unwritable(&path, &error)),
            Err(TryLockError::WouldBlock) => bail!(
                "another tnr rescue is using {}; stop it, or pass --dry-run",
                path.display()
            ),
        }
        let draft = path.join(DRAFT);
        let probe = File::create(&draft).and_then(|_| fs::remove_file(&draft));
        probe.map_err(|error| anyhow!(unwritable(&path, &error)))?;
        Ok(Self {
            lock: Some(lock),
            ..Self::read_only(path)
        })
    }

    /// For a dry run, which keeps its changes in memory.
    pub fn read_only(path: PathBuf) -> Self {
        Self {
            path,
            lock: None,
            unsaved: None,
        }
    }

    /// Reads the record anew, so that repairing it needs no restart. Fails while a save does.
    pub fn load(&mut self) -> Result<RescueRecord, String> {
        if let Some(record) = self.unsaved.take() {
            self.save(record.clone())?;
            return Ok(record);
        }
        let path = self.path.join(RECORD);
        let name = path.display();
        let mut bytes = Vec::new();
        match File::open(&path).and_then(|it| it.take(MAX_BYTES).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(RescueRecord::default()),
            Err(error) => Err(format!(
                "cannot read {name}: {error}; run as root, or let this user read it"
            )),
            Ok(_) => match serde_json::from_slice(&bytes) {
                // serde would take a list for a record too.
                Ok(record) if bytes.trim_ascii_start().starts_with(b"{") => Ok(record),
                _ => Err(format!(
                    "the record {name} is damaged; remove it, and a new one is begun"
                )),
            },
        }
    }

    /// Replaces the record atomically, and returns once that would outlive a power loss.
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
            fs::rename(draft, self.path.join(RECORD))?;
            directory.sync_all()
        };
        write().map_err(|error| {
            self.unsaved = Some(record);
            unwritable(&self.path, &error)
        })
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
