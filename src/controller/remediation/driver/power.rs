//! The loop that carries out the machine's commands.

use std::future::pending;

use tokio::time::{sleep, timeout_at};

use super::bmc::{read_power, reset, reset_type};
use super::{Driver, lease};
use crate::bmc::{BmcSession, sharing};
use crate::clock;
use crate::kubernetes::Error;
use crate::plan::{
    self, AttemptMachine, BmcObservation, Command, Input, Purpose, Recheck, Reply, Uptime,
};
use crate::platform::metal3;
use crate::redfish::ResetType;

/// Returns when the machine says that the driver is to stop.
pub async fn run(driver: &Driver, session: &mut Option<BmcSession>) {
    let mut next = Some(Input::Continue);
    while let Some(input) = next {
        let command = driver.update(|attempt, now| attempt.step(input, now));
        let is_last = matches!(command, Command::Done | Command::Abandon);
        next = tokio::select! {
            biased;
            () = interrupt(driver), if !is_last => Some(Input::Continue),
            input = execute(driver, session, command) => input,
        };
    }
}

/// Returns once the machine wants the running command dropped.
async fn interrupt(driver: &Driver) {
    loop {
        let due = driver.attempt.borrow().interrupt_at();
        let moved = driver.wait_until(|attempt| attempt.interrupt_at() != due);
        match due {
            None => moved.await,
            Some(at) if at <= clock::uptime() || before(at, moved).await.is_none() => return,
            Some(_) => {}
        }
    }
}

/// Carries out one command, and returns its result; `None` if the driver is to stop.
async fn execute(
    driver: &Driver,
    session: &mut Option<BmcSession>,
    command: Command,
) -> Option<Input> {
    Some(match command {
        Command::ReadPower { after } => {
            sleep(after).await;
            Input::Power(read_power(driver, session).await)
        }
        Command::Connect { purpose, after } => {
            sleep(after).await;
            // Without the connection the Off fails by itself, and says why.
            if let Some(session) = session {
                let _ = session.connect().await;
            }
            Input::Connected(purpose)
        }
        Command::AskGuards { purpose, by } => {
            let answer = before(by, Box::pin(ask_guards(driver, session, purpose))).await;
            match answer.unwrap_or(Err(Error::Timeout)) {
                Ok(answer) => Input::Guards(answer),
                Err(error) => {
                    driver
                        .context
                        .metrics
                        .api_failed("evaluate the guards", &error);
                    Input::Guards(Recheck::Unknown)
                }
            }
        }
        Command::PrepareOff { by } => {
            let result = before(by, Box::pin(prepare_off(driver))).await;
            let too_late = || Err("the API server did not record it in time".into());
            Input::OffPrepared(result.unwrap_or_else(too_late))
        }
        Command::SendOff { cut, send_by } => {
            Input::OffReply(cut, reset(driver, session, reset_type(cut), send_by).await)
        }
        Command::WithholdOff { cut, why } => {
            let metrics = &driver.context.metrics;
            metrics.power_request(reset_type(cut).as_str(), "not_sent");
            Input::OffReply(cut, Reply::NotSent(why))
        }
        Command::RenewLease => {
            let tried_at = driver.attempt.borrow().renewal_tried_at();
            driver.renew_now.notify_one();
            driver
                .wait_until(|it| it.renewal_tried_at() != tried_at)
                .await;
            Input::Continue
        }
        Command::SendOn {
            force,
            taint_by,
            send_by,
        } => {
            before(taint_by, driver.wait_until(|it| !it.awaits_taint())).await;
            let kind = if force {
                ResetType::ForceOn
            } else {
                ResetType::On
            };
            let reply = reset(driver, session, kind, send_by).await;
            if let (Some(session), Reply::Refused { .. }) = (session, &reply) {
                session.refresh_reset_types().await;
            }
            Input::OnReply(reply)
        }
        Command::LogOut => {
            if let Some(session) = session.take() {
                session.close().await;
            }
            pending().await
        }
        Command::HandOver => {
            tracing::info!("handing the attempt over");
            let action = "hand the owed power-on over";
            Box::pin(lease::renew(driver, action, AttemptMachine::RENEW_TIMEOUT)).await;
            Input::HandOverTried
        }
        Command::Done => {
            driver.remove_saved();
            return None;
        }
        Command::Abandon => {
            tracing::error!(
                "exiting with a power-on still owed; the ledger has it, and the next replica to reach the API pays it"
            );
            return None;
        }
    })
}

/// Observes the remediation afresh, and asks the guards with the driver's own reading.
async fn ask_guards(
    driver: &Driver,
    session: &Option<BmcSession>,
    purpose: Purpose,
) -> Result<Recheck, Error> {
    let id = driver.attempt.borrow().record().remediation.clone();
    let Some(mut observed) = driver.context.observe(&id.object).await? else {
        return Ok(Recheck::Withdrawn);
    };
    if let Some(session) = session {
        let now = observed.snapshot.now.uptime;
        let mut bmc = BmcObservation::new(session.node.clone(), session.reading(), now, 0.0);
        bmc.preflight = Some(
            sharing::preflight(
                driver.context.management(),
                &observed.workload,
                &observed.snapshot,
                session,
            )
            .await,
        );
        observed.snapshot.bmc = Some(bmc);
    }
    let policy = &observed.remediation.spec;
    Ok(plan::recheck(&observed.snapshot, policy, &id.uid, purpose))
}

/// Waits for the ledger's record, pauses the BareMetalHost and saves the attempt.
async fn prepare_off(driver: &Driver) -> Result<(), String> {
    driver.wait_until(|attempt| !attempt.awaits_record()).await;
    let host = driver.attempt.borrow().record().paused_host.clone();
    if let Some(host) = host {
        let paused = metal3::pause(driver.context.management(), &host).await;
        paused.map_err(|error| format!("cannot pause BareMetalHost {host}: {error}"))?;
    }
    if !driver.save() {
        return Err("the owed power-on cannot be saved under --state-dir".into());
    }
    Ok(())
}

/// `None` if the deadline passes first.
async fn before<T>(deadline: Uptime, work: impl Future<Output = T>) -> Option<T> {
    timeout_at(clock::deadline(deadline), work).await.ok()
}
