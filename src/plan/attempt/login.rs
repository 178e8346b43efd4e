//! The driver's share of the allowance of failed logins. It is kept here, and written with the next
//! renewal, because the driver must be able to log in while the API is down.

use jiff::Timestamp;

use super::AttemptMachine;
use crate::api::ledger::{Ledger, LoginMethod, LoginRecord};
use crate::plan::login::{self, Caller, LoginPermission, LoginResult};

/// The login record as the driver has kept it.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(super) struct LoginState {
    record: Option<LoginRecord>,
    /// The record is written only once, or it would erase a back-off that somebody entered since.
    is_unwritten: bool,
    /// A login that has worked is tried once more before the back-off, since a refusal may pass.
    was_forgiven: bool,
}

impl LoginState {
    pub fn unwritten(&self) -> Option<&LoginRecord> {
        if self.is_unwritten {
            self.record.as_ref()
        } else {
            None
        }
    }

    pub fn was_written(&mut self, written: &Self) {
        self.is_unwritten &= self.record != written.record;
    }
}

impl AttemptMachine {
    /// How the driver logs in: in the way that worked, or else in both. It need not claim a try, nor
    /// wait for another's, but it does wait out a back-off, which the error explains.
    pub fn login_method(
        &self,
        secret_version: &str,
        now: Timestamp,
    ) -> Result<Option<LoginMethod>, String> {
        match login::permission(self.login.record.as_ref(), secret_version, now) {
            LoginPermission::Use(method) => Ok(Some(method)),
            LoginPermission::Claim | LoginPermission::Taken => Ok(None),
            LoginPermission::BackOff(why) => Err(why),
        }
    }

    /// Counts the login of a read of the power state.
    pub fn count_read_login(&mut self, secret_version: &str, result: &LoginResult, now: Timestamp) {
        // While there is a problem, a good read does not restore the one free retry: a BMC may accept
        // every read and refuse every reset.
        let stays_forgiven = self.login.was_forgiven && self.record.problem.is_some();
        self.count_reset_login(secret_version, result, now);
        self.login.was_forgiven |= stays_forgiven;
    }

    /// Counts the login of a power request.
    pub fn count_reset_login(
        &mut self,
        secret_version: &str,
        result: &LoginResult,
        now: Timestamp,
    ) {
        let has_worked = matches!(self.login_method(secret_version, now), Ok(Some(_)));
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
        login::count(
            &mut state.record,
            secret_version,
            result,
            Caller::Driver,
            now,
        );
        state.is_unwritten |= state.record != before;
    }

    /// Starts from the allowance that the ledger has for this node.
    pub(in crate::plan) fn with_login_from(mut self, ledger: &Ledger) -> Self {
        self.login.record = ledger.nodes.get(&self.node).and_then(|it| it.login.clone());
        self
    }
}
