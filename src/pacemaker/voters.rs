//! Reads ConfigMap `openshift-etcd/etcd-endpoints`, the only place that tells a voter from a learner.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::excerpt;

/// Why `etcd-endpoints` does not say who the voters are.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum NoVoters {
    #[error("openshift-etcd/etcd-endpoints lists no etcd member")]
    Empty,
    #[error(
        "openshift-etcd/etcd-endpoints is keyed by node name ({0}), not by member ID: \
         the etcd operator could not list the members, so it says nothing about voters"
    )]
    KeyedByNodeName(String),
    #[error("openshift-etcd/etcd-endpoints has no IP address for member {0}")]
    BadAddress(String),
}

/// Reads the addresses of etcd's voting members from the ConfigMap's `data`.
pub fn voters(etcd_endpoints: &BTreeMap<String, String>) -> Result<Vec<IpAddr>, NoVoters> {
    if etcd_endpoints.is_empty() {
        return Err(NoVoters::Empty);
    }
    let voter = |(key, address): (&String, &String)| {
        if !is_member_id(key) {
            return Err(NoVoters::KeyedByNodeName(excerpt(key)));
        }
        let address = address.trim().parse();
        address.map_err(|_| NoVoters::BadAddress(key.clone()))
    };
    etcd_endpoints.iter().map(voter).collect()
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

    fn of(entries: &[(&str, &str)]) -> Result<Vec<IpAddr>, NoVoters> {
        voters(&entries.iter().map(|&(k, v)| (k.into(), v.into())).collect())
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
            assert_eq!(found, Err(NoVoters::KeyedByNodeName(name.into())));
        }
    }

    #[test]
    fn an_empty_or_garbled_list_names_no_voter() {
        assert_eq!(of(&[]), Err(NoVoters::Empty));
        assert_eq!(of(&[(ID, "b")]), Err(NoVoters::BadAddress(ID.into())));
    }
}
