//! Why a host failed, as an incident keeps it. This is a stored format: see `ledger.rs`.

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::hardware::Health;
use super::set_aside::UnknownFields;

/// The likely cause of an incident.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
#[display("Likely cause: {kind}. {message}")]
pub struct Cause {
    pub kind: CauseKind,
    /// The BMC's words for it, or why it is unknown.
    pub message: String,
    /// The few entries of the hardware log that matter, with the most telling one first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<LogEntry>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// What kind of thing failed. Between two entries that weigh the same, the earlier kind is the cause,
/// since the later is often its effect: bad memory makes a processor report an error, and any hang
/// makes a watchdog expire.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display,
)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum CauseKind {
    Memory,
    Thermal,
    Processor,
    Power,
    Storage,
    Firmware,
    Button,
    Watchdog,
    Other,
    Unknown,
}

impl CauseKind {
    pub const ALL: [Self; 10] = [
        Self::Memory,
        Self::Thermal,
        Self::Processor,
        Self::Power,
        Self::Storage,
        Self::Firmware,
        Self::Button,
        Self::Watchdog,
        Self::Other,
        Self::Unknown,
    ];
}

/// One entry of a hardware log.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LogEntry {
    pub id: String,
    /// By the BMC's clock, which may be wrong.
    pub created: Option<Timestamp>,
    /// When it last happened, if the BMC uses one entry for every repeat.
    pub repeated: Option<Timestamp>,
    pub severity: Option<Health>,
    /// The vendor's code for the event, or else its `MessageId`.
    pub code: Option<String>,
    pub sensor_type: Option<String>,
    pub message: String,
    /// It says that a condition has ended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_deassertion: bool,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// What a technician needs to find the machine, and to order a part for it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Nameplate {
    pub model: Option<String>,
    /// For a Dell, its service tag.
    pub serial_number: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Nameplate {
    /// Both in one phrase. `None` if the BMC gives neither.
    pub fn describe(&self) -> Option<String> {
        match (&self.model, &self.serial_number) {
            (Some(model), Some(serial)) => Some(format!("{model}, serial number {serial}")),
            (None, Some(serial)) => Some(format!("serial number {serial}")),
            (model, None) => model.clone(),
        }
    }
}

/// A reading of the hardware log that an incident still needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inquiry {
    /// A replica that begins a try moves this ahead, which keeps the others away.
    pub due_at: Timestamp,
    pub tries: u32,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
