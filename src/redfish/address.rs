//! BMC addresses as Metal3, OpenShift and people write them.

use std::net::Ipv6Addr;

use url::Url;

use super::path::{hides_parent_segment, split_prefix};

/// The Metal3 drivers that speak Redfish. Each is a valid scheme, alone or with `+http` or
/// `+https`.
const DRIVERS: [&str; 7] = [
    "redfish",
    "idrac-redfish",
    "ilo5-redfish",
    "redfish-virtualmedia",
    "idrac-virtualmedia",
    "ilo5-virtualmedia",
    "redfish-uefihttp",
];
const EXAMPLE: &str = "redfish+https://192.0.2.10/redfish/v1/Systems/1";
const MAX_LENGTH: usize = 400;

/// A parsed BMC address: where to connect, and which system to control.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// Scheme, host and port: the only place that credentials go.
    pub(super) origin: Url,
    /// What stands before `/redfish`, by which a proxy tells its BMCs apart. It is usually
    /// empty, and has no final slash.
    pub prefix: String,
    /// The path of the ComputerSystem with the prefix, or `None` if it has to be discovered.
    pub system: Option<String>,
}

/// Why an address is invalid, and what to write instead. The messages quote only parts that parsed
/// as a host or a path, since the rest may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum AddressError {
    #[error("holds a login; write {0} and use the keys `username` and `password`")]
    Login(String),
    #[error("has no scheme, which means IPMI; only Redfish is supported, so write {0}")]
    NoScheme(String),
    #[error("is for IPMI or another protocol; only Redfish is supported, so write {0}")]
    NotRedfish(String),
    #[error("has an IPv6 address without brackets; write {0}, with any port after the bracket")]
    Unbracketed(String),
    #[error("names {0}, not a system; write {1}")]
    NotASystem(&'static str, String),
    #[error("{0}; write it like {EXAMPLE}")]
    Malformed(&'static str),
}

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self, AddressError> {
        if text.len() > MAX_LENGTH {
            return Err(AddressError::Malformed("is too long"));
        }
        let (scheme, rest) = split_scheme(text);
        let protocol = scheme.and_then(protocol_of);
        // Any `@` counts: a password may hold a slash, which would seem to end the host.
        if let Some((_, rest)) = rest.rsplit_once('@') {
            let rest = if rest.contains(['/', '.', '[']) {
                rest
            } else {
                ""
            };
            return Err(AddressError::Login(suggest(protocol, rest)));
        }
        if text.contains(|c: char| c.is_whitespace() || c.is_control() || "\"'\\".contains(c)) {
            let problem = "has a space, line break, quote or backslash in it";
            return Err(AddressError::Malformed(problem));
        }
        match (scheme, protocol) {
            (_, Some(protocol)) => Self::from_parts(protocol, rest),
            (Some(_), None) => Err(AddressError::NotRedfish(suggest_for_host(rest))),
            (None, None) => Err(AddressError::NoScheme(suggest_for_host(rest))),
        }
    }

    /// Parses `rest`, the authority and path that follow the scheme.
    fn from_parts(protocol: &str, rest: &str) -> Result<Self, AddressError> {
        if rest.contains(['?', '#']) {
            return Err(AddressError::Malformed("has a query or a fragment"));
        }
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if let Some(bracketed) = with_brackets(authority) {
            let suggestion = format!("redfish+{protocol}://{bracketed}{path}");
            return Err(AddressError::Unbracketed(suggestion));
        }
        let origin = parse_origin(protocol, authority).map_err(AddressError::Malformed)?;

        // With two slashes in front, a path would read as another host.
        let mut url = origin.clone();
        url.set_path(&format!("/{}", path.trim_start_matches('/')));
        let path = url.path();
        if path.starts_with("//") || hides_parent_segment(path) {
            return Err(AddressError::Malformed("has `..` in its path"));
        }
        let (prefix, own_path) = split_prefix(path).unwrap_or(("", path));
        let lower = own_path.to_ascii_lowercase();
        let segments: Vec<_> = lower.split('/').filter(|s| !s.is_empty()).collect();
        let not_a_system = |what, path: &str| {
            let suggestion = format!("redfish+{protocol}://{authority}{prefix}{path}");
            Err(AddressError::NotASystem(what, suggestion))
        };
        let system = match segments[..] {
            [] | ["redfish"] | ["redfish", "v1"] | ["redfish", "v1", "systems"] => None,
            ["redfish", "v1", "managers", ..] => {
                return not_a_system("a Manager, the BMC itself", "/redfish/v1/Systems");
            }
            ["redfish", "v1", "chassis", ref below @ ..]
                if !matches!(below, [_, "systems", _, ..]) =>
            {
                return not_a_system("a Chassis", "/redfish/v1/Systems");
            }
            _ => match lower.find("/actions/") {
                Some(end) => return not_a_system("an action", &own_path[..end]),
                None => Some(path.into()),
            },
        };
        Ok(Self {
            origin,
            prefix: prefix.into(),
            system,
        })
    }
}

/// Formats `scheme://host:port`, with the port even where it is the default.
pub(super) fn origin_of(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    format!("{}://{host}:{port}", url.scheme())
}

fn split_scheme(text: &str) -> (Option<&str>, &str) {
    let Some((scheme, rest)) = text.split_once(':') else {
        return (None, text);
    };
    match rest.strip_prefix("//") {
        Some(rest) => (Some(scheme), rest),
        // Metal3 accepts `redfish:192.0.2.10`.
        None if protocol_of(scheme).is_some() => (Some(scheme), rest),
        None => (None, text),
    }
}

/// Maps a scheme to `https` or `http`, or to `None` if it is not for Redfish.
fn protocol_of(scheme: &str) -> Option<&'static str> {
    let scheme = scheme.to_ascii_lowercase();
    let protocol = match scheme.split_once('+') {
        Some((driver, protocol)) if DRIVERS.contains(&driver) => protocol,
        None if DRIVERS.contains(&scheme.as_str()) => "https",
        _ => &scheme,
    };
    ["https", "http"].into_iter().find(|p| *p == protocol)
}

fn parse_origin(protocol: &str, authority: &str) -> Result<Url, &'static str> {
    if authority.contains(':') && authority.contains('%') {
        return Err("has an IPv6 zone or an escape in its host, which is not supported");
    }
    match Url::parse(&format!("{protocol}://{authority}")) {
        Ok(url) if url.port() != Some(0) => Ok(url),
        Ok(_) | Err(url::ParseError::InvalidPort) => Err("has a port that is not 1 to 65535"),
        Err(url::ParseError::EmptyHost) => Err("has no host"),
        Err(_) => Err("has a host that is neither a name nor an IP address"),
    }
}

/// Adds the brackets to an authority that is a bare IPv6 address. `None` for any other authority.
fn with_brackets(authority: &str) -> Option<String> {
    if authority.parse::<Ipv6Addr>().is_ok() {
        return Some(format!("[{authority}]"));
    }
    let (host, port) = authority.rsplit_once(':')?;
    let host: Ipv6Addr = host.parse().ok()?;
    let port: u16 = port.parse().ok()?;
    Some(format!("[{host}]:{port}"))
}

/// Suggests a valid address for `rest`, the text after the scheme, or else the example.
fn suggest(protocol: Option<&str>, rest: &str) -> String {
    let protocol = protocol.unwrap_or("https");
    let printable = rest.bytes().all(|byte| byte.is_ascii_graphic());
    match Address::from_parts(protocol, rest) {
        Ok(_) if printable => format!("redfish+{protocol}://{rest}"),
        Err(AddressError::Unbracketed(suggestion)) if printable => suggestion,
        _ => EXAMPLE.into(),
    }
}

/// Suggests a Redfish address for one of another protocol. Keeps the port and path only if they
/// were meant for Redfish.
fn suggest_for_host(rest: &str) -> String {
    if rest.contains("/redfish") {
        return suggest(None, rest);
    }
    let authority = rest.split('/').next().unwrap_or_default();
    let origin = parse_origin("https", authority).ok();
    let host = origin.as_ref().and_then(Url::host_str);
    suggest(None, host.unwrap_or(authority))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parsed(text: &str) -> String {
        let address = Address::parse(text).unwrap_or_else(|error| panic!("{text} {error}"));
        origin_of(&address.origin) + address.system.as_deref().unwrap_or_default()
    }

    #[test]
    fn accepts_what_people_write() {
        for (text, expected) in [
            ("redfish://bmc", "https://bmc:443"),
            ("redfish:10.0.0.1", "https://10.0.0.1:443"),
            ("Redfish+HTTPS://BMC.example/", "https://bmc.example:443"),
            ("redfish+http://bmc/redfish/v1/", "http://bmc:80"),
            ("https://bmc:8443/redfish/v1", "https://bmc:8443"),
            (
                "https://[fd00::1]/redfish/v1/Systems/",
                "https://[fd00::1]:443",
            ),
            (
                "redfish://b/redfish/v1/Chassis/c/Systems/vm",
                "https://b:443/redfish/v1/Chassis/c/Systems/vm",
            ),
            (
                "redfish://b//redfish/v1/Systems/A/",
                "https://b:443/redfish/v1/Systems/A/",
            ),
        ] {
            assert_eq!(parsed(text), expected);
        }
    }

    #[test]
    fn a_refusal_gives_the_right_spelling() {
        for (text, expected) in [
            ("ipmi://10.0.0.1:623", "so write redfish+https://10.0.0.1"),
            ("10.0.0.1:623", "so write redfish+https://10.0.0.1"),
            ("fd00::1", "so write redfish+https://[fd00::1]"),
            ("b:8000/redfish/v1", "redfish+https://b:8000/redfish/v1"),
            ("redfish+ftp://bmc", "so write redfish+https://bmc"),
            (
                "redfish://fd00::1/x",
                "redfish+https://[fd00::1]/x, with any port after the bracket",
            ),
            (
                "https://b/redfish/v1/Managers/1",
                "redfish+https://b/redfish/v1/Systems",
            ),
            (
                "https://b/redfish/v1/Chassis/1",
                "redfish+https://b/redfish/v1/Systems",
            ),
            (
                "https://b/Systems/1/Actions/Reset",
                "redfish+https://b/Systems/1",
            ),
            (
                "http://u:p/w@d@b/x",
                "redfish+http://b/x and use the keys `username` and `password`",
            ),
        ] {
            let message = Address::parse(text).unwrap_err().to_string();
            assert!(message.ends_with(expected), "{text}: {message}");
        }
    }

    #[test]
    fn a_malformed_address_is_refused_with_its_fault() {
        for (text, expected) in [
            ("redfish://", "no host"),
            ("redfish://bmc:0", "port"),
            ("redfish://bmc:70000", "port"),
            ("redfish://10.0.0.256", "neither a name"),
            ("redfish://[fe80::1%eth0]", "zone"),
            ("https://bmc/#/login", "fragment"),
            ("redfish://b\nmc", "line break"),
            ("\"redfish://bmc\"", "quote"),
        ] {
            let message = Address::parse(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }

    proptest! {
        #![proptest_config(crate::redfish::seeded())]

        #[test]
        fn every_scheme_keeps_host_port_and_system(
            driver in prop::sample::select(&DRIVERS[..]),
            suffix in r"(\+https?)?",
            host in r"[a-z]{1,8}(\.[a-z]{2,5})?|10\.0\.0\.[1-9]|\[fd00::[1-9a-f]\]",
            port in prop::option::of(1u16..),
            path in r"/redfish/v1/Systems/[A-Z0-9][A-Za-z0-9._-]{0,5}/?",
        ) {
            let written = port.map(|port| format!(":{port}")).unwrap_or_default();
            let (protocol, usual) = if suffix == "+http" { ("http", 80) } else { ("https", 443) };
            prop_assert_eq!(
                parsed(&format!("{driver}{suffix}://{host}{written}{path}")),
                format!("{protocol}://{host}:{}{path}", port.unwrap_or(usual))
            );
        }

        #[test]
        fn a_password_is_never_quoted(
            scheme in "(redfish://|ipmi://|https:)?",
            password in "[ -~]{0,6}SECRET[ -~]{0,6}",
            rest in "(bmc|10.0.0.1:443|fd00::1)(/redfish/v1/Managers/1)?",
        ) {
            let error = Address::parse(&format!("{scheme}root:{password}@{rest}")).unwrap_err();
            prop_assert!(!error.to_string().to_uppercase().contains("SECRET"), "{error}");
        }

        #[test]
        fn any_text_gives_one_origin_or_one_line(
            text in r"(redfish:|https://|ipmi://)?([a-c0-9:/@\[\].%]|/Actions/|(?s:.)){0,16}",
        ) {
            match Address::parse(&text) {
                Ok(Address { origin, system, .. }) => {
                    let url = origin.join(&system.unwrap_or_default()).unwrap();
                    prop_assert_eq!(url.origin(), origin.origin());
                    prop_assert_eq!(url.username(), "");
                }
                Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
            }
        }
    }
}
