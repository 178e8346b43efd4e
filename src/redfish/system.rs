//! The few facts that power control needs from a ComputerSystem document.

use std::fmt;

use serde_json::Value;

use super::client::ResetType;
use super::error::Error;
use super::links::{Links, MAX_LINK_LENGTH};
use super::text::{sanitize, spells};

/// A Redfish ComputerSystem, as it was when it was last read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct System {
    /// Its path, with the prefix of the address.
    pub path: String,
    pub uuid: Option<String>,
    pub power: PowerState,
    /// `Status.Health`, if the BMC gives it.
    pub health: Option<String>,
    /// `BootProgress.LastState`, or the vendor's own word for it.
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
    /// Neither for certain: `PoweringOn`, `PoweringOff` or `Paused`, in the schema's spelling; or
    /// `null`, `missing` or anything else.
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
        let word = |value: &Value| value.as_str().map(|text| sanitize(text, 64));
        self.health = word(&document["Status"]["Health"]);
        let progress = &document["BootProgress"];
        self.boot_progress = match word(&progress["LastState"]) {
            Some(state) if state == "OEM" => word(&progress["OemLastState"]).or(Some(state)),
            state => state,
        };
        // A reading that lacks the UUID must not clear a mismatch.
        if let Some(uuid) = document["UUID"].as_str() {
            self.uuid = Some(sanitize(uuid, 64));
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

impl PowerState {
    /// Reads the state from a ComputerSystem document.
    fn of(document: &Value) -> Self {
        match document.get("PowerState") {
            Some(Value::String(state)) if !state.is_empty() => Self::named(state),
            Some(other) => Self::Other(sanitize(&other.to_string(), 40)),
            None => Self::Other("missing".into()),
        }
    }

    fn named(text: &str) -> Self {
        let names = ["On", "Off", "PoweringOn", "PoweringOff", "Paused"];
        match names.into_iter().find(|name| spells(text, name)) {
            Some("On") => Self::On,
            Some("Off") => Self::Off,
            Some(name) => Self::Other(name.into()),
            None => Self::Other(sanitize(text, 40)),
        }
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
