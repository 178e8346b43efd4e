//! Which remediation is reconciled when: the watches, what they last showed, and the scheduler.

pub mod cache;
pub mod index;
pub mod scheduler;
pub mod wake;
pub mod watch;
