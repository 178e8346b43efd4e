//! Whether a fence device leads to the peer. That can be learnt only while the peer is a member,
//! since a member is certainly on.

use super::contact::Reading;
use super::{Cluster, Device, Situation};
use crate::api::{KnownSystem, RescueRecord, SeenAs, SystemId, UnknownFields};
use crate::identity::{IdentityMatch, identity};

const CURE: &str = "point it at the peer's system";

fn is_entry_of(known: &KnownSystem, device: &Device) -> bool {
    known.address == device.address && (known.seen_as == SeenAs::Own) == device.is_own
}

fn entry<'a>(record: &'a RescueRecord, device: &Device) -> Option<&'a KnownSystem> {
    record.systems.iter().find(|it| is_entry_of(it, device))
}

/// Whether the record has this system as one of these.
fn is_known_as(record: &RescueRecord, system: &SystemId, kinds: &[SeenAs]) -> bool {
    let mut known = record.systems.iter();
    known.any(|it| kinds.contains(&it.seen_as) && it.system.is_same(system))
}

/// Enters what a device led to while the peer was a member, and forgets devices that are gone.
pub(super) fn learn(
    record: &mut RescueRecord,
    devices: &[Device],
    reading: &Reading,
    seen_as: SeenAs,
) {
    let device = &devices[reading.device];
    let earlier = entry(record, device).filter(|it| it.system.is_same(&reading.system.id));
    let seen_as = match (earlier.map(|it| it.seen_as), seen_as) {
        // Another machine does not become the peer when somebody powers it on.
        (Some(SeenAs::Off), _) => SeenAs::Off,
        // The peer may have lost power seconds ago, which is just when a rescue must still work.
        (Some(SeenAs::Peer), SeenAs::OffOnce) => SeenAs::Peer,
        _ => seen_as,
    };
    let learnt = KnownSystem {
        address: device.address.clone(),
        system: reading.system.id.clone(),
        seen_as,
        unknown: earlier.map_or_else(UnknownFields::new, |it| it.unknown.clone()),
    };
    let systems = &mut record.systems;
    match systems.iter_mut().find(|it| is_entry_of(it, device)) {
        Some(known) => *known = learnt,
        None => systems.push(learnt),
    }
    systems.retain(|known| devices.iter().any(|it| is_entry_of(known, it)));
}

/// Why the system that a device of the peer has just led to is not the peer's, if it is not.
pub(super) fn why_another(
    record: &RescueRecord,
    device: &Device,
    system: &SystemId,
    own_uuid: Option<&str>,
) -> Option<String> {
    if identity(system.uuid.as_deref(), own_uuid) == IdentityMatch::Match {
        return Some(format!("{} leads to this host itself; {CURE}", device.name));
    }
    if is_known_as(record, system, &[SeenAs::OffOnce, SeenAs::Off]) {
        return Some(read_off(device));
    }
    if is_known_as(record, system, &[SeenAs::Peer]) {
        return None;
    }
    let known = record.systems.iter();
    let mut peers = known.filter(|it| it.seen_as == SeenAs::Peer);
    let differs = |known: &KnownSystem| {
        is_entry_of(known, device) || known.system.compare(system) == IdentityMatch::Mismatch
    };
    let is_another = peers.any(differs) || is_known_as(record, system, &[SeenAs::Own]);
    is_another.then(|| {
        format!(
            "{} leads to another system than the peer's was while it was a member; {CURE}, or power \
             the peer on by hand if its hardware was replaced",
            device.name
        )
    })
}

/// Whether a fence device of this host leads to the system too.
pub(super) fn is_shared(record: &RescueRecord, system: &SystemId) -> bool {
    is_known_as(record, system, &[SeenAs::Own])
}

pub(super) fn read_off(device: &Device) -> String {
    format!(
        "{} leads to a system that read Off while the peer was online, so it is not the peer's; {CURE}",
        device.name
    )
}

/// Why the rescue must hold, going by the record alone. One doubtful device holds the retry of a fence,
/// because Pacemaker may use any. A power-on is held only if every device leads to another machine.
pub(super) fn objection(
    record: &RescueRecord,
    cluster: &Cluster,
    devices: &[Device],
) -> Option<String> {
    let mut of_peer = devices.iter().filter(|it| !it.is_own);
    let was_off = |device: &Device| {
        entry(record, device).is_some_and(|it| matches!(it.seen_as, SeenAs::OffOnce | SeenAs::Off))
    };
    if cluster.situation() == Situation::LoneBoot && !of_peer.clone().all(was_off) {
        return None;
    }
    if let Some(id) = &cluster.wrong_switch
        && cluster.situation() != Situation::LoneBoot
    {
        return Some(format!(
            "Pacemaker may use fence device {id} for {}, although it may switch {}; give each device \
             only its own node in pcmk_host_list",
            cluster.peer, cluster.own
        ));
    }
    of_peer.find_map(|device| {
        if was_off(device) {
            return Some(read_off(device));
        }
        let leads_there_too = |own: &&Device| {
            let entries = entry(record, own).zip(entry(record, device));
            own.address == device.address
                || entries.is_some_and(|(one, other)| one.system.is_same(&other.system))
        };
        let own = devices.iter().filter(|it| it.is_own).find(leads_there_too)?;
        Some(format!(
            "both hosts' fence devices lead to one system: {} for {}, and {} for {}; give each host \
             a device for its own system",
            own.name, cluster.own, device.name, cluster.peer
        ))
    })
}
