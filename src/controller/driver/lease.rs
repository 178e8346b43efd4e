//! The loop that renews the lease.

use tokio::time::timeout;
use tracing::Instrument;

use super::Driver;
use crate::clock;
use crate::controller::events;
use crate::kubernetes::Error;
use crate::plan::{AttemptMachine, Renewal};

/// Renews at each interval, and at once when there is progress to write. It never returns.
pub async fn run(driver: &Driver) {
    // After a restart the ledger has not been asked yet whether the attempt is still ours.
    if driver.attempt.borrow().renewal_tried_at().is_none() {
        driver.renew_now.notify_one();
    }
    loop {
        let _ = timeout(AttemptMachine::RENEW_INTERVAL, driver.renew_now.notified()).await;
        renew(driver, "renew the lease").await;
    }
}

/// Writes the machine as it is now to the ledger, and tells it how that ended.
pub async fn renew(driver: &Driver, action: &str) {
    let began = clock::uptime();
    let written = driver.attempt.borrow().clone();
    let mut store = driver.store.lock().clone();
    let write = Box::pin(store.update(|ledger, uid| written.renew(ledger, uid)));
    let result = timeout(AttemptMachine::RENEW_TIMEOUT, write).await;
    let renewal = match result.unwrap_or(Err(Error::Timeout)) {
        Ok(true) => Renewal::Written {
            ledger_uid: store.uid(),
        },
        Ok(false) => Renewal::Lost,
        Err(error) => {
            driver.controller.api_failed(action, &error);
            Renewal::Failed
        }
    };
    if renewal == Renewal::Lost && !written.is_finished() {
        tracing::warn!(
            "the ledger no longer has this attempt in our name, so this replica stops driving it"
        );
    }
    *driver.store.lock() = store;
    let history = driver.update(|attempt, _| attempt.renewal_ended(&written, began, renewal));

    // The Events are written in the background, so that the next renewal does not wait for them.
    let controller = driver.controller.clone();
    let publish = async move {
        for entry in history {
            events::publish(&controller, &written.record().remediation, &entry.into()).await;
        }
    };
    tokio::spawn(publish.in_current_span());
}
