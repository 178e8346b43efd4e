//! `collect::` and `rescue::` test those commands without root. `site::` runs `tnr` on a whole
//! site, which `rig` builds, and `installer::` runs `tnr host` on stand-ins for hosts. Both need root.

mod collect;
#[path = "../harness/mod.rs"]
pub mod harness;
pub mod install;
mod installer;
#[path = "../real/deploy/prometheus.rs"]
pub mod prometheus;
mod rescue;
pub mod rig;
mod site;
