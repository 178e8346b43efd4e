//! Where a command prints, and how text is made safe for a terminal.
//!
//! The commands show text from statuses and ledgers, and anybody who may write those objects could
//! have put escape sequences there. So everything that they print is first made a [`Line`].

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::anyhow;
use serde::Serialize;
use serde_json::{Value, json};

use crate::text::OutsideText;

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

    /// Prints the last of the output, and gives the exit status. That must tell the result even if the reader
    /// has closed the pipe.
    pub(super) fn conclude(&mut self, text: &str, has_succeeded: bool) -> ExitCode {
        let _ = self.out.write_all(text.as_bytes());
        match has_succeeded {
            true => ExitCode::SUCCESS,
            false => ExitCode::FAILURE,
        }
    }

    /// Prints a problem. If standard error cannot be written, there is nowhere else to report it.
    pub(super) fn warn(&mut self, problem: &str) {
        let _ = writeln!(self.err, "tnr: {problem}");
    }
}

/// One cleaned message. The limit is well above the longest message that `tnr` itself writes.
pub type Line = OutsideText<2048>;

/// Formats JSON for output, with each text in it as a [`Line`].
pub fn json(mut value: Value) -> String {
    clean(&mut value);
    format!("{value:#}")
}

/// The fields of one context's result, with the context's name among them.
pub fn of_context(context: &str, result: &impl Serialize) -> Value {
    let mut row = json!(result);
    row["context"] = context.into();
    row
}

fn clean(value: &mut Value) {
    match value {
        Value::String(text) => *text = Line::new(&text).into(),
        Value::Array(items) => items.iter_mut().for_each(clean),
        Value::Object(fields) => {
            for (key, mut field) in std::mem::take(fields) {
                clean(&mut field);
                fields.insert(Line::new(key).into(), field);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn json_has_no_hidden_characters_at_any_depth() {
        let stored = json!({"a\u{202e}b": [{"message": "one\u{9b}two\n"}, 3, null]});
        let printed: serde_json::Value = super::json(stored).parse().unwrap();
        assert_eq!(printed, json!({"a b": [{"message": "one two"}, 3, null]}));
    }
}
