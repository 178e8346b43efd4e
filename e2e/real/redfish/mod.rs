//! Power control against simulated, recorded and independent BMCs.

mod client;
mod controller;
