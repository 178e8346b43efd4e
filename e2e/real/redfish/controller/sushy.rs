//! A whole remediation against sushy-tools, a Redfish service that others wrote.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use super::{remediate, set_keys};
use crate::harness::process::{Port, Process, scratch_dir};
use crate::harness::{Site, http, tools, wait_until};

const PASSWORD: &str = "sushy-password";

/// The configuration file for sushy-tools. It is Python, which also lets it shorten a random delay
/// of up to 11 s.
fn configuration(folder: &Path, port: u16, uuid: &str) -> String {
    let folder = folder.display();
    format!(
        "import bcrypt, pathlib, types
from sushy_tools.emulator.resources.systems import fakedriver
fakedriver.random = types.SimpleNamespace(randint=lambda low, high: 2)
hashed = bcrypt.hashpw(b'{PASSWORD}', bcrypt.gensalt(4)).decode()
pathlib.Path('{folder}/htpasswd').write_text('admin:' + hashed)
SUSHY_EMULATOR_LISTEN_IP = '127.0.0.1'
SUSHY_EMULATOR_LISTEN_PORT = {port}
SUSHY_EMULATOR_SSL_CERT = '{folder}/crt'
SUSHY_EMULATOR_SSL_KEY = '{folder}/key'
SUSHY_EMULATOR_AUTH_FILE = '{folder}/htpasswd'
SUSHY_EMULATOR_STATE_DIR = '{folder}/state'
SUSHY_EMULATOR_FAKE_SYSTEMS = [
    dict(uuid='4c4c4544-0035-3410-8050-c6c04f314733', name='other', power_state='On', nics=[]),
    dict(uuid='{uuid}', name='target', power_state='On', nics=[]),
]
"
    )
}

#[test]
fn a_whole_remediation_passes_against_sushy_tools() {
    let mut install = Command::new(tools::repository("e2e/real/redfish/install-sushy-tools.sh"));
    let emulator = tools::stdout_of(install.stderr(Stdio::inherit()));
    let site = Site::start();
    site.b.hang();
    let uuid = site.b.bmc.host().uuid();
    let folder = scratch_dir();
    let port = Port::reserve();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let certificate = identity.cert.pem();
    for (name, contents) in [
        ("crt", certificate.clone()),
        ("key", identity.signing_key.serialize_pem()),
        ("config", configuration(folder.path(), port.number, &uuid)),
    ] {
        fs::write(folder.path().join(name), contents).unwrap();
    }
    let mut command = Command::new(emulator.trim());
    command
        .args(["--fake", "--config"])
        .arg(folder.path().join("config"));
    let sushy = Process::spawn(&command);
    wait_until("sushy-tools to listen", || {
        sushy.assert_running();
        TcpStream::connect(("127.0.0.1", port.number)).is_ok()
    });
    let origin = format!("https://127.0.0.1:{}", port.number);
    let system = format!("/redfish/v1/Systems/{uuid}");
    let read = http::client(Some(&certificate)).get(origin.clone() + &system);
    assert_eq!(http::send(read.try_clone().unwrap()).unwrap_err().code, 401);

    let address = format!("redfish+{origin}");
    let keys = json!({"address": address, "username": "admin", "password": PASSWORD, "ca.crt": certificate});
    set_keys(&site, &keys);
    let _tnr = site.tnr().start();
    let remediation = remediate(&site);
    remediation.wait_for_phase("Booting");
    let history = site.ledger()["history"].to_string();
    assert!(history.contains("HostOff"), "{history}");
    site.b.recover();
    remediation.wait_until_gone();

    let document = http::send(read.basic_auth("admin", Some(PASSWORD))).unwrap();
    let document: serde_json::Value = serde_json::from_str(&document).unwrap();
    assert_eq!(document["PowerState"], "On");
    let log = sushy.log();
    let resets: Vec<_> = log.lines().filter(|line| line.contains("POST /")).collect();
    assert!(
        resets.len() >= 2 && resets.iter().all(|line| line.contains(&system)),
        "{log}"
    );
}
