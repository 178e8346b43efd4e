//! The SHA-256 hash of a certificate, as tools print it.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};

/// The SHA-256 hash of a certificate. It parses with any usual label and separators, and displays
/// as `AB:CD:...`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint(Vec<u8>);

impl Fingerprint {
    /// Hashes a certificate in DER form.
    pub fn of(certificate: &[u8]) -> Self {
        Self(digest(&SHA256, certificate).as_ref().to_vec())
    }
}

impl FromStr for Fingerprint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Windows puts an invisible left-to-right mark before a copied thumbprint.
        let separator = |c: char| c.is_whitespace() || ":-=\u{200e}".contains(c);
        let text = text.replace(separator, "").to_ascii_lowercase();
        let labels = ["sha256", "sha1", "fingerprint"].iter();
        let digits = labels.fold(text.as_str(), |text, label| text.trim_start_matches(label));
        let is_hexadecimal = digits.chars().all(|c| c.is_ascii_hexdigit());
        let problem = match (hex::decode(digits), digits.len()) {
            (Ok(bytes), 64) => return Ok(Self(bytes)),
            (Ok(_), 40) => "is a SHA-1 fingerprint, not SHA-256",
            (_, length) if is_hexadecimal => {
                &format!("has {length} hexadecimal digits, where a SHA-256 fingerprint has 64")
            }
            _ => "is not a SHA-256 fingerprint in hexadecimal",
        };
        Err(format!("{problem}; `tnr check` prints the one to use"))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|byte| format!("{byte:02X}")).collect();
        f.write_str(&pairs.join(":"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sha1_is_named() {
        let text = format!("SHA1 Fingerprint={}", ["AB"; 20].join(":"));
        let problem = text.parse::<Fingerprint>().unwrap_err();
        assert!(problem.starts_with("is a SHA-1 fingerprint"), "{problem}");
    }

    proptest! {
        #![proptest_config(crate::redfish::seeded())]

        #[test]
        fn every_spelling_gives_the_same_hash(
            certificate: Vec<u8>,
            label in "(sha256:|SHA-256 |sha256 Fingerprint=|SHA256 Fingerprint=|\u{200e})?",
            separator in "[: \n-]?",
            lower: bool,
        ) {
            let fingerprint = Fingerprint::of(&certificate);
            let digits = fingerprint.to_string().replace(':', &separator);
            let digits = if lower { digits.to_lowercase() } else { digits };
            prop_assert_eq!((label + &digits).parse(), Ok(fingerprint));
        }

        #[test]
        fn only_64_digits_are_a_fingerprint(text in "[0-9a-f]{60,66}", stray in "[g-z+é]?") {
            let parsed = format!("{stray}{text}").parse::<Fingerprint>();
            prop_assert_eq!(parsed.is_ok(), text.len() == 64 && stray.is_empty());
        }
    }
}
