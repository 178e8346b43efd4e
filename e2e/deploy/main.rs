//! The deploy tests.
