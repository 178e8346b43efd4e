//! End-to-end scenarios: the real `tnr` and a real API server, at a simulated site.

mod api;
mod attempts;
mod case;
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
mod taint;
mod test_harness;
mod trigger;
