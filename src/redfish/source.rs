//! Where credentials came from, so that advice names a setting that the reader can change.

/// The kind of place that holds a BMC's address and login.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Secret,
    /// The directory that `tnr rescue --credentials` names, with a file for each key of a Secret.
    Directory,
    /// One of Pacemaker's fence devices.
    FenceDevice,
}

/// What the settings are called in one kind of place.
pub(super) struct Settings {
    /// Gives the host and port.
    pub host: &'static str,
    /// Gives those, and the path of the Redfish service.
    pub service: &'static str,
    /// Gives the path of the system.
    pub system: &'static str,
    pub login: &'static str,
    /// How to trust a company's authority. Completes "if your own authority signed it, ...".
    pub add_authority: &'static str,
    /// How to trust one certificate. Completes "if its fingerprint is the right one, ...".
    pub pin: &'static str,
}

impl Source {
    pub(super) const ALL: [Self; 3] = [Self::Secret, Self::Directory, Self::FenceDevice];

    pub(super) fn settings(self) -> Settings {
        match self {
            Self::Secret => Settings {
                host: "`address`",
                service: "`address`",
                system: "`address`",
                login: "`username` and `password`",
                add_authority: "put that in the Secret's `ca.crt`, or in a ConfigMap that the \
                    chart's caBundle.configMap names (OpenShift's default bundle has it only if \
                    the cluster Proxy's spec.trustedCA names it)",
                pin: "set `fingerprint` in the Secret to it",
            },
            Self::Directory => Settings {
                host: "the file `address` of --credentials",
                service: "the file `address` of --credentials",
                system: "the file `address` of --credentials",
                login: "the files `username` and `password` of --credentials",
                add_authority: "put that in the file `ca.crt` of --credentials",
                pin: "write it to the file `fingerprint` of --credentials",
            },
            Self::FenceDevice => Settings {
                host: "the fence device's `ip` and `ipport`",
                service: "the fence device's `ip`, `ipport` and `redfish_uri`",
                system: "the fence device's `systems_uri`",
                login: "the fence device's `username` and `password`",
                add_authority: "add that to this host's trust store",
                pin: "pass --credentials with it in the file `fingerprint`, \
                    or set `ssl_insecure=1` on the fence device",
            },
        }
    }
}
