//! The inside of the `tnr` binary. It is a library only so that the tests in `e2e/` can reach it:
//! nothing here is a public interface.
#![doc(hidden)]

pub mod api;
mod check;
pub mod cli;
mod controller;
mod host;
mod kubernetes;
mod observe;
pub mod pacemaker;
pub mod plan;
pub mod redfish;
mod sync;
mod telemetry;
