//! The Redfish client against simulated, recorded and independent BMCs.

#[path = "../bed/bmc/mod.rs"]
pub mod bmc;

mod client;
