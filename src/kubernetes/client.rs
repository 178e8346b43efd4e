//! One API server, and the versions at which it serves other projects' kinds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Resource};
use parking_lot::Mutex;

use super::bounded::check_name;
use super::foreign::Fields;
use super::transport::{self, Network, with_deadline};
use super::{BoundedApi, Error, ForeignObject, GroupKind};

const MAX_VERSIONS: usize = 16;
const KEEP_IDLE: Duration = Duration::from_secs(90);
/// Long enough for the reconciles and the driver of one attempt to share a connection to its site, and
/// so short that a thousand waiting sites hold none.
const KEEP_IDLE_AT_SITE: Duration = Duration::from_secs(3);

/// The kinds that discovery has found, by group and kind. A failed search is not remembered, so
/// that we notice a CRD that is installed later.
type ServedKinds = Arc<Mutex<HashMap<(String, String), ApiResource>>>;

/// A client of one API server.
#[derive(Clone)]
pub struct KubeClient {
    pub inner: kube::Client,
    served: ServedKinds,
    network: Network,
}

impl KubeClient {
    /// Creates a client without contacting the server.
    pub fn new(config: &kube::Config, network: Network) -> Result<Self, kube::Error> {
        Self::open(config, network, KEEP_IDLE)
    }

    /// A client of a remote site's server, on the same network.
    pub fn of_site(&self, config: &kube::Config) -> Result<Self, kube::Error> {
        Self::open(config, self.network.clone(), KEEP_IDLE_AT_SITE)
    }

    fn open(config: &kube::Config, network: Network, keep_idle: Duration) -> kube::Result<Self> {
        Ok(Self {
            inner: transport::open(config, &network, keep_idle)?,
            served: ServedKinds::default(),
            network,
        })
    }

    /// A cluster-scoped kind, or a namespaced one in all namespaces.
    pub fn all<K: Resource<DynamicType = ()>>(&self) -> BoundedApi<K> {
        BoundedApi(Api::all(self.inner.clone()))
    }

    pub fn namespaced<K>(&self, namespace: &str) -> BoundedApi<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        BoundedApi(Api::namespaced(self.inner.clone(), namespace))
    }

    /// A namespaced kind, in one namespace or in all.
    pub fn scoped<K>(&self, namespace: Option<&str>) -> BoundedApi<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        namespace.map_or_else(|| self.all(), |namespace| self.namespaced(namespace))
    }

    /// A cluster-scoped kind whose objects are read and written whole, as JSON.
    pub fn dynamic(&self, resource: &ApiResource) -> BoundedApi<DynamicObject> {
        BoundedApi(Api::all_with(self.inner.clone(), resource))
    }

    /// A discovered kind, in one namespace or in the whole cluster.
    pub fn foreign<Spec, Status>(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
    ) -> BoundedApi<ForeignObject<Spec, Status>> {
        let client = self.inner.clone();
        BoundedApi(match namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, resource),
            None => Api::all_with(client, resource),
        })
    }

    /// The API for writing an object back, at the API version at which it was read.
    pub fn api_of<Spec, Status>(
        &self,
        object: &ForeignObject<Spec, Status>,
    ) -> BoundedApi<ForeignObject<Spec, Status>> {
        let (group, version) = object.api_version.split_once('/').unwrap_or_default();
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &object.kind));
        self.foreign(&resource, object.metadata.namespace.as_deref())
    }

    /// Reads another project's object, at whichever version is served just now.
    pub async fn get_foreign<Spec: Fields, Status: Fields>(
        &self,
        kind: GroupKind<'_>,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<ForeignObject<Spec, Status>>, Error> {
        let remembered = self.served.lock().get(&key(kind)).cloned();
        if let Some(resource) = remembered {
            match self.foreign(&resource, namespace).get(name).await {
                Err(Error::NotServed) => {}
                found => return found,
            }
        }
        let resource = self.discover(kind).await?;
        self.foreign(&resource, namespace).get(name).await
    }

    /// Lists another project's kind, and keeps what `keep` returns for each object.
    pub async fn list_foreign<Spec: Fields, Status: Fields, T>(
        &self,
        kind: GroupKind<'_>,
        namespace: Option<&str>,
        keep: impl Fn(ForeignObject<Spec, Status>) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let api = self.foreign(&self.discover(kind).await?, namespace);
        api.list_map(Default::default(), keep).await
    }

    /// Finds the most preferred version that serves a kind.
    ///
    /// We do not use kube's `discovery::group`, which looks in the list of all groups. That list can be
    /// incomplete while a server starts, and our callers rely on `NotServed` being certain.
    pub async fn discover(&self, kind: GroupKind<'_>) -> Result<ApiResource, Error> {
        check_name(kind.group)?;
        let request = http::Request::get(format!("/apis/{}", kind.group)).body(Vec::new());
        let request = request.map_err(kube::Error::HttpError)?;
        let group: APIGroup = with_deadline(self.inner.request(request)).await?;
        for version in group.versions.iter().take(MAX_VERSIONS) {
            let gvk = GroupVersionKind::gvk(kind.group, &version.version, kind.kind);
            let mut resources = self.resources(&gvk.api_version()).await?.resources;
            resources.retain(|it| it.kind == kind.kind && !it.name.contains('/'));
            if let Some(found) = resources.first() {
                let resource = ApiResource::from_gvk_with_plural(&gvk, &found.name);
                self.served.lock().insert(key(kind), resource.clone());
                return Ok(resource);
            }
        }
        Err(Error::NotServed)
    }

    /// The resources of one version of a group.
    pub async fn resources(&self, api_version: &str) -> Result<APIResourceList, Error> {
        with_deadline(self.inner.list_api_group_resources(api_version)).await
    }
}

fn key(kind: GroupKind) -> (String, String) {
    (kind.group.into(), kind.kind.into())
}
