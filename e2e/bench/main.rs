//! Measures `tnr` against real API servers and simulated BMCs, beside `fence_redfish`.
//!
//! `cargo bench --bench bench [-- ROW...]`. docs/development/performance.md explains each row.

mod contexts;
mod crowd;
mod evidence;
mod fence_agent;
mod fleet;
#[path = "../harness/mod.rs"]
pub mod harness;
mod idle;
mod probes;
mod report;
mod sites;
mod two_nodes;
mod usage;

use std::process::ExitCode;
use std::thread;

const ROWS: [&str; 11] = [
    "force-off",
    "power-on",
    "failover",
    "memory",
    "evidence",
    "idle",
    "crowd",
    "fleet",
    "silent",
    "probes",
    "contexts",
];

/// What the command line asks for.
pub struct Selection {
    rows: Vec<String>,
    /// The size of the usual fleet. A tenth as many sites fail at once, and five times as many are probed.
    pub sites: usize,
}

impl Selection {
    fn parse(arguments: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut rows = Vec::new();
        let mut sites = 1000;
        // Cargo passes --bench.
        for argument in arguments.filter(|argument| argument != "--bench") {
            match argument.strip_prefix("--sites=").map(str::parse) {
                Some(Ok(number @ 100..)) => sites = number,
                None if ROWS.contains(&&*argument) => rows.push(argument),
                _ => return Err(argument),
            }
        }
        Ok(Self { rows, sites })
    }

    /// Whether that row is to be measured. With no row named, all are.
    pub fn has(&self, row: &str) -> bool {
        self.rows.is_empty() || self.rows.iter().any(|wanted| wanted == row)
    }
}

fn main() -> ExitCode {
    let selection = match Selection::parse(std::env::args().skip(1)) {
        Ok(selection) => selection,
        Err(argument) => {
            let rows = ROWS.join(", ");
            eprintln!("{argument} is neither --sites=N (100 or more) nor one of: {rows}");
            return ExitCode::from(2);
        }
    };
    usage::raise_file_limit();
    let idle = selection.has("idle").then(idle::Idle::start);
    let idle = idle.map(|idle| thread::spawn(|| idle.measure()));
    let mut rows = two_nodes::measure(&selection);
    rows.extend(evidence::measure(&selection));
    rows.extend(crowd::measure(&selection));
    let fleet = fleet::measure(&selection);
    rows.extend(idle.into_iter().flat_map(|it| it.join().expect("idle")));
    rows.extend(fleet);
    rows.extend(probes::measure(&selection));
    rows.extend(contexts::measure(&selection));

    println!(
        "\n{} on {}",
        harness::tools::tnr_binary().display(),
        usage::hardware()
    );
    report::print(&rows);
    if rows.iter().all(|row| row.met) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
