//! The driver's share of the allowance of failed logins. It is kept here, and written with the next
//! renewal, because the driver must be able to log in while the API is down. It is saved with the
//! attempt too, so that a restart does not renew it.
//!
//! A driver keeps credentials that work. It tries another version of the Secret only after a
//! failure, and changes over only if that does better.

use std::time::Duration;

use jiff::Timestamp;

use super::AttemptMachine;
use crate::api::GoDuration;
use crate::api::ledger::{Ledger, LoginMethod, LoginRecord};
use crate::api::saved::SavedLogins;
use crate::plan::facts::{PowerReading, after};
use crate::plan::ledger::login::{self, Caller, LoginPermission, LoginResult};

/// How long a version of the Secret that gave no power state is left alone. Its BMC may be silent,
/// and would then delay every read of the one in use.
const OTHER_SECRET_REST: GoDuration = GoDuration(Duration::from_secs(35));

/// The login record as the driver has kept it.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(super) struct LoginState {
    record: Option<LoginRecord>,
    /// What the ledger has yet to get. It is written only once, or it would erase a back-off that
    /// somebody entered since.
    pub unwritten: Option<LoginRecord>,
    /// A login that has worked is tried once more before the back-off, since a refusal may pass.
    was_forgiven: bool,
    /// The allowance of the version of the Secret that is not in use.
    other: Option<LoginRecord>,
    other_rests_until: Option<Timestamp>,
    /// A read or a power-on has failed since that version was last tried.
    pub has_failed: bool,
}

impl LoginState {
    pub fn was_written(&mut self, written: &Self) {
        if self.unwritten == written.unwritten {
            self.unwritten = None;
        }
    }

    /// Chooses what the ledger gets, which has room for one version of the Secret. A refusal of the
    /// version that is not in use comes first, since everybody else reads that version.
    fn share(&mut self, now: Timestamp) {
        let own_wait = self.record.as_ref().and_then(|it| it.backoff_until);
        let waits_longer = |other: &LoginRecord| {
            other.refusals > 0 && other.backoff_until > own_wait.max(Some(now))
        };
        let refused = self.other.clone().filter(waits_longer);
        self.unwritten = refused.or_else(|| self.record.clone());
    }
}

impl AttemptMachine {
    /// How the driver logs in: in the way that worked, or else in both. It need not claim a try, nor
    /// wait for another's, but it does wait out a back-off, which the error explains.
    pub fn login_method(&self, key: &str, now: Timestamp) -> Result<Option<LoginMethod>, String> {
        match login::permission(self.login.record.as_ref(), key, now) {
            LoginPermission::Use(method) => Ok(Some(method)),
            LoginPermission::Claim | LoginPermission::Taken => Ok(None),
            LoginPermission::BackOff(why) => Err(why),
        }
    }

    /// Counts the login of a read of the power state.
    pub fn count_read_login(&mut self, key: &str, result: &LoginResult, now: Timestamp) {
        // While there is a problem, a good read does not restore the one free retry: a BMC may accept
        // every read and refuse every reset.
        let stays_forgiven = self.login.was_forgiven && self.record.problem.is_some();
        self.count_reset_login(key, result, now);
        self.login.was_forgiven |= stays_forgiven;
    }

    /// Counts the login of a power request.
    pub fn count_reset_login(&mut self, key: &str, result: &LoginResult, now: Timestamp) {
        let has_worked = matches!(self.login_method(key, now), Ok(Some(_)));
        let state = &mut self.login;
        match result {
            LoginResult::Refused(_) if has_worked && !state.was_forgiven => {
                state.was_forgiven = true;
                return;
            }
            LoginResult::Accepted(_) => state.was_forgiven = false,
            _ => {}
        }
        let before = state.record.clone();
        login::count(&mut state.record, key, result, Caller::Driver, now);
        if state.record != before {
            state.share(now);
        }
    }

    /// Whether to read the power state with this other version of the Secret first, and if so in
    /// which way to log in.
    pub fn other_secret_to_try(&self, key: &str, now: Timestamp) -> Option<Option<LoginMethod>> {
        let is_resting = self
            .login
            .other_rests_until
            .is_some_and(|until| now < until);
        // The versions may differ only in what has no bearing on the login, such as `ca.crt`.
        if !self.login.has_failed || is_resting || self.login_method(key, now).is_err() {
            return None;
        }
        match login::permission(self.login.other.as_ref(), key, now) {
            LoginPermission::Use(method) => Some(Some(method)),
            LoginPermission::Claim | LoginPermission::Taken => Some(None),
            LoginPermission::BackOff(_) => None,
        }
    }

    /// Records that the other version of the Secret is one that has not been tried.
    pub fn other_secret_has_changed(&mut self) {
        self.login.other_rests_until = None;
    }

    /// Counts that read, and returns whether the driver changes over. Without a power state it does
    /// so only if the other version can log in, which the one in use cannot.
    pub fn other_secret_was_tried(
        &mut self,
        key: &str,
        reading: &PowerReading,
        result: &LoginResult,
        now: Timestamp,
    ) -> bool {
        let state = &mut self.login;
        let is_same_login = state
            .record
            .as_ref()
            .is_some_and(|it| it.secret_version == key);
        if is_same_login {
            state.other.clone_from(&state.record);
        }
        login::count(&mut state.other, key, result, Caller::Driver, now);
        state.has_failed = false;
        let can_log_in = state.record.as_ref().is_some_and(|it| it.method.is_some());
        let is_better = !matches!(reading, PowerReading::Failed { .. })
            || !(can_log_in || matches!(result, LoginResult::Refused(_)));
        if is_better {
            std::mem::swap(&mut state.record, &mut state.other);
            state.unwritten = state.record.clone();
            state.was_forgiven = false;
        } else if matches!(result, LoginResult::Refused(_)) {
            if is_same_login {
                state.record.clone_from(&state.other);
            }
            state.share(now);
        }
        if matches!(reading, PowerReading::Failed { .. }) {
            state.other_rests_until = Some(after(now, OTHER_SECRET_REST));
        }
        is_better
    }

    /// Shortens a back-off that a reader or a wrong clock has set.
    pub(super) fn correct_login_backoff(&mut self, now: Timestamp) {
        let state = &mut self.login;
        let records = [&mut state.record, &mut state.other, &mut state.unwritten];
        for record in records.into_iter().flatten() {
            login::correct_backoff(record, Caller::Driver, now);
        }
        let latest = after(now, OTHER_SECRET_REST);
        state.other_rests_until = state.other_rests_until.map(|until| until.min(latest));
    }

    /// The allowance as it is kept under `--state-dir`.
    pub fn saved_logins(&self) -> SavedLogins {
        SavedLogins {
            in_use: self.login.record.clone(),
            other: self.login.other.clone(),
            free_retry_used: self.login.was_forgiven,
        }
    }

    /// Carries on with the allowance that a predecessor in this pod saved.
    pub fn with_saved_logins(mut self, saved: SavedLogins, now: Timestamp) -> Self {
        let state = &mut self.login;
        state.record = saved.in_use;
        state.other = saved.other;
        state.was_forgiven = saved.free_retry_used;
        // The predecessor may have died before it could tell the other replicas of a refusal.
        state.share(now);
        state.unwritten.take_if(|it| it.backoff_until <= Some(now));
        self
    }

    /// Starts from the allowance that the ledger has for this node.
    pub(crate) fn with_login_from(mut self, ledger: &Ledger) -> Self {
        self.login.record = ledger.nodes.get(&self.node).and_then(|it| it.login.clone());
        self
    }
}
