//! The allowance of failed logins.

use super::*;
use crate::api::ledger::{LoginMethod, LoginRecord};
use crate::plan::ledger::login::{Caller, LoginPermission, LoginResult, claim, count, permission};

const ACCEPTED: LoginResult = LoginResult::Accepted(LoginMethod::Basic);

fn refused() -> LoginResult {
    LoginResult::Refused("401".into())
}

fn timed_out(accepted: Option<LoginMethod>) -> LoginResult {
    let why = "timeout".into();
    LoginResult::Failed { why, accepted }
}

fn counted(
    mut record: Option<LoginRecord>,
    result: &LoginResult,
    caller: Caller,
) -> Option<LoginRecord> {
    count(&mut record, "v1", result, caller, at(0));
    record
}

#[test]
fn unproven_credentials_are_tried_by_one_party_at_a_time() {
    let mut record = None;
    assert_eq!(claim(&mut record, "v1", at(0)), LoginPermission::Claim);
    assert_eq!(claim(&mut record, "v1", at(34)), LoginPermission::Taken);
    assert_eq!(
        permission(record.as_ref(), "v1", at(35)),
        LoginPermission::Claim
    );

    let session = LoginResult::Accepted(LoginMethod::Session);
    let proven = counted(record, &session, Caller::Claimant);
    assert_eq!(
        permission(proven.as_ref(), "v1", at(1)),
        LoginPermission::Use(LoginMethod::Session)
    );
    assert_eq!(
        permission(proven.as_ref(), "v2", at(1)),
        LoginPermission::Claim
    );
}

#[test]
fn the_back_off_after_a_failed_login_grows_to_a_limit_and_ends_with_the_secret() {
    let backoffs = |result: LoginResult, caller| {
        let mut record = None;
        [(); 8].map(|()| {
            record = counted(record.take(), &result, caller);
            let soon = permission(record.as_ref(), "v1", at(34));
            assert!(matches!(soon, LoginPermission::BackOff(_)));
            let mut changed = record.clone();
            assert_eq!(claim(&mut changed, "v2", at(0)), LoginPermission::Claim);
            assert_eq!(changed.unwrap().refusals, 0);
            let until = record.as_ref().unwrap().backoff_until.unwrap();
            until.duration_since(at(0)).as_secs()
        })
    };
    assert_eq!(
        backoffs(refused(), Caller::Reader),
        [35, 70, 140, 280, 560, 1120, 1800, 1800]
    );
    assert_eq!(
        backoffs(refused(), Caller::Driver),
        [35, 70, 140, 280, 300, 300, 300, 300]
    );
    let forbidden = LoginResult::Forbidden("403".into());
    assert_eq!(backoffs(forbidden, Caller::Claimant), [35; 8]);
}

#[test]
fn a_new_password_that_gets_403_starts_the_pause_and_a_second_one_pauses_all() {
    let mut record = None;
    let accepted = LoginResult::Accepted(LoginMethod::Basic);
    let forbidden = LoginResult::Forbidden("403".into());
    count(&mut record, "a#right", &accepted, Caller::Claimant, at(0));
    for (tried, next) in [("a#1", "a#1"), ("a#2", "a#3")] {
        count(&mut record, tried, &forbidden, Caller::Reader, at(0));
        let permission = permission(record.as_ref(), next, at(34));
        assert!(matches!(permission, LoginPermission::BackOff(_)), "{next}");
    }
}

#[test]
fn only_a_refused_login_starts_a_pause() {
    let mut claimed = None;
    claim(&mut claimed, "v1", at(0));
    let not_found = counted(claimed, &timed_out(None), Caller::Claimant);
    assert_eq!(
        permission(not_found.as_ref(), "v1", at(0)),
        LoginPermission::Claim
    );
    let paused = counted(None, &refused(), Caller::Reader);
    let late_failure = counted(paused.clone(), &timed_out(None), Caller::Claimant);
    assert_eq!(late_failure, paused);

    let proven = counted(None, &ACCEPTED, Caller::Claimant);
    for caller in [Caller::Reader, Caller::Driver] {
        assert_eq!(counted(proven.clone(), &timed_out(None), caller), proven);
    }
    let after_login = timed_out(Some(LoginMethod::Basic));
    assert_eq!(counted(None, &after_login, Caller::Claimant), proven);
    assert_eq!(counted(None, &after_login, Caller::Driver), None);
}

#[test]
fn a_driver_is_forgiven_one_refusal_and_amid_trouble_only_a_reset_earns_another() {
    let may_log_in = |attempt: &AttemptMachine| attempt.login_method("v1", at(0)).is_ok();
    let mut attempt = sent(hung(), Reply::Unknown("no answer".into()));
    attempt.count_read_login("v1", &ACCEPTED, at(0));
    attempt.count_reset_login("v1", &refused(), at(0));
    assert!(may_log_in(&attempt));

    let mut after_reset = attempt.clone();
    after_reset.count_reset_login("v1", &ACCEPTED, at(0));
    attempt.count_read_login("v1", &ACCEPTED, at(0));
    for (mut attempt, expected) in [(after_reset, true), (attempt, false)] {
        attempt.count_reset_login("v1", &refused(), at(0));
        assert_eq!(may_log_in(&attempt), expected);
    }
}

#[test]
fn a_renewal_writes_the_drivers_login_once_and_keeps_a_later_back_off() {
    let mut snapshot = hung();
    let mut attempt = snapshot.begin();
    let before_login = attempt.clone();
    attempt.count_read_login("v1", &ACCEPTED, at(0));
    let ledger_uid = Some(LEDGER_UID.into());
    attempt.renewal_ended(&before_login, uptime(0), Renewal::Written { ledger_uid });
    attempt.renew(&mut snapshot.ledger, Some(LEDGER_UID));
    assert_eq!(
        snapshot.entry().login,
        counted(None, &ACCEPTED, Caller::Driver)
    );

    attempt.renewed(1);
    let backed_off = counted(None, &refused(), Caller::Reader);
    snapshot.entry().login = backed_off.clone();
    attempt.renew(&mut snapshot.ledger, Some(LEDGER_UID));
    assert_eq!(snapshot.entry().login, backed_off);
}

#[test]
fn a_changed_secret_makes_the_others_wait_only_if_the_driver_was_refused() {
    let others_wait = |result: LoginResult| {
        let mut snapshot = hung();
        let mut attempt = snapshot.begin();
        attempt.count_read_login("v1", &ACCEPTED, at(0));
        attempt.other_secret_was_tried("v2", &silence(), &result, at(0));
        let by_session = LoginResult::Accepted(LoginMethod::Session);
        attempt.count_read_login("v1", &by_session, at(1));
        attempt.renew(&mut snapshot.ledger, Some(LEDGER_UID));
        let shared = snapshot.entry().login.as_ref();
        matches!(
            permission(shared, "v2", at(34)),
            LoginPermission::BackOff(_)
        )
    };
    assert!(others_wait(refused()));
    assert!(!others_wait(timed_out(None)));
}

#[test]
fn a_record_has_a_trace_of_the_password_only_while_it_is_refused() {
    let mut record = None;
    let stored = |record: &Option<LoginRecord>| record.as_ref().unwrap().secret_version.clone();
    claim(&mut record, "account#wrong", at(0));
    assert_eq!(stored(&record), "account");
    count(
        &mut record,
        "account#wrong",
        &refused(),
        Caller::Claimant,
        at(0),
    );
    assert_eq!(stored(&record), "account#wrong");
    let same = permission(record.as_ref(), "account#wrong", at(1));
    assert!(matches!(same, LoginPermission::BackOff(_)));

    assert_eq!(
        claim(&mut record, "account#right", at(1)),
        LoginPermission::Claim
    );
    count(
        &mut record,
        "account#right",
        &ACCEPTED,
        Caller::Claimant,
        at(1),
    );
    assert_eq!(stored(&record), "account");
    assert_eq!(
        permission(record.as_ref(), "account#right", at(2)),
        LoginPermission::Use(LoginMethod::Basic)
    );
}

/// The attempt as the next process in the pod reads it from `--state-dir`.
fn restarted(attempt: &AttemptMachine, second: i64) -> AttemptMachine {
    let saved = serde_json::to_string(&attempt.saved_logins()).unwrap();
    AttemptMachine::from_record(TARGET, attempt.record().clone(), None, moment(0))
        .with_saved_logins(serde_json::from_str(&saved).unwrap(), at(second))
}

#[test]
fn restarts_renew_neither_the_free_retry_nor_the_pause_of_either_secret() {
    let mut attempt = hung().begin();
    attempt.count_read_login("a#1", &ACCEPTED, at(0));
    let mut tries = Vec::new();
    for second in 1..30 {
        attempt = restarted(&attempt, second);
        attempt.read(silence(), 0);
        if attempt.other_secret_to_try("a#2", at(second)).is_some() {
            attempt.other_secret_was_tried("a#2", &silence(), &refused(), at(second));
            tries.push("other");
        }
        if attempt.login_method("a#1", at(second)).is_ok() {
            attempt.count_read_login("a#1", &refused(), at(second));
            tries.push("in use");
        }
    }
    assert_eq!(tries, ["other", "in use", "in use"]);
}

#[test]
fn another_version_of_the_secret_with_the_same_login_shares_the_drivers_pause() {
    let mut attempt = hung().begin();
    attempt.count_read_login("a#1", &refused(), at(0));
    attempt.read(silence(), 0);
    assert_eq!(attempt.other_secret_to_try("a#1", at(34)), None);
    assert_eq!(attempt.other_secret_to_try("a#1", at(35)), Some(None));
    attempt.other_secret_was_tried("a#1", &silence(), &refused(), at(35));
    assert!(attempt.login_method("a#1", at(104)).is_err());
}

#[test]
fn wrong_passwords_that_take_turns_end_the_pause_only_once() {
    let mut record = None;
    let mut tried_at = Vec::new();
    for second in 0..100 {
        let key = &format!("account#{}", second % 2);
        if claim(&mut record, key, at(second)) == LoginPermission::Claim {
            count(&mut record, key, &refused(), Caller::Claimant, at(second));
            tried_at.push(second);
        }
    }
    assert_eq!(tried_at, [0, 1, 36, 72]);

    let right = "account#right";
    assert_eq!(claim(&mut record, right, at(142)), LoginPermission::Claim);
    count(&mut record, right, &ACCEPTED, Caller::Claimant, at(142));
    assert_eq!(record.unwrap().changes, None);
}
