//! The SHA-256 hash of a certificate, as tools print it.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};

const HINT: &str = "`tnr check` prints the one to use";

/// The SHA-256 hash of a certificate. It parses with any usual label and separators, and displays
/// as `AB:CD:...`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint(Vec<u8>);

/// Why a text is not a SHA-256 fingerprint.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum FingerprintError {
    #[error("is a SHA-1 fingerprint, not SHA-256; {HINT}")]
    Sha1,
    #[error("has {0} hexadecimal digits, where a SHA-256 fingerprint has 64; {HINT}")]
    Length(usize),
    #[error("is not a SHA-256 fingerprint in hexadecimal; {HINT}")]
    NotHexadecimal,
}

impl Fingerprint {
    /// Hashes a certificate in DER form.
    pub fn of(certificate: &[u8]) -> Self {
        Self(digest(&SHA256, certificate).as_ref().to_vec())
    }
}

impl FromStr for Fingerprint {
    type Err = FingerprintError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Windows puts an invisible left-to-right mark before a copied thumbprint.
        let separator = |c: char| c.is_whitespace() || ":-=\u{200e}".contains(c);
        let text = text.replace(separator, "").to_ascii_lowercase();
        let digits: Vec<u8> = ["sha256", "sha1", "fingerprint"]
            .iter()
            .fold(text.as_str(), |text, label| text.trim_start_matches(label))
            .chars()
            .map(|c| c.to_digit(16).map(|digit| digit as u8))
            .collect::<Option<_>>()
            .ok_or(FingerprintError::NotHexadecimal)?;
        match digits.len() {
            64 => Ok(Self(digits.chunks(2).map(|d| d[0] << 4 | d[1]).collect())),
            40 => Err(FingerprintError::Sha1),
            length => Err(FingerprintError::Length(length)),
        }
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
        assert_eq!(text.parse::<Fingerprint>(), Err(FingerprintError::Sha1));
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
