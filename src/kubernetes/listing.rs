//! Lists a kind in as many namespaces as our account is allowed to.

use std::collections::BTreeSet;
use std::fmt::Debug;

use kube::Resource;
use serde::de::DeserializeOwned;

use super::{BoundedApi, Error};

/// The objects of one kind that we could list, and which namespaces are missing from the list.
pub struct Listing<K> {
    pub items: Vec<K>,
    /// Whether we were allowed to list across all namespaces.
    pub all_namespaces: bool,
    /// The namespaces that were tried and forbidden.
    pub unlisted: Vec<String>,
}

impl<K: Resource + Clone + Debug + DeserializeOwned> Listing<K> {
    /// Lists a kind across all namespaces. If that is forbidden, tries each of `namespaces` instead.
    pub async fn read(
        api: impl Fn(Option<&str>) -> BoundedApi<K>,
        namespaces: &BTreeSet<String>,
    ) -> Result<Self, Error> {
        let mut listing = Self {
            items: Vec::new(),
            all_namespaces: true,
            unlisted: Vec::new(),
        };
        match api(None).list().await {
            Err(error) if error.is_forbidden() => listing.all_namespaces = false,
            items => listing.items = items?,
        }
        if !listing.all_namespaces {
            for namespace in namespaces {
                match api(Some(namespace)).list().await {
                    Err(error) if error.is_forbidden() => listing.unlisted.push(namespace.clone()),
                    items => listing.items.extend(items?),
                }
            }
        }
        Ok(listing)
    }
}
