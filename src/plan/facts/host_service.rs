//! What the Leases say of the services on a site's hosts.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::{Service, ServiceReport};

/// A service renews its Lease this often.
pub const SERVICE_RENEWS_EVERY: Duration = Duration::from_secs(10);
/// Three renewals, and the 30 s by which a host's clock may differ from the reader's.
pub const SERVICE_IS_SILENT_AFTER: Duration = Duration::from_mins(1);

/// The Lease of one service on one host.
#[derive(Clone, Debug, PartialEq)]
pub struct HostService {
    pub service: Service,
    pub node: String,
    /// `None` if `tnr host install` has made the Lease, and the service has never renewed it.
    pub renewed_at: Option<Timestamp>,
    /// `None` if there is none, or it cannot be read.
    pub report: Option<ServiceReport>,
}

impl HostService {
    /// Whether it has renewed its Lease lately. A time in the future would otherwise vouch for a
    /// service long after it had stopped.
    pub fn is_up(&self, now: Timestamp) -> bool {
        let is_recent = |at| now.duration_since(at).unsigned_abs() <= SERVICE_IS_SILENT_AFTER;
        self.renewed_at.is_some_and(is_recent)
    }
}
