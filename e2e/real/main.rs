//! The tests that run the real `tnr` binary, most of them against a real API server.
//!
//! They are one binary so that they can share one pool of servers.

#[path = "../harness/mod.rs"]
pub mod harness;

#[path = "../harness/contract.rs"]
mod contract;
mod deploy;
mod earlier_versions;
mod faults;
mod fleet;
mod redfish;
mod scenarios;
