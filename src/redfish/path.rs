//! Compares the paths of Redfish resources, and keeps a proxy's prefix on them.

use percent_encoding::percent_decode_str;
use url::Url;

/// Gives all the ways to write a path one spelling: lower case, decoded, and with no origin, query,
/// dot segment, or final or doubled slash. It is for comparing, not for requests.
pub fn canonical_path(path: &str) -> String {
    let url = Url::parse(path).ok();
    let path = url.as_ref().map_or(path, Url::path);
    let path = decode(path.split(['?', '#']).next().unwrap_or_default());
    let mut kept = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    kept.iter().flat_map(|segment| ["/", segment]).collect()
}

/// The canonical path of a system, without its chassis if it lies below one.
pub fn without_chassis(path: &str) -> String {
    let path = canonical_path(path);
    match Vec::from_iter(path.rsplitn(5, '/'))[..] {
        [id, "systems", _, "chassis", root] => format!("{root}/systems/{id}"),
        _ => path,
    }
}

/// Splits a path before its `/redfish`, into a proxy's prefix and the BMC's own path. `None` if it
/// has no such segment.
pub(super) fn split_prefix(path: &str) -> Option<(&str, &str)> {
    let starts = || path.rmatch_indices('/').map(|(start, _)| start);
    let begins_with = |start: usize, base| is_within(&path[start..], base);
    // The prefix may have a segment of that name too.
    let start = starts()
        .find(|start| begins_with(*start, "/redfish/v1"))
        .or_else(|| starts().find(|start| begins_with(*start, "/redfish")))?;
    Some((path[..start].trim_end_matches('/'), &path[start..]))
}

/// Puts `prefix` before `path`, unless it is there already.
pub(super) fn with_prefix(prefix: &str, path: &str) -> String {
    let is_bare = matches!(split_prefix(path), Some(("", _)));
    if !is_bare && is_within(path, prefix) {
        path.into()
    } else {
        format!("{prefix}{path}")
    }
}

/// Whether `path` is `base` or lies below it. An encoded slash does not end a segment.
pub(super) fn is_within(path: &str, base: &str) -> bool {
    let mut rest = segments(path);
    segments(base).all(|segment| rest.next() == Some(segment))
}

/// Whether a path has a `..` that URL parsing leaves alone but some servers act on, as in `..%2F`,
/// `..;` or `%252E%252E`.
pub(super) fn hides_parent_segment(path: &str) -> bool {
    let decoded = decode(&decode(path));
    decoded.split(['/', '\\', ';']).any(|part| part == "..")
}

fn segments(path: &str) -> impl Iterator<Item = String> {
    path.split('/').filter(|s| !s.is_empty()).map(decode)
}

/// Undoes percent-encoding and letter case.
fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_path_is_one() {
        for spelling in [
            "/redfish/v1/Systems/a.1/",
            "//redfish//v1/SYSTEMS/A.1",
            "redfish/v1/Systems/%61%2E1?$select=Id#/x",
            "https://bmc:8443/redfish/v1/Systems/b/../a.1",
        ] {
            assert_eq!(canonical_path(spelling), "/redfish/v1/systems/a.1");
        }
        assert_eq!(canonical_path("/"), canonical_path(""));
    }

    #[test]
    fn a_prefix_is_added_once() {
        for (prefix, path, expected) in [
            ("", "/redfish/v1/", "/redfish/v1/"),
            ("", "/b/redfish/v1", "/b/redfish/v1"),
            ("/b", "/redfish/v1/", "/b/redfish/v1/"),
            ("/b", "/b/redfish/v1", "/b/redfish/v1"),
            ("/b", "/b2/redfish/v1", "/b/b2/redfish/v1"),
            ("/b", "/page", "/b/page"),
            ("/b", "/b/page", "/b/page"),
            ("/redfish", "/redfish/v1", "/redfish/redfish/v1"),
            ("/redfish", "/redfish/redfish/v1", "/redfish/redfish/v1"),
        ] {
            assert_eq!(with_prefix(prefix, path), expected);
        }
    }

    #[test]
    fn only_whole_segments_are_within() {
        for (path, expected) in [
            ("/Systems/1", true),
            ("/systems//%31/Actions/Reset/", true),
            ("/Systems/10/Actions/Reset", false),
            ("/Systems/1%2F2/Actions/Reset", false),
            ("/Systems", false),
        ] {
            assert_eq!(is_within(path, "/Systems/1/"), expected, "{path}");
        }
    }
}
