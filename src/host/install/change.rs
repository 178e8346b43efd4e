//! A change to several files that can be undone, even by a later process.
//!
//! Each new file is first written beside its place as `.NAME.tnr-new`, and what is in that place gets a
//! second name, `.NAME.tnr-old`. An empty one stands for a file that did not exist. So a full or
//! read-only disk is found before anything changes, and after that only renames are needed, forwards or
//! back. A `.tnr-old` that a killed process has left is kept, since it is the last file known to work.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

/// What is to be at a path.
pub enum Content {
    File {
        bytes: Vec<u8>,
        mode: u32,
        group: u32,
    },
    Link(PathBuf),
    Nothing,
}

/// The files in the order in which they are switched. After each step, the host must be fit to boot.
pub struct Change(pub Vec<(PathBuf, Content)>);

impl Change {
    fn paths(&self) -> impl DoubleEndedIterator<Item = &Path> {
        self.0.iter().map(|(path, _)| path.as_path())
    }

    /// The paths at which there will be something.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let files = self
            .0
            .iter()
            .filter(|(_, it)| !matches!(it, Content::Nothing));
        files.map(|(path, _)| path.as_path())
    }

    /// Writes all that takes space, and changes nothing that is in use.
    pub fn prepare(&self) -> Result<()> {
        for (path, content) in &self.0 {
            let prepare = || {
                remove(&draft(path))?;
                if content.is_at(path) {
                    return Ok(());
                }
                make_directories(directory_of(path))?;
                content.write(&draft(path))?;
                match (exists(&backup(path)), exists(path)) {
                    (true, _) => {}
                    (false, true) => fs::hard_link(path, backup(path))?,
                    (false, false) => drop(File::create(backup(path))?),
                }
                sync_directory(path)
            };
            prepare().map_err(|error| explain(path, &error))?;
        }
        Ok(())
    }

    /// The file that is prepared for this path, if that is to change.
    pub fn draft_of(&self, path: &str) -> Option<PathBuf> {
        Some(draft(Path::new(path))).filter(|it| exists(it))
    }

    /// Puts the new files in their places.
    pub fn switch(&self) -> Result<()> {
        for (path, content) in &self.0 {
            let switched = match content {
                Content::Nothing if exists(path) => fs::remove_file(path),
                _ if exists(&draft(path)) => fs::rename(draft(path), path),
                _ => continue,
            };
            let switched = switched.and_then(|()| sync_directory(path));
            switched.map_err(|error| explain(path, &error))?;
        }
        Ok(())
    }

    /// Gives up the old files.
    pub fn keep(&self) -> Result<()> {
        for path in self.paths().filter(|it| exists(&backup(it))) {
            let removed = remove(&backup(path)).and_then(|()| sync_directory(path));
            removed.map_err(|error| explain(path, &error))?;
        }
        Ok(())
    }

    /// Puts the old files back. Returns whether any had been replaced.
    pub fn undo(&self) -> Result<bool> {
        let mut is_restored = false;
        for path in self.paths().rev() {
            let mut undo = || {
                remove(&draft(path))?;
                let Ok(old) = fs::symlink_metadata(backup(path)) else {
                    return Ok(());
                };
                let present = fs::symlink_metadata(path).ok().map(|it| it.ino());
                if old.len() == 0 {
                    is_restored |= present.is_some();
                    remove(path)?;
                } else if present != Some(old.ino()) {
                    is_restored = true;
                    fs::rename(backup(path), path)?;
                }
                remove(&backup(path))?;
                sync_directory(path)
            };
            undo().map_err(|error| explain(path, &error))?;
        }
        Ok(is_restored)
    }
}

impl Content {
    pub fn is_at(&self, path: &Path) -> bool {
        match self {
            Self::File { bytes, mode, group } => {
                let wanted = (bytes.len() as u64, 0, *group, *mode);
                let found = fs::symlink_metadata(path)
                    .ok()
                    .filter(fs::Metadata::is_file);
                found.is_some_and(|it| (it.len(), it.uid(), it.gid(), it.mode() & 0o7777) == wanted)
                    && fs::read(path).is_ok_and(|it| it == *bytes)
            }
            Self::Link(target) => fs::read_link(path).is_ok_and(|it| it == *target),
            Self::Nothing => !exists(path),
        }
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        match self {
            Self::File { bytes, mode, group } => {
                // It may hold a token, so nobody may open it before it has its group.
                let mut options = OpenOptions::new();
                let mut file = options
                    .write(true)
                    .create_new(true)
                    .mode(0o600)
                    .open(path)?;
                file.write_all(bytes)?;
                fchown(&file, None, Some(*group))?;
                file.set_permissions(Permissions::from_mode(*mode))?;
                file.sync_all()
            }
            Self::Link(target) => symlink(target, path),
            Self::Nothing => Ok(()),
        }
    }
}

fn draft(path: &Path) -> PathBuf {
    beside(path, "new")
}

fn backup(path: &Path) -> PathBuf {
    beside(path, "old")
}

/// systemd ignores a name that begins with a dot. A file in the same directory gets the right SELinux label.
fn beside(path: &Path, suffix: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default().display();
    path.with_file_name(format!(".{name}.tnr-{suffix}"))
}

fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// A link that leads nowhere exists too.
fn exists(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

/// It looks first, because on a read-only disk even removing nothing fails.
fn remove(path: &Path) -> io::Result<()> {
    if exists(path) {
        fs::remove_file(path)
    } else {
        Ok(())
    }
}

/// Makes those that are missing, open to the services whatever the umask is.
fn make_directories(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    make_directories(directory_of(path))?;
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))?;
    sync_directory(path)
}

fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(directory_of(path))?.sync_all()
}

fn explain(path: &Path, error: &io::Error) -> anyhow::Error {
    let cure = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space on that disk",
        ErrorKind::ReadOnlyFilesystem => "mount that disk for writing",
        _ => "see that root can write there",
    };
    anyhow!("cannot change {}: {error}; {cure}", path.display())
}
