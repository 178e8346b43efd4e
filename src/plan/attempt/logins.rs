//! The driver's share of the allowance of failed logins. The driver must be able to log in while the
//! API is down, so it keeps the count itself and writes it with the next renewal. The count is saved
//! with the attempt too, so that a restart does not reset it.
//!
//! A driver keeps credentials that work. It tries another version of the Secret only after a
//! failure, and changes over only if that version does better.

use jiff::Timestamp;

use crate::api::{AttemptRecord, GoDuration, LoginMethod, LoginRecord, NodeRecord, SavedLogins};
use crate::plan::facts::{BmcReading, after};
use crate::plan::ledger::login::{self, Caller, Login, LoginResult, LoginStep};

/// How long a version of the Secret that gave no power state is left alone. Its BMC may be silent,
/// and would then delay every read with the version in use.
const OTHER_SECRET_REST: GoDuration = GoDuration::seconds(35);

/// The login records of the version of the Secret that is in use, and of one other.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Logins {
    pub(super) saved: SavedLogins,
    /// What the ledger has yet to get. It is written only once, or it would erase a back-off that
    /// somebody has entered since.
    unwritten: Option<LoginRecord>,
    other_rests_until: Option<Timestamp>,
    /// A read or a power-on has failed since the other version was last tried.
    pub(super) has_failed: bool,
}

/// What the driver learns about credentials, which it names by their key.
pub enum LoginNews<'a> {
    Read(&'a str, &'a LoginResult),
    PowerRequest(&'a str, &'a LoginResult),
    /// The other version of the Secret is now one that has not been tried.
    OtherSecretChanged,
    OtherSecretRead(&'a str, &'a LoginResult, &'a BmcReading),
}

impl Logins {
    /// The part that is kept under `--state-dir`.
    pub fn saved(&self) -> &SavedLogins {
        &self.saved
    }

    /// How the driver logs in: in the way that worked, or else in both. The error explains a back-off.
    pub fn method(&self, key: &str, now: Timestamp) -> Result<Option<LoginMethod>, String> {
        method(self.saved.in_use.as_ref(), key, now)
    }

    /// The same for the other version of the Secret, if the next read should try that first.
    pub fn method_for_other(
        &self,
        key: &str,
        now: Timestamp,
    ) -> Result<Option<LoginMethod>, String> {
        let is_resting = self.other_rests_until.is_some_and(|until| now < until);
        if !self.has_failed || is_resting {
            return Err("the other version of the Secret is not due".into());
        }
        // The versions may differ only in what has no bearing on the login, such as `ca.crt`.
        self.method(key, now)?;
        method(self.saved.other.as_ref(), key, now)
    }

    /// Whether the driver changes over after this read with the other version. Without a power state
    /// it does so only if the version in use cannot log in, and the other one was not refused.
    pub fn prefers_other(&self, result: &LoginResult, reading: &BmcReading) -> bool {
        let in_use = self.saved.in_use.as_ref();
        let can_log_in = in_use.is_some_and(|it| it.method.is_some());
        reading.system().is_ok() || !(can_log_in || matches!(result, LoginResult::Refused(_)))
    }

    /// Carries on with what an earlier process in this pod saved.
    pub(super) fn resume(saved: SavedLogins, now: Timestamp) -> Self {
        let mut logins = Self {
            saved,
            ..Self::default()
        };
        // That process may have died before it could tell the other replicas of a refusal.
        logins.share(now);
        logins.unwritten.take_if(|it| it.backoff_until <= Some(now));
        logins
    }

    pub(super) fn tell(&mut self, news: LoginNews, attempt: &AttemptRecord, now: Timestamp) {
        match news {
            LoginNews::Read(key, result) => {
                // While there is a problem, a good read does not restore the free retry, because a
                // BMC may accept every read and refuse every power request.
                let stays_used = self.saved.free_retry_used && attempt.problem.is_some();
                self.count(key, result, now);
                self.saved.free_retry_used |= stays_used;
            }
            LoginNews::PowerRequest(key, result) => self.count(key, result, now),
            LoginNews::OtherSecretChanged => self.other_rests_until = None,
            LoginNews::OtherSecretRead(key, result, reading) => {
                self.count_other(key, result, reading, now);
            }
        }
    }

    fn count(&mut self, key: &str, result: &LoginResult, now: Timestamp) {
        let has_worked = matches!(self.method(key, now), Ok(Some(_)));
        let saved = &mut self.saved;
        match result {
            // Credentials that have worked get one free retry, since a refusal may pass.
            LoginResult::Refused(_) if has_worked && !saved.free_retry_used => {
                saved.free_retry_used = true;
                return;
            }
            LoginResult::Accepted(_) => saved.free_retry_used = false,
            _ => {}
        }
        let before = saved.in_use.clone();
        Login::of_driver(key).count(&mut saved.in_use, result, now);
        if saved.in_use != before {
            self.share(now);
        }
    }

    fn count_other(
        &mut self,
        key: &str,
        result: &LoginResult,
        reading: &BmcReading,
        now: Timestamp,
    ) {
        let changes_over = self.prefers_other(result, reading);
        let SavedLogins { in_use, other, .. } = &mut self.saved;
        let is_same_login = in_use.as_ref().is_some_and(|it| it.secret_version == key);
        if is_same_login {
            other.clone_from(in_use);
        }
        Login::of_driver(key).count(other, result, now);
        if changes_over {
            std::mem::swap(in_use, other);
            self.unwritten = in_use.clone();
            self.saved.free_retry_used = false;
        } else if matches!(result, LoginResult::Refused(_)) {
            if is_same_login {
                in_use.clone_from(other);
            }
            self.share(now);
        }
        self.has_failed = false;
        if reading.system().is_err() {
            self.other_rests_until = Some(after(now, OTHER_SECRET_REST));
        }
    }

    /// Chooses what the ledger gets, which has room for one version of the Secret. A refusal of the
    /// version that is not in use comes first, since everybody else reads that version.
    fn share(&mut self, now: Timestamp) {
        let SavedLogins { in_use, other, .. } = &self.saved;
        let own_wait = in_use.as_ref().and_then(|it| it.backoff_until);
        let waits_longer = |other: &&LoginRecord| {
            other.refusals > 0 && other.backoff_until > own_wait.max(Some(now))
        };
        let refused = other.as_ref().filter(waits_longer);
        self.unwritten = refused.or(in_use.as_ref()).cloned();
    }

    pub(super) fn write_to(&self, node: &mut NodeRecord) {
        if self.unwritten.is_some() {
            node.login.clone_from(&self.unwritten);
        }
    }

    pub(super) fn was_written(&mut self, written: &Self) {
        if self.unwritten == written.unwritten {
            self.unwritten = None;
        }
    }

    /// Shortens a back-off that was set by a reconcile, which may wait longer, or by a wrong clock.
    pub(super) fn correct_backoffs(&mut self, now: Timestamp) {
        let SavedLogins { in_use, other, .. } = &mut self.saved;
        for record in [in_use, other, &mut self.unwritten].into_iter().flatten() {
            login::correct_backoff(record, Caller::Driver, now);
        }
        let latest = after(now, OTHER_SECRET_REST);
        self.other_rests_until = self.other_rests_until.map(|until| until.min(latest));
    }
}

/// A driver owes a power-on, so it neither claims a login nor waits for another party's claim.
fn method(
    record: Option<&LoginRecord>,
    key: &str,
    now: Timestamp,
) -> Result<Option<LoginMethod>, String> {
    match Login::of_driver(key).first_step(record, now) {
        LoginStep::LogIn(method) => Ok(method),
        LoginStep::Ping | LoginStep::Busy => Ok(None),
        LoginStep::BackOff(why) => Err(why),
    }
}
