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
    let mut input = Input::Continue;
    loop {
        let command = driver.update(|machine, now| machine.step(input, now));
        match command {
            Command::Done => {
                driver.remove_saved();
                return;
            }
            Command::Abandon => {
                return tracing::error!(
                    "exiting with a power-on still owed; the ledger has it, and the next replica to reach the API pays it"
                );
            }
            _ => {}
        }
        input = tokio::select! {
            biased;
            () = interrupt(driver) => Input::Continue,
            input = execute(driver, session, command) => input,
        };
    }
}

/// Returns once the machine wants the running command dropped.
async fn interrupt(driver: &Driver) {
    loop {
        let due = driver.machine.borrow().interrupt_at();
        let moved = driver.wait_until(|machine| machine.interrupt_at() != due);
        match due {
            None => moved.await,
            Some(at) if at <= clock::uptime() || before(at, moved).await.is_none() => return,
            Some(_) => {}
        }
    }
}

async fn execute(driver: &Driver, session: &mut Option<BmcSession>, command: Command) -> Input {
    match command {
        Command::ReadPower { after } => {
            sleep(after).await;
            let reading = read_power(driver, session).await;
            Input::Power(reading.unwrap_or_else(PowerReading::failed))
        }
        Command::AskGuards { purpose, by } => {
            let answer = before(by, Box::pin(ask_guards(driver, session, purpose))).await;
            Input::Guards(
                answer
                    .unwrap_or(Err(Error::Timeout))
                    .unwrap_or_else(|error| {
                        driver.controller.api_failed("evaluate the guards", &error);
                        Recheck::Unknown
                    }),
            )
        }
        Command::PrepareOff { by } => {
            let result = before(by, Box::pin(prepare_off(driver))).await;
            let too_late = || Err("the API server did not record it in time".into());
            Input::OffPrepared(result.unwrap_or_else(too_late))
        }
        Command::SendOff { cut, send_by } => {
            Input::OffReply(cut, reset(driver, session, Some(cut), send_by).await)
        }
        Command::WithholdOff { cut, why } => {
            let metrics = &driver.controller.metrics;
            metrics.power_request(reset_type(Some(cut)).as_str(), "not_sent");
            Input::OffReply(cut, Reply::NotSent(why))
        }
        Command::RenewLease => {
            let tried_at = driver.machine.borrow().renewal_tried_at();
            driver.renew_now.notify_one();
            driver
                .wait_until(|it| it.renewal_tried_at() != tried_at)
                .await;
            Input::Continue
        }
        Command::SendOn { taint_by, send_by } => {
            before(taint_by, driver.wait_until(|it| !it.awaits_taint())).await;
            Input::OnReply(reset(driver, session, None, send_by).await)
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
        Command::Done | Command::Abandon => Input::Continue,
    }
}

/// Reads the power state, in a new session if there is none or the Secret has changed.
async fn read_power(
    driver: &Driver,
    session: &mut Option<BmcSession>,
) -> Result<PowerReading, String> {
    let secret = driver.secret.lock().clone().ok_or_else(|| {
        let name = driver.machine.borrow().record().access.secret.clone();
        format!("the credentials in Secret {name} cannot be read yet")
    })?;
    let version = &secret.version.clone();
    let method = driver
        .machine
        .borrow()
        .login_method(version, Timestamp::now())?;
    let session = match session.take() {
        Some(open) if open.secret.version == *version => session.insert(open),
        _ => session.insert(BmcSession::new(driver.node.clone(), secret)?),
    };
    let (reading, login) = session.read_power(method, &driver.controller.metrics).await;
    driver.update(|machine, now| machine.count_read_login(version, &login, now.wall));
    Ok(reading)
}

async fn ask_guards(
    driver: &Driver,
    session: &Option<BmcSession>,
    purpose: Purpose,
) -> Result<Recheck, Error> {
    let id = driver.machine.borrow().record().remediation.clone();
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

async fn prepare_off(driver: &Driver) -> Result<(), String> {
    driver.wait_until(|machine| !machine.awaits_record()).await;
    let host = driver.machine.borrow().record().paused_host.clone();
    if let Some(host) = host {
        let paused = metal3::pause(driver.controller.management(), &host).await;
        paused.map_err(|error| format!("cannot pause BareMetalHost {host}: {error}"))?;
    }
    if !driver.save() {
        return Err("the debt cannot be saved under --state-dir".into());
    }
    Ok(())
}

/// Sends this Off, or else `On`, to the system that was read last.
async fn reset(
    driver: &Driver,
    session: &mut Option<BmcSession>,
    cut: Option<Cut>,
    send_by: Uptime,
) -> Reply {
    let metrics = &driver.controller.metrics;
    if let Some(session) = session
        && let Some((reply, login)) = session
            .reset(reset_type(cut), clock::instant(send_by), metrics)
            .await
    {
        let version = &session.secret.version;
        driver.update(|machine, now| machine.count_reset_login(version, &login, now.wall));
        return reply;
    }
    Reply::NotSent("the BMC has not been read".into())
}

/// The Redfish name of this Off, or else of `On`.
pub fn reset_type(cut: Option<Cut>) -> ResetType {
    match cut {
        Some(Cut::GracefulShutdown) => ResetType::GracefulShutdown,
        Some(Cut::ForceOff) => ResetType::ForceOff,
        None => ResetType::On,
    }
}

/// `None` if the deadline passes first.
async fn before<T>(deadline: Uptime, work: impl Future<Output = T>) -> Option<T> {
    timeout_at(clock::instant(deadline).into(), work).await.ok()
}
