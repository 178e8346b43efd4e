//! Child processes, ports and scratch files, none of which outlive the test process.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread;

use tempfile::TempDir;

use super::{lock, wait_for};

/// A shell script that executes the program, beside a watchdog that kills their process group once
/// our end of the pipe closes. The kernel closes it however the test process dies.
const SUPERVISE: &str = r#"exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" 3<&- </dev/null"#;

/// A program that is killed when this is dropped. A failing test prints the end of its output.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    folder: TempDir,
    lines_on_failure: usize,
    _watchdog_pipe: Option<ChildStdin>,
}

impl Process {
    /// Starts the command with its arguments, its directory and only the variables set on it.
    pub fn spawn(command: &Command) -> Self {
        let program = Path::new(command.get_program());
        let folder = scratch_dir();
        let log = File::create(folder.path().join("log")).expect("a log file");
        let variables = command.get_envs();
        let mut child = super::tools::isolated(Path::new("sh"))
            .args(["-c", SUPERVISE, "sh"])
            .arg(program)
            .args(command.get_args())
            .envs(variables.filter_map(|(name, value)| Some((name, value?))))
            .current_dir(command.get_current_dir().unwrap_or(folder.path()))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(log.try_clone().expect("a second handle on the log"))
            .stderr(log)
            .spawn()
            .expect("sh starts");
        Self {
            name: program
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string(),
            _watchdog_pipe: child.stdin.take(),
            child: Mutex::new(child),
            folder,
            lines_on_failure: 80,
        }
    }

    /// Prints none of the output when a test fails, for programs whose output says little about
    /// that.
    pub fn quiet(mut self) -> Self {
        self.lines_on_failure = 0;
        self
    }

    pub fn id(&self) -> u32 {
        lock(&self.child).id()
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        let bytes = fs::read(self.folder.path().join("log")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Sends a signal by name, such as `TERM`, `STOP` or `CONT`, unless the program has ended.
    pub fn signal(&self, name: &str) {
        let mut child = lock(&self.child);
        if matches!(child.try_wait(), Ok(None)) {
            let kill = format!("kill -s {name} {}", child.id());
            super::tools::stdout_of(Command::new("sh").args(["-c", &kill]));
        }
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&self) {
        let mut child = lock(&self.child);
        // Both fail only when the program has already ended.
        let _ = child.kill();
        let _ = child.wait();
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.child).try_wait().expect("our own child")
    }

    pub fn wait_for_exit(&self) -> ExitStatus {
        wait_for(&format!("{} to exit", self.name), || self.exit_status())
    }

    pub fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!("{} ended with {status}:\n{}", self.name, self.tail(30));
        }
    }

    fn tail(&self, count: usize) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() && self.lines_on_failure > 0 {
            let tail = self.tail(self.lines_on_failure);
            eprintln!("--- output of {} ({})\n{tail}", self.name, self.id());
        }
    }
}

/// A TCP port that is ours until this is dropped, for programs that cannot listen on port 0.
pub struct Port {
    pub number: u16,
    _claim: UdpSocket,
}

impl Port {
    /// Reserves a free port. The kernel hands out no port of this range by itself, and holding the
    /// UDP port of the same number keeps other tests, in any process, away from it.
    pub fn reserve() -> Self {
        wait_for("a free port", || {
            let number = fastrand::u16(20_000..32_000);
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self {
                number,
                _claim: claim,
            })
        })
    }
}

/// A private directory that is removed when dropped, or else when the test process ends.
pub fn scratch_dir() -> TempDir {
    // The simulated tests all draw the same random names, so one could get another's deleted folder.
    static MADE: AtomicUsize = AtomicUsize::new(0);
    let prefix = format!("{}-", MADE.fetch_add(1, Ordering::Relaxed));
    TempDir::with_prefix_in(prefix, scratch_root()).expect("a scratch directory")
}

/// The parent of every scratch directory. A child process removes it once the test process has
/// ended.
pub(super) fn scratch_root() -> &'static Path {
    static ROOT: OnceLock<(PathBuf, Child)> = OnceLock::new();
    let (root, _cleaner) = ROOT.get_or_init(|| {
        let root = TempDir::with_prefix("tnr-test-").expect("a temporary directory");
        let root = root.keep();
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        fs::set_permissions(&root, private).expect("our own directory");
        let cleaner = Command::new("sh")
            .args(["-c", r#"read -r _; sleep 1; rm -rf "$0""#])
            .arg(&root)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        (root, cleaner.expect("sh starts"))
    });
    root
}
