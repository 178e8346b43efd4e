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

    /// Prints a line of progress. Unlike other output, it fails the command if the reader has closed
    /// the pipe, because we then stop before we know the outcome.
    pub(super) fn say(&mut self, line: &str) -> anyhow::Result<()> {
        writeln!(self.out, "{line}").map_err(|error| anyhow!("cannot write the output: {error}"))
    }

    /// Prints a problem. If standard error cannot be written, there is nowhere else to report it.
    pub(super) fn warn(&mut self, problem: &str) {
        let _ = writeln!(self.err, "tnr: {problem}");
    }
}
