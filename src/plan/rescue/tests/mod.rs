//! The rules that depend on exact times or on what is remembered. `e2e/model/rescue/` has the holds.

mod devices;
mod order;
mod outages;
mod pauses;
mod prospects;
mod record;

use super::*;
use crate::api::SystemId;
use crate::plan::facts::{BmcReading, NodeFacts, Power, SystemReading};
use crate::plan::ledger::login::LoginResult;

const HOUR: i64 = 3600;
const POLICY: RescuePolicy = RescuePolicy {
    after: Duration::from_mins(5),
    interval: Duration::from_secs(10),
};

/// What one device leads to.
#[derive(Clone)]
struct Bmc {
    system: SystemId,
    /// Its power state, or why it gives none.
    power: Result<Power, &'static str>,
    login: LoginResult,
    /// Its reply to a power-on.
    reply: Reply,
    ignores_on: bool,
}

/// A host whose rounds are 10 s apart, with a BMC for each device.
struct Host {
    rescuer: Rescuer,
    prospects: Prospects,
    snapshot: RescueSnapshot,
    bmcs: Vec<Bmc>,
    /// What comes of a write to Pacemaker.
    retry_reply: Reply,
    /// Each login and action, with its uptime in seconds.
    actions: Vec<(u64, Action)>,
    verdict: Verdict,
}

fn system(number: u8) -> SystemId {
    SystemId {
        url: format!("https://bmc-{number}/redfish/v1/systems/1").into(),
        uuid: Some(format!("e7b45c00-8909-11eb-8000-7cc255106a{number:02x}").into()),
    }
}

fn refusal() -> Reply {
    Reply::Refused {
        why: "503".into(),
        retry_after: None,
        for_good: false,
    }
}

impl Host {
    /// One that has seen its peer online.
    fn new() -> Self {
        let mut host = Self::before_start();
        host.run(10);
        host
    }

    /// Node a, with one device for its peer, which is online.
    fn before_start() -> Self {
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
            wrong_switch: None,
            own_fence: order::delayed(0),
            peer_fence: order::delayed(0),
        };
        let mut host = Self {
            rescuer: Rescuer::default(),
            prospects: Prospects::default(),
            snapshot: RescueSnapshot {
                now: Moment {
                    wall: "2027-01-01T00:00:00Z".parse().unwrap(),
                    uptime: Duration::ZERO,
                },
                cluster: Ok(cluster),
                record: Stored::Missing,
                devices: Ok(Vec::new()),
                own_uuid: None,
                hold_file: None,
                stopping: None,
                api: ApiAnswer::Unknown,
                answer: None,
            },
            bmcs: Vec::new(),
            retry_reply: Reply::Accepted,
            actions: Vec::new(),
            verdict: Verdict::NeedsBmc,
        };
        host.add_device(system(0));
        host
    }

    /// Adds a device of the peer that leads to this system, which is on.
    fn add_device(&mut self, system: SystemId) -> &mut Device {
        let number = self.bmcs.len();
        self.bmcs.push(Bmc {
            system,
            power: Ok(Power::On),
            login: LoginResult::Accepted(LoginMethod::Basic),
            reply: Reply::Accepted,
            ignores_on: false,
        });
        self.devices().push(Device {
            name: format!("device {number}").into(),
            address: format!("bmc-{number}").into(),
            login_key: format!("account-{number}"),
            is_own: false,
        });
        &mut self.devices()[number]
    }

    fn devices(&mut self) -> &mut Vec<Device> {
        self.snapshot.devices.as_mut().unwrap()
    }

    fn cluster(&mut self) -> &mut Cluster {
        self.snapshot.cluster.as_mut().unwrap()
    }

    #[track_caller]
    fn record(&self) -> RescueRecord {
        match &self.snapshot.record {
            Stored::Record(record) => RescueRecord::clone(record),
            other => panic!("{other:?}"),
        }
    }

    fn set_clock(&mut self, seconds: i64) {
        self.snapshot.now.wall += jiff::SignedDuration::from_secs(seconds);
    }

    fn stall(&mut self) {
        self.cluster().peer_state = PeerState::Unclean;
        self.cluster().has_last_fence_failed = true;
    }

    fn rejoin(&mut self) {
        self.cluster().has_quorum = true;
        self.cluster().peer_state = PeerState::Online;
    }

    /// The systems of the peer's devices are off after that.
    fn boot_alone(&mut self) {
        self.rescuer = Rescuer::default();
        self.snapshot.now.uptime = Duration::ZERO;
        self.actions.clear();
        for index in 0..self.bmcs.len() {
            if !self.devices()[index].is_own {
                self.bmcs[index].power = Ok(Power::Off);
            }
        }
        self.cluster().has_quorum = false;
        self.cluster().peer_state = PeerState::Unclean;
    }

    /// Boots alone, and says whether a power-on is then sent.
    fn wakes(&mut self) -> bool {
        self.boot_alone();
        self.run(400);
        !self.times(is_on).is_empty()
    }

    fn run(&mut self, seconds: i64) {
        for _ in 0..seconds / 10 {
            loop {
                let plan = self.rescuer.step(&self.snapshot, &POLICY);
                self.prospects.note(&plan.findings);
                if let Some(record) = plan.record {
                    self.snapshot.record = Stored::Record(record.into());
                }
                self.verdict = plan.verdict;
                self.snapshot.answer = self.carry_out(plan.action);
                if self.snapshot.answer.is_none() {
                    break;
                }
            }
            self.snapshot.now.uptime += POLICY.interval;
            self.set_clock(10);
        }
    }

    fn carry_out(&mut self, action: Action) -> Option<Answer> {
        let second = self.snapshot.now.uptime.as_secs();
        self.actions.push((second, action));
        Some(match action {
            Action::Wait => return None,
            Action::RetryFence { .. } => Answer::Retried(self.retry_reply.clone()),
            Action::PingBmc(_) => Answer::Pinged(Ok(())),
            Action::ReadBmc(device, _) => {
                let bmc = self.bmcs[device].clone();
                let reading = bmc.power.map_or_else(BmcReading::unavailable, |power| {
                    BmcReading::from(SystemReading {
                        id: bmc.system,
                        offers_force_on: true,
                        ..SystemReading::new(power)
                    })
                });
                Answer::Read(reading, bmc.login)
            }
            Action::PowerOn { device, .. } => {
                let bmc = self.bmcs[device].clone();
                if !bmc.ignores_on && bmc.reply == Reply::Accepted {
                    for same in self.bmcs.iter_mut().filter(|it| it.system == bmc.system) {
                        same.power = Ok(Power::On);
                    }
                }
                let (reply, login) = (bmc.reply, Some(bmc.login));
                Answer::Sent(reply, login)
            }
        })
    }

    fn times(&self, is_wanted: fn(&Action) -> bool) -> Vec<u64> {
        let wanted = self.actions.iter().filter(|(_, action)| is_wanted(action));
        wanted.map(|(second, _)| *second).collect()
    }
}

fn is_retry(action: &Action) -> bool {
    matches!(action, Action::RetryFence { .. })
}

fn is_login(action: &Action) -> bool {
    matches!(action, Action::ReadBmc(..))
}

fn is_on(action: &Action) -> bool {
    matches!(action, Action::PowerOn { .. })
}

#[test]
fn a_healthy_site_costs_a_login_every_ten_minutes_and_no_further_write() {
    let mut host = Host::new();
    let record = host.snapshot.record.clone();
    host.run(HOUR);
    assert_eq!(host.times(is_login), [0, 600, 1200, 1800, 2400, 3000, 3600]);
    assert_eq!(host.snapshot.record, record);
}

#[test]
fn a_stalled_fence_is_retried_at_once_and_then_after_1_2_4_and_8_minutes() {
    let mut host = Host::new();
    host.stall();
    host.bmcs[0].power = Ok(Power::Off);
    host.run(2 * HOUR);
    let retries = host.times(is_retry);
    assert_eq!(retries, [10, 70, 190, 430, 910]);
    assert_eq!(host.verdict, Verdict::RetriesSpent(5));
    host.cluster().peer_state = PeerState::Online;
    host.run(10);
    assert_eq!(host.record().fence_retries, 0);
}

#[test]
fn an_ignored_on_is_repeated_as_one_wake_until_a_hold() {
    let mut host = Host::new();
    host.bmcs[0].ignores_on = true;
    host.boot_alone();
    host.run(700);
    host.snapshot.hold_file = Some("hold".into());
    host.run(400);
    assert_eq!(
        host.times(is_on),
        [300, 310, 320, 330, 350, 390, 450, 510, 570, 630, 690]
    );
    let forced = host.times(|it| {
        matches!(
            it,
            Action::PowerOn {
                request: PowerOn::ForceOn,
                ..
            }
        )
    });
    assert_eq!(forced, [630]);
    assert_eq!(host.record().wakes.len(), 1);
}

#[test]
fn another_state_or_a_long_silence_starts_the_wait_afresh() {
    let silence = Err("busy");
    for (reading, seconds, on_at) in [
        (Ok(Power::On), 10, 510),
        (silence, 100, 600),
        (silence, 20, 300),
    ] {
        let mut host = Host::new();
        host.boot_alone();
        host.run(200);
        host.bmcs[0].power = reading;
        host.run(seconds);
        host.bmcs[0].power = Ok(Power::Off);
        host.run(400);
        assert_eq!(host.times(is_on), [on_at]);
    }
}

#[test]
fn refused_logins_are_spaced_until_the_credentials_change() {
    let mut host = Host::new();
    host.boot_alone();
    host.bmcs[0].login = LoginResult::Refused("wrong password".into());
    host.bmcs[0].power = Err("wrong password");
    host.run(600);
    host.devices()[0].login_key = "another account".into();
    host.run(10);
    assert_eq!(host.times(is_login), [0, 40, 110, 250, 530, 600]);
}

#[test]
fn a_slow_login_keeps_its_claim_so_that_a_second_process_waits() {
    let mut host = Host::before_start();
    host.boot_alone();
    host.snapshot.record = Stored::Record(Box::new(RescueRecord {
        peer: Some("b".into()),
        ..RescueRecord::default()
    }));
    let next_action = |rescuer: &mut Rescuer, snapshot: &RescueSnapshot| {
        let (after, interval) = (Duration::from_mins(5), Duration::from_secs(10));
        rescuer
            .step(snapshot, &RescuePolicy { after, interval })
            .action
    };
    let mut snapshot = host.snapshot.clone();
    assert_eq!(
        next_action(&mut host.rescuer, &snapshot),
        Action::PingBmc(0)
    );
    assert_eq!(host.rescuer.renew_claim(snapshot.now.wall), None);
    snapshot.answer = Some(Answer::Pinged(Ok(())));
    assert_eq!(
        next_action(&mut host.rescuer, &snapshot),
        Action::ReadBmc(0, None)
    );

    for _ in 0..10 {
        host.set_clock(10);
        let record = host.rescuer.renew_claim(host.snapshot.now.wall).unwrap();
        host.snapshot.record = Stored::Record(record.into());
        assert_eq!(
            next_action(&mut Rescuer::default(), &host.snapshot),
            Action::Wait
        );
    }
    host.set_clock(35);
    assert_eq!(
        next_action(&mut Rescuer::default(), &host.snapshot),
        Action::PingBmc(0)
    );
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
    assert_eq!(host.bmcs[0].power, Ok(Power::Off));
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
fn an_unclean_peer_with_no_pending_fence_is_a_stall_whatever_the_history_says() {
    let mut host = Host::new();
    host.cluster().peer_state = PeerState::Unclean;
    host.run(20);
    host.cluster().is_fence_pending = true;
    host.run(10);
    assert_eq!(host.times(is_retry), [0; 0]);
    host.cluster().is_fence_pending = false;
    host.bmcs[0].power = Ok(Power::Off);
    host.run(30);
    assert_eq!(host.times(is_retry), [60]);
}

#[test]
fn a_write_that_pacemaker_did_not_take_spends_nothing_and_is_no_event() {
    let mut host = Host::new();
    host.stall();
    host.bmcs[0].power = Ok(Power::Off);
    host.retry_reply = Reply::NotSent("crm_attribute failed".into());
    host.run(100);
    let spent = |host: &Host| (host.record().fence_retries, host.record().unreported.len());
    assert_eq!(spent(&host), (0, 0));
    host.retry_reply = Reply::Unknown("no answer".into());
    host.run(60);
    assert_eq!(spent(&host), (1, 0));
    host.retry_reply = Reply::Accepted;
    host.run(10);
    assert_eq!(spent(&host), (2, 1));
}

#[test]
fn only_a_power_on_that_may_have_landed_spends_a_wake() {
    let mut host = Host::new();
    let spent = |host: &Host| (host.record().wakes.len(), host.record().unreported.len());
    for reply in [refusal(), Reply::NotSent("too late".into())] {
        host.bmcs[0].reply = reply;
        assert_eq!([(); 4].map(|()| host.wakes()), [true; 4]);
        assert_eq!(spent(&host), (0, 0));
    }
    host.bmcs[0].reply = Reply::Unknown("no answer".into());
    host.run(100);
    assert_eq!(spent(&host), (1, 1));
}

#[test]
fn the_pause_after_a_refused_login_outlives_a_restart() {
    let mut host = Host::new();
    host.boot_alone();
    host.bmcs[0].login = LoginResult::Refused("wrong password".into());
    host.bmcs[0].power = Err("wrong password");
    for _ in 0..60 {
        host.rescuer = Rescuer::default();
        host.run(10);
    }
    assert_eq!(host.times(is_login), [0, 40, 110, 250, 530]);
}
