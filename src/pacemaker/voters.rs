//! Reads ConfigMap `openshift-etcd/etcd-endpoints`, the only place that tells a voter from a learner.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::view::clean;

/// The name of the ConfigMap.
pub const VOTERS_NAME: &str = "etcd-endpoints";

/// The annotation with which `tnr collect` dates its list. It also marks the list as its own.
pub const LISTED_AT: &str = "remediation.twonode.io/listed-at";

/// etcd's voting members.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Voters {
    pub addresses: Vec<IpAddr>,
    /// When `tnr collect` asked etcd. A list from OpenShift, or one made by hand, has no date.
    pub listed_at: Option<Timestamp>,
}

/// Reads the voters from the ConfigMap's `data` and its annotation [`LISTED_AT`]. A dated list may be
/// empty, and then nobody is a voter.
pub fn voters(data: &BTreeMap<String, String>, listed_at: Option<&str>) -> Result<Voters> {
    let listed_at = listed_at.map(str::parse).transpose().with_context(|| {
        format!(
            "openshift-etcd/etcd-endpoints has no time in its annotation {LISTED_AT}; \
             run `tnr collect --etcd-endpoint` to write it again"
        )
    })?;
    ensure!(
        !data.is_empty() || listed_at.is_some(),
        "openshift-etcd/etcd-endpoints lists no etcd member"
    );
    let mut addresses = Vec::new();
    for (key, address) in data {
        ensure!(
            is_member_id(key),
            "openshift-etcd/etcd-endpoints is keyed by node name ({}), not by member ID: \
             the etcd operator could not list the members, so it says nothing about voters",
            clean(key)
        );
        addresses.push(address.trim().parse().with_context(|| {
            format!("openshift-etcd/etcd-endpoints has no IP address for member {key}")
        })?);
    }
    Ok(Voters {
        addresses,
        listed_at,
    })
}

/// Whether a key is an etcd member ID: 64 random bits in hex, perhaps without leading zeros. The
/// length rules out host names that happen to be hex, from `db1` up to the twelve digits of a MAC
/// address.
fn is_member_id(key: &str) -> bool {
    (13..=16).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "8e9e05c52164694d";

    fn of(entries: &[(&str, &str)]) -> Result<Vec<IpAddr>> {
        let data = entries.iter().map(|&(k, v)| (k.into(), v.into())).collect();
        voters(&data, None).map(|voters| voters.addresses)
    }

    #[track_caller]
    fn assert_fails<T: std::fmt::Debug>(result: Result<T>, expected: &str) {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }

    #[test]
    fn a_date_is_kept_and_an_unreadable_one_voids_the_list() {
        let data = BTreeMap::from([(ID.into(), "192.0.2.1".into())]);
        let dated = voters(&data, Some("1970-01-01T00:00:00Z")).unwrap();
        assert_eq!(dated.listed_at, Some(Timestamp::UNIX_EPOCH));
        assert_fails(voters(&data, Some("today")), "has no time");
    }

    #[test]
    fn addresses_are_compared_as_addresses() {
        let found = of(&[(ID, "192.0.2.1"), ("91bc3c398fb3c14", "2001:DB8:0::2")]).unwrap();
        let expected = ["192.0.2.1", "2001:db8::2"].map(|a| a.parse::<IpAddr>().unwrap());
        assert_eq!(found, expected);
    }

    #[test]
    fn one_node_name_voids_the_list_even_if_it_looks_like_hex() {
        for name in [
            "master-0",
            "a",
            "db1",
            "cafe",
            "52540012abcd",
            "node-0123456789a",
        ] {
            let found = of(&[(ID, "192.0.2.1"), (name, "192.0.2.2")]);
            assert_fails(found, &format!("keyed by node name ({name})"));
        }
    }

    #[test]
    fn an_empty_or_garbled_list_names_no_voter() {
        assert_fails(of(&[]), "lists no etcd member");
        assert_fails(of(&[(ID, "b")]), &format!("no IP address for member {ID}"));
    }
}
