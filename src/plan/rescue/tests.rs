//! The rules that depend on exact times or on what is remembered. `e2e/model/rescue/` has the holds.

use super::*;
use crate::plan::NodeFacts;
use crate::plan::login::LoginResult;

const HOUR: i64 = 3600;

/// A host whose rounds are 10 s apart, with a BMC that powers the peer on when told.
struct Host {
    rescuer: Rescuer,
    snapshot: RescueSnapshot,
    power: PowerReading,
    login: LoginResult,
    ignores_on: bool,
    /// Each login and action, with its uptime in seconds.
    actions: Vec<(u64, Action)>,
    verdict: Verdict,
}

impl Host {
    /// One that has seen its peer online.
    fn new() -> Self {
        let cluster = Cluster {
            own: "a".into(),
            peer: "b".into(),
            has_dc: true,
            has_quorum: true,
            peer_state: PeerState::Online,
            is_fence_pending: false,
            has_last_fence_failed: false,
            fenced_at: None,
            is_stopping: false,
            maintenance: None,
            standby: None,
        };
        let mut host = Self {
            rescuer: Rescuer::default(),
            snapshot: RescueSnapshot {
                now: Moment {
                    wall: "2027-01-01T00:00:00Z".parse().unwrap(),
                    uptime: Duration::ZERO,
                },
                cluster: Ok(cluster),
                record: Ok(RescueRecord::default()),
                credentials: Ok(CredentialsId {
                    source: "device".into(),
                    changes: 0,
                }),
                hold_file: None,
                stopping: None,
                api: ApiAnswer::Unknown,
                bmc: None,
            },
            power: PowerReading::On,
            login: LoginResult::Accepted(LoginMethod::Basic),
            ignores_on: false,
            actions: Vec::new(),
            verdict: Verdict::NeedsBmc,
        };
        host.run(10);
        host
    }

    fn cluster(&mut self) -> &mut Cluster {
        self.snapshot.cluster.as_mut().unwrap()
    }

    fn set_clock(&mut self, seconds: i64) {
        self.snapshot.now.wall += jiff::SignedDuration::from_secs(seconds);
    }

    fn boot_alone(&mut self) {
        self.rescuer = Rescuer::default();
        self.snapshot.now.uptime = Duration::ZERO;
        self.actions.clear();
        self.power = PowerReading::Off;
        self.cluster().has_quorum = false;
        self.cluster().peer_state = PeerState::Unclean;
    }

    /// Boots alone, and says whether the peer is then woken.
    fn wakes(&mut self) -> bool {
        self.boot_alone();
        self.run(400);
        self.power == PowerReading::On
    }

    fn run(&mut self, seconds: i64) {
        let policy = RescuePolicy {
            after: Duration::from_mins(5),
            interval: Duration::from_secs(10),
        };
        for _ in 0..seconds / 10 {
            loop {
                let plan = self.rescuer.step(&self.snapshot, &policy);
                if let Some(record) = plan.record {
                    self.snapshot.record = Ok(record);
                }
                self.verdict = plan.verdict;
                self.snapshot.bmc = self.carry_out(plan.action);
                if self.snapshot.bmc.is_none() {
                    break;
                }
            }
            self.snapshot.now.uptime += policy.interval;
            self.set_clock(10);
        }
    }

    fn carry_out(&mut self, action: Action) -> Option<BmcAnswer> {
        let second = self.snapshot.now.uptime.as_secs();
        self.actions.push((second, action));
        let login = self.login.clone();
        match action {
            Action::Wait | Action::RetryFence { .. } => None,
            Action::PingBmc => Some(BmcAnswer::Pinged(Ok(()))),
            Action::ReadBmc(_) => Some(BmcAnswer::Read {
                reading: self.power.clone(),
                login,
                offers_force_on: true,
            }),
            Action::PowerOn { .. } => {
                if !self.ignores_on {
                    self.power = PowerReading::On;
                }
                Some(BmcAnswer::Sent(login))
            }
        }
    }

    fn times(&self, is_wanted: fn(&Action) -> bool) -> Vec<u64> {
        let wanted = self.actions.iter().filter(|(_, action)| is_wanted(action));
        wanted.map(|(second, _)| *second).collect()
    }
}

fn is_login(action: &Action) -> bool {
    matches!(action, Action::ReadBmc(_))
}

fn is_on(action: &Action) -> bool {
    matches!(action, Action::PowerOn { .. })
}

#[test]
fn a_healthy_site_costs_one_login_and_no_further_write() {
    let mut host = Host::new();
    let record = host.snapshot.record.clone();
    host.run(HOUR);
    assert_eq!(host.times(is_login), [0]);
    assert_eq!(host.snapshot.record, record);
}

#[test]
fn a_stalled_fence_is_retried_at_once_and_then_after_1_2_4_and_8_minutes() {
    let mut host = Host::new();
    host.cluster().peer_state = PeerState::Unclean;
    host.cluster().has_last_fence_failed = true;
    host.run(2 * HOUR);
    let retries = host.times(|it| matches!(it, Action::RetryFence { .. }));
    assert_eq!(retries, [10, 70, 190, 430, 910]);
    assert_eq!(host.verdict, Verdict::RetriesSpent(5));
    host.cluster().peer_state = PeerState::Online;
    host.run(10);
    assert_eq!(host.snapshot.record.unwrap().fence_retries, 0);
}

#[test]
fn an_ignored_on_is_repeated_as_one_wake_until_a_hold() {
    let mut host = Host::new();
    host.ignores_on = true;
    host.boot_alone();
    host.run(400);
    host.snapshot.hold_file = Some("hold".into());
    host.run(400);
    assert_eq!(host.times(is_on), [300, 310, 320, 340, 380]);
    let forced = host.times(|it| matches!(it, Action::PowerOn { force: true, .. }));
    assert_eq!(forced, [310, 340]);
    assert_eq!(host.snapshot.record.unwrap().wakes.len(), 1);
}

#[test]
fn another_state_or_a_long_silence_starts_the_wait_afresh() {
    let silence = PowerReading::failed("busy".into());
    for (reading, seconds, on_at) in [
        (PowerReading::On, 10, 510),
        (silence.clone(), 100, 600),
        (silence, 20, 300),
    ] {
        let mut host = Host::new();
        host.boot_alone();
        host.run(200);
        host.power = reading;
        host.run(seconds);
        host.power = PowerReading::Off;
        host.run(400);
        assert_eq!(host.times(is_on), [on_at]);
    }
}

#[test]
fn refused_logins_are_spaced_until_the_credentials_change() {
    let mut host = Host::new();
    host.boot_alone();
    host.login = LoginResult::Refused("wrong password".into());
    host.power = PowerReading::failed("wrong password".into());
    host.run(600);
    host.snapshot.credentials.as_mut().unwrap().changes += 1;
    host.run(10);
    assert_eq!(host.times(is_login), [0, 40, 110, 250, 530, 600]);
}

#[test]
fn only_a_long_absence_after_a_clean_leave_keeps_the_peer_off() {
    let fence = Some(Timestamp::UNIX_EPOCH);
    for (away, fenced_at, is_woken) in [(590, None, true), (620, None, false), (HOUR, fence, true)]
    {
        let mut host = Host::new();
        host.cluster().peer_state = PeerState::Offline;
        host.cluster().fenced_at = fenced_at;
        host.run(away / 2);
        host.rescuer = Rescuer::default();
        host.run(away / 2);
        assert_eq!(host.wakes(), is_woken, "{away} s, {fenced_at:?}");
    }
}

#[test]
fn the_budget_outlives_reboots_and_a_clock_that_is_behind_until_it_is_set() {
    let mut host = Host::new();
    assert_eq!([(); 4].map(|()| host.wakes()), [true, true, true, false]);
    host.set_clock(-100_000 * HOUR);
    assert!(!host.wakes());
    host.set_clock(100_000 * HOUR);
    host.run(HOUR);
    assert_eq!(host.power, PowerReading::Off);
    host.set_clock(23 * HOUR);
    assert!(host.wakes());
}

#[test]
fn wakes_dated_in_the_future_hold_for_a_day_and_no_longer() {
    let mut host = Host::new();
    host.set_clock(100_000 * HOUR);
    assert_eq!([(); 3].map(|()| host.wakes()), [true; 3]);
    host.set_clock(-100_000 * HOUR);
    host.boot_alone();
    host.run(25 * HOUR);
    assert_eq!(host.times(is_on), [24 * 3600 + 300]);
}

#[test]
fn a_pause_ends_only_with_a_complete_answer() {
    let node = NodeFacts::default();
    assert_eq!(ApiAnswer::new(Some(&node), None), ApiAnswer::Unknown);
    assert_eq!(ApiAnswer::new(None, Some(false)), ApiAnswer::Unknown);
    let mut host = Host::new();
    for (answer, is_woken) in [
        (ApiAnswer::new(None, Some(true)), false),
        (ApiAnswer::Unknown, false),
        (ApiAnswer::new(Some(&node), Some(false)), true),
    ] {
        host.snapshot.api = answer;
        assert_eq!(host.wakes(), is_woken);
    }
}
