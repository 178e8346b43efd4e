//! Finds the single parts that fail, which the system's own document names only by their group, if at all.

use serde::Deserialize;

use super::reader::{EvidenceReader, Failure, last_segment};
use crate::api::{FailingPart, Health};
use crate::redfish::documents::{Link, Status};
use crate::redfish::hardware::MAX_FAILING_PARTS;
use crate::redfish::vendors::INTRUSION;
use crate::redfish::words::spells_any;

/// Each controller and each drive takes a request.
const MAX_CONTROLLERS: usize = 4;
const MAX_DRIVES: usize = 16;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Chassis {
    physical_security: PhysicalSecurity,
    power: Link,
    thermal: Link,
    power_subsystem: Link,
    thermal_subsystem: Link,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PhysicalSecurity {
    intrusion_sensor: String,
}

/// The document `Power` or `Thermal`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Sensors {
    power_supplies: Vec<Part>,
    voltages: Vec<Part>,
    fans: Vec<Part>,
    temperatures: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Controller {
    drives: Vec<Link>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Part {
    name: String,
    physical_location: Location,
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Location {
    part_location: PartLocation,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PartLocation {
    service_label: Option<String>,
}

impl EvidenceReader<'_> {
    /// The failing parts of the chassis, and the failing drives if the system's health points to them.
    /// What cannot be read is left out.
    pub async fn failing_parts(&mut self) -> Vec<FailingPart> {
        let mut parts = Vec::new();
        let _ = self.read_chassis(&mut parts).await;
        let hardware = &self.system.reading.hardware;
        let groups = &hardware.failing_parts;
        let is_unexplained =
            hardware.health > Some(Health::Ok) && groups.is_empty() && parts.is_empty();
        if is_unexplained || groups.iter().any(|it| it.name == "storage") {
            let _ = self.read_drives(&mut parts).await;
        }
        parts.sort_by_key(|it| std::cmp::Reverse(it.health));
        parts.truncate(MAX_FAILING_PARTS);
        parts
    }

    async fn read_chassis(&mut self, parts: &mut Vec<FailingPart>) -> Result<(), Failure> {
        let mut paths = Vec::from_iter(self.system.related.chassis.target().map(String::from));
        if paths.is_empty() {
            let all = self.root().await?.chassis;
            paths = self.members(&all).await?;
            if paths.len() > 1 {
                paths.retain(|it| last_segment(it) == last_segment(&self.system.path));
            }
        }
        let Some(chassis) = (self.follow::<Chassis>(paths.first().map(|it| &**it))).await? else {
            return Ok(());
        };
        let sensor = &chassis.physical_security.intrusion_sensor;
        if spells_any(sensor, &["HardwareIntrusion", "TamperingDetected"]) {
            parts.push(FailingPart::new(INTRUSION, Health::Warning));
        }

        // The subsystems replace the older documents, and take a request for each part.
        for (older, subsystem, name) in [
            (chassis.power, chassis.power_subsystem, "power supplies"),
            (chassis.thermal, chassis.thermal_subsystem, "cooling"),
        ] {
            if let Some(sensors) = self.follow::<Sensors>(older.target()).await? {
                self.add_failing(parts, "power supply", &sensors.power_supplies);
                self.add_failing(parts, "voltage", &sensors.voltages);
                self.add_failing(parts, "fan", &sensors.fans);
                self.add_failing(parts, "temperature", &sensors.temperatures);
            } else if let Some(whole) = self.follow::<Part>(subsystem.target()).await? {
                parts.extend(whole.failure().map(|health| FailingPart::new(name, health)));
            }
        }
        Ok(())
    }

    async fn read_drives(&mut self, parts: &mut Vec<FailingPart>) -> Result<(), Failure> {
        let mut links = Vec::new();
        let controllers = self.members(&self.system.related.storage).await?;
        for path in controllers.iter().take(MAX_CONTROLLERS) {
            let controller = self.follow::<Controller>(Some(path)).await?;
            links.extend(controller.into_iter().flat_map(|it| it.drives));
        }
        let mut drives = Vec::new();
        for link in links.iter().take(MAX_DRIVES) {
            drives.extend(self.follow::<Part>(link.target()).await?);
        }
        self.add_failing(parts, "drive", &drives);
        Ok(())
    }

    /// A part whose name does not tell it from the others goes by its place in the list.
    fn add_failing(&self, parts: &mut Vec<FailingPart>, what: &str, listed: &[Part]) {
        for (part, number) in listed.iter().zip(1..) {
            let Some(health) = part.failure() else {
                continue;
            };
            let is_unique = listed.iter().filter(|it| it.name == part.name).count() == 1;
            let label = part.physical_location.part_location.service_label.as_ref();
            let label = label.or(is_unique.then_some(&part.name));
            let name = match label.and_then(|it| self.quoter.text(it)) {
                Some(label) => format!("{label} ({what})"),
                None => format!("{what} {number}"),
            };
            parts.push(FailingPart::new(name, health));
        }
    }
}

impl Part {
    fn failure(&self) -> Option<Health> {
        self.status.grade().filter(|it| *it != Health::Ok)
    }
}
