//! End-to-end scenarios: the real `tnr` and a real API server, at a simulated site.

#[path = "../bed/mod.rs"]
pub mod bed;

mod test_bed;
