//! A directory that stands in for a host. As on RHCOS, its `/usr` is read-only and `/usr/local` is a link.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::harness::process::scratch_dir;
use crate::harness::{NODE_A, tools};
use crate::rig::sandbox::check_this_machine;

pub const HACLIENT: u32 = 189;

pub struct HostDirectory {
    root: TempDir,
    /// Shell commands that mount something below `$root`, for the next commands only.
    pub mounts: &'static str,
}

impl HostDirectory {
    /// A host with a shell, the C library, the group `haclient`, and scripts for systemd and Pacemaker.
    pub fn new() -> Self {
        check_this_machine();
        let host = Self {
            root: scratch_dir(),
            mounts: "",
        };
        for directory in [
            "etc/systemd/system",
            "run/systemd/system",
            "var/usrlocal/bin",
            "dev",
        ] {
            fs::create_dir_all(host.path(directory)).unwrap();
        }
        host.copy("/bin/sh");
        host.copy("/usr/bin/getent");
        let libraries = tools::stdout_of(Command::new("ldd").arg(tools::tnr_binary()));
        libraries
            .split_whitespace()
            .filter(|it| it.starts_with('/'))
            .for_each(|it| host.copy(it));
        symlink("/var/usrlocal", host.path("usr/local")).unwrap();
        host.write("dev/null", "");
        host.write("etc/group", &format!("haclient:x:{HACLIENT}:\n"));
        let script = tools::repository("e2e/pacemaker/installer/systemctl.sh");
        for program in ["systemctl", "crm_mon"] {
            host.copy_to(&script, &format!("usr/bin/{program}"));
        }
        host
    }

    fn copy(&self, path: &str) {
        self.copy_to(Path::new(path), &path[1..]);
    }

    /// Another process makes the copy. A file that this one had open could be inherited by another test's
    /// child, and could then not be run.
    pub fn copy_to(&self, source: &Path, path: &str) {
        tools::stdout_of(
            Command::new("install")
                .arg("-D")
                .arg(source)
                .arg(self.path(path)),
        );
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(path)).unwrap_or_default()).into()
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    /// The group and the permissions of a file.
    pub fn access(&self, path: &str) -> (u32, u32) {
        let metadata = fs::metadata(self.path(path)).unwrap();
        (metadata.gid(), metadata.permissions().mode() & 0o777)
    }

    /// Each file and link under `/etc` and `/var`, with its inode, which changes if it is replaced.
    pub fn files(&self) -> BTreeMap<String, String> {
        let mut find = Command::new("find");
        find.current_dir(&self.root)
            .args(["etc", "var", "!", "-type", "d", "-printf", "%p %i\n"]);
        let lines = tools::stdout_of(&mut find);
        let entries = lines.lines().map(|it| it.split_once(' ').unwrap());
        entries
            .map(|(path, inode)| (path.into(), inode.into()))
            .collect()
    }

    /// The calls to `systemctl` that start or stop something, since this was last asked.
    pub fn take_restarts(&self) -> Vec<String> {
        let calls = self.read("calls");
        self.write("calls", "");
        let changes = calls
            .lines()
            .filter(|it| it.starts_with("restart") || it.starts_with("stop"));
        changes.map(String::from).collect()
    }

    /// Runs `tnr host` under a strict umask. Returns what it printed, as an error if it failed.
    pub fn tnr(&self, arguments: &[&str]) -> Result<String, String> {
        let script = format!(
            "umask 077; mount --bind -o ro \"$root/usr\" \"$root/usr\"\n{}\nexec \"$@\" --root \"$root\"",
            self.mounts
        );
        let mut command = tools::isolated(Path::new("unshare"));
        command.args(["--mount", "sh", "-ec", &script, "sh"]);
        command.arg(tools::tnr_binary()).arg("host").args(arguments);
        let output = tools::output_of(
            command
                .env("root", self.root.path())
                .env("NODE_NAME", NODE_A),
        );
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() {
            Ok(text)
        } else {
            Err(text)
        }
    }
}
