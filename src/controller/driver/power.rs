//! Reads the power state, and does what the drive says.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::Driver;
use super::link::{Link, reset_type};
use crate::api::ledger::Cut;
use crate::controller::metal3;
use crate::kubernetes::{Error, Remediation, resources};
use crate::plan::lease::{LAPSE, OFF_WINDOW};
use crate::plan::{self, Action, Bmc, Drive, Hold, Permit, Power, Purpose, Reply, books};
use crate::redfish::ResetType;
use crate::sync::Locked;

/// The taint is best in place before the host starts, but the power-on does not depend on it.
const WAIT_FOR_TAINT: Duration = Duration::from_millis(500);
/// The host is not read meanwhile, and the evidence must be fresh.
const TIME_FOR_GUARDS: Duration = Duration::from_secs(4);

/// Never returns: the lease loop ends the driver, once the ledger knows.
pub async fn run(driver: &Driver, link: &mut Link) {
    until_settled(driver, link).await;
    link.close().await;
    std::future::pending().await
}

pub async fn until_settled(driver: &Driver, link: &mut Link) {
    let mut waited_for_taint = false;
    let mut guards_asked_at = Instant::now();
    loop {
        if let Some(cut) = driver.change(|drive, _| drive.take_order()) {
            let reply = send_off(driver, link, cut, guards_asked_at).await;
            sleep(driver.change(|drive, now| drive.off_replied(cut, reply, now))).await;
        }
        let reading = link.read(driver).await;
        let evidence = *driver.evidence.borrow();
        match driver.change(|drive, now| drive.next(&reading, &evidence, now)) {
            Action::Settled => return,
            Action::Wait(pause) => sleep(pause).await,
            Action::CutAgain(purpose) => {
                guards_asked_at = Instant::now();
                ask_guards(driver, link, purpose).await;
            }
            // After a freeze or a restart the debt may be long settled, and the host off for a reason.
            Action::PowerOn
                if driver
                    .renewal
                    .borrow()
                    .tried_at
                    .is_none_or(|at| at.elapsed() > LAPSE) =>
            {
                let mut renewals = driver.renewal.subscribe();
                driver.renew_now.notify_one();
                let _ = renewals.changed().await;
            }
            Action::PowerOn => {
                let send_by = Instant::now() + LAPSE;
                if !std::mem::replace(&mut waited_for_taint, true)
                    && driver.drive.locked().off_boot_id().is_some()
                {
                    let _ = timeout(
                        WAIT_FOR_TAINT,
                        driver.released.subscribe().wait_for(|released| *released),
                    )
                    .await;
                }
                let reply = link.reset(driver, ResetType::On, send_by).await;
                sleep(driver.change(|drive, now| drive.on_replied(reply, now))).await;
            }
        }
    }
}

async fn send_off(driver: &Driver, link: &mut Link, cut: Cut, guards_asked_at: Instant) -> Reply {
    let debt = driver.drive.locked().debt().clone();
    let prepare = async {
        let mut renewals = driver.renewal.subscribe();
        let renewal = renewals
            .wait_for(|renewal| {
                renewal
                    .recorded
                    .is_some_and(|(records, _)| records == debt.records)
            })
            .await
            .map(|renewal| *renewal);
        if let Some(host) = &debt.paused_host {
            metal3::pause(driver.controller.home(), host)
                .await
                .map_err(|error| format!("cannot pause BareMetalHost {host}: {error}"))?;
        }
        renewal
            .ok()
            .and_then(|renewal| renewal.recorded)
            .ok_or_else(String::new)
    };
    let why = match timeout(OFF_WINDOW, Box::pin(prepare)).await {
        Ok(Ok(_)) if driver.controller.is_stopping() => "this replica is stopping".into(),
        Ok(Ok(_)) if !driver.save() => "the debt cannot be saved under --state-dir".into(),
        Ok(Ok((_, recorded_at))) => {
            // A freeze between the guards and the record must not make an old verdict look new.
            let send_by = recorded_at.min(guards_asked_at + TIME_FOR_GUARDS) + OFF_WINDOW;
            return link.reset(driver, reset_type(cut), send_by).await;
        }
        Ok(Err(why)) => why,
        Err(_) => "the API server did not record it in time".into(),
    };
    driver
        .controller
        .metrics
        .power_request(reset_type(cut).as_str(), "not_sent");
    Reply::NotSent(why)
}

async fn ask_guards(driver: &Driver, link: &Link, purpose: Purpose) {
    let began = Instant::now();
    let verdict = timeout(TIME_FOR_GUARDS, Box::pin(verdict(driver, link, purpose)))
        .await
        .unwrap_or(Err(Error::Timeout));
    let verdict =
        verdict.inspect_err(|error| driver.controller.api_failed("evaluate the guards", error));
    // A timeout that passes during a freeze does not discard an answer that is ready on waking.
    let fresh = began.elapsed() <= TIME_FOR_GUARDS && !driver.controller.is_stopping();
    driver.change(|drive: &mut Drive, now| match verdict {
        Ok(None) => drive.remediation_is_gone(purpose, now),
        verdict => drive.asked(purpose, verdict.ok().flatten().filter(|_| fresh), now),
    });
}

/// `None` if the remediation is gone or going.
async fn verdict(
    driver: &Driver,
    link: &Link,
    purpose: Purpose,
) -> Result<Option<Result<Permit, Hold>>, Error> {
    let id = driver.drive.locked().debt().remediation.clone();
    let found = driver
        .controller
        .home()
        .get::<Remediation>(
            &resources::REMEDIATIONS,
            &id.object.namespace,
            &id.object.name,
        )
        .await?;
    let Some(remediation) = found.filter(|found| {
        found.metadata.uid == id.uid && found.metadata.deletion_timestamp.is_none()
    }) else {
        return Ok(None);
    };
    let observed = driver.controller.observe(&remediation).await?;
    // The remediation may have been pointed at another Node, for which this BMC is the wrong one.
    if observed
        .target
        .node_name
        .as_ref()
        .is_ok_and(|name| *name != driver.node || observed.site.id != driver.site.id)
    {
        return Ok(None);
    }
    let mut snapshot = observed.snapshot;
    snapshot.now = Timestamp::now();
    books::note(&mut snapshot, &remediation.spec);
    snapshot.bmc = Bmc::Read {
        power: Power::On,
        offers_graceful: link.offers_graceful(),
        other_uuid: None,
    };
    Ok(Some(plan::permit_again(
        &snapshot,
        &remediation.spec,
        purpose,
    )))
}
