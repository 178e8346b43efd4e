//! Which entries of a hardware log are the newest, and which have come since it was last read.
//!
//! Nothing in a log can be relied on by itself. BMCs list entries in either order, begin their IDs
//! again when a log is cleared or full, reword an entry once its part is repaired, and write dates in
//! 1970 and 9999.

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;

use crate::api::{LogEnd, LogEntry};

/// The years from 2000 to 2099. Any other date is a placeholder, or comes from a clock that was not set.
const PLAUSIBLE_SECONDS: std::ops::Range<i64> = 946_684_800..4_102_444_800;

const LATEST_BY_DATE: usize = 32;

pub fn is_plausible(date: &Timestamp) -> bool {
    PLAUSIBLE_SECONDS.contains(&date.as_second())
}

/// The places of the entries in the BMC's list, from the oldest to the newest. They are in the order of
/// their IDs, unless the dates agree better with the list as it is, or with its reverse.
pub fn order(listed: &[LogEntry]) -> Vec<usize> {
    let as_listed = Vec::from_iter(0..listed.len());
    let reversed = as_listed.iter().copied().rev().collect();
    let numbers: Option<Vec<_>> = listed.iter().map(|it| numbers_in(&it.id)).collect();
    let by_id = numbers.map(|numbers| {
        let mut places = as_listed.clone();
        places.sort_by_key(|place| &numbers[*place]);
        places
    });
    let agreement = |places: &Vec<usize>| {
        let dates = places.iter().filter_map(|place| listed[*place].created);
        let dates = Vec::from_iter(dates.filter(is_plausible));
        let steps = dates.windows(2).map(|pair| pair[1].cmp(&pair[0]) as i64);
        steps.sum::<i64>()
    };
    // Of those that agree equally well, the last wins.
    let candidates = [reversed, as_listed].into_iter().chain(by_id);
    candidates.max_by_key(agreement).unwrap_or_default()
}

/// The places of the newest entries, from the oldest of them. The few with the latest dates are among them
/// wherever they stand, since a full log may write over its oldest entries in place.
pub fn newest(listed: &[LogEntry], count: usize) -> Vec<usize> {
    let mut places = order(listed);
    let mut by_date = Vec::from_iter(
        places
            .iter()
            .filter_map(|it| Some((listed[*it].date()?, *it))),
    );
    by_date.sort_by_key(|(date, _)| *date);
    let latest = by_date.iter().rev().take(LATEST_BY_DATE);
    let latest = Vec::from_iter(latest.map(|(_, place)| *place));
    let recent = places.split_off(places.len().saturating_sub(count));
    places.retain(|place| latest.contains(place));
    [places, recent].concat()
}

/// An ID such as `17` or `1699999999_2` as its numbers.
pub fn numbers_in(id: &str) -> Option<Vec<u64>> {
    id.split('_').map(|number| number.parse().ok()).collect()
}

impl LogEntry {
    /// When it last happened, if its date is plausible.
    pub(crate) fn date(&self) -> Option<Timestamp> {
        let dates = [self.created, self.repeated].into_iter().flatten();
        dates.filter(is_plausible).max()
    }

    fn digests(&self) -> [u32; 3] {
        let created = self.created.map(|it| it.to_string()).unwrap_or_default();
        [&*self.id, &created, &self.message].map(|text| {
            let hash = digest(&SHA256, text.as_bytes());
            u32::from_be_bytes(*hash.as_ref().first_chunk().unwrap_or(&[0; 4]))
        })
    }
}

/// In the functions below, a log has its oldest entry first.
impl LogEnd {
    pub fn of(log: &[LogEntry], recent_page: Option<String>) -> Self {
        Self {
            last_entry: log.last().map(LogEntry::digests),
            latest_date: log.iter().filter_map(LogEntry::date).max(),
            recent_page,
            ..Self::default()
        }
    }

    /// Where the entry that was the last is now. One of its ID, date and message may have changed.
    pub fn place_in(&self, log: &[LogEntry]) -> Option<usize> {
        let wanted = self.last_entry?;
        let likeness = |entry: &LogEntry| {
            let digests = entry.digests();
            let [id, date, message] = [0, 1, 2].map(|it| digests[it] == wanted[it]);
            let is_dated = date && entry.created.as_ref().is_some_and(is_plausible);
            match [id, date, message].into_iter().filter(|it| *it).count() {
                3 => 5,
                // A real date says most, and an ID least, since some BMCs number their entries anew.
                2 => 1 + 2 * u8::from(is_dated) + u8::from(message),
                _ => 0,
            }
        };
        let best = log.iter().map(likeness).zip(0..).max();
        best.filter(|(likeness, _)| *likeness > 0).map(|it| it.1)
    }

    /// The entries that have been written or repeated since the log ended here. If its last entry has
    /// gone, the log was cleared or has wrapped around, and only an entry's date can show that it is old.
    pub(crate) fn entries_since<'a>(&self, log: &'a [LogEntry]) -> Vec<&'a LogEntry> {
        let end = self.place_in(log);
        let is_new = |(entry, place): &(&LogEntry, usize)| {
            let dates = entry.date().zip(self.latest_date);
            let is_later = dates.map(|(date, latest)| date > latest);
            match end {
                Some(end) => *place > end || is_later == Some(true),
                None => is_later != Some(false),
            }
        };
        log.iter().zip(0..).filter(is_new).map(|it| it.0).collect()
    }
}
