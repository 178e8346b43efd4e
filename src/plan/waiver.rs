//! Waiving the wait for `boot`, on the word of somebody who can see that the host is not booting.
//!
//! The word is good for one attempt, and only for what the host had done until it was given.

use jiff::Timestamp;

use super::step::has_attempt_left;
use super::{Policy, Snapshot, truncate};
use crate::api::ledger::{BootWaiver, UnknownFields};
use crate::api::status::Phase;

const MAX_REQUEST: usize = 200;

/// The value of the annotation that waives the wait before the next attempt, or why there is none
/// to waive. `signature` must differ from any earlier one's.
pub fn request(snapshot: &Snapshot, policy: &Policy, signature: &str) -> Result<String, String> {
    if snapshot.is_in_flight() {
        return Err("an attempt is in flight, so there is no wait to waive".into());
    }
    if snapshot.remediation.drill {
        return Err("its remediation is a drill, which waits for everything".into());
    }
    let phase = snapshot.remediation.status.phase;
    if !has_attempt_left(snapshot, policy) || phase == Some(Phase::Exhausted) {
        return Err("no attempt is left; raise maxAttempts first".into());
    }
    let attempt = snapshot.attempts().saturating_add(1);
    Ok(format!("{attempt}: {signature}"))
}

/// The annotation's value, if it names the next attempt and that is allowed.
fn current<'a>(snapshot: &'a Snapshot, policy: &Policy) -> Option<&'a str> {
    let request = snapshot.remediation.boot_waiver.as_deref()?;
    let attempt: u32 = request.split(':').next()?.trim().parse().ok()?;
    let is_next = attempt.checked_sub(1) == Some(snapshot.attempts());
    (is_next && has_attempt_left(snapshot, policy)).then(|| truncate(request, MAX_REQUEST))
}

/// Enters a request that is new, and returns it.
pub(super) fn notice(snapshot: &mut Snapshot, policy: &Policy, now: Timestamp) -> Option<String> {
    let request = current(snapshot, policy)?.to_owned();
    let uid = &snapshot.remediation.id.uid;
    let records = snapshot.ledger.nodes.values_mut();
    let progress = records
        .flat_map(|it| &mut it.remediation)
        .find(|it| it.uid == *uid)?;
    if progress
        .boot_waiver
        .as_ref()
        .is_some_and(|it| it.request == request)
    {
        return None;
    }
    progress.boot_waiver = Some(BootWaiver {
        request: request.clone(),
        noticed_at: now,
        unknown: UnknownFields::new(),
    });
    Some(request)
}

/// Whether the wait for a boot that began at `started_at` is waived.
pub(super) fn covers(snapshot: &Snapshot, policy: &Policy, started_at: Timestamp) -> bool {
    let waiver = snapshot.progress().and_then(|it| it.boot_waiver.as_ref());
    waiver.is_some_and(|waiver| {
        current(snapshot, policy) == Some(&waiver.request) && started_at <= waiver.noticed_at
    })
}
