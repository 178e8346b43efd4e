//! The set-up by hand that the manual of 0.1.0 describes, apart from what needs root or systemd.
//! `installer/` and `e2e/host/` follow today's.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use super::etcd::{Member, certificates, client_files};
use super::fixture::{CollectorFixture, VOTERS, assert_output, run_to_end, sample};
use crate::harness::{NODE_A, tools};
use crate::install::{self, EVENTS};

fn read(path: &str) -> String {
    fs::read_to_string(tools::repository(path)).unwrap()
}

/// Puts a program in the folder that prints a recorded output, with other names for the devices.
fn record(folder: &Path, program: &str, output: &str) {
    let rename = "s/node-a_redfish/bmc-1/g; s/node-b_redfish/node-a_bmc/g";
    let script = format!("#!/bin/sh\nsed '{rename}' '{}'\n", sample(output).display());
    fs::write(folder.join(program), script).unwrap();
    fs::set_permissions(folder.join(program), PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn the_shipped_unit_and_its_drop_in_publish_the_evidence() {
    let fixture = CollectorFixture::with(install::definition());
    fixture.allow_voters();
    let plane = &fixture.plane;
    let folder = certificates();
    let here = folder.path();
    let etcd = Member::start(NODE_A, here, None);
    let link = |target: &Path, name: &str| symlink(target, here.join(name)).unwrap();

    link(&tools::tnr_binary(), "tnr");

    record(here, "crm_mon", "rejoined-with-history");
    record(here, "cibadmin", "peer-standby.cib");
    let run = |script: &str| {
        let mut shell = tools::isolated(Path::new("sh"));
        shell.current_dir(here).args(["-euc", script]);
        shell.env("PATH", format!("{}:/usr/bin:/bin", here.display()));

        shell.env("CREDENTIALS_DIRECTORY", here);

        run_to_end(shell.env("TNR_COLLECT_ARGS", "--once"))
    };

    // What systemd would do with the unit and its drop-in.
    let (unit, drop_in) = (
        read("deploy/collect/tnr-collect.service"),
        read("deploy/collect/etcd.conf"),
    );
    fs::write(
        here.join("both.service"),
        format!("{unit}{drop_in}").replace("/usr/local/bin", &here.to_string_lossy()),
    )
    .unwrap();
    run_to_end(
        Command::new("systemd-analyze")
            .arg("verify")
            .arg(here.join("both.service")),
    )
    .unwrap();
    link(&plane.file("collector"), "kubeconfig");
    for (file, name) in client_files(here)
        .iter()
        .zip(["etcd-ca", "etcd-cert", "etcd-key"])
    {
        assert!(drop_in.contains(&format!("LoadCredential={name}:")));
        link(file, name);
    }
    let (_, start) = drop_in.split_once("ExecStart=/usr/local/bin/").unwrap();
    let start = start.split("\n\n").next().unwrap();
    let start = start.replace("https://127.0.0.1:2379", &etcd.url);
    assert_output(
        run(&start),
        Ok("cluster\npublished etcd's voters: [node-a]"),
    );

    let nodes = &fixture.object()["status"]["nodes"];
    for (index, device) in ["bmc-1", "node-a_bmc"].into_iter().enumerate() {
        let agents = nodes[index]["fencingAgents"].as_array().unwrap();
        assert_eq!(
            Vec::from_iter(agents.iter().map(|it| &it["name"])),
            [device]
        );
    }
    assert!(
        plane.api.get(VOTERS)["data"]
            .to_string()
            .contains("192.0.2.1")
    );
    assert_eq!(plane.api.list(EVENTS).len(), 1);

    fs::write(here.join("cibadmin"), "#!/bin/sh\nexit 4\n").unwrap();
    assert_output(run(&start), Ok("the CIB cannot be read"));
}
