//! `tnr host` on directories that stand in for hosts. `e2e/host/` runs it under real systemd.

mod accounts;
mod host;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use self::host::HostDirectory;
use crate::harness::tools;

const BINARY: &str = "var/usrlocal/bin/tnr";
const UNIT: &str = "etc/systemd/system/tnr-rescue.service";
const DROP_IN: &str = "etc/systemd/system/tnr-rescue.service.d/00-tnr-host-install.conf";
const LINK: &str = "etc/systemd/system/multi-user.target.wants/tnr-rescue.service";
const INSTALL: [&str; 2] = ["install", "--offline"];
const RESTART: &str = "restart tnr-rescue.service";

/// A host on which somebody has followed the manual of 0.1.0.
fn set_up_by_hand() -> HostDirectory {
    let host = HostDirectory::new();
    host.write(BINARY, "the old binary");
    host.write(
        UNIT,
        include_str!("../../fixtures/written-by-3ea4c03/units/tnr-rescue.service"),
    );
    fs::create_dir_all(host.path(LINK).parent().unwrap()).unwrap();
    symlink(format!("/{UNIT}"), host.path(LINK)).unwrap();
    host.write("etc/tnr/rescue.env", "TNR_RESCUE_ARGS=--after 10m\n");
    host.write(
        "var/lib/tnr/rescue.json",
        include_str!("../../fixtures/written-by-3ea4c03/rescue.json"),
    );
    host
}

/// The paths of the files that are new, gone or replaced.
fn changes_by(host: &HostDirectory, work: impl FnOnce()) -> Vec<String> {
    let before = host.files();
    work();
    let after = host.files();
    let mut paths = Vec::from_iter(before.keys().chain(after.keys()).cloned());
    paths.retain(|it| before.get(it) != after.get(it));
    paths.sort();
    paths.dedup();
    paths
}

#[test]
fn an_install_is_repeated_without_a_change_and_undone_without_a_trace() {
    let host = HostDirectory::new();
    let bare = host.files();
    let install = || drop(host.tnr(&["install", "--offline", "--no-start"]).unwrap());
    assert_eq!(changes_by(&host, install), [LINK, UNIT, DROP_IN, BINARY]);
    assert_eq!(
        fs::read(host.path(BINARY)).unwrap(),
        fs::read(tools::tnr_binary()).unwrap()
    );
    assert_eq!(
        [BINARY, UNIT, DROP_IN].map(|it| host.access(it).1),
        [0o755, 0o644, 0o644]
    );
    assert_eq!(changes_by(&host, install), [""; 0]);
    assert_eq!(host.take_restarts(), [""; 0]);

    host.tnr(&["uninstall", "--offline"]).unwrap();
    assert_eq!(
        host.take_restarts(),
        ["stop tnr-rescue.service", "stop tnr-collect.service"]
    );
    assert_eq!(host.files(), bare);
    assert!(!host.path(DROP_IN).parent().unwrap().exists());
}

#[test]
fn a_host_that_was_set_up_by_hand_keeps_its_record_and_its_flags() {
    let host = set_up_by_hand();
    assert_eq!(
        changes_by(&host, || drop(host.tnr(&INSTALL).unwrap())),
        [UNIT, DROP_IN, BINARY]
    );
    assert_eq!(host.take_restarts(), [RESTART]);
    let printed = host.tnr(&["uninstall", "--offline"]).unwrap();
    assert!(printed.contains("/etc/tnr stays"), "{printed}");
    let left = Vec::from_iter(host.files().into_keys());
    assert_eq!(
        left,
        ["etc/group", "etc/tnr/rescue.env", "var/lib/tnr/rescue.json"]
    );
}

#[test]
fn bad_input_gets_one_line_with_the_cure_and_changes_nothing() {
    type Spoil = fn(&mut HostDirectory);
    fn remove(host: &HostDirectory, path: &str) {
        tools::stdout_of(
            std::process::Command::new("rm")
                .arg("-r")
                .arg(host.path(path)),
        );
    }
    let cases: [(Spoil, &str, &str); 12] = [
        (
            |it| {
                fs::set_permissions(it.path("etc/tnr"), fs::Permissions::from_mode(0o700)).unwrap()
            },
            "may not enter /etc/tnr",
            "chmod",
        ),
        (
            |it| remove(it, "usr/bin/systemctl"),
            "has no systemd",
            "own service manager",
        ),
        (
            |it| remove(it, "run/systemd"),
            "systemd is not running",
            "--no-start",
        ),
        (
            |it| remove(it, "usr/bin/crm_mon"),
            "has no Pacemaker",
            "install it",
        ),
        (
            |it| it.write("etc/group", ""),
            "no group haclient",
            "install Pacemaker",
        ),
        (
            |it| it.mounts = r#"mount -t tmpfs -o size=64k tmpfs "$root/var/usrlocal/bin""#,
            "No space left",
            "free some space",
        ),
        (
            |it| it.mounts = r#"mount --bind -o ro "$root/etc" "$root/etc""#,
            "Read-only file system",
            "mount that disk for writing",
        ),
        (
            |it| {
                // Byte 18 of a program names its processor. This one is of a kind that no machine emulates.
                let mut program = fs::read(it.path("bin/sh")).unwrap();
                program[18] = 0x4b;
                fs::write(it.path("foreign"), program).unwrap();
                for path in ["bin/sh", "usr/bin/systemctl"] {
                    it.copy_to(&it.path("foreign"), path);
                }
            },
            "another architecture",
            "use the release",
        ),
        (
            |it| {
                let mut find = std::process::Command::new("find");
                tools::stdout_of(
                    find.arg(it.path(""))
                        .args(["-name", "libgcc_s*", "-delete"]),
                );
            },
            "libgcc_s",
            "glibc 2.34",
        ),
        (
            |it| {
                remove(it, UNIT);
                symlink("/dev/null", it.path(UNIT)).unwrap();
            },
            "is masked",
            "systemctl unmask",
        ),
        (
            |it| it.mounts = r#"exec 9<"$root/etc/systemd/system"; flock 9"#,
            "another tnr host",
            "try again",
        ),
        (
            |it| it.write("etc/machine-config-daemon/currentconfig", "{\"spec\": "),
            "which files OpenShift manages",
            "try again",
        ),
    ];
    for (spoil, cause, cure) in cases {
        let mut host = set_up_by_hand();
        spoil(&mut host);
        let before = host.files();
        let error = host.tnr(&INSTALL).unwrap_err();
        assert!(
            error.contains(cause) && error.contains(cure),
            "{cause}: {error}"
        );
        assert_eq!(error.lines().count(), 1, "{error}");
        assert_eq!(host.files(), before, "{cause}");
        assert_eq!(host.take_restarts(), [""; 0]);
    }
}

#[test]
fn a_value_that_a_unit_file_would_misread_is_refused() {
    let host = HostDirectory::new();
    for flag in [
        "--etcd-resource=etcd\nExecStart=/bin/false",
        "--kubelet-resource=50%",
        "--etcd-endpoint=https://root:secret@etcd",
        "--api-server=http://192.0.2.5:6443",
        "--node-name=node a",
    ] {
        let refuse = || drop(host.tnr(&["install", "--offline", flag]).unwrap_err());
        assert_eq!(changes_by(&host, refuse), [""; 0]);
    }
}

/// Only the old binary starts.
const ONLY_THE_OLD_STARTS: &str =
    r#"read -r start </usr/local/bin/tnr; [ "$start" = "the old binary" ] || exit 1"#;

#[test]
fn a_binary_that_does_not_start_is_rolled_back() {
    let host = set_up_by_hand();
    host.write("on-restart", ONLY_THE_OLD_STARTS);
    let before = host.files();
    let error = host.tnr(&INSTALL).unwrap_err();
    assert!(
        error.contains("did not start") && error.contains("as it was before"),
        "{error}"
    );
    assert_eq!(host.files(), before);
    assert_eq!(host.take_restarts(), [RESTART, RESTART]);

    let host = HostDirectory::new();
    host.write("on-restart", ONLY_THE_OLD_STARTS);
    assert_eq!(
        changes_by(&host, || drop(host.tnr(&INSTALL).unwrap_err())),
        [""; 0]
    );
    assert_eq!(host.take_restarts(), [RESTART, "stop tnr-rescue.service"]);
}

#[test]
fn an_install_that_was_killed_is_finished_or_rolled_back_by_the_next() {
    for does_it_start in [true, false] {
        let host = set_up_by_hand();
        let before = host.files();
        host.write("on-restart", "kill -s KILL $PPID");
        assert_eq!(host.tnr(&INSTALL), Err(String::new()));
        // As a kill while the binary was being copied would leave it.
        host.write("var/usrlocal/bin/.tnr.tnr-new", "half");
        host.write(
            "on-restart",
            if does_it_start {
                ""
            } else {
                ONLY_THE_OLD_STARTS
            },
        );
        assert_eq!(host.tnr(&INSTALL).is_ok(), does_it_start);
        assert_eq!(host.files() == before, !does_it_start);
        assert!(
            host.files().keys().all(|it| !it.contains("/.")),
            "{:?}",
            host.files()
        );
    }
}

#[test]
fn an_eviction_does_not_interrupt_an_install() {
    let host = set_up_by_hand();
    host.write("on-restart", "kill -s TERM $PPID");
    assert!(host.tnr(&INSTALL).unwrap().contains("is running"));
}

#[test]
fn no_file_that_a_machine_config_names_is_changed() {
    let host = set_up_by_hand();
    let name = |files| {
        let units =
            json!([{"name": "tnr-rescue.service", "enabled": true, "contents": host.read(UNIT)}]);
        let config =
            json!({"spec": {"config": {"systemd": {"units": units}, "storage": {"files": files}}}});
        host.write(
            "etc/machine-config-daemon/currentconfig",
            &config.to_string(),
        );
    };
    let is_refused = |arguments: &[&str]| {
        let refuse = || {
            assert!(
                host.tnr(arguments)
                    .unwrap_err()
                    .contains("delete that MachineConfig")
            )
        };
        assert_eq!(changes_by(&host, refuse), [""; 0]);
    };
    name(json!([{"path": "/var/usrlocal/bin/tnr"}]));
    is_refused(&INSTALL);

    name(json!([]));
    assert_eq!(
        changes_by(&host, || drop(host.tnr(&INSTALL).unwrap())),
        [DROP_IN, BINARY]
    );
    let drop_in = host.read(DROP_IN);
    let unit = fs::read_to_string(tools::repository("deploy/rescue/tnr-rescue.service")).unwrap();
    assert!(
        drop_in.contains(&format!("ExecStart=\n\n{unit}")),
        "{drop_in}"
    );
    is_refused(&["uninstall", "--offline"]);

    // This is what the operator does when the MachineConfig is deleted.
    for path in [UNIT, LINK, "etc/machine-config-daemon/currentconfig"] {
        fs::remove_file(host.path(path)).unwrap();
    }
    assert_eq!(
        changes_by(&host, || drop(host.tnr(&INSTALL).unwrap())),
        [LINK, UNIT, DROP_IN]
    );
}

#[test]
fn files_get_their_labels_where_there_is_selinux() {
    let host = set_up_by_hand();
    host.write("sys/fs/selinux/enforce", "1");
    let fail = || assert!(host.tnr(&INSTALL).unwrap_err().contains("policycoreutils"));
    assert_eq!(changes_by(&host, fail), [""; 0]);
    host.copy_to(&host.path("usr/bin/systemctl"), "usr/sbin/restorecon");
    host.tnr(&INSTALL).unwrap();
    let labelled = format!("/usr/local/bin/tnr /{UNIT} /{DROP_IN} /{LINK}\n");
    assert!(
        host.read("calls").contains(&labelled),
        "{}",
        host.read("calls")
    );
}
