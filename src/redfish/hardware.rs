//! What a ComputerSystem document says of the hardware, and the words in which BMCs grade and date things.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::documents::{ComputerSystem, Status};
use super::quote::Quoter;
use super::vendors::{self, Property};
use super::words::{known_word, spells, spells_any};
use crate::api::{FailingPart, Health, Nameplate};
use crate::plan::facts::Hardware;

const BOOT_STAGES: [&str; 11] = [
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
pub(super) const MAX_FAILING_PARTS: usize = 8;

pub(super) fn of_system(system: &ComputerSystem, quoter: &Quoter) -> Hardware {
    let has_service_tag = |maker: &&str| system.manufacturer.starts_with(maker);
    let has_service_tag = vendors::SKU_IS_SERVICE_TAG.iter().any(has_service_tag);
    let service_tag = quoter.text(&system.sku).filter(|_| has_service_tag);
    Hardware {
        nameplate: Nameplate {
            model: quoter.text(&system.model),
            serial_number: service_tag.or_else(|| quoter.text(&system.serial_number)),
            ..Nameplate::default()
        },
        health: system.status.grade(),
        failing_parts: failing_parts(system, quoter),
        boot_stages: boot_stages(system),
        is_updating: spells(&system.status.state, "Updating"),
        last_reset: parse_date(&system.last_reset_time),
    }
}

fn boot_stages(system: &ComputerSystem) -> Vec<&'static str> {
    let progress = &system.boot_progress;
    let standard = match &progress.last_state {
        Some(stage) if spells(stage, "OEM") => progress.oem_last_state.as_ref().or(Some(stage)),
        stage => stage.as_ref(),
    };
    let of_vendor = system.oem.get::<String>(Property::BootStage);
    let known = [&BOOT_STAGES[..], &vendors::BOOT_STAGES].concat();
    let stages = standard.into_iter().chain(&of_vendor);
    stages.map(|stage| known_word(&known, stage)).collect()
}

fn failing_parts(system: &ComputerSystem, quoter: &Quoter) -> Vec<FailingPart> {
    let mut graded: Vec<(String, _)> = vec![
        ("memory".into(), system.memory_summary.status.grade()),
        ("processors".into(), system.processor_summary.status.grade()),
    ];
    for condition in &system.status.conditions {
        let name = quoter.text(condition.message.trim_end_matches('.'));
        graded.extend(name.map(|name| (name, parse_grade(&condition.severity))));
    }
    let is_health = |it| matches!(it, Property::HealthOf(_));
    for (property, grade) in system.oem.values::<String>(is_health) {
        if let Property::HealthOf(name) = property {
            graded.push((name.into(), parse_grade(&grade)));
        }
    }

    let mut parts = Vec::<FailingPart>::new();
    for (name, health) in graded {
        if let Some(health @ (Health::Warning | Health::Critical)) = health
            && parts.iter().all(|it| it.name != name)
        {
            parts.push(FailingPart::new(name, health));
        }
    }
    parts.truncate(MAX_FAILING_PARTS);
    parts
}

impl Status {
    /// The worse of its own health and that of all below it. iLO grades an empty bay `Warning`, so an
    /// absent part has none.
    pub(super) fn grade(&self) -> Option<Health> {
        let worst = parse_grade(&self.health).max(parse_grade(&self.health_rollup));
        worst.filter(|_| !spells(&self.state, "Absent"))
    }
}

/// A health or a severity, in the schema's words or a vendor's.
pub(super) fn parse_grade(text: &str) -> Option<Health> {
    let grades: [(Health, &[&str]); 3] = [
        (Health::Ok, &["OK", "Normal", "Informational", "Repaired"]),
        (Health::Warning, &["Warning", "Caution", "Degraded"]),
        (Health::Critical, &["Critical", "Error", "Fatal"]),
    ];
    let found = grades.iter().find(|(_, words)| spells_any(text, words));
    found.map(|(grade, _)| *grade)
}

/// A date without a zone is taken for UTC. It is only ever compared with the same BMC's other dates.
pub(super) fn parse_date(text: &str) -> Option<Timestamp> {
    let in_utc = || {
        Offset::UTC
            .to_timestamp(text.parse::<DateTime>().ok()?)
            .ok()
    };
    text.parse().ok().or_else(in_utc)
}
