//! The pacemaker tests.
