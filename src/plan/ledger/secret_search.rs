//! Which Secrets to try for a Node that has none under its own name.

use jiff::Timestamp;

use crate::api::Ledger;
use crate::identity::{IdentityMatch, identity};

/// How many MAC addresses are tried where the names of the Secrets cannot be known.
const MAX_GUESSES: usize = 16;

/// The MAC addresses most likely to be of the host's own interfaces, in their given order.
///
/// The list also has an address for each pod. Those are locally administered, so a maker's address
/// comes first. A virtual machine's own is locally administered too, and is looked for at both ends
/// of the list, which is sorted by the names of the interfaces.
pub fn likely_macs<'a>(macs: &[&'a str]) -> Vec<&'a str> {
    let is_local = |mac: &str| {
        let second_digit = mac.chars().filter_map(|c| c.to_digit(16)).nth(1);
        second_digit.is_none_or(|digit| digit & 2 != 0)
    };
    let mut places = Vec::from_iter(0..macs.len());
    places.sort_by_key(|&place| (is_local(macs[place]), place.min(macs.len() - 1 - place)));
    places.truncate(MAX_GUESSES);
    places.sort_unstable();
    places.into_iter().map(|place| macs[place]).collect()
}

/// What to do with a Secret that is named after no Node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftoverUse {
    /// It led to the Node's system last time, so no other is tried while it still does.
    AsOwn,
    /// Ask its BMC for the system's UUID.
    Identify,
    /// It led to another Node's system, and has not changed since.
    Skip,
}

/// Decides that for the Node with `node_uuid`. `other_uuids` are those of the other Nodes.
pub fn leftover_use(
    ledger: &Ledger,
    secret: &str,
    version: &str,
    node_uuid: &str,
    other_uuids: &[String],
) -> LeftoverUse {
    let known = ledger.leftover_secrets.get(secret);
    let is_unchanged = known.is_some_and(|it| it.version.as_deref() == Some(version));
    let known = known.and_then(|it| it.system_uuid.as_deref());
    let leads_to = |uuid: &str| identity(known, Some(uuid)) == IdentityMatch::Match;
    if leads_to(node_uuid) {
        LeftoverUse::AsOwn
    } else if is_unchanged && other_uuids.iter().any(|uuid| leads_to(uuid)) {
        LeftoverUse::Skip
    } else {
        LeftoverUse::Identify
    }
}

/// Drops the records of Secrets that are no longer left over, unless a login pause still runs.
pub fn forget_leftovers(ledger: &mut Ledger, current: &[String], now: Timestamp) {
    ledger.leftover_secrets.retain(|name, secret| {
        let paused_until = secret.login.as_ref().and_then(|it| it.backoff_until);
        current.contains(name) || paused_until > Some(now)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_own_mac_is_among_few_guesses_however_many_pods_there_are() {
        let pods = Vec::from_iter((0..250).map(|pod| format!("0a:58:0a:80:00:{pod:02x}")));
        let (of_a_maker, of_a_guest) = ("B4:96:91:00:00:01", " 52:54:00:00:00:01");
        for (own, place) in [(of_a_maker, 125), (of_a_guest, 0), (of_a_guest, 245)] {
            let mut macs = Vec::from_iter(pods.iter().map(String::as_str));
            macs.insert(place, own);
            let guesses = likely_macs(&macs);
            assert!(guesses.contains(&own), "{own} at {place}");
            assert_eq!(guesses.len(), MAX_GUESSES);
        }
    }

    #[test]
    fn a_leftover_secret_is_identified_unless_it_is_known_to_be_a_nodes() {
        let uuid = |last: u8| format!("e7b45c00-8909-11eb-8000-7cc255106af{last}");
        let mut ledger = Ledger::default();
        for (name, last) in [("ours", 1), ("the-peers", 2), ("of-a-replaced-host", 3)] {
            let secret = ledger.leftover_secrets.entry(name.into()).or_default();
            secret.system_uuid = Some(uuid(last).to_uppercase());
            secret.version = Some("first".into());
        }
        let uses = ["ours", "the-peers", "of-a-replaced-host", "new"]
            .map(|name| leftover_use(&ledger, name, "first", &uuid(1), &[uuid(2)]));
        use LeftoverUse::*;
        assert_eq!(uses, [AsOwn, Skip, Identify, Identify]);
        let corrected = leftover_use(&ledger, "the-peers", "second", &uuid(1), &[uuid(2)]);
        assert_eq!(corrected, Identify);
    }
}
