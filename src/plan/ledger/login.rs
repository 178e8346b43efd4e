//! The allowance of failed logins. Too many would lock the account that Pacemaker fences with.
//!
//! Everybody who logs in follows one sequence, which is [`Login`]. Credentials that worked last time
//! are simply used, in the way that worked, so each replica fails at most once. Any others are tried
//! by one party at a time:
//!
//! 1. It pings the BMC. One that cannot be reached counts no failures, so it costs no back-off.
//! 2. It stores a claim, which makes everybody else wait, and renews that while the login lasts.
//! 3. It logs in, and may fail twice: once with Basic and once with a session.
//! 4. It stores the result, which ends the claim.
//!
//! Credentials are known by a key of the form `account#password`, in which both parts are hashes.
//! A record keeps the password's part only while that password is being refused.
//!
//! A change of the credentials ends a back-off once. If the new ones are refused too, further ones
//! have to wait, since a tool may be writing wrong passwords in turns.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::{GoDuration, LoginMethod, LoginRecord};
use crate::plan::facts::{after, correct_future, doubled, format_time, sentence};

/// Over the 30 s after which BMCs commonly forget failed logins.
const FIRST_BACKOFF: Duration = Duration::from_secs(35);
const MAX_BACKOFF: Duration = Duration::from_mins(30);
/// A host that is off should not wait half an hour for a passing failure.
const MAX_BACKOFF_WHILE_OWED: Duration = Duration::from_mins(5);

/// A claim lasts for [`FIRST_BACKOFF`], and a slow BMC can take minutes over a login. So the claim is
/// renewed after this long, and the login is abandoned if the renewal takes as long again.
pub const RENEW_CLAIM_AFTER: Duration = Duration::from_secs(10);

/// One party's login with one set of credentials.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Login {
    key: String,
    caller: Caller,
}

/// What to do next in a [`Login`].
#[derive(Debug, PartialEq)]
pub enum LoginStep {
    /// Ask the BMC for any response, without credentials. If it gives one, call [`Login::claim`].
    Ping,
    /// Log in, and then call [`Login::count`]. With no method, try both.
    LogIn(Option<LoginMethod>),
    /// Somebody else has claimed the next try.
    Busy,
    /// A login failed lately. The message says why, and how long the wait is.
    BackOff(String),
}

/// What a request to the BMC showed about the credentials.
#[derive(Clone, Debug, PartialEq)]
pub enum LoginResult {
    Accepted(LoginMethod),
    Refused(String),
    /// The BMC denied access, and has not accepted the credentials in this session. It may have
    /// counted that as a failed login.
    Forbidden(String),
    /// The request failed for another reason. It has the way in which the BMC had accepted the
    /// credentials before that, if it had.
    Failed(Option<LoginMethod>),
}

/// Who logs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Caller {
    /// A reconcile, a probe, a rescue or `tnr check`.
    Reader,
    /// The same, once it has claimed the login.
    Claimant,
    /// The driver of an attempt, which owes a power-on.
    Driver,
}

impl Caller {
    fn max_backoff(self) -> Duration {
        match self {
            Self::Driver => MAX_BACKOFF_WHILE_OWED,
            Self::Reader | Self::Claimant => MAX_BACKOFF,
        }
    }
}

/// The part of a key that stays the same when only the password changes.
pub fn account(key: &str) -> &str {
    key.split_once('#').map_or(key, |(account, _)| account)
}

/// Shortens a back-off that is longer than this caller would have set just now.
pub(crate) fn correct_backoff(record: &mut LoginRecord, caller: Caller, now: Timestamp) {
    let doublings = record.refusals.saturating_sub(1);
    let span = doubled(FIRST_BACKOFF, doublings, caller.max_backoff());
    correct_future(&mut record.backoff_until, after(now, GoDuration(span)));
    let latest = after(now, GoDuration(MAX_BACKOFF_WHILE_OWED));
    correct_future(&mut record.all_paused_until, latest);
}

impl Login {
    pub fn new(key: &str) -> Self {
        let (key, caller) = (key.into(), Caller::Reader);
        Self { key, caller }
    }

    pub(crate) fn of_driver(key: &str) -> Self {
        let (key, caller) = (key.into(), Caller::Driver);
        Self { key, caller }
    }

    /// How the login begins, given the stored record.
    pub fn first_step(&self, record: Option<&LoginRecord>, now: Timestamp) -> LoginStep {
        if let Some(other) = record.filter(|record| !is_for(record, &self.key))
            && let Some(until) = other.all_paused_until.filter(|until| now < *until)
        {
            return LoginStep::BackOff(format!(
                "The BMC has refused several sets of credentials in a row. To avoid a lockout, the next login waits until {}.",
                format_time(until)
            ));
        }
        let record = for_key(record, &self.key);
        let backoff_until = record.backoff_until.filter(|until| now < *until);
        match (record.method, backoff_until, &record.refusal) {
            (Some(method), ..) => LoginStep::LogIn(Some(method)),
            (None, Some(_), None) => LoginStep::Busy,
            (None, Some(until), Some(why)) => LoginStep::BackOff(format!(
                "{}. To avoid a lockout, the next login waits until {} or until the credentials change.",
                why.trim_end_matches('.'),
                format_time(until)
            )),
            (None, None, _) => LoginStep::Ping,
        }
    }

    /// The step after the BMC has answered the ping. The record must be stored before that step.
    pub fn claim(&mut self, record: &mut Option<LoginRecord>, now: Timestamp) -> LoginStep {
        self.caller = Caller::Reader;
        let step = self.first_step(record.as_ref(), now);
        if step != LoginStep::Ping {
            return step;
        }
        self.caller = Caller::Claimant;
        *record = Some(LoginRecord {
            backoff_until: Some(after(now, GoDuration(FIRST_BACKOFF))),
            refusal: None,
            ..for_key(record.as_ref(), &self.key)
        });
        LoginStep::LogIn(None)
    }

    pub fn is_claimed(&self) -> bool {
        self.caller == Caller::Claimant
    }

    /// Extends the claim, unless somebody has stored a result in its place.
    pub fn renew_claim(&self, record: &mut LoginRecord, now: Timestamp) {
        let is_claim = record.refusal.is_none() && record.backoff_until.is_some();
        if self.is_claimed() && is_claim && is_for(record, &self.key) {
            record.backoff_until = Some(after(now, GoDuration(FIRST_BACKOFF)));
        }
    }

    /// Enters the result of a request in the record.
    pub fn count(&self, record: &mut Option<LoginRecord>, result: &LoginResult, now: Timestamp) {
        let (key, caller) = (self.key.as_str(), self.caller);
        let mut next = for_key(record.as_ref(), key);
        match result {
            // A driver's session lasts long, so what it accepted once says nothing about this request.
            LoginResult::Failed(_) if caller == Caller::Driver => return,
            // A driver must not be kept from sending `On`.
            LoginResult::Forbidden(_) if caller == Caller::Driver => return,
            LoginResult::Accepted(method) | LoginResult::Failed(Some(method)) => {
                next.secret_version = account(key).into();
                next.method = Some(*method);
                next.refusals = 0;
                next.backoff_until = None;
                next.refusal = None;
                next.changes = None;
                next.all_paused_until = None;
            }
            LoginResult::Refused(why) => {
                let span = doubled(FIRST_BACKOFF, next.refusals, caller.max_backoff());
                back_off(&mut next, key, why, after(now, GoDuration(span)));
                next.refusals = next.refusals.saturating_add(1);
                next.all_paused_until = next.changes.map(|changes| {
                    let doublings = changes.saturating_sub(1);
                    let span = doubled(FIRST_BACKOFF, doublings, MAX_BACKOFF_WHILE_OWED);
                    after(now, GoDuration(span))
                });
            }
            LoginResult::Forbidden(why) => {
                let until = after(now, GoDuration(FIRST_BACKOFF));
                back_off(&mut next, key, why, until);
                next.refusals = next.refusals.max(1);
                next.all_paused_until = next.changes.and(Some(until));
            }
            // No login was refused, so the claim ends and nobody has to wait.
            LoginResult::Failed(_) if caller == Caller::Claimant => next = without_claim(next),
            LoginResult::Failed(_) => return,
        }
        *record = Some(next);
    }
}

/// The record as it is when nobody is trying a login.
pub(crate) fn without_claim(mut record: LoginRecord) -> LoginRecord {
    if record.refusal.is_none() {
        record.backoff_until = None;
    }
    record
}

fn back_off(record: &mut LoginRecord, key: &str, why: &str, until: Timestamp) {
    record.secret_version = key.into();
    record.method = None;
    record.backoff_until = Some(until);
    record.refusal = Some(sentence(why));
}

fn is_for(record: &LoginRecord, key: &str) -> bool {
    record.secret_version == key || record.secret_version == account(key)
}

/// The record as it applies to these credentials. Others than it was made for start afresh, but for
/// the count of changes.
fn for_key(record: Option<&LoginRecord>, key: &str) -> LoginRecord {
    let changes = match record {
        Some(record) if is_for(record, key) => return record.clone(),
        Some(record) if record.refusals > 0 => Some(record.changes.unwrap_or(0).saturating_add(1)),
        Some(record) => record.changes,
        None => None,
    };
    LoginRecord {
        secret_version: account(key).into(),
        changes,
        ..LoginRecord::default()
    }
}
