//! Logs go to standard error, at the level in `RUST_LOG`.

use std::io::{self, IsTerminal};

use tracing_subscriber::filter::{EnvFilter, LevelFilter, filter_fn};
use tracing_subscriber::prelude::*;

/// The values of `--log-format`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Installs the process's logger.
pub fn start(format: Format) {
    let level = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .from_env_lossy();
    // Drop the libraries' logs. They can quote a Secret, and they repeat errors that we report ourselves.
    let only_ours = filter_fn(|metadata| metadata.target().starts_with("tnr"));
    let output = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false);
    let output = match format {
        Format::Text => output.with_ansi(io::stderr().is_terminal()).boxed(),
        Format::Json => output
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
    };
    tracing_subscriber::registry()
        .with(level)
        .with(only_ours)
        .with(output)
        .init();
}
