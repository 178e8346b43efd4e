//! The allowance of failed logins.

use super::*;
use crate::api::{LoginMethod, LoginRecord};
use crate::plan::ledger::login::{Caller, Login, LoginResult, LoginStep, RENEW_CLAIM_AFTER};

const ACCEPTED: LoginResult = LoginResult::Accepted(LoginMethod::Basic);

fn refused() -> LoginResult {
    LoginResult::Refused("401".into())
}

fn timed_out(accepted: Option<LoginMethod>) -> LoginResult {
    LoginResult::Failed(accepted)
}

const CLAIMED: LoginStep = LoginStep::LogIn(None);

fn first_step(record: Option<&LoginRecord>, key: &str, now: Timestamp) -> LoginStep {
    Login::new(key).first_step(record, now)
}

fn claim(record: &mut Option<LoginRecord>, key: &str, now: Timestamp) -> LoginStep {
    Login::new(key).claim(record, now)
}

fn count(
    record: &mut Option<LoginRecord>,
    key: &str,
    result: &LoginResult,
    caller: Caller,
    now: Timestamp,
) {
    let mut login = Login::new(key);
    match caller {
        Caller::Reader => {}
        Caller::Claimant => assert_eq!(login.claim(&mut None, now), CLAIMED),
        Caller::Driver => login = Login::of_driver(key),
    }
    login.count(record, result, now);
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
    assert_eq!(claim(&mut record, "v1", at(0)), CLAIMED);
    assert_eq!(claim(&mut record, "v1", at(34)), LoginStep::Busy);
    assert_eq!(first_step(record.as_ref(), "v1", at(35)), LoginStep::Ping);

    let session = LoginResult::Accepted(LoginMethod::Session);
    let proven = counted(record, &session, Caller::Claimant);
    assert_eq!(
        first_step(proven.as_ref(), "v1", at(1)),
        LoginStep::LogIn(Some(LoginMethod::Session))
    );
    assert_eq!(first_step(proven.as_ref(), "v2", at(1)), LoginStep::Ping);
}

#[test]
fn a_claim_that_is_renewed_outlasts_a_slow_login_but_replaces_no_result() {
    let (mut login, mut record) = (Login::new("v1"), None);
    assert_eq!(login.claim(&mut record, at(0)), CLAIMED);
    // A renewal may take as long as the wait before it.
    let period = 2 * RENEW_CLAIM_AFTER.as_secs().cast_signed();
    for second in 1..=300 {
        assert_eq!(claim(&mut record, "v1", at(second)), LoginStep::Busy);
        if second % period == 0 {
            login.renew_claim(record.as_mut().unwrap(), at(second));
        }
    }
    assert_eq!(first_step(record.as_ref(), "v1", at(335)), LoginStep::Ping);

    let mut of_other_credentials = None;
    claim(&mut of_other_credentials, "v2", at(0));
    let results = [ACCEPTED, refused()].map(|it| counted(None, &it, Caller::Driver));
    for stored in results.into_iter().chain([of_other_credentials]).flatten() {
        let mut renewed = stored.clone();
        login.renew_claim(&mut renewed, at(10));
        assert_eq!(renewed, stored);
    }
}

#[test]
fn the_back_off_after_a_failed_login_grows_to_a_limit_and_ends_with_the_secret() {
    let backoffs = |result: LoginResult, caller| {
        let mut record = None;
        [(); 8].map(|()| {
            record = counted(record.take(), &result, caller);
            let soon = first_step(record.as_ref(), "v1", at(34));
            assert!(matches!(soon, LoginStep::BackOff(_)));
            let mut changed = record.clone();
            assert_eq!(claim(&mut changed, "v2", at(0)), CLAIMED);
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
        let step = first_step(record.as_ref(), next, at(34));
        assert!(matches!(step, LoginStep::BackOff(_)), "{next}");
    }
}

#[test]
fn only_a_refused_login_starts_a_pause() {
    let mut claimed = None;
    claim(&mut claimed, "v1", at(0));
    let not_found = counted(claimed, &timed_out(None), Caller::Claimant);
    assert_eq!(first_step(not_found.as_ref(), "v1", at(0)), LoginStep::Ping);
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
    let may_log_in = |attempt: &AttemptMachine| attempt.logins().method("v1", at(0)).is_ok();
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
    attempt.end_renewal(&before_login, 0, Renewal::Written);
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
        matches!(first_step(shared, "v2", at(34)), LoginStep::BackOff(_))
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
    let same = first_step(record.as_ref(), "account#wrong", at(1));
    assert!(matches!(same, LoginStep::BackOff(_)));

    assert_eq!(claim(&mut record, "account#right", at(1)), CLAIMED);
    count(
        &mut record,
        "account#right",
        &ACCEPTED,
        Caller::Claimant,
        at(1),
    );
    assert_eq!(stored(&record), "account");
    assert_eq!(
        first_step(record.as_ref(), "account#right", at(2)),
        LoginStep::LogIn(Some(LoginMethod::Basic))
    );
}

/// The attempt as the next process in the pod reads it from `--state-dir`.
fn restarted(attempt: &AttemptMachine, second: i64) -> AttemptMachine {
    let saved = serde_json::to_string(attempt.logins().saved()).unwrap();
    let (saved, wall) = (serde_json::from_str(&saved).unwrap(), at(second));
    let now = Moment { wall, ..moment(0) };
    AttemptMachine::resume(TARGET, attempt.record().clone(), None, saved, now)
}

#[test]
fn restarts_renew_neither_the_free_retry_nor_the_pause_of_either_secret() {
    let mut attempt = hung().begin();
    attempt.count_read_login("a#1", &ACCEPTED, at(0));
    let mut tries = Vec::new();
    for second in 1..30 {
        attempt = restarted(&attempt, second);
        attempt.read(silence(), 0);
        if attempt.logins().method_for_other("a#2", at(second)).is_ok() {
            attempt.other_secret_was_tried("a#2", &silence(), &refused(), at(second));
            tries.push("other");
        }
        if attempt.logins().method("a#1", at(second)).is_ok() {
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
    assert_eq!(attempt.logins().method_for_other("a#1", at(34)).ok(), None);
    assert_eq!(
        attempt.logins().method_for_other("a#1", at(35)).ok(),
        Some(None)
    );
    attempt.other_secret_was_tried("a#1", &silence(), &refused(), at(35));
    assert!(attempt.logins().method("a#1", at(104)).is_err());
}

#[test]
fn wrong_passwords_that_take_turns_end_the_pause_only_once() {
    let mut record = None;
    let mut tried_at = Vec::new();
    for second in 0..100 {
        let key = &format!("account#{}", second % 2);
        if claim(&mut record, key, at(second)) == CLAIMED {
            count(&mut record, key, &refused(), Caller::Claimant, at(second));
            tried_at.push(second);
        }
    }
    assert_eq!(tried_at, [0, 1, 36, 72]);

    let right = "account#right";
    assert_eq!(claim(&mut record, right, at(142)), CLAIMED);
    count(&mut record, right, &ACCEPTED, Caller::Claimant, at(142));
    assert_eq!(record.unwrap().changes, None);
}
