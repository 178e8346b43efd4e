//! What the controller does at one site, from a failure to its end.

mod attempts;
pub mod case;
mod checkers;
mod crowds;
mod drill;
mod guards;
mod limits;
mod new_sample;
mod owed;
mod process;
mod recovery;
mod reporting;
mod shapes;
mod site_record;
mod slow_bmc;
mod taint;
mod trigger;
mod workers;
