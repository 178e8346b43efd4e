//! Two hosts in a network split, each with the real planner, after both Pacemakers have given up.
//!
//! A retry makes Pacemaker send a power-off after its delay, unless its host has lost power by then.
//! The power-off lands a little later. Both hosts lose if each has sent one before the other's lands.

use std::time::Duration;

use jiff::Timestamp;
use tnr::api::LoginMethod;
use tnr::plan::ledger::login::LoginResult;
use tnr::plan::rescue::{
    Action, Answer, ApiAnswer, Cluster, FenceTimes, PeerState, RescuePolicy, RescueSnapshot,
    Rescuer, Stored,
};
use tnr::plan::{Moment, Power, Reply};

use super::world::{peer_device, reading_of};

/// Times are in seconds from the split.
const INTERVAL: u64 = 10;
const END: u64 = 900;
const NAMES: [&str; 2] = ["a", "b"];
/// How long Pacemaker and the agent take to send a power-off, beyond the delay.
const SENT_AFTER: u64 = 2;
const LANDS_AFTER: u64 = 8;

/// The shortest and longest delay of each host's own fence, and the host that must go first.
const DELAYS: [([(u64, u64); 2], usize); 6] = [
    ([(0, 0), (0, 0)], 0),
    ([(10, 10), (1, 1)], 0),
    ([(1, 1), (10, 10)], 1),
    ([(5, 5), (5, 5)], 0),
    ([(0, 0), (45, 45)], 1),
    ([(0, 30), (0, 30)], 0),
];

/// One history. Each pair has an entry for each host.
#[derive(Clone, Copy, Debug)]
struct Split {
    delays: [(u64, u64); 2],
    /// Whether a random delay comes out at its longest.
    draws_longest: [bool; 2],
    first_look: [u64; 2],
    /// When the BMC that the host fences with recovers.
    recovers_at: [u64; 2],
    /// What the host's wall clock shows at the split.
    clock: [u64; 2],
}

struct Host {
    rescuer: Rescuer,
    record: Stored,
    next_look: u64,
    /// When its Pacemaker sends the power-off.
    sends_at: Option<u64>,
}

impl Split {
    /// The hosts that still run at the end.
    fn survivors(&self) -> Vec<usize> {
        let mut hosts = self.first_look.map(|next_look| Host {
            rescuer: Rescuer::default(),
            record: Stored::Missing,
            next_look,
            sends_at: None,
        });
        let loses_power_at = |peer: &Host| peer.sends_at.map_or(u64::MAX, |it| it + LANDS_AFTER);
        loop {
            let next = usize::from(hosts[1].next_look < hosts[0].next_look);
            let now = hosts[next].next_look;
            if now
                >= END
                    .min(loses_power_at(&hosts[0]))
                    .min(loses_power_at(&hosts[1]))
            {
                break;
            }
            self.look(next, &mut hosts[next]);
        }
        let has_sent = |it: usize| {
            let sends_at = hosts[it].sends_at;
            sends_at.is_some_and(|at| at <= loses_power_at(&hosts[1 - it]))
        };
        Vec::from_iter((0..2).filter(|it| !has_sent(1 - it)))
    }

    /// One round of one host.
    fn look(&self, index: usize, host: &mut Host) {
        let now = host.next_look;
        let policy = RescuePolicy {
            after: Duration::from_mins(5),
            interval: Duration::from_secs(INTERVAL),
        };
        let mut snapshot = self.snapshot(index, host);
        loop {
            let plan = host.rescuer.step(&snapshot, &policy);
            if let Some(record) = plan.record {
                host.record = Stored::Record(record.into());
                snapshot.record = host.record.clone();
            }
            snapshot.answer = Some(match plan.action {
                Action::Wait => {
                    let wanted = plan.look_again_at.map_or(END, |it| it.as_secs());
                    host.next_look = wanted.min(now + INTERVAL).max(now + 1);
                    return;
                }
                Action::PingBmc(_) => Answer::Pinged(Ok(())),
                Action::ReadBmc(..) if now < self.recovers_at[index] => {
                    Answer::Pinged(Err("busy".into()))
                }
                Action::ReadBmc(..) => Answer::Read(
                    reading_of("the peer", Power::On),
                    LoginResult::Accepted(LoginMethod::Basic),
                ),
                Action::RetryFence { .. } => {
                    let (shortest, longest) = self.delays[1 - index];
                    let delay = if self.draws_longest[index] {
                        longest
                    } else {
                        shortest
                    };
                    host.sends_at.get_or_insert(now + delay + SENT_AFTER);
                    Answer::Retried(Reply::Accepted)
                }
                Action::PowerOn { .. } => panic!("a power-on in a split"),
            });
        }
    }

    fn snapshot(&self, index: usize, host: &Host) -> RescueSnapshot {
        let now = host.next_look;
        let times = |(shortest, longest)| FenceTimes {
            earliest: Duration::from_secs(shortest),
            latest: Duration::from_secs(longest),
            timeout: Duration::from_mins(1),
        };
        RescueSnapshot {
            now: Moment {
                wall: Timestamp::UNIX_EPOCH + Duration::from_secs(self.clock[index] + now),
                uptime: Duration::from_secs(now),
            },
            cluster: Ok(Cluster {
                own: NAMES[index].into(),
                peer: NAMES[1 - index].into(),
                has_dc: true,
                has_quorum: true,
                peer_state: PeerState::Unclean,
                is_fence_pending: host.sends_at.is_some(),
                has_last_fence_failed: true,
                fenced_at: None,
                is_stopping: false,
                maintenance: None,
                standby: None,
                wrong_switch: None,
                own_fence: times(self.delays[index]),
                peer_fence: times(self.delays[1 - index]),
            }),
            record: host.record.clone(),
            devices: Ok(vec![peer_device()]),
            own_uuid: None,
            hold_file: None,
            stopping: None,
            api: ApiAnswer::NotUsed,
            answer: None,
        }
    }
}

/// The splits with these delays, for each moment of the looks, of the clocks and of a random delay.
fn splits(delays: [(u64, u64); 2], recovers_at: [u64; 2], clock_error: u64) -> Vec<Split> {
    let (look_step, clock_step) = if crate::is_long_run() {
        (3, 7)
    } else {
        (9, 19)
    };
    let looks = || (0..INTERVAL).step_by(look_step);
    let is_random = delays.iter().any(|(shortest, longest)| shortest != longest);
    let draws = [[false, true], [true, false]];
    let mut splits = Vec::new();
    for first_look in looks().flat_map(|a| looks().map(move |b| [a, b])) {
        for clock in (0..60).step_by(clock_step) {
            let count = if is_random { draws.len() } else { 1 };
            splits.extend(draws[..count].iter().map(|draws_longest| Split {
                delays,
                draws_longest: *draws_longest,
                first_look,
                recovers_at,
                clock: [clock, clock + clock_error],
            }));
        }
    }
    splits
}

#[track_caller]
fn require(property: &str, is_kept: bool, split: &Split) {
    if !is_kept && super::only().is_none_or(|only| only == property) {
        println!("violated: {property}: {split:?}");
        panic!("a promise is broken");
    }
}

/// Checks the promises that hold in every split, and returns who survives.
fn survivors(split: &Split) -> Vec<usize> {
    let survivors = split.survivors();
    require("BothHostsNeverLose", !survivors.is_empty(), split);
    require("SiteComesBack", survivors.len() < 2, split);
    survivors
}

#[test]
fn rescue_keeps_its_promises_in_a_split_whose_bmcs_recover_together_whatever_the_clocks() {
    for (delays, first) in DELAYS {
        for (recovers_at, clock_error) in [(0, 0), (40, 25), (200, 0), (200, 17), (205, 41)] {
            for split in splits(delays, [recovers_at; 2], clock_error) {
                require(
                    "SplitKeepsPacemakersOrder",
                    survivors(&split) == [first],
                    &split,
                );
            }
        }
    }
}

#[test]
fn rescue_keeps_its_promises_in_a_split_whose_bmcs_recover_at_any_moments() {
    let step = if crate::is_long_run() { 4 } else { 10 };
    for (delays, first) in DELAYS {
        for later in (0..300).step_by(step).chain([END]) {
            let mut recovers_at = [20; 2];
            recovers_at[first] += later;
            for split in splits(delays, recovers_at, 3) {
                survivors(&split);
            }
        }
    }
}
