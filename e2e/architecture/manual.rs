//! The manual stays short, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

const MAX_WORDS: usize = 15_000;
const MAX_WORDS_OF_OPERATIONS: usize = 1500;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages_in(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(root().join(folder)).unwrap();
    let files = entries.map(|it| it.unwrap().path());
    files
        .filter(|it| it.extension().is_some_and(|it| it == "md"))
        .collect()
}

/// As `wc -w` counts them, so with the commands and the tables' bars.
fn words(page: &Path) -> usize {
    fs::read_to_string(page).unwrap().split_whitespace().count()
}

/// The anchor that GitHub gives each heading.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let headings = text.lines().filter(|it| it.starts_with('#'));
    let anchor = |heading: &str| {
        let kept = heading
            .chars()
            .filter(|it| it.is_alphanumeric() || " -_".contains(*it));
        kept.collect::<String>().trim().replace(' ', "-")
    };
    headings.map(anchor).collect()
}

#[test]
fn the_users_pages_stay_within_their_words() {
    let pages = pages_in("docs")
        .into_iter()
        .chain([root().join("README.md")]);
    let all: usize = pages.map(|it| words(&it)).sum();
    assert!(all <= MAX_WORDS, "{all} words");
    let operations = words(&root().join("docs/operations.md"));
    assert!(operations <= MAX_WORDS_OF_OPERATIONS, "{operations} words");
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let (mut checked, mut broken) = (0, Vec::new());
    for page in ["", "docs", "docs/development"].map(pages_in).concat() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|it| it.split(')').next());
        for link in links.filter(|it| !it.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).contains(&anchor.into()))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > 100 && broken.is_empty(), "{broken:#?}");
}
