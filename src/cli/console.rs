//! Where a command prints.

use std::io::{self, Write};

use anyhow::anyhow;

/// A command's standard output and standard error.
pub struct Console {
    pub out: Box<dyn Write>,
    pub err: Box<dyn Write>,
}

impl Console {
    pub(super) fn of_process() -> Self {
        Self {
            out: Box::new(io::stdout()),
            err: Box::new(io::stderr()),
        }
    }

    /// Prints a line of progress. Unlike other output, it fails the command if the reader has left,
    /// since the outcome would be unknown.
    pub(super) fn say(&mut self, line: &str) -> anyhow::Result<()> {
        writeln!(self.out, "{line}").map_err(|error| anyhow!("cannot write the output: {error}"))
    }

    /// Prints a problem. If that fails there is nobody left to tell.
    pub(super) fn warn(&mut self, problem: &str) {
        let _ = writeln!(self.err, "tnr: {problem}");
    }
}
