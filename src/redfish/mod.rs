//! Power control over Redfish. This module knows nothing of Kubernetes, and never waits for a power
//! state: the caller polls, and decides what to send again.
//!
//! A call passes through four layers. `client` has the calls, `login` authenticates them,
//! `transport` adds deadlines and follows redirects, and `network` carries each HTTP request.

mod address;
mod client;
mod credentials;
mod discovery;
mod documents;
mod error;
mod evidence;
mod fingerprint;
mod hardware;
mod json;
mod links;
mod login;
mod members;
mod network;
mod path;
mod quote;
mod request;
mod response;
mod sockets;
mod source;
mod system;
mod tls;
mod transport;
mod vendors;
mod words;

pub use address::Address;
pub use client::RedfishClient;
pub use credentials::{Credentials, CredentialsError};
pub use error::{Error, RequestOutcome};
pub use evidence::EvidenceReader;
pub use network::{Connection, Connector, Network, RequestBody, ResponseBody};
pub use path::{canonical_path, without_chassis};
pub use source::Source;
pub use system::{PowerRequest, System};

/// The same cases on every run, so that a failure can be repeated.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
