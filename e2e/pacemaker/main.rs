//! `collect::` tests `tnr collect` against the API server. `rig::` runs `tnr` beside a real
//! Pacemaker, and needs root.

#[path = "../bed/mod.rs"]
pub mod bed;
mod collect;
mod install;
mod rig;
