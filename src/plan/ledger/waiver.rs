//! Waiving the wait for `boot`, or the hold on a host that was shut down, at the request of an operator
//! who can see the host.
//!
//! The request is good for one attempt within an hour, and only for what the host had done until it was
//! given.

use jiff::Timestamp;

use crate::api::{BootWaiver, GoDuration, Phase, UnknownFields};
use crate::plan::facts::{Policy, Snapshot, after, format_time, health, truncate};

/// How long a person's request stays armed: a drill, or a waiver. After that they have walked away.
pub(crate) const REQUEST_LIFETIME: GoDuration = GoDuration::minutes(60);
const MAX_REQUEST: usize = 200;

/// The number of the attempt whose wait can be waived, or why there is none.
pub fn next_attempt(snapshot: &Snapshot, policy: &Policy) -> Result<u32, String> {
    if snapshot.is_in_flight() {
        return Err("an attempt is in flight, so there is no wait to waive".into());
    }
    if snapshot.remediation.drill {
        return Err("its remediation is a drill, which waits for everything".into());
    }
    let phase = snapshot.remediation.status.phase;
    if !snapshot.has_attempt_left(policy) || phase == Some(Phase::Exhausted) {
        return Err("no attempt is left; raise maxAttempts first".into());
    }
    Ok(snapshot.attempts().saturating_add(1))
}

/// The value of the annotation.
pub fn request(attempt: u32, user: &str, now: Timestamp) -> String {
    let user = truncate(user, MAX_REQUEST / 2);
    format!("{attempt}: {user} at {}", format_time(now))
}

/// The annotation's value, if it names the next attempt and that is allowed.
fn current<'a>(snapshot: &'a Snapshot, policy: &Policy) -> Option<&'a str> {
    let request = snapshot.remediation.boot_waiver.as_deref()?;
    let attempt: u32 = request.split(':').next()?.trim().parse().ok()?;
    let is_next = attempt.checked_sub(1) == Some(snapshot.attempts());
    (is_next && snapshot.has_attempt_left(policy)).then(|| truncate(request, MAX_REQUEST))
}

/// Enters a request that is new, and returns it.
pub(crate) fn notice(snapshot: &mut Snapshot, policy: &Policy, now: Timestamp) -> Option<String> {
    let request = current(snapshot, policy)?.to_owned();
    let waiver = &mut snapshot.progress_mut()?.boot_waiver;
    if waiver.as_ref().is_some_and(|it| it.request == request) {
        return None;
    }
    *waiver = Some(BootWaiver {
        request: request.clone(),
        noticed_at: now,
        unknown: UnknownFields::new(),
    });
    Some(request)
}

/// Whether the wait for a boot, or a shutdown, that began at `started_at` is waived.
///
/// The starts that `tnr` sees are dated when it sees them, so they are compared with when it saw the
/// request. A fence or a failure has a time of its own, and must also be from before the request's.
pub(crate) fn covers(snapshot: &Snapshot, policy: &Policy, started_at: Timestamp) -> bool {
    let Some(waiver) = snapshot.progress().and_then(|it| it.boot_waiver.as_ref()) else {
        return false;
    };
    let stated = waiver.request.rsplit_once(" at ");
    let stated = stated.and_then(|(_, at)| at.parse().ok());
    let given_at = stated.unwrap_or(waiver.noticed_at);
    let failed_at = health::failed_at(snapshot, policy);
    let fences = snapshot.target_fences().into_iter();
    let fences = fences.map(|it| snapshot.believed(it.at));
    current(snapshot, policy) == Some(&waiver.request)
        && snapshot.now.wall < after(given_at.min(waiver.noticed_at), REQUEST_LIFETIME)
        && started_at <= waiver.noticed_at
        && fences.chain(failed_at).all(|at| at <= given_at)
}
