//! `collect::` tests `tnr collect` against the API server. `site::` runs `tnr` on a whole
//! site, which `rig` builds, and needs root.

mod collect;
#[path = "../harness/mod.rs"]
pub mod harness;
mod install;
pub mod rig;
mod site;
