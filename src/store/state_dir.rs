//! Attempts on local storage, so that a container restarted during an API outage still finishes them.
//! The files hold credentials: they belong on a memory volume.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::api::{AttemptRecord, BmcSecret, SavedAttempt};

const EXTENSION: &str = "debt";
const DRAFT: &str = "new";
/// Ample for a saved attempt without its credentials.
const RECORD_SIZE: usize = 8192;

/// The directory that `--state-dir` names, locked for this process.
pub struct StateDir {
    path: PathBuf,
    /// Proves that whoever used this name before is dead, so that we may carry on under it.
    _lock: File,
}

impl StateDir {
    /// Locks the directory. `replica_id` is replaced by the name that a predecessor left there, or
    /// else left there for a successor.
    pub fn open(path: PathBuf, replica_id: &mut String) -> anyhow::Result<Self> {
        let lock = lock(&path, replica_id);
        let _lock = lock.with_context(|| format!("cannot use --state-dir {}", path.display()))?;
        Ok(Self { path, _lock })
    }

    /// The attempts that a predecessor saved. One that cannot be read is logged and left in place.
    pub fn load(&self) -> Vec<SavedAttempt> {
        // A predecessor that died while saving left credentials in these.
        for draft in self.files(DRAFT) {
            let _ = fs::remove_file(draft);
        }
        let read = |path: PathBuf| {
            // The parser's message could quote a credential, so it is not logged.
            let saved = serde_json::from_slice(&fs::read(&path).unwrap_or_default()).ok();
            if saved.is_none() {
                tracing::warn!(path = %path.display(), "cannot read a saved power-on; it is sent from the ledger instead");
            }
            saved
        };
        self.files(EXTENSION).filter_map(read).collect()
    }

    /// Replaces the attempt's file atomically.
    pub fn save(&self, saved: &SavedAttempt) -> io::Result<()> {
        let path = self.file(&saved.record);
        let draft = path.with_extension(DRAFT);
        let mut file = private().truncate(true).open(&draft)?;
        file.write_all(&serde_json::to_vec(saved)?)?;
        fs::rename(draft, path)
    }

    /// Checks that an attempt with these credentials could be saved and then replaced.
    pub fn check_room(&self, secret: &BmcSecret) -> io::Result<()> {
        let size = 2 * (serde_json::to_vec(secret)?.len() + RECORD_SIZE);
        let path = self.path.join("room").with_extension(DRAFT);
        let written = private().open(&path)?.write_all(&vec![0; size]);
        written.and(fs::remove_file(path))
    }

    pub fn remove(&self, record: &AttemptRecord) -> io::Result<()> {
        match fs::remove_file(self.file(record)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn files(&self, extension: &str) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries
            .map(|entry| entry.path())
            .filter(move |path| path.extension().is_some_and(|it| it == extension))
    }

    fn file(&self, record: &AttemptRecord) -> PathBuf {
        let uid = record.remediation.uid.chars();
        let uid: String = uid.filter(char::is_ascii_alphanumeric).take(64).collect();
        let name = format!("{uid}-{}.{EXTENSION}", record.attempt);
        self.path.join(name)
    }
}

/// Creates the directory, and locks the file in it that holds the replica's name.
fn lock(path: &Path, replica_id: &mut String) -> anyhow::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let mut file = private().read(true).open(path.join("replica"))?;
    let locked = file.try_lock();
    locked.context("another tnr is using it, and each needs its own")?;
    match io::read_to_string(&file)? {
        predecessor if predecessor.is_empty() => file.write_all(replica_id.as_bytes())?,
        predecessor => *replica_id = predecessor,
    }
    Ok(file)
}

/// Options for a file that only this user can read.
fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).write(true).mode(0o600);
    options
}
