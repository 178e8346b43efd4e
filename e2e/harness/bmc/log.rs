//! What the BMC remembers of each request.

use std::net::SocketAddr;
use std::time::SystemTime;

use crate::harness::time::Instant;

/// One request in the BMC's log, and what came of it.
#[derive(Clone, Debug)]
pub struct LoggedRequest {
    pub at: Instant,
    pub wall_time: SystemTime,
    pub peer: SocketAddr,
    pub method: String,
    pub path: String,
    pub user_agent: String,
    pub reset_type: Option<String>,
    /// The account that the request named, rightly or not, or the owner of its token.
    pub user: Option<String>,
    pub credential_kind: CredentialKind,
    /// The token or the encoded Basic credentials, as sent. Empty if there were none.
    pub credential: String,
    /// `None` while there is no answer, and for ever if none is given.
    pub status: Option<u16>,
    /// Whether a reset was passed on to the host.
    pub applied: bool,
}

/// The kind of credential that a request carried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CredentialKind {
    Nothing,
    Password,
    Token,
}
