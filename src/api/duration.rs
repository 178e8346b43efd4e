//! Durations in Go's notation, as everywhere in Kubernetes.

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// The limit of one year keeps every sum of a time and a few durations far from overflow.
const RANGE: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(8760);

/// A duration in Go's syntax, such as `1h30m`, as Kubernetes users write it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct GoDuration(pub Duration);

impl GoDuration {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub const fn minutes(minutes: u64) -> Self {
        Self::seconds(minutes * 60)
    }
}

impl FromStr for GoDuration {
    type Err = String;

    // jiff's parser refuses spellings that the API server accepts, such as `1.5h30m` and `30s1m`.
    fn from_str(text: &str) -> Result<Self, String> {
        // kube's parser also takes signs and units below `ms`, which the CRD's pattern does not.
        let is_allowed = |c: char| c.is_ascii_digit() || ".hms".contains(c);
        let has_crd_syntax = text.chars().all(is_allowed) && text.ends_with(['h', 'm', 's']);
        match text.parse::<kube::core::Duration>().map(Duration::from) {
            Ok(duration) if has_crd_syntax && RANGE.contains(&duration) => Ok(Self(duration)),
            _ => Err(format!(
                "{text:?} is not a duration from 1s to 8760h, such as 90s or 1h30m"
            )),
        }
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_millis() {
            ms if ms % 3_600_000 == 0 => write!(f, "{}h", ms / 3_600_000),
            ms if ms % 60_000 == 0 && ms > 0 => write!(f, "{}m", ms / 60_000),
            ms if ms % 1000 == 0 => write!(f, "{}s", ms / 1000),
            ms => write!(f, "{ms}ms"),
        }
    }
}

impl JsonSchema for GoDuration {
    fn schema_name() -> Cow<'static, str> {
        "GoDuration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": "self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s') && duration(self) <= duration('8760h')",
                "message": "must be a duration from 1s to 8760h, such as 90s or 1h30m",
            }],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_spellings_are_read_and_survive_a_round_trip() {
        for (text, millis) in [
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("1.5h30m", 7_200_000),
            ("30s1m", 90_000),
            ("1500ms", 1500),
            ("24h0m0s", 86_400_000),
        ] {
            let duration: GoDuration = text.parse().unwrap();
            assert_eq!(duration.0.as_millis(), millis, "{text}");
            assert_eq!(duration.to_string().parse(), Ok(duration), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused_with_an_example() {
        for text in [
            "",
            "5",
            "m",
            "1d",
            "-5m",
            "0s",
            "999ms",
            "8761h",
            "1..5s",
            "5 m",
            "1e400h",
            "９s",
            "+5m",
            "5m0",
            "2000000us",
            "5m-1s",
            "infs",
            "99999999999999999999h",
        ] {
            assert!(
                text.parse::<GoDuration>()
                    .unwrap_err()
                    .contains("such as 90s"),
                "{text}"
            );
        }
    }
}
