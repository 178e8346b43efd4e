//! One remediation's task: when it makes a pass.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::Controller;
use super::pass::{self, Memory};
use crate::api::ledger::ObjectRef;

/// When a whole fleet fails at once, this many sites are looked at together, so that drivers can
/// still renew their leases.
pub const REMOTE_PASSES: usize = 8;
/// A slower pass is waiting for its own site or BMC, and gives its place to the next.
const PLACE_KEPT_FOR: Duration = Duration::from_millis(250);
/// Unless our own API server is what is slow: then more passes would only make it slower.
const PLACE_KEPT_FOR_READS: u32 = 30;
/// Replicas that queue in different orders share the sites instead of racing for each.
const SHUFFLE: Duration = Duration::from_secs(1);
/// The replica on the target cannot cut it, and its notes would only make the other one start over.
const ON_TARGET_DELAY: Duration = Duration::from_millis(500);
/// It grows with each conflict in a row. The first is usually the other replica's one write.
const AFTER_CONFLICT: Duration = Duration::from_millis(4);
const AFTER_ERROR: Duration = Duration::from_secs(2);

pub async fn run(controller: Arc<Controller>, name: ObjectRef, wake: Arc<Notify>) {
    let span = tracing::info_span!("remediation", %name);
    let mut memory = Memory::default();
    let mut after_conflict = AFTER_CONFLICT;
    let mut local_changes = controller.cache.local_changes();
    let own_node = controller.observer.own_node.as_deref();
    if own_node.is_some_and(|node| {
        controller
            .cache
            .is_about(&name, &controller.local_site(), node)
    }) {
        sleep(ON_TARGET_DELAY).await;
    }
    while controller.cache.lists(&name, &wake) && !controller.is_stopping() {
        local_changes.mark_unchanged();
        let remote = controller.cache.is_remote(&name);
        let pass = Box::pin(pass::run(&controller, &name, &mut memory).instrument(span.clone()));
        let result = if remote {
            in_turn(&controller, &wake, pass).await
        } else {
            pass.await
        };
        let pause = match result {
            Ok(pause) => {
                after_conflict = AFTER_CONFLICT;
                pause
            }
            // The jitter keeps two replicas from colliding again.
            Err(error) if error.is_conflict() || error.is_not_found() => {
                let pause = after_conflict.mul_f64(fastrand::f64());
                after_conflict = AFTER_ERROR.min(4 * after_conflict);
                pause
            }
            Err(error) => {
                span.in_scope(|| controller.api_failed("finish a pass", &error));
                AFTER_ERROR
            }
        };
        tokio::select! {
            () = sleep(pause) => {}
            () = wake.notified() => {}
            _ = local_changes.changed(), if !remote => {}
        }
    }
}

async fn in_turn<T>(controller: &Controller, wake: &Notify, pass: impl Future<Output = T>) -> T {
    if controller.remote_passes.available_permits() == 0 {
        sleep(SHUFFLE.mul_f64(fastrand::f64())).await;
    }
    let place = controller.remote_passes.acquire().await;
    // This pass covers whatever changed while it queued.
    pin!(wake.notified()).enable();
    let (mut pass, began) = (pin!(pass), Instant::now());
    loop {
        if let Ok(result) = timeout(PLACE_KEPT_FOR, &mut pass).await {
            return result;
        }
        if began.elapsed() >= PLACE_KEPT_FOR_READS * controller.observer.sites.home_read_time() {
            drop(place);
            return pass.await;
        }
    }
}
