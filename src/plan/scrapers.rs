//! Who may read the metrics, when they are served only to authorised scrapers.
//!
//! The API server is asked at every scrape. An API outage is part of some remediations, and is when
//! the alerts matter most, so a scraper that was allowed before it is still served during it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::facts::Uptime;

/// How long after its last successful review a token is served without one.
const REMEMBERED_FOR: Duration = Duration::from_hours(24);
const MAX_REMEMBERED: usize = 64;
/// How many tokens that are not remembered are reviewed in a second. Anybody can send one, and the
/// reviews come out of the share of the API server that the ledger's writes need.
const UNKNOWN_REVIEWS_PER_SECOND: usize = 5;

/// The SHA-256 digest of a bearer token.
pub type TokenDigest = Vec<u8>;

/// Whether a token may read the metrics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Allowed,
    Unauthenticated,
    Forbidden,
    /// The API server gave no verdict.
    Unknown,
}

/// The tokens that were allowed, and the recent reviews of others.
#[derive(Default)]
pub struct Scrapers {
    allowed_at: BTreeMap<TokenDigest, Uptime>,
    unknown_reviews: Vec<Uptime>,
}

impl Scrapers {
    /// Whether the API server may be asked about this token now. If so, the review is counted.
    pub fn begin_review(&mut self, token: &TokenDigest, now: Uptime) -> bool {
        if self.remembers(token, now) {
            return true;
        }
        self.unknown_reviews
            .retain(|began| now < *began + Duration::from_secs(1));
        let has_room = self.unknown_reviews.len() < UNKNOWN_REVIEWS_PER_SECOND;
        if has_room {
            self.unknown_reviews.push(now);
        }
        has_room
    }

    /// Takes the result of a review, and returns the answer for the scraper.
    pub fn end_review(&mut self, token: TokenDigest, review: Access, now: Uptime) -> Access {
        match review {
            Access::Allowed => self.remember(token, now),
            Access::Unauthenticated | Access::Forbidden => {
                self.allowed_at.remove(&token);
            }
            Access::Unknown if self.remembers(&token, now) => return Access::Allowed,
            Access::Unknown => {}
        }
        review
    }

    fn remembers(&self, token: &TokenDigest, now: Uptime) -> bool {
        let allowed_at = self.allowed_at.get(token);
        allowed_at.is_some_and(|at| now < *at + REMEMBERED_FOR)
    }

    fn remember(&mut self, token: TokenDigest, now: Uptime) {
        self.allowed_at.insert(token, now);
        if self.allowed_at.len() > MAX_REMEMBERED
            && let Some((oldest, _)) = self.allowed_at.iter().min_by_key(|(_, at)| **at)
        {
            let oldest = oldest.clone();
            self.allowed_at.remove(&oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Access::{Allowed, Forbidden, Unauthenticated, Unknown};
    use super::*;

    const START: Uptime = Duration::ZERO;

    #[test]
    fn an_allowed_token_outlasts_an_outage_of_up_to_a_day() {
        let mut scrapers = Scrapers::default();
        assert_eq!(scrapers.end_review(vec![1], Allowed, START), Allowed);
        let late = REMEMBERED_FOR - Duration::from_secs(1);
        assert_eq!(scrapers.end_review(vec![1], Unknown, late), Allowed);
        assert_eq!(scrapers.end_review(vec![2], Unknown, late), Unknown);
        assert_eq!(
            scrapers.end_review(vec![1], Unknown, REMEMBERED_FOR),
            Unknown
        );
    }

    #[test]
    fn an_outage_does_not_undo_a_refusal() {
        for refusal in [Unauthenticated, Forbidden] {
            let mut scrapers = Scrapers::default();
            scrapers.end_review(vec![1], Allowed, START);
            assert_eq!(scrapers.end_review(vec![1], refusal, START), refusal);
            assert_eq!(scrapers.end_review(vec![1], Unknown, START), Unknown);
        }
    }

    #[test]
    fn a_flood_of_tokens_costs_few_reviews_and_leaves_a_known_scraper_its_own() {
        let mut scrapers = Scrapers::default();
        scrapers.end_review(vec![0], Allowed, START);
        let reviewed = (1..100).filter(|token| scrapers.begin_review(&vec![*token], START));
        assert_eq!(reviewed.count(), UNKNOWN_REVIEWS_PER_SECOND);
        assert!(scrapers.begin_review(&vec![0], START));
        assert!(scrapers.begin_review(&vec![1], Duration::from_secs(1)));
    }

    #[test]
    fn the_token_that_was_allowed_longest_ago_makes_room() {
        let mut scrapers = Scrapers::default();
        let now = Duration::from_secs(MAX_REMEMBERED as u64);
        for token in 0..=MAX_REMEMBERED as u8 {
            let at = Duration::from_secs(token.into());
            scrapers.end_review(vec![u8::MAX - token], Allowed, at);
        }
        assert_eq!(scrapers.end_review(vec![255], Unknown, now), Unknown);
        assert_eq!(scrapers.end_review(vec![254], Unknown, now), Allowed);
    }
}
