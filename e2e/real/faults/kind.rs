//! The kinds of attempt: how to bring each about, and the steps that it takes.

use serde_json::{Value, json};

use crate::faults::step::*;
use crate::harness::{NODE_B, SamplePart, Site};

/// A way in which an attempt can go, each with its own sequence of steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AttemptKind {
    PowerOn,
    HardCycle,
    Graceful,
    Escalation,
    /// A member that is found off, and that Pacemaker never powers on.
    HandOff,
}

/// The steps that every kind takes, apart from [`AttemptKind::own_steps`].
const COMMON_STEPS: &[&str] = &[
    OBSERVATION,
    FINALIZER_ADDED,
    CLAIM,
    NODE_RECORD,
    EVENT,
    RENEWAL,
    TAINT,
    BOOTING,
    UNTAINT,
    "status: Recovered",
    DELETE,
    FINALIZER_REMOVED,
];

impl AttemptKind {
    pub const ALL: [Self; 5] = [
        Self::HardCycle,
        Self::PowerOn,
        Self::HandOff,
        Self::Graceful,
        Self::Escalation,
    ];

    /// Fails node-b in the way that leads to this kind of attempt.
    pub fn fail(self, site: &Site) {
        site.let_pacemaker_fence(true);
        match self {
            Self::PowerOn => site.b.stay_off(),
            Self::HardCycle => site.b.hang(),
            Self::Graceful => site.b.lose_kubelet(),
            Self::Escalation => {
                site.b.lose_kubelet();
                site.b.ignore_shutdown();
            }
            Self::HandOff => {
                site.b.stay_off();
                site.set_condition(SamplePart::Node(NODE_B), "Online", true);
            }
        }
    }

    /// The spec's `timeouts`: `seconds` each, except for those that a run is meant to get past.
    pub fn timeouts(self, seconds: u32) -> Value {
        let usual = format!("{seconds}s");
        json!({
            "boot": usual,
            // A debt is kept for this long whenever an Off may still land.
            "powerOff": format!("{}s", seconds.min(10)),
            "gracefulShutdown": if self == Self::Escalation { "1s" } else { &usual },
            "handoff": if self == Self::HandOff { "1s" } else { "300s" },
            "stable": "1s",
        })
    }

    /// What the BMC receives when nothing goes wrong.
    pub fn resets(self) -> &'static [&'static str] {
        match self {
            Self::PowerOn | Self::HandOff => &["On"],
            Self::HardCycle => &["ForceOff", "On"],
            Self::Graceful => &["GracefulShutdown", "On"],
            Self::Escalation => &["GracefulShutdown", "ForceOff", "pacemaker On"],
        }
    }

    /// The steps of this kind of attempt that the whole sweep covers.
    pub fn steps(self) -> Vec<&'static str> {
        [self.own_steps(), self.reports(), COMMON_STEPS].concat()
    }

    /// Whether this kind of attempt may take that step.
    ///
    /// A hard cycle waits for the next sample if it cannot tell that the last is seconds old, which
    /// depends on how busy the machine is. The sweep covers that wait where it always occurs: before
    /// a shutdown.
    pub fn may_take(self, step: &str) -> bool {
        self.steps().contains(&step) || (self, step) == (Self::HardCycle, HOLDING)
    }

    /// The steps that the default sweep covers: those of a hard cycle, except the ones that only
    /// report or renew, and of the other kinds those that set them apart from it.
    pub fn routine_steps(self) -> Vec<&'static str> {
        match self {
            Self::HardCycle => [
                self.own_steps(),
                &[
                    FINALIZER_ADDED,
                    CLAIM,
                    TAINT,
                    UNTAINT,
                    DELETE,
                    FINALIZER_REMOVED,
                ],
            ]
            .concat(),
            Self::PowerOn => vec![RECORD, ON],
            Self::HandOff => vec![RECORD, HAND_OFF_ENDED],
            Self::Graceful => vec![RECORD, SHUTDOWN, HOST_OFF],
            Self::Escalation => vec![RECORD_ESCALATION, FORCE_OFF],
        }
    }

    /// Its power requests, and the writes that record them.
    fn own_steps(self) -> &'static [&'static str] {
        match self {
            Self::PowerOn => &[RECORD, ON, ON_SENT, HOST_ON],
            Self::HandOff => &[RECORD, HAND_OFF_ENDED, ON, ON_SENT, HOST_ON],
            Self::HardCycle => &[
                RECORD,
                FORCE_OFF,
                FORCE_OFF_SENT,
                HOST_OFF,
                ON,
                ON_SENT,
                HOST_ON,
            ],
            Self::Graceful => &[
                RECORD,
                SHUTDOWN,
                SHUTDOWN_SENT,
                HOST_OFF,
                HAND_OFF_ENDED,
                ON,
                ON_SENT,
                HOST_ON,
            ],
            Self::Escalation => &[
                RECORD,
                SHUTDOWN,
                SHUTDOWN_SENT,
                RECORD_ESCALATION,
                FORCE_OFF,
                FORCE_OFF_SENT,
                HOST_OFF,
                HOST_ON,
                SETTLED,
            ],
        }
    }

    /// Its writes to the remediation's status, apart from the common ones.
    fn reports(self) -> &'static [&'static str] {
        match self {
            Self::PowerOn => &["status: PoweringOn"],
            Self::HandOff => &["status: HandedOff", "status: PoweringOn"],
            Self::HardCycle => &["status: PoweringOff", "status: PoweringOn"],
            Self::Graceful => &[
                HOLDING,
                "status: ShuttingDown",
                "status: HandedOff",
                "status: PoweringOn",
            ],
            Self::Escalation => &[
                HOLDING,
                "status: ShuttingDown",
                "status: PoweringOff",
                "status: HandedOff",
            ],
        }
    }
}
