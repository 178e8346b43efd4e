//! The test harness: a real control plane and the real `tnr`, at a simulated site.
//!
//! Everything blocks, so a test is a plain `#[test]`:
//!
//! ```ignore
//! let site = Site::start();
//! site.b.hang();
//! let _tnr = site.tnr().start();
//! site.remediate(&site.b, json!({})).wait_until_gone();
//! assert_eq!(site.b.resets(), ["ForceOff", "On"]);
//! ```

pub mod api;
pub mod bmc;
mod bmc_listener;
pub mod check;
mod cluster;
pub mod cluster_api;
mod common;
mod control_plane;
pub mod crds;
pub mod crowd;
mod etcd;
pub mod examples;
pub mod http;
pub mod json;
mod managed_host;
pub mod process;
pub mod remediation;
pub mod requests;
mod setup;
pub mod site;
pub mod time;
mod tnr;
pub mod tools;
mod wait;

pub use api::Api;
pub use cluster::Cluster;
pub use common::*;
pub use control_plane::{ControlPlane, write_keys};
pub use crds::{ExternalCrd, Shape};
pub use http::{block_on, runtime};
pub use managed_host::ManagedHost;
pub use remediation::Remediation;
pub use setup::Setup;
pub use site::{Host, SamplePart, Site};
pub use tnr::{Launcher, Tnr};
pub use wait::{WAIT_TIMEOUT, stays, wait_for, wait_until, wait_within};
