//! A QEMU guest with real systemd, in which the test runs shell scripts.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::harness::process::{Process, scratch_dir};
use crate::harness::{tools, wait_for};

/// The deadline of each step. The CPU is emulated, and only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// A running guest. It ends when this is dropped, and what it wrote to its disk is discarded.
pub struct Guest {
    /// The serial line to `image/agent.sh`. It is absent after the agent has failed to answer.
    agent: Option<BufReader<UnixStream>>,
    _qemu: Process,
    _folder: TempDir,
}

/// The directory of the kernel and the disk, which are built on first use.
pub fn image() -> PathBuf {
    let mut script = Command::new(tools::repository("e2e/host/image/build.sh"));
    let path = tools::stdout_of(script.stderr(Stdio::inherit()));
    path.trim().into()
}

impl Guest {
    /// Boots the image, and copies the contents of `files` to `/root`. Each route leads port 443 of
    /// an address in 192.0.2.0/24 to a server of the test. The guest can reach nothing else.
    pub fn boot(image: &Path, files: &Path, routes: &[(Ipv4Addr, SocketAddr)]) -> Self {
        let folder = scratch_dir();
        let mut tar = Command::new("tar");
        tar.args(["--create", "--dereference", "--file=files.tar", "-C"]);
        tools::stdout_of(tar.arg(files).arg(".").current_dir(&folder));
        let listener = UnixListener::bind(folder.path().join("agent")).unwrap();
        listener.set_nonblocking(true).unwrap();

        let mut network = "user,model=virtio,restrict=on,ipv6=off,net=192.0.2.0/24".to_owned();
        for (address, server) in routes {
            network +=
                &format!(",guestfwd=tcp:{address}:443-cmd:socat -lf/dev/null - TCP:{server}");
        }
        let disk = image.join("disk").display().to_string().replace(',', ",,");
        let qemu = Process::spawn(
            // Pacemaker restarts its daemons when a busy machine starves them.
            Command::new("nice")
                .args(["-n", "-10", "qemu-system-x86_64"])
                .current_dir(&folder)
                .args(["-nodefaults", "-display", "none", "-m", "2G"])
                .args(["-accel", "tcg", "-cpu", "Westmere"])
                .args(["-serial", "stdio", "-serial", "unix:agent"])
                .args(["-nic", &network])
                .arg("-drive")
                .arg(format!(
                    "id=root,if=none,format=raw,snapshot=on,file={disk}"
                ))
                .args(["-device", "nvme,drive=root,serial=root"])
                .args(["-drive", "if=virtio,format=raw,readonly=on,file=files.tar"])
                .arg("-kernel")
                .arg(image.join("kernel"))
                .arg("-append")
                .arg(concat!(
                    "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet mitigations=off ",
                    // On a busy machine the kernel's check of the emulated timer can fail.
                    "no_timer_check ",
                    // With fixed addresses, QEMU translates a program once and not at each start.
                    "norandmaps",
                )),
        );
        let (agent, _) = wait_for("QEMU to start", || {
            qemu.assert_running();
            listener.accept().ok()
        });
        agent.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut guest = Self {
            agent: Some(BufReader::new(agent)),
            _qemu: qemu,
            _folder: folder,
        };
        guest.wait_for_boot();
        guest.run("modprobe virtio_blk; tar --extract --no-same-owner --file=/dev/vda");
        guest
    }

    /// Waits for the agent of a new boot, and then until systemd has started every enabled unit.
    pub fn wait_for_boot(&mut self) {
        while self.read_line().expect("the guest boots").trim() != "booted" {}
        self.run("systemctl is-system-running --wait || { systemctl --failed; false; }");
    }

    /// Runs a script as root in `/root`, with `sh -e`. Returns its output, as an error if it fails.
    pub fn try_run(&mut self, script: &str) -> Result<String, String> {
        let agent = self.agent.as_mut().ok_or("the guest does not answer")?;
        let request = BASE64_STANDARD.encode(script);
        writeln!(agent.get_mut(), "{request}").map_err(|error| error.to_string())?;
        let answer = self.read_line()?;
        let (status, output) = answer.split_once(' ').ok_or(answer.as_str())?;
        let output = BASE64_STANDARD.decode(output.trim());
        let output = String::from_utf8_lossy(&output.map_err(|_| answer.as_str())?).into_owned();
        if status == "0" {
            Ok(output)
        } else {
            Err(format!("exit status {status}:\n{output}"))
        }
    }

    /// Runs a script that must succeed.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> String {
        match self.try_run(script) {
            Ok(output) => output,
            Err(error) => panic!("{script}\nfailed with {error}"),
        }
    }

    /// Runs a script every other second until it succeeds. The loop is in the guest, so that the polling
    /// leaves its CPU to the programs under test.
    #[track_caller]
    pub fn wait_until(&mut self, script: &str) {
        let seconds = PATIENCE.as_secs() - 30;
        let script = script.replace('\'', r"'\''");
        self.run(&format!(
            "timeout {seconds} sh -c 'until {script}; do sleep 2; done' >/dev/null"
        ));
    }

    fn read_line(&mut self) -> Result<String, String> {
        let mut agent = self.agent.take().ok_or("the guest does not answer")?;
        let mut line = String::new();
        match agent.read_line(&mut line) {
            Ok(0) => return Err("QEMU has ended".into()),
            Err(error) => return Err(format!("no answer from the guest: {error}")),
            Ok(_) => self.agent = Some(agent),
        }
        Ok(line)
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        if thread::panicking() {
            let (Ok(report) | Err(report)) = self.try_run(
                "journalctl --lines=60
                 journalctl --lines=60 --unit=tnr-rescue --unit=tnr-collect
                 tail /var/log/pods/*/*/*.log || true
                 crm_mon --one-shot --inactive",
            );
            eprintln!("--- the guest's journal and cluster\n{report}");
        }
    }
}
