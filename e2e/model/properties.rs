//! What must hold in every history, and what some history must reach, lest the search prove nothing.
//! A property is a plain function, so macros give each name one of its own.

use stateright::Property;
use tnr::plan::Reason;

use crate::checker::Histories;

macro_rules! always {
    ($($invariant:ident,)*) => {
        /// What must hold in every state.
        #[derive(Clone, Copy, Debug, PartialEq, Hash)]
        pub enum Invariant { $($invariant),* }

        pub fn invariants() -> Vec<Property<Histories>> {
            vec![$(Property::<Histories>::always(stringify!($invariant), |_, world| {
                world.violation.is_none_or(|violation| violation.invariant != Invariant::$invariant)
            })),*]
        }
    };
}

macro_rules! sometimes {
    ($($milestone:ident,)* [$($reason:ident,)*]) => {
        /// What some history must reach.
        #[derive(Clone, Copy, Debug, PartialEq, Hash)]
        pub enum Milestone { $($milestone,)* Held(Reason) }

        pub fn milestones() -> Vec<Property<Histories>> {
            vec![
                $(Property::<Histories>::sometimes(stringify!($milestone), |_, world| {
                    world.milestones.contains(&Milestone::$milestone)
                }),)*
                $(Property::<Histories>::sometimes(concat!("held by ", stringify!($reason)), |_, world| {
                    world.milestones.contains(&Milestone::Held(Reason::$reason))
                }),)*
            ]
        }
    };
}

always! {
    NeverBoth,
    NeverTheLastVoter,
    NeverAgainstPacemaker,
    NeverLeftOff,
    NeverALoop,
    NeverOnAGuess,
    NoCutWhileBusy,
    StatusIsTrue,
    HoldsEnd,
    BusyHoldEnds,
    SiteRecovers,
}

sometimes! {
    PowerOnOnly,
    HardCycle,
    GracefulShutdown,
    MemberForcedOff,
    MemberFoundOff,
    Escalated,
    EscalationHeld,
    RepeatedAfterRefusal,
    RepeatedAfterNoEffect,
    OffWithheld,
    OffTooLate,
    LateOffCaught,
    PoweredOnByPacemaker,
    HandoffEndedBySample,
    HandoffRanOut,
    PoweredOnWithoutApi,
    PoweredOnBeforeExit,
    PoweredOnBlindly,
    EscalatedWhileStuck,
    CutDespiteStuckJob,
    WrittenBackToNewLedger,
    WrittenBackToRestoredLedger,
    DriverGivenGrace,
    LostTheRace,
    LostTheRaceForANode,
    TakenOverAfterLapse,
    TakenOverAfterSigterm,
    TakenOverFromItself,
    TakenOverFromTheTarget,
    ResumedFromStateDir,
    ReplacedDriverStopped,
    WorkloadsReleased,
    ReleasedAfterFence,
    DeletedMidAttempt,
    DeletedByTnr,
    DrillFinished,
    RemediatedBesideFinishedDrill,
    [
        Paused,
        OtherNodeInProgress,
        OtherInstallation,
        PacemakerUnknown,
        PacemakerStale,
        InMaintenance,
        PacemakerFencing,
        PeerUnhealthy,
        PeerNotVoter,
        FencingUnavailable,
        LiveMember,
        StillBooting,
        BudgetSpent,
        BmcUnavailable,
        HostBusy,
    ]
}
