//! Cases on a whole site, which need root. `make verify` runs the ignored ones too.

mod fencer;
mod lone_boot;
mod remediation;
mod silent_service;
mod split;
mod stalled_fence;
