//! Parses a fencing Secret, tolerating stray white space, byte order marks and letter case.

use std::collections::BTreeMap;
use std::fmt::Display;

use aws_lc_rs::digest::{SHA256, digest};
use secrecy::{ExposeSecret, SecretString};

use super::address::{Address, origin_of};
use super::source::{SERVICE_SETTING, SYSTEM_SETTING, Source};
use super::tls::{SystemRoots, Trust};
use crate::text::OutsideText;

/// Where a BMC is, how to recognise it and how to log in.
#[derive(Clone, Debug)]
pub struct Credentials {
    pub address: Address,
    pub(super) username: String,
    pub(super) password: SecretString,
    pub(super) trust: Trust,
    /// Whether the system's UUID must be compared with the Node's. `identityCheck` turns it off.
    pub checks_identity: bool,
}

/// A key of the Secret that is missing or invalid. The message never quotes a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("key `{key}` {problem}")]
pub struct CredentialsError {
    key: &'static str,
    problem: OutsideText<600>,
}

impl CredentialsError {
    /// The message, in words that fit where the credentials came from.
    pub fn describe(&self, source: Source) -> String {
        let Self { key, problem } = self;
        match source {
            Source::Secret => self.to_string(),
            Source::Directory => format!("the file `{key}` {problem}"),
            Source::FenceDevice if *key == "address" => source.fill_in(&format!(
                "{SERVICE_SETTING} and {SYSTEM_SETTING} do not add up to the address of a Redfish system"
            )),
            Source::FenceDevice => format!("the fence device's `{key}` {problem}"),
        }
    }
}

fn invalid(key: &'static str, problem: impl Display) -> CredentialsError {
    let problem = problem.to_string().into();
    CredentialsError { key, problem }
}

impl Credentials {
    /// Parses and validates the `data` of a Secret.
    pub fn from_secret(data: &BTreeMap<String, Vec<u8>>) -> Result<Self, CredentialsError> {
        let keys = SecretKeys(data);
        let address = keys.required("address")?;
        let username = keys.login_field("username")?;
        let password = keys.login_field("password")?;
        if username.contains(':') {
            let problem = "has a colon, which HTTP forbids in a user name; give only the name";
            return Err(invalid("username", problem));
        }
        let is_password = address == password;
        let address = Address::parse(address).map_err(|error| match is_password {
            // A suggested spelling would show a password that was saved under the wrong key.
            true => invalid(
                "address",
                "is the same as `password`; give the BMC's address",
            ),
            false => invalid("address", error),
        })?;
        let trust = keys.trust()?;
        if matches!(trust, Trust::Pin(_)) && address.origin.scheme() == "http" {
            let problem = "cannot be checked over plain HTTP; use redfish+https:// in `address`";
            return Err(invalid("fingerprint", problem));
        }
        Ok(Self {
            address,
            username: username.into(),
            password: password.into(),
            trust,
            checks_identity: keys.is_enabled("identityCheck")?,
        })
    }

    /// The BMC's origin, as `scheme://host:port`.
    pub fn origin(&self) -> String {
        origin_of(&self.address.origin)
    }

    /// The name under which failed logins are counted, as `account#password`. It changes with the
    /// BMC, the user name and the password, and with nothing else.
    ///
    /// The password's part has only 16 bits, so that very many passwords share it.
    pub fn login_key(&self) -> String {
        let hash = |text: &str| hex::encode(digest(&SHA256, text.as_bytes()));
        let (origin, prefix) = (self.origin(), &self.address.prefix);
        let account = format!("{origin}{prefix}\n{}", self.username);
        let login = format!("{account}\n{}", self.password.expose_secret());
        format!("{:.16}#{:.4}", hash(&account), hash(&login))
    }

    /// Makes every client of these credentials go on trusting an authority that is removed from the
    /// system's bundle, so that a change of the bundle cannot leave a host off.
    pub fn trust_removed_authorities(&self) {
        if let Trust::SystemRoots(roots) = &self.trust {
            roots.trust_removed();
        }
    }
}

impl Address {
    /// The address in the `data` of a Secret, whatever its other keys hold.
    pub fn from_secret(data: &BTreeMap<String, Vec<u8>>) -> Option<Self> {
        let address = SecretKeys(data).required("address").ok()?;
        Self::parse(address).ok()
    }
}

/// Typed access to the `data` of a Secret.
struct SecretKeys<'a>(&'a BTreeMap<String, Vec<u8>>);

impl<'a> SecretKeys<'a> {
    /// Chooses how to verify the BMC's certificate. The most specific key wins, so that
    /// `certificateVerification: Disabled` can stay for Pacemaker's fence agent, which cannot pin.
    fn trust(&self) -> Result<Trust, CredentialsError> {
        let verify = self.is_enabled("certificateVerification")?;
        if let Some(text) = self.optional("fingerprint")? {
            let pin = text.parse().map(Trust::Pin);
            return pin.map_err(|error| invalid("fingerprint", error));
        }
        match self.optional("ca.crt")? {
            Some(pem) => Trust::from_pem(pem).map_err(|problem| invalid("ca.crt", problem)),
            None if verify => Ok(Trust::SystemRoots(SystemRoots::default())),
            // A failed export leaves an empty file, which must not turn a pin into no check at all.
            None if self.bytes("fingerprint").is_some() => {
                Err(invalid("fingerprint", "is empty; fill it in or remove it"))
            }
            None => Ok(Trust::AcceptAll),
        }
    }

    /// Reads `Enabled` or `Disabled`. An absent key means enabled.
    fn is_enabled(&self, key: &'static str) -> Result<bool, CredentialsError> {
        match self.optional(key)?.map(str::to_ascii_lowercase).as_deref() {
            None | Some("enabled") => Ok(true),
            Some("disabled") => Ok(false),
            Some(_) => Err(invalid(key, "is not understood; write Enabled or Disabled")),
        }
    }

    /// Reads the user name or password. Rejects control characters, so that no failed login is
    /// spent on a value that cannot be right.
    fn login_field(&self, key: &'static str) -> Result<&'a str, CredentialsError> {
        let value = self.required(key)?;
        if value.contains(char::is_control) {
            let problem = "has a line break or control character in it; save it as one line";
            return Err(invalid(key, problem));
        }
        Ok(value)
    }

    fn required(&self, key: &'static str) -> Result<&'a str, CredentialsError> {
        let problem = "is missing or empty; a BMC needs an address, a user name and a password";
        self.optional(key)?.ok_or_else(|| invalid(key, problem))
    }

    /// Reads a key as trimmed text. `None` if it is absent or blank.
    fn optional(&self, key: &'static str) -> Result<Option<&'a str>, CredentialsError> {
        let Some(bytes) = self.bytes(key) else {
            return Ok(None);
        };
        // UTF-16 without a byte order mark is valid UTF-8, full of zero bytes.
        let text = str::from_utf8(bytes).ok().filter(|t| !t.contains('\0'));
        let problem = "is not UTF-8 text; save it as UTF-8, and under `data` base64-encode it once";
        let text = text.ok_or_else(|| invalid(key, problem))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    /// Looks a key up by its exact name, and then in any letter case.
    fn bytes(&self, key: &str) -> Option<&'a [u8]> {
        let other_case = || self.0.iter().find(|(k, _)| k.eq_ignore_ascii_case(key));
        Some(self.0.get_key_value(key).or_else(other_case)?.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(changes: &[(&str, &[u8])]) -> Result<Credentials, CredentialsError> {
        let usual: [(&str, &[u8]); 3] = [
            ("address", b"redfish://bmc"),
            ("username", b"root"),
            ("password", b"hunter2"),
        ];
        let keys = usual.iter().chain(changes);
        Credentials::from_secret(&keys.map(|(k, v)| (k.to_string(), v.to_vec())).collect())
    }

    #[test]
    fn white_space_marks_and_letter_case_do_not_matter() {
        let credentials = read(&[
            ("address", b"\xef\xbb\xbf redfish://bmc\r\n"),
            ("password", b"\ttwo words:\xc3\xa9\n"),
            ("certificateVerification", b"disabled\r\n"),
            ("IdentityCheck", b"DISABLED"),
            ("ca.crt", b"\n"),
        ])
        .unwrap();
        assert_eq!(credentials.origin(), "https://bmc:443");
        assert_eq!(credentials.password.expose_secret(), "two words:é");
        assert!(matches!(credentials.trust, Trust::AcceptAll));
        assert!(!credentials.checks_identity);
    }

    #[test]
    fn checks_are_on_by_default_and_debug_hides_the_password() {
        let credentials = read(&[]).unwrap();
        assert!(matches!(credentials.trust, Trust::SystemRoots(_)));
        assert!(credentials.checks_identity);
        assert!(!format!("{credentials:?}").contains("hunter2"));
    }

    #[test]
    fn a_bad_value_names_its_key_and_is_not_quoted() {
        let cases: [(&str, &[u8], &str); 10] = [
            ("address", b" \n", "missing or empty"),
            ("address", b"hunter2", "the same as `password`"),
            ("username", b"root:hunter2", "colon"),
            ("password", b"hunter2\nhunter3", "line break"),
            ("password", b"h\0u\0n\0", "UTF-8"),
            ("password", b"hunter2\xe9", "UTF-8"),
            ("certificateVerification", b"false", "Enabled or Disabled"),
            ("identityCheck", b"hunter2", "Enabled or Disabled"),
            ("fingerprint", b"hunter2", "hexadecimal"),
            ("ca.crt", b"hunter2", "BEGIN CERTIFICATE"),
        ];
        for (key, value, cause) in cases {
            let message = read(&[(key, value)]).unwrap_err().to_string();
            assert!(message.starts_with(&format!("key `{key}`")), "{message}");
            assert!(message.contains(cause), "{message}");
            assert!(!message.contains("hunter"), "{message}");
        }
    }

    #[test]
    fn the_login_key_follows_the_bmc_the_user_and_the_password_only() {
        let key = |name, value| read(&[(name, value)]).unwrap().login_key();
        let usual = read(&[]).unwrap().login_key();
        assert_eq!(key("synced-at", b"noon"), usual);
        assert_eq!(key("password", b"hunter2\r\n"), usual);
        assert_eq!(key("certificateVerification", b"Disabled"), usual);
        assert_eq!(key("address", b"https://BMC/redfish/v1/Systems/1"), usual);

        let account = |key: String| key.split_once('#').unwrap().0.to_owned();
        assert_ne!(key("password", b"hunter3"), usual);
        assert_eq!(account(key("password", b"hunter3")), account(usual.clone()));
        assert_ne!(account(key("username", b"admin")), account(usual.clone()));
        assert_ne!(account(key("address", b"redfish://other")), account(usual));
    }

    #[test]
    fn a_bad_value_is_named_as_its_source_names_it() {
        let error = read(&[("address", b"redfish://bmc:0")]).unwrap_err();
        assert!(
            error
                .describe(Source::Directory)
                .starts_with("the file `address`")
        );
        let message = error.describe(Source::FenceDevice);
        assert!(message.contains("`ipport`") && !message.contains("`address`"));
    }

    #[test]
    fn a_pin_is_never_silently_dropped() {
        let error = read(&[
            ("certificateVerification", b"Disabled"),
            ("fingerprint", b""),
        ]);
        assert!(error.unwrap_err().to_string().contains("is empty"));
        let error = read(&[("address", b"http://bmc"), ("fingerprint", &[b'a'; 64])]);
        assert!(error.unwrap_err().to_string().contains("plain HTTP"));
    }
}
