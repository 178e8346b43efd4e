//! Power control against simulated, recorded and independent BMCs.

#[path = "../harness/mod.rs"]
pub mod harness;

mod client;
mod controller;
