//! The allowance of failed logins. Too many would lock the account that Pacemaker fences with.
//!
//! Credentials that worked last time are simply used, in the way that worked: one failure at most
//! for each replica. Any others are tried by one party at a time, which first writes a back-off into
//! the ledger and may then fail twice: once with Basic and once with a session.
//!
//! Credentials are known by a key of the form `account#password`, in which both parts are hashes.
//! A record keeps the password's part only while that password is being refused.
//!
//! A change of the credentials ends a back-off once. If the new ones are refused too, further ones
//! have to wait, since a tool may be writing wrong passwords in turns.

use std::time::Duration;

use jiff::Timestamp;

use super::future_times::correct;
use crate::api::GoDuration;
use crate::api::ledger::{LoginMethod, LoginRecord};
use crate::plan::facts::{after, doubled, format_time, sentence};

/// Over the 30 s after which BMCs commonly forget failed logins.
const FIRST_BACKOFF: Duration = Duration::from_secs(35);
const MAX_BACKOFF: Duration = Duration::from_mins(30);
/// A host that is off should not wait half an hour for a passing failure.
const MAX_BACKOFF_WHILE_OWED: Duration = Duration::from_mins(5);

/// Whether and how a login may be tried now.
#[derive(Debug, PartialEq)]
pub enum LoginPermission {
    /// The credentials worked last time, in this way.
    Use(LoginMethod),
    /// Write a [`claim`] to the ledger, and only then try both ways.
    Claim,
    /// Somebody else has claimed the next try.
    Taken,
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
    /// The request failed for another reason.
    Failed {
        why: String,
        /// How the BMC had accepted the credentials before that, if it had.
        accepted: Option<LoginMethod>,
    },
}

/// Who made the request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    /// A reconcile, probe or check with [`LoginPermission::Use`].
    Reader,
    /// The same with [`LoginPermission::Claim`].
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
    correct(&mut record.backoff_until, after(now, GoDuration(span)));
    let latest = after(now, GoDuration(MAX_BACKOFF_WHILE_OWED));
    correct(&mut record.all_paused_until, latest);
}

/// What the record allows for the credentials with this key.
pub fn permission(record: Option<&LoginRecord>, key: &str, now: Timestamp) -> LoginPermission {
    if let Some(other) = record.filter(|record| !is_for(record, key))
        && let Some(until) = other.all_paused_until.filter(|until| now < *until)
    {
        return LoginPermission::BackOff(format!(
            "The BMC has refused several sets of credentials in a row. To avoid a lockout, the next login waits until {}.",
            format_time(until)
        ));
    }
    let record = for_key(record, key);
    let backoff_until = record.backoff_until.filter(|until| now < *until);
    match (record.method, backoff_until, &record.refusal) {
        (Some(method), ..) => LoginPermission::Use(method),
        (None, Some(_), None) => LoginPermission::Taken,
        (None, Some(until), Some(why)) => LoginPermission::BackOff(format!(
            "{}. To avoid a lockout, the next login waits until {} or until the credentials change.",
            why.trim_end_matches('.'),
            format_time(until)
        )),
        (None, None, _) => LoginPermission::Claim,
    }
}

/// The same, and a claim is entered in the record.
pub fn claim(record: &mut Option<LoginRecord>, key: &str, now: Timestamp) -> LoginPermission {
    let permission = permission(record.as_ref(), key, now);
    if permission == LoginPermission::Claim {
        *record = Some(LoginRecord {
            backoff_until: Some(after(now, GoDuration(FIRST_BACKOFF))),
            refusal: None,
            ..for_key(record.as_ref(), key)
        });
    }
    permission
}

/// The record as it is when nobody is trying a login.
pub(crate) fn without_claim(mut record: LoginRecord) -> LoginRecord {
    if record.refusal.is_none() {
        record.backoff_until = None;
    }
    record
}

/// Updates the record with the result of a request.
pub fn count(
    record: &mut Option<LoginRecord>,
    key: &str,
    result: &LoginResult,
    caller: Caller,
    now: Timestamp,
) {
    let mut next = for_key(record.as_ref(), key);
    match result {
        // A driver's session lasts long, so what it accepted once says nothing about this request.
        LoginResult::Failed { .. } if caller == Caller::Driver => return,
        // A driver must not be kept from sending `On`.
        LoginResult::Forbidden(_) if caller == Caller::Driver => return,
        LoginResult::Accepted(method)
        | LoginResult::Failed {
            accepted: Some(method),
            ..
        } => {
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
        LoginResult::Failed { .. } if caller == Caller::Claimant => next = without_claim(next),
        LoginResult::Failed { .. } => return,
    }
    *record = Some(next);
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
