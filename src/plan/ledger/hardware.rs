//! What the ledger keeps of a host's hardware: where its BMC has the evidence, how things stood while
//! the node was healthy, and whether the account may reset the host.

use jiff::Timestamp;

use super::{keep_last, login};
use crate::api::{
    AccountRights, Baseline, EvidenceLinks, ForbiddenReset, GoDuration, HardwareRecord, Ledger,
    LogEnd, NodeRecord, RECOVERED, UnknownFields,
};
use crate::plan::facts::{
    Hardware, NodeFacts, Reply, SystemReading, TOLERATED_SKEW, after, before, format_time,
};

/// Each takes about 1.5 KB, so only so many workers get one. Pacemaker's nodes always do.
pub(crate) const MAX_RECORDS: usize = 64;
/// How long links are followed before a probe looks for them again.
const LINK_LIFETIME: GoDuration = GoDuration::minutes(24 * 60);
/// Probes may take a node for healthy for a while after it has failed, so earlier baselines are kept too.
const MAX_BASELINES: usize = 4;
/// How often a baseline that has not changed is written again.
const CONFIRM_AFTER: GoDuration = GoDuration::minutes(30);
/// A baseline that has not been confirmed for this long says too little about what is new.
const BASELINE_LIFETIME: GoDuration = GoDuration::minutes(120);
/// How long Kubernetes or Pacemaker may take to show that a host has failed.
const TIME_TO_NOTICE: GoDuration = GoDuration::seconds(60);

/// What a probe or `tnr check` has read beyond the system's own document.
#[derive(Clone, Debug)]
pub struct Checkup {
    pub links: EvidenceLinks,
    pub rights: Option<AccountRights>,
    /// `None` if the log was not read.
    pub log_end: Option<LogEnd>,
}

/// What a BMC's answer to a reset has shown of the account.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) enum ResetAnswer {
    Accepted,
    Forbidden(ForbiddenReset),
}

impl ResetAnswer {
    pub fn of(reply: &Reply, login: &str, at: Timestamp) -> Option<Self> {
        let (login, unknown) = (login.into(), UnknownFields::new());
        match reply {
            Reply::Accepted => Some(Self::Accepted),
            Reply::Refused { for_good: true, .. } => {
                Some(Self::Forbidden(ForbiddenReset { at, login, unknown }))
            }
            _ => None,
        }
    }
}

impl HardwareRecord {
    fn is_of_same_host(&self, system: &SystemReading) -> bool {
        let (known, read) = (&self.access, &system.access);
        known.system == read.system && known.system_uuid == read.system_uuid
    }

    /// Whether its links and rights were read from this system, with this account.
    fn applies_to(&self, system: &SystemReading) -> bool {
        self.is_of_same_host(system) && self.account == login::account(&system.login_key)
    }

    /// The links for a probe, which now and then looks for all of them again.
    pub fn links_for_probe(&self, now: Timestamp) -> EvidenceLinks {
        if now < after(self.links.found_at, LINK_LIFETIME) {
            return self.links.clone();
        }
        no_links(now)
    }

    /// Takes the links of a look. Another look may have found others since this one began.
    fn take_links(&mut self, found: &EvidenceLinks) {
        let stored = std::mem::replace(&mut self.links, found.clone());
        let links = &mut self.links;
        if links.found_at == stored.found_at {
            links.work = links.work.take().or(stored.work);
            links.log = links.log.take().or(stored.log);
            links.account = links.account.take().or(stored.account);
            if links.refused.is_empty() && links.secret_version == stored.secret_version {
                links.refused = stored.refused;
            }
        }
    }
}

fn no_links(found_at: Timestamp) -> EvidenceLinks {
    EvidenceLinks {
        found_at,
        ..EvidenceLinks::default()
    }
}

impl NodeRecord {
    /// The stored links that lead to evidence about this system.
    pub fn links_to(
        record: Option<&Self>,
        system: &SystemReading,
        now: Timestamp,
    ) -> EvidenceLinks {
        let known = record.and_then(|it| it.hardware_of(system));
        known.map_or(no_links(now), |it| it.links.clone())
    }

    /// The record of the hardware, unless it is of another system or account than this reading.
    pub fn hardware_of(&self, system: &SystemReading) -> Option<&HardwareRecord> {
        self.hardware.as_deref().filter(|it| it.applies_to(system))
    }

    pub(crate) fn record_reset(&mut self, answer: &ResetAnswer) {
        let Some(hardware) = &mut self.hardware else {
            return;
        };
        hardware.forbidden_reset = match answer {
            ResetAnswer::Accepted => None,
            ResetAnswer::Forbidden(reset) => Some(reset.clone()),
        };
        if let Some(rights) = &mut hardware.rights {
            rights.resets_anyway =
                rights.may_reset == Some(false) && *answer == ResetAnswer::Accepted;
        }
    }

    /// Why the BMC would refuse every reset, with the cure. No guard holds for this, since a request
    /// that is refused does no harm, and the BMC has the last word.
    pub fn reset_obstacle(&self, node: &str) -> Option<String> {
        let hardware = self.hardware.as_ref()?;
        if let Some(reset) = &hardware.forbidden_reset {
            return Some(format!(
                "The BMC of {node} answered a reset with HTTP 403 at {}. Put an account with the Operator role in its Secret, or give this one that role and show it with a drill.",
                format_time(reset.at)
            ));
        }
        let rights = hardware.rights.as_ref()?;
        (rights.may_reset == Some(false) && !rights.resets_anyway).then(|| {
            format!(
                "The account on the BMC of {node} has the role \"{}\", and may not reset the host. Give it the Operator role.",
                rights.role
            )
        })
    }
}

impl Ledger {
    /// Enters which system a node's credentials lead to. What was known of another one, or of other
    /// credentials, is dropped.
    pub fn record_system(&mut self, node: &NodeFacts, system: &SystemReading, now: Timestamp) {
        let records = self.nodes.values().filter(|it| it.hardware.is_some());
        let has_room = records.count() < MAX_RECORDS || node.control_plane;
        let record = self.node_mut(&node.name);
        if system.is_another_host {
            record.hardware = None;
            return;
        }
        // A reading that is only supposed has no links.
        if system.access.system.is_none()
            || record.hardware.is_none() && !has_room && !record.is_pacemaker_node()
        {
            return;
        }
        let hardware = record.hardware.get_or_insert_default();
        if !hardware.is_of_same_host(system) {
            hardware.baselines.clear();
        }
        if !hardware.applies_to(system) {
            (hardware.links, hardware.rights) = (no_links(now), None);
        }
        (hardware.forbidden_reset).take_if(|it| it.login != system.login_key);
        hardware.account = login::account(&system.login_key).into();
        hardware.access = system.access.clone();
    }

    fn hardware_mut(&mut self, node: &str, system: &SystemReading) -> Option<&mut HardwareRecord> {
        let hardware = self.nodes.get_mut(node)?.hardware.as_deref_mut();
        hardware.filter(|it| it.applies_to(system))
    }

    pub fn record_links(&mut self, node: &str, system: &SystemReading, links: &EvidenceLinks) {
        if let Some(hardware) = self.hardware_mut(node, system) {
            hardware.take_links(links);
        }
    }

    /// Enters the links and the rights that a checkup has found.
    pub fn record_checkup(&mut self, node: &str, system: &SystemReading, checkup: &Checkup) {
        let Some(hardware) = self.hardware_mut(node, system) else {
            return;
        };
        hardware.take_links(&checkup.links);
        let earlier = hardware.rights.as_ref();
        let is_same = |it: &AccountRights| {
            earlier
                .is_some_and(|earlier| earlier.role == it.role && earlier.may_reset == it.may_reset)
        };
        if let Some(rights) = checkup.rights.as_ref().filter(|it| !is_same(it)) {
            hardware.rights = Some(rights.clone());
        }
    }

    /// Enters how the hardware stood when the node was seen healthy at `seen_at`. `log` is `None` if that
    /// could not be read.
    pub fn record_baseline(
        &mut self,
        node: &str,
        system: &SystemReading,
        log: Option<LogEnd>,
        seen_at: Timestamp,
    ) {
        let recovered_at = self.last_recovery(node);
        let Some(hardware) = self.hardware_mut(node, system) else {
            return;
        };
        let new = baseline(&system.hardware, log, seen_at);
        if let Some(latest) = hardware.baselines.last_mut() {
            let is_current =
                seen_at < after(latest.until, CONFIRM_AFTER) && Some(latest.until) >= recovered_at;
            let has_same_health =
                latest.health == new.health && latest.failing_parts == new.failing_parts;
            if has_same_health && latest.log == new.log {
                if !is_current {
                    latest.until = seen_at;
                }
                return;
            }
            // A log that cannot be read once or twice still ends where it did, as far as anybody knows.
            let may_pass = seen_at < after(latest.until, GoDuration(2 * CONFIRM_AFTER.0));
            if has_same_health && new.log.is_none() && may_pass {
                return;
            }
            // A slow probe may end after a later one.
            if seen_at < latest.since {
                return;
            }
        }
        hardware.baselines.push(new);
        keep_last(&mut hardware.baselines, MAX_BASELINES);
    }

    /// How the hardware stood before a failure that was noticed at `noticed_at`, by Kubernetes or by a
    /// fence. `facts` are those of the Node that has failed, if it is still not Ready.
    ///
    /// A probe that comes between a failure and the news of it finds the cause in the log of a node that
    /// looks healthy, so the latest baseline may be too late.
    pub(crate) fn baseline_before(
        &self,
        node: &str,
        noticed_at: Timestamp,
        facts: Option<&NodeFacts>,
    ) -> Option<Baseline> {
        let baselines = &self.nodes.get(node)?.hardware.as_ref()?.baselines;
        let recovered_at = self.last_recovery(node);
        let is_recent = |it: &&Baseline| {
            Some(it.until) >= recovered_at && noticed_at < after(it.until, BASELINE_LIFETIME)
        };
        let recent = Vec::from_iter(baselines.iter().filter(is_recent));

        let heartbeat = facts.and_then(|it| it.last_heartbeat);
        let heartbeat = heartbeat.filter(|it| *it <= noticed_at);
        let alive_at = heartbeat.max(Some(before(noticed_at, TIME_TO_NOTICE)));
        let while_alive = recent.iter().rfind(|it| Some(it.since) <= alive_at);
        // If a probe saw the Node Ready after it is said to have failed, the Node's clock is wrong.
        let unready_since = facts.and_then(NodeFacts::unready_since);
        let is_refuted = |it: &&&Baseline| {
            unready_since.is_some_and(|unready| it.since > after(unready, TOLERATED_SKEW))
        };
        let chosen = recent.last().filter(is_refuted).or(while_alive);
        chosen.or(recent.first()).copied().cloned()
    }

    /// When the node last recovered from an incident. What was logged until then is old.
    fn last_recovery(&self, node: &str) -> Option<Timestamp> {
        let incidents = self.incidents.iter().filter(|it| it.node == node);
        let outcomes = incidents.filter_map(|it| it.outcome.as_ref());
        let recoveries = outcomes.filter(|it| it.reason == RECOVERED);
        recoveries.map(|it| it.at).max()
    }
}

fn baseline(hardware: &Hardware, log: Option<LogEnd>, seen_at: Timestamp) -> Baseline {
    Baseline {
        since: seen_at,
        until: seen_at,
        health: hardware.health,
        failing_parts: hardware.failing_parts.clone(),
        log,
        ..Baseline::default()
    }
}
