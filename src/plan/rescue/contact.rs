//! When the peer's BMC may be asked. The account is Pacemaker's, so a lockout would stop fencing.

use super::{Action, RescueSnapshot};
use crate::api::rescue::RescueRecord;
use crate::plan::login::{self, Caller, LoginPermission, LoginResult};
use crate::plan::{PowerReading, Uptime, format_time};

/// Tells one set of credentials from another, without deriving anything from the password.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CredentialsId {
    /// Where they come from and which BMC they are for. This is stored.
    pub source: String,
    /// How often this process has seen them change.
    pub changes: u32,
}

/// What came of an action that went to the BMC.
#[derive(Clone, Debug)]
pub enum BmcAnswer {
    /// It answered the ping, or why it did not.
    Pinged(Result<(), String>),
    Read {
        reading: PowerReading,
        login: LoginResult,
        offers_force_on: bool,
    },
    /// The power-on has ended, in whatever way. Only a reading shows whether it worked.
    Sent(LoginResult),
}

/// Whether the credentials are those of the previous step.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Credentials {
    Same,
    Changed,
}

/// The state of the dealings with the BMC.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Contact {
    /// These credentials have been tried since the process started.
    pub was_tried: bool,
    /// The power state, if the BMC gave it just before this step.
    pub reading: Option<PowerReading>,
    pub offers_force_on: bool,
    /// For [`RescuePlan::bmc`](super::RescuePlan::bmc).
    pub report: Option<Result<String, String>>,
    credentials: Option<CredentialsId>,
    /// The login in progress is of unproven credentials.
    is_claimed: bool,
    /// The end of a `Retry-After`.
    not_before: Uptime,
}

impl Contact {
    /// Counts the answer's login, and keeps its reading unless the credentials have changed since.
    pub fn take_answer(
        &mut self,
        record: &mut RescueRecord,
        snapshot: &RescueSnapshot,
    ) -> Credentials {
        self.reading = None;
        match &snapshot.bmc {
            None | Some(BmcAnswer::Pinged(Ok(()))) => {}
            Some(BmcAnswer::Pinged(Err(why))) => self.fail(why.clone()),
            Some(BmcAnswer::Sent(login)) => self.count(record, login, snapshot),
            Some(BmcAnswer::Read {
                reading,
                login,
                offers_force_on,
            }) => {
                self.count(record, login, snapshot);
                self.offers_force_on = *offers_force_on;
                self.take_reading(reading, snapshot.now.uptime);
            }
        }
        let Ok(current) = &snapshot.credentials else {
            return Credentials::Same;
        };
        let previous = self.credentials.replace(current.clone());
        if let (None, Some(login)) = (&previous, &mut record.login) {
            login::shorten_backoff(login, snapshot.now.wall);
        }
        if previous.is_none_or(|previous| previous == *current) {
            return Credentials::Same;
        }
        record.login = None;
        *self = Self {
            credentials: Some(current.clone()),
            ..Self::default()
        };
        Credentials::Changed
    }

    /// The next action towards a reading. It is `Wait` if this round can get none.
    pub fn ask(&mut self, record: &mut RescueRecord, snapshot: &RescueSnapshot) -> Action {
        let now = snapshot.now;
        let is_reachable = match &snapshot.bmc {
            None => false,
            Some(BmcAnswer::Pinged(Ok(()))) => true,
            Some(_) => return Action::Wait,
        };
        let Some(CredentialsId { source, .. }) = &self.credentials else {
            return Action::Wait;
        };
        if now.uptime < self.not_before {
            return Action::Wait;
        }
        match login::permission(record.login.as_ref(), source, now.wall) {
            LoginPermission::Use(method) => Action::ReadBmc(Some(method)),
            // A BMC that cannot be reached counts no failures, so it costs no back-off.
            LoginPermission::Claim if !is_reachable => Action::PingBmc,
            LoginPermission::Claim => {
                login::claim(&mut record.login, source, now.wall);
                self.is_claimed = true;
                Action::ReadBmc(None)
            }
            LoginPermission::Taken | LoginPermission::BackOff(_) => {
                self.report = Some(Err(backoff_message(record)));
                Action::Wait
            }
        }
    }

    fn count(&mut self, record: &mut RescueRecord, login: &LoginResult, snapshot: &RescueSnapshot) {
        let caller = if self.is_claimed {
            Caller::Claimant
        } else {
            Caller::Reader
        };
        self.is_claimed = false;
        if let Some(CredentialsId { source, .. }) = &self.credentials {
            login::count(&mut record.login, source, login, caller, snapshot.now.wall);
        }
    }

    fn take_reading(&mut self, reading: &PowerReading, now: Uptime) {
        let state = match reading {
            PowerReading::Failed { why, retry_after } => {
                self.not_before = now + retry_after.unwrap_or_default();
                return self.fail(why.clone());
            }
            PowerReading::On => "On".into(),
            PowerReading::Off => "Off".into(),
            PowerReading::Passing(transition) => format!("{transition:?}"),
            PowerReading::Other(state) => state.clone(),
        };
        self.was_tried = true;
        self.reading = Some(reading.clone());
        self.report = Some(Ok(state));
    }

    fn fail(&mut self, why: String) {
        self.was_tried = true;
        self.report = Some(Err(why));
    }
}

fn backoff_message(record: &RescueRecord) -> String {
    let login = record.login.clone().unwrap_or_default();
    let why = login.refusal.as_deref();
    format!(
        "{} To avoid a lockout, the next login waits until {} or until the credentials change",
        why.unwrap_or("A login was cut short."),
        login.backoff_until.map(format_time).unwrap_or_default()
    )
}
