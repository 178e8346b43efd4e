//! Whether a pause has reached everything that could switch a host. Until it has, somebody who has their
//! hands in the machine is not safe.

use std::time::Duration;

use jiff::Timestamp;

use super::services::HostServices;
use crate::api::names::HUB_NOTE_PREFIX;
use crate::api::{HubNote, Ledger, Service, SiteId};
use crate::plan::facts::{LedgerFacts, NodeFacts, Pause};

/// A service or a controller that works has seen a pause by now, even if it was in the midst of a probe.
const PROMPT: Duration = Duration::from_mins(1);

/// They usually have by now, so a shorter wait is not worth a word.
const USUAL: Duration = Duration::from_secs(15);

/// One look at a site after a pause has been set.
pub struct PauseReceipts<'a> {
    pub now: Timestamp,
    /// The node that was paused. `None` for the whole site.
    pub node: Option<&'a str>,
    pub pause: &'a Pause,
    /// The ledger of the installation that the command talks to.
    pub ledger: &'a Ledger,
    pub ledger_facts: &'a LedgerFacts,
    pub site: &'a SiteId,
    /// The site's Nodes, or why they cannot be listed.
    pub nodes: Result<&'a Vec<NodeFacts>, &'a String>,
    pub services: &'a HostServices,
}

/// Something that could still switch a host.
#[derive(Clone, Debug, PartialEq)]
pub struct Outstanding {
    pub message: String,
    /// It can take minutes although nothing is wrong.
    is_slow: bool,
}

impl Outstanding {
    pub fn prompt(message: String) -> Self {
        Self {
            message,
            is_slow: false,
        }
    }

    /// Whether the user should hear of it, after waiting so long.
    pub fn is_worth_telling(&self, waited: Duration) -> bool {
        self.is_slow || waited >= USUAL
    }

    fn slow(message: String) -> Self {
        Self {
            message,
            is_slow: true,
        }
    }
}

/// Whether it is worth looking again, after waiting so long and with so much time allowed.
pub fn is_worth_waiting(outstanding: &[Outstanding], waited: Duration, limit: Duration) -> bool {
    waited < limit && outstanding.iter().any(|it| it.is_slow || waited < PROMPT)
}

/// The hubs' notes on a Node that confirm a pause, each as it is without that.
pub fn withdrawn_receipts(node: &NodeFacts) -> Vec<(String, Option<HubNote>)> {
    let confirming = node.hubs.iter().filter(|(_, note)| note.leaves_off);
    let withdrawn = confirming.map(|(uid, note)| {
        let unconfirmed = HubNote {
            leaves_off: false,
            until: None,
            ..note.clone()
        };
        (uid.clone(), Some(unconfirmed))
    });
    withdrawn.collect()
}

impl PauseReceipts<'_> {
    pub fn outstanding(&self) -> Vec<Outstanding> {
        let mut all = self.owed_power_ons();
        let nodes = match self.nodes {
            Ok(nodes) => nodes,
            Err(why) => {
                let message = format!("It is not known who at the site has seen the pause. {why}");
                all.push(Outstanding::prompt(message));
                return all;
            }
        };
        for node in nodes.iter().filter(|it| self.covers(&it.name)) {
            if all.is_empty() {
                all.extend(self.lock_on(node));
            }
            all.extend(self.record_on(node));
            all.extend(self.hubs_of(node));
        }
        all.extend(self.rescues(nodes));
        if !self.is_still_set(nodes) {
            let message = "The pause has ended, or somebody has changed it.";
            all.insert(0, Outstanding::prompt(message.into()));
        }
        all
    }

    fn is_still_set(&self, nodes: &[NodeFacts]) -> bool {
        let present = match self.node {
            Some(name) => nodes
                .iter()
                .find(|it| it.name == name)
                .and_then(|it| it.pause.as_ref()),
            None => self.ledger_facts.pause.as_ref(),
        };
        present.is_some_and(|it| it.holds_at(self.now) && self.lasts(it.until))
    }

    fn covers(&self, node: &str) -> bool {
        self.node.is_none_or(|it| it == node)
    }

    /// Whether something that ends at `until` lasts as long as the pause.
    fn lasts(&self, until: Option<Timestamp>) -> bool {
        until.is_none_or(|until| until >= self.pause.end())
    }

    fn owed_power_ons(&self) -> Vec<Outstanding> {
        let records = self.ledger.nodes.iter().filter(|(name, record)| {
            self.covers(name) && (record.owed.is_some() || record.unreadable_owed().is_some())
        });
        let owed = |(name, _)| {
            Outstanding::slow(format!(
                "tnr is in the midst of power-cycling {name}, and will power it on in spite of the pause."
            ))
        };
        records.map(owed).collect()
    }

    /// An attempt claims the Nodes before its ledger shows it, and that ledger may be another's.
    fn lock_on(&self, node: &NodeFacts) -> Option<Outstanding> {
        let lock = node.record.lock.as_ref()?;
        (self.now < lock.until && self.covers(&lock.node)).then(|| {
            Outstanding::slow(format!(
                "PowerLedger {} has an attempt on {} that is not finished.",
                lock.ledger.name, lock.node
            ))
        })
    }

    /// Other installations learn of a ledger's pause from the Nodes.
    fn record_on(&self, node: &NodeFacts) -> Option<Outstanding> {
        let is_needed = self.node.is_none() && node.control_plane;
        let own = self.ledger_facts.reference(&self.site.ledger);
        let mut pauses = node.record.pauses.iter();
        let is_recorded = pauses.any(|it| it.ledger == own && self.lasts(it.until));
        (is_needed && !is_recorded).then(|| {
            Outstanding::prompt(format!(
                "The controller has not noted the pause on Node {}, where other installations would see it. Is it running?",
                node.name
            ))
        })
    }

    fn hubs_of(&self, node: &NodeFacts) -> Vec<Outstanding> {
        let has_paused_ledger =
            |uid: &str| self.node.is_none() && self.ledger_facts.uid.as_deref() == Some(uid);
        let unaware = node.hubs.iter().filter(|(uid, note)| {
            !(has_paused_ledger(uid) || (note.leaves_off && self.lasts(note.until)))
        });
        let name = &node.name;
        let outstanding = unaware.map(|(uid, note)| {
            Outstanding::slow(format!(
                "The hub that knows this site as {} could still power {name} on. It sees the pause at its next probe, by default within 5 minutes. If that hub is gone: kubectl annotate node {name} {HUB_NOTE_PREFIX}{uid}-",
                note.ledger
            ))
        });
        outstanding.collect()
    }

    /// Each host's rescue switches the other host.
    fn rescues(&self, nodes: &[NodeFacts]) -> Vec<Outstanding> {
        let pair = || {
            nodes
                .iter()
                .filter(|it| it.control_plane || self.ledger.is_pacemaker_node(&it.name))
        };
        let mut outstanding = Vec::new();
        for host in pair() {
            if !pair().any(|peer| peer.name != host.name && self.covers(&peer.name)) {
                continue;
            }
            if let Some(why) = &self.services.unlisted {
                let message =
                    format!("It is not known whether tnr rescue has seen the pause. {why}");
                return vec![Outstanding::prompt(message)];
            }
            let lease_of = |host: &NodeFacts| self.services.on(&host.name, Service::Rescue);
            // Where one host has a Lease, the other probably runs a rescue that cannot reach the API.
            let is_expected = pair().any(|it| lease_of(it).is_some());
            let has_seen = lease_of(host).is_some_and(|lease| {
                let mut report = lease.report.iter();
                lease.is_up(self.now) && report.any(|it| it.paused && self.lasts(it.paused_until))
            });
            if is_expected && !has_seen {
                outstanding.push(Outstanding::prompt(format!(
                    "The service tnr-rescue on {} has not confirmed the pause. To hold it by hand, create /var/lib/tnr/hold on that host.",
                    host.name
                )));
            }
        }
        outstanding
    }
}
