//! A host whose Pacemaker tools replay recorded output, and the simulated BMC of its peer.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::bmc::{Bmc, PASSWORD, Power};
use crate::harness::process::{Process, scratch_dir};
use crate::harness::{block_on, tools, wait_until};

/// node-a, with the BMC of node-b.
pub struct RescueFixture {
    pub bmc: Bmc,
    folder: TempDir,
}

pub fn sample(name: &str) -> String {
    let path = format!("e2e/pacemaker/samples/{name}.xml");
    fs::read_to_string(tools::repository(&path)).unwrap()
}

impl RescueFixture {
    /// Pacemaker shows this sample, and the record knows the peer as a member. The peer is off
    /// unless the sample is `healthy`.
    pub fn new(crm_mon: &str) -> Self {
        let fixture = Self {
            bmc: block_on(Bmc::start()),
            folder: scratch_dir(),
        };
        if crm_mon != "healthy" {
            fixture.bmc.host().set_power(Power::Off);
        }
        fs::create_dir(fixture.path("bin")).unwrap();
        fs::create_dir(fixture.path("state")).unwrap();
        let replay = tools::repository("e2e/pacemaker/rescue/replay.sh");
        for tool in [
            "crm_mon",
            "cibadmin",
            "crm_node",
            "crm_attribute",
            "systemctl",
        ] {
            symlink(&replay, fixture.path("bin").join(tool)).unwrap();
        }
        fixture.write("crm_mon", &sample(crm_mon));
        fixture.write("crm_node", "node-a\n");
        fixture.write("crm_attribute", "");
        fixture.write("systemctl", "running\n");
        fixture.use_cib("power-loss.cib");
        fixture.write("state/rescue.json", include_str!("record.json"));
        fixture
    }

    /// Replays this CIB, with node-b's fence device pointed at the simulated BMC.
    pub fn use_cib(&self, name: &str) {
        let socket = self.bmc.socket();
        let cib = sample(name)
            .replace("10.77.0.1", &socket.ip().to_string())
            .replace("\"18443\"", &format!("\"{}\"", socket.port()))
            .replace("\"secret\"", &format!("\"{PASSWORD}\""))
            .replace("/redfish/v1/Systems/b", &self.bmc.host().path());
        self.write("cibadmin", &cib);
    }

    /// Gives a fence device a parameter, in place of any that it has by that name.
    pub fn set_parameter(&self, device: &str, name: &str, value: &str) {
        self.remove_parameter(device, name);
        let set = format!(r#"<instance_attributes id="{device}-i">"#);
        let pair = format!(r#"<nvpair id="{device}-{name}" name="{name}" value="{value}"/>"#);
        self.edit("cibadmin", &set, &format!("{set}\n{pair}"));
    }

    pub fn remove_parameter(&self, device: &str, name: &str) {
        let (cib, id) = (self.read("cibadmin"), format!(r#"id="{device}-{name}""#));
        let lines = Vec::from_iter(cib.lines().filter(|line| !line.contains(&id)));
        self.write("cibadmin", &lines.join("\n"));
    }

    /// Points a fence device at this BMC's host.
    pub fn point(&self, device: &str, bmc: &Bmc) {
        self.set_parameter(device, "ipport", &bmc.socket().port().to_string());
        self.set_parameter(device, "systems_uri", &bmc.host().path());
    }

    /// Adds fencing levels, each as its target, index and device.
    pub fn set_levels(&self, levels: &[(&str, u8, &str)]) {
        let levels = String::from_iter(levels.iter().map(|(target, index, device)| {
            format!(
                r#"<fencing-level id="{target}-{index}" target="{target}" index="{index}" devices="{device}"/>"#
            )
        }));
        let topology = format!("<fencing-topology>{levels}</fencing-topology></configuration>");
        self.edit("cibadmin", "</configuration>", &topology);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Replaces a file atomically. One with a tool's name is that tool's output.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path("draft"), text).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} has no {old}");
        self.write(name, &text.replace(old, new));
    }

    pub fn record(&self) -> Value {
        serde_json::from_str(&self.read("state/rescue.json")).unwrap()
    }

    /// How often a tool has been run.
    pub fn calls(&self, tool: &str) -> usize {
        let calls = self.read("calls");
        calls.lines().filter(|it| it.starts_with(tool)).count()
    }

    /// Prepares `tnr rescue`, with only the replaying tools on its `PATH`.
    pub fn command(&self) -> Command {
        let mut command = tools::isolated(&tools::tnr_binary());
        command.env("PATH", self.path("bin"));
        command.env("REPLAY", self.folder.path());
        command.args(["rescue", "--after=1s", "--interval=1s", "--state-dir"]);
        command.arg(self.path("state"));
        command
    }

    /// Starts the service. The harness needs the usual `PATH` behind the replaying tools.
    pub fn start(&self, args: &[&str]) -> Process {
        let path = std::env::var("PATH").unwrap();
        let path = format!("{}:{path}", self.path("bin").display());
        Process::spawn(self.command().env("PATH", path).args(args))
    }

    /// Runs one round, and returns whether it succeeded, and all that it printed.
    pub fn once(&self, args: &[&str]) -> (bool, String) {
        let output = tools::output_of(self.command().arg("--once").args(args));
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!text.contains(PASSWORD), "{text}");
        (output.status.success(), text)
    }

    /// Waits until the service has looked often enough for `--after` to pass.
    pub fn wait_for_looks(&self) {
        let wanted = self.calls("crm_mon") + 5;
        wait_until("five more looks", || self.calls("crm_mon") >= wanted);
    }

    #[track_caller]
    pub fn assert_untouched(&self) {
        assert_eq!(self.bmc.resets(), [""; 0]);
        assert_eq!(self.calls("crm_attribute"), 0);
    }
}

#[track_caller]
pub fn wait_for_log(service: &Process, text: &str) {
    wait_until(text, || {
        service.assert_running();
        service.log().contains(text)
    });
}
