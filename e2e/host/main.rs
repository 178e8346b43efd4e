//! `tnr host` and the services that it installs, under real systemd and Pacemaker 3. An emulated boot is
//! slow, so each test is one long story.

mod by_chart;
mod by_hand;
mod guest;
#[path = "../harness/mod.rs"]
pub mod harness;
#[path = "../pacemaker/install.rs"]
pub mod install;
mod site;
mod steps;
