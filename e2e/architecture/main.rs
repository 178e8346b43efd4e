//! Checks the source against the rules in `ARCHITECTURE.md`.

mod manual;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use source::{Name, Source, Tree};

/// The roots that `plan` and `pacemaker` may use from outside the crate. None of these does I/O,
/// except through what [`IMPURE`] names.
const PURE_ROOTS: [&str; 11] = [
    "std",
    "serde_with",
    "derive_more",
    "jiff",
    "serde",
    "serde_json",
    "thiserror",
    "anyhow",
    "roxmltree",
    "regex_automata",
    "aws_lc_rs",
];

/// What a pure module may not mention: I/O, clocks, threads, and state that outlives a call.
const IMPURE: [&str; 27] = [
    "async",
    "await",
    "fs",
    "io",
    "env",
    "process",
    "thread",
    "os",
    "sync",
    "static",
    "thread_local",
    "TcpStream",
    "TcpListener",
    "UdpSocket",
    "ToSocketAddrs",
    "Instant",
    "SystemTime",
    "Zoned",
    "elapsed",
    "print",
    "println",
    "eprint",
    "eprintln",
    "dbg",
    "HashMap",
    "HashSet",
    "RandomState",
];

/// The functions that write to an API server.
const WRITES: [&str; 12] = [
    "create",
    "patch",
    "patch_named",
    "patch_status",
    "replace_status",
    "delete",
    "write",
    "update",
    "add",
    "remove",
    "unpause",
    "change_machine",
];

/// What a source does that a pure module may not.
fn impurities(source: &Source) -> Vec<String> {
    let is_impure = |word: &&str| match *word {
        // These are ordinary words too, and matter only as parts of `std`.
        "sync" | "process" | "os" => source.has(&[word, ":", ":"]),
        _ => source.has(&[word]),
    };
    let mut found = Vec::from_iter(IMPURE.into_iter().filter(is_impure).map(String::from));
    if source.has(&[":", ":", "now"]) {
        found.push("now".into());
    }
    let manifest = read("Cargo.toml");
    let (_, dependencies) = manifest.split_once("[dependencies]\n").unwrap();
    for line in dependencies.lines().take_while(|line| !line.is_empty()) {
        let name = line.split(' ').next().unwrap().replace('-', "_");
        if !PURE_ROOTS.contains(&&*name) && source.has(&[&name, ":", ":"]) {
            found.push(name);
        }
    }
    found
}

fn read(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

/// The table in `ARCHITECTURE.md`: each module, with those that it may use and all that those may.
fn allowed_uses() -> BTreeMap<Name, BTreeSet<Name>> {
    let page = read("ARCHITECTURE.md");
    let (_, section) = page.split_once("## Modules").unwrap();
    let rows = section.lines().skip_while(|it| !it.starts_with("| `"));
    let quoted = |cell: &str| {
        let names = cell.split('`').skip(1).step_by(2);
        Vec::from_iter(names.map(|it| Vec::from_iter(it.split('/').map(String::from))))
    };
    let mut table = BTreeMap::<Name, BTreeSet<Name>>::new();
    for row in rows.take_while(|line| line.starts_with('|')) {
        let cells = Vec::from_iter(row.split('|'));
        // The modules of one row may use each other. The test for cycles keeps that one way.
        let mut allowed = BTreeSet::from_iter(quoted(cells[1]));
        for used in quoted(cells[3]) {
            assert!(table.contains_key(&used), "{used:?} must come before {row}");
            // A folder stands for its subfolders too.
            for (_, further) in table.iter().filter(|(it, _)| it.starts_with(&used)) {
                allowed.extend(further.iter().cloned());
            }
        }
        for module in quoted(cells[1]) {
            table.insert(module, allowed.clone());
        }
    }
    table
}

/// How a file reads the time, other than through `clock`.
fn time_readers(source: &Source) -> Vec<&str> {
    let mut found = source.words_before(&[":", ":", "now"]);
    found.retain(|it| *it != "clock");
    found.extend(source.words_before(&[".", "elapsed"]));
    found.extend(source.words_before(&[":", ":", "elapsed"]));
    found
}

#[test]
fn each_module_uses_only_what_its_row_allows() {
    let allowed = allowed_uses();
    let tree = Tree::shipped();
    let row_of = |module: &Name| {
        let mut rows = allowed.keys().rev();
        let row = rows.find(|row| module.starts_with(row));
        row.unwrap_or_else(|| panic!("the table has no row for {module:?}"))
    };
    for row in allowed.keys() {
        assert!(tree.0.contains_key(row), "there is no module {row:?}");
    }
    for module in tree.0.keys() {
        let needs_own_row = module.len() == 2 && ["plan", "controller"].contains(&&*module[0]);
        assert!(
            row_of(module) == module || !needs_own_row,
            "the table has no row for {module:?}"
        );
    }
    let mut forbidden = Vec::new();
    for (user, used) in tree.uses() {
        let (own_row, row) = (row_of(&user), row_of(&used));
        if !(row.starts_with(own_row) || allowed[own_row].contains(row)) {
            forbidden.push(format!("{} uses {}", user.join("/"), used.join("/")));
        }
    }
    assert_eq!(forbidden, [""; 0]);
}

#[test]
fn there_is_no_cycle_at_any_depth() {
    assert_eq!(Tree::shipped().cycles(), [""; 0]);
}

#[test]
fn only_bmc_names_redfish() {
    let mut naming = Tree::shipped().0;
    naming.retain(|module, source| module[0] != "redfish" && source.has(&["redfish"]));
    let modules = BTreeSet::from_iter(naming.keys().map(|it| it[0].as_str()));
    assert_eq!(Vec::from_iter(modules), ["bmc"]);
}

#[test]
fn only_the_clock_reads_the_time() {
    let tree = Tree::shipped();
    let readers = tree.0.values().filter(|it| !time_readers(it).is_empty());
    assert_eq!(
        Vec::from_iter(readers.map(|it| it.module.join("/"))),
        ["clock"]
    );
}

#[test]
fn plan_and_pacemaker_do_no_io() {
    let mut pure = Tree::shipped().0;
    pure.retain(|module, _| module[0] == "plan" || module[0] == "pacemaker");
    assert!(pure.len() > 20);
    for (module, source) in pure {
        assert_eq!(impurities(&source), [""; 0], "{module:?}");
    }
}

#[test]
fn observe_writes_nothing() {
    let mut observe = Tree::shipped().0;
    observe.retain(|module, _| module[0] == "observe");
    assert!(!observe.is_empty());
    for (module, source) in observe {
        let calls = |name: &&str| source.has(&[".", name, "("]) || source.has(&[":", name, "("]);
        assert_eq!(WRITES.into_iter().find(calls), None, "{module:?}");
    }
}

/// A small crate, in which `plan/guards/peer.rs` has this text.
fn tree_with(peer: &str) -> Tree {
    Tree::of(&[
        ("clock.rs", "pub fn now() {}"),
        (
            "plan/mod.rs",
            "pub use facts::*; pub use step::Step; pub struct Own;",
        ),
        ("plan/facts/mod.rs", "pub use self::time::{Moment, Uptime};"),
        (
            "plan/facts/time.rs",
            "pub struct Moment; pub type Uptime = u8;",
        ),
        ("plan/step.rs", "use super::guards::Hold; pub enum Step {}"),
        ("plan/guards/mod.rs", "pub use hold::Hold;"),
        ("plan/guards/hold.rs", "use super::peer; pub struct Hold;"),
        ("plan/guards/peer.rs", peer),
    ])
}

#[test]
fn uses_are_followed_through_re_exports() {
    for (text, expected) in [
        ("use crate::plan::Moment;", vec!["plan/facts/time"]),
        (
            "use crate::{clock, plan::{Own as A, facts::{self}}};",
            vec!["clock", "plan", "plan/facts"],
        ),
        (
            "fn f(x: super::super::super::clock::Instant) {}",
            vec!["clock"],
        ),
        (
            "pub(in crate::plan) fn f() {} pub(super) fn g() {} // crate::clock",
            vec![],
        ),
    ] {
        let uses = tree_with(text).uses().into_iter();
        let of_peer = uses.filter(|(user, _)| user.join("/") == "plan/guards/peer");
        assert_eq!(
            Vec::from_iter(of_peer.map(|it| it.1.join("/"))),
            expected,
            "{text}"
        );
    }
}

#[test]
fn cycles_are_found_among_files_and_among_folders() {
    for (text, expected) in [
        ("use crate::plan::{Moment, Own};", None),
        (
            "use super::Hold;",
            Some("plan/guards/hold > plan/guards/peer"),
        ),
        ("use crate::plan::Step;", Some("plan/guards > plan/step")),
    ] {
        assert_eq!(
            tree_with(text).cycles().first().map(String::as_str),
            expected,
            "{text}"
        );
    }
}

#[test]
fn impurities_and_readers_of_time_are_found() {
    let source = |text| Source::new("plan/guards/peer.rs", text);
    for (text, expected) in [
        ("fn f() { Timestamp::now(); }", vec!["now"]),
        ("use std::time::Instant;", vec!["Instant"]),
        ("use std::{fs, sync::Mutex};", vec!["fs", "sync"]),
        (
            "fn f() { fastrand::f64(); tracing::info!(); }",
            vec!["fastrand", "tracing"],
        ),
        ("fn f(now: &'static str) { \"std::fs\"; }", vec![]),
    ] {
        assert_eq!(impurities(&source(text)), expected, "{text}");
    }
    let text = "fn f() { clock::now(); lazy(Instant::now); SystemTime::now(); began.elapsed(); }";
    assert_eq!(
        time_readers(&source(text)),
        ["Instant", "SystemTime", "began"]
    );
}
