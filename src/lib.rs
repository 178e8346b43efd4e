//! The inside of the `tnr` binary; `ARCHITECTURE.md` is the map. It is a library only so that the
//! tests in `e2e/` can reach it: nothing here is a public interface.
#![doc(hidden)]
// A panic ends the process, perhaps with a host off. Unit tests may panic.
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

pub mod api;
mod bmc;
mod check;
pub mod cli;
pub mod clock;
mod controller;
mod host;
pub mod identity;
pub mod kubernetes;
mod maintenance;
mod observe;
pub mod pacemaker;
pub mod plan;
mod platform;
pub mod redfish;
mod store;
mod telemetry;
pub mod text;
