//! Finds the nodes' addresses, which `crm_mon` does not give.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::pacemaker::kubernetes_name;

/// Each node's IP addresses, by the name of its Node.
pub type Addresses = BTreeMap<String, Vec<IpAddr>>;

/// Reads the link addresses in `corosync.conf`, link 0 first. A node whose link 0 is a host name is
/// left out, since the first address must be the one that etcd uses.
pub fn from_corosync(configuration: &str) -> Addresses {
    let mut found = Addresses::new();
    let mut section = BTreeMap::<&str, &str>::new();
    for line in configuration.lines().map(str::trim) {
        if line == "}" {
            let link = |n| parse_global_unicast(section.get(format!("ring{n}_addr").as_str())?);
            if let (Some(name), Some(_)) = (section.get("name"), link(0)) {
                found.insert(kubernetes_name(name), (0..8).filter_map(link).collect());
            }
            section.clear();
        } else if let Some((key, value)) = line.split_once(':') {
            section.insert(key.trim(), value.trim());
        }
    }
    found
}

/// Parses an address if it is global unicast, which includes the private ranges. The CRD takes no
/// others.
pub fn parse_global_unicast(address: &str) -> Option<IpAddr> {
    let address = address.parse::<IpAddr>().ok()?.to_canonical();
    let local = match address {
        IpAddr::V4(v4) => v4.is_link_local() || v4.is_broadcast(),
        IpAddr::V6(v6) => v6.is_unicast_link_local(),
    };
    let special = address.is_unspecified() || address.is_loopback() || address.is_multicast();
    (!local && !special).then_some(address)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_usable_addresses_are_taken_and_link_zero_comes_first() {
        let configuration = "
            nodelist {
                node {
                    ring1_addr: 2001:DB8:0::1
                    # ring2_addr: 192.0.2.9
                    ring0_addr: 192.0.2.1
                    ring3_addr: fe80::1
                    name: A
                }
                node {
                    name: b
                    ring0_addr: b.example.com
                    ring1_addr: 192.0.2.2
                }
                node {
                    name: c
                    ring0_addr: 127.0.0.1
                }
            }";
        let found = format!("{:?}", super::from_corosync(configuration));
        assert_eq!(found, r#"{"a": [192.0.2.1, 2001:db8::1]}"#);
    }
}
