//! The history of a site's pauses. No decision reads it.

use jiff::Timestamp;

use crate::api::{Ledger, PauseRecord};
use crate::plan::facts::{ActivePause, PausePlace};

const MAX_PAUSES: usize = 10;

impl Ledger {
    /// Enters the pauses that a survey has found, and ends the others. The survey began at `seen_at`.
    /// Unless it `has_read_site`, it knows only of a pause on this ledger or its controller.
    pub(crate) fn record_pauses(
        &mut self,
        found: &[ActivePause],
        has_read_site: bool,
        seen_at: Timestamp,
    ) {
        let mut found = Vec::from_iter(found.iter().filter_map(|it| new_record(it, seen_at)));
        found.sort_by(|one, other| scope(one).cmp(&scope(other)));
        found.dedup_by(|one, other| scope(one) == scope(other));
        for open in self.pauses.iter_mut().filter(|it| it.ended_at.is_none()) {
            let is_known = has_read_site || scope(open) == (&None, &None);
            if let Some(index) = found.iter().position(|it| scope(it) == scope(open)) {
                let current = found.remove(index);
                (open.reason, open.until) = (current.reason, current.until);
            } else if open.until.is_some_and(|until| until <= seen_at) {
                open.ended_at = open.until;
            } else if is_known && open.since < seen_at {
                open.ended_at = Some(seen_at);
            }
        }
        // Another replica's survey may have begun later than this one, and ended sooner.
        let has_ended_since = |new: &PauseRecord| {
            let mut known = self.pauses.iter();
            known.any(|it| scope(it) == scope(new) && it.ended_at > Some(seen_at))
        };
        found.retain(|it| !has_ended_since(it));
        for new in found {
            if self.pauses.len() >= MAX_PAUSES {
                let Some(oldest) = self.pauses.iter().position(|it| it.ended_at.is_some()) else {
                    return;
                };
                self.pauses.remove(oldest);
            }
            self.pauses.push(new);
        }
    }
}

/// What tells two pauses apart that hold at the same time.
fn scope(record: &PauseRecord) -> (&Option<String>, &Option<String>) {
    (&record.node, &record.ledger)
}

/// `None` for the pause of a remediation, which is a hold in its incident.
fn new_record(active: &ActivePause, since: Timestamp) -> Option<PauseRecord> {
    let (node, ledger) = match &active.place {
        PausePlace::Remediation(_) => return None,
        PausePlace::Node(name) => (Some(name.clone()), None),
        PausePlace::OtherLedger(name) => (None, Some(name.clone())),
        PausePlace::Flag | PausePlace::Ledger(_) | PausePlace::DeletedLedger(_) => (None, None),
    };
    Some(PauseRecord {
        node,
        ledger,
        reason: active.pause.reason.to_string(),
        since,
        until: active.pause.until,
        ..PauseRecord::default()
    })
}
