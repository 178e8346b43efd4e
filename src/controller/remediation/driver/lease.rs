//! The loop that renews the lease.

use std::pin::pin;
use std::time::Duration;

use tokio::task::spawn_local;
use tokio::time::timeout;
use tracing::Instrument;

use super::Driver;
use crate::clock;
use crate::controller::events;
use crate::kubernetes::Error;
use crate::plan::{AttemptMachine, Renewal, Standing};

/// Enough for a conflict, a read and a write, each as slow as a call may be.
const MAX_DEADLINE: Duration = Duration::from_secs(30);

/// Renews at each interval, and at once when there is progress to write. It never returns.
pub async fn run(driver: &Driver) {
    // After a restart the ledger has not been asked yet whether the attempt is still ours.
    if driver.attempt.borrow().renewal_tried_at().is_none() {
        driver.renew_now.notify_one();
    }
    let mut deadline = AttemptMachine::RENEW_TIMEOUT;
    let mut took = Duration::ZERO;
    loop {
        let interval = AttemptMachine::RENEW_INTERVAL.saturating_sub(took);
        let _ = timeout(interval, driver.renew_now.notified()).await;
        let began = clock::uptime();
        renew(driver, "renew the lease", deadline).await;
        // A short deadline gets past a dead connection sooner, but a slow server must get its time.
        took = clock::uptime() - began;
        deadline = (4 * took).clamp(AttemptMachine::RENEW_TIMEOUT, MAX_DEADLINE);
    }
}

/// Writes the machine as it is now to the ledger, and tells it how that ended.
pub async fn renew(driver: &Driver, action: &str, deadline: Duration) {
    let began = clock::uptime();
    let written = driver.attempt.borrow().clone();
    let mut store = driver.store.lock().clone();
    let write = Box::pin(store.update(|ledger, uid| {
        let standing = written.renew(ledger, uid);
        if standing == Standing::Missing {
            tracing::warn!("the ledger has lost this attempt, so it is written back");
            driver.update(|attempt, _| attempt.was_missing(began));
        }
        standing
    }));
    let result = timeout(deadline, report_delay(driver, &written, write)).await;
    let renewal = match result.unwrap_or(Err(Error::Timeout)) {
        Ok(standing) => {
            let renewal = Renewal::of(standing, store.uid());
            if standing == Standing::Unreadable {
                // Nothing was written, so no conflict would make the next try read again.
                store.object = None;
            }
            renewal
        }
        Err(error) => {
            driver.context.metrics.api_failed(action, &error);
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
    let context = driver.context.clone();
    let publish = async move {
        for entry in history {
            events::publish(&context, &written.record().remediation, &entry.into()).await;
        }
    };
    spawn_local(publish.in_current_span());
}

/// Waits for the write, and meanwhile counts each `RENEW_TIMEOUT` as a failed try, so that a power-on
/// waits no longer than that for the ledger.
async fn report_delay<T>(
    driver: &Driver,
    written: &AttemptMachine,
    write: impl Future<Output = T>,
) -> T {
    let mut write = pin!(write);
    loop {
        let began = clock::uptime();
        if let Ok(result) = timeout(AttemptMachine::RENEW_TIMEOUT, &mut write).await {
            return result;
        }
        driver.update(|attempt, _| attempt.renewal_ended(written, began, Renewal::Failed));
    }
}
