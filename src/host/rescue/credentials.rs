//! Finds the credentials of the peer's BMC, in its fence device or under `--credentials`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::net::Ipv6Addr;
use std::path::Path;

use crate::pacemaker::cib::{Cib, FenceDevice};
use crate::redfish::Credentials;

const KEYS: [&str; 6] = [
    "address",
    "username",
    "password",
    "certificateVerification",
    "fingerprint",
    "ca.crt",
];
const MAX_BYTES: u64 = 1 << 20;
const CURE: &str =
    "pass --credentials with a directory of the files address, username and password";

/// Valid credentials, as the keys of a Secret. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct PeerCredentials {
    /// Where they come from, and which BMC they are for.
    pub source: String,
    pub keys: BTreeMap<String, Vec<u8>>,
}

impl PeerCredentials {
    /// Reads one file for each key, named in any letter case.
    pub fn from_directory(directory: &Path) -> Result<Self, String> {
        let source = format!("--credentials {}", directory.display());
        let keys = read_keys(directory);
        let keys = keys.map_err(|error| format!("cannot read {source}: {error}; {CURE}"))?;
        Self::validate(&source, keys)
    }

    /// Reads the parameters of the `fence_redfish` device that fences the peer.
    pub fn from_cib(cib: &Cib, peer: &str) -> Result<Self, String> {
        let devices = Vec::from_iter(cib.devices.iter().filter(|it| it.is_switch_of(peer)));
        let is_usable = |it: &&&FenceDevice| it.agent == "fence_redfish" && !it.is_disabled();
        let Some(device) = devices.iter().find(is_usable) else {
            return Err(match devices.first() {
                None => format!(
                    "the CIB has no fence device for {peer}; name it in a device's pcmk_host_list, \
                     or {CURE}"
                ),
                Some(it) => format!(
                    "fence device {} of {peer} is disabled or is not fence_redfish; {CURE}",
                    it.id
                ),
            });
        };
        let source = format!("fence device {}", device.id);
        let required = |name| {
            let value = device.parameter(name);
            value.ok_or_else(|| format!("the CIB does not hold the {name} of {source}; {CURE}"))
        };
        let verification = if device.is_on("ssl_insecure") {
            "Disabled"
        } else {
            "Enabled"
        };
        let address = address(device, required("ip")?);
        let keys = [
            ("address", address.as_str()),
            ("username", required("username")?),
            ("password", required("password")?),
            ("certificateVerification", verification),
        ];
        let keys = keys.map(|(key, value)| (key.into(), value.into()));
        Self::validate(&source, keys.into())
    }

    fn validate(source: &str, keys: BTreeMap<String, Vec<u8>>) -> Result<Self, String> {
        let parsed = Credentials::from_secret(&keys).map_err(|it| format!("{source}: {it}"))?;
        let source = format!("{source} for {}", parsed.origin());
        Ok(Self { source, keys })
    }
}

/// The address that `fence_redfish` uses, which is always HTTPS.
fn address(device: &FenceDevice, ip: &str) -> String {
    let port = device.parameter("ipport").unwrap_or("443");
    let authority = if ip.parse::<Ipv6Addr>().is_ok() {
        format!("[{ip}]:{port}")
    } else if ip.contains(':') && !ip.ends_with(']') {
        ip.into()
    } else {
        format!("{ip}:{port}")
    };
    let system = device.parameter("systems_uri").unwrap_or_default();
    format!("redfish+https://{authority}{system}")
}

fn read_keys(directory: &Path) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let mut keys = BTreeMap::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if KEYS.iter().any(|key| key.eq_ignore_ascii_case(&name)) {
            let mut bytes = Vec::new();
            let file = File::open(entry.path());
            file.and_then(|it| it.take(MAX_BYTES).read_to_end(&mut bytes))
                .map_err(|error| io::Error::other(format!("{name}: {error}")))?;
            keys.insert(name, bytes);
        }
    }
    Ok(keys)
}
