//! Helpers for the XML that Pacemaker's tools print.

use anyhow::{Context, Result, anyhow};
use roxmltree::{Document, Node as Element};

/// Parses a document. The error gives only a position, because the parser's own message can quote the
/// text, which may hold a password.
pub fn parse_document(xml: &str) -> Result<Document<'_>> {
    Document::parse(xml.trim_start()).map_err(|error| anyhow!("it is not XML (at {})", error.pos()))
}

/// Reads a boolean in any of Pacemaker's spellings.
pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "y" | "1" => Some(true),
        "false" | "off" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}

pub fn children<'a, 'x>(
    parent: Element<'a, 'x>,
    tag: &'static str,
) -> impl Iterator<Item = Element<'a, 'x>> {
    parent.children().filter(move |e| e.has_tag_name(tag))
}

pub fn child<'a, 'x>(parent: Element<'a, 'x>, tag: &'static str) -> Result<Element<'a, 'x>> {
    let found = children(parent, tag).next();
    found.with_context(|| format!("it has no <{tag}>"))
}
