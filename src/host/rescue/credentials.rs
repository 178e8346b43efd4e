//! Finds the addresses and credentials of both hosts' BMCs, in their fence devices or under `--credentials`.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;
use std::path::Path;
use std::{fs, io};

use super::report::Report;
use crate::bmc::{self, Source};
use crate::clock;
use crate::host::file::read_bounded;
use crate::pacemaker::cib::{Cib, FenceDevice, Fencing};
use crate::plan::rescue::{Cluster, Device};

const KEYS: [&str; 6] = [
    "address",
    "username",
    "password",
    "certificateVerification",
    "fingerprint",
    "ca.crt",
];
const ADVICE: &str =
    "pass --credentials with a directory of the files address, username and password";

/// The limit for each host. Pacemaker has nine levels at most.
const MAX_DEVICES: usize = 9;

/// A device with its valid credentials. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct Access {
    pub device: Device,
    pub source: Source,
    /// The address and the credentials, under the keys of a BMC's Secret.
    pub keys: BTreeMap<String, Vec<u8>>,
}

/// Finds the peer's devices in Pacemaker's order, followed by this host's, and fails unless the peer has
/// one that can be used. If there is a `directory`, it takes the place of the peer's devices. The report
/// gets a warning for each other Redfish device of the peer that cannot be used.
pub fn find(
    cib: &Cib,
    cluster: &Cluster,
    directory: Option<&Path>,
    report: &mut Report,
) -> Result<Vec<Access>, String> {
    let now = clock::wall();
    let fencing = cib.fencing_of(&cluster.peer, now);
    let of_peer = match directory {
        Some(directory) => vec![Access::from_directory(directory)],
        None => from_cib(&fencing),
    };
    let mut problems = of_peer.iter().filter_map(|it| it.as_ref().err().cloned());
    if !of_peer.iter().any(Result::is_ok) {
        let first = problems.next();
        return Err(first.unwrap_or_else(|| why_none(&fencing, &cluster.peer)));
    }
    report.warn(problems);
    let mut devices = Vec::from_iter(of_peer.into_iter().flatten());
    let own_fencing = cib.fencing_of(&cluster.own, now);
    for mut own in from_cib(&own_fencing).into_iter().flatten() {
        own.device.is_own = true;
        devices.push(own);
    }
    Ok(devices)
}

/// The `fence_redfish` devices with which Pacemaker would fence a node, in its order.
fn from_cib(fencing: &Fencing) -> Vec<Result<Access, String>> {
    let devices = fencing
        .power_switches()
        .filter(|it| it.agent == "fence_redfish");
    devices.take(MAX_DEVICES).map(Access::from_device).collect()
}

/// Why Pacemaker would use no `fence_redfish` device for the peer.
fn why_none(fencing: &Fencing, peer: &str) -> String {
    if fencing.levels.is_empty() {
        return format!(
            "the CIB has no fence device for {peer}; name it in a device's pcmk_host_list, or {ADVICE}"
        );
    }
    match fencing.check(|_| None) {
        Err(why) => format!("Pacemaker cannot fence {peer}: {why}; mend that, or {ADVICE}"),
        Ok(()) => {
            format!("Pacemaker fences {peer} with another agent than fence_redfish; {ADVICE}")
        }
    }
}

impl Access {
    /// Reads one file for each key, named in any letter case.
    fn from_directory(directory: &Path) -> Result<Self, String> {
        let name = format!("--credentials {}", directory.display());
        let keys = read_keys(directory);
        let keys = keys.map_err(|error| format!("cannot read {name}: {error}; {ADVICE}"))?;
        Self::validate(&name, Source::Directory, keys)
    }

    /// Reads the parameters of a `fence_redfish` device.
    fn from_device(device: &FenceDevice) -> Result<Self, String> {
        let name = format!("fence device {}", device.id);
        // With a script, the agent ignores `password`, so that may be out of date. We cannot run the
        // script, because it is meant to run as root.
        if device.has_parameter("password_script") {
            return Err(format!(
                "the CIB does not hold the password of {name}, which has a password_script; {ADVICE}"
            ));
        }
        let optional = |parameter| match device.parameter(parameter) {
            None if device.has_parameter(parameter) => Err(missing(parameter, &name)),
            value => Ok(value.filter(|it| !it.is_empty())),
        };
        let required = |parameter| optional(parameter)?.ok_or_else(|| missing(parameter, &name));
        let path = match (optional("systems_uri")?, optional("redfish_uri")?) {
            (Some(system), _) => system,
            (None, Some(root)) if is_service_root(root) => root,
            (None, Some(_)) => {
                return Err(format!(
                    "the redfish_uri of {name} does not end in /redfish/v1; set its systems_uri"
                ));
            }
            (None, None) => "",
        };
        let is_insecure = device.is_on("ssl_insecure");
        let verification = if is_insecure { "Disabled" } else { "Enabled" };
        let address = address(required("ip")?, optional("ipport")?, path);
        let keys = [
            ("address", address.as_str()),
            ("username", required("username")?),
            ("password", required("password")?),
            ("certificateVerification", verification),
        ];
        let keys = keys.map(|(key, value)| (key.into(), value.into()));
        Self::validate(&name, Source::FenceDevice, keys.into())
    }

    fn validate(
        name: &str,
        source: Source,
        keys: BTreeMap<String, Vec<u8>>,
    ) -> Result<Self, String> {
        let login_key = bmc::login_key(&keys, source).map_err(|why| format!("{name}: {why}"))?;
        // The address was accepted above, so it contains no user or password and may be shown.
        let address = keys.iter().find(|it| it.0.eq_ignore_ascii_case("address"));
        let address = address.map(|(_, value)| String::from_utf8_lossy(value));
        let device = Device {
            name: name.into(),
            address: address.unwrap_or_default().as_ref().into(),
            login_key,
            is_own: false,
        };
        Ok(Self {
            device,
            source,
            keys,
        })
    }
}

fn missing(parameter: &str, device: &str) -> String {
    format!("the CIB does not hold the {parameter} of {device}; {ADVICE}")
}

fn is_service_root(path: &str) -> bool {
    let path = path.trim_end_matches('/').to_ascii_lowercase();
    path.ends_with("/redfish/v1")
}

/// The address that `fence_redfish` uses, which is always HTTPS.
fn address(ip: &str, port: Option<&str>, path: &str) -> String {
    let port = port.unwrap_or("443");
    let authority = if ip.parse::<Ipv6Addr>().is_ok() {
        format!("[{ip}]:{port}")
    } else if ip.contains(':') && !ip.ends_with(']') {
        ip.into()
    } else {
        format!("{ip}:{port}")
    };
    format!("redfish+https://{authority}{path}")
}

fn read_keys(directory: &Path) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let mut keys = BTreeMap::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if KEYS.iter().any(|key| key.eq_ignore_ascii_case(&name)) {
            let bytes = read_bounded(&entry.path())
                .map_err(|error| io::Error::other(format!("{name}: {error}")))?;
            keys.insert(name, bytes);
        }
    }
    Ok(keys)
}
