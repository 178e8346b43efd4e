//! The driver's requests to the BMC.

use super::Driver;
use crate::api::ledger::Cut;
use crate::api::saved::BmcSecret;
use crate::bmc::BmcSession;
use crate::clock;
use crate::plan::{PowerReading, Reply, Uptime};
use crate::redfish::ResetType;

/// Reads the power state, with the other version of the Secret if that is due and does better.
pub async fn read_power(driver: &Driver, session: &mut Option<BmcSession>) -> PowerReading {
    let mut began = clock::uptime();
    let reading = match Box::pin(read_with_other_secret(driver, session)).await {
        Some(reading) => reading,
        None => {
            began = clock::uptime();
            read(driver, session)
                .await
                .unwrap_or_else(PowerReading::failed)
        }
    };
    let system = session.as_ref().and_then(|session| session.system.as_ref());
    let offers_force_on = system.is_some_and(|system| system.offers_force_on);
    driver.update(|attempt, now| attempt.bmc_was_read(now.uptime - began, offers_force_on));
    reading
}

async fn read(driver: &Driver, session: &mut Option<BmcSession>) -> Result<PowerReading, String> {
    let session = match session {
        Some(session) => session,
        None => {
            let secret = driver.secret.lock().clone().ok_or_else(|| {
                let name = driver.attempt.borrow().record().access.secret.clone();
                format!("the credentials in Secret {name} cannot be read yet")
            })?;
            session.insert(new_session(driver, secret)?)
        }
    };
    let key = &session.login_key();
    let method = driver.attempt.borrow().login_method(key, clock::wall())?;
    let judged = driver.attempt.borrow().record().access.system.clone();
    let (reading, login) = session.read_power(method, judged.as_ref()).await;
    driver.update(|attempt, now| attempt.count_read_login(key, &login, now.wall));
    Ok(reading)
}

/// `None` unless the driver has changed over to that version, in a new session.
async fn read_with_other_secret(
    driver: &Driver,
    session: &mut Option<BmcSession>,
) -> Option<PowerReading> {
    let secret = driver.other_secret.lock().clone()?;
    if driver.secret.lock().as_ref()?.data == secret.data {
        return None;
    }
    let known = driver.known_other_secret.lock().replace(secret.clone());
    if known.is_none_or(|known| known.data != secret.data) {
        driver.update(|attempt, _| attempt.other_secret_has_changed());
    }
    let mut other = new_session(driver, secret.clone()).ok()?;
    let key = &other.login_key();
    let method = driver
        .attempt
        .borrow()
        .other_secret_to_try(key, clock::wall())?;
    let judged = driver.attempt.borrow().record().access.system.clone();
    let (reading, login) = other.read_power(method, judged.as_ref()).await;
    if !driver.update(|it, now| it.other_secret_was_tried(key, &reading, &login, now.wall)) {
        return None;
    }
    *session = Some(other);
    let previous = driver.secret.lock().replace(secret);
    driver.known_other_secret.lock().clone_from(&previous);
    *driver.other_secret.lock() = previous;
    driver.save();
    Some(reading)
}

fn new_session(driver: &Driver, secret: BmcSecret) -> Result<BmcSession, String> {
    let session = BmcSession::new(&driver.context.bmc, driver.node.clone(), secret)?;
    session.trust_removed_authorities();
    Ok(session)
}

/// Sends a power request to the system that was read last, or else to the one on record.
pub async fn reset(
    driver: &Driver,
    session: &mut Option<BmcSession>,
    reset: ResetType,
    send_by: Uptime,
) -> Reply {
    let attempt = driver.attempt.borrow().clone();
    let judged = attempt.record().access.system.as_ref();
    let system = session.as_ref().and_then(|it| it.system_to_reset(judged));
    let (Some(session), Some(system)) = (session, system) else {
        let why = attempt.record().problem.clone();
        return Reply::NotSent(why.unwrap_or("the BMC has not been read".into()));
    };
    let key = &session.login_key();
    if let Err(why) = attempt.login_method(key, clock::wall()) {
        return Reply::NotSent(why);
    }
    let (reply, login) = session
        .reset(&system, reset, clock::deadline(send_by))
        .await;
    driver.update(|attempt, now| attempt.count_reset_login(key, &login, now.wall));
    reply
}

/// The Redfish name of an Off.
pub fn reset_type(cut: Cut) -> ResetType {
    match cut {
        Cut::GracefulShutdown => ResetType::GracefulShutdown,
        Cut::ForceOff => ResetType::ForceOff,
    }
}
