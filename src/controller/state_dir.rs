//! Debts on local storage, so that a container restarted during an API outage still pays them.
//! The files hold credentials: they belong on a memory volume.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::ledger::Identity;
use crate::api::ledger::Debt;
use crate::observe::credentials::BmcSecret;

const EXTENSION: &str = "debt";
const DRAFT: &str = "new";

/// A stored format: a new field must be optional.
#[derive(Serialize, Deserialize)]
pub struct Saved {
    pub ledger: Identity,
    pub node: String,
    pub debt: Debt,
    pub secret: BmcSecret,
}

pub struct StateDir {
    path: PathBuf,
    replica: String,
    /// Proves that whoever used this name before is dead, so that we may carry on under it.
    _lock: File,
}

impl StateDir {
    pub fn open(path: PathBuf, new_replica: &str) -> anyhow::Result<Self> {
        let unusable = || format!("cannot use --state-dir {}", path.display());
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)
            .with_context(unusable)?;
        let mut lock = private()
            .read(true)
            .open(path.join("replica"))
            .with_context(unusable)?;
        lock.try_lock().with_context(|| {
            format!(
                "{}: another tnr is using it, and each needs its own",
                unusable()
            )
        })?;
        let mut replica = String::new();
        lock.read_to_string(&mut replica).with_context(unusable)?;
        if replica.is_empty() {
            replica = new_replica.into();
            lock.write_all(replica.as_bytes()).with_context(unusable)?;
        }
        Ok(Self {
            path,
            replica,
            _lock: lock,
        })
    }

    pub fn replica(&self) -> &str {
        &self.replica
    }

    pub fn load(&self) -> Vec<Saved> {
        // A predecessor that died while saving left credentials in these.
        for draft in self.files(DRAFT) {
            let _ = fs::remove_file(draft);
        }
        let read = |path: PathBuf| {
            // The parser's message could quote a credential, so it is not logged.
            let saved = fs::read(&path)
                .ok()
                .and_then(|bytes| serde_json::from_slice(&bytes).ok());
            if saved.is_none() {
                tracing::warn!(path = %path.display(), "cannot read a saved debt; it is paid from the ledger instead");
            }
            saved
        };
        self.files(EXTENSION).filter_map(read).collect()
    }

    pub fn save(&self, saved: &Saved) -> io::Result<()> {
        let path = self.file(&saved.debt);
        let draft = path.with_extension(DRAFT);
        private()
            .truncate(true)
            .open(&draft)?
            .write_all(&serde_json::to_vec(saved)?)?;
        fs::rename(draft, path)
    }

    pub fn remove(&self, debt: &Debt) -> io::Result<()> {
        fs::remove_file(self.file(debt)).or_else(|error| {
            if error.kind() == io::ErrorKind::NotFound {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    fn files(&self, extension: &str) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries
            .map(|entry| entry.path())
            .filter(move |path| path.extension().is_some_and(|it| it == extension))
    }

    fn file(&self, debt: &Debt) -> PathBuf {
        let uid: String = debt
            .remediation
            .uid
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .take(64)
            .collect();
        self.path
            .join(Path::new(&format!("{uid}-{}", debt.attempt)).with_extension(EXTENSION))
    }
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).write(true).mode(0o600);
    options
}
