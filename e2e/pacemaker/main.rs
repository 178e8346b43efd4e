//! `collect::` tests `tnr collect` against the API server. `rig::` runs `tnr` beside a real
//! Pacemaker, and needs root.

mod collect;
#[path = "../harness/mod.rs"]
pub mod harness;
mod install;
mod rig;
