//! The collector as a service. Samples, voters and the Lease each have a loop of their own, so that
//! trouble with one never delays another.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::rounds::{Outcome, repeat};
use super::{Collector, EtcdEndpoint, collect_voters};
use crate::api::{Service, ServiceReport};
use crate::host::presence::{SiteApi, explain_failed_call};
use crate::plan::facts::SERVICE_RENEWS_EVERY;

impl Collector {
    /// Publishes every `interval`, and never returns.
    pub async fn run(&self, api: &SiteApi, etcd: Option<EtcdEndpoint>, interval: Duration) {
        let report = RefCell::new(None);
        let samples = repeat(interval, async || {
            let result = self.collect_once().await;
            report.replace(Some(ServiceReport {
                fault: result.as_ref().err().map(|it| format!("{it:#}").into()),
                standing_down: matches!(result, Ok(Outcome::StandingDown(_))),
                ..ServiceReport::default()
            }));
            result.context("published nothing")
        });
        let voters = async {
            if let Some(etcd) = etcd {
                repeat(interval, async || collect_voters(&self.client, &etcd).await).await;
            }
        };
        let renewals = repeat(SERVICE_RENEWS_EVERY, async || {
            let report = report.borrow().clone();
            renew(api, report).await
        });
        tokio::join!(samples, voters, renewals);
    }
}

/// `report` is `None` until the first sample has been tried.
async fn renew(api: &SiteApi, report: Option<ServiceReport>) -> Result<Outcome> {
    let Some(report) = report else {
        return Ok(Outcome::Routine(String::new()));
    };
    let Err(error) = api.renew_lease(Service::Collect, report, &[]).await else {
        return Ok(Outcome::Info("renewed this service's Lease".into()));
    };
    let problem = explain_failed_call("renew this service's Lease", &error);
    // Unlike an outage, a missing right is not worth an early retry.
    if error.is_forbidden() {
        return Ok(Outcome::Warning(problem));
    }
    Err(anyhow!(problem))
}
