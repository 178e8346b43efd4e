//! Power control against simulated, recorded and independent BMCs.

#[path = "../bed/mod.rs"]
pub mod bed;

mod client;
mod controller;
