//! Finds the programs that the tests run.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{OnceLock, RwLock};

/// A path in this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The folder of other projects' files that `TNR_SHARED` names, if any.
pub fn shared() -> Option<PathBuf> {
    let folder = env::var_os("TNR_SHARED").filter(|folder| !folder.is_empty());
    folder.map(PathBuf::from)
}

/// The binary under test.
pub fn tnr_binary() -> PathBuf {
    env::var_os("TNR_BINARY").map_or_else(|| env!("CARGO_BIN_EXE_tnr").into(), PathBuf::from)
}

/// Looks in `KUBEBUILDER_ASSETS`, then on `PATH`, then installs the pinned version.
pub fn tool(name: &str) -> PathBuf {
    static INSTALLED: OnceLock<PathBuf> = OnceLock::new();
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = assets.into_iter().chain(env::split_paths(&path));
    let found = folders.map(|dir| dir.join(name)).find(|it| it.is_file());
    found.unwrap_or_else(|| {
        let program = INSTALLED.get_or_init(install).join(name);
        assert!(program.is_file(), "{name} is missing: put it on PATH");
        program
    })
}

fn install() -> PathBuf {
    let mut script = Command::new(repository("e2e/harness/install-tools.sh"));
    stdout_of(script.stderr(Stdio::inherit())).trim().into()
}

/// A command that inherits nothing but `PATH`, so neither the user's kubeconfig nor a proxy.
pub fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", env::var_os("PATH").unwrap_or_default())
        .env("HOME", super::process::scratch_root());
    command
}

/// Each running command holds this for reading.
static COMMANDS: RwLock<()> = RwLock::new(());

/// Waits for the commands that any test is running just now. A child has a copy of each of our open
/// files until it has started its program, and so keeps a file locked after we have closed it.
pub fn wait_for_running_commands() {
    drop(COMMANDS.write());
}

/// Runs a command to its end, whatever its exit status.
pub fn output_of(command: &mut Command) -> Output {
    let _running = COMMANDS.read();
    let output = command.output();
    output.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()))
}

/// Runs a command that must succeed.
pub fn stdout_of(command: &mut Command) -> String {
    let output = output_of(command);
    assert!(
        output.status.success(),
        "{command:?} ended with {}:\n{}{}",
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}
