//! The few facts that power control needs from a ComputerSystem document.

use derive_more::Display;

use super::documents::{ActionInfo, ComputerSystem, Link};
use super::error::Error;
use super::hardware;
use super::links::Links;
use super::quote::Quoter;
use super::words::{known_word, spells, spells_any};
use crate::api::Cut;
use crate::identity;
use crate::plan::facts::{Power, PowerOn, SystemReading, Transition};

/// The schema's words for a change of power, each followed by others that can only mean the same.
const POWERING_ON: [&str; 4] = ["PoweringOn", "PoweringUp", "TurningOn", "Starting"];
const POWERING_OFF: [&str; 6] = [
    "PoweringOff",
    "PoweringDown",
    "TurningOff",
    "ShuttingDown",
    "ShuttingOff",
    "Stopping",
];
const PAUSED: [&str; 2] = ["Paused", "Suspended"];
/// The states that say neither that the host is on or off, nor that it is about to be.
const UNCLEAR_STATES: [&str; 5] = ["Unknown", "Reset", "Offline", "Standby", "Hibernating"];
const MAX_UUID_LENGTH: usize = 64;

/// A Redfish ComputerSystem, as it was when it was last read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct System {
    /// Its path, with the prefix of the address.
    pub path: String,
    /// `UUID`, if it has the form of one.
    pub uuid: Option<String>,
    /// What the BMC says of the host. It does not say whose host that is, or how it is reached.
    pub reading: SystemReading,
    /// The path to which a reset is posted.
    pub reset_target: String,
    /// Where the reset types are listed, if not in the document itself.
    pub(super) action_info: Option<String>,
    pub(super) related: RelatedLinks,
}

/// The links from a system to further evidence about it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct RelatedLinks {
    pub manager: Link,
    pub chassis: Link,
    pub log_services: Link,
    pub storage: Link,
}

impl System {
    /// A system of which only the links are known. Fails if the reset target lies outside it.
    pub(super) fn unread(links: &Links, path: &str, reset_target: &str) -> Result<Self, Error> {
        links.check_within(&links.resolve(reset_target)?, path, "resets")?;
        Ok(Self {
            path: links.path_of(path)?,
            uuid: None,
            reading: SystemReading::new(Power::Other("unread")),
            reset_target: links.path_of(reset_target)?,
            action_info: None,
            related: RelatedLinks::default(),
        })
    }

    /// Reads a ComputerSystem document. `None` for a resource that has no standard reset action.
    pub(super) fn parse(
        links: &Links,
        quoter: &Quoter,
        path: &str,
        document: &ComputerSystem,
    ) -> Result<Option<Self>, Error> {
        let action = &document.actions.reset;
        if action.target.is_empty() {
            return Ok(None);
        }
        let mut system = Self::unread(links, path, &action.target)?;
        system.apply_reset_types(&action.reset_types);
        system.refresh(document, quoter);
        Ok(Some(system))
    }

    /// Takes over what can change from one reading of the document to the next.
    pub(super) fn refresh(&mut self, document: &ComputerSystem, quoter: &Quoter) {
        self.reading.power = parse_power(document.power_state.as_deref());
        self.reading.hardware = hardware::of_system(document, quoter);
        let first = |links: &[Link]| links.first().cloned().unwrap_or_default();
        self.related = RelatedLinks {
            manager: first(&document.links.managed_by),
            chassis: first(&document.links.chassis),
            log_services: document.log_services.clone(),
            storage: document.storage.clone(),
        };
        // A reading that lacks the UUID must not clear a mismatch.
        if let Some(uuid) = well_formed_uuid(&document.uuid) {
            self.uuid = Some(uuid.into());
        }
        let action = &document.actions.reset;
        self.reading.offers_force_on |=
            lists(&action.reset_types, PowerRequest::On(PowerOn::ForceOn));
        if action.reset_types.is_empty() && !action.action_info.is_empty() {
            self.action_info = Some(action.action_info.clone());
        }
    }

    /// Takes over the reset types of an ActionInfo document.
    pub(super) fn apply_action_info(&mut self, document: &ActionInfo) {
        let mut parameters = document.parameters.iter();
        if let Some(parameter) = parameters.find(|it| spells(&it.name, "ResetType")) {
            self.apply_reset_types(&parameter.allowable_values);
        }
    }

    fn apply_reset_types(&mut self, listed: &[String]) {
        let graceful = PowerRequest::Off(Cut::GracefulShutdown);
        self.reading.offers_graceful = listed.is_empty() || lists(listed, graceful);
        self.reading.offers_force_on |= lists(listed, PowerRequest::On(PowerOn::ForceOn));
    }
}

fn lists(listed: &[String], reset: PowerRequest) -> bool {
    listed.iter().any(|name| spells(name, &reset.to_string()))
}

/// The text without white space around it, if it is 32 hexadecimal digits with the usual separators.
fn well_formed_uuid(text: &str) -> Option<&str> {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c.is_control());
    (identity::bytes_of(text).is_some() && text.len() <= MAX_UUID_LENGTH).then_some(text)
}

/// Interprets the `PowerState` property. A missing one is shown as `null`.
fn parse_power(text: Option<&str>) -> Power {
    match text {
        Some(text) if spells(text, "On") => Power::On,
        Some(text) if spells(text, "Off") => Power::Off,
        Some(text) if spells_any(text, &POWERING_ON) => Power::Passing(Transition::PoweringOn),
        Some(text) if spells_any(text, &POWERING_OFF) => Power::Passing(Transition::PoweringOff),
        Some(text) if spells_any(text, &PAUSED) => Power::Passing(Transition::Paused),
        Some(text) => Power::Other(known_word(&UNCLEAR_STATES, text)),
        None => Power::Other("null"),
    }
}

/// The power actions that tnr sends. There is no restart, because an ignored one looks the same as
/// one that worked. There is no toggle, because repeating one undoes it.
/// They are displayed as the value of `ResetType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display("{_0:?}")]
pub enum PowerRequest {
    Off(Cut),
    On(PowerOn),
}
