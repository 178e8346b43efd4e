//! Where credentials came from, so that advice names a setting that the reader can change.
//!
//! A message is written with the placeholders below, and [`Source::fill_in`] replaces them when it
//! is shown.

/// The setting that gives the host and port.
pub(super) const HOST_SETTING: &str = "<host>";
/// The settings that give those, and the path of the Redfish service.
pub(super) const SERVICE_SETTING: &str = "<service>";
/// The setting that gives the path of the system.
pub(super) const SYSTEM_SETTING: &str = "<system>";
pub(super) const LOGIN_SETTINGS: &str = "<login>";
/// Completes "if your own authority signed it, ...".
pub(super) const HOW_TO_ADD_AUTHORITY: &str = "<add authority>";
/// Completes "if its fingerprint is the right one, ...".
pub(super) const HOW_TO_PIN: &str = "<pin>";

/// The kind of place that holds a BMC's address and login.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Secret,
    /// The directory that `tnr rescue --credentials` names, with a file for each key of a Secret.
    Directory,
    /// One of Pacemaker's fence devices.
    FenceDevice,
}

impl Source {
    /// Replaces each placeholder in `message` with what the setting is called in this place.
    pub(super) fn fill_in(self, message: &str) -> String {
        let [host, service, system, login, add_authority, pin] = match self {
            Self::Secret => [
                "`address`",
                "`address`",
                "`address`",
                "`username` and `password`",
                "put that in the Secret's `ca.crt`, or in a ConfigMap that the chart's \
                 caBundle.configMap names (OpenShift's default bundle has it only if the cluster \
                 Proxy's spec.trustedCA names it)",
                "set `fingerprint` in the Secret to it",
            ],
            Self::Directory => [
                "the file `address` of --credentials",
                "the file `address` of --credentials",
                "the file `address` of --credentials",
                "the files `username` and `password` of --credentials",
                "put that in the file `ca.crt` of --credentials",
                "write it to the file `fingerprint` of --credentials",
            ],
            Self::FenceDevice => [
                "the fence device's `ip` and `ipport`",
                "the fence device's `ip`, `ipport` and `redfish_uri`",
                "the fence device's `systems_uri`",
                "the fence device's `username` and `password`",
                "add that to this host's trust store",
                "pass --credentials with it in the file `fingerprint`, \
                 or set `ssl_insecure=1` on the fence device",
            ],
        };
        message
            .replace(HOST_SETTING, host)
            .replace(SERVICE_SETTING, service)
            .replace(SYSTEM_SETTING, system)
            .replace(LOGIN_SETTINGS, login)
            .replace(HOW_TO_ADD_AUTHORITY, add_authority)
            .replace(HOW_TO_PIN, pin)
    }
}
