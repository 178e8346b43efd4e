//! The `TNR_` variables, which stand in for flags of `tnr run` where only the environment can be set.

use std::env;
use std::ffi::OsStr;

use clap::{Arg, Command};

/// Makes an empty variable count as unset, which is how a manifest turns a setting off.
pub fn ignore_empty(command: Command) -> Command {
    command.mut_args(|flag| {
        let value = flag.get_env().and_then(env::var_os);
        if value.is_some_and(|value| value.to_string_lossy().trim().is_empty()) {
            flag.env(None)
        } else {
            flag
        }
    })
}

/// Logs each `TNR_` variable that belongs to no flag. Unlike a misspelt flag it is not an error,
/// because it may be meant for another program.
pub fn warn_of_unknown<Flags: clap::Args>() {
    let command = Flags::augment_args(Command::new("run"));
    let known: Vec<&OsStr> = command.get_arguments().filter_map(Arg::get_env).collect();
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("TNR_") && !known.contains(&&*name) {
            let variable = name.display();
            tracing::warn!(%variable, "ignoring a variable that `tnr run --help` does not list");
        }
    }
}
