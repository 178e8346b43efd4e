//! Gets to the end of a collection without reading all of its pages.

use url::form_urlencoded::parse;

/// The link to the last `pages` pages of a collection with `count` members, given the link to its next
/// page. `None` if that is among them, or does not say where in the collection it leads.
pub(super) fn skip_to_end(
    next: &str,
    count: Option<u64>,
    page_size: u64,
    pages: u64,
) -> Option<String> {
    let (path, query) = next.split_once('?')?;
    let pages_before = count?.checked_sub(1)?.checked_div(page_size)?;
    let wanted = pages_before.checked_sub(pages - 1)? * page_size;
    let mut parameters = Vec::from_iter(query.split('&').map(String::from));
    let (parameter, skipped) = parameters.iter_mut().find_map(|parameter| {
        let (name, value) = parse(parameter.as_bytes()).next()?;
        let skipped: u64 = value.parse().ok().filter(|_| name == "$skip")?;
        Some((parameter, skipped))
    })?;
    *parameter = format!("$skip={wanted}");
    (skipped < wanted).then(|| format!("{path}?{}", parameters.join("&")))
}

#[cfg(test)]
mod tests {
    use super::skip_to_end;

    #[test]
    fn a_long_collection_is_skipped_only_where_its_links_say_how() {
        let skip = |next, count| skip_to_end(next, count, 50, 2);
        let far = Some(4096);
        assert_eq!(skip("/l?$skip=50", far).unwrap(), "/l?$skip=4000");
        assert_eq!(skip("/l?a=1&%24skip=50", far).unwrap(), "/l?a=1&$skip=4000");
        assert_eq!(skip("/l?$skip=50", Some(200)).unwrap(), "/l?$skip=100");
        assert_eq!(skip("/l?$skip=4000", far), None);
        assert_eq!(skip("/l?page=2", far), None);
        for count in [None, Some(0), Some(50), Some(150)] {
            assert_eq!(skip("/l?$skip=50", count), None);
        }
        assert_eq!(skip_to_end("/l?$skip=50", far, 0, 2), None);
    }
}
