//! The test harness on simulated time: the real controller runs inside the test's own thread, with
//! API servers and BMCs in memory.
//!
//! It shares the site, the BMC and the API client with the harness of the real servers, and has the
//! same names for what it replaces. So a test reads the same under either:
//!
//! ```ignore
//! let site = Site::start();
//! site.b.hang();
//! let _tnr = site.tnr().start();
//! site.remediate(&site.b, json!({})).wait_until_gone();
//! assert_eq!(site.b.resets(), ["ForceOff", "On"]);
//! ```
//!
//! Time passes, and `tnr` runs, only while the test waits.

#[path = "../api.rs"]
pub mod api;
#[path = "../bmc/mod.rs"]
pub mod bmc;
#[path = "../check.rs"]
pub mod check;
#[path = "../cluster_api.rs"]
pub mod cluster_api;
#[path = "../common.rs"]
mod common;
#[path = "../crds.rs"]
pub mod crds;
#[path = "../crowd.rs"]
pub mod crowd;
#[path = "../examples.rs"]
pub mod examples;
#[path = "../json.rs"]
pub mod json;
#[path = "../managed_host.rs"]
mod managed_host;
#[path = "../process.rs"]
pub mod process;
#[path = "../remediation.rs"]
pub mod remediation;
#[path = "../requests.rs"]
pub mod requests;
#[path = "../setup.rs"]
mod setup;
#[path = "../site/mod.rs"]
pub mod site;
#[path = "../tools.rs"]
pub mod tools;

pub mod api_server;
mod bmc_listener;
mod cases;
mod cluster;
pub mod http;
pub mod link;
mod log;
mod network;
mod program;
pub mod time;
mod tnr;
mod wait;
mod world;

pub use api::Api;
pub use cases::each_case;
pub use cluster::{Cluster, ControlPlane};
pub use common::*;
pub use crds::{ExternalCrd, Shape};
pub use link::{Link, Moment, Outage};
pub use managed_host::ManagedHost;
pub use network::bmc_network;
pub use program::Program;
pub use remediation::Remediation;
pub use setup::Setup;
pub use site::{Host, SamplePart, Site};
pub use tnr::{Launcher, Tnr};
pub use wait::{WAIT_TIMEOUT, pass, stays, wait_for, wait_until, wait_within};
pub use world::{block_on, runtime};
