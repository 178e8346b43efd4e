//! The calls that `tnr` makes on one kind, each with a deadline, and each list with a limit.

use std::collections::BTreeSet;
use std::fmt::Debug;

use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Error;
use super::transport::with_deadline;

const PAGE_SIZE: u32 = 500;
const MAX_PAGES: u32 = 40;

/// An [`Api`] with a deadline on every call. Its reads are never cached.
pub struct BoundedApi<K>(pub(super) Api<K>);

impl<K: Resource + Clone + Debug + DeserializeOwned> BoundedApi<K> {
    /// `None` if the object does not exist. A kind that is not served is an error.
    pub async fn get(&self, name: &str) -> Result<Option<K>, Error> {
        self.0.namespace().map_or(Ok(()), check_name)?;
        check_name(name)?;
        match with_deadline(self.0.get(name)).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn list(&self) -> Result<Vec<K>, Error> {
        self.list_map(ListParams::default(), Some).await
    }

    /// Finds out whether the kind can be listed, at the cost of one object.
    pub async fn try_list(&self) -> Result<(), Error> {
        with_deadline(self.0.list(&ListParams::default().limit(1))).await?;
        Ok(())
    }

    /// Lists the objects that the selectors in `params` match, page by page. It keeps only what `keep`
    /// returns for each, so that a long list is never in memory all at once.
    pub async fn list_map<T>(
        &self,
        params: ListParams,
        keep: impl Fn(K) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        let add = |object| items.extend(keep(object));
        self.list_pages(params, PAGE_SIZE, MAX_PAGES, add).await?;
        Ok(items)
    }

    /// Passes each listed object to `visit`, and returns the list's `resourceVersion`.
    pub(super) async fn list_pages(
        &self,
        params: ListParams,
        page_size: u32,
        max_pages: u32,
        mut visit: impl FnMut(K),
    ) -> Result<String, Error> {
        let mut params = params.limit(page_size);
        for _ in 0..max_pages {
            let page = with_deadline(self.0.list(&params)).await?;
            page.items.into_iter().for_each(&mut visit);
            params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
            if params.continue_token.is_none() {
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
        let limit = page_size * max_pages;
        Err(Error::Unusable(format!(
            "it lists more than {limit} objects"
        )))
    }

    /// Applies a merge patch. Fails with a conflict if the object has changed since `read`.
    pub async fn patch(&self, read: &K, patch: Value) -> Result<K, Error> {
        self.patch_named(&read.name_any(), if_unchanged(read, patch))
            .await
    }

    /// Applies a merge patch even if the object has changed, unless the patch has a `metadata.uid` that
    /// no longer matches. Use it only for a value that does not depend on an earlier read.
    pub async fn patch_named(&self, name: &str, patch: Value) -> Result<K, Error> {
        let params = PatchParams::default();
        with_deadline(self.0.patch(name, &params, &Patch::Merge(patch))).await
    }

    /// Has the server check a merge patch, with its admission control, and store nothing.
    pub async fn dry_run_patch(&self, name: &str, patch: Value) -> Result<(), Error> {
        let params = PatchParams::default().dry_run();
        with_deadline(self.0.patch(name, &params, &Patch::Merge(patch))).await?;
        Ok(())
    }

    /// Merges into the status. Fails with a conflict if the object has changed since `read`.
    pub async fn patch_status(&self, read: &K, status: Value) -> Result<K, Error> {
        let patch = Patch::Merge(if_unchanged(read, json!({"status": status})));
        let params = PatchParams::default();
        with_deadline(self.0.patch_status(&read.name_any(), &params, &patch)).await
    }

    /// Deletes the object. Fails with a conflict if it has changed since `read`.
    pub async fn delete(&self, read: &K) -> Result<(), Error> {
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: read.uid(),
            resource_version: read.resource_version(),
        });
        with_deadline(self.0.delete(&read.name_any(), &params)).await?;
        Ok(())
    }
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Serialize> BoundedApi<K> {
    pub async fn create(&self, object: &K) -> Result<K, Error> {
        with_deadline(self.0.create(&PostParams::default(), object)).await
    }

    /// Has the server check a new object, with its admission control, and store nothing.
    pub async fn dry_run_create(&self, object: &K) -> Result<K, Error> {
        let params = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        with_deadline(self.0.create(&params, object)).await
    }

    /// Replaces the object. Fails with a conflict if it has changed since `object` was read.
    pub async fn replace(&self, object: &K) -> Result<K, Error> {
        let params = PostParams::default();
        with_deadline(self.0.replace(&object.name_any(), &params, object)).await
    }

    /// Replaces the status. Fails with a conflict if the object has changed since `object` was read.
    pub async fn replace_status(&self, object: &K) -> Result<K, Error> {
        let params = PostParams::default();
        with_deadline(self.0.replace_status(&object.name_any(), &params, object)).await
    }
}

fn if_unchanged(read: &impl Resource, mut patch: Value) -> Value {
    patch["metadata"]["resourceVersion"] = json!(read.resource_version());
    patch
}

/// Whether a text could be the name of an object.
pub fn is_object_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    name.len() <= 253 && starts_well && name.chars().all(is_allowed)
}

/// Fails unless `name` is a valid object name. Some names come from annotations, and the API server
/// decodes an escaped slash, so a name with a slash would address another object.
pub(super) fn check_name(name: &str) -> Result<(), Error> {
    if is_object_name(name) {
        return Ok(());
    }
    Err(Error::BadName(name.into()))
}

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

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;

    use super::*;

    /// The client answers every request with an error, so `BadName` shows that none was made.
    #[tokio::test]
    async fn a_name_cannot_leave_its_collection() {
        let refuse =
            |_| async { Err::<http::Response<kube::client::Body>, _>("a request was made") };
        let client = kube::Client::new(tower::service_fn(refuse), "default");
        let get = async |namespace: &str, name: &str| {
            let api = BoundedApi::<Secret>(Api::namespaced(client.clone(), namespace));
            api.get(name).await.unwrap_err()
        };
        assert!(matches!(
            get("a", "a.example.com").await,
            Error::Unreachable(_)
        ));
        for name in ["", "..", "a/../../secrets", "a?watch=1", "a%2Fb", "a b"] {
            assert!(matches!(get("a", name).await, Error::BadName(_)), "{name}");
            assert!(matches!(get(name, "a").await, Error::BadName(_)), "{name}");
        }
    }
}
