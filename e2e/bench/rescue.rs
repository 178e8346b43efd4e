//! Measures the API's outage on whole sites, with and without `tnr rescue`. Needs root.
//!
//! `cargo bench --bench rescue`. docs/development/performance.md explains the method.

#[path = "../harness/mod.rs"]
pub mod harness;
#[path = "../pacemaker/install.rs"]
pub mod install;
pub mod report;
#[path = "../pacemaker/rig/mod.rs"]
pub mod rig;
pub mod usage;

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use harness::tools;
use report::{Row, Series};
use rig::{RESCUE_AFTER, Rig, sandbox};

/// How long after it began an outage is still watched.
const WATCH: Duration = Duration::from_secs(120);

/// What one site measured. Times are in seconds.
#[derive(Serialize, Deserialize)]
struct Figures {
    /// `None` if the API was still down after [`WATCH`].
    outage: Option<f64>,
    /// From the BMC's recovery to the fence, or from the election to the `On`.
    reaction: f64,
    /// The peaks of `tnr rescue` and `tnr collect`, in MiB.
    memory: [f64; 2],
}

fn main() -> ExitCode {
    if sandbox::is_inside() {
        println!("{}", serde_json::to_string(&run_site()).unwrap());
        return ExitCode::SUCCESS;
    }
    sandbox::check_this_machine();
    let sites = [
        ["busy-bmc", "with"],
        ["busy-bmc", "without"],
        ["power-loss", "with"],
        ["power-loss", "without"],
    ];
    let sites = sites.map(|arguments| thread::spawn(move || measure(&arguments)));
    let [busy, busy_alone, loss, loss_alone] = sites.map(|site| site.join().expect("a site"));
    let seconds = |name, value| [Series::new(name, "s", [value])];
    let memory =
        |name, index: usize| Series::new(name, "MiB", [busy.memory[index], loss.memory[index]]);
    let rows = [
        outage_row(
            "API outage: the BMC is busy until Pacemaker gives up",
            &busy,
            &busy_alone,
        ),
        Row::ceiling(
            "BMC recovered, to the fence's success",
            &seconds("tnr rescue", busy.reaction),
            30.0,
        ),
        outage_row(
            "API outage: both hosts lose power, and one boots",
            &loss,
            &loss_alone,
        ),
        Row::ceiling(
            &format!("DC elected, to On, with --after {RESCUE_AFTER}s"),
            &seconds("tnr rescue", loss.reaction),
            RESCUE_AFTER as f64 + 30.0,
        ),
        Row::ceiling(
            "Peak memory of tnr rescue",
            &[memory("tnr rescue", 0)],
            15.0,
        ),
        Row::ceiling(
            "Peak memory of tnr collect",
            &[memory("tnr collect", 1)],
            15.0,
        ),
    ];
    println!(
        "\n{} on {}",
        tools::tnr_binary().display(),
        usage::hardware()
    );
    report::print(&rows);
    if rows.iter().all(|row| row.met) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Runs one site, in namespaces of its own.
fn measure(arguments: &[&str]) -> Figures {
    let output = sandbox::run_inside(arguments);
    let figures = output
        .lines()
        .find_map(|line| serde_json::from_str(line).ok());
    figures.expect("a line of figures")
}

fn outage_row(title: &str, with: &Figures, without: &Figures) -> Row {
    let describe = |name: &str, figures: &Figures| match figures.outage {
        Some(seconds) => format!("{name:<28}{seconds:>8.1} s"),
        None => format!("{name:<28}still down after {} s", WATCH.as_secs()),
    };
    Row {
        title: title.into(),
        details: vec![
            describe("with tnr rescue", with),
            describe("without", without),
        ],
        met: with.outage.is_some(),
    }
}

fn busy_bmc(rig: &Rig) -> Figures {
    let start = Instant::now();
    rig.stall_fence();
    rig.b.bmc.clear_faults();
    let recovered = Instant::now();
    let fenced = watch(start, || rig.fences("success") > 0);
    finish(rig, start, fenced.map(|at| at - recovered))
}

fn power_loss(rig: &Rig) -> Figures {
    let start = Instant::now();
    rig.lose_power();
    rig.a.boot_until_elected();
    let elected = Instant::now();
    let woken = watch(start, || !rig.b.resets().is_empty());
    finish(rig, start, woken.map(|at| at - elected))
}

/// Watches the rest of an outage that began at `start`.
fn finish(rig: &Rig, start: Instant, reaction: Option<Duration>) -> Figures {
    let back = watch(start, || rig.writer.is_up());
    Figures {
        outage: back.map(|at| (at - start).as_secs_f64()),
        reaction: reaction.unwrap_or(WATCH).as_secs_f64(),
        memory: [0.0; 2],
    }
}

/// Returns when `has_happened` became true, unless [`WATCH`] was over first.
fn watch(start: Instant, has_happened: impl Fn() -> bool) -> Option<Instant> {
    while start.elapsed() < WATCH {
        if has_happened() {
            return Some(Instant::now());
        }
        thread::sleep(Duration::from_millis(500));
    }
    None
}

/// Stages the outage that the arguments name, on a new site.
fn run_site() -> Figures {
    let has = |word: &str| std::env::args().any(|it| it == word);
    let rig = Rig::without_rescue(&[]);
    if has("with") {
        rig.start_rescue_with_kubeconfig(&[]);
    }
    let mut figures = if has("busy-bmc") {
        busy_bmc(&rig)
    } else {
        power_loss(&rig)
    };
    if has("with") {
        figures.memory = ["rescue", "collect"].map(|service| {
            let status = format!("/proc/{}/status", rig.a.process_of(service));
            usage::mebibytes_in(&rig.a.run(&["cat", &status]), "VmHWM")
        });
    }
    figures
}
