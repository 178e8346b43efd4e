//! The readings that are taken outside an outage. They show wrong credentials and wrong devices while
//! those are easy to correct. Each device is read at start, when the devices change and when the peer
//! joins, and again until the readings show that it leads to the right system. After that, the peer's are
//! read every ten minutes, only to know that they still answer.

use std::time::Duration;

use super::cluster::{Cluster, Situation};
use super::contact::{Contact, Finding};
use super::{Action, RescueSnapshot, systems};
use crate::api::{RescueRecord, SeenAs};
use crate::plan::facts::{Power, Uptime};

/// Far longer than Pacemaker takes to notice that a member has lost power.
const CHECK_AGAIN_AFTER: Duration = Duration::from_mins(1);
/// A device may break, or be corrected, in DNS or at the BMC, and the CIB shows neither.
const CHECK_KNOWN_AGAIN_AFTER: Duration = Duration::from_mins(10);

/// Which devices are still to be read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Checks {
    /// The peer was a member at the previous step.
    was_member: bool,
    /// A device of the peer has been read since the peer joined.
    has_read_peer: bool,
    /// One for each device.
    devices: Vec<Check>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Check {
    is_done: bool,
    not_before: Uptime,
    /// When it first read `Off` with the peer a member.
    off_since: Option<Uptime>,
}

impl Checks {
    /// Learns from the latest reading, if the peer was a member both before and after it.
    pub fn learn(
        &mut self,
        record: &mut RescueRecord,
        contact: &mut Contact,
        cluster: &Cluster,
        now: Uptime,
    ) {
        let is_member = cluster.situation() == Situation::BothOnline;
        let has_joined = is_member && !self.was_member;
        if has_joined {
            *self = Self::default();
        }
        self.was_member = is_member;
        self.devices.resize(contact.devices.len(), Check::default());
        if !is_member || has_joined {
            return;
        }
        let Some(reading) = contact.reading.clone() else {
            return;
        };
        let device = &contact.devices[reading.device];
        let check = &mut self.devices[reading.device];
        self.has_read_peer |= !device.is_own;
        // Over the years a BMC will give a wrong reading, which must not rule the peer's system out.
        if check.is_done {
            check.not_before = now + CHECK_KNOWN_AGAIN_AFTER;
            return;
        }
        let seen_as = match reading.system.power {
            _ if device.is_own => SeenAs::Own,
            Power::On => SeenAs::Peer,
            Power::Off if now < *check.off_since.get_or_insert(now) + CHECK_AGAIN_AFTER => {
                SeenAs::OffOnce
            }
            Power::Off => SeenAs::Off,
            _ => return,
        };
        check.is_done = seen_as != SeenAs::OffOnce;
        check.not_before = now
            + match check.is_done {
                true => CHECK_KNOWN_AGAIN_AFTER,
                false => CHECK_AGAIN_AFTER,
            };
        systems::learn(record, &contact.devices, &reading, seen_as);
        if matches!(seen_as, SeenAs::OffOnce | SeenAs::Off) {
            contact.reject(Finding::WrongSystem(systems::read_off(device)));
        }
        if systems::objection(record, cluster, &contact.devices).is_some() {
            for check in self.devices.iter_mut().filter(|it| it.is_done) {
                check.is_done = false;
                check.not_before = now + CHECK_KNOWN_AGAIN_AFTER;
            }
        }
    }

    /// The next action towards a check that is due.
    pub fn ask(
        &mut self,
        record: &mut RescueRecord,
        contact: &mut Contact,
        snapshot: &RescueSnapshot,
    ) -> Action {
        let now = snapshot.now.uptime;
        for (index, check) in self.devices.iter_mut().enumerate() {
            let is_own = contact.devices[index].is_own;
            // This host's own BMC is read only to compare the two, and many hosts cannot reach it.
            let is_useful = !is_own || (self.was_member && self.has_read_peer);
            let is_finished = check.is_done && (is_own || !self.was_member);
            if is_finished || now < check.not_before || !is_useful {
                continue;
            }
            let action = contact.ask([index], record, snapshot);
            if action != Action::Wait {
                return action;
            }
            check.is_done |= is_own || !self.was_member;
            check.not_before = now + CHECK_AGAIN_AFTER;
        }
        Action::Wait
    }
}
