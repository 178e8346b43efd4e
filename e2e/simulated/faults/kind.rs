//! The kinds of attempt: how to bring each about, and the steps that it takes.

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
    SIGN_OF_LIFE,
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

    /// The steps that the short sweep covers: those of a hard cycle, except the ones that only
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
            Self::HardCycle => &[HOLDING, "status: PoweringOff", "status: PoweringOn"],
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
