//! What must hold in every history, and what some history must reach, lest the search prove nothing.
//! A property is a plain function, so macros give each name one of its own.

use stateright::Property;
use tnr::plan::Reason;

use crate::checker::Histories;

macro_rules! always {
    ($($claim:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Hash)]
        pub enum Claim { $($claim),* }

        pub fn claims() -> Vec<Property<Histories>> {
            vec![$(Property::<Histories>::always(stringify!($claim), |_, world| {
                world.breach.is_none_or(|breach| breach.claim != Claim::$claim)
            })),*]
        }
    };
}

macro_rules! sometimes {
    ($($milestone:ident,)* [$($reason:ident,)*]) => {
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
    HoldsEnd,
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
    LateOffCaught,
    PoweredOnByPacemaker,
    HandoffEndedBySample,
    HandoffRanOut,
    PoweredOnWithoutApi,
    LostTheRace,
    TakenOverAfterLapse,
    TakenOverAfterSigterm,
    TakenOverFromItself,
    TakenOverFromTheTarget,
    ResumedFromStateDir,
    ReplacedDriverStopped,
    WorkloadsReleased,
    DeletedMidAttempt,
    DeletedByTnr,
    DrillFinished,
    [
        Paused,
        OtherNodeInProgress,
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
    ]
}
