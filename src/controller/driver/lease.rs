//! Renews the lease, and takes the drive's progress to the ledger with it.

use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::Driver;
use crate::controller::events;
use crate::controller::ledger::Handle;
use crate::kubernetes::Error;
use crate::plan::{Drive, lease};
use crate::sync::Locked;

// Two deadlines and a pause are shorter than the lease, so even in an outage a try that began
// within the lease has always finished. If none has, this process was frozen.
const PAUSE: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_millis(3500);

/// Returns once the ledger shows the debt settled, or no longer ours.
pub async fn keep(driver: &Driver, ledger: &mut Handle) {
    if driver.renewal.borrow().tried_at.is_none() {
        driver.renew_now.notify_one();
    }
    loop {
        let _ = timeout(PAUSE, driver.renew_now.notified()).await;
        let (began, drive) = (Instant::now(), driver.drive.locked().clone());
        let written = write(driver, ledger, &drive, false).await;
        match &written {
            Ok(true) => {
                adopt(driver, ledger);
                tell(driver, &drive);
            }
            Ok(false) if drive.is_finished() => return tell(driver, &drive),
            Ok(false) => {
                return tracing::warn!(
                    "the ledger no longer has this debt in our name, so this replica stops driving it"
                );
            }
            Err(error) => driver.controller.api_failed("renew the lease", error),
        }
        if written.is_ok() && drive.is_finished() {
            return;
        }
        driver.renewal.send_modify(|renewal| {
            renewal.tried_at = Some(began);
            if written.is_ok() {
                renewal.recorded = Some((drive.debt().records, began));
            }
        });
    }
}

/// False if the ledger could not be told.
pub async fn hand_over(driver: &Driver, ledger: &mut Handle) -> bool {
    let drive = driver.drive.locked().clone();
    let written = write(driver, ledger, &drive, true).await;
    match &written {
        Ok(true) => tracing::info!("handed the owed power-on over"),
        Ok(false) => {}
        Err(error) => driver
            .controller
            .api_failed("hand the owed power-on over", error),
    }
    written.is_ok()
}

async fn write(
    driver: &Driver,
    ledger: &mut Handle,
    drive: &Drive,
    hand_over: bool,
) -> Result<bool, Error> {
    let known_uid = driver.ledger.locked().uid.clone();
    let update = ledger.update(|ledger, uid| {
        // A ledger that is gone with its Cluster is not made again just to say that nothing is owed.
        let recreated = uid != known_uid.as_deref() && (uid.is_some() || !drive.is_finished());
        let ours = lease::renew(ledger, drive, recreated);
        if ours && hand_over {
            lease::hand_over(ledger, drive.node());
        }
        ours
    });
    timeout(DEADLINE, Box::pin(update))
        .await
        .unwrap_or(Err(Error::Timeout))
}

/// A ledger that was made anew has the debt now, so from here on its absence means that it is paid.
fn adopt(driver: &Driver, ledger: &Handle) {
    if driver.ledger.locked().uid.as_deref() != ledger.uid() {
        *driver.ledger.locked() = ledger.identity();
        driver.save();
    }
}

fn tell(driver: &Driver, written: &Drive) {
    driver.drive.locked().login_written(written);
    let entries = driver
        .drive
        .locked()
        .journal_written(written.journal().len());
    if !entries.is_empty() {
        events::history(
            &driver.controller,
            written.debt().remediation.clone(),
            entries,
        );
    }
}
