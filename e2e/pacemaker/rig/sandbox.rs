//! Runs a case in network, mount and process namespaces of its own. So cases run side by side,
//! and the kernel removes all that one has made when its first process ends, however it ends.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::harness::process::{Process, scratch_dir};
use crate::harness::{tools, wait_within};

const INSIDE: &str = "TNR_INSIDE_RIG";
const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// Starts this test again inside the namespaces, where `case` is called.
pub fn sandboxed(case: fn()) {
    if is_inside() {
        return case();
    }
    let test = std::thread::current();
    let log = run_inside(&[
        "--exact",
        test.name().unwrap(),
        "--include-ignored",
        "--nocapture",
    ]);
    assert!(log.contains("1 passed"), "the case did not run:\n{log}");
}

pub fn is_inside() -> bool {
    env::var_os(INSIDE).is_some()
}

/// Runs this program again inside new namespaces, where it must succeed. Returns its output.
pub fn run_inside(arguments: &[&str]) -> String {
    check_this_machine();
    // Tools can be installed only out here, where there is a network.
    let folder_of = |name| tools::tool(name).parent().unwrap().to_owned();
    let folders = ["etcd", "kube-apiserver", "helm"].map(folder_of);
    let path = env::join_paths(folders.into_iter().chain(env::split_paths(SYSTEM_PATH))).unwrap();
    let scratch = scratch_dir();
    let inner = Process::spawn(
        Command::new("unshare")
            .args("--net --mount --pid --fork --kill-child --mount-proc".split(' '))
            .arg(tools::repository("e2e/pacemaker/rig/network.sh"))
            .arg(env::current_exe().unwrap())
            .args(arguments)
            .envs(env::vars().filter(|(name, _)| name.starts_with("TNR_")))
            .env(INSIDE, "1")
            .env("PATH", path)
            .env("TMPDIR", scratch.path()),
    )
    .quiet();
    let status = wait_within(Duration::from_secs(900), "the case", || inner.exit_status());
    let log = inner.log();
    assert!(status.success(), "the case failed:\n{log}");
    log
}

/// Panics with the cure unless this is root and Pacemaker is installed.
pub fn check_this_machine() {
    let user = Path::new("/proc/self").metadata().unwrap().uid();
    assert!(
        user == 0,
        "the Pacemaker rig makes namespaces, so it needs root"
    );
    for program in [
        "corosync",
        "pacemakerd",
        "crm_mon",
        "fence_redfish",
        "ip",
        "curl",
    ] {
        assert!(
            env::split_paths(SYSTEM_PATH).any(|folder| folder.join(program).exists()),
            "{program} is missing: apt-get install --no-install-recommends \
             pacemaker pacemaker-cli-utils corosync fence-agents iproute2 procps curl"
        );
    }
}
