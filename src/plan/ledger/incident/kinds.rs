//! What kind of failure an entry of a hardware log tells of, and how much it weighs.

use crate::api::CauseKind::{self, *};
use crate::api::{Health, LogEntry};

/// The vendors' codes. One that ends in a slash or a hyphen stands for all that begin so. An event with a
/// kind can take a host down, whatever its severity: Lenovo and OpenBMC grade a watchdog `OK`, and iLO
/// does so once a part is repaired. An event with none never explains a failure.
#[rustfmt::skip]
const CODES: &[(Option<CauseKind>, &[&str])] = &[
    // Dell
    (Some(Power),     &["PSU0003"]),
    (Some(Thermal),   &["CPU0001"]),
    (Some(Memory),    &["MEM0001", "UEFI0079"]),
    (Some(Processor), &["CPU0000", "CPU0704"]),
    (Some(Watchdog),  &["ASR0000", "ASR0001", "ASR0002", "ASR0003"]),
    (Some(Button),    &["PWR0100"]),
    // HPE. Class 17 is the network, whose links go down whenever the host does.
    (Some(Power),     &["11/82", "11/40"]),
    (Some(Memory),    &["10/644"]),
    (Some(Processor), &["5/3", "20/7"]),
    (Some(Storage),   &["10/6020"]),
    (Some(Firmware),  &["32/3"]),
    (None,            &["17/"]),
    // Lenovo
    (Some(Power),     &["FQXSPPW0006I"]),
    (Some(Thermal),   &["FQXSPPU0001N"]),
    (Some(Memory),    &["FQXSPMA0008N"]),
    (Some(Processor), &["FQXSPPU0003N"]),
    (Some(Watchdog),  &["FQXSPWD0000I", "FQXSPWD0001I", "FQXSPWD0002I", "FQXSPWD0003I"]),
    (Some(Button),    &["FQXSPDA0001I"]),
    // Supermicro
    (Some(Power),     &["PWR-0003", "PWR-0020"]),
    (None,            &["LAN-"]),
    // OpenBMC
    (Some(Power),     &["PowerSupplyPowerLost"]),
    (Some(Thermal),   &["CPUThermalTrip"]),
    (Some(Memory),    &["MemoryECCUncorrectable"]),
    (Some(Processor), &["CPUError"]),
    (Some(Watchdog),  &["IPMIWatchdog"]),
    (Some(Button),    &["PowerButtonPressed"]),
];

/// The same for the words of an entry that has no known code. The first row that matches counts.
#[rustfmt::skip]
const EVENTS: &[(Option<CauseKind>, &[&str])] = &[
    (None,            &["deassert", "deasserted", "recovered", "cleared", "erasing", "sensorreaderror"]),
    (None,            &["link down", "link is down", "links are down", "link flap", "crossed a warning"]),
    (Some(Power),     &["input lost", "ac lost", "power lost", "power loss", "lost input"]),
    (Some(Thermal),   &["thermal trip", "thermtrip", "critical overtemperature"]),
    (Some(Memory),    &["uncorrectable ecc", "uncorrectable memory", "multi bit memory"]),
    (Some(Processor), &["ierr", "caterr", "machine check"]),
    (Some(Watchdog),  &["watchdog timer expired", "watchdog expired", "watchdog timeout", "watchdog 2"]),
    (Some(Button),    &["power button"]),
];

/// The words that name a part, for any other entry that is not OK. The first row that matches counts, so
/// that a processor's temperature is thermal, and its voltage a matter of power.
#[rustfmt::skip]
const PARTS: &[(CauseKind, &[&str])] = &[
    (Other,     INTRUSION),
    (Watchdog,  &["watchdog"]),
    (Power,     &["power supply", "power supplies", "psu"]),
    (Thermal,   &["thermal", "temp", "temperature", "overheating", "fan", "cooling", "leak"]),
    (Power,     &["voltage", "vrm", "powerunit", "power unit"]),
    (Memory,    &["memory", "dimm", "ecc"]),
    (Storage,   &["storage", "drive", "disk", "raid", "nvme", "ssd"]),
    (Firmware,  &["firmware", "bios", "uefi", "rom", "post error"]),
    (Processor, &["processor", "cpu"]),
    (Power,     &["power"]),
];
const INTRUSION: &[&str] = &["intrusion", "chassis is open", "chassis security", "hood"];
/// An entry without a severity counts as a warning if it has one of these.
const TROUBLE: &[&str] = &[
    "fail", "failed", "failure", "fault", "error", "critical", "lost",
];

/// What an entry tells of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Meaning {
    pub kind: CauseKind,
    /// From 0 to 3. It rises with the severity, and for an event that is known to take a host down.
    pub weight: u8,
}

/// `None` for an entry that does not explain a failure.
pub(super) fn meaning(entry: &LogEntry) -> Option<Meaning> {
    if entry.is_deassertion {
        return None;
    }
    let in_message = Words::of(&entry.message);
    let in_sensor = Words::of(entry.sensor_type.as_deref().unwrap_or_default());
    let weight = 1 + u8::from(entry.severity == Some(Health::Critical));
    let known_event = || EVENTS.iter().find(|(_, words)| in_message.has_any(words));
    if let Some((kind, _)) = known_code(entry).or_else(known_event) {
        let weight = weight + 1;
        return kind.map(|kind| Meaning { kind, weight });
    }

    let is_trouble = entry.severity.map(|it| it != Health::Ok);
    if !is_trouble.unwrap_or_else(|| in_message.has_any(TROUBLE)) {
        return None;
    }
    match in_message.part().or_else(|| in_sensor.part()) {
        // An open lid says that somebody was there, which any other entry explains better.
        Some(kind @ Other) => Some(Meaning { kind, weight: 0 }),
        Some(kind) => Some(Meaning { kind, weight }),
        None => (entry.severity == Some(Health::Critical)).then_some(Meaning {
            kind: Other,
            weight: 1,
        }),
    }
}

/// The kind of failure that a part with this name stands for.
pub(super) fn kind_of_part(name: &str) -> CauseKind {
    Words::of(name).part().unwrap_or(Other)
}

/// The code is the end of an ID such as `IDRAC.2.9.PSU0003`, or stands in brackets before the message.
fn known_code(entry: &LogEntry) -> Option<&'static (Option<CauseKind>, &'static [&'static str])> {
    let in_id = entry.code.as_deref().and_then(|it| it.rsplit('.').next());
    let in_brackets = (entry.message.strip_prefix('[')).and_then(|it| it.split(']').next());
    let is_written = |known: &&str| {
        let mut codes = in_id.iter().chain(&in_brackets);
        codes.any(|it| it == known || known.ends_with(['/', '-']) && it.starts_with(known))
    };
    CODES.iter().find(|(_, codes)| codes.iter().any(is_written))
}

/// A text in lower case, with a space around each word. The number at the end of a word such as `CPU1` is
/// a word of its own.
struct Words(String);

impl Words {
    fn of(text: &str) -> Self {
        let mut words = String::from(" ");
        for word in text.split(|it: char| !it.is_alphanumeric()) {
            let letters = word.trim_end_matches(|it: char| it.is_ascii_digit());
            for part in [letters, &word[letters.len()..]] {
                if !part.is_empty() {
                    words += &format!("{} ", part.to_lowercase());
                }
            }
        }
        Self(words)
    }

    /// Whether it has one of these phrases, or its plural.
    fn has_any(&self, phrases: &[&str]) -> bool {
        let has = |phrase, ending| self.0.contains(&format!(" {phrase}{ending} "));
        phrases.iter().any(|it| has(it, "") || has(it, "s"))
    }

    fn part(&self) -> Option<CauseKind> {
        let row = PARTS.iter().find(|(_, words)| self.has_any(words));
        row.map(|(kind, _)| *kind)
    }
}
