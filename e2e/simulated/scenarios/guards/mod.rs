//! Each hazard holds the attempt under its reason, and a cycle follows once the hazard is gone.

mod bmc;
mod cut;
mod pacemaker;
mod target;
