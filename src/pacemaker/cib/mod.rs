//! Parses `cibadmin --query`. The CIB holds BMC passwords, so no error or `Debug` quotes a value.

mod attributes;
mod configuration;
mod device;
mod evaluate;
mod fencing;
mod index;
mod location;
mod node;
mod pattern;
mod rule;
#[cfg(test)]
mod tests;
mod topology;

pub use super::xml::boolean;
pub use configuration::{Cib, parse};
pub use device::{Effect, FenceDevice};
pub use fencing::{Fencing, Step};
