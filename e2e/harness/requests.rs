//! Reading metrics, among them the requests that an API server has served.

use std::collections::BTreeMap;

use super::Api;
use super::json::text;

/// The sum of the series in Prometheus's text that have this name and these labels, if there is one.
pub fn sum_of_series(metrics: &str, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
    let value = |line: &str| {
        let (series, value) = line.rsplit_once(' ')?;
        let has = |(label, value): &(&str, &str)| series.contains(&format!("{label}={value:?}"));
        let wanted = series.split('{').next() == Some(name) && labels.iter().all(has);
        if !wanted {
            return None;
        }
        value.parse::<f64>().ok()
    };
    metrics.lines().filter_map(value).reduce(|a, b| a + b)
}

/// The requests that a server has finished, by verb and resource. Watches are left out.
pub fn requests(api: &Api) -> BTreeMap<(String, String), f64> {
    let metrics = api.get("/metrics");
    let mut counts = BTreeMap::new();
    for line in text(&metrics).lines() {
        let Some(series) = line.strip_prefix("apiserver_request_total{") else {
            continue;
        };
        let (labels, count) = series.rsplit_once("} ").expect("a series");
        let label = |name: &str| {
            let value = labels.split(',').find_map(|it| it.strip_prefix(name));
            value.unwrap_or_default().trim_matches('"').to_owned()
        };
        if label("verb=") != "WATCH" {
            let key = (label("verb="), label("resource="));
            *counts.entry(key).or_default() += count.parse::<f64>().expect("a count");
        }
    }
    counts
}

/// The reads and writes of the kinds that `tnr` uses. The test's own count too, so it must keep
/// still while it measures.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    /// Reads of one object.
    pub gets: f64,
    pub lists: f64,
    pub writes: f64,
}

impl Traffic {
    pub fn so_far(api: &Api) -> Self {
        let kinds = [
            "twonoderemediations",
            "powerledgers",
            "nodes",
            "secrets",
            "events",
            "pacemakerclusters",
        ];
        let mut counts = requests(api);
        counts.retain(|(verb, resource), _| {
            let is_sample = resource == "pacemakerclusters" && verb == "PATCH";
            kinds.contains(&resource.as_str()) && !is_sample
        });
        let sum = |is_wanted: fn(&str, &str) -> bool| {
            let wanted = counts
                .iter()
                .filter(|((verb, resource), _)| is_wanted(verb, resource));
            wanted.map(|(_, count)| count).sum()
        };
        Self {
            gets: sum(|verb, _| verb == "GET"),
            lists: sum(|verb, _| verb == "LIST"),
            writes: sum(|verb, _| verb != "GET" && verb != "LIST"),
        }
    }

    pub fn since(self, api: &Api) -> Self {
        let now = Self::so_far(api);
        Self {
            gets: now.gets - self.gets,
            lists: now.lists - self.lists,
            writes: now.writes - self.writes,
        }
    }

    pub fn total(self) -> f64 {
        self.gets + self.lists + self.writes
    }
}
