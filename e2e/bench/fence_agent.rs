//! Debian's `fence_redfish`, run as Pacemaker runs it.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use crate::harness::bmc::{self, Bmc};
use crate::harness::process::scratch_dir;
use crate::harness::tools;

const PROGRAM: &str = "/usr/sbin/fence_redfish";

/// Power-cycles the host, and returns when the agent was started. The options go to standard input.
/// It verifies the certificate, as `tnr` does, and is spared the search for the system.
pub fn reboot(bmc: &Bmc) -> Instant {
    let program = Path::new(PROGRAM);
    assert!(
        program.is_file(),
        "{PROGRAM} is missing: apt-get install fence-agents"
    );
    let folder = scratch_dir();
    let authority = folder.path().join("ca.crt");
    fs::write(&authority, bmc.ca_pem()).expect("a scratch file");
    let options = format!(
        "action=reboot\nip={}\nipport={}\nusername={}\npassword={}\nsystems_uri={}\n",
        bmc.socket().ip(),
        bmc.socket().port(),
        bmc::USERNAME,
        bmc::PASSWORD,
        bmc.host().path(),
    );
    let mut command = tools::isolated(program);
    command.env("REQUESTS_CA_BUNDLE", authority);
    command.stdin(Stdio::piped()).stdout(Stdio::null());

    let started = Instant::now();
    let mut agent = command.spawn().expect("the agent starts");
    let input = agent.stdin.take();
    let written = input.expect("a pipe").write_all(options.as_bytes());
    written.expect("the agent reads its options");
    assert!(
        agent.wait().expect("our child").success(),
        "{PROGRAM} failed"
    );
    started
}
