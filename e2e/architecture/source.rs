//! The shipped source as words and punctuation, and which module uses which.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

/// The path of a module or an item from the crate's root, such as `["plan", "guards"]`.
pub type Name = Vec<String>;

/// One file, without its comments, strings and unit tests.
pub struct Source {
    pub module: Name,
    tokens: Vec<String>,
}

/// Every file of the crate, by module.
pub struct Tree(pub BTreeMap<Name, Source>);

impl Source {
    /// `path` is the file's path below `src/`.
    pub fn new(path: &str, text: &str) -> Self {
        let mut module = Vec::from_iter(path.trim_end_matches(".rs").split('/').map(String::from));
        module.retain(|name| name != "mod");
        // Unit tests come last in a file, and may use anything.
        let shipped = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let stream = shipped
            .parse()
            .unwrap_or_else(|error| panic!("{path}: {error}"));
        let mut tokens = Vec::new();
        flatten(stream, &mut tokens);
        Self { module, tokens }
    }

    pub fn has(&self, sequence: &[&str]) -> bool {
        self.tokens.windows(sequence.len()).any(|it| it == sequence)
    }

    /// The words that come just before this sequence, wherever it occurs.
    pub fn words_before(&self, sequence: &[&str]) -> Vec<&str> {
        let places = self.tokens.windows(sequence.len() + 1);
        let found = places.filter(|it| it[1..] == *sequence);
        found.map(|it| it[0].as_str()).collect()
    }

    /// Each path that is imported, or that begins with `crate` or `super`, from the crate's root.
    fn paths(&self, tree: &Tree) -> Vec<Name> {
        let mut paths = Vec::new();
        for (index, token) in self.tokens.iter().enumerate().skip(1) {
            let before = &self.tokens[index - 1];
            let is_child = || {
                tree.0
                    .contains_key(&[&self.module[..], std::slice::from_ref(token)].concat())
            };
            let is_start = match token.as_str() {
                "crate" | "super" => !self.tokens[..index].ends_with(&[":".into(), ":".into()]),
                _ => before == "use" && (token == "self" || is_child()),
            };
            // In `pub(in crate::plan)` and `pub(super)`, nothing is used.
            if is_start && before != "in" && self.tokens[index + 1] == ":" {
                read_paths(&self.tokens[index..], self.module.clone(), &mut paths);
            }
        }
        paths
    }
}

/// Reads the path or the `{..}` list that these tokens begin with. Returns how many tokens that took.
fn read_paths(tokens: &[String], mut path: Name, paths: &mut Vec<Name>) -> usize {
    let mut index = 0;
    loop {
        match tokens[index].as_str() {
            "{" => {
                index += 1;
                while tokens[index] != "}" {
                    index += read_paths(&tokens[index..], path.clone(), paths);
                    while tokens[index] != "," && tokens[index] != "}" {
                        index += 1;
                    }
                    index += usize::from(tokens[index] == ",");
                }
                return index + 1;
            }
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" => {}
            segment => path.push(segment.into()),
        }
        if tokens.get(index + 1).is_none_or(|it| it != ":") {
            paths.push(path);
            return index + 1;
        }
        index += 3;
    }
}

impl Tree {
    pub fn of(files: &[(&str, &str)]) -> Self {
        let sources = files.iter().map(|(path, text)| Source::new(path, text));
        Self(sources.map(|it| (it.module.clone(), it)).collect())
    }

    /// Every file under `src/`, apart from the two roots and the unit tests.
    pub fn shipped() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let mut paths = vec![root.clone()];
        let mut tree = Self::of(&[]);
        while let Some(path) = paths.pop() {
            let name = path.file_name().unwrap().to_string_lossy();
            if ["tests", "tests.rs", "lib.rs", "main.rs"].contains(&&*name) {
                continue;
            } else if path.is_dir() {
                paths.extend(fs::read_dir(&path).unwrap().map(|it| it.unwrap().path()));
            } else if name.ends_with(".rs") {
                let below_root = path.strip_prefix(&root).unwrap().to_string_lossy();
                let source = Source::new(&below_root, &fs::read_to_string(&path).unwrap());
                tree.0.insert(source.module.clone(), source);
            }
        }
        tree
    }

    /// Each pair of a file and another file that it uses. A use of a re-export counts as one of the
    /// file that defines the item.
    pub fn uses(&self) -> BTreeSet<(Name, Name)> {
        let paths = BTreeMap::from_iter(self.0.iter().map(|(name, it)| (name, it.paths(self))));
        let mut uses = BTreeSet::new();
        for (&module, used) in &paths {
            let homes = used.iter().map(|path| self.home_of(path, &paths));
            uses.extend(
                homes
                    .filter(|it| it != module)
                    .map(|it| (module.clone(), it)),
            );
        }
        uses
    }

    /// The file that defines what this path names.
    fn home_of(&self, path: &[String], paths: &BTreeMap<&Name, Vec<Name>>) -> Name {
        let mut depths = (1..=path.len()).rev();
        let depth = depths.find(|depth| self.0.contains_key(&path[..*depth]));
        let depth = depth.unwrap_or_else(|| panic!("{} is in no module", path.join("::")));
        let module = path[..depth].to_vec();
        let Some(item) = path.get(depth).filter(|it| *it != "*") else {
            return module;
        };
        if self.defines(&module, item) {
            return module;
        }
        let imports = &paths[&module];
        let by_name = imports.iter().find(|it| it.last() == Some(item)).cloned();
        let by_glob = || {
            let glob = imports
                .iter()
                .find_map(|it| it.strip_suffix(&["*".to_owned()]))?;
            Some([glob, std::slice::from_ref(item)].concat())
        };
        match by_name.or_else(by_glob) {
            Some(further) if further != path => self.home_of(&further, paths),
            _ => module,
        }
    }

    fn defines(&self, module: &Name, item: &str) -> bool {
        let keywords = ["fn", "struct", "enum", "trait", "type", "const", "static"];
        keywords.iter().any(|it| self.0[module].has(&[it, item]))
    }

    /// The shortest circle of uses through each entry of a folder that is in one. An entry is a file or
    /// a whole subfolder. A file may use what its own folder's `mod.rs` defines.
    pub fn cycles(&self) -> Vec<String> {
        let mut next = BTreeMap::<Name, BTreeSet<Name>>::new();
        for (user, used) in self.uses() {
            if let Some(depth) = user.iter().zip(&used).position(|(a, b)| a != b) {
                let [user, used] = [user, used].map(|it| it[..=depth].to_vec());
                next.entry(user).or_default().insert(used);
            }
        }
        let cycle_through = |start: &Name| {
            let mut seen = BTreeSet::new();
            let mut routes = VecDeque::from([vec![start]]);
            while let Some(route) = routes.pop_front() {
                for step in next.get(route[route.len() - 1]).into_iter().flatten() {
                    if step == start {
                        return Some(
                            Vec::from_iter(route.iter().map(|it| it.join("/"))).join(" > "),
                        );
                    } else if seen.insert(step) {
                        routes.push_back([&route[..], &[step]].concat());
                    }
                }
            }
            None
        };
        next.keys().filter_map(cycle_through).collect()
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
