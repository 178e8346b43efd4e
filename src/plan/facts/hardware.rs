//! What a BMC says beyond the power state. It may explain a failure or delay a cut, and never brings
//! one forward.

use jiff::Timestamp;

use crate::api::{EvidenceLinks, FailingPart, Health, LogEntry, Nameplate};

/// The boot stages in which the host must not be cut, each with what it means.
const BUSY_STAGES: [(&str, &str); 3] = [
    ("SetupEntered", "somebody in the firmware's setup"),
    ("SystemRunningInSetup", "somebody in the firmware's setup"),
    ("FirmwareUpdate", "a firmware update"),
];
/// A task writes firmware if it speaks of one of these words, and its description has none of the next.
const WRITING_WORDS: [&str; 7] = [
    "firmware", "bios", "uefi", "update", "updating", "upgrade", "flash",
];
const READING_WORDS: [&str; 4] = ["export", "inventory", "dump", "collect"];

/// What the system's own document says, so that it costs no request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hardware {
    pub nameplate: Nameplate,
    pub health: Option<Health>,
    pub failing_parts: Vec<FailingPart>,
    /// The standard boot stage, and the vendor's own.
    pub boot_stages: Vec<&'static str>,
    /// `Status.State` is `Updating`.
    pub is_updating: bool,
    /// `LastResetTime`, by the BMC's clock.
    pub last_reset: Option<Timestamp>,
}

/// The result of a look for work on the host. What could not be read is missing from it.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    pub running_tasks: Vec<RunningTask>,
    /// The BMC's clock. It is read only if there is a time to compare it with.
    pub clock: Option<Timestamp>,
    /// Where this was found, for the next look.
    pub links: EvidenceLinks,
}

/// A task, a job or an update service that the BMC shows as running.
#[derive(Clone, Debug)]
pub struct RunningTask {
    pub name: String,
    /// Its type, or its name if it has none.
    pub description: String,
    /// What else may tell what a task without a type does, such as the path of its target.
    pub clues: String,
}

/// What has been read for an incident.
#[derive(Clone, Debug)]
pub struct Findings {
    /// The end of the hardware log, with the oldest entry first, or why it could not be read.
    pub log: Result<Vec<LogEntry>, LogProblem>,
    /// The failing parts that only the chassis and the drives name.
    pub parts: Vec<FailingPart>,
    /// The BMC's clock. It is read only if no probe has seen where the log ended.
    pub clock: Option<Timestamp>,
    pub links: EvidenceLinks,
}

/// Why a log was not read, as a sentence.
#[derive(Clone, Debug, PartialEq)]
pub enum LogProblem {
    /// Another try would end in the same way.
    Lasting(String),
    Passing(String),
}

impl Hardware {
    /// The boot stage in words, if the BMC gives one. Some give `None` at any time.
    pub fn boot_stage(&self) -> Option<String> {
        let stages = Vec::from_iter(self.boot_stages.iter().copied().filter(|it| *it != "None"));
        (!stages.is_empty()).then(|| stages.join(", "))
    }

    /// The work that the system's own document shows, to follow "The BMC shows".
    pub fn work(&self) -> Option<String> {
        let mut busy = BUSY_STAGES.iter();
        match busy.find(|(stage, _)| self.boot_stages.contains(stage)) {
            Some((stage, meaning)) => Some(format!("{meaning} (boot stage {stage})")),
            None if self.is_updating => Some("a firmware update (state Updating)".into()),
            None => None,
        }
    }
}

impl Activity {
    /// The work that the tasks show, to follow "The BMC shows".
    pub fn work(&self) -> Option<String> {
        let task = self.running_tasks.iter().find(|it| it.writes_firmware())?;
        Some(format!("firmware being written (\"{}\")", task.name))
    }
}

impl RunningTask {
    /// Reboots and exports are tasks too, and hold nothing.
    pub fn writes_firmware(&self) -> bool {
        let has_any = |text: &str, words: &[&str]| {
            let text = text.to_lowercase();
            words.iter().any(|word| text.contains(word))
        };
        let writes =
            has_any(&self.description, &WRITING_WORDS) || has_any(&self.clues, &WRITING_WORDS);
        writes && !has_any(&self.description, &READING_WORDS)
    }
}
