//! The loop for what needs the API and can wait for it: evidence, the taint, fresh credentials, and
//! the end of a BareMetalHost's pause.

use std::time::Duration;

use tokio::time::sleep;

use super::Driver;
use crate::bmc::credentials;
use crate::clock;
use crate::observe::pacemaker;
use crate::platform::cluster_api::Cluster;
use crate::platform::{metal3, node, taint};

const RETRY_AFTER_ERROR: Duration = Duration::from_secs(2);

/// Syncs after `delay` and then at each interval, and at once when the stage or our own cluster
/// changes. It never returns.
pub async fn run(driver: &Driver, mut delay: Duration) {
    let mut local_changes = driver.context.cache.local_changes.subscribe();
    loop {
        tokio::select! {
            () = sleep(delay) => {}
            () = driver.sync_now.notified() => {}
            _ = local_changes.changed(), if !driver.node.site.remote => {}
        }
        let sync = async {
            tokio::join!(
                read_site(driver),
                refresh_secret(driver),
                unpause_host(driver)
            )
        };
        let (site, secret, host) = Box::pin(sync).await;
        delay = driver.attempt.borrow().sync_interval();
        if let Err(error) = site.and(secret).and(host) {
            tracing::debug!(error, "cannot sync with the cluster, and will try again");
            delay = RETRY_AFTER_ERROR;
        }
    }
}

/// Tells the machine what the site shows, and adds the taint if it then asks for that.
async fn read_site(driver: &Driver) -> Result<(), String> {
    if driver.attempt.borrow().is_settled() {
        return Ok(());
    }
    let management = driver.context.management();
    let workload = driver.site.connect(management).await;
    // The Nodes of a Cluster that has been deleted are gone too.
    if workload.is_err()
        && matches!(
            Cluster::read(management, &driver.node.site.ledger).await,
            Ok(None)
        )
    {
        driver.update(|attempt, _| attempt.site_was_read(None, None));
    }
    let client = workload.as_ref()?;
    let (node, sample) = tokio::join!(
        node::read(client, &driver.node.name),
        pacemaker::sample(&workload, &driver.site)
    );
    let node = node?;
    let facts = node.as_ref().map(node::facts);
    driver.update(|attempt, _| attempt.site_was_read(facts.as_ref(), sample.view.as_ref().ok()));

    if let (Some(node), Some(facts)) = (node, facts)
        && driver
            .attempt
            .borrow()
            .should_taint(&facts, clock::uptime())
    {
        match taint::add(client, &node).await {
            Ok(()) => driver.update(|attempt, _| attempt.taint_added()),
            Err(error) if error.is_conflict() => driver.sync_now.notify_one(),
            Err(error) => {
                driver.update(|attempt, _| attempt.stop_waiting_for_taint());
                return Err(error.to_string());
            }
        }
    }
    Ok(())
}

/// Reads the credentials if there are none yet, or if something is going wrong with those at hand.
async fn refresh_secret(driver: &Driver) -> Result<(), String> {
    if !driver.attempt.borrow().wants_fresh_secret() && driver.secret.lock().is_some() {
        return Ok(());
    }
    let management = driver.context.management();
    let access = driver.attempt.borrow().record().access.clone();
    let secret = credentials::reread(management, &driver.node.site, access).await?;
    let in_use = driver.secret.lock().as_ref().map(|it| it.version.clone());
    match in_use {
        Some(version) if version == secret.version => {}
        Some(_) => *driver.other_secret.lock() = Some(secret),
        None => {
            *driver.secret.lock() = Some(secret);
            driver.save();
        }
    }
    Ok(())
}

async fn unpause_host(driver: &Driver) -> Result<(), String> {
    let Some(host) = driver.attempt.borrow().host_to_unpause().cloned() else {
        return Ok(());
    };
    let context = &driver.context;
    let result = metal3::unpause(context.management(), &host).await;
    let result = result.map_err(|error| {
        context
            .metrics
            .api_failed("unpause the BareMetalHost", &error);
        format!("BareMetalHost {host} cannot be unpaused: {error}")
    });
    driver.update(|attempt, _| attempt.unpause_ended(result.clone()));
    result
}
