//! Tests of the real controller on simulated time, with API servers and BMCs in memory.

#[path = "../harness/simulated/mod.rs"]
pub mod harness;

mod commands;
#[path = "../harness/contract.rs"]
mod contract;
mod faults;
mod fleet;
mod hardware;
mod redfish_client;
mod redfish_controller;
mod scenarios;
mod simulation;
