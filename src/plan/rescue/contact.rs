//! Which BMC may be asked, and when. The accounts are Pacemaker's, so a lockout would stop fencing.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Action, RescueSnapshot};
use crate::api::{LoginRecord, RescueRecord};
use crate::plan::facts::{BmcReading, Reply, SystemReading, Uptime};
use crate::plan::ledger::login::{self, Login, LoginResult, LoginStep};
use crate::text::Message;

/// Accounts that no device uses any more are remembered too, in case one comes back.
const MAX_ACCOUNTS: usize = 24;

/// A way to a BMC: a fence device, or `--credentials`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    /// What messages call it.
    pub name: Message,
    pub address: Message,
    /// The key under which its logins are counted.
    pub login_key: String,
    /// It fences this host. It is only ever read, to see that it leads elsewhere than the peer's.
    pub is_own: bool,
}

/// What came of the previous step's action.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The BMC answered the ping, or why it did not.
    Pinged(Result<(), String>),
    Read(BmcReading, LoginResult),
    /// The power-on has ended, with the result of its login if one was tried. Only a reading shows whether
    /// it worked.
    Sent(Reply, Option<LoginResult>),
    /// The write to Pacemaker has ended.
    Retried(Reply),
}

/// What was found out about one device.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Finding {
    /// The power state that it gave.
    Reads(String),
    Failed(String),
    /// It answers, but not for the peer.
    WrongSystem(String),
}

/// A device's answer, from just before this step.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reading {
    pub device: usize,
    pub system: SystemReading,
}

/// Which BMCs this round has asked, and what they said. Devices are known by their place in `devices`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Contact {
    pub devices: Vec<Device>,
    pub reading: Option<Reading>,
    /// For [`RescuePlan::findings`](super::RescuePlan::findings).
    pub findings: BTreeMap<usize, Finding>,
    /// The device that the latest action went to.
    asked: usize,
    /// The login that the latest action began, until its answer is counted.
    pub login: Option<Login>,
    /// The devices that this round has finished with.
    tried: BTreeSet<usize>,
    /// When each `Retry-After` ends.
    not_before: BTreeMap<usize, Uptime>,
}

impl Contact {
    /// Begins afresh with other devices.
    pub fn new(devices: Vec<Device>) -> Self {
        Self {
            devices,
            // The answer in hand is from a device that may be gone.
            asked: usize::MAX,
            ..Self::default()
        }
    }

    /// Counts the answer's login, and keeps its reading.
    pub fn take_answer(&mut self, record: &mut RescueRecord, snapshot: &RescueSnapshot) {
        let now = snapshot.now;
        self.reading = None;
        match &snapshot.answer {
            None => self.tried.clear(),
            Some(Answer::Pinged(Ok(())) | Answer::Retried(_) | Answer::Sent(_, None)) => {}
            Some(Answer::Pinged(Err(why))) => self.finish(self.asked, Finding::Failed(why.clone())),
            Some(Answer::Sent(_, Some(login))) => self.count(record, login, now.wall),
            Some(Answer::Read(reading, login)) => {
                self.count(record, login, now.wall);
                self.take_reading(reading, now.uptime);
            }
        }
    }

    /// The peer's devices, in the order in which Pacemaker tries them.
    pub fn of_peer(&self) -> Vec<usize> {
        Vec::from_iter((0..self.devices.len()).filter(|it| !self.devices[*it].is_own))
    }

    /// Drops the reading, with the reason.
    pub fn reject(&mut self, finding: Finding) {
        if let Some(reading) = self.reading.take() {
            self.finish(reading.device, finding);
        }
    }

    /// The next action towards a reading from the first of these devices that can give one. It is
    /// `Wait` once this round has tried them all.
    pub fn ask(
        &mut self,
        devices: impl IntoIterator<Item = usize>,
        record: &mut RescueRecord,
        snapshot: &RescueSnapshot,
    ) -> Action {
        let now = snapshot.now;
        for device in devices {
            let is_busy = Some(&now.uptime) < self.not_before.get(&device);
            if is_busy || self.tried.contains(&device) {
                continue;
            }
            let is_reachable =
                self.asked == device && matches!(snapshot.answer, Some(Answer::Pinged(Ok(()))));
            let mut login = Login::new(&self.devices[device].login_key);
            let step = self.with_login(record, device, |stored| {
                if is_reachable {
                    login.claim(stored, now.wall)
                } else {
                    login.first_step(stored.as_ref(), now.wall)
                }
            });
            let action = match step {
                LoginStep::Ping => Action::PingBmc(device),
                LoginStep::LogIn(method) => Action::ReadBmc(device, method),
                LoginStep::Busy => {
                    // Only this process logs in here, so an earlier one died during a login.
                    let why = "A login was cut short. To avoid a lockout, the next one waits.";
                    self.finish(device, Finding::Failed(why.into()));
                    continue;
                }
                LoginStep::BackOff(why) => {
                    self.finish(device, Finding::Failed(why));
                    continue;
                }
            };
            self.asked = device;
            self.login = Some(login);
            return action;
        }
        Action::Wait
    }

    /// Works on the login record of a device's account. Devices with one account share it.
    fn with_login<T>(
        &self,
        record: &mut RescueRecord,
        device: usize,
        work: impl FnOnce(&mut Option<LoginRecord>) -> T,
    ) -> T {
        let is_of = |login: &LoginRecord, device: &Device| {
            login::account(&login.secret_version) == login::account(&device.login_key)
        };
        let device = &self.devices[device];
        let mut logins = Vec::from_iter(record.login.take());
        logins.append(&mut record.other_logins);
        // Where two devices have different passwords for one account, the refused one keeps its back-off.
        let is_refusal_of =
            |login: &LoginRecord, device: &Device| login.secret_version == device.login_key;
        let is_free = |login: &LoginRecord| !self.devices.iter().any(|it| is_refusal_of(login, it));
        let refused = logins.iter().position(|it| is_refusal_of(it, device));
        let free = logins
            .iter()
            .position(|it| is_of(it, device) && is_free(it));
        let place = refused.or(free);
        let mut login = place.map(|place| logins.remove(place));
        let result = work(&mut login);
        if let Some(login) = login {
            logins.insert(place.unwrap_or(logins.len()), login);
        }
        // The records are stored in the order of the devices. Accounts that no device uses come last.
        logins.sort_by_key(|login| {
            let place = self.devices.iter().position(|it| is_of(login, it));
            place.unwrap_or(usize::MAX)
        });
        let mut logins = logins.into_iter().take(MAX_ACCOUNTS);
        record.login = logins.next();
        record.other_logins = logins.collect();
        result
    }

    fn count(&mut self, record: &mut RescueRecord, result: &LoginResult, now: Timestamp) {
        // A power-on follows a read of the same device, and begins no login of its own.
        let login = self.login.take();
        let login = login.unwrap_or_else(|| Login::new(&self.devices[self.asked].login_key));
        self.with_login(record, self.asked, |it| login.count(it, result, now));
    }

    fn take_reading(&mut self, reading: &BmcReading, now: Uptime) {
        let device = self.asked;
        match reading.system().cloned() {
            Ok(system) => {
                self.finish(device, Finding::Reads(system.power.to_string()));
                self.reading = Some(Reading { device, system });
            }
            Err(why) => {
                self.not_before.insert(device, now + reading.retry_after());
                self.finish(device, Finding::Failed(why.into()));
            }
        }
    }

    fn finish(&mut self, device: usize, finding: Finding) {
        self.tried.insert(device);
        self.findings.insert(device, finding);
    }
}
