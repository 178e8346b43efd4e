//! The loop that carries out the machine's commands.

use std::future::pending;

use jiff::Timestamp;
use tokio::time::{sleep, timeout_at};

use super::{Driver, lease};
use crate::api::ledger::Cut;
use crate::bmc::BmcSession;
use crate::clock;
use crate::kubernetes::Error;
use crate::plan::{
    self, BmcObservation, Command, Input, PowerReading, Purpose, Recheck, Reply, Uptime,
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
            let reading = read_power(driver, session).await;
            Input::Power(reading.unwrap_or_else(PowerReading::failed))
        }
        Command::AskGuards { purpose, by } => {
            let answer = before(by, Box::pin(ask_guards(driver, session, purpose))).await;
            match answer.unwrap_or(Err(Error::Timeout)) {
                Ok(answer) => Input::Guards(answer),
                Err(error) => {
                    driver.controller.api_failed("evaluate the guards", &error);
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
            let metrics = &driver.controller.metrics;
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
        Command::SendOn { taint_by, send_by } => {
            before(taint_by, driver.wait_until(|it| !it.awaits_taint())).await;
            Input::OnReply(reset(driver, session, ResetType::On, send_by).await)
        }
        Command::LogOut => {
            if let Some(session) = session.take() {
                session.close().await;
            }
            pending().await
        }
        Command::HandOver => {
            tracing::info!("handing the attempt over");
            Box::pin(lease::renew(driver, "hand the owed power-on over")).await;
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

/// Reads the power state, in a new session if there is none or the Secret has changed.
async fn read_power(
    driver: &Driver,
    session: &mut Option<BmcSession>,
) -> Result<PowerReading, String> {
    let secret = driver.secret.lock().clone().ok_or_else(|| {
        let name = driver.attempt.borrow().record().access.secret.clone();
        format!("the credentials in Secret {name} cannot be read yet")
    })?;
    let version = &secret.version.clone();
    let method = driver
        .attempt
        .borrow()
        .login_method(version, Timestamp::now())?;
    let session = match session.take() {
        Some(open) if open.secret.version == *version => session.insert(open),
        _ => session.insert(BmcSession::new(driver.node.clone(), secret)?),
    };
    let (reading, login) = session.read_power(method, &driver.controller.metrics).await;
    driver.update(|attempt, now| attempt.count_read_login(version, &login, now.wall));
    Ok(reading)
}

/// Observes the remediation afresh, and asks the guards with the driver's own reading.
async fn ask_guards(
    driver: &Driver,
    session: &Option<BmcSession>,
    purpose: Purpose,
) -> Result<Recheck, Error> {
    let id = driver.attempt.borrow().record().remediation.clone();
    let Some(mut observed) = driver.controller.observe(&id.object).await? else {
        return Ok(Recheck::Withdrawn);
    };
    let snapshot = &mut observed.snapshot;
    let now = snapshot.now.uptime;
    snapshot.bmc =
        (session.as_ref()).map(|it| BmcObservation::new(it.node.clone(), it.reading(), now, 0.0));
    let policy = &observed.remediation.spec;
    Ok(plan::recheck(snapshot, policy, &id.uid, purpose))
}

/// Waits for the ledger's record, pauses the BareMetalHost and saves the attempt.
async fn prepare_off(driver: &Driver) -> Result<(), String> {
    driver.wait_until(|attempt| !attempt.awaits_record()).await;
    let host = driver.attempt.borrow().record().paused_host.clone();
    if let Some(host) = host {
        let paused = metal3::pause(driver.controller.management(), &host).await;
        paused.map_err(|error| format!("cannot pause BareMetalHost {host}: {error}"))?;
    }
    if !driver.save() {
        return Err("the debt cannot be saved under --state-dir".into());
    }
    Ok(())
}

/// Sends a power request to the system that was read last.
async fn reset(
    driver: &Driver,
    session: &mut Option<BmcSession>,
    reset: ResetType,
    send_by: Uptime,
) -> Reply {
    let metrics = &driver.controller.metrics;
    if let Some(session) = session
        && let Some((reply, login)) = session.reset(reset, clock::instant(send_by), metrics).await
    {
        let version = &session.secret.version;
        driver.update(|attempt, now| attempt.count_reset_login(version, &login, now.wall));
        return reply;
    }
    Reply::NotSent("the BMC has not been read".into())
}

/// The Redfish name of an Off.
pub fn reset_type(cut: Cut) -> ResetType {
    match cut {
        Cut::GracefulShutdown => ResetType::GracefulShutdown,
        Cut::ForceOff => ResetType::ForceOff,
    }
}

/// `None` if the deadline passes first.
async fn before<T>(deadline: Uptime, work: impl Future<Output = T>) -> Option<T> {
    timeout_at(clock::instant(deadline).into(), work).await.ok()
}
