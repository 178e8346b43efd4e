//! The world as stateright sees it.

use stateright::{Model, Property};
use tnr::plan::Reason;

use crate::assumptions::Time;
use crate::faults::Fault;
use crate::openings::OPENINGS;
use crate::promises::Claim;
use crate::story::Milestone;
use crate::world::World;

/// Every history with at most this many faults, none of them later than `faults_until`.
#[derive(Clone, Copy, Debug)]
pub struct Histories {
    pub faults: u8,
    pub faults_until: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    Proceed,
    Suffer(Fault),
}

impl World {
    pub fn choose(&mut self, choice: Choice) {
        self.milestones.clear();
        match choice {
            Choice::Proceed => self.proceed(),
            Choice::Suffer(fault) => self.suffer(fault),
        }
    }

    /// Plays a history again from its first state, in words.
    pub fn retell(mut self, choices: impl IntoIterator<Item = Choice>) -> String {
        self.start_telling();
        choices.into_iter().for_each(|choice| self.choose(choice));
        self.told()
    }
}

impl Model for Histories {
    type State = World;
    type Action = Choice;

    fn init_states(&self) -> Vec<World> {
        (0..OPENINGS.len())
            .map(|opening| World::new(opening, self.faults, self.faults_until))
            .collect()
    }

    fn actions(&self, world: &World, choices: &mut Vec<Choice>) {
        if !world.is_over() {
            choices.push(Choice::Proceed);
            choices.extend(world.possible_faults().into_iter().map(Choice::Suffer));
        }
    }

    fn next_state(&self, world: &World, choice: Choice) -> Option<World> {
        let mut world = world.clone();
        world.choose(choice);
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        // A property is a plain function, so each needs a closure of its own.
        macro_rules! always {
            ($($claim:ident),*) => { [$(Property::<Self>::always(stringify!($claim), |_, world| {
                !matches!(world.breach, Some(breach) if breach.claim == Claim::$claim)
            })),*] };
        }
        macro_rules! sometimes {
            ($($milestone:expr),*) => { [$(Property::<Self>::sometimes(stringify!($milestone), |_, world| {
                !world.milestones.is_empty() && world.milestones.contains(&$milestone)
            })),*] };
        }
        use Milestone::*;
        use Reason::*;
        let claims = always!(
            NeverBoth,
            NeverTheLastVoter,
            NeverAgainstPacemaker,
            NeverLeftOff,
            NeverALoop,
            NeverOnAGuess,
            HoldsEnd,
            SiteRecovers
        );
        let milestones = sometimes!(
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
            Held(Paused),
            Held(OtherNodeInProgress),
            Held(PacemakerUnknown),
            Held(PacemakerStale),
            Held(InMaintenance),
            Held(PacemakerFencing),
            Held(PeerUnhealthy),
            Held(PeerNotVoter),
            Held(FencingUnavailable),
            Held(LiveMember),
            Held(StillBooting),
            Held(BudgetSpent),
            Held(BmcUnavailable)
        );
        claims.into_iter().chain(milestones).collect()
    }
}
