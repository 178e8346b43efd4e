//! The few facts that power control needs from a ComputerSystem document.

use std::fmt;

use serde_json::Value;

use super::client::ResetType;
use super::text::tidy;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct System {
    pub path: String,
    pub uuid: Option<String>,
    pub power: PowerState,
    /// Also true when the BMC lists no reset types.
    pub offers_graceful: bool,
    pub(super) reset_target: String,
    /// Where the reset types are listed, if not in the document itself.
    pub(super) action_info: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PowerState {
    On,
    Off,
    /// Neither for certain: `PoweringOn`, `PoweringOff`, `null`, `missing` or anything else.
    Other(String),
}

impl System {
    /// `None` for a resource that has no standard reset action.
    pub(super) fn parse(path: &str, document: &Value) -> Option<Self> {
        let action = &document["Actions"]["#ComputerSystem.Reset"];
        let listed = lists_graceful(&action["ResetType@Redfish.AllowableValues"]);
        let action_info = action["@Redfish.ActionInfo"].as_str();
        Some(Self {
            path: path.into(),
            uuid: document["UUID"].as_str().map(|uuid| tidy(uuid, 64)),
            power: PowerState::of(document),
            offers_graceful: listed.unwrap_or(true),
            reset_target: action["target"].as_str().filter(|t| !t.is_empty())?.into(),
            action_info: action_info.filter(|_| listed.is_none()).map(String::from),
        })
    }

    pub(super) fn learn_reset_types(&mut self, action_info: &Value) {
        let mut parameters = action_info["Parameters"].as_array().into_iter().flatten();
        let reset_type = parameters.find(|parameter| parameter["Name"] == "ResetType");
        let listed = reset_type.and_then(|parameter| lists_graceful(&parameter["AllowableValues"]));
        self.offers_graceful = listed.unwrap_or(true);
    }
}

fn lists_graceful(values: &Value) -> Option<bool> {
    let values = values.as_array().filter(|values| !values.is_empty())?;
    Some(values.contains(&ResetType::GracefulShutdown.as_str().into()))
}

impl PowerState {
    pub(super) fn of(document: &Value) -> Self {
        match document.get("PowerState") {
            Some(Value::String(state)) if state == "On" => Self::On,
            Some(Value::String(state)) if state == "Off" => Self::Off,
            Some(Value::String(state)) if !state.is_empty() => Self::Other(tidy(state, 40)),
            Some(other) => Self::Other(tidy(&other.to_string(), 40)),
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
