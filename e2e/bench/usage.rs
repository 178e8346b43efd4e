//! What processes and API servers have used, as Linux and the servers' own metrics count it.

use std::fs;
use std::process::Command;

pub use crate::harness::requests::requests;
use crate::harness::{Tnr, tools};

/// The unit of the times in `/proc`, on every architecture that Kubernetes supports.
const TICKS_PER_SECOND: f64 = 100.0;

fn proc_file(path: &str) -> String {
    fs::read_to_string(format!("/proc/{path}")).expect("the benchmark needs Linux's /proc")
}

fn field<'a>(contents: &'a str, name: &str) -> &'a str {
    let found = contents.lines().find_map(|line| line.strip_prefix(name));
    found.unwrap_or_default().trim_matches([':', ' ', '\t'])
}

fn mebibytes(file: &str, name: &str) -> f64 {
    mebibytes_in(&proc_file(file), name)
}

/// A size from the contents of a file under `/proc`.
pub fn mebibytes_in(contents: &str, name: &str) -> f64 {
    let kibibytes = field(contents, name).trim_end_matches(" kB").parse::<f64>();
    kibibytes.expect("a size") / 1024.0
}

/// The most MiB that were ever resident, the program's own code included.
pub fn peak_memory(tnr: &Tnr) -> f64 {
    mebibytes(&format!("{}/status", tnr.id()), "VmHWM")
}

/// The MiB of heap and stacks. Code is left out, since the kernel pages it in and out as it likes.
pub fn private_memory(tnr: &Tnr) -> f64 {
    mebibytes(&format!("{}/smaps_rollup", tnr.id()), "Anonymous")
}

/// The user and system time that a process has used.
pub fn cpu_seconds(process_id: u32) -> f64 {
    let stat = proc_file(&format!("{process_id}/stat"));
    let (_, fields) = stat.rsplit_once(')').expect("a command name");
    let ticks = fields.split_whitespace().skip(11).take(2);
    ticks.flat_map(str::parse::<f64>).sum::<f64>() / TICKS_PER_SECOND
}

/// Raises the soft limit on open files to the hard one. A thousand BMCs need more sockets than the
/// usual limit allows.
pub fn raise_file_limit() {
    let limits = proc_file("self/limits");
    let hard = field(&limits, "Max open files").split_whitespace().nth(1);
    let limit = format!("--nofile={}", hard.expect("a hard limit"));
    tools::stdout_of(
        Command::new("prlimit").args([limit, format!("--pid={}", std::process::id())]),
    );
}

/// Describes this machine's processors and memory.
pub fn hardware() -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let processors = proc_file("cpuinfo");
    let memory = mebibytes("meminfo", "MemTotal") / 1024.0;
    format!(
        "{cores} cores of {}, {memory:.0} GiB",
        field(&processors, "model name")
    )
}
