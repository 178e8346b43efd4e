//! Other projects' kinds, at whichever version is served just now.

use std::collections::HashMap;
use std::sync::Mutex;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};

use super::resource::segment;
use super::{Error, Foreign, Kind, Kube, Resource};
use crate::sync::Locked;

const MOST_VERSIONS: usize = 16;

/// Only kinds that exist are remembered, so a CRD that appears later is found.
#[derive(Default)]
pub struct ServedKinds(Mutex<HashMap<String, Resource>>);

/// An object, and where to write it back.
pub struct Served {
    pub resource: Resource,
    pub object: Foreign,
}

impl Kube {
    pub async fn get_served(
        &self,
        kind: Kind<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Served>, Error> {
        let remembered = self.served.0.locked().get(&key(kind)).cloned();
        if let Some(resource) = remembered {
            match self.get(&resource, namespace, name).await {
                Err(Error::NotServed) => {}
                found => return Ok(found?.map(|object| Served { resource, object })),
            }
        }
        let resource = self.discover(kind).await?;
        Ok(self
            .get(&resource, namespace, name)
            .await?
            .map(|object| Served { resource, object }))
    }

    pub async fn served_plurals(&self, api_version: &'static str) -> Result<Vec<String>, Error> {
        let list: APIResourceList = self.get_path(format!("/apis/{api_version}")).await?;
        Ok(list
            .resources
            .into_iter()
            .map(|resource| resource.name)
            .collect())
    }

    /// The most preferred version that serves the kind.
    pub async fn discover(&self, kind: Kind<'_>) -> Result<Resource, Error> {
        let group: APIGroup = self
            .get_path(format!("/apis/{}", segment(kind.group)?))
            .await?;
        for version in group.versions.into_iter().take(MOST_VERSIONS) {
            let api_version = format!("{}/{}", kind.group, segment(&version.version)?);
            let list: APIResourceList = self.get_path(format!("/apis/{api_version}")).await?;
            if let Some(found) = list
                .resources
                .iter()
                .find(|found| found.kind == kind.kind && !found.name.contains('/'))
            {
                let resource = Resource {
                    api_version: api_version.into(),
                    plural: segment(&found.name)?.to_owned().into(),
                };
                self.served.0.locked().insert(key(kind), resource.clone());
                return Ok(resource);
            }
        }
        Err(Error::NotServed)
    }
}

fn key(kind: Kind) -> String {
    format!("{}.{}", kind.kind, kind.group)
}
