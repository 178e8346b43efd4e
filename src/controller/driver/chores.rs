//! The part of an attempt that needs the API and can wait for it: evidence, the taint, fresh
//! credentials, and the end of a BareMetalHost's pause.

use std::time::Duration;

use tokio::time::sleep;

use super::Driver;
use crate::api::ledger::Stage;
use crate::controller::{metal3, taint};
use crate::kubernetes::{Error, kinds};
use crate::observe::{credentials, node, pacemaker};
use crate::plan::{Evidence, cleanup};
use crate::sync::Locked;

const SOON: Duration = Duration::from_secs(2);
const LATER: Duration = Duration::from_secs(9);

pub async fn run(driver: &Driver) {
    let mut local_changes = driver.controller.cache.local_changes();
    // A replica that has just recorded an Off knows all that there is to know.
    let mut pause = match (
        driver.secret.locked().is_some(),
        driver.drive.locked().debt().stage,
    ) {
        (true, Stage::GoingDown) => SOON,
        _ => Duration::ZERO,
    };
    let mut has_tainted = false;
    loop {
        tokio::select! {
            () = sleep(pause) => {}
            () = driver.chores_now.notified() => {}
            _ = local_changes.changed(), if !driver.site.id.remote => {}
        }
        let (looked, refreshed, unpaused) = Box::pin(async {
            tokio::join!(
                look_at_site(driver, &mut has_tainted),
                refresh_secret(driver),
                unpause_host(driver)
            )
        })
        .await;
        let debt = driver.drive.locked().debt().clone();
        pause = if debt.stage == Stage::HandedOff || (debt.problem.is_some() && !debt.overdue) {
            SOON
        } else {
            LATER
        };
        for error in [looked, refreshed, unpaused]
            .into_iter()
            .filter_map(Result::err)
        {
            tracing::debug!(error, "a chore is put off");
            pause = SOON;
        }
    }
}

async fn look_at_site(driver: &Driver, has_tainted: &mut bool) -> Result<(), String> {
    if driver.drive.locked().is_settled() {
        return Ok(());
    }
    let connected = driver.site.connect(driver.controller.home()).await;
    if connected.is_err() && is_cluster_gone(driver).await {
        let gone = Evidence::new(driver.drive.locked().debt(), &driver.node, None, None);
        driver.evidence.send_replace(gone);
    }
    let kube = connected?;
    let (node, sample) = tokio::join!(
        node::read(&kube, &driver.node),
        pacemaker::sample(&kube, &driver.site)
    );
    let (node, drive) = (node?, driver.drive.locked().clone());
    let facts = node.as_ref().map(node::Node::facts);
    driver.evidence.send_replace(Evidence::new(
        drive.debt(),
        &driver.node,
        facts.as_ref(),
        sample.view.as_ref().ok(),
    ));

    // Once the lock is free the remediation may be gone, so a missing taint is then its pass's job.
    let Some(boot_id) = drive.off_boot_id().filter(|_| drive.debt().holds_lock()) else {
        return Ok(());
    };
    // Only once: a finalizer that lets go early removes the taint, and nobody would do so again.
    *has_tainted |= facts.as_ref().is_some_and(cleanup::has_our_marks);
    let due = |node: &node::Node| !*has_tainted && cleanup::may_taint(&node.facts(), Some(boot_id));
    let result = match node.filter(due) {
        Some(node) => (taint::add(&kube, &node).await).inspect(|()| *has_tainted = true),
        None => Ok(()),
    };
    if result.as_ref().is_err_and(Error::is_conflict) {
        driver.chores_now.notify_one();
        return Ok(());
    }
    driver.released.send_replace(true);
    result.map_err(|error| error.to_string())
}

async fn is_cluster_gone(driver: &Driver) -> bool {
    let (home, cluster) = (driver.controller.home(), &driver.site.id.ledger);
    let found = home.get_served(kinds::CAPI_CLUSTER, &cluster.namespace, &cluster.name);
    matches!(found.await, Ok(None))
}

async fn refresh_secret(driver: &Driver) -> Result<(), String> {
    let debt = driver.drive.locked().debt().clone();
    if debt.problem.is_none() && driver.secret.locked().is_some() {
        return Ok(());
    }
    let secret =
        Some(credentials::reread(driver.controller.home(), &driver.site.id, debt.access).await?);
    if std::mem::replace(&mut *driver.secret.locked(), secret.clone()) != secret {
        driver.save();
    }
    Ok(())
}

async fn unpause_host(driver: &Driver) -> Result<(), String> {
    let Some(host) = driver.drive.locked().host_to_unpause().cloned() else {
        return Ok(());
    };
    let result = metal3::unpause(driver.controller.home(), &host).await;
    result
        .inspect_err(|error| {
            driver
                .controller
                .api_failed("unpause the BareMetalHost", error)
        })
        .map_err(|error| error.to_string())?;
    driver.change(|drive, _| drive.host_unpaused());
    Ok(())
}
