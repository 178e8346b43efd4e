//! What is found out only once every earlier guard has passed, because it costs several requests:
//! whether another node leads to the same system, whether there is work on the host, and whether a
//! power-off request could leave.

use super::hardware::Activity;

/// The last evidence before an attempt, or before a further power-off request.
#[derive(Clone, Debug, Default)]
pub struct Preflight {
    /// Where the system that was read is.
    pub system: SystemAddress,
    /// It has the UUID of the target's Node.
    pub is_identified: bool,
    /// Pacemaker's other nodes, and any that the ledger last found at the same system.
    pub others: Vec<OtherNode>,
    /// `None` for a host that is off.
    pub activity: Option<Activity>,
    /// Why a power-off request would have to be withheld, as a sentence with the cure.
    pub obstacle: Option<String>,
}

/// Where a BMC's address leads, in one spelling.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SystemAddress {
    /// The host and port by name and by each IP address, with anything before `/redfish/`.
    pub endpoints: Vec<String>,
    /// `None` if the system is searched for.
    pub path: Option<String>,
}

/// A node that must not lead to the target's system.
#[derive(Clone, Debug)]
pub struct OtherNode {
    pub name: String,
    /// `None` if it has no usable address.
    pub address: Result<Option<SystemAddress>, String>,
    /// The system that was read has the UUID of this node.
    pub is_identified: bool,
}

impl Preflight {
    /// Why the system may be another node's, if it may.
    pub(crate) fn shared_system(&self, target: &str) -> Option<String> {
        self.others.iter().find_map(|other| {
            let name = &other.name;
            match &other.address {
                Ok(Some(address)) if self.is_reached_from(address, other) => Some(format!(
                    "The BMC addresses of {target} and {name} lead to the same system, so a request could switch the wrong host. Correct the address that is wrong, and end each with its own system."
                )),
                // Some vendors give every board one UUID, which then proves nothing against it.
                _ if other.is_identified && !self.is_identified => Some(format!(
                    "The BMC address of {target} leads to the system with the UUID of {name}. Correct the address in its Secret."
                )),
                Err(why) if !self.is_identified => Some(format!(
                    "No UUID shows that the system is {target}, and it is unknown whether {name} leads to it too. {why}"
                )),
                _ => None,
            }
        })
    }

    fn is_reached_from(&self, address: &SystemAddress, other: &OtherNode) -> bool {
        let mut endpoints = address.endpoints.iter();
        let is_same_bmc = endpoints.any(|it| self.system.endpoints.contains(it));
        is_same_bmc
            && match address.path {
                Some(_) => address.path == self.system.path,
                // A search goes by the UUID, and without one takes the only system.
                None => other.is_identified || !self.is_identified,
            }
    }
}
