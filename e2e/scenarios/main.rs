//! End-to-end scenarios: the real `tnr` and a real API server, at a simulated site.

#[path = "../bed/mod.rs"]
pub mod bed;

mod api;
mod attempts;
mod case;
mod checkers;
mod drill;
mod guards;
mod limits;
mod owed;
mod process;
mod recovery;
mod reporting;
mod shapes;
mod taint;
mod test_bed;
mod trigger;
