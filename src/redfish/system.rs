//! The few facts that power control needs from a ComputerSystem document.

use std::fmt;

use serde_json::Value;

use super::client::ResetType;
use super::error::Error;
use super::links::{Links, MAX_LINK_LENGTH};
use super::text::spells;

/// Stands for a value that is none of those below. It is free text, which is never quoted.
const UNRECOGNISED: &str = "unrecognised";
const HEALTHS: [&str; 3] = ["OK", "Warning", "Critical"];
const BOOT_STATES: [&str; 11] = [
    "None",
    "PrimaryProcessorInitializationStarted",
    "BusInitializationStarted",
    "MemoryInitializationStarted",
    "SecondaryProcessorInitializationStarted",
    "PCIResourceConfigStarted",
    "SystemHardwareInitializationComplete",
    "SetupEntered",
    "OSBootStarted",
    "OSRunning",
    "OEM",
];
/// The schema's words for a passing state, each followed by others that can only mean the same.
const POWERING_ON: [&str; 4] = ["PoweringOn", "PoweringUp", "TurningOn", "Starting"];
const POWERING_OFF: [&str; 6] = [
    "PoweringOff",
    "PoweringDown",
    "TurningOff",
    "ShuttingDown",
    "ShuttingOff",
    "Stopping",
];
/// The states that say neither that the host is on or off, nor that it is about to be.
const UNCLEAR_STATES: [&str; 7] = [
    "Paused",
    "Unknown",
    "Reset",
    "Offline",
    "Standby",
    "Suspended",
    "Hibernating",
];
const MAX_UUID_LENGTH: usize = 64;

/// A Redfish ComputerSystem, as it was when it was last read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct System {
    /// Its path, with the prefix of the address.
    pub path: String,
    /// `UUID`, if it has the form of one.
    pub uuid: Option<String>,
    pub power: PowerState,
    /// `Status.Health`, if the BMC gives it.
    pub health: Option<String>,
    /// `BootProgress.LastState`, if the BMC gives it.
    pub boot_progress: Option<String>,
    /// Whether `GracefulShutdown` is allowed. Also true when the BMC lists no reset types.
    pub offers_graceful: bool,
    /// Whether a list of reset types has ever named `ForceOn`. Some BMCs list by power state.
    pub offers_force_on: bool,
    /// The link to which a reset is posted.
    pub(super) reset_target: String,
    /// Where the reset types are listed, if not in the document itself.
    pub(super) action_info: Option<String>,
}

/// The `PowerState` that a BMC reports for a system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PowerState {
    On,
    Off,
    /// Neither for certain: `PoweringOn`, `PoweringOff` or another known word, in its usual
    /// spelling; or `null`, `missing` or `unrecognised`.
    Other(String),
}

impl System {
    /// A system of which only the links are known. Fails if the reset target lies outside it.
    pub(super) fn unread(links: &Links, path: &str, reset_target: &str) -> Result<Self, Error> {
        links.check_within(&links.resolve(reset_target)?, path, "resets")?;
        Ok(Self {
            path: links.path_of(path)?,
            uuid: None,
            power: PowerState::Other("unread".into()),
            health: None,
            boot_progress: None,
            offers_graceful: true,
            offers_force_on: false,
            reset_target: links.path_of(reset_target)?,
            action_info: None,
        })
    }

    /// Reads a ComputerSystem document. `None` for a resource that has no standard reset action.
    pub(super) fn parse(
        links: &Links,
        path: &str,
        document: &Value,
    ) -> Result<Option<Self>, Error> {
        let action = &document["Actions"]["#ComputerSystem.Reset"];
        let Some(target) = action["target"].as_str().filter(|t| !t.is_empty()) else {
            return Ok(None);
        };
        let mut system = Self::unread(links, path, target)?;
        system.refresh(document);
        let listed = &action["ResetType@Redfish.AllowableValues"];
        system.offers_graceful = lists(listed, ResetType::GracefulShutdown).unwrap_or(true);
        Ok(Some(system))
    }

    /// The path to which a reset is posted.
    pub fn reset_target(&self) -> &str {
        &self.reset_target
    }

    /// Takes over what can change from one reading of the document to the next.
    pub(super) fn refresh(&mut self, document: &Value) {
        self.power = PowerState::of(document);
        let word = |value: &Value, known: &[&'static str]| {
            let name = one_of(known, value.as_str()?);
            Some(name.unwrap_or(UNRECOGNISED).into())
        };
        self.health = word(&document["Status"]["Health"], &HEALTHS);
        self.boot_progress = word(&document["BootProgress"]["LastState"], &BOOT_STATES);
        // A reading that lacks the UUID must not clear a mismatch.
        if let Some(uuid) = document["UUID"].as_str().and_then(well_formed_uuid) {
            self.uuid = Some(uuid.into());
        }
        let action = &document["Actions"]["#ComputerSystem.Reset"];
        match lists(
            &action["ResetType@Redfish.AllowableValues"],
            ResetType::ForceOn,
        ) {
            Some(listed) => self.offers_force_on |= listed,
            None => {
                let link = action["@Redfish.ActionInfo"].as_str();
                if let Some(link) = link.filter(|link| link.len() <= MAX_LINK_LENGTH) {
                    self.action_info = Some(link.into());
                }
            }
        }
    }

    /// Takes over the reset types of an ActionInfo document.
    pub(super) fn apply_action_info(&mut self, action_info: &Value) {
        let mut parameters = action_info["Parameters"].as_array().into_iter().flatten();
        let is_reset_type = |parameter: &&Value| {
            spells(parameter["Name"].as_str().unwrap_or_default(), "ResetType")
        };
        let Some(reset_type) = parameters.find(is_reset_type) else {
            return;
        };
        let listed = &reset_type["AllowableValues"];
        self.offers_graceful = lists(listed, ResetType::GracefulShutdown).unwrap_or(true);
        self.offers_force_on |= lists(listed, ResetType::ForceOn).unwrap_or(false);
    }
}

/// Whether a list of reset types has `reset`. `None` if the list is missing or empty.
fn lists(values: &Value, reset: ResetType) -> Option<bool> {
    let values = values.as_array().filter(|values| !values.is_empty())?;
    let mut names = values.iter().filter_map(Value::as_str);
    Some(names.any(|name| spells(name, reset.as_str())))
}

fn one_of(names: &[&'static str], text: &str) -> Option<&'static str> {
    names.iter().copied().find(|name| spells(text, name))
}

/// The text without white space around it, if it is 32 hexadecimal digits with the usual marks.
fn well_formed_uuid(text: &str) -> Option<&str> {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c.is_control());
    let bare = text.to_ascii_lowercase();
    let bare = bare.replace(['-', ':', '{', '}', ' '], "");
    let digits = bare.trim_start_matches("urn").trim_start_matches("uuid");
    let is_uuid = digits.len() == 32 && digits.chars().all(|c| c.is_ascii_hexdigit());
    (is_uuid && text.len() <= MAX_UUID_LENGTH).then_some(text)
}

impl PowerState {
    /// Reads the state from a ComputerSystem document.
    fn of(document: &Value) -> Self {
        match document.get("PowerState") {
            Some(Value::Null) => Self::Other("null".into()),
            Some(state) => Self::named(state.as_str().unwrap_or_default()),
            None => Self::Other("missing".into()),
        }
    }

    fn named(text: &str) -> Self {
        if spells(text, "On") {
            return Self::On;
        }
        if spells(text, "Off") {
            return Self::Off;
        }
        let passing = [&POWERING_ON[..], &POWERING_OFF[..]]
            .into_iter()
            .find(|names| one_of(names, text).is_some())
            .map(|names| names[0]);
        let name = passing.or(one_of(&UNCLEAR_STATES, text));
        Self::Other(name.unwrap_or(UNRECOGNISED).into())
    }
}

impl fmt::Display for PowerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::On => "On",
            Self::Off => "Off",
            Self::Other(state) => state,
        })
    }
}
