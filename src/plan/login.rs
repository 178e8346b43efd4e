//! The allowance of failed logins. Too many would lock the account that Pacemaker fences with.
//!
//! Credentials that worked last time are simply used, in the way that worked: one failure at most
//! for each replica. Any others are tried by one party at a time, which first writes a pause into
//! the ledger and may then fail twice: once with Basic and once with a session.

use std::time::Duration;

use jiff::Timestamp;

use super::clock;
use super::time::after;
use crate::api::GoDuration;
use crate::api::ledger::{LoginMethod, LoginRecord};

/// Over the 30 s after which BMCs commonly forget failed logins.
const FIRST_PAUSE: Duration = Duration::from_secs(35);
const LONGEST_PAUSE: Duration = Duration::from_mins(30);
/// A host that is off should not wait half an hour for a passing failure.
const LONGEST_PAUSE_WHILE_OWED: Duration = Duration::from_mins(5);

#[derive(Debug, PartialEq)]
pub enum Turn {
    Use(LoginMethod),
    /// Write this record, and only then try both ways.
    Claim(LoginRecord),
    /// Somebody else has claimed the next try.
    Taken,
    Paused(String),
}

pub fn turn(record: Option<&LoginRecord>, secret_version: &str, now: Timestamp) -> Turn {
    let record = for_secret(record, secret_version);
    match (
        record.method,
        record.paused_until.filter(|until| now < *until),
        &record.refusal,
    ) {
        (Some(method), ..) => Turn::Use(method),
        (None, Some(_), None) => Turn::Taken,
        (None, Some(until), Some(why)) => Turn::Paused(paused_message(why, until)),
        (None, None, _) => Turn::Claim(LoginRecord {
            paused_until: Some(after(now, GoDuration(FIRST_PAUSE))),
            refusal: None,
            ..record
        }),
    }
}

pub fn accepted(
    record: Option<&LoginRecord>,
    secret_version: &str,
    method: LoginMethod,
) -> LoginRecord {
    LoginRecord {
        method: Some(method),
        pauses: 0,
        paused_until: None,
        refusal: None,
        ..for_secret(record, secret_version)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Failure {
    Refused,
    RefusedWhileOwed,
    /// The BMC failed before saying whether the login was good. It may have counted it.
    Inconclusive,
}

pub fn failed(
    record: Option<&LoginRecord>,
    secret_version: &str,
    failure: Failure,
    why: String,
    now: Timestamp,
) -> LoginRecord {
    let record = for_secret(record, secret_version);
    let grown = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(record.pauses));
    let pause = grown.min(match failure {
        Failure::Refused => LONGEST_PAUSE,
        Failure::RefusedWhileOwed => LONGEST_PAUSE_WHILE_OWED,
        Failure::Inconclusive => FIRST_PAUSE,
    });
    let pauses = record
        .pauses
        .saturating_add(u32::from(failure != Failure::Inconclusive));
    LoginRecord {
        method: None,
        pauses,
        paused_until: Some(after(now, GoDuration(pause))),
        refusal: Some(why),
        ..record
    }
}

/// While a power-on is owed, a login that has worked is tried once more before the pause, since a
/// refusal may be a passing one.
#[derive(Default)]
pub struct Grace {
    used: bool,
}

impl Grace {
    /// The new record, or none if this refusal is forgiven.
    pub fn refused(
        &mut self,
        record: Option<&LoginRecord>,
        secret_version: &str,
        why: String,
        now: Timestamp,
    ) -> Option<LoginRecord> {
        let has_worked = matches!(turn(record, secret_version, now), Turn::Use(_));
        let forgiven = has_worked && !std::mem::replace(&mut self.used, true);
        (!forgiven).then(|| failed(record, secret_version, Failure::RefusedWhileOwed, why, now))
    }

    /// A BMC may accept every read and refuse every reset, so amid trouble a read earns nothing.
    pub fn accepted(&mut self, was_reset: bool, troubled: bool) {
        self.used &= !was_reset && troubled;
    }
}

/// A changed Secret starts afresh.
fn for_secret(record: Option<&LoginRecord>, secret_version: &str) -> LoginRecord {
    let same = record.filter(|record| record.secret_version == secret_version);
    same.cloned().unwrap_or_else(|| LoginRecord {
        secret_version: secret_version.into(),
        ..LoginRecord::default()
    })
}

fn paused_message(why: &str, until: Timestamp) -> String {
    format!(
        "{}. To avoid a lockout, the next login waits until {} or until the Secret changes.",
        why.trim_end_matches('.'),
        clock(until)
    )
}
