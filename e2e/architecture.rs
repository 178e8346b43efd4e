//! Checks the source against the rules in `ARCHITECTURE.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The roots that `plan` and `pacemaker` may use from outside the crate. None of these does I/O,
/// except through what [`IMPURE`] names.
const PURE_ROOTS: [&str; 8] = [
    "std",
    "jiff",
    "serde",
    "serde_json",
    "thiserror",
    "anyhow",
    "roxmltree",
    "regex_automata",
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

/// A source file of the shipped binary, as words and punctuation, without comments or strings.
struct Source {
    path: PathBuf,
    /// The top-level module that it belongs to.
    module: String,
    /// How many modules deep it is: 1 for `plan/mod.rs`.
    depth: usize,
    tokens: Vec<String>,
}

impl Source {
    fn new(path: &Path, text: &str) -> Self {
        let stem = path.with_extension("");
        let mut modules = Vec::from_iter(stem.iter().map(|it| it.to_string_lossy()));
        modules.retain(|name| name != "mod");
        // Unit tests come last in a file, and may use anything.
        let shipped = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let stream = shipped
            .parse()
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let mut tokens = Vec::new();
        flatten(stream, &mut tokens);
        Self {
            path: path.into(),
            module: modules[0].to_string(),
            depth: modules.len(),
            tokens,
        }
    }

    /// The top-level modules that it names, through `crate::` or enough of `super::`.
    fn used_modules(&self) -> BTreeSet<&str> {
        let mut used = BTreeSet::new();
        let mut supers = 0;
        for (index, token) in self.tokens.iter().enumerate() {
            supers = match token.as_str() {
                "super" => supers + 1,
                ":" => supers,
                _ => 0,
            };
            let is_root = token == "crate" || (token == "super" && supers == self.depth);
            if is_root
                && let [colon, _, rest @ ..] = &self.tokens[index + 1..]
                && colon == ":"
            {
                used.extend(first_segments(rest));
            }
        }
        used.remove(self.module.as_str());
        used
    }

    fn has(&self, sequence: &[&str]) -> bool {
        self.tokens.windows(sequence.len()).any(|it| it == sequence)
    }
}

fn flatten(stream: proc_macro2::TokenStream, tokens: &mut Vec<String>) {
    use proc_macro2::{Delimiter, TokenTree};
    for tree in stream {
        match tree {
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::Brace => ("{", "}"),
                    _ => ("(", ")"),
                };
                tokens.push(open.into());
                flatten(group.stream(), tokens);
                tokens.push(close.into());
            }
            TokenTree::Literal(_) => tokens.push("literal".into()),
            // A lifetime is one word, so that `'static` is no `static`.
            other if tokens.last().is_some_and(|it| it == "'") => {
                *tokens.last_mut().unwrap() += &other.to_string()
            }
            other => tokens.push(other.to_string()),
        }
    }
}

/// The first segment of the path that these tokens begin, or of each path in a `{..}` list.
fn first_segments(tokens: &[String]) -> Vec<&str> {
    if tokens[0] != "{" {
        return vec![&tokens[0]];
    }
    let mut segments = Vec::new();
    let mut depth = 0;
    for pair in tokens.windows(2) {
        match pair[0].as_str() {
            "{" => depth += 1,
            "}" => depth -= 1,
            _ => {}
        }
        match (depth, pair[0].as_str()) {
            (0, _) => break,
            (1, "{" | ",") if pair[1] != "}" => segments.push(pair[1].as_str()),
            _ => {}
        }
    }
    segments
}

fn read(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

/// Every file under `src/`, apart from the two roots and the unit tests.
fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut paths = vec![root.clone()];
    let mut sources = Vec::new();
    while let Some(path) = paths.pop() {
        let name = path.file_name().unwrap().to_string_lossy();
        if ["tests", "tests.rs", "lib.rs", "main.rs"].contains(&&*name) {
            continue;
        } else if path.is_dir() {
            paths.extend(fs::read_dir(&path).unwrap().map(|it| it.unwrap().path()));
        } else if name.ends_with(".rs") {
            let text = fs::read_to_string(&path).unwrap();
            sources.push(Source::new(path.strip_prefix(&root).unwrap(), &text));
        }
    }
    sources
}

/// The table in `ARCHITECTURE.md`: each module, and those in the last column of its row.
fn allowed_uses() -> BTreeMap<String, BTreeSet<String>> {
    let page = read("ARCHITECTURE.md");
    let (_, section) = page.split_once("## Modules").unwrap();
    let rows = section.lines().skip_while(|it| !it.starts_with("| `"));
    let quoted = |cell: &str| Vec::from_iter(cell.split('`').skip(1).step_by(2).map(String::from));
    rows.take_while(|line| line.starts_with('|'))
        .map(|row| {
            let cells = Vec::from_iter(row.split('|'));
            (
                quoted(cells[1]).remove(0),
                quoted(cells[3]).into_iter().collect(),
            )
        })
        .collect()
}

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

#[test]
fn each_module_uses_only_what_its_row_allows() {
    let allowed = allowed_uses();
    let sources = sources();
    let modules = BTreeSet::from_iter(sources.iter().map(|source| &source.module));
    assert_eq!(
        modules,
        allowed.keys().collect(),
        "the table lists every module"
    );
    for source in &sources {
        for used in source.used_modules() {
            let path = source.path.display();
            assert!(
                allowed[&source.module].contains(used),
                "src/{path} may not use {used}"
            );
        }
    }
}

/// So the table has no cycle, and nothing but the command line can use the controller.
#[test]
fn a_module_may_use_only_those_above_it_in_the_table() {
    let page = read("ARCHITECTURE.md");
    let row_of = |module: &str| page.find(&format!("\n| `{module}` |")).expect(module);
    for (module, uses) in allowed_uses() {
        for used in uses {
            assert!(
                row_of(&used) < row_of(&module),
                "{module} comes before {used}"
            );
        }
    }
}

#[test]
fn plan_and_pacemaker_do_no_io_and_read_no_clock() {
    let mut pure = sources();
    pure.retain(|source| source.module == "plan" || source.module == "pacemaker");
    assert!(pure.len() > 20);
    for source in pure {
        assert_eq!(
            impurities(&source),
            [""; 0],
            "src/{}",
            source.path.display()
        );
    }
}

#[test]
fn observe_writes_nothing() {
    let mut observe = sources();
    observe.retain(|source| source.module == "observe");
    assert!(!observe.is_empty());
    for source in observe {
        let calls = |name: &&str| source.has(&[".", name, "("]) || source.has(&[":", name, "("]);
        let path = source.path.display();
        assert_eq!(WRITES.into_iter().find(calls), None, "src/{path}");
    }
}

#[test]
fn the_checks_find_what_they_look_for() {
    let source = |text| Source::new(Path::new("plan/guards/peer.rs"), text);
    for (text, expected) in [
        ("use crate::store::LedgerStore;", vec!["store"]),
        (
            "use crate::{api::{a, b}, bmc, plan::Hold};",
            vec!["api", "bmc"],
        ),
        ("fn f() { crate::clock::uptime(); }", vec!["clock"]),
        ("use super::super::super::observe;", vec!["observe"]),
        ("pub(crate) use super::super::time; // crate::bmc", vec![]),
    ] {
        assert_eq!(
            Vec::from_iter(source(text).used_modules()),
            expected,
            "{text}"
        );
    }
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
}
