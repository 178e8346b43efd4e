//! `collect::` and `rescue::` test those commands without root. `site::` runs `tnr` on a whole
//! site, which `rig` builds, and needs root.

mod collect;
#[path = "../harness/mod.rs"]
pub mod harness;
mod install;
mod rescue;
pub mod rig;
mod site;
