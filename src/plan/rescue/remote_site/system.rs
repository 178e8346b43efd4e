//! Whether the system behind a node's BMC address is the machine that the node runs on.
//!
//! A UUID does not always tell: a BMC may give none, or the same for every board. So probes also
//! note which system they find while the node is running, and whether that one is on.

use crate::api::{GoDuration, Ledger, NodeRecord, SeenSystem, SystemId, UnknownFields};
use crate::identity::{IdentityMatch, identity};
use crate::plan::facts::{NodeSurvey, Power, SystemReading, after};
use crate::text::Name;

/// For how long a Node may still look Ready after its host has lost power.
const READY_LINGERS: GoDuration = GoDuration::minutes(4);

/// Whether this is the system that an earlier probe found. The ledger keeps less of a long URL.
fn is_seen(found: &SystemId, seen: &SeenSystem) -> bool {
    let id = |url: &str, uuid: &Option<Name>| SystemId {
        url: Name::new(url).as_str().into(),
        uuid: uuid.clone(),
    };
    id(&found.url, &found.uuid).is_same(&id(&seen.address, &seen.uuid))
}

/// Enters the system that a probe has just read and its power state, if the node is running.
pub fn remember_system(ledger: &mut Ledger, node: &NodeSurvey) {
    let is_telling =
        |it: &&SystemReading| matches!(it.power, Power::On | Power::Off) && !it.is_another_host;
    let Some(SystemReading { id, power, .. }) = node.system().filter(is_telling) else {
        return;
    };
    let snapshot = &node.snapshot;
    let mut in_pacemaker = snapshot.pacemaker.iter().flat_map(|it| it.node(&node.name));
    let is_ready = snapshot.target.as_ref().is_ok_and(|it| it.is_ready());
    let is_running = is_ready && in_pacemaker.all(|it| it.online);
    let (Some(last_seen), true) = (&mut ledger.node_mut(&node.name).last_seen, is_running) else {
        return;
    };
    let now = snapshot.now.wall;
    let earlier = last_seen.system.take().filter(|seen| is_seen(id, seen));
    let has_nodes_uuid = snapshot.target.as_ref().is_ok_and(|node| {
        identity(id.uuid.as_deref(), Some(&node.system_uuid)) == IdentityMatch::Match
    });
    let (off_since, is_another) = match (power, &earlier) {
        // Another machine does not become the node's when somebody powers it on.
        (_, Some(earlier)) if is_certainly_another(earlier) && !has_nodes_uuid => (None, true),
        (Power::On, _) => (None, false),
        (_, None) => (Some(now), true),
        // The node's own host reads Off too, after a loss of power that the Node does not show yet.
        (_, Some(earlier)) => {
            let since = earlier.off_since.unwrap_or(now);
            if now >= after(since, READY_LINGERS) {
                (None, true)
            } else {
                (Some(since), earlier.is_another)
            }
        }
    };
    last_seen.system = Some(SeenSystem {
        address: Name::new(id.url.as_str()),
        uuid: id.uuid.clone(),
        off_since,
        is_another,
        unknown: earlier.map_or_else(UnknownFields::new, |it| it.unknown),
    });
}

/// Why this system must not be powered on in the node's name, if it must not.
pub(super) fn hold(found: &SystemId, record: &NodeRecord) -> Option<String> {
    let seen = record.last_seen.as_ref()?.system.as_ref()?;
    let address = &found.url;
    if is_seen(found, seen) {
        return seen.is_another.then(|| {
                format!("The system at {address} read Off while the Node was running, so it is another machine. Correct the BMC's address.")
            });
    }
    let with_node = identity(found.uuid.as_deref(), record.system_uuid.as_deref());
    (with_node != IdentityMatch::Match).then(|| {
            format!("The system at {address} is not the one that probes found while the Node was running, and no UUID shows it to be the Node's. Correct the BMC's address, or power the host on by hand.")
        })
}

/// Whether the system has read `Off` for longer than a Node can look Ready without power.
fn is_certainly_another(seen: &SeenSystem) -> bool {
    seen.is_another && seen.off_since.is_none()
}
