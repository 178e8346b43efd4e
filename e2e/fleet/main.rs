//! The fleet tests.
