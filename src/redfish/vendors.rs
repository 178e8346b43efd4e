//! What vendors add to standard Redfish, as one table. To support another vendor's property, add a row.
//! What the codes in a vendor's log mean is in `plan/ledger/incident/kinds.rs`.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use self::Property::*;
use super::json;

/// What a vendor's property says, in which kind of document.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Property {
    /// Of a system.
    BootStage,
    /// Of a system: the health of the group of parts with this name.
    HealthOf(&'static str),
    /// Of a manager's `Links`: the list of jobs.
    Jobs,
    /// Of a task or of the update service. It is more exact than the standard state.
    WorkState,
    /// Of a task.
    WorkType,
    /// Of a log entry. Its parts are joined by slashes.
    EventCode,
    /// Of a log entry: when it was last repeated or repaired.
    EventUpdated,
    /// Of an account: whether it may reset the host.
    MayReset,
}

/// Each property with its path below `Oem`. HPE's health of the network is left out, since it only says
/// that a link is down.
#[rustfmt::skip]
const TABLE: &[(Property, &str)] = &[
    (HealthOf("processors"), "Dell/DellSystem/CPURollupStatus"),
    (HealthOf("memory"), "Dell/DellSystem/SysMemPrimaryStatus"),
    (HealthOf("power supplies"), "Dell/DellSystem/PSRollupStatus"),
    (HealthOf("voltages"), "Dell/DellSystem/VoltRollupStatus"),
    (HealthOf("fans"), "Dell/DellSystem/FanRollupStatus"),
    (HealthOf("temperatures"), "Dell/DellSystem/TempRollupStatus"),
    (HealthOf("storage"), "Dell/DellSystem/StorageRollupStatus"),
    (HealthOf("battery"), "Dell/DellSystem/BatteryRollupStatus"),
    (HealthOf(INTRUSION), "Dell/DellSystem/IntrusionRollupStatus"),
    (Jobs, "Dell/Jobs"),
    (WorkState, "Dell/JobState"),
    (WorkType, "Dell/JobType"),
    (BootStage, "Hpe/PostState"),
    (HealthOf("processors"), "Hpe/AggregateHealthStatus/Processors/Status/Health"),
    (HealthOf("memory"), "Hpe/AggregateHealthStatus/Memory/Status/Health"),
    (HealthOf("power supplies"), "Hpe/AggregateHealthStatus/PowerSupplies/Status/Health"),
    (HealthOf("fans"), "Hpe/AggregateHealthStatus/Fans/Status/Health"),
    (HealthOf("temperatures"), "Hpe/AggregateHealthStatus/Temperatures/Status/Health"),
    (HealthOf("storage"), "Hpe/AggregateHealthStatus/Storage/Status/Health"),
    (HealthOf("system board"), "Hpe/AggregateHealthStatus/BiosOrHardwareHealth/Status/Health"),
    (WorkState, "Hpe/State"),
    (EventCode, "Hpe/Class"),
    (EventCode, "Hpe/Code"),
    (EventUpdated, "Hpe/Updated"),
    (MayReset, "Hpe/Privileges/VirtualPowerAndResetPriv"),
    (BootStage, "Hp/PostState"),
    (EventCode, "Hp/Class"),
    (EventCode, "Hp/Code"),
    (MayReset, "Hp/Privileges/VirtualPowerAndResetPriv"),
    (BootStage, "Lenovo/SystemStatus"),
    (EventCode, "Lenovo/CommonEventID"),
];

/// The manufacturers whose support knows a system by its `SKU`, and not by its `SerialNumber`.
pub(super) const SKU_IS_SERVICE_TAG: [&str; 1] = ["Dell"];

/// The name of the part that fails when somebody opens the lid.
pub(super) const INTRUSION: &str = "chassis intrusion";

/// The boot stages that vendors give: HPE's, Lenovo's, and one that is in no schema.
pub(super) const BOOT_STAGES: [&str; 15] = [
    "PowerOff",
    "Reset",
    "InPost",
    "InPostDiscoveryStart",
    "InPostDiscoveryComplete",
    "FinishedPost",
    "SystemPowerOff_StateUnknown",
    "SystemOn_StartingUEFI",
    "SystemRunningInUEFI",
    "SystemStoppedInUEFI",
    "SystemRunningInSetup",
    "BootingOSOrInUndetectedOS",
    "OSBooted",
    "SuspendToRAM",
    "FirmwareUpdate",
];

/// The privileges of a role that allow a reset: the standard one, Lenovo's two, and HPE's.
pub(super) const RESET_PRIVILEGES: [&str; 4] = [
    "ConfigureComponents",
    "Supervisor",
    "RemoteServerPowerRestartAccess",
    "VirtualPowerAndResetPriv",
];

/// The IDs of the log services that record hardware faults, with the best first. A manager's `Log1` is
/// not among them: on a Supermicro it records logins.
pub(super) const LOGS_OF_SYSTEM: [&str; 6] = [
    "IML",
    "PlatformLog",
    "StandardLog",
    "Log1",
    "EventLog",
    "SEL",
];
pub(super) const LOGS_OF_MANAGER: [&str; 3] = ["SEL", "SystemEventLog", "EventLog"];

/// The manager of an HPE Cray blade has a `SEL` too, which stays empty.
pub(super) const LOGS_OF_ENCLOSURE_MANAGER: [&str; 2] = ["EventLog", "SEL"];

/// The `Oem` object of a document.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub(super) struct Oem(json::Raw);

impl Oem {
    /// Each row that this object has a value for, with that value.
    pub fn values<D: DeserializeOwned>(
        &self,
        is_wanted: impl Fn(Property) -> bool,
    ) -> impl Iterator<Item = (Property, D)> {
        let rows = TABLE.iter().filter(move |(it, _)| is_wanted(*it));
        rows.filter_map(|(property, path)| Some((*property, self.0.find(path)?)))
    }

    pub fn get<D: DeserializeOwned>(&self, property: Property) -> Option<D> {
        self.values(|it| it == property).next().map(|it| it.1)
    }
}
