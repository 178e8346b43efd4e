//! A client that writes to the API all the time, and so sees its outages.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;

use super::API_TIMEOUT;
use crate::harness::Api;
use crate::harness::api::path_of;

/// Writes a ConfigMap four times a second, and keeps whether each write succeeded.
#[derive(Default)]
pub struct Writer {
    results: Arc<Mutex<Vec<bool>>>,
}

impl Writer {
    pub fn start(&self, api: &Api) {
        let metadata = json!({"name": "writer", "namespace": "default"});
        let map =
            api.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
        let path = path_of(&map);
        let api = api.with_timeout(API_TIMEOUT);
        let results = self.results.clone();
        thread::spawn(move || {
            for count in 0_u64.. {
                let reply = api.try_patch(&path, &json!({"data": {"count": count.to_string()}}));
                results.lock().push(reply.is_ok());
                thread::sleep(Duration::from_millis(250));
            }
        });
    }

    pub fn failed_writes(&self) -> usize {
        self.results.lock().iter().filter(|ok| !**ok).count()
    }

    /// Whether the latest write succeeded.
    pub fn is_up(&self) -> bool {
        self.results.lock().last() == Some(&true)
    }
}
