//! The few facts that power control needs from a ComputerSystem document.

use std::fmt;

use serde_json::Value;

use super::client::ResetType;
use super::text::sanitize;

/// A Redfish ComputerSystem, as it was when it was discovered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct System {
    pub path: String,
    pub uuid: Option<String>,
    pub power: PowerState,
    /// Whether `GracefulShutdown` is allowed. Also true when the BMC lists no reset types.
    pub offers_graceful: bool,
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
    /// Neither for certain: `PoweringOn`, `PoweringOff`, `null`, `missing` or anything else.
    Other(String),
}

impl System {
    /// Reads a ComputerSystem document. `None` for a resource that has no standard reset action.
    pub(super) fn parse(path: &str, document: &Value) -> Option<Self> {
        let action = &document["Actions"]["#ComputerSystem.Reset"];
        let listed = lists_graceful(&action["ResetType@Redfish.AllowableValues"]);
        let action_info = match listed {
            Some(_) => None,
            None => action["@Redfish.ActionInfo"].as_str().map(String::from),
        };
        Some(Self {
            path: path.into(),
            uuid: document["UUID"].as_str().map(|uuid| sanitize(uuid, 64)),
            power: PowerState::of(document),
            offers_graceful: listed.unwrap_or(true),
            reset_target: action["target"].as_str().filter(|t| !t.is_empty())?.into(),
            action_info,
        })
    }

    /// Sets `offers_graceful` from the reset action's ActionInfo document.
    pub(super) fn apply_action_info(&mut self, action_info: &Value) {
        let mut parameters = action_info["Parameters"].as_array().into_iter().flatten();
        let reset_type = parameters.find(|parameter| parameter["Name"] == "ResetType");
        let listed = reset_type.and_then(|parameter| lists_graceful(&parameter["AllowableValues"]));
        self.offers_graceful = listed.unwrap_or(true);
    }
}

/// Whether a list of reset types has `GracefulShutdown`. `None` if the list is missing or empty.
fn lists_graceful(values: &Value) -> Option<bool> {
    let values = values.as_array().filter(|values| !values.is_empty())?;
    Some(values.contains(&ResetType::GracefulShutdown.as_str().into()))
}

impl PowerState {
    /// Reads the state from a ComputerSystem document.
    pub(super) fn of(document: &Value) -> Self {
        match document.get("PowerState") {
            Some(Value::String(state)) if state == "On" => Self::On,
            Some(Value::String(state)) if state == "Off" => Self::Off,
            Some(Value::String(state)) if !state.is_empty() => Self::Other(sanitize(state, 40)),
            Some(other) => Self::Other(sanitize(&other.to_string(), 40)),
            None => Self::Other("missing".into()),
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
