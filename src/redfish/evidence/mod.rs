//! Reads what a BMC knows beyond the system's own document: work on the host, the hardware log, the
//! failing parts, and the rights of the account.
//!
//! All of it is optional. `reader` makes the requests, and each other file follows the BMC's links to
//! one kind of evidence. The links are handed back, so that the next look can go straight there.

mod account;
mod log;
mod pages;
mod parts;
mod reader;
mod work;

pub use reader::EvidenceReader;
